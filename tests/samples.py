"""Logs and configs drawn by Hypothesis, in forms that the product and the naive rules both take."""

import random
from dataclasses import dataclass, field
from datetime import timedelta

import polars as pl
from hypothesis import strategies as st

from splitaudit.config.schema import Config
from splitaudit.engines.local import Local
from splitaudit.pipeline.auditor import Auditor
from splitaudit.pipeline.prepare import Loaded, open_source
from tests.naive.events import DAY, EPOCH, SECOND, Event, histories

TICKS = {"s": SECOND, "ms": 10**6, "us": 10**3, "ns": 1}
DATA = {"event": "event", "rating": "rating", "session": "visit"}
SPELLINGS = {
    "integer": lambda n: n + 7,  # From one digit to two, where text and numbers sort differently.
    "digits": lambda n: str(n + 7),
    "huge": lambda n: 2**62 + n,
    "text": lambda n: f"é{n * 37 % 11}x{n}",
    "mixed": lambda n: f"a{n}" if n % 2 else str(n),
}


@dataclass(frozen=True)
class Sample:
    """A log of up to ten days. It is a function of these few numbers, which print and shrink."""

    size: int
    seed: int
    users: int
    items: int
    moments: int
    ids: str
    unit: str
    first_day: int
    shard_events: int
    baskets: bool = False
    events: list = field(init=False, repr=False)

    def __post_init__(self):
        draw, tick = random.Random(self.seed), TICKS[self.unit]
        # Midnights and noons, and one tick to either side, which is where boundaries go wrong.
        times = [
            self.first_day * DAY + draw.randrange(20) * DAY // 2 + draw.choice([0, 0, tick, -tick])
            for _ in range(self.moments)
        ]
        events = [
            Event(
                draw.choice(times),
                row,
                str(SPELLINGS[self.ids](min(draw.choices(range(self.users), k=2)))),
                str(SPELLINGS[self.ids](min(draw.choices(range(self.items), k=2)))),
                draw.choice(["view", "buy"]),
                draw.choice([1.0, 2.5, 4.0, 5.0]),
                draw.choice("abc"),
            )
            for row in range(self.size)
        ]
        if self.baskets:  # Some rows join the basket of the row before, and a few name none.
            for row, event in enumerate(events):
                if row and events[row - 1].basket and draw.random() < 0.5:
                    time, _, user, *_, basket = events[row - 1]
                    events[row] = event._replace(time=time, user=user, basket=basket)
                elif draw.random() < 0.9:
                    events[row] = event._replace(basket=f"b{row}")
        object.__setattr__(self, "events", events)

    @property
    def data(self):
        """The `data` section that reads its table."""
        return DATA | ({"basket": "bag"} if self.baskets else {})

    def study(self, engine=None, files=None, **config):
        """`files` has the events of each subset of a supplied split, and `raw` of its log."""
        config = Config.model_validate({"data": self.data, **config})
        tables = {name: self.table(events) for name, events in (files or {}).items()}
        log = tables.pop("raw", None) if files else self.table()
        engine = engine or Local(threads=1, shard_events=self.shard_events)
        return Loaded(open_source(log, [config], tables), engine).pipeline(config)

    def audit(self, engine=None, files=None, **config):
        return Auditor().examine(self.study(engine, files, **config)).audit

    def date(self, half_days):
        return str(EPOCH + timedelta(days=self.first_day + half_days / 2))

    def table(self, events=None):
        events = self.events if events is None else events
        _, _, user, item, kind, rating, session, basket = map(list, zip(*events, strict=True))
        # A basket has the time of its first row, however late the others were logged.
        time = [e.time + (e.row - int(e.basket[1:] or e.row)) * DAY // 4 for e in events]
        ids = pl.Int64 if self.ids in ("integer", "huge") else pl.String
        if self.unit == "s" and self.first_day > 10_000:
            times = pl.Series(time) // SECOND
        else:
            unit = "ms" if self.unit == "s" else self.unit
            times = (pl.Series(time) // TICKS[unit]).cast(pl.Datetime(unit))
        columns = {"user_id": pl.Series(user).cast(ids), "item_id": pl.Series(item).cast(ids)}
        if self.baskets:
            columns["bag"] = pl.Series(basket).replace("", None)
        return pl.DataFrame(
            columns | {"timestamp": times, "event": kind, "rating": rating, "visit": session}
        )


def samples(sizes=(60, 90, 30, 12, 3, 2, 1), baskets=(False,)):
    return st.builds(
        Sample,
        size=st.sampled_from(sizes),
        seed=st.integers(0, 2**16),
        users=st.sampled_from([9, 20, 4, 1]),
        items=st.sampled_from([12, 40, 3]),
        moments=st.sampled_from([15, 40, 6, 2]),
        ids=st.sampled_from(list(SPELLINGS)),
        unit=st.sampled_from(list(TICKS)),
        first_day=st.sampled_from([19_676, -4, -7_000]),
        shard_events=st.sampled_from([1000, 25]),
        baskets=st.sampled_from(baskets),
    )


WITH_AND_WITHOUT = (True, False)


def some(*values):
    return st.sampled_from(values)


def options(required, **optional):
    fixed = {k: v if isinstance(v, st.SearchStrategy) else st.just(v) for k, v in required.items()}
    return st.fixed_dictionaries(fixed, optional=optional)


def merged(*parts):
    return st.tuples(*parts).map(lambda dicts: {k: v for part in dicts for k, v in part.items()})


DURATIONS = some("1d", "12h", "2d", "3d")
QUANTILES = some(0.7, 0.5, 0.9, 0.29, 0.05)


def dates(sample):
    return some(10, 14, 7, 17, 0, 30).map(sample.date)


def steps(sample):
    """By name, the steps that need no random numbers."""
    limit, kinds = some(4, 2.5, 1), some(["buy"], ["view", "cart"])
    kinds_of_step = {
        "filter": options({"column": "event", "in": kinds})
        | options({"column": "event", "not_in": kinds})
        | options({"column": "rating", "in": [1, 2.5]})
        | options({"column": "rating", "min": limit}, max=limit)
        | options({"column": "rating", "above": limit}, not_in=some([5])),
        "time_range": options({"from": dates(sample)}, until=dates(sample))
        | options({"until": dates(sample)}),
        "drop_duplicates": options({}),
        "drop_consecutive_repeats": options({}),
        "drop_repeats": options({}, keep=some("first", "last")),
        "core": options(
            {"users": some(3, 2, 5, 1), "items": some(3, 2, 4, 1)},
            drop_consecutive_repeats=st.booleans(),
            rounds=some(1, 2),
            count=some("distinct", "events"),
        ),
        "drop_heavy_users": options({"above": some(8, 3)}) | options({"quantile": QUANTILES}),
        "sessionize": options({"gap": DURATIONS}),
    }
    return {name: merged(options({"step": name}), own) for name, own in kinds_of_step.items()}


def splitters(sample, *, with_random):
    """By name, the strategies with any mix of their options; `with_random` adds the random ones."""
    validation = options({"validation": some("last_train_item", "none")}) | options(
        {}, validation_quantile=QUANTILES
    )
    validation |= options(
        {"refit": True}, validation=some("last_train_item", *["by_user"] * with_random)
    )
    if with_random:
        validation |= options({"validation": "by_user"}, validation_users=some(1, 2, 0.5))
    time_cut = merged(
        validation,
        options(
            {"target": some("last", "first", "all", "successive", *["random"] * with_random)},
            gap=some("12h", "1d"),
            train_window=DURATIONS,
            disjoint_users=st.booleans(),
            min_train_events=some(2, 3),
        ),
    )
    cut = options({}, quantile=QUANTILES) | options({"test_from": dates(sample)})
    cut |= options({"test_period": DURATIONS})
    shares = options({}, test_share=some(0.25, 0.5), validation_share=some(0, 0.3))
    cut_offs = options({"folds": some(2, 1)}, every=DURATIONS)
    cut_offs |= options({"dates": st.lists(dates(sample), min_size=1, max_size=2)})
    kinds = {
        "global_time": merged(time_cut, cut, options({}, test_window=DURATIONS)),
        "time_slices": merged(
            time_cut, options({"window": some("4d", "7d"), "test_period": some("1d", "36h")})
        ),
        "replay": merged(time_cut, cut_offs, options({"test_period": DURATIONS})),
        "leave_one_out": options({}, n=some(2, 1), validation=some("none")),
        "user_ratio": merged(shares, options({}, order=some("time", *["random"] * with_random))),
    }
    if with_random:
        kinds["user_holdout"] = merged(shares, options({}, input_share=some(0.5, 0.01, 0.99)))
        kinds["random"] = shares
        kinds["k_fold"] = merged(
            options({"folds": 2}) | options({"folds": 3}, validation=some("next_fold")),
            options({}, by=some("users", "events")),
        )
    filters = options({}) | options(
        {},
        cold_items=some("drop", "drop_before_targets"),
        cold_users=some("drop"),
        seen_items=some("drop"),
        target_events=some(["buy" if any(e.kind == "buy" for e in sample.events) else "view"]),
    )
    made = {name: merged(options({"strategy": name}), own, filters) for name, own in kinds.items()}
    if with_random:
        warm = filters.filter(lambda given: "cold_items" not in given)
        made["item_holdout"] = merged(options({"strategy": "item_holdout"}), shares, warm)
    return made


def rows(events):
    """Each user's row numbers, in order."""
    return {user: [event.row for event in own] for user, own in histories(events).items()}


def rows_in(log):
    """The same of one of the product's logs."""
    found = {}
    for frame in log.frames():
        for user, row in zip(frame["user"], frame["row"], strict=True):
            found.setdefault(str(user), []).append(row)
    return found


def events_in(log, events):
    """One of the product's logs as naive events, in its own order."""
    by_row = {event.row: event for event in events}
    return [by_row[row]._replace(user=user) for user, own in rows_in(log).items() for row in own]
