"""The choice of targets, and the cold and seen filters: once for all strategies."""

from dataclasses import dataclass
from typing import NamedTuple

from splitaudit.data.arrays import Mask
from splitaudit.data.events import Events
from splitaudit.data.schema import is_among
from splitaudit.data.split import Selection
from splitaudit.data.target_rules import RULES, HoldoutEvents, TargetRule
from splitaudit.options import Values


class Candidates(NamedTuple):
    """What a strategy holds out. Under `all`, every eligible future event is a target.

    With `verbatim`, the history is the input even of users who have no target.
    """

    history: Events
    future: Events
    rule: TargetRule = RULES["all"]
    needs_input: bool = False
    verbatim: bool = False

    def tidy(self, held: HoldoutEvents) -> HoldoutEvents:
        """Drops the inputs that serve no target, and the targets that lack a needed input."""
        return held if self.verbatim else self.rule.tidy(held, self.needs_input)


@dataclass(frozen=True)
class Chooser:
    """`warm` marks the items in train, where cold ones are to go."""

    seed: int
    target_events: Values | None = None
    cold_items: str = "keep"
    cold_users: str = "keep"
    seen_items: str = "keep"
    warm: Mask | None = None

    def eligible(self, events: Events) -> Events:
        if self.target_events is None:
            return events
        return events.where(is_among(events.column("event"), self.target_events).to_numpy())

    def choose(self, candidates: Candidates) -> HoldoutEvents:
        """The input and targets that the rule makes, before any filter."""
        history, future, rule, needs_input, verbatim = candidates
        eligible = self.eligible(future)
        if verbatim:
            return HoldoutEvents(history, eligible)
        if needs_input:
            eligible = eligible.of_users(history.present)
        return rule.choose(history, future, eligible, self.seed)

    def finish(
        self, candidates: Candidates, train: Events
    ) -> tuple[HoldoutEvents, Selection, dict[str, Events]]:
        """After the filters, with the events that each took out."""
        chosen = unfiltered = self.choose(candidates)
        removed: dict[str, Events] = {}
        if self.warm is not None:
            if self.cold_items == "drop":
                warm = HoldoutEvents(self._warm(chosen.input), self._warm(chosen.target))
                chosen = candidates.tidy(warm)
            else:
                history, future = self._warm(candidates.history), self._warm(candidates.future)
                chosen = self.choose(candidates._replace(history=history, future=future))
            removed["cold item, or no longer needed without one"] = unfiltered.both
        if self.cold_users == "drop":
            removed["cold user"] = chosen.both
            chosen = HoldoutEvents(
                chosen.input.of_users(train.present), chosen.target.of_users(train.present)
            )
        changed = 0 if chosen is unfiltered else len((unfiltered.target - chosen.target).users)
        selection = Selection(len(candidates.future), len(unfiltered.target.users), changed)
        if self.seen_items == "drop":
            removed["item already seen, or no longer needed without one"] = chosen.both
            chosen = candidates.tidy(candidates.rule.without_seen(chosen))
        return chosen, selection, removed

    def _warm(self, events: Events) -> Events:
        assert self.warm is not None
        return events.where(self.warm.take(events.item))
