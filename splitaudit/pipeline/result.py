"""The base of what the commands' Python functions return: a page and a JSON file."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from splitaudit.errors import AuditError
from splitaudit.exporting.output import check_writable, write_together
from splitaudit.reading.files import local_names
from splitaudit.render.json_text import record_text
from splitaudit.results import CheckResult, JudgedFile, ResultFile, Scope, Verdict

Place = str | os.PathLike[str]
FOLDER = "splitaudit-report"

_File = TypeVar("_File", bound=ResultFile)
_Judged = TypeVar("_Judged", bound=JudgedFile)


def input_paths(*given: object) -> list[Path]:
    """The files, folders and globs among a call's arguments, for `save` to leave alone."""
    return [path.absolute() for path in local_names(given)]


@dataclass(frozen=True, repr=False)
class Result(ABC, Generic[_File]):
    """What a command found, to save or to show in a notebook. `record` is its JSON file."""

    html_name: ClassVar[str]
    json_name: ClassVar[str]

    record: _File
    _inputs: Sequence[Path] = field(default=(), compare=False, kw_only=True)

    @abstractmethod
    def html(self) -> str:
        """The text of the whole page."""

    @abstractmethod
    def _headline(self) -> str:
        """The main finding in a sentence, for `repr`."""

    def latex(self) -> str:
        """The tables and the protocol paragraph for a paper, as `--latex` writes them."""
        raise AuditError("Only report, compare and evaluate write LaTeX.")

    def save(self, folder: Place = FOLDER, *, latex: Place | None = None) -> list[Path]:
        """Write the page and the JSON file, and return their paths. No input is overwritten.

        Args:
            folder: Where to write. It is made if need be.
            latex: A file to which `latex()` is written too.

        Example:
            >>> [path.name for path in splitaudit.report("log.csv", "loo").save("audit")]
            ['report.html', 'alerts.json']
        """
        files = self.files(folder, latex)
        check_writable(files, self._inputs)
        return write_together(files)

    def files(self, folder: Place, latex: Place | None = None) -> dict[Path, str]:
        """The text of each file that `save` would write."""
        page, record = Path(folder, self.html_name), Path(folder, self.json_name)
        if latex is not None:
            check_writable([page, record, Path(latex)])  # A mapping would hide a path named twice.
        paper = {} if latex is None else {Path(latex): self.latex()}
        return paper | {page: self.html(), record: record_text(self.record)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._headline()}>"

    def _repr_html_(self) -> str:
        from splitaudit.render.html.page import framed

        return framed(self.html())


class JudgedResult(Result[_Judged]):
    """The result of a command that has checks of its own."""

    @property
    def audit(self) -> _Judged:
        """All that the JSON file holds, as typed values."""
        return self.record

    @property
    def verdict(self) -> Verdict:
        """The level of the worst alert, or `ok`."""
        return self.record.verdict

    @property
    def alerts(self) -> list[CheckResult]:
        """The errors, unverified results and warnings, worst first."""
        return self.record.alerts

    def check(self, id: str, on: Scope | None = None) -> CheckResult:
        """The result of one check, in the last fold.

        Args:
            id: The check, such as `cold-items`.
            on: `raw`, `prepared`, `validation` or `test`. By default the test, or the prepared log.

        Example:
            >>> splitaudit.report("log.csv", "loo").check("future-training").status
            'error'
        """
        return self.record.check(id, on)
