"""The choice of targets, and the cold and seen filters: once for all strategies."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from splitaudit.data.arrays import Mask
from splitaudit.data.draws import random_event_keys
from splitaudit.data.events import Events, same_item
from splitaudit.data.schema import is_among
from splitaudit.data.split import Selection
from splitaudit.options import Values

Rule = Literal["last", "first", "random", "all", "successive"]


class Candidates(NamedTuple):
    """What a strategy holds out. Under `all`, every eligible future event is a target.

    With `verbatim`, the history is the input even of users who have no target.
    """

    history: Events
    future: Events
    rule: Rule = "all"
    needs_input: bool = False
    verbatim: bool = False


class Chosen(NamedTuple):
    input: Events
    target: Events

    @property
    def events(self) -> Events:
        return self.input | self.target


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

    def choose(self, candidates: Candidates) -> Chosen:
        """Before any filter."""
        history, future, rule, *_ = candidates
        target = self.eligible(future)
        if rule == "all":
            return _tidy(Chosen(history, target), candidates)
        whole = history.of_users(target.present) | future.of_users(target.present)
        target -= whole.first  # Nothing comes before it, so it cannot be predicted.
        if rule == "successive":
            return Chosen(whole.before(target.last) - target, target)
        target = self._random(target) if rule == "random" else getattr(target, rule)
        return Chosen(whole.before(target), target)

    def finish(
        self, candidates: Candidates, train: Events
    ) -> tuple[Chosen, Selection, dict[str, Events]]:
        """After the filters, with the events that each took out."""
        chosen = unfiltered = self.choose(candidates)
        removed: dict[str, Events] = {}
        if self.warm is not None:
            if self.cold_items == "drop":
                chosen = _tidy(Chosen(*map(self._warm, chosen)), candidates)
            else:
                history, future = self._warm(candidates.history), self._warm(candidates.future)
                chosen = self.choose(candidates._replace(history=history, future=future))
            removed["cold item, or no longer needed without one"] = unfiltered.events
        if self.cold_users == "drop":
            removed["cold user"] = chosen.events
            chosen = Chosen(*(subset.of_users(train.present) for subset in chosen))
        changed = 0 if chosen is unfiltered else len((unfiltered.target - chosen.target).users)
        selection = Selection(len(candidates.future), len(unfiltered.target.users), changed)
        if self.seen_items == "drop":
            removed["item already seen, or no longer needed without one"] = chosen.events
            chosen = _tidy(_unseen(chosen, candidates.rule), candidates)
        return chosen, selection, removed

    def _warm(self, events: Events) -> Events:
        assert self.warm is not None
        return events.where(self.warm.take(events.item))

    def _random(self, events: Events) -> Events:
        random_keys = random_event_keys(events, self.seed, "target")
        least = events.per_user(np.minimum.reduceat(random_keys, events.starts), 0)
        return events.where(random_keys == events.spread(least)).first


def _unseen(chosen: Chosen, rule: Rule) -> Chosen:
    if rule != "successive":
        return Chosen(chosen.input, chosen.target.where(~same_item(chosen.target, chosen.input)))
    whole = chosen.events
    target = chosen.target - whole.where(whole.repeats)
    return Chosen(whole - target, target)  # A dropped target is still history for later ones.


def _tidy(chosen: Chosen, candidates: Candidates) -> Chosen:
    """Without users who lack a target, or an input that they need."""
    history, target = chosen
    if candidates.verbatim:
        return chosen
    if candidates.rule == "successive":
        whole = chosen.events
        target -= whole.first
        return Chosen(whole.before(target.last) - target, target)
    if candidates.needs_input or candidates.rule != "all":
        target = target.of_users(history.present)
    return Chosen(history.of_users(target.present), target)
