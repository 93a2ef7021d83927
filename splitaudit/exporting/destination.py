"""The folder that an export goes to, and what in it must not be lost."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from splitaudit.errors import AuditError, InputError
from splitaudit.reading.layouts.manifest import NAME, Manifest, digest, read_manifest

_HARMLESS = (".splitaudit-", ".DS_Store", ".gitkeep", ".gitignore")
_REMEDY = "Choose another --out, or add --force"


class OccupiedError(AuditError):
    """The folder holds something that an export could harm."""


@dataclass(frozen=True)
class Destination:
    """The output folder. `inputs` are the files and folders that the run reads."""

    folder: Path
    inputs: Sequence[Path]
    force: bool

    def earlier(self) -> Manifest | None:
        """The manifest of the export that is there. Without `force`, raises if more is there."""
        try:
            manifest = read_manifest(self.folder)
        except InputError:
            manifest = None
        if not self.force:
            self._refuse_other_things(manifest)
        return manifest

    def superseded(self, manifest: Manifest) -> list[Path]:
        """The earlier export's files that this one leaves stale. Raises if they must stay."""
        if not (earlier := self.earlier()):
            return []
        if not self.force:
            self._refuse_different(earlier, manifest)
        inputs, inside = {path.resolve() for path in self.inputs}, self.folder.resolve()
        stale = (self.folder / path for path in earlier.files.keys() - manifest.files.keys())
        return [
            path
            for path in stale
            if path.resolve() not in inputs and path.parent.resolve().is_relative_to(inside)
        ]

    def remove(self, files: Sequence[Path]) -> None:
        """Deletes the files, and the folders inside that this leaves empty."""
        for file in files:
            with suppress(OSError):
                file.unlink()
        self.prune(files)

    def prune(self, files: Sequence[Path]) -> None:
        """Deletes those folders between the destination and these files that are empty."""
        folders = {
            folder for file in files for folder in file.parents if self.folder in folder.parents
        }
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                folder.rmdir()

    def _refuse_other_things(self, manifest: Manifest | None) -> None:
        """Raises if the folder holds an input or a foreign file, or lies inside an input."""
        folder = self.folder.resolve()
        for path in self.inputs:
            if path.resolve().is_relative_to(folder):
                raise OccupiedError(
                    f"{self.folder} holds {path.name}, an input of this run. "
                    f"{_REMEDY} to write beside it."
                )
            if folder.is_relative_to(path.resolve()):
                raise OccupiedError(
                    f"{self.folder} lies inside {path}, so the next run would read the export as "
                    "part of the log. Choose another --out."
                )
        own = {NAME, *manifest.files} if manifest else set()
        if other := next((path for path in self._files() if path not in own), None):
            raise OccupiedError(
                f"{self.folder} holds {other}, which is no part of an export from splitaudit. "
                f"{_REMEDY} to write there; files with the export's names are then replaced."
            )

    def _refuse_different(self, earlier: Manifest, manifest: Manifest) -> None:
        """Raises if the earlier export is another split, or one of its files was changed."""
        if _essence(earlier) != _essence(manifest):
            raise OccupiedError(f"{self.folder} holds a different split. {_REMEDY} to replace it.")
        for path, known in earlier.files.items():
            if (self.folder / path).is_file() and digest(self.folder / path) != known:
                raise OccupiedError(
                    f"{self.folder / path} was changed after it was exported. "
                    f"{_REMEDY} to replace it."
                )

    def _files(self) -> Iterator[str]:
        """The relative path of every file and link in the folder, but for harmless ones."""
        for parent, folders, files in os.walk(self.folder):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            for name in sorted([*files, *links]):
                if not name.startswith(_HARMLESS):
                    yield Path(parent, name).relative_to(self.folder).as_posix()


def _essence(manifest: Manifest) -> object:
    """What two exports of the same split agree on.

    The inputs' fingerprints stand for the columns that no subset's fingerprint covers.
    """
    inputs = [file.fingerprint for file in manifest.inputs]
    return [fold.subsets for fold in manifest.folds], inputs, set(manifest.files), manifest.history
