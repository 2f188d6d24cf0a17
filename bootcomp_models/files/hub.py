"""Finds a model's files, in a folder, in this package or on the Hugging Face hub. Does not import torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from bootcomp_models.errors import BootCompError

BUILT_IN = "builtin:"
BUILT_IN_FOLDER = Path(__file__).parents[1] / "world" / "weights"

WHOLE = ("",)

_CONFIGS = ("*.json", "*.txt", "*.model", "*.jinja")
_WEIGHTLESS_PARTS = ("scheduler", "tokenizer", "tokenizer_2")
_OPTIONAL_PARTS = ("tokenizer_2", "text_encoder_2")  # a base may have only one text encoder


class Format(NamedTuple):
    """One of the ways in which diffusers, transformers and peft save weights."""

    is_safetensors: bool
    variant: str | None
    is_adapter: bool = False

    @property
    def patterns(self) -> list[str]:
        own, suffix = ("model", "safetensors") if self.is_safetensors else ("pytorch_model", "bin")
        variant = f".{self.variant}" if self.variant else ""
        stems = ("adapter_model",) if self.is_adapter else (own, "diffusion_pytorch_model")
        return [f"{stem}{variant}{shard}.{suffix}" for stem in stems for shard in ("", "-*")]


ADAPTER = Format(True, None, is_adapter=True)
# A folder's first is used, and only that is downloaded.
_FORMATS = (Format(True, None), Format(True, "fp16"), Format(False, None), Format(False, "fp16"), ADAPTER)


@dataclass(frozen=True)
class Model:
    name: str  # a folder, "builtin:NAME", or "owner/name" with perhaps a "/path" inside it and an "@revision"
    setting: str  # where the user named it, for error messages

    @staticmethod
    def of(model: "ModelLike", setting: str) -> "Model":
        return model if isinstance(model, Model) else Model(str(model), setting)

    def error(self, cause: str) -> BootCompError:
        return BootCompError(
            f"Cannot load the model '{self.name}' named by {self.setting}: {cause.rstrip('.')}.\n"
            f"Set {self.setting} to a Hugging Face model that you can access, or to a folder that holds the model."
        )

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Libraries raise all kinds of errors for a wrong or damaged model; say which model it was."""
        try:
            yield
        except BootCompError:
            raise
        except Exception as error:
            raise self.error(str(error).strip().partition("\n")[0] or type(error).__name__) from error

    def locate(self, parts: Sequence[str] = WHOLE, *, download: bool = True) -> Path:
        """The model's folder, with these subfolders in it. A cached copy is used without asking the hub."""
        if self.name.startswith(BUILT_IN):
            folder = BUILT_IN_FOLDER / self.name.removeprefix(BUILT_IN)
        else:
            folder = Path(self.name).expanduser()
        if not folder.is_dir():
            self._require_hub_name("folder")
            with self.loading():
                folder = self._from_hub(parts, download)
        if cause := _lacking(folder, parts):
            raise self.error(cause)
        return folder

    def file(self, usual_name: str) -> Path:
        """One safetensors file: the one named, or the one of the usual name in the named folder or repository."""
        name, _, revision = self.name.partition("@") if not Path(self.name).exists() else (self.name, "", "")
        if Path(name).suffix in (".bin", ".pt", ".pth", ".ckpt"):
            raise self.error("it is a pickle file, which could run code when loaded; convert it to safetensors")
        whole = name if name.endswith(".safetensors") else f"{name}/{usual_name}"
        if (path := Path(whole).expanduser()).is_file():
            return path
        self._require_hub_name("file")
        from huggingface_hub import hf_hub_download

        with self.loading():
            *repository, inside = whole.split("/", 2)
            return Path(hf_hub_download("/".join(repository), inside, revision=revision or None))

    def _require_hub_name(self, kind: str) -> None:
        steps = self.name.split("/")
        is_path = self.name.startswith(("/", ".", "~")) or (len(steps) > 2 and Path(steps[0]).is_dir())
        if is_path or len(steps) < 2 or steps[1].endswith(".safetensors"):
            raise self.error(f"there is no such {kind}")

    def _from_hub(self, parts: Sequence[str], download: bool) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import LocalEntryNotFoundError

        name, revision = self.name.partition("@")[0], self.name.partition("@")[2] or None
        repository, inside = "/".join(name.split("/")[:2]), Path(*name.split("/")[2:])

        def snapshot(parts: Sequence[str], patterns: Sequence[str], offline: bool = False) -> Path:
            wanted = [str(inside / part / pattern) for part in parts for pattern in patterns]
            wanted += [] if offline else ["README.md"]  # its card, which states its licence
            root = snapshot_download(repository, revision=revision, allow_patterns=wanted, local_files_only=offline)
            return Path(root, inside)

        try:
            cached = snapshot(parts, _CONFIGS, offline=True)
            if not download or not _lacking(cached, parts):
                return cached
        except LocalEntryNotFoundError:
            if not download:
                raise BootCompError(f"'{self.name}' has not been downloaded yet") from None
        for each in _FORMATS:
            folder = snapshot(parts, [*_CONFIGS, *each.patterns])
            if not (parts := [part for part in parts if _lacks_weights(folder, part)]):
                break
        return folder

    def files(self, parts: Sequence[str] = WHOLE, *, download: bool = True) -> list[Path]:
        """The files that make up these parts, in a stable order."""
        folder = self.locate(parts, download=download)
        return [path for part in parts for path in _files_in(folder / part)]


ModelLike = Model | str | Path


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted(path for path in folder.glob("*") if any(fnmatch(path.name, pattern) for pattern in patterns))


def format_in(folder: Path) -> Format | None:
    return next((each for each in _FORMATS if _matching(folder, each.patterns)), None)


def _files_in(folder: Path) -> list[Path]:
    weights = format_in(folder)
    return _matching(folder, [*_CONFIGS, *(weights.patterns if weights else ())])


def _lacks_weights(folder: Path, part: str) -> bool:
    return part not in _WEIGHTLESS_PARTS and bool(_files_in(folder / part)) and not format_in(folder / part)


def _lacking(folder: Path, parts: Sequence[str]) -> str | None:
    for part in parts:
        where = f"its '{part}' folder" if part else "it"
        if not _files_in(folder / part) and part not in _OPTIONAL_PARTS:
            return f"{where} is missing or holds no model"
        if _lacks_weights(folder, part):
            return f"{where} has no weights, such as model.safetensors or diffusion_pytorch_model.safetensors"
    return None
