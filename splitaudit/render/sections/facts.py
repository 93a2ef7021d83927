"""The verdict and the one line on the data, with which a report opens."""

from pathlib import PurePath

from splitaudit.phrases import counted
from splitaudit.render.outcome import verdict_sentence
from splitaudit.render.sections.axis import Axis
from splitaudit.render.text import printable
from splitaudit.results import Audit


def verdict(audit: Audit) -> tuple[str, str]:
    """Its opening words, and the rest of the sentence."""
    sentence = verdict_sentence(audit).removeprefix("No split was given. ")
    if problems := audit.problems:
        lead = problems[0].lead
        opening, fold = sentence.partition(":")[0].removesuffix("."), lead.fold
        return f"{opening}:", f"{f'in fold {fold}, ' if fold else ''}{lead.headline}."
    opening, colon, rest = sentence.partition(":")
    return opening + colon, rest.strip()


def facts(audit: Audit) -> list[str]:
    raw, axis = audit.stats["raw"], Axis(audit)
    sizes = [counted(raw.events, "event"), counted(raw.users, "user"), counted(raw.items, "item")]
    if not audit.timeline.bulk:
        return [source_name(audit), *sizes, "no times"]
    kind = ["dates only"] if axis.dates_only else [] if axis.dated else ["counters, not dates"]
    return [source_name(audit), *sizes, axis.stretch(*audit.timeline.bulk), *kind]


def source_name(audit: Audit) -> str:
    paths = [PurePath(file.path) for file in audit.inputs]
    folders = {path.parent.name for path in paths}
    if len(paths) > 1 and len(folders) == 1 and (folder := folders.pop()):
        return printable(folder)
    more = f" and {counted(len(paths) - 1, 'more file')}" if len(paths) > 1 else ""
    return printable(paths[0].name + more)
