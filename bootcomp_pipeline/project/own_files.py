"""Tells what BootComp wrote in a project's `data/` from what its user keeps there."""

import re
from pathlib import Path

_KEY = "[0-9a-f]{32}"
_PARTIAL = rf"\.partial-{_KEY}(/.*)?"
_MODEL = r"(adapter_)?config\.json|(diffusion_pytorch|adapter)_model\.safetensors|(bootcomp|history)\.json|SHA256SUMS"
_PARSER = r"(config|history|report)\.json|model\.safetensors|SHA256SUMS"
_STEP = r"model(\.\d+)?\.safetensors|optimizer(\.\d+)?\.bin|scaler\.pt|history\.json|SHA256SUMS"
_TASK = (
    r"(task|accelerate)\.json|inputs\.arrow|context|messages|\w+\.rendezvous|"
    r"owner\.lock|handed-out|stop|(stopped|failure)\.txt"
)
_FILES = re.compile(
    "|".join(
        (
            rf"(.*/)?{_PARTIAL}",
            rf"reports/{_KEY}/((report|comparison|decomposition)\.(html|json)|sheet\.png|dropped\.csv)",
            rf"models/{_KEY}/((de)?comp/({_MODEL})|parser/({_PARSER}))",
            rf"training/{_KEY}/features/{_KEY}\.safetensors",
            rf"(training|states)/{_KEY}/step-\d{{9}}/({_STEP})",
            r"tensorboard/(de)?comp-[0-9a-f]{12}/events\.out\.tfevents\.[^/]+",
            rf"cache/((weights|statuses|trials)\.json|encodings/{_KEY}/../{_KEY}\.safetensors)",
            rf"tasks/bootcomp-\w{{8}}/(\d{{4}}/)?({_TASK})",
            rf"logs/tau-[^/]+\.log|format\.json|downloads/../{_KEY}",
        )
    )
)
_FOLDERS = re.compile(
    rf"lancedb|locks|checkpoint/((de)?comp|parser)|cache/encodings|(reports|models|training|states)/{_KEY}|(.*/)?{_PARTIAL}|"
    r"(tensorboard/(de)?comp-|world/)[0-9a-f]{12}|tasks/bootcomp-\w{8}"
)


def is_own_file(inside_data: str) -> bool:
    return bool(_FILES.fullmatch(inside_data))


def is_own_folder(inside_data: str) -> bool:
    """Whether BootComp made it. The user may still have put something into it."""
    return bool(_FOLDERS.fullmatch(inside_data))


def foreign_files(data: Path, path: Path) -> list[Path]:
    """The files and links at or under `path` that BootComp did not write."""
    below = () if path.is_symlink() else path.rglob("*")
    files = (each for each in (path, *below) if each.is_symlink() or not each.is_dir())
    return [each for each in files if not is_own_file(each.relative_to(data).as_posix())]
