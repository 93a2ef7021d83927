"""The checks of `evaluate`, which look at each model's predictions.

`explain` and any config with `evaluate.checks` import this.
"""

import math
from dataclasses import replace

from splitaudit.audit.findings import Finding, need, only_if, share_finding
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.registry import Above, check
from splitaudit.audit.remedies import Remedy
from splitaudit.evaluation.estimates import FEWEST_USERS
from splitaudit.phrases import counted, fixed, percent
from splitaudit.results import Level
from splitaudit.studies.evaluate.predicted import FaultCounts, Predicted
from splitaudit.studies.evaluate.result import merit, metric_name

_FEWEST_TIES = 20
_FEWEST_COLD_HITS = 5
_TO_TELL = "to tell whether a model trained on the test."
_BEYOND_CHANCE = 3.3  # Standard errors, for a two-sided p-value of 0.001.
_NEARLY_ALL = 0.97
# For each task, the perfect score in the metric of `too_good`, and that check's limits.
_CEILINGS: dict[str, tuple[float, dict[Level, float]]] = {
    "lists": (1, {"warning": 0.5, "error": 0.8}),
    "labels": (1, {"warning": 0.8, "error": 0.95}),
    "ratings": (0, {"warning": 0.5, "error": 0.8}),
}


@check(
    warning=Above(0),
    remedies=[
        "Give every test user a list. For those whom the model does not know, use popular items."
    ],
)
def missing_users(predicted: Predicted) -> Finding:
    """The test's users, or successive targets, for whom a model has no list.

    ## Why it matters
    They count as misses here. A library that leaves them out reports a higher score.
    """
    predicted.need_lists()
    tested = predicted.tested
    things = f"test {tested.unit}s" if tested.lists == tested.users else "lists that the test needs"
    are = (
        "[has|have] no list from {}" if tested.lists == tested.users else "[is|are] missing from {}"
    )
    return predicted.each(
        lambda name, counts: _share(
            counts, "missing", "cases", things, are, name, "Each counts as a miss."
        )
    )


@check(
    warning=Above(0), remedies=["Save at least k items for each user, or choose a smaller `--k`."]
)
def short_lists(predicted: Predicted) -> Finding:
    """The lists with fewer items than the largest cutoff.

    ## Why it matters
    The empty places count as misses, so the model is behind one that fills them.
    """
    predicted.need_lists()
    are = f"[has|have] fewer than {counted(max(predicted.tested.k), 'item')}"
    return predicted.each(
        lambda name, counts: _share(
            counts, "short", "lists", "lists of {}", are, name, "The empty places count as misses."
        )
    )


@check(
    warning=Above(0),
    error=Above(0.25),
    remedies=[
        "List an item once. If a user has several lists, tell them apart by a column `fold`, or "
        "under successive targets by `step` or the target's time."
    ],
)
def duplicate_items(predicted: Predicted) -> Finding:
    """The places of a list that hold an item which it has already.

    ## Why it matters
    A copy takes a place and is no second hit here, though some libraries count it as one. Many
    copies mean that several lists of one user were mixed.
    """
    predicted.need_lists()
    are, so = "[repeats|repeat] an item of the same list", "Only its first place can be a hit."
    return predicted.each(
        lambda name, counts: _share(
            counts, "duplicates", "places", "places in the lists of {}", are, name, so
        )
    )


@check(
    warning=Above(0),
    error=Above(0.5),
    remedies=["Map the model's numbers back to the split's ids, and leave out any padding."],
)
def unknown_items(predicted: Predicted) -> Finding:
    """The places of a list that hold an item which the log does not have.

    ## Why it matters
    It can never be a hit. If the ids are the model's own numbers, those that the log does have
    stand for the wrong items too.
    """
    predicted.need_lists()
    are, so = "[holds|hold] an item that is not in the log", "Such a place is a miss."
    return predicted.each(
        lambda name, counts: _share(
            counts, "unknown", "places", "places in the lists of {}", are, name, so
        )
    )


