"""What the results of all commands share: a page and a JSON file, saved or shown in a notebook."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from splitaudit.exporting.output import check_writable, write_together
from splitaudit.reading.files import local_names
from splitaudit.render.html.page import framed

Place = str | os.PathLike[str]
FOLDER = "splitaudit-report"


def input_paths(*given: object) -> list[Path]:
    """The files, folders and globs among a call's arguments, for `save` to leave alone."""
    return [path.absolute() for path in local_names(given)]


@dataclass(frozen=True, repr=False)
class Result(ABC):
    html_name: ClassVar[str]
    json_name: ClassVar[str]

    _inputs: Sequence[Path] = field(default=(), compare=False, kw_only=True)

    @abstractmethod
    def html(self) -> str:
        """The whole page."""

    @abstractmethod
    def _json(self) -> str: ...

    @abstractmethod
    def _headline(self) -> str: ...

    def save(self, folder: Place = FOLDER) -> list[Path]:
        """Write the page and the JSON file, unless that would overwrite an input."""
        files = self.files(folder)
        check_writable(files, self._inputs)
        return write_together(files)

    def files(self, folder: Place) -> dict[Path, str]:
        """What `save` writes."""
        return {
            Path(folder, self.html_name): self.html(),
            Path(folder, self.json_name): self._json(),
        }

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._headline()}>"

    def _repr_html_(self) -> str:
        return framed(self.html())
