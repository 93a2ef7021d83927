"""The statistics, the splits and the protocols of one or several audits, for a paper."""

import math
from collections.abc import Mapping, Sequence

from splitaudit.phrases import grouped as digits
from splitaudit.phrases import listing, percent
from splitaudit.render.latex.tables import Row, document, paragraph, table
from splitaudit.render.outcome import grouped
from splitaudit.render.protocol import (
    event_noun,
    fault_sentences,
    is_fault,
    log_files,
    log_name,
    log_sizes,
    methods,
    user_noun,
)
from splitaudit.results import Audit, PartialSize, Size, Subset

Audits = Mapping[str, Audit]
_Stage = tuple[str, Size | PartialSize, Audit, Subset]
_NONE = "–"


def render_audits(audits: Sequence[tuple[str, Audit]]) -> str:
    """A table of the data sets, one of the splits, and each audit's protocol, under its name.

    An audit whose name is empty is called after its log.
    """
    names = [name or log_name(audit) for name, audit in audits]
    named = {
        f"{name} ({number})" if names.count(name) > 1 else name: audit
        for number, (name, (_, audit)) in enumerate(zip(names, audits, strict=True), 1)
    }
    splits = {name: audit for name, audit in named.items() if audit.split}
    texts = grouped((methods(audit), name) for name, audit in named.items())
    return document(
        [
            statistics(named),
            _splits(splits) if splits else "",
            *(
                paragraph(f"Protocol of {listing(names)}" if len(named) > 1 else "Protocol", text)
                for text, names in texts.items()
            ),
        ]
    )


def statistics(audits: Audits) -> str:
    """A row for each log, and one for each way in which preprocessing left it."""
    logs = grouped(
        ((log_sizes(audit)[0], *(file.fingerprint for file in log_files(audit))), name)
        for name, audit in audits.items()
    )
    groups, nouns = list[list[_Stage]](), list[tuple[str, str]]()
    for names in logs.values():
        first = audits[names[0]]
        raw = log_sizes(first)[0]
        rows: list[_Stage] = [
            (log_name(first) if names[1:] and len(logs) == 1 else listing(names), raw, first, "raw")
        ]
        left = grouped((log_sizes(audits[name])[1], name) for name in names)
        for size, own in left.items():
            if size != raw:
                which = f" for {listing(own)}" if len(left) > 1 else ""
                rows.append((f" preprocessed{which}", size, audits[own[0]], "prepared"))
        nouns += [(user_noun(a, s), event_noun(a.stats[s])) for _, _, a, s in rows]
        groups.append(rows)
    users, events = (list(dict.fromkeys(own)) for own in zip(*nouns, strict=True))
    mixed = len(users) > 1
    user, event = users[0] if not mixed else "user", events[0] if len(events) == 1 else "event"
    head = ["Data set", f"{user.title()}s", "Items", f"{event.title()}s"]
    head += [f"{event.title()}s\nper {user}", "Density", "Positive", "Days"]
    body = [[_size_row(*row, mixed) for row in rows] for rows in groups]
    head, body = _without_empty_columns(head, body)
    caption = f"Statistics of the data set{'s' * (len(logs) > 1)}."
    if "Density" in head:
        caption += f" Density is {event}s / ({user}s × items)."
    if mixed:
        caption += " A row marked (s) counts sessions in place of users."
    return table(f"data {[*audits][:3]}", caption, head, body)


def _size_row(
    name: str, size: Size | PartialSize, audit: Audit, subset: Subset, mixed: bool
) -> Row:
    stats = audit.stats[subset]
    whole = stats.events == size.events  # An export lacks the events that its steps removed.
    span = stats.timeframe_s if whole and audit.timeline.clock == "dates" else None
    return [
        name + " (s)" * (mixed and user_noun(audit, subset) == "session"),
        *map(digits, (size.users, size.items, size.events)),
        f"{size.events / size.users:,.1f}" if size.users else _NONE,
        _density(size),
        percent((stats.positives or 0) / stats.events)
        if whole and event_noun(stats) == "impression"
        else _NONE,
        _NONE if span is None else f"{span / 86_400:,.{0 if span >= 864_000 else 1}f}",
    ]


def _density(size: Size | PartialSize) -> str:
    """A percentage with two decimals, or more where it takes more to show two digits."""
    if not (size.users and size.items):
        return _NONE
    density = size.events / size.users / size.items
    return f"{density:.{max(2, -1 - math.floor(math.log10(density)))}%}"


def _splits(audits: Audits) -> str:
    """A row for each split: its sizes, its cold items and leakage, and what its audit said."""
    nouns = dict.fromkeys(f"{user_noun(audit)}s" for audit in audits.values())
    head = [
        "Split",
        "Train",
        "Valid.",
        "Test",
        "Test\n" + " or\n".join(nouns),
        "Cold",
        "Early",
        "Audit",
    ]
    rows = [
        [
            name,
            *(_size(audit, s, "events") for s in ("train", "validation_target", "test_target")),
            _size(audit, "test_target", "users"),
            *(_share(audit, id) for id in ("cold-items", "future-training")),
            _verdict(audit),
        ]
        for name, audit in audits.items()
    ]
    head, body = _without_empty_columns(head, [rows])
    caption = [f"The split{'s' * (len(audits) > 1)}: the rows in train, and the targets held out."]
    terms = {
        "Cold": "Cold is the share of test targets on items absent from train.",
        "Early": "Early is the share of test targets that precede the end of training.",
    }
    caption += [sentence for term, sentence in terms.items() if term in head]
    if any(audit.folds[1:] for audit in audits.values()):
        caption.append("Of several folds, sizes are the last one's and shares the worst one's.")
    if any(row[-1] != "passed" for row in rows):
        caption.append("The text gives the audit's findings.")
    return table(f"split {[*audits][:3]}", " ".join(caption), head, body)


def _size(audit: Audit, subset: Subset, of: str) -> str:
    return digits(getattr(audit.stats.get(subset), of, None))


def _share(audit: Audit, id: str) -> str:
    worst = audit.worst.get((id, "test"))
    return _NONE if worst is None or worst.value is None else percent(worst.value)


def _verdict(audit: Audit) -> str:
    """The verdict in a word. A pass that rests on a waiver or a softened check is none."""
    if word := {"error": "failed", "unverified": "unverified"}.get(audit.verdict):
        return word
    if any(map(is_fault, audit.checks)):
        return "waived"
    return "partial" if fault_sentences([], audit.reach) else "passed"


def _without_empty_columns(
    head: Sequence[str], groups: Sequence[Sequence[Row]]
) -> tuple[list[str], list[list[Row]]]:
    rows = [row for group in groups for row in group]
    kept = [n for n in range(len(head)) if any(row[n] != _NONE for row in rows)]
    return [head[n] for n in kept], [[[row[n] for n in kept] for row in own] for own in groups]