@check(warning=Above(0.01), remedies=["Leave each user's seen items out before taking the top k."])
def seen_items(predicted: Predicted) -> Finding:
    """The first k places that hold an item of the user's input, in a log where repeats are rare.

    It is measured on an even sample of up to 5,000 lists in each fold.

    ## Why it matters
    Such a place can hardly be a hit, so the model is behind one that leaves seen items out.
    """
    predicted.need_lists()
    only_if(predicted.tested.filter_seen, "Users repeat items, so a seen one can be a hit.")
    are = "[holds|hold] an item that the user had seen"
    so = "Hardly any target is a repeat, and the lists are scored as they are."
    return predicted.each(
        lambda name, counts: _share(
            counts, "seen", "places tried", "top places that were examined for {}", are, name, so
        )
    )


@check(
    warning=Above(0),
    remedies=["Make the lists from the test's input, and leave out all of that input's items."],
)
def outdated_lists(predicted: Predicted) -> Finding:
    """The seen items in lists, if nearly all of those are their user's newest, and at least ten.

    ## Why it matters
    Such lists were made without the newest event, as the validation's are, and score too little.
    """
    predicted.need_lists()
    only_if(predicted.tested.filter_seen, "Users repeat items, so a seen one can be a hit.")

    def measure(name: str, counts: FaultCounts) -> Finding:
        newest, seen = counts["newest seen"], counts["seen"]
        if newest < max(10, 0.95 * seen):
            return Finding(0, "", f"The lists of {name} were not seen to be outdated.", "count")
        return Finding(
            newest,
            f"the lists of {name} seem not to know each user's newest event",
            f"Of {seen:,} seen items in the lists of {name}, {newest:,} are their user's newest. "
            "Were the lists made before that event, for the validation?",
            "count",
        )

    return predicted.each(measure)


@check(
    warning=Above(0),
    remedies=["Give a `rank`, or a `score` that is higher for better items: negate a distance."],
)
def reversed_lists(predicted: Predicted) -> Finding:
    """The listed targets in the later half of their list, if clearly more than in the earlier.

    ## Why it matters
    A model finds most targets near the top. If these lie at the bottom, lower scores were better.
    """
    predicted.need_lists()

    def measure(name: str, counts: FaultCounts) -> Finding:
        late, total = counts["late hits"], counts["late hits"] + counts["early hits"]
        is_reversed = 2 * late - total > _BEYOND_CHANCE * math.sqrt(total)
        return Finding(
            late / total if is_reversed else 0,
            f"the lists of {name} seem to run from the worst item",
            f"The lists of {name} have {counted(late, 'target')} in their later half, and "
            f"{total - late:,} in their earlier.",
        )

    return predicted.each(measure)


@check(
    error=Above(0),
    remedies=["Score the test again, from only what was known before each row's label."],
)
def label_in_scores(predicted: Predicted) -> Finding:
    """Scores with a value, or a sharp range of values, that only the test's positives have.

    It is `label-in-feature` on the test's rows alone, since a model may well fit train's labels.
    Scores that rise to certainty by degrees pass.

    ## Why it matters
    No model is that sure. It read the label, or something that was written after the label.
    """
    only_if(predicted.tested.task == "labels", "The predictions are no scores of labels.")
    return predicted.leak("label-in-scores", "give the test's labels away")


@check(
    warning=Above(0),
    remedies=[
        "Train on train alone. If the model knows new items better than old, waive this check."
    ],
)
def fitted_to_test(predicted: Predicted) -> Finding:
    """Scores that follow the test's truth far better on items absent from train than on others.

    Both correlations are taken within each user's rows.

    ## Why it matters
    A model knows least about new items, unless it was fitted to the test's own rows of them.
    """
    only_if(predicted.tested.task != "lists", "The predictions are lists, and no scores of rows.")
    need(
        all("fitted-to-test" in own for own in predicted.leaks.values()),
        f"The test has too few items that train lacks, or too few that it has, {_TO_TELL}",
    )
    return predicted.leak("fitted-to-test", "know the items that train lacks best")


@check(
    warning=Above(0),
    remedies=[
        "Train on train alone. If the model knows new items by their content, waive this check."
    ],
)
def cold_hits(predicted: Predicted) -> Finding:
    """The targets on items absent from train that a model has among its first k.

    A repeat does not count, since its user's input has the item. Without such a hit the check is
    skipped, unless some model would have five at the rate at which it finds all targets.

    ## Why it matters
    A model that learns only from events cannot know such an item, unless it was trained on more.
    """
    predicted.need_lists()
    only_if(not predicted.holds_out_items, "The split is meant to test items that train lacks.")
    need(
        any(
            counts["cold hits"]
            or counts["cold targets"] * counts["hits"] >= _FEWEST_COLD_HITS * counts["targets"]
            for seeds in predicted.faults.values()
            for counts in seeds
        ),
        f"Too few targets are on items that train lacks {_TO_TELL}",
    )
    things, so = (
        "targets on items absent from train",
        "It cannot have learnt them from train's events.",
    )
    return predicted.each(
        lambda name, counts: _share(
            counts, "cold hits", "cold targets", things, "[is a hit|are hits] for {}", name, so
        )
    )


