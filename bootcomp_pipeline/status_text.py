"""Lays out `bootcomp status` for a terminal."""

from collections.abc import Iterator, Mapping

from bootcomp_pipeline.corpus.accounts import file_counts, rejected_files
from bootcomp_pipeline.project import Project
from bootcomp_pipeline.status import AssetStatus
from bootcomp_pipeline.taus import tau_key


def _printable(text: str) -> str:
    """A file's name must not reach the terminal as a control sequence."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def describe(project: Project, statuses: Mapping[str, AssetStatus], most_rejections: int | None) -> Iterator[str]:
    yield f"Project: {project.root} (preset {project.settings.preset}, tau {tau_key(project.settings.tau)})\n"
    yield f"{'asset':<28}{'rows':>8}{'rejected':>10}  state"
    for name, status in statuses.items():
        notes = f" ({'; '.join(status.notes)})" if status.notes else ""
        yield _printable(f"{name:<28}{status.rows:>8}{len(status.rejections):>10}  {status.state}{notes}")
    for source, counts in file_counts(project.store).items():
        found, missing = counts.pop("found"), counts.pop("missing")
        absent = f"; {missing} more are missing or bad rows" if missing else ""
        yield f"\n{_printable(source)}"
        yield f"  {found} files found = {' + '.join(f'{count} {outcome}' for outcome, count in counts.items())}{absent}"
    later = [each for status in statuses.values() for each in status.rejections]
    rejections = list(dict.fromkeys([*rejected_files(project.store).select("path", "reason").rows(), *later]))
    if rejections:
        yield "\nRejected:"
        yield from (_printable(f"  {what}: {why}") for what, why in rejections[:most_rejections])
    if most_rejections is not None and len(rejections) > most_rejections:
        yield f"  ... and {len(rejections) - most_rejections} more; `bootcomp status --all` lists them."
