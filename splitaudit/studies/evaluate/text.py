"""What `evaluate` found, as sentences for the page and lines for the terminal."""

from collections.abc import Iterator
from itertools import combinations

from splitaudit.audit.gate import FailOn, fails
from splitaudit.evaluation.estimates import Difference
from splitaudit.phrases import counted, fixed, listing
from splitaudit.render.outcome import file_names, one_per_check
from splitaudit.render.protocol import fault_sentences
from splitaudit.render.terminal import (
    alert_line,
    fix_line,
    note_lines,
    reach_lines,
    read_lines,
    split_alert_lines,
    table_lines,
    verdict_line,
)
from splitaudit.render.text import printable
from splitaudit.results import CheckResult, Reach
from splitaudit.studies.evaluate.result import PLAIN, Evaluation, merit, metric_name

_ON_COLD_ITEMS = ("cold-hits", "fitted-to-test")
_LEAKS = ("too-good", *_ON_COLD_ITEMS)


def evaluation_lines(record: Evaluation) -> Iterator[str]:
    """What `evaluate` prints: what was read, the headline, the alerts and the scores."""
    yield from read_lines(facts(record), record.notes)
    yield from note_lines(f"Skipped {one.what}. {one.reason}" for one in record.skipped)
    yield ""
    yield from [*split_alert_lines(faults), ""] if (faults := split_faults(record)) else []
    yield verdict_line(" ".join(opening(record)), record.verdict)
    yield from map(printable, findings(record))
    advised = set()
    for check in own_alerts(record):
        yield alert_line(check, check.message)
        yield from [] if check.fix in advised else [fix_line(check)]
        advised.add(check.fix)
    yield from map(printable, filter(None, [split_warnings(record)]))
    yield from reach_lines(record.reach)
    yield ""
    if record.headline:
        metrics = list(dict.fromkeys([record.headline.metric, *record.metrics]))[:6]
        rows = (
            [
                label(record, name),
                *(fixed(model.metrics[m].value if m in model.metrics else None) for m in metrics),
            ]
            for name, model in record.models.items()
        )
        yield from [*table_lines([["", *map(metric_name, metrics)], *rows]), ""]


def failure_lines(record: Evaluation, fail_on: FailOn) -> list[str]:
    """What `--quiet` prints: the alerts that fail the run, the split's first."""
    failing = [alert for alert in record.deciding if fails(alert.status, fail_on)]
    return [alert_line(alert, alert.message) for alert in one_per_check(failing)]


def split_faults(record: Evaluation) -> list[CheckResult]:
    """The split's alerts that are worse than a warning, one for each check."""
    return one_per_check([alert for alert in record.split_alerts if alert.status != "warning"])


def split_warnings(record: Evaluation) -> str:
    """A sentence that names the checks of the split that warn, or ""."""
    names = {f"`{alert.name}`": None for alert in record.split_alerts if alert.status == "warning"}
    return f"The split has warnings from {', '.join(names)}." if names else ""


def own_alerts(record: Evaluation) -> list[CheckResult]:
    return record.alerts + [check for check in record.checks if check.status == "waived"]


def label(record: Evaluation, name: str) -> str:
    """A model's name, marked if it is a baseline."""
    return (
        f"{name.removesuffix(' (baseline)')} (baseline)" if record.models[name].baseline else name
    )


def _called(record: Evaluation, name: str) -> str:
    """A model's name within a sentence."""
    return (
        f"the baseline {name.removesuffix(' (baseline)')}" if record.models[name].baseline else name
    )


def opening(record: Evaluation) -> tuple[str, str]:
    """The headline's first words and its rest. A fault that voids the scores comes before them."""
    faults = [*split_faults(record), *(a for a in record.alerts if a.status != "warning")]
    word, rest = _outcome(record)
    if not faults:
        if doubt := _doubt(record):
            return "Doubtful win:", f"{rest}. But {doubt}."
        return word, f"{rest}.{_unexamined(record)}"
    lead = next((alert for alert in faults if alert.status == record.verdict), faults[0])
    word = {"error": "Fails:", "unverified": "Unverified:"}.get(record.verdict, "Waived:")
    subject = lead.headline if lead in record.alerts else f"in the split, {lead.headline}"
    return word, f"{subject}." + (
        f" Taken as they are, the scores say that {rest}." if record.headline else ""
    )


