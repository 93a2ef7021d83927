"""What the results of all commands share: a page and a JSON file, saved or shown in a notebook."""

import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar

from splitaudit.render.notebook import framed
from splitaudit.render.output import write_together

Place = str | os.PathLike[str]
FOLDER = "splitaudit-report"


class Result(ABC):
    html_name: ClassVar[str]
    json_name: ClassVar[str]

    @abstractmethod
    def html(self) -> str:
        """The whole page."""

    @abstractmethod
    def _json(self) -> str: ...

    @abstractmethod
    def _headline(self) -> str: ...

    def save(self, folder: Place = FOLDER) -> list[Path]:
        """Write the page and the JSON file."""
        return write_together(self.files(folder))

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
