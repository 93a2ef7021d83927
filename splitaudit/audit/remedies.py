"""Remedies: what to do about a finding, offered only where it fits the data and the config."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError

from splitaudit.audit.measuring.holdout import Flag, Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.data.schema import Role
from splitaudit.options import parse_duration
from splitaudit.preprocessing.step import Step
from splitaudit.splitting.by_time import TimeCut
from splitaudit.splitting.splitter import Splitter
from splitaudit.structs import struct

Patch = Mapping[str, Any]
"""One section of a config, as plain values. Steps go after the config's own, and keys over them."""

_ROUND_DURATIONS = ("365d", "90d", "30d", "7d", "3d", "1d", "6h", "1h")
_BASKET_NAME = re.compile(
    r"(basket|order|invoice|receipt|transaction|cart)[ _-]?(id|no|number)|basket|invoice", re.I
)
_NEW_SPLIT = "needs a new split, made from the full log with `splitaudit split`."
_CLEARLY_MEANT = 100  # Fewer targets may all be cold by chance.


@struct
class Situation:
    """What a remedy's condition may ask about: the data, the config and the finding's value."""

    subject: Profile | Holdout
    steps: Sequence[Step]
    splitter: Splitter | None
    value: float = 0

    @property
    def log(self) -> Profile:
        return self.subject.prepared if isinstance(self.subject, Holdout) else self.subject

    @property
    def supplied(self) -> bool:
        return self.splitter is not None and self.splitter.strategy == "supplied"


Condition = Callable[[Situation], object]


@dataclass(frozen=True)
class Remedy:
    """A sentence, the config that carries it out, and the conditions under which it is offered.

    With a patch, the sentence has no full stop: a colon and the patch follow it.
    """

    sentence: str
    patch: Patch = field(default_factory=dict)
    when: Sequence[Condition] = ()

    def __str__(self) -> str:
        quoted = (f": `{section}: {_inline_yaml(value)}`." for section, value in self.patch.items())
        return self.sentence + "".join(quoted)

    def with_values(self, values: Mapping[str, object]) -> "Remedy":
        """With values that suit the data in place of the examples under the same keys."""
        return Remedy(self.sentence, _replaced(self.patch, values), self.when)


def has_times(situation: Situation) -> bool:
    """Whether the times can order different users' events."""
    return not situation.log.time_fault


def has_dates(situation: Situation) -> bool:
    """Whether the times are usable dates."""
    return has_times(situation) and situation.log.clock.dated


def has_times_of_day(situation: Situation) -> bool:
    """Whether the times are usable, and finer than dates."""
    return has_times(situation) and not situation.log.dates_only


def _ties_are_unordered(situation: Situation) -> bool:
    """Whether the log has times, and no `data.order_by` for its ties."""
    return situation.log.clock.ordered and not situation.log.provenance.ties_ordered


def holds_out_items(situation: Situation) -> bool:
    """Whether the split studies cold items: by its strategy, or as supplied with no others."""
    if not isinstance(holdout := situation.subject, Holdout):
        return False
    if not situation.supplied or holdout.target.events < _CLEARLY_MEANT:
        return holdout.intent.holds_out_items
    return not holdout.train.log.item_counts.take(holdout.target.items).any()


def cuts_between_requests(situation: Situation) -> bool:
    """Whether one of our own cuts in time made this holdout, and kept requests whole."""
    holdout = situation.subject
    is_cut = isinstance(holdout, Holdout) and holdout.name in holdout.intent.cuts
    return is_cut and Role.REQUEST in holdout.dataset.schema.roles


def basket_column(log: Profile) -> str | None:
    """A column that is named like the id of a basket or an order, if no baskets were read."""
    schema = log.dataset.schema
    unread = (column for column in schema.columns if column not in schema.roles.values())
    named = (column for column in unread if _BASKET_NAME.fullmatch(column))
    return None if schema.has_baskets else next(named, None)


def flags_a_minority(situation: Situation) -> bool:
    """Whether the check flags under half, so that removing those would leave most of the task."""
    return situation.value < 0.5


def spares_most_targets(flag_of: Callable[[Holdout], Flag]) -> Condition:
    """The condition that dropping the flagged targets would leave most of each holdout.

    A filter acts on both, and only the test can see both, so it never holds on validation.
    """

    def spares(situation: Situation) -> bool:
        test = situation.subject
        if not isinstance(test, Holdout) or test.name != "test":
            return False
        both = filter(None, (test, test.validation))
        return all(2 * own.count(flag_of(own)) < max(own.target.events, 1) for own in both)

    return spares


def split_sets(key: str) -> Condition:
    """The condition that the config's split has a value for this key."""
    return lambda situation: getattr(situation.splitter, key, None)


def step(name: str, **options: object) -> Patch:
    """A patch that adds a step to `preprocess`."""
    return {"preprocess": [{"step": name, **options}]}


def split(**options: object) -> Patch:
    """A patch that sets keys of `split`."""
    return {"split": options}


def name_order_column(sentence: str) -> Remedy:
    """The remedy that sets `data.order_by`, offered where no column orders the ties yet."""
    return Remedy(sentence, {"data": {"order_by": ["position"]}}, [_ties_are_unordered])


