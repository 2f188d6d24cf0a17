"""A full disk, in whichever library it is met, is one plain message."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import format_exception

from bootcomp_models.errors import BootCompError

_FULL = re.compile(r"No space left on device|Disk quota exceeded|database or disk is full")


@contextmanager
def explaining_full_disk() -> Iterator[None]:
    try:
        yield
    except BootCompError:
        raise
    except Exception as error:
        if not _FULL.search("".join(format_exception(error, limit=0))):
            raise
        raise BootCompError(
            "The disk is full. Finished work is kept.\nFree some space, perhaps with `bootcomp prune`, and run again."
        ) from error
