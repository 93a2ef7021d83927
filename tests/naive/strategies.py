"""The splitting strategies and options that need no random numbers."""

import math
from typing import NamedTuple

from tests.naive.events import (
    DAY,
    at_quantile,
    baskets,
    duration,
    histories,
    is_before,
    items,
    joined,
    moment,
    portion,
    users,
)


class Case(NamedTuple):
    """One user's part of a holdout: what came before, what is held out, and how to choose."""

    past: list
    future: list
    rule: str
    needs_input: bool = False


def split(events, options):
    """For each fold, its subsets by name."""
    strategy = STRATEGIES[options["strategy"]]
    divided = strategy(sorted(events), options)
    folds = [_finish(train, holdouts, options) for train, holdouts in divided]
    if not options.get("refit"):
        return folds
    tests = split(events, options | {"refit": False, "validation": "none"})
    return [
        fold | {"validation_train": fold["train"]} | test
        for fold, test in zip(folds, tests, strict=True)
    ]


def _may_be_target(event, options):
    return event.kind in options.get("target_events", [event.kind])


def _choose(case, options):
    """The user's input and targets."""
    whole = case.past + case.future
    targets = [event for event in case.future if _may_be_target(event, options)]
    if case.rule == "all":
        return _complete(case, case.past, targets)
    own = baskets(event for event in targets if is_before(whole[0], event))
    targets = joined({"first": own[:1], "last": own[-1:], "successive": own}[case.rule])
    return _complete(case, [event for event in whole if event not in targets], targets)


def _complete(case, given, targets):
    """Nothing, unless there is a target and whatever input it needs."""
    if case.rule == "successive" and targets and not any(is_before(e, targets[0]) for e in given):
        first, *later = baskets(targets)
        given, targets = first + given, joined(later)
    if case.rule != "all" and targets:
        given = [event for event in given if is_before(event, targets[-1])]
    lacks_input = not given and (case.needs_input or case.rule != "all")
    return ([], []) if lacks_input or not targets else (given, targets)


def _filter(case, train, options):
    def warm(events):
        return [event for event in events if event.item in items(train)]

    if options.get("cold_items") == "drop_before_targets":
        case = case._replace(past=warm(case.past), future=warm(case.future))
    given, targets = _choose(case, options)
    if options.get("cold_items") == "drop":
        given, targets = _complete(case, warm(given), warm(targets))
    if options.get("cold_users") == "drop" and not users(targets) <= users(train):
        return [], []
    if options.get("seen_items") == "drop":
        if case.rule == "successive":
            whole = sorted(given + targets)
            targets = [
                t for t in targets if t.item not in items(e for e in whole if is_before(e, t))
            ]
            given = [event for event in whole if event not in targets]
        else:
            targets = [target for target in targets if target.item not in items(given)]
        given, targets = _complete(case, given, targets)
    return given, targets


def _finish(train, holdouts, options):
    subsets = {"train": train}
    for name, cases in holdouts.items():
        chosen = [_filter(case, train, options) for case in cases]
        subsets[f"{name}_input"] = [event for given, _ in chosen for event in given]
        subsets[f"{name}_target"] = [event for _, targets in chosen for event in targets]
    return subsets


def _free_baskets(history, options):
    """The events that may be targets, in baskets, without the user's first."""
    return baskets(e for e in history if is_before(history[0], e) and _may_be_target(e, options))


def leave_one_out(events, options):
    n, train = options.get("n", 1), []
    holdouts = (
        {"test": []} if options.get("validation") == "none" else {"test": [], "validation": []}
    )
    for history in histories(events).values():
        free = _free_baskets(history, options)
        rest = history
        if len(free) >= n * len(holdouts):
            for cases in holdouts.values():
                free, targets = free[:-n], joined(free[-n:])
                rest = [event for event in history if is_before(event, targets[0])]
                cases.append(Case(rest, targets, "all", needs_input=True))
        train += rest
    return [(train, holdouts)]


