"""Fits a check's fix to the config that was audited.

A fix is a list of sentences, each a remedy of its own. One that quotes config is left out where
that config is already in force, or would be refused.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import ValidationError

from splitaudit.log.clock import Clock
from splitaudit.measuring.profile import Profile
from splitaudit.options import parse_duration
from splitaudit.preprocessing.step import Step
from splitaudit.splitting.splitter import Splitter
from splitaudit.splitting.time_cut import TimeCut

_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z])")
_QUOTED = re.compile(r"`(data|preprocess|split)(?:: (.+?)|\.(\w+))`")
_SETTINGS = re.compile(r"(\w+): ([\w.-]+)")
_NEEDS_DATES = re.compile(r": (\d+[dhm]|\d{4}-\d\d-\d\d)\b")
_NEEDS_TIMES = re.compile(r"global_time|shuffle_ties|order_by")
_ROUND_DURATIONS = ("365d", "90d", "30d", "7d", "3d", "1d", "6h", "1h")
_REMAKE = "needs a new split, made from the full log with `splitaudit split`."


@dataclass(frozen=True)
class Situation:
    clock: Clock
    order_by: Sequence[object] | None
    steps: Sequence[Step]
    splitter: Splitter | None

    def advise(self, fix: str) -> str:
        remedies = [text for text in _SENTENCES.split(fix) if self._has_the_times_for(text)]
        now = [text for text in remedies if all(self._fits(*q) for q in _QUOTED.findall(text))]
        later = []
        if self._supplied:
            later = [text for text in remedies if text not in now and _changes_the_split(text)]
        if later:
            later.insert(0, f"{'Anything more' if now else 'This'} {_REMAKE}")
        return " ".join(now + later)

    @property
    def _supplied(self) -> bool:
        return self.splitter is not None and self.splitter.strategy == "supplied"

    def _has_the_times_for(self, remedy: str) -> bool:
        return (self.clock.dated or not _NEEDS_DATES.search(remedy)) and (
            self.clock.ordered or not _NEEDS_TIMES.search(remedy)
        )

    def _fits(self, section: str, snippet: str, key: str) -> bool:
        settings = dict(_SETTINGS.findall(snippet))
        if section == "data":
            return not (self.order_by and "order_by" in snippet)
        if section == "preprocess":
            return not self._supplied and settings.get("step") not in [s.step for s in self.steps]
        if key:  # `split.quantile` speaks of changing a value that there is.
            return bool(getattr(self.splitter, key, None))
        return self._changes_something(settings)

    def _changes_something(self, settings: dict[str, str]) -> bool:
        current = self.splitter
        if isinstance(current, TimeCut) and settings.get("strategy") == "global_time":
            return False
        if current is None or settings.get("strategy", current.strategy) != current.strategy:
            return "strategy" in settings and not self._supplied
        if any(getattr(current, key, None) and _is_a_size(text) for key, text in settings.items()):
            return False  # The user's own number may well be better than ours.
        try:
            changed = type(current).model_validate(current.model_dump() | settings)
        except ValidationError:
            return False
        return changed.model_dump() != current.model_dump()


def _is_a_size(value: str) -> bool:
    return value[0].isdigit() and value != "0"


def _changes_the_split(remedy: str) -> bool:
    return any(section != "data" and snippet for section, snippet, _ in _QUOTED.findall(remedy))


def with_values(fix: str, values: Mapping[str, object]) -> str:
    """The fix with these values in place of the examples in its config."""
    return _SETTINGS.sub(lambda m: f"{m[1]}: {values.get(m[1], m[2])}", fix) if values else fix


def part_of(log: Profile, share: float) -> str:
    """A round duration, as a config spells it, of at most this share of the log's time."""
    most = log.log.span.length * share / log.clock.per_second if log.log.span else 0
    return next((d for d in _ROUND_DURATIONS if parse_duration(d) <= most), _ROUND_DURATIONS[-1])
