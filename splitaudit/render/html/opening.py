"""The first screen of every page: the verdict, what it does not cover, and the main findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from splitaudit.phrases import counted
from splitaudit.render.html.axis import Axis
from splitaudit.render.html.parts import Block
from splitaudit.render.outcome import grouped, left_out_sentences, message_with_fold, source_name
from splitaudit.results import Audit, CheckResult, Reach, Status


class Brief(NamedTuple):
    """A finding in one line: its status, its message, a fix below it and a link to more."""

    status: Status
    message: str
    fix: str = ""
    link: str = ""


class ShownReach(NamedTuple):
    """What a verdict does not cover: `sentences` in plain sight, and `skipped` checks folded.

    `skipped` has pairs of a check's id and the reason.
    """

    sentences: Sequence[str]
    skipped: Sequence[tuple[str, str]]

    @staticmethod
    def of(reach: Reach | None) -> "ShownReach":
        return ShownReach(left_out_sentences(reach), list(reach.skipped.items()) if reach else [])

    @property
    def ids_by_reason(self) -> dict[str, list[str]]:
        return grouped((reason, id) for id, reason in self.skipped)


@dataclass(frozen=True)
class Opening:
    """A page's first screen, from top to bottom.

    The `headline` is the first words, in the colour of `status`, and the rest of the sentence.
    `cautions` has the notes on the reading of each audit, and `split_alerts` the alerts of the
    split that a study ran on. `blocks` hold the page's main picture.
    """

    status: Status
    headline: tuple[str, str]
    facts: Sequence[str]
    reach: ShownReach
    cautions: Sequence[Sequence[str]] = ()
    split_alerts: Sequence[CheckResult] = ()
    blocks: Sequence[Block] = ()
    briefs: Sequence[Brief] = ()

    @property
    def split_briefs(self) -> list[Brief]:
        """The split's alerts as lines, each led by the id of its check."""
        return [
            Brief(alert.status, f"`{alert.id}` {message_with_fold(alert)}", alert.fix)
            for alert in self.split_alerts
        ]


def log_facts(audit: Audit) -> list[str]:
    """The phrases under a headline: the log's name, its sizes and the time that it covers."""
    raw, axis = audit.stats["raw"], Axis(audit)
    sizes = [counted(raw.events, "event"), counted(raw.users, "user"), counted(raw.items, "item")]
    if not audit.timeline.bulk:
        return [source_name(audit), *sizes, "no times"]
    kind = ["dates only"] if axis.dates_only else [] if axis.dated else ["counters, not dates"]
    return [source_name(audit), *sizes, axis.stretch(*audit.timeline.bulk), *kind]