@check(
    warning=Above(0),
    error=Above(0.25),
    remedies=["Give every row a number. NaN often comes from a user or an item that train lacks."],
)
def missing_scores(predicted: Predicted) -> Finding:
    """The test rows, or the places in lists, whose score or rank is absent, empty or NaN.

    ## Why it matters
    Leaving out the rows that a model cannot score flatters it. Here such a row gets train's mean,
    and such an item goes to the end of its list.
    """
    total, things, so = "places", "places in the lists of {}", "Those go last."
    are = "[has|have] no rank or score"
    if predicted.tested.task != "lists":
        total, things, are = "rows", "test rows", "[has|have] no score from {}"
        so = "Each gets train's mean, or the median score if the scores are no probabilities."
    return predicted.each(
        lambda name, counts: _share(counts, "unscored", total, things, are, name, so)
    )


@check(
    warning=Above(0),
    error=Above(0.05),
    remedies=[
        "Add the row's time, request or id to the file, or keep the order of the test's rows."
    ],
)
def ambiguous_scores(predicted: Predicted) -> Finding:
    """The test rows whose keys match several rows of a file of scores, which differ.

    ## Why it matters
    Which score is whose cannot be told, so each gets their mean, which the model never gave.
    """
    only_if(
        any(seeds[0]["file rows"] for seeds in predicted.faults.values()),
        "No file was joined with the test's rows.",
    )
    are = "[matches|match] several different scores of {}"
    return predicted.each(
        lambda name, counts: _share(
            counts, "ambiguous", "rows", "test rows", are, name, "Each gets their mean."
        )
    )


@check(
    warning=Above(0),
    error=Above(0.8),
    remedies=["Break ties at random, or remove the column of ranks so that they are broken here."],
)
def favourable_ties(predicted: Predicted) -> Finding:
    """How far a file puts the target ahead of the items with the same score: 0 by chance, 1 always.

    Without ranks, ties are broken at random here, so it is only a warning about other libraries.

    ## Why it matters
    With the target first among its equals, a model that gives all items one score looks perfect.
    """
    predicted.need_lists()

    def measure(name: str, counts: FaultCounts) -> Finding:
        tied = counts["tied targets"]
        lead = counts["ahead in ties, in thousandths"] / 500 / tied - 1 if tied else 0
        message = (
            f"In the lists of {name}, {counted(tied, 'target')} tie with other items near the top"
        )
        if tied < _FEWEST_TIES or lead < max(_BEYOND_CHANCE / math.sqrt(tied), 0.1):
            return Finding(0, "", f"{message}, and are not seen to be favoured.", unit="distance")
        by_rank = 2 * counts["ties that ranks decide"] > tied
        so = "Its ranks keep that order, so its scores are too high."
        return Finding(
            lead,
            f"tied scores of {name} favour the target",
            f"{message}, and the file has them ahead of {percent((1 + lead) / 2)} of those. "
            + (
                so
                if by_rank
                else "Ties are broken at random here; in the file's order it would score more."
            ),
            unit="distance",
            limits=None if by_rank else {"warning": 0},
            remedies=[]
            if by_rank
            else [Remedy("Quote the figures here, and none that keep the file's order.")],
        )

    return predicted.each(measure)


