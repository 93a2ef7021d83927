"""Writes files so that they appear whole and together, or not at all."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from splitaudit.errors import AuditError
from splitaudit.reading.files import inputs_under, local_names

_SCRATCH = re.compile(r"\.splitaudit-[0-9a-f]{16}\.(new|old)")


class OutputError(AuditError):
    """A file cannot be written."""


def check_writable(paths: Iterable[Path], inputs: Iterable[object] = ()) -> None:
    """Refuse before the long work what would fail after it, or replace one of the `inputs`.

    An input is a file, a folder or a glob.
    """
    named = local_names(list(inputs))
    files = cache(lambda: set(map(_identity, inputs_under(named))))
    places = set(map(_real, named))
    taken: set[Path] = set()
    for path in paths:
        with _as_output_error([path]):
            real = _real(path)
            read = real in places or (real.exists() and _identity(real) in files())
            if read or real in taken:
                role = "an input of this run" if read else "named for two outputs"
                raise OutputError(f"{path} is {role}, and would be overwritten. Write elsewhere.")
            if real.exists() and not real.is_file():
                raise OutputError(f"{path} is a folder or a device. Name a file to write.")
            if path.parent.suffix in (".html", ".json") and not path.parent.is_dir():
                raise OutputError(f"{path.parent} would be a folder. Name one to hold {path.name}.")
            taken.add(real)
            tempfile.TemporaryFile(dir=next(f for f in real.parents if f.exists())).close()


def write_together(files: Mapping[Path, str | bytes]) -> list[Path]:
    """Writes all the files or none. Text is UTF-8 with Unix line ends on every system."""
    with replacing(list(files)) as drafts:
        for draft, content in zip(drafts, files.values(), strict=True):
            draft.write_bytes(
                content.encode(errors="replace") if isinstance(content, str) else content
            )
    return list(files)


@contextmanager
def replacing(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """A hidden draft for each path, to be written in the block. Then they replace the paths.

    They do so in order, so list last the file that says that the others are complete. If
    anything fails, the earlier files stay. Runs that write to one folder take turns.
    """
    check_writable(paths)
    targets = [_real(path) for path in paths]
    drafts = [path.with_name(f".splitaudit-{os.urandom(8).hex()}.new") for path in targets]
    with _as_output_error(paths), ExitStack() as stack:
        for folder in sorted({path.parent for path in targets}):
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(_locked(folder))
        for draft in drafts:
            stack.callback(draft.unlink, missing_ok=True)
            stack.callback(draft.with_suffix(".old").unlink, missing_ok=True)
        yield drafts
        for draft, target in zip(drafts, targets, strict=True):
            _flush_and_back_up(draft, target)
        _swap(drafts, targets)


def _flush_and_back_up(draft: Path, target: Path) -> None:
    """Flushes the draft to disk, and keeps the target's mode and a backup of its content."""
    with draft.open("ab") as file:
        os.fsync(file.fileno())  # A full disk may show only now.
    if target.exists():
        with suppress(OSError):  # Some mounts have no modes.
            shutil.copymode(target, draft)
        try:
            draft.with_suffix(".old").hardlink_to(target)
        except OSError:
            shutil.copy2(target, draft.with_suffix(".old"))


def _swap(drafts: list[Path], targets: list[Path]) -> None:
    """Moves each draft onto its target. If one move fails, the earlier ones are undone."""
    with ExitStack() as undo:
        for draft, target in zip(drafts, targets, strict=True):
            undo.callback(_restore, draft, target)
            draft.replace(target)
        undo.pop_all()


def _restore(draft: Path, target: Path) -> None:
    """Undoes the move of a draft, if it took place."""
    if draft.exists():
        return
    if (old := draft.with_suffix(".old")).exists():
        old.replace(target)
    else:
        target.unlink()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Locks the folder against other runs, and deletes the drafts that killed ones left."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # Some network file systems cannot lock.
                handle = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, handle)
                fcntl.flock(handle, fcntl.LOCK_EX)
                for left in folder.glob(".splitaudit-*"):
                    if _SCRATCH.fullmatch(left.name):
                        left.unlink()
        yield


@contextmanager
def _as_output_error(paths: Sequence[Path]) -> Iterator[None]:
    """Turns an error of the system into a message that names the paths."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{', '.join(map(str, paths))} cannot be written: {error.strerror or error}. "
            "Choose a folder that can be written to and has room."
        ) from error


def _identity(path: Path) -> tuple[int, int] | None:
    """The file's device and inode, the same under every name of it; None if there is no file."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def _real(path: str | os.PathLike[str]) -> Path:
    """The absolute path, with links followed as far as they exist."""
    return Path(os.path.realpath(path))
