"""The protocol in words fit for a paper, for the pages and for LaTeX alike.

Each step and strategy describes itself. This joins their words with the sizes and the findings.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from splitaudit.phrases import counted, listing, percent
from splitaudit.render.outcome import one_per_check, source_name
from splitaudit.results import (
    Audit,
    CheckResult,
    InputFile,
    LedgerEntry,
    PartialSize,
    Reach,
    Size,
    Stats,
    Subset,
    oriented,
)

_HOLDOUTS: dict[Subset, str] = {"validation_target": "the validation", "test_target": "the test"}
_UNNAMED = "Data"
# The ledgers that 0.1.0 stored tell of limits that drop nothing.
_LIMIT_OF_ONE = r"users with under 1 \w+ and | and items with under 1 \w+"


def methods(audit: Audit) -> str:
    """A paragraph on the log, its preprocessing, its split and whatever makes that unsound."""
    faults = fault_sentences(audit.checks, audit.reach, "split" if audit.split else "log")
    if audit.by_session:
        faults = [re.sub(r"(?<= )user(?=s?[ ;.'])", "session", sentence) for sentence in faults]
    return " ".join([*_log_sentences(audit), *_split_sentences(audit), *faults])


def protocol_name(config: Mapping[str, Any]) -> str:
    """A recorded config's strategy and steps, such as "leave_one_out after core"."""
    strategy = (config.get("split") or {}).get("strategy", "no split")
    steps = dict.fromkeys(
        str(step.get("step", "a step")) for step in config.get("preprocess") or ()
    )
    return f"{strategy} after {listing([*steps])}" if steps else str(strategy)


def log_files(audit: Audit) -> list[InputFile]:
    """The files of the log, or of a supplied split that came without one."""
    return [file for file in audit.inputs if file.subset in (None, "raw")] or audit.inputs


def log_name(audit: Audit) -> str:
    """What the log's files are called. Frames in memory have no name."""
    files = log_files(audit)
    if all(re.fullmatch(r"table( \(\d+\))?", file.path) for file in files):
        return _UNNAMED
    return source_name(audit.model_copy(update={"inputs": files}))


def user_noun(audit: Audit, subset: Subset = "prepared") -> str:
    """What the `users` of a subset are: users, or sessions."""
    return "session" if (audit.by_session if subset == "raw" else audit.of_sessions) else "user"


def event_noun(stats: Stats) -> str:
    """What a subset's rows are: impressions if some have label 0, and else events."""
    shown = stats.positives is not None and stats.positives < stats.events
    return "impression" if shown else "event"


def log_sizes(audit: Audit) -> tuple[Size | PartialSize, Size | PartialSize]:
    """The log's size before and after preprocessing. Of an export, only the ledger knows them."""
    steps = [entry for entry in audit.ledger if entry.step != "split"]
    return steps[0].after, steps[-1].after


def step_sentence(entry: LedgerEntry, audit: Audit, we: str = "We") -> str:
    """What an entry of the ledger did, or what it would have done if it had found anything."""
    done = (
        re.sub(_LIMIT_OF_ONE, "", entry.description) if entry.step == "core" else entry.description
    )
    if not _is_idle(entry, audit):
        return f"{we} {done}."
    return done and f"The data was unaffected by a step that would have {done}."


def fault_sentences(
    checks: Sequence[CheckResult], reach: Reach | None, subject: str = "split"
) -> list[str]:
    """Why the subject is invalid or unverified, waived or not, and which checks were softened."""
    openings = {
        "error": f"The {subject} fails its audit",
        "unverified": f"The {subject} could not be verified",
        "waived": "The audit found the following, which we accepted",
    }
    sentences = []
    for status, opening in openings.items():
        own = [check for check in checks if check.status == status and is_fault(check)]
        own.sort(key=lambda check: check.on != "test")
        if found := dict.fromkeys(map(_finding, one_per_check(own))):
            sentences.append(f"{opening}: {'; '.join(found)}.")
    softened = {"turned off": reach.off, "loosened the limits of": reach.relaxed} if reach else {}
    return sentences + [
        f"We {how} the audit's check{'s' * bool(ids[1:])} {listing(ids)}."
        for how, ids in softened.items()
        if ids
    ]


def is_fault(check: CheckResult) -> bool:
    """Whether the result is an error or unverified, or would be without its waiver."""
    if check.status != "waived":
        return check.status in ("error", "unverified")
    value = oriented(check.value or 0, check.direction)
    graver = [limit for level, limit in check.limits.items() if level != "warning"]
    return any(value > oriented(limit, check.direction) for limit in graver)


def _finding(check: CheckResult) -> str:
    return check.headline.replace("`", "") + (f" (fold {check.fold})" if check.fold else "")


def _is_idle(entry: LedgerEntry, audit: Audit) -> bool:
    if entry.step == "shuffle_ties":
        return audit.stats["prepared"].collisions == 0
    return entry.step not in ("read", "sessionize", "split") and entry.before == entry.after


