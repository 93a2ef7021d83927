"""The `check` decorator, and the one registry of checks: the audit's, the studies' and users' own.

A check's *subject* is the type of its parameter. The audit checks a `Profile`, a `Holdout`, a
`FeatureTable`, `NegativeLists`, a `TrafficMix` or `NewestData`. A study keeps its checks in
`studies/NAME/checks.py`, where each subject has `study = "NAME"`.
"""

import inspect
import re
import runpy
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from traceback import extract_tb
from typing import Any, NamedTuple, get_type_hints

from splitaudit.audit.findings import Finding, NotApplicable, Skip, share_finding
from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.leaks.features import FeatureTable
from splitaudit.audit.measuring.negatives import NegativeLists
from splitaudit.audit.measuring.newest import NewestData
from splitaudit.audit.measuring.profile import Profile
from splitaudit.audit.measuring.segments import TrafficMix
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.remedies import Remedy
from splitaudit.data.events import UndeclaredColumnError
from splitaudit.data.schema import Role
from splitaudit.data.shards import declaring
from splitaudit.errors import AuditError, ConfigError, did_you_mean
from splitaudit.results import Direction, Level, Scope
from splitaudit.studies import STUDIES

_SECTIONS = re.compile(r"(.+?)\s*## Why it matters\s+(.+?)(?:\s*## How to fix\s+(.+))?", re.DOTALL)
_SCOPES: dict[type, tuple[Scope, ...]] = {
    Profile: ("raw", "prepared"),
    Holdout: ("validation", "test"),
    NegativeLists: ("test",),
    TrafficMix: ("test",),
    NewestData: ("raw",),
    FeatureTable: ("prepared", "test"),
}

Measure = Callable[[Any], Finding | Share]
REGISTRY: dict[tuple[str | None, str], "Check"] = {}
"""By study, which is None for the audit, and id."""


class Limit(NamedTuple):
    value: float
    direction: Direction


def Above(value: float) -> Limit:  # noqa: N802
    return Limit(value, "above")


def Below(value: float) -> Limit:  # noqa: N802
    return Limit(value, "below")


def Outside(value: float) -> Limit:  # noqa: N802
    """Above the value, or below one minus it."""
    return Limit(value, "outside")


@dataclass(frozen=True)
class Check:
    """A registered check. `measures` is its docstring up to `why`, and `summary` the first line."""

    id: str
    subject: type
    study: str | None
    family: str
    scopes: tuple[Scope, ...]
    limits: dict[Level, float]
    direction: Direction
    summary: str
    measures: str
    why: str
    remedies: Sequence[Remedy]
    function: Measure
    columns: Sequence[str] = ()

    @property
    def fix(self) -> str:
        """Every remedy, whatever its conditions, for the manual."""
        return " ".join(map(str, self.remedies))

    @property
    def is_builtin(self) -> bool:
        return self.function.__module__.startswith("splitaudit.")

    def measure(self, subject: Any) -> Finding:
        """Runs the check with its declared columns, or raises `Skip` if the data lacks one."""
        for column in self.columns:
            if not subject.dataset.schema.has(column):
                skip = NotApplicable if isinstance(column, Role) else Skip
                raise skip(_missing_column_reason(column, len(subject.dataset.files)))
        try:
            with declaring(self.columns):
                found = self.function(subject)
        except UndeclaredColumnError as error:
            raise ConfigError(f"The check {self.id} cannot run. {error}") from error
        if isinstance(found, Share):
            things = _counted_noun(found, subject)
            return share_finding(found, things, f"[is|are] flagged by {self.id}", self.summary)
        if not isinstance(found, Finding):
            raise ConfigError(
                f"The check {self.id} returned a {type(found).__name__}. "
                "Return a Share(count, total) or a Finding."
            )
        return found


