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
        # Of several folds, one's train has the labels of another's test.
        self.has_one_train = isinstance(divided, Holdout) and not divided.fold

    @lazy
    def leaks(self) -> "Leaks":
        """What the features know. It is sought in the raw log, whose labels they were made from."""
        from splitaudit.audit.measuring.leaks.search import Search  # Only labels need it.

        if isinstance(split := self.divided, Profile):
            return Search(split.raw.log, None, None).run()
        log, train, test = split.prepared.raw.log, split.train.log, split.target.log
        if self.dataset.full_log_rows or self.dataset.dating:  # Then the raw log is another table.
            name = test.name
            log = train.keep(lambda events: events | Events.named(events.shard, name))
        return (Search(log, train, test) if self.has_one_train else Search(log, None, None)).run()
