"""The text files that the code of LightGCN and of SASRec loads."""

from abc import abstractmethod
from functools import partial
from typing import ClassVar

import polars as pl

from splitaudit.data.events import Events, same_item
from splitaudit.data.log import Log
from splitaudit.data.shards import Shard
from splitaudit.data.split import Split
from splitaudit.errors import ConfigError
from splitaudit.exporting.columns import ExportedIds
from splitaudit.exporting.formats import Csv, ExportedTable, Types
from splitaudit.phrases import counted
from splitaudit.results import Subset


class _Lines(Csv):
    """Lines of numbers with spaces between them, and no header."""

    def _lines(self, frame: pl.DataFrame, header: bool) -> bytes:
        return frame.write_csv(include_header=False, separator=" ", quote_style="never").encode()

    def _header(self, types: Types) -> bytes:
        return b""


class LoaderText(Csv):
    """Text with numbered ids for a model's own loader.

    It has neither times nor inputs, so the subsets are written too, as CSV in `subsets/`.
    """

    first_id: ClassVar[int]

    def name(self, subset: Subset, folder: str) -> str:
        return f"subsets/{super().name(subset, folder)}"

    @abstractmethod
    def review(self, log: Log, split: Split) -> list[str]:
        """Raises if the loader would make another split of the files. Returns notes on its use."""

    @abstractmethod
    def tables(self, split: Split, ids: ExportedIds, folder: str, name: str) -> list[ExportedTable]:
        """The loader's files for one fold, in `folder`. `name` is that of the data set."""


class LightGcn(LoaderText):
    """`train.txt` and `test.txt`, in which each line is a user and then their items."""

    first_id = 0
    _FILES: ClassVar[dict[Subset, str]] = {
        "train": "train.txt",
        "validation_train": "valid_train.txt",
        "validation_target": "valid.txt",
        "test_target": "test.txt",
    }

    def review(self, log: Log, split: Split) -> list[str]:
        if not split.intent.rule.one_input_per_user:
            raise ConfigError(
                "LightGCN scores all of a user's targets with one ranking, and not each in turn. "
                "Set split.target to all, or choose another format."
            )

        def count(targets: Events) -> tuple[int, int, int]:
            train = Events.named(targets.shard, "train").positives
            given, targets = Events.named(targets.shard, "test_input"), targets.positives
            again = len(targets.where(same_item(targets, train)))
            return len(targets.of_users(~train.present).users), len(given - train), again

        cold, unseen, again = split.target("test").summarise(count)
        notes = {
            f"LightGCN learns nothing of {counted(cold, 'test user')} absent from train.": cold,
            f"LightGCN knows users from train alone, which lacks {counted(unseen, 'event')} of "
            "the test's input.": unseen,
            "LightGCN never ranks the items that a user has in train, so it must miss "
            f"{counted(again, 'test target')}.": again,
        }
        return [note for note, applies in notes.items() if applies]

    def tables(self, split: Split, ids: ExportedIds, folder: str, name: str) -> list[ExportedTable]:
        return [
            ExportedTable(folder + file, _Lines(), {}, partial(_adjacency_lists, ids, subset))
            for subset, file in self._FILES.items()
            if subset in split.subsets
        ]


class SasRecText(LoaderText):
    """One file of `user item` lines, which SASRec's code splits by leave-one-out."""

    first_id = 1

    def review(self, log: Log, split: Split) -> list[str]:
        name = log.name
        if "validation" not in split.intent.holdouts or split.train.shards.summarise(
            lambda shard: _unlike_leave_one_out(Events.named(shard, name))
        ):
            raise ConfigError(
                "SASRec's code splits its one file itself: it tests on each user's last event and "
                "validates on the one before, which is not this split. Use leave_one_out with its "
                "defaults and no baskets, as --config loo does, or choose another format."
            )
        return []

    def tables(self, split: Split, ids: ExportedIds, folder: str, name: str) -> list[ExportedTable]:
        return [ExportedTable(f"{folder}{name}.txt", _Lines(), {}, partial(_sequences, ids))]


def _adjacency_lists(ids: ExportedIds, subset: Subset, shard: Shard) -> tuple[pl.DataFrame, int]:
    """A row for each user of the subset, with the items that they chose, in order."""
    rows = _pairs(ids, Events.named(shard, subset).positives).cast({"item": pl.String})
    return rows.group_by("user", maintain_order=True).agg(pl.col("item").str.join(" ")), 0


def _sequences(ids: ExportedIds, shard: Shard) -> tuple[pl.DataFrame, int]:
    """The events of a leave-one-out split, joined again."""
    train, given, target = (Events.named(shard, s) for s in ("train", "test_input", "test_target"))
    return _pairs(ids, train | given | target), 0


def _pairs(ids: ExportedIds, events: Events) -> pl.DataFrame:
    users, items = ids.users(events).gather(events.user), ids.items.gather(events.item)
    return pl.DataFrame({"user": users, "item": items})


def _unlike_leave_one_out(events: Events) -> int:
    """How many of the shard's subsets differ from those that SASRec's code makes of its events."""
    tested = events.of_users(events.lengths >= 3)
    given = tested - tested.last
    expected = {
        "train": events - tested.last - given.last,
        "validation_input": given - given.last,
        "validation_target": given.last,
        "test_input": given,
        "test_target": tested.last,
    }
    return sum(
        bool((own.mask != Events.named(events.shard, name).mask).any())
        for name, own in expected.items()
    )
