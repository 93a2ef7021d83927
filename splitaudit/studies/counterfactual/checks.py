"""The checks of `counterfactual`, which say whether its estimates can be believed.

`explain` and any config with `counterfactual.checks` import this, so it imports nothing heavy.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from splitaudit.audit.findings import Finding, Skip, need, only_if, share_finding
from splitaudit.audit.measuring.shares import Share
from splitaudit.audit.registry import Above, Below, check
from splitaudit.data.arrays import Mask, dense_codes
from splitaudit.data.schema import Role
from splitaudit.phrases import counted, listing, percent, upper_first
from splitaudit.results import Example, Level
from splitaudit.structs import struct
from splitaudit.studies.counterfactual import support
from splitaudit.studies.counterfactual.estimators import Weighted, effective_count
from splitaudit.studies.counterfactual.feedback import Contexts, Feedback
from splitaudit.studies.counterfactual.result import HEAVIEST

_LOG_EXACTLY = (
    "Log, unrounded, the chance that this item had of this position after every rule and filter "
    "of the service, and keep all rows, with a reward or without."
)
_MORE_DATA = "Use a longer log or one that explores more, or a policy nearer to the logged one."
_NO_ROWS = "No row has a propensity that can be used."
_FEW_ROWS = 0.001
_ENOUGH = 20
_SLACK = 0.02  # A bias of this share is let pass.


@struct
class LoggedPolicies:
    """The rows as `read`, those of them that can be `used`, and each policy's weights on these.

    `declared` names those of the `contexts` that the config gives.
    """

    study = "counterfactual"

    read: Feedback
    used: Feedback
    contexts: Contexts
    policies: Mapping[str, Weighted]
    unseen: Mapping[str, float]
    declared: Sequence[str] = ()

    @property
    def log(self) -> Feedback:
        """The rows that can be used. A check that asks for them is skipped if there are none."""
        return need(self.used, _NO_ROWS)

    def rows(self, flagged: Mask) -> Share:
        """The share of the rows read that are flagged, with the first few."""
        first = self.read.table["row"].filter(flagged).head(5)
        places = map(self.read.dataset.locate, first)
        examples = [Example(file=file, row=row) for file, row in places]
        return Share(int(flagged.sum()), len(flagged), examples)

    def each(self, measure: Callable[[str, Weighted], Finding], worst: int = 1) -> Finding:
        """A finding for each policy, and for all the highest, or with `worst=-1` the lowest."""
        policies = need(self.policies, _NO_ROWS)
        found = {name: measure(name, own) for name, own in policies.items()}
        return replace(max(found.values(), key=lambda one: worst * one.value), by_column=found)


@check(
    error=Above(0),
    remedies="Give each row its propensity as a chance. If some rows were not drawn at random, "
    "leave them out with a `filter` step on what marks them.",
)
def invalid_propensities(logged: LoggedPolicies) -> Finding:
    """Rows whose propensity is missing, or not above 0 and at most 1.

    ## Why it matters
    Such rows cannot be weighted. They are left out, which is a bias unless they are a random few.
    """
    given, so = logged.read.propensity, "They are left out."
    if (given > 1).any() and np.nanmin(given) >= 1:
        so += " None is below 1, so they may be percentages, or weights: 1 over the propensity."
    elif (given > 1).any() and np.nanmax(given) <= 100:
        so += " If they are percentages, divide all by 100."
    elif (given < 0).any() and np.nanmax(given) <= 0:
        so += " None is above 0, so they may be logarithms."
    elif (given == 0).any():
        so += " An item that was shown had a chance above 0, so these may have been rounded."
    are = "[has|have] a propensity that is missing, or not above 0 and at most 1"
    return share_finding(logged.rows(~logged.read.has_propensity), "rows", are, so)


@check(
    unverified=Above(0),
    remedies="Write 0 where nothing was earned. If the newest rewards are not known yet, end the "
    "file before them.",
)
def missing_rewards(logged: LoggedPolicies) -> Finding:
    """Rows without a reward.

    ## Why it matters
    They are left out. If an empty cell means that nothing was earned, every value is too high.
    """
    dataset = logged.read.dataset
    missing = Share(dataset.unusable.get(Role.LABEL, 0), dataset.rows)
    return share_finding(missing, "rows", "[has|have] no reward", "They are left out.")


@check(
    unverified=Below(0.05),
    remedies=[
        "Keep the requests and users that earned nothing in the log.",
        "If each one truly ends in a reward, waive this check under `counterfactual.checks`.",
    ],
)
def rewarded_only(logged: LoggedPolicies) -> Finding:
    """Requests or users without any reward, as a share of those that chance would leave without.

    ## Why it matters
    A log that keeps only the requests or users with a click makes every value far too high, while
    its weights look right.
    """
    earned, found = logged.log.reward > 0, []
    for noun, whole in logged.log.wholes.items():
        rows = np.bincount(whole)
        expected = float(((1 - earned.mean()) ** rows).sum())
        if expected >= _ENOUGH:
            without = int((np.bincount(whole, earned) == 0).sum())
            message = (
                f"Of {counted(len(rows), noun)}, {without:,} earned nothing. Rewards that fell on "
                f"rows at random would leave about {expected:,.0f}."
            )
            headline = f"the log seems to keep only the {noun}s with a reward"
            found.append(Finding(min(without / expected, 1), headline, message, fraction=True))
    found = only_if(found, "Too few requests or users could be expected to earn nothing.")
    return min(found, key=lambda one: one.value)


@check(error=Above(1 + _SLACK), remedies=_LOG_EXACTLY)
def shown_too_often(logged: LoggedPolicies) -> Finding:
    """At least how many times as often as its propensities say some item is shown.

    Each item is counted at each position: in all rows, in each eighth of the log's time, and for
    each value of a policy's join columns and of `counterfactual.contexts`. Chance is allowed for.

    ## Why it matters
    The propensities are not those by which the items were drawn, so every estimate is biased,
    even where the weights average 1.
    """
    log = logged.log
    if not (found := support.shown_too_often(log, logged.contexts)):
        return Finding(1, "", "No item is shown more often than its propensities say.", "distance")
    item = log.dataset.catalogue.ids[int(log.item[found.row])]
    what = "the average item" if found.on_average else f"item {item}"
    where = f"In the {found.within} of {log.place(found.row)}, " if found.within else ""
    place = log.position_names[log.position[found.row]]
    at = f" at position {place}" if len(log.position_names) > 1 else ""
    return Finding(
        found.least,
        "the propensities do not fit how often the items were shown",
        f"{upper_first(where + what)} is shown{at} {found.ratio:,.2f} times as often as its "
        f"propensities say, and beyond chance {found.least:,.2f} times.{_rounding(log)}",
        "distance",
    )


@check(
    unverified=Above(_FEW_ROWS),
    remedies=[
        _LOG_EXACTLY,
        "If the items on offer differ between rows and the propensities are right, waive this "
        "check under `counterfactual.checks`.",
    ],
)
def shown_too_rarely(logged: LoggedPolicies) -> Finding:
    """Rows whose item is shown clearly less often than its propensities say.

    An item is counted between its first and last showing. The value is not judged if a policy's
    weights show that the cause is items that are not always on offer. It is only a warning in a
    log with propensities so small that an item's rarest showings may be missing.

    ## Why it matters
    Either the propensities are too high, which biases the estimates, or the items on offer differ
    between rows. The log alone cannot tell which.
    """
    log = logged.log
    shortfall = support.shortfalls(log)
    short = shortfall < 1
    are = "[has|have] an item that is shown less often than its propensities say"
    found = share_finding(Share(int(short.sum()), len(log)), "rows", are)
    if not short.any():
        return found
    for name, policy in logged.policies.items():
        if support.refutes(policy, shortfall):
            why = f"The weights of {name} show that these items are not always on offer."
            return found.followed_by(why, limits={})
    if support.TAIL / log.propensity.min() > len(log):
        why = "Some propensities are so small that the log may lack these items' rarest showings."
        return found.followed_by(why, limits={"warning": _FEW_ROWS})
    return found.followed_by(
        f"Typically it is {percent(float(np.median(shortfall[short])))} as often. The propensities "
        f"are too high, or these items are not always on offer.{_rounding(log)}",
        headline="some items are shown less often than their propensities say",
    )


@check(
    unverified=Above(1 + _SLACK),
    remedies=[
        "Log each row's own propensity, and not the item's overall share.",
        "If one draw is cached for several rows and its propensity is right, waive this check "
        "under `counterfactual.checks`.",
    ],
)
def repeated_too_often(logged: LoggedPolicies) -> Finding:
    """At least how many times as often as the propensities say a user sees their last item again.

    ## Why it matters
    The service knew something about the user that the propensities leave out. The estimates then
    credit the items with what is due to the users who saw them.
    """
    need(logged.log.dataset.schema.has_users, "The data has no user column (data.user).")
    found = support.repeated_too_often(logged.log)
    ratio, least = only_if(found, "No user is shown different items.")
    return Finding(
        max(least, 1),
        "users see the same item again more often than the propensities say",
        f"Users see their last item again {ratio:,.2f} times as often as the propensities say, "
        + (f"and beyond chance {least:,.2f} times." if least > 1 else "which is no clear excess."),
        "distance",
    )


@check(
    unverified=Above(0),
    remedies=[
        "Log each row's own propensity, and not the item's overall share.",
        "If every row was drawn with the same chances, waive this check under "
        "`counterfactual.checks`.",
    ],
)
def counted_propensities(logged: LoggedPolicies) -> Finding:
    """Whether the propensities are the items' shares of the rows, more exactly than draws give.

    ## Why it matters
    They were then counted afterwards, and leave out whatever the service knew of each request.
    The estimates are biased, though the weights average exactly 1.
    """
    if not support.fits_too_well(logged.log):
        return Finding(
            0, "", "The propensities are not just the items' shares of the rows.", "count"
        )
    return Finding(
        1,
        "the propensities seem to be counted from the log",
        "Each item's propensity is its share of the rows, more exactly than random draws give.",
        "count",
    )


@check(
    unverified=Above(0.8),
    remedies=[
        "Compute the policy from what was known before each row, with a model that was trained "
        "on other rows.",
        "If rewards can truly be foreseen, as in a simulation without noise, waive this check "
        "under `counterfactual.checks`.",
    ],
)
def reward_in_policy(logged: LoggedPolicies) -> Finding:
    """How much better than the propensities a policy's chances tell which rows have a reward.

    At 100% they tell it without fail. A policy that knows only a little passes for a good one.

    ## Why it matters
    A policy that has seen the rewards favours the rows that earned them, so its value is too high.
    """

    def measure(name: str, policy: Weighted) -> Finding:
        if (known := support.foreknowledge(policy)) is None:
            raise Skip("Too few rewards differ from what the propensities suggest.")
        message = f"The chances of {name} settle {percent(known)} of the doubt about the rewards."
        return Finding(known, f"{name} seems to know the rewards", message, fraction=True)

    return logged.each(measure)


@check(
    remedies="Compute the policy from what was known before each row. If it uses more than the "
    "item and the position, name those columns in `counterfactual.contexts`."
)
def leaning_policy(logged: LoggedPolicies) -> Finding:
    """The share of a policy's value that comes from favouring the rewarded among like rows.

    Like rows have one item, position and value of each of `counterfactual.contexts`. It is measured
    for policies that are given as a column. If those contexts are all that the policy uses, any
    lean is a leak, and the limit `error: 0` makes it fail.

    ## Why it matters
    Either the policy knows more about each row, or it has seen the rewards and its value is too
    high. Both leave the same log, so by default this is no alert.
    """
    columns = {name: one for name, one in logged.policies.items() if not one.policy.choices}
    only_if(columns or not logged.policies, "No policy is given as a column.")
    cell = dense_codes(logged.log.slot, *(logged.contexts[name] for name in logged.declared))
    alike = listing(
        ["item", *["position"] * (len(logged.log.position_names) > 1), *logged.declared]
    )

    def measure(name: str, policy: Weighted) -> Finding:
        share = support.lean(policy, cell)
        favours = f"rewarded rows over others of the same {alike}"
        message = f"{name} was not seen to favour {favours}."
        if share:
            message = (
                f"{name} owes {percent(share)} of its value to favouring {favours}. Either it "
                "knows more about each row, or it has seen the rewards."
            )
        return Finding(share, f"{name} favours {favours}", message, fraction=True)

    found = replace(logged, policies=columns).each(measure)
    leaning = [one.message for one in found.by_column.values() if one.value]
    return replace(found, message=" ".join(leaning) or found.message)


@check(
    error=Above(_SLACK),
    remedies=[
        "Keep the policy to items that the logging policy could show in each context.",
        _LOG_EXACTLY,
    ],
)
def mean_weight(logged: LoggedPolicies) -> Finding:
    """How far from 1 a policy's weights average, beyond chance.

    A shortfall that rare and heavy rows could make up is unverified, and not an error.

    ## Why it matters
    With right propensities, and a log that could show all that the policy would, they average 1.
    """

    def measure(name: str, policy: Weighted) -> Finding:
        mean, largest = policy.mean_weight, policy.weight.max() / len(policy.log)
        gap = support.beyond_chance(abs(mean.value - 1), mean, largest)
        limits: dict[Level, float] | None = None
        why = "The propensities are too low, the policy's chances too high, or rows are missing."
        if not np.ptp(policy.policy.chance):
            why += " If the log shows only part of the catalogue, give 1 over its size as a column."
        if mean.value < 1:
            why = "It shows items that the log could not, or the propensities are too high."
            if gap < _SLACK + support.TAIL * largest:
                limits = {"unverified": _SLACK}
                why += " Or the log is too short to hold its rarest, heaviest rows."
        average = f"weights of {name} average {mean.value:,.3g}"
        rest = f", which is {percent(gap)} further from 1 than chance explains. {why}"
        rest += _rounding(policy.log) if gap else ""
        message = f"The {average}" + (
            rest if gap else ", which is 0% further from 1 than chance explains."
        )
        return Finding(gap, f"the {average}, not 1", message, limits=limits)

    return logged.each(measure)


@check(
    warning=Above(0.001),
    unverified=Above(_SLACK),
    remedies="Keep the policy to items that the log shows in each context, under the log's ids. "
    "To value the others, show them at random first.",
)
def unseen_mass(logged: LoggedPolicies) -> Finding:
    """A policy's mass on items that the log never shows in that context, beyond chance.

    For a policy given as a column, it is how far the weights fall short of 1.

    ## Why it matters
    The log says nothing of what those items would earn. IPS counts them as 0, and the other
    estimators guess.
    """

    def measure(name: str, policy: Weighted) -> Finding:
        mass, where = logged.unseen[name], "on what the log never shows"
        by = "Beyond chance" if policy.policy.choices else "If the propensities are right"
        message = f"{by}, {name} has {percent(mass) if mass else 'none'} of its mass {where}."
        return Finding(
            mass, f"{name} has {percent(mass)} of its mass {where}", message, fraction=True
        )

    return logged.each(measure)


@check(warning=Below(1000), unverified=Below(100), remedies=_MORE_DATA)
def effective_rows(logged: LoggedPolicies) -> Finding:
    """How many rows of equal weight would say as much as a policy's weighted rows.

    ## Why it matters
    With few, the estimate is noisy and its interval too narrow, as the heaviest rows are missing.
    """

    def measure(name: str, policy: Weighted) -> Finding:
        rows = counted(round(policy.effective_rows), "effective row")
        message = f"The weights of {name} leave {rows} of {len(policy.log):,}."
        return Finding(policy.effective_rows, f"{name} has only {rows}", message, "count")

    return logged.each(measure, worst=-1)


@check(warning=Above(0.1), unverified=Above(0.25), remedies=_MORE_DATA)
def heavy_weights(logged: LoggedPolicies) -> Finding:
    """The share of a policy's weight that its ten heaviest rows have.

    ## Why it matters
    The estimate then turns on whether those few rows happened to earn something.
    """

    def measure(name: str, policy: Weighted) -> Finding:
        held = f"rows have {percent(policy.heaviest_share)} of the weight of {name}"
        message = f"The {HEAVIEST} heaviest {held}. The largest is {policy.weight.max():,.1f}."
        return Finding(policy.heaviest_share, f"{HEAVIEST} {held}", message, fraction=True)

    return logged.each(measure)


@check(warning=Below(50), unverified=Below(10), remedies=_MORE_DATA)
def few_rewards(logged: LoggedPolicies) -> Finding:
    """The effective number of users whose reward is not the usual one, under a policy's weights.

    With clicks, those are the users who clicked. Without users it counts requests, or rows.

    ## Why it matters
    An interval that rests on a few clicks covers the truth less often than it says.
    """
    log = logged.log
    unusual = np.abs(log.reward - np.median(log.reward))

    def measure(name: str, policy: Weighted) -> Finding:
        count = effective_count(log.per_unit(policy.weight * unusual))
        rests = f"{name} rests on the rewards of about {counted(round(count), log.unit_name)}"
        if not unusual.any():
            same = f"every row has the reward {log.reward[0]:g}"
            return Finding(0, same, f"No policy can be told from another, as {same}.", "count")
        return Finding(count, rests, f"After weighting, {rests}.", "count")

    return logged.each(measure, worst=-1)


def _rounding(log: Feedback) -> str:
    """A sentence that blames rounding, if the smallest propensity has but one digit."""
    for decimals in (1, 2, 3, 4):
        scaled = log.propensity * 10**decimals
        if scaled.min() < 9.5 and np.allclose(scaled, scaled.round(), rtol=0, atol=1e-3):
            return f" None has more than {counted(decimals, 'decimal')}, so they may be rounded."
    return ""
