"""The checks of `sampling`, and the subjects that the study measures for them.

`explain` and any config with `sampling.checks` import this, so it imports nothing heavy.
"""

from collections.abc import Mapping

from splitaudit.audit.checks import negatives
from splitaudit.audit.findings import Finding, Skip, need
from splitaudit.audit.registry import Above, check, share_with
from splitaudit.audit.remedies import Remedy
from splitaudit.evaluation.estimates import UserMean
from splitaudit.phrases import counted, decimals_to_show, fixed, percent
from splitaudit.results import Level
from splitaudit.structs import struct
from splitaudit.studies.sampling.result import Answer, Setup, protocol_name

MOST_UNRANKED = 0.1
"""The share of the items that a file of predictions may lack, and still be sampled from."""

_RANK_ALL = Remedy("Rank all items.")
_RANK_IN_FILE = Remedy(
    "Rank the whole catalogue in the file, or give the targets' true ranks with `--ranks`."
)
_MORE_USERS = Remedy(
    "To settle it, make a test with more users. Until then, claim no order for these models."
)
_ALL_USERS = Remedy("To settle it, evaluate more users: `sampling: {users: all}`.")


class SamplingSubject:
    """Something that `sampling` measured. Only the checks of the subjects at hand are run."""

    study = "sampling"


@struct
class Leaderboards(SamplingSubject):
    """The models' order on sampled negatives beside their order on all items."""

    answer: Answer
    setup: Setup

    @property
    def with_protocol(self) -> str:
        """The judged protocol in words, such as "with 100 random negatives"."""
        return f"with {protocol_name(self.answer.sampler, self.answer.n)}"


@struct
class PredictionFiles(SamplingSubject):
    """For each model that was given as a file, the share of the items that it leaves unranked."""

    unranked: Mapping[str, float]


@check(error=Above(0), remedies=[_RANK_ALL])
def changed_winner(boards: Leaderboards) -> Finding:
    """On all items, how far the winner on sampled negatives trails the true winner.

    It is an error if the paired interval of that gap excludes zero, and a warning if only that of
    the sampled lead does.

    ## Why it matters
    The protocol picks a model that is not the best.
    """
    answer, under, metric = boards.answer, boards.with_protocol, f"NDCG@{boards.setup.k}"
    winner, sampled_winner, best = answer.winner, answer.sampled_winner, answer.leaderboard[0]
    if not (swap := answer.winner_swap):
        if answer.sampler != "full" and any(one.better == winner for one in answer.unsettled):
            raise Skip(f"Whether {winner} wins both {under} and on all items is within noise.")
        return Finding(
            value=0,
            headline=f"{winner} wins {under}, as it does on all items",
            message=f"{winner} has the best {metric} both {under} ({best.sampled.value:.4f}) "
            f"and on all items ({best.full.value:.4f}).",
        )
    limits: dict[Level, float] | None = None
    headline = f"{sampled_winner} wins {under}, but {winner} wins on all items"
    if not swap.full_gap.above_zero:
        limits = {"warning": 0} if swap.sampled_gap.above_zero else {}
        headline = f"{sampled_winner} wins {under}, but all items cannot tell it from {winner}"
    # Where all items cannot tell the two apart, the harm is the lead that sampling invents.
    gap, base = (swap.full_gap, best.full) if limits is None else (swap.sampled_gap, best.sampled)
    return Finding(
        value=(gap.value or 0) / (base.value or 1),
        headline=headline,
        message=f"On all items {winner} leads {sampled_winner} by {_gap(swap.full_gap)} in "
        f"{metric}; {under} it trails by {_gap(swap.sampled_gap)}."
        + (" Both gaps are within noise." if limits == {} else ""),
        limits=limits,
    )