CUT_IN_TIME = Remedy(
    "Cut every user at the same moment", split(strategy="global_time", quantile=0.9), [has_times]
)
CUT_VALIDATION_IN_TIME = Remedy(
    "Cut the validation at one moment too", split(validation="by_time"), [has_times]
)
IGNORE_REQUESTS = Remedy(
    "If the request ids are those of sessions or queries, which go on long after the cut, do not "
    "keep them whole",
    {"data": {"request": "none"}},
    [cuts_between_requests],
)
TEST_LATER_ITEMS = Remedy(
    "Holding out whole items leaves train and the inputs spanning the whole log, so say so beside "
    "the result. To test new items without the future, supply a split that is cut at one moment, "
    "with targets on the items that first appear after it.",
    when=[holds_out_items],
)
NAME_THE_ORDER = name_order_column("If a finer column has the true order, name it")
NAME_THE_BASKET = Remedy(
    "If they were bought together, make each basket one step",
    {"data": {"basket": "basket_id"}},
    [lambda situation: basket_column(situation.log)],
)
SHUFFLE_TIES = Remedy(
    "To keep any pattern from deciding, order ties at random",
    step("shuffle_ties"),
    [_ties_are_unordered],
)
DUPLICATES = (
    Remedy(
        "If the copies are real, such as two of an item in one order, say so beside the result."
    ),
    name_order_column("If a column tells them apart, name it"),
    # Rows that share no more than a date may well be separate clicks.
    Remedy(
        "If they were logged twice, keep one of each", step("drop_duplicates"), [has_times_of_day]
    ),
)
ACCEPT_UNVERIFIED = Remedy(
    "To accept the split unverified, say why",
    {"checks": {"no-timestamps": {"waive": "The times were not published"}}},
    [lambda situation: situation.splitter],
)


def offered(remedies: Sequence[Remedy], situation: Situation) -> tuple[list[Remedy], list[Remedy]]:
    """The remedies that can be followed now, and those that need a supplied split made anew."""
    suitable = [
        _with_columns(remedy, situation.log)
        for remedy in remedies
        if all(holds(situation) for holds in remedy.when)
    ]
    if holds_out_items(situation):  # Any other strategy would end the task.
        suitable = [one for one in suitable if "strategy" not in one.patch.get("split", ())]
    if situation.subject.is_impressions:
        suitable = [*map(_scoring_every_row, suitable)]
    now = [remedy for remedy in suitable if _changes_the_config(remedy.patch, situation)]
    return now, [remedy for remedy in suitable if situation.supplied and remedy not in now]


def advice(remedies: Sequence[Remedy], situation: Situation) -> str:
    """The remedies that are `offered`, as the text of a fix."""
    now, later = offered(remedies, situation)
    opening = [f"{'Anything more' if now else 'This'} {_NEW_SPLIT}"] if later else []
    return " ".join(map(str, [*now, *opening, *later]))


def round_duration(log: Profile, share: float) -> str:
    """A round duration, such as `7d`, of at most this share of the log's time."""
    most = log.log.span.length * share / log.clock.per_second if log.log.span else 0
    return next((d for d in _ROUND_DURATIONS if parse_duration(d) <= most), _ROUND_DURATIONS[-1])


def _with_columns(remedy: Remedy, log: Profile) -> Remedy:
    """The remedy with the log's own columns in place of the examples, or else in words alone."""
    keys, tiebreaker = remedy.patch.get("data", ()), log.dataset.schema.tiebreaker
    if "order_by" in keys and not tiebreaker:
        return Remedy(f"{remedy.sentence} in `data.order_by`.")
    if "order_by" in keys or "basket" in keys:
        return remedy.with_values({"order_by": [tiebreaker], "basket": basket_column(log)})
    return remedy


def _scoring_every_row(remedy: Remedy) -> Remedy:
    """The remedy for impressions. A new time cut would choose next items, unless told not to."""
    options = remedy.patch.get("split", {})
    is_time_cut = options.get("strategy") in ("global_time", "replay")
    return replace(remedy, patch=split(**options, target="all")) if is_time_cut else remedy


def _changes_the_config(patch: Patch, situation: Situation) -> bool:
    """Whether the patch can be applied, and is not in force already."""
    if "preprocess" in patch:
        done = {own.step for own in situation.steps}
        return not (situation.supplied or any(new["step"] in done for new in patch["preprocess"]))
    if "split" not in patch:
        return True
    current, options = situation.splitter, patch["split"]
    if isinstance(current, TimeCut) and options.get("strategy") == "global_time":
        return False
    if current is None or options.get("strategy", current.strategy) != current.strategy:
        return "strategy" in options and not situation.supplied
    if any(getattr(current, key, None) and _is_a_size(value) for key, value in options.items()):
        return False  # The user's own number may well be better than ours.
    try:
        changed = type(current).model_validate(current.model_dump() | options)
    except ValidationError:
        return False
    return changed.model_dump() != current.model_dump()


def _is_a_size(value: object) -> bool:
    """Whether a config value is a number or a duration, and not a choice such as `drop`."""
    return str(value)[0].isdigit() and value != 0


def _replaced(patch: Any, values: Mapping[str, object]) -> Any:
    """The patch with these values under the same keys, at any depth."""
    if isinstance(patch, Mapping):
        return {key: values.get(key, _replaced(part, values)) for key, part in patch.items()}
    return [_replaced(part, values) for part in patch] if isinstance(patch, list) else patch


def _inline_yaml(value: object) -> str:
    """The value as YAML on one line."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_inline_yaml(part)}" for key, part in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline_yaml, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)
