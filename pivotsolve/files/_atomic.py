"""Replace a file so that it is either complete or as it was."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def check_destination(path: Path) -> None:
    """Raise now, ahead of long work, if `replacing(path)` is bound to fail."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Is a folder", str(path))
    if not path.parent.is_dir():
        raise FileNotFoundError(errno.ENOENT, "No such folder", str(path.parent))
    with contextlib.suppress(FileNotFoundError):  # unlike `exists`, `stat` tells of a loop of links
        if not stat.S_ISREG(path.stat().st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
    if not os.access(folder := path.resolve().parent, os.W_OK):
        raise PermissionError(errno.EACCES, "The folder is not writable", str(folder))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an exception."""
    target = path.resolve()
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".pivotsolve-") as folder:
            draft = Path(folder, path.name)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