@check(warning=Above(0), remedies=[_RANK_ALL])
def changed_order(boards: Leaderboards) -> Finding:
    """Of the pairs of models that all items tell apart, those that lose their order.

    ## Why it matters
    A table of sampled scores then ranks a worse model above a better one.
    """
    answer, under = boards.answer, boards.with_protocol
    total = need(answer.separated_pairs, "No two models differ beyond noise, even on all items.")
    lost = [swap for swap in answer.swaps if swap.full_gap.above_zero]
    cases = "; ".join(f"{swap.better} over {swap.worse}" for swap in lost[:3])
    cases += "; and more" if len(lost) > 3 else ""
    pairs = f"of the {counted(total, 'pair')} of models that all items tell apart"
    verb = "loses its" if len(lost) == 1 else "lose their"
    return Finding(
        value=len(lost) / total,
        headline=f"{under}, {counted(len(lost), 'pair')} of models {verb} order",
        message=f"{len(lost)} {pairs} {verb} order {under}" + (f": {cases}." if lost else "."),
        count=len(lost),
        total=total,
        cause="changed-winner" if answer.winner_swap in lost else None,
    )


@check(unverified=Above(0), remedies=[_MORE_USERS])
def unsettled_order(boards: Leaderboards) -> Finding:
    """The pairs of models whose order the protocol was shown neither to keep nor to reverse.

    All items cannot tell the two apart, or the sampled lead is within noise. It is unverified if
    that leaves open which model wins, overall or among your own, and else a warning.

    ## Why it matters
    With few enough users no sampler can be seen to do harm, which does not make it safe.
    """
    answer, setup, under = boards.answer, boards.setup, boards.with_protocol
    need(answer.sampler != "full", "The protocol ranks all items, so it cannot change their order.")
    pairs, count = counted(answer.pairs, "pair"), len(answer.unsettled)
    decided = answer.winner_swap and answer.winner_swap.full_gap.above_zero
    leading = [pair for pair in answer.unsettled if pair.leading and not decided]
    headline = message = ""
    if first := next(iter(leading or answer.unsettled), None):
        how = under if first.full_gap.above_zero else "even on all items"
        headline = f"{first.better} and {first.worse} cannot be told apart {how}"
        message = (
            f" On all items {first.better} leads {first.worse} by {_gap(first.full_gap)} in "
            f"NDCG@{setup.k}" + (f", but {under} by no more than noise." if how == under else ".")
        )
    if leading and answer.winner_swap:
        headline += f", and {under} the winner changes to {answer.sampled_winner}"
    users = counted(setup.users, setup.noun)
    return Finding(
        value=count / answer.pairs,
        headline=headline,
        message=f"On {users}, the order {under} is left open for {count} of {pairs} of "
        f"models.{message}",
        count=count,
        total=answer.pairs,
        limits=None if leading else {"warning": 0},
        remedies=[_ALL_USERS] if setup.users < setup.population else [],
    )


@check(warning=Above(MOST_UNRANKED), remedies=[_RANK_IN_FILE])
def short_predictions(files: PredictionFiles) -> Finding:
    """The share of the items that a file of predictions leaves unranked.

    ## Why it matters
    Sampled scores cannot be known without every item's rank, so the model is left out.
    """
    unranked = files.unranked
    name, share = max(unranked.items(), key=lambda pair: pair[1])
    short = ", ".join(model for model, lacking in unranked.items() if lacking > MOST_UNRANKED)
    so = f" Sampling needs every item's rank, so the study leaves out {short}." if short else ""
    return Finding(
        value=share,
        headline=f"the lists of {name} are too short to be sampled from",
        message=f"The lists of {name} lack {percent(share)} of the items.{so}",
        details=dict(unranked),
    )


share_with(
    SamplingSubject.study,
    negatives.positive_negatives,
    negatives.duplicate_negatives,
    negatives.unmatched_negatives,
    negatives.skewed_negatives,
)


def _gap(gap: UserMean) -> str:
    value, low, high = (
        fixed(n, decimals_to_show(gap.value)) for n in (gap.value, gap.low, gap.high)
    )
    return f"{value} (95% interval {low} to {high})"