def _doubt(record: Evaluation) -> str:
    """The headline of a warning that a clear winner's scores may have leaked, or ""."""
    if not (headline := record.headline) or not headline.lead or not headline.lead.clear:
        return ""
    doubts = (a for a in record.alerts if a.id in _LEAKS and a.column == headline.winner)
    return next((alert.headline for alert in doubts), "")


def _unexamined(record: Evaluation) -> str:
    """A sentence to follow a model's win, if no check could tell that it trained on the test."""
    if not (headline := record.headline) or record.models[headline.winner].baseline:
        return ""
    examined = any(c.id in _ON_COLD_ITEMS and c.status != "skipped" for c in record.checks)
    if examined or (headline.lead and not headline.lead.clear):
        return ""
    return f" Whether {headline.winner} trained on the test was not examined."


def _outcome(record: Evaluation) -> tuple[str, str]:
    """Who wins, whether clearly, and whether without repeats and ties too."""
    if not (headline := record.headline) or not record.tested:
        return "No scores:", "the split leaves nothing to score"
    winner, metric, lead = (
        _called(record, headline.winner),
        metric_name(headline.metric),
        headline.lead,
    )
    if not lead:
        return (
            "One model:",
            f"{winner} has {metric} "
            f"{fixed(record.models[headline.winner].metrics[headline.metric].value)}",
        )
    rival = _called(record, lead.rival)
    if lead.holm_low is None and lead.difference:
        return (
            "Too few to tell:",
            f"{winner} has the best {metric}, but on only "
            f"{counted(record.tested.users, record.tested.unit)}",
        )
    if not lead.clear:
        ahead = (
            f"leads {rival} on {metric}, but within noise"
            if lead.difference
            else f"ties with {rival} on {metric}"
        )
        return "No clear winner:", f"{winner} {ahead}"
    word, won = "Clear winner:", f"{winner} clearly has the best {metric}"
    if record.models[headline.winner].baseline:
        word, won = "A baseline wins:", f"{winner} clearly beats {rival} on {metric}"
    elif headline.survives is None:
        won += f", ahead of {rival}"
    if headline.survives is None:
        return word, won
    if headline.survives:
        return word, f"{won}, with and without {_left_out(record)}"
    plain = record.slice(PLAIN)
    assert plain
    assert plain.lead
    behind = plain.lead.clear
    then = (
        f"{_called(record, plain.lead.rival)} is clearly ahead of it"
        if behind
        else "it has no clear lead"
    )
    return "Fragile lead:", f"{won}, but without {_left_out(record)} {then}"


def _left_out(record: Evaluation) -> str:
    """Those of "repeats and ties" that the test has. Neither is a shortcut to a label."""
    if record.tested and record.tested.task == "labels":
        return ""
    return " and ".join(
        word for name, word in (("repeat", "repeats"), ("tied", "ties")) if record.slice(name)
    )


def findings(record: Evaluation) -> list[str]:
    """The sentences under the headline, each from one row of the comparisons or of the slices."""
    if not (headline := record.headline) or not (lead := headline.lead) or not record.tested:
        return []
    said = [f"Overall, {_pair_sentence(record, headline.winner, lead.rival, lead)}"]
    own = [name for name, model in record.models.items() if not model.baseline]
    if own[1:] and own[:2] != [headline.winner, lead.rival]:
        gap = record.comparisons[own[0]][own[1]][headline.metric]
        said.append(f"Among your models, {_pair_sentence(record, own[0], own[1], gap)}")
    plain = record.slice(PLAIN)
    if not (left_out := _left_out(record)):
        said += (
            ["No target is a repeat" + (" or tied." if record.slice("untied") else ".")]
            if plain
            else []
        )
    elif plain and plain.lead and not plain.too_few_to_tell:
        sentence = _pair_sentence(record, headline.winner, plain.lead.rival, plain.lead)
        said.append(
            f"Without {left_out}, on {plain.targets:,} of {record.tested.targets:,} targets, "
            f"{sentence}"
        )
    else:
        said.append(f"Without {left_out}, too few {record.tested.unit}s are left to tell.")
    if lead.detectable:
        said.append(
            "Eight times in ten, this test would detect a true difference of "
            f"{size(lead.detectable)} between "
            f"{headline.winner} and {lead.rival}."
        )
    return said