def check(
    *,
    warning: Limit | None = None,
    unverified: Limit | None = None,
    error: Limit | None = None,
    on: Scope | None = None,
    columns: Sequence[str | Role] = (),
    remedies: str | Sequence[str | Remedy] = (),
) -> Callable[[Measure], Check]:
    """Register a function of a `Profile` or a `Holdout`. Without limits it reports a fact.

    Its docstring says what it measures, and then `## Why it matters`. How to fix the finding is
    told by `remedies`, each a sentence or a `Remedy`, or by a last section `## How to fix`.
    `columns` are those that it reads with `column`, by name or by `Role`; where the data lacks one,
    the check is skipped. Without the `Role`, it does not apply.
    """
    given: dict[Level, Limit | None]
    given = {"warning": warning, "unverified": unverified, "error": error}
    limits = {level: limit for level, limit in given.items() if limit}

    def register(function: Measure) -> Check:
        name = function.__name__
        subject: Any = next(iter(get_type_hints(function).values()), None)
        study = getattr(subject, "study", None)
        if subject not in _SCOPES and not study:
            raise TypeError(f"Annotate the parameter of {name} as Profile or Holdout.")
        doc = _SECTIONS.fullmatch(inspect.getdoc(function) or "")
        if not doc or not (doc[3] or remedies):
            raise TypeError(f"The docstring of {name} needs '## Why it matters', '## How to fix'.")
        measures, why, fix = (re.sub(r"(?<!\n)\n(?!\n)", " ", part) for part in doc.groups(""))
        fixes = [fix, remedies] if isinstance(remedies, str) else [fix, *remedies]
        made = Check(
            id=name.replace("_", "-"),
            subject=subject,
            study=study,
            family=study or function.__module__.rpartition(".")[2].replace("_", " "),
            scopes=(on,) if on else _SCOPES.get(subject, ("test",)),
            limits={level: limit.value for level, limit in limits.items()},
            direction=next((limit.direction for limit in limits.values()), "above"),
            measures=measures,
            why=why,
            remedies=[Remedy(one) if isinstance(one, str) else one for one in fixes if one],
            function=function,
            summary=measures.partition("\n")[0],
            columns=(columns,) if isinstance(columns, str) else tuple(columns),
        )
        known = REGISTRY.get((study, made.id))
        if known and known.function.__module__ != function.__module__:
            raise TypeError(f"There is already a check called {made.id}. Rename {name}.")
        REGISTRY[study, made.id] = made
        return made

    return register


def share_with(study: str, *checks: Check) -> None:
    """Lets a study run some of the audit's checks, under the limits in its own section."""
    REGISTRY.update({(study, shared.id): shared for shared in checks})


def _missing_column_reason(column: str, files: int) -> str:
    """Why a check that declared this column is skipped."""
    what = f"{column} column (data.{column})" if isinstance(column, Role) else f"column {column!r}"
    return f"The data has no {what}{', or not in every file' if files > 1 else ''}."


def _counted_noun(share: Share, subject: Profile | Holdout) -> str:
    """The noun for what a bare `Share` counts, such as "users", guessed from its total."""
    users = f"{subject.user_noun}s"
    if isinstance(subject, Profile):
        return {subject.users: users, subject.events: "events"}.get(share.total, "cases")
    names = {subject.target.users: users, subject.target.events: "targets"}
    return f"{subject.name} {names.get(share.total, 'cases')}"


FAMILIES = (
    "integrity",
    "supplied",
    "negatives",
    "leakage",
    "labels",
    "features",
    "shortcuts",
    "cold_start",
    "shift",
    "drift",
    "segments",
    "sizes",
    "time",
    "newest",
    "repeats",
    "activity",
)


def all_checks(study: str | None = None) -> Mapping[str, Check]:
    """The audit's checks by id, or else a study's: ours by family, then users' own."""
    rank = _builtin_modules(study)
    own = (check for (owner, _), check in REGISTRY.items() if owner == study)
    ordered = sorted(own, key=lambda check: rank.get(check.function.__module__, len(rank)))
    return {check.id: check for check in ordered}


@cache
def _builtin_modules(study: str | None) -> dict[str, int]:
    """Imports the modules of our checks, which registers them. Gives each one's place by name."""
    homes = [f"studies.{study}.checks"] if study else [f"audit.checks.{name}" for name in FAMILIES]
    return {import_module(f"splitaudit.{home}").__name__: n for n, home in enumerate(homes)}


def documented_checks() -> Mapping[str, Check]:
    """The checks that `explain` and the manual list: the audit's, then each study's."""
    studies = [None, *(study.name for study in STUDIES if study.has_checks)]
    return {id: check for study in studies for id, check in all_checks(study).items()}


def known_id(id: str, *, study: str | None = None) -> str:
    """Validates a key of the config's `checks`, or of a study's."""
    if id not in (known := all_checks(study)):
        raise ValueError(f"there is no check {id!r}. {did_you_mean(id, known)}")
    return id


def load_checks(paths: Iterable[Path] | None) -> None:
    """Runs the Python files of `--checks`, each of which must register a check."""
    for path in paths or ():
        if path.suffix != ".py" or not path.is_file():
            raise ConfigError(f"--checks {path}: there is no such Python file. Check the path.")
        before = dict(all_checks())
        with blaming([path]):
            runpy.run_path(str(path), run_name=f"own_checks.{path.stem}")
        if all_checks() == before:
            raise ConfigError(f"--checks {path} adds no check. Decorate one with @check().")


@contextmanager
def blaming(paths: Iterable[Path] | None) -> Iterator[None]:
    """Turns an exception from one of the user's check files into a `ConfigError` with its line."""
    names = set(map(str, paths or ()))
    try:
        yield
    except AuditError:
        raise
    except (Exception, SystemExit) as error:
        places = [(frame.filename, frame.lineno) for frame in extract_tb(error.__traceback__)]
        places += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
        if not (own := [f"{name}, line {line}" for name, line in places if name in names]):
            raise
        raise ConfigError(
            f"{own[-1]}: {type(error).__name__}: {str(error).rstrip('.')}. "
            "Mend the check; --debug shows the traceback."
        ) from error
