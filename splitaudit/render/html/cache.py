"""Keeps what is slow to make and the same in every report, in the user's cache folder."""

import hashlib
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path


def cached(name: str, key: Iterable[str], make: Callable[[], bytes]) -> bytes:
    """What `make` gives, which must depend on `key` alone. Without a cache it is made anew."""
    digest = hashlib.sha256("\0".join(key).encode()).hexdigest()[:16]
    path = user_cache_path("splitaudit") / f"{name}-{digest}"
    with suppress(OSError):
        stored = path.read_bytes()
        if len(stored) > 4 and stored[:4] == _checksum(content := stored[4:]):
            return content
    content = make()
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            draft = Path(scratch, path.name)
            draft.write_bytes(_checksum(content) + content)
            draft.replace(path)
    return content


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
