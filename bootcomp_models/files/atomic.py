"""Files and folders that appear whole or not at all, even if the machine dies."""

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

PARTIAL = ".partial-" + "[0-9a-f]" * 32  # the glob of what a killed writer leaves


def _flush(path: Path) -> None:
    if not path.is_symlink():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # some network shares cannot flush a folder
                raise
        finally:
            os.close(descriptor)


@contextmanager
def written_aside(target: Path) -> Iterator[Path]:
    """Yields a hidden path beside `target`. Whatever is written there is renamed to `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    aside = target.with_name(f".partial-{uuid4().hex}")
    try:
        yield aside
        # A name reaches the disk up to half a minute before its bytes do, unless they are flushed.
        for path in (*(() if aside.is_symlink() else aside.rglob("*")), aside):
            _flush(path)
        aside.replace(target)
        _flush(target.parent)
    finally:
        remove(aside)


def write_whole(target: Path, content: bytes | str) -> None:
    with written_aside(target) as aside:
        aside.write_bytes(content.encode() if isinstance(content, str) else content)


def remove(path: Path) -> None:
    """A file, a link or a whole folder, if there is one."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
