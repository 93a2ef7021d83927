"""The subject of the checks for leaks, which searches once for all of them."""

from typing import TYPE_CHECKING

from splitaudit.audit.measuring.holdout import Holdout
from splitaudit.audit.measuring.profile import Profile
from splitaudit.data.arrays import lazy
from splitaudit.data.events import Events

if TYPE_CHECKING:
    from splitaudit.audit.measuring.leaks.search import Leaks


class FeatureTable:
    """The rows of a log with their features, and the test of its split if it has one."""

    def __init__(self, divided: Profile | Holdout) -> None:
        self.divided, self.dataset = divided, divided.dataset
        # Supplied folds each have rows of their own. Others share the rows, and so the features,
        # and one's train has the labels of another's test.
        self._has_own_rows = any(file.fold for file in self.dataset.files)
        self.has_one_train = isinstance(divided, Holdout) and (
            self._has_own_rows or not divided.fold
        )

    @lazy
    def leaks(self) -> "Leaks":
        """The features' leaks. They are sought in the raw log, from which features are computed."""
        from splitaudit.audit.measuring.leaks.search import Search  # Only labels need it.

        if isinstance(split := self.divided, Profile):
            return Search(split.raw.log, None, None).run()
        log, train, test = split.prepared.raw.log, split.train.log, split.target.log
        if self.dataset.full_log_rows or self.dataset.dating:  # The raw log is another table.
            name = test.name
            log = train.keep(lambda events: events | Events.named(events.shard, name))
        elif self._has_own_rows:
            rows = self.dataset.supplied_rows(split.fold)
            log = train.keep(lambda events: _of_rows(Events(events.shard), rows))
        return (Search(log, train, test) if self.has_one_train else Search(log, None, None)).run()


def _of_rows(events: Events, rows: range) -> Events:
    return events.where((events.row >= rows.start) & (events.row < rows.stop))