def user_ratio(events, options):
    shares = {name: options.get(f"{name}_share", 0.1) for name in ("test", "validation")}
    train, holdouts = [], {name: [] for name, share in shares.items() if share}
    for history in histories(events).values():
        total = len(baskets(event for event in history if _may_be_target(event, options)))
        free = _free_baskets(history, options)
        held = {}
        for name in holdouts:
            spare = name == "test" and "validation" in holdouts and len(free) > 1
            count = min(portion(shares[name], total), len(free) - spare)
            held[name] = joined(free.pop() for _ in range(count))
        rest = [e for e in history if all(is_before(e, t) for t in joined(held.values()))]
        train += rest
        for name, targets in held.items():
            holdouts[name].append(Case(rest, sorted(targets), "all"))
    return [(train, holdouts)]


def _cut(events, options, last, quantile=None, period=None):
    """`events` are those of the window, and the past ends with the time `last`."""
    gap, rule = duration(options.get("gap", "0d")), options.get("target", "last")

    def past_of(events, end):
        own = histories(event for event in events if event.time <= end).values()
        return [e for past in own if len(past) >= options.get("min_train_events", 1) for e in past]

    def cases(events, last):
        return [
            Case([e for e in own if e.time <= last], [e for e in own if e.time > last], rule)
            for own in histories(events).values()
        ]

    end, holdouts = last - gap, {"test": cases(events, last)}
    train = past = past_of(events, end)
    validation = options.get("validation", "by_time")
    if validation == "by_time":
        quantile = options.get("validation_quantile", quantile)
        if quantile and past:
            end = at_quantile([event.time for event in past], quantile)
        elif not quantile:
            end -= period or 0
        holdouts["validation"], end = cases(past, end), end - gap
        train = past_of(past, end)
    elif validation == "last_train_item":
        train, holdouts["validation"] = [], []
        for own in histories(past).values():
            given, targets = _choose(Case([], own, "last"), options)
            holdouts["validation"].append(Case(given, targets, "all", needs_input=True))
            train += given or own
    if "train_window" in options:
        train = [event for event in train if event.time > end - duration(options["train_window"])]
    if options.get("disjoint_users"):
        held = [t for own in holdouts.values() for c in own for t in _choose(c, options)[1]]
        train = [event for event in train if event.user not in users(held)]
    return train, holdouts


def global_time(events, options):
    times, quantile, period = [event.time for event in events], None, None
    if "test_from" in options:
        last = moment(options["test_from"]) - 1
        quantile = sum(time <= last for time in times) / len(times)
    elif "test_period" in options:
        period = duration(options["test_period"])
        last = max(times) - period
    else:
        quantile = options.get("quantile", 0.9)
        last = at_quantile(times, quantile)
    end = last + duration(options["test_window"]) if "test_window" in options else math.inf
    return [_cut([e for e in events if e.time <= end], options, last, quantile, period)]


def _midnights(events):
    return events[0].time // DAY * DAY, (events[-1].time // DAY + 1) * DAY


def _period_from(events, options, cut_off, start=-math.inf):
    period = duration(options["test_period"])
    window = [event for event in events if start <= event.time < cut_off + period]
    return _cut(window, options, cut_off - 1, period=period)


def time_slices(events, options):
    (first, end), window = _midnights(events), duration(options["window"])
    return [
        _period_from(events, options, start + window - duration(options["test_period"]), start)
        for start in range(first, end - window + 1, window)
    ]


def replay(events, options):
    first, end = _midnights(events)
    if "dates" in options:
        cut_offs = sorted(map(moment, options["dates"]))
    else:
        last = end - duration(options["test_period"])
        every = duration(options.get("every", options["test_period"]))
        cut_offs = sorted(last - back * every for back in range(options["folds"]))
        if cut_offs[0] <= first:
            return []
    return [_period_from(events, options, cut_off) for cut_off in cut_offs]


STRATEGIES = {
    function.__name__: function
    for function in (leave_one_out, user_ratio, global_time, time_slices, replay)
}
