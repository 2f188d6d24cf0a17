"""Files and folders that appear whole or not at all."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def written_aside(target: Path) -> Iterator[Path]:
    """Yields a hidden path beside `target`. Whatever is written there is renamed to `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    aside = target.with_name(f".partial-{uuid4().hex}")
    try:
        yield aside
        aside.replace(target)
    finally:
        if aside.is_dir() and not aside.is_symlink():
            shutil.rmtree(aside)
        aside.unlink(missing_ok=True)
