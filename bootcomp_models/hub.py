"""Finds a model's files, in a folder, in this package or on the Hugging Face hub. Does not import torch."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from bootcomp_models.errors import BootCompError

BUILT_IN = "builtin:"
BUILT_IN_FOLDER = Path(__file__).parent / "world" / "weights"

TEXT_PARTS = ("tokenizer", "text_encoder", "tokenizer_2", "text_encoder_2")
WHOLE = ("",)

# Only safetensors: a pickle can run code. Other precisions ("model.fp16.safetensors") would double the download.
_WEIGHTS = ("model.safetensors", "model-*.safetensors", "diffusion_pytorch_model.safetensors")
_SHARDED_WEIGHTS = "diffusion_pytorch_model-*.safetensors"
_WANTED = (*_WEIGHTS, _SHARDED_WEIGHTS, "*.json", "*.txt", "*.model", "*.jinja")
_WEIGHTLESS_PARTS = ("scheduler", "tokenizer", "tokenizer_2")
_SDXL_ONLY_PARTS = ("tokenizer_2", "text_encoder_2")


@dataclass(frozen=True)
class Model:
    name: str  # a folder, "builtin:NAME", "owner/name" or "owner/name@revision"
    setting: str  # where the user named it, for error messages

    @staticmethod
    def of(model: "Model | str | Path", setting: str) -> "Model":
        return model if isinstance(model, Model) else Model(str(model), setting)

    def error(self, cause: str) -> BootCompError:
        return BootCompError(
            f"Cannot load the model '{self.name}' named by {self.setting}: {cause.rstrip('.')}.\n"
            f"Set {self.setting} to a hub name that you can reach, or to a folder that holds the model as safetensors."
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
            if folder.is_absolute() or self.name.startswith(".") or self.name.count("/") != 1:
                raise self.error("there is no such folder")
            with self.loading():
                folder = self._from_hub(parts, download)
        if cause := _lacking(folder, parts):
            raise self.error(cause)
        return folder

    def _from_hub(self, parts: Sequence[str], download: bool) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import LocalEntryNotFoundError

        repository, _, revision = self.name.partition("@")
        wanted = [str(Path(part) / pattern) for part in parts for pattern in _WANTED]

        def snapshot(offline: bool) -> Path:
            return Path(
                snapshot_download(
                    repository, revision=revision or None, allow_patterns=wanted, local_files_only=offline
                )
            )

        try:
            cached = snapshot(offline=True)
            if not download or not _lacking(cached, parts):
                return cached
        except LocalEntryNotFoundError:
            if not download:
                raise BootCompError(f"'{self.name}' has not been downloaded yet") from None
        return snapshot(offline=False)

    def files(self, parts: Sequence[str] = WHOLE, *, download: bool = True) -> list[Path]:
        """The files that make up these parts, in a stable order."""
        folder = self.locate(parts, download=download)
        return [path for part in parts for path in _files_in(folder / part)]


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if any(fnmatch(path.name, pattern) for pattern in _WANTED))


def _lacking(folder: Path, parts: Sequence[str]) -> str | None:
    for part in parts:
        files = _files_in(folder / part)
        where = f"its '{part}' folder" if part else "it"
        if not files and part not in _SDXL_ONLY_PARTS:
            return f"{where} is missing or holds no model"
        if files and part not in _WEIGHTLESS_PARTS and not any(path.suffix == ".safetensors" for path in files):
            return f"{where} has no {' or '.join(_WEIGHTS[::2])}"
    return None