def _pair_sentence(record: Evaluation, first: str, second: str, gap: Difference) -> str:
    assert record.headline
    metric = record.headline.metric
    gain = merit(metric, gap.difference)
    verb = "leads" if gain > 0 else "trails"
    how = (
        f"{verb} {_called(record, second)} by {size(abs(gain))}"
        if gain
        else f"ties with {_called(record, second)}"
    )
    test = f" (corrected p {p_text(gap.p_holm, True)})" if gap.holm_low is not None else ""
    return f"{_called(record, first)} {how} in {metric_name(metric)}: {reading(gap)}{test}."


def reading(gap: Difference) -> str:
    """Whether a difference is significant, in words."""
    return "clear" if gap.clear else "too few to tell" if gap.holm_low is None else "within noise"


def size(value: float | None) -> str:
    """A difference with four decimals, or with as many more as keep it from showing as 0."""
    return fixed(value, next((n for n in range(4, 10) if not value or round(value, n)), 10))


def p_text(p: float, with_sign: bool = False) -> str:
    """A p-value, never rounded across 0.05."""
    decimals = next((n for n in range(3, 10) if (round(p, n) < 0.05) == (p < 0.05)), 10)
    return "< 0.001" if p < 0.001 else f"{'= ' * with_sign}{p:.{decimals}f}"


def pairs(record: Evaluation, metric: str) -> list[tuple[str, str, Difference]]:
    """Each pair of models once, the better in this metric first, and pairs of baselines last."""
    values = {
        n: m.metrics[metric].value or 0 for n, m in record.models.items() if metric in m.metrics
    }
    order = sorted(values, key=lambda name: -merit(metric, values[name]))
    found = [(a, b, record.comparisons[a][b][metric]) for a, b in combinations(order, 2)]
    return sorted(found, key=lambda pair: sum(record.models[name].baseline for name in pair[:2]))


def facts(record: Evaluation) -> list[str]:
    """The phrases under the headline: the files, and the sizes of the test."""
    found = [file_names(record.inputs)]
    if tested := record.tested:
        found.append(counted(tested.targets, "target" if tested.task == "lists" else "test row"))
        found += [counted(tested.users, tested.unit)] * (tested.unit != "row")
        found += [counted(tested.folds, "fold")] * (tested.folds > 1)
    return found


def methods(record: Evaluation) -> str:
    """A paragraph for a paper: the log, its split and that one's faults, and how it was scored."""
    return " ".join([record.methods, *own_faults(record), *procedure(record)])


def own_faults(record: Evaluation) -> list[str]:
    """Sentences on what is wrong with the predictions."""
    return fault_sentences(record.checks, Reach.of(record.checks), "evaluation")


def procedure(record: Evaluation) -> Iterator[str]:
    """The sentences of `methods` on the metrics, the intervals and the tests."""
    if not (tested := record.tested):
        return
    unit = tested.unit
    if tested.task == "lists":
        yield (
            f"Metrics are means over all test {unit}s, and one without a list counts as a miss. "
            "NDCG's ideal list has min(k, targets) hits, and recall and MAP divide by all targets."
        )
    elif "gauc" in record.metrics:
        yield f"GAUC is the mean AUC of the {unit}s with both labels, weighted by their rows."
    if tested.folds > 1:
        yield f"Each figure is the mean of {tested.folds} folds."
    if seeds := [
        f"{model.runs} seeds of {name}" for name, model in record.models.items() if model.runs > 1
    ]:
        yield f"We averaged {listing(seeds)}, and their spread counts in intervals and tests."
    yield f"The 95% intervals are from a jackknife over {unit}s."
    if len(record.models) > 1:
        count = len(record.models) * (len(record.models) - 1) // 2
        yield (
            f"Models are compared by two-sided paired t-tests by {unit}, with Holm's correction "
            f"for the {counted(count, 'pair')} in each metric."
        )
