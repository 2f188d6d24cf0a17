"""Makes a project of some sources, and adds others to it."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from bootcomp_models.errors import BootCompError
from bootcomp_models.files.atomic import write_whole
from bootcomp_models.keys import key_of
from bootcomp_models.text.prompts import well_formed
from bootcomp_pipeline.project import settings_file
from bootcomp_pipeline.project.project import Project, as_setting, stored_format
from bootcomp_pipeline.project.scaffold import ensure_dagster_files
from bootcomp_pipeline.project.settings import Use
from bootcomp_pipeline.sources.named_files import is_link
from bootcomp_pipeline.sources.reading import read_source
from bootcomp_pipeline.sources.table_files import SUFFIXES


def _columns(options: Sequence[str]) -> dict[str, str]:
    columns = {}
    for option in options:
        name, _, heading = (part.strip() for part in option.partition("="))
        if not (name and heading) or well_formed(option) != option:
            raise BootCompError(f"--column takes NAME=HEADING, such as person=Model_Shot, not '{option}'.")
        columns[name] = heading
    return columns


def _hosts(typed: Sequence[str]) -> list[str]:
    if not typed:  # httpx is slow to import
        return []
    from bootcomp_pipeline.sources.addresses import host_named

    return [*dict.fromkeys(map(host_named, typed))]


@dataclass(frozen=True)
class _Source:
    path: Path
    fetched: bytes | None = None  # a feed from a link, which is still to be written there

    @classmethod
    def of(cls, typed: Path | str, root: Path, allowed_hosts: Sequence[str]) -> _Source:
        if not is_link(link := str(typed)):
            return cls(Path(typed).resolve())
        from bootcomp_pipeline.sources.addresses import Refused, host_named
        from bootcomp_pipeline.sources.downloading import MOST_FEED_BYTES, Downloader

        try:
            with closing(Downloader(allowed_hosts)) as download:
                content = download(link, MOST_FEED_BYTES)
        except Refused as error:
            raise BootCompError(f"Cannot download {link}: {error}.") from None
        suffix = Path(link.partition("?")[0]).suffix.lower()
        suffix = (
            suffix if suffix in SUFFIXES else ".xml" if content.lstrip(b"\xef\xbb\xbf \r\n")[:1] == b"<" else ".csv"
        )
        return cls(root / "feeds" / f"{re.sub(r'[^\w.-]', '_', host_named(link))}-{key_of(link)[:8]}{suffix}", content)

    def summary(self, root: Path, is_alone: bool, columns: dict[str, str], only: Use | None = None) -> str:
        """Raises if it cannot be used. A bad download must not replace the feed that the project has."""
        with TemporaryDirectory() as folder:
            if (path := self.path) and self.fetched is not None:
                (path := Path(folder, self.path.name)).write_bytes(self.fetched)
            listing = read_source(path, is_alone=is_alone, project=root, columns=columns, only=only)
        listing.path = self.path
        return listing.summary

    def keep(self) -> None:
        if self.fetched is not None:
            write_whole(self.path, self.fetched)


def create_project(
    root: Path,
    preset: str,
    sources: Sequence[Path | str],
    assignments: Sequence[str],
    options: Sequence[str] = (),
    hosts: Sequence[str] = (),
) -> list[str]:
    """Returns what each source was found to be. Nothing is written unless all is well. `options` are --column's."""
    if (root / settings_file.NAME).exists():
        raise BootCompError(f"{root} is already a project. Edit its {settings_file.NAME}, or choose another folder.")
    root, columns, hosts = root.resolve(), _columns(options), _hosts(hosts)
    given = [*dict.fromkeys(_Source.of(source, root, hosts) for source in sources)]
    names = [as_setting(root, source.path) for source in given]
    own = {"sources": names, "columns": dict.fromkeys(names, columns) if columns else {}, "allowed_hosts": hosts}
    values = settings_file.with_assignments(settings_file.for_new_project(preset) | own, assignments)
    project = Project(root, settings_file.settings_from(values))
    stored_format(root)
    found = [source.summary(root, len(given) == 1, columns) for source in given]
    for source in given:
        source.keep()
    settings_file.write_settings(root / settings_file.NAME, project.settings)
    ensure_dagster_files(project)
    return found


def add_source(
    project: Project,
    typed: Path | str,
    in_place_of: Path | None = None,
    options: Sequence[str] = (),
    hosts: Sequence[str] = (),
    only: Use | None = None,
) -> str:
    """A source that the project has is given these options too, and one from a link is downloaded again."""
    settings, allowed = project.settings, _hosts([*project.settings.allowed_hosts, *hosts])
    sources = {project.path(name).resolve(): name for name in settings.sources}
    if in_place_of and in_place_of.resolve() not in sources:
        raise BootCompError(f"{in_place_of} is not a source. The sources are: {', '.join(sources.values()) or 'none'}.")
    source = _Source.of(typed, project.root, allowed)
    if source.path in sources and not (options or hosts or only or source.fetched is not None):
        return f"{source.path} is already a source."
    old = sources.get(source.path) or (sources[in_place_of.resolve()] if in_place_of else None)
    columns, only = settings.columns.get(old or "", {}) | _columns(options), only or settings.only.get(old or "")
    found = source.summary(project.root, len(sources) == bool(old), columns, only)
    source.keep()
    name, path = as_setting(project.root, source.path), project.root / settings_file.NAME
    settings_file.put_source(path, name, old, allowed, columns=columns, only=only)
    return found