@check(
    warning=Above(0.5),
    error=Above(0.8),
    remedies=[
        "Check that the model saw no test row and no feature made from one, and train it again."
    ],
)
def too_good(predicted: Predicted) -> Finding:
    """How much of the way from the best baseline to a perfect score a model goes.

    It is measured in NDCG at the first k, AUC or RMSE. For AUC the limits are 0.8 and 0.95.
    Without the baseline `repeat-last`, the way begins no lower than the share of repeat targets.

    ## Why it matters
    People are not that predictable. Such a score usually means that the answers leaked.
    """
    task = predicted.tested.task
    metric = {"labels": "auc", "ratings": "rmse"}.get(task) or f"ndcg@{predicted.tested.k[0]}"
    best, limits = _CEILINGS[task]
    rival, base = predicted.best_baseline(metric) or (
        "chance",
        {"lists": 0, "labels": 0.5}.get(task, math.nan),
    )
    if task == "lists" and "repeat-last" not in predicted.models:
        [counts, *_], *_ = predicted.faults.values()
        if (repeats := counts["repeats"] / counts["targets"]) > base:
            rival, base = "knowing every repeat would give about", repeats
    need(abs(best - base) > 0.01, "There is no baseline that leaves room for a better score.")

    def measure(name: str, _: FaultCounts) -> Finding:
        score = need(
            predicted.models[name].metrics.get(metric), f"There is no {metric_name(metric)}."
        )
        assert score.value is not None
        need(predicted.tested.users >= FEWEST_USERS, "There are too few users to tell.")
        gone = max((score.value - base) / (best - base), 0)
        return Finding(
            gone,
            f"the {metric_name(metric)} of {name}, {fixed(score.value)}, is too good to be true",
            f"{name} has {metric_name(metric)} {fixed(score.value)}, and {rival} {fixed(base)}. "
            f"That is {percent(gone)} of the way to a perfect score.",
            limits=limits,
        )

    return predicted.each(measure)


@check(
    error=Above(_NEARLY_ALL),
    remedies=[
        "Rank the whole catalogue, and not the target among sampled negatives. If the file has "
        "a score for each test row, give it with `--scores`."
    ],
)
def targets_always_listed(predicted: Predicted) -> Finding:
    """The targets on items of train that are anywhere in their list, where lists are short.

    Lists are short if as many popular or seen items would hold under half of the targets.

    ## Why it matters
    No model finds nearly every target in a large catalogue. The candidates were chosen with the
    target in hand, and the score says little about a ranking of all items.
    """
    predicted.need_lists()

    def measure(name: str, counts: FaultCounts) -> Finding:
        only_if(
            2 * counts["found by popularity"] < counts["findable"],
            "The lists are long enough to hold most targets.",
        )
        are, so = (
            "[is|are] somewhere in the lists of {}",
            "Were the candidates chosen with the target in hand?",
        )
        found = _share(
            counts,
            "found",
            "findable",
            "targets on items of train",
            are,
            name,
            so * (counts["found"] > _NEARLY_ALL * counts["findable"]),
        )
        return replace(found, cases=found.total)

    return predicted.each(measure)


@check(
    warning=Above(0),
    remedies=[
        "Report the baseline too. If the gap is large, check the file's ids and its order of "
        "rows, and that a higher score or a lower rank is better."
    ],
)
def beaten_by_baseline(predicted: Predicted) -> Finding:
    """How far a model is clearly behind the best baseline, as a share of that one's score.

    ## Why it matters
    A gain over such a model is no progress. A large gap often means wrong ids or a reversed order.
    """
    metric = predicted.metric
    rival, base = need(predicted.best_baseline(metric), "No baseline was run.")

    def measure(name: str, _: FaultCounts) -> Finding:
        gap = need(predicted.comparisons[name][rival].get(metric), f"{name} has no such score.")
        need(gap.holm_low is not None, "There are too few users to tell.")
        value = predicted.models[name].metrics[metric].value or 0
        behind = gap.clear and merit(metric, value) < merit(metric, base)
        state = f"{name} is {'' if behind else 'not '}clearly behind the baseline {rival}"
        message = f"{state}, with {metric_name(metric)} {fixed(value)} against {fixed(base)}."
        return Finding(abs(gap.difference) / (base or 1) if behind else 0, state, message)

    return predicted.each(measure)


def _share(
    counts: FaultCounts, count: str, total: str, things: str, are: str, name: str, so: str
) -> Finding:
    """The finding "`count` of `total` `things` `are`. `so`", with `name` in place of `{}`."""
    share = Share(counts[count], counts[total])
    found = share_finding(share, things.format("\0"), are.format("\0"), so)
    # The name goes in last, so that no bracket or plural in it is taken for the sentence's own.
    return replace(
        found,
        headline=found.headline.replace("\0", name),
        message=found.message.replace("\0", name),
    )