def _log_sentences(audit: Audit) -> Iterator[str]:
    """The log's size, each step of preprocessing, what was left and how events are ordered."""
    read, *steps = (entry for entry in audit.ledger if entry.step != "split")
    raw, prepared = log_sizes(audit)
    supplied = audit.split and audit.split.strategy == "supplied"
    alone = supplied and log_files(audit)[0].subset not in (None, "raw")
    subject = "The supplied split" if alone else "The log"
    name = "" if log_name(audit) == _UNNAMED else f" ({log_name(audit)})"
    yield f"{subject}{name} has {_size(raw, audit, 'raw')}."
    if unusable := read.before.events - raw.events:
        lacking = listing([reason.removeprefix("no ") for reason in read.lost], "or")
        yield f"That leaves out {counted(unusable, 'row')} with no {lacking}."
    we = "We"
    for entry in steps:
        yield from filter(None, [step_sentence(entry, audit, we)])
        we = we if _is_idle(entry, audit) else "We then"
    if prepared != raw:
        yield f"That left {_size(prepared, audit, 'prepared')}."
    stats = audit.stats["prepared"]
    if event_noun(stats) == "impression":
        share = percent((stats.positives or 0) / stats.events)
        yield f"Of these impressions, {share} are positive."
    yield from _order_sentences(audit)


def _order_sentences(audit: Audit) -> Iterator[str]:
    """What orders the events, where their times alone do not."""
    stats, data, user = audit.stats["prepared"], audit.config.get("data", {}), user_noun(audit)
    if audit.timeline.clock in ("position", "none"):
        kept = ", and keep the order of the file" if audit.timeline.clock == "position" else ""
        yield f"The {event_noun(stats)}s have no times{kept}."
    if data.get("basket") not in (None, "none"):
        yield "The events of one basket count as one step."
    elif stats.collisions and event_noun(stats) == "event":
        shuffled = any(entry.step == "shuffle_ties" for entry in audit.ledger)
        columns = listing([*map(str, data.get("order_by") or ())])
        rule = f"are ordered by {columns}" if columns else "keep the order of the file"
        yield (
            f"Of the events, {percent(stats.collisions / stats.events)} have the same time as "
            f"the {user}'s previous one{'' if shuffled else f', and {rule}'}."
        )


def _split_sentences(audit: Audit) -> Iterator[str]:
    """How the split was made, the sizes of its subsets, and the main findings."""
    if not audit.split:
        return
    yield f"We {audit.split.description}."
    if audit.split.cuts and audit.timeline.clock == "dates":
        yield f"Times are in {audit.timeline.zone}."
    train = f"In the last of the {len(audit.folds)} folds, train" if audit.folds[1:] else "Train"
    size = audit.stats["train"]
    parts = [f"{train} has {counted(size.events, event_noun(size))}"]
    for subset, name in _HOLDOUTS.items():
        if stats := audit.stats.get(subset):
            users = f" of {counted(stats.users, user_noun(audit))}" if stats.users else ""
            parts.append(f"{name} {counted(stats.events, 'target')}{users}")
    yield f"{listing(parts)}."
    yield from _finding_sentences(audit)


def _finding_sentences(audit: Audit) -> Iterator[str]:
    """The test's cold items and users, in the last fold like the sizes, and its leakage in all."""
    items, users, early = (
        [check for check in audit.checks if (check.id, check.on) == (id, "test")]
        for id in ("cold-items", "cold-users", "future-training")
    )
    user = user_noun(audit, "raw")  # After `sessionize` the check counts the real users.
    kinds = [("item", "targets are on items", items), (user, f"{user}s are", users)]
    known = [kind for kind in kinds if kind[2] and kind[2][-1].value is not None]
    if warm := [noun for noun, _, own in known if not own[-1].value]:
        yield f"Every test {listing(warm)} occurs in train."
    shares = [(own[-1].value, what) for _, what, own in known]
    if cold := [f"{percent(v)} of the {what} absent from train" for v, what in shares if v]:
        yield f"In the test, {', and '.join(cold)}."
    if any(map(is_fault, early)) or any(map(_doubts_the_times, audit.checks)):
        return  # The sentences on faults tell of it.
    if share := max((check.value or 0 for check in early), default=0):
        some = f"Up to {percent(share)}" if early[1:] else f"In all, {percent(share)}"
        yield f"{some} of the test targets precede the end of training."
    elif not early or any(check.value is None for check in early):
        yield "That training precedes the test could not be verified."
    else:
        yield "No test target precedes the end of training."


def _doubts_the_times(check: CheckResult) -> bool:
    """Whether the result, waived or not, means that the times may not show the true order."""
    return ("unverified" in check.limits or check.id == "target-in-train") and is_fault(check)


def _size(size: Size | PartialSize, audit: Audit, subset: Subset) -> str:
    """The numbers of events, users and items, as text."""
    user = user_noun(audit, subset)
    text = counted(size.events, event_noun(audit.stats[subset]))
    if size.users is not None:
        text += f" {'in' if user == 'session' else 'by'} {counted(size.users, user)}"
    return text if size.items is None else f"{text} on {counted(size.items, 'item')}"
