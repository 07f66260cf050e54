"""What is worth keeping between processes: compiled kernels, and what trials and self-tests have shown.

Nothing here fails or waits. An entry that is missing, damaged or cannot be written is made again.
"""

import contextlib
import hashlib
import uuid
from collections.abc import Callable
from pathlib import Path

import platformdirs

_DIGEST = hashlib.sha256().digest_size


def _path(folder: str, key: tuple[object, ...]) -> Path:
    return (
        platformdirs.user_cache_path("pivotsolve") / folder / hashlib.sha256(repr(key).encode()).hexdigest()
    )


def load(folder: str, *key: object) -> bytes | None:
    try:
        stored = _path(folder, key).read_bytes()
    except OSError:
        return None
    return stored[_DIGEST:] if hashlib.sha256(stored[_DIGEST:]).digest() == stored[:_DIGEST] else None


def store(data: bytes, folder: str, *key: object) -> None:
    path = _path(folder, key)
    draft = path.with_name(f"{uuid.uuid4().hex}.part")
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(data).digest() + data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def remembered(make: Callable[[], bytes], folder: str, *key: object) -> bytes:
    if (data := load(folder, *key)) is None:
        store(data := make(), folder, *key)
    return data
