"""The checkpoints that an interrupted training resumes from."""

import shutil
from pathlib import Path

from accelerate import Accelerator

_KEPT = 2


def _finished(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*"))


def save_progress(accelerator: Accelerator, folder: Path, step: int) -> None:
    """accelerate writes in place, so write aside and rename; old checkpoints go only once the new one is whole."""
    aside = folder / "unfinished"
    accelerator.save_state(str(aside))
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        aside.rename(folder / f"step-{step:09d}")
        for old in _finished(folder)[:-_KEPT]:
            shutil.rmtree(old)
    accelerator.wait_for_everyone()


def resume(accelerator: Accelerator, folder: Path) -> int:
    """Load the newest checkpoint, if there is one, and return the number of steps that are done."""
    if not (finished := _finished(folder)):
        return 0
    accelerator.load_state(str(finished[-1]))
    return int(finished[-1].name.removeprefix("step-"))
