"""The files that `sampling` takes beside the log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from splitaudit.api.privacy import with_private_names
from splitaudit.errors import ConfigError, InputError
from splitaudit.evaluation.sampling.options import InFolder
from splitaudit.log.loading import Engine
from splitaudit.log.log import Log
from splitaudit.reading.files import (
    entries,
    folder_of,
    shown,
    unread_files,
    without_partition_values,
)
from splitaudit.reading.folders import subset_of
from splitaudit.reading.options import NONE, DataOptions
from splitaudit.reading.sources import open_log


@dataclass(frozen=True)
class Materials:
    """`unread` names what is left in a folder from which single files were picked."""

    data: Any
    ground_truth: Any = None
    random_sample: Any = None
    negatives: Any = None
    unread: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.ground_truth is not None and self.random_sample is not None:
            raise ConfigError(
                "A tenth of the ground truth serves as the random sample. Remove --random-sample."
            )

    def placed(self, names: InFolder | None) -> "Materials":
        """With the files of a data set's folder in their roles, unless others were named."""
        if not (folder := folder_of(self.data)):
            return self
        found = _named(folder, names) if names else _ncf(folder)
        unnamed = {role: p for role, p in found.items() if getattr(self, role) is None}
        placed = replace(self, **unnamed | {"data": found.get("data", self.data)})
        if "data" not in found:
            return placed
        read = [Path(file) for file in vars(placed).values() if isinstance(file, str | Path)]
        return replace(placed, unread=[*map(without_partition_values, unread_files(folder, read))])


def _named(folder: Path, names: InFolder) -> dict[str, Any]:
    files = {role: folder / name for role, name in names.model_dump(exclude_none=True).items()}
    if missing := [path.name for path in files.values() if not path.exists()]:
        raise InputError(
            f"The folder {shown(folder)} has no {missing[0]}, which sampling.in_folder names. "
            "Give the data set's folder, or the log itself."
        )
    return {"data": files.pop("log"), **files}


def _ncf(folder: Path) -> dict[str, Any]:
    """NCF keeps the lists beside the split. Without a train file they are all there is to audit."""
    paths = entries(folder)
    lists = [path for path in paths if ".test.negative" in path.name]
    if len(lists) != 1:
        return {}
    return {"negatives": lists[0]} | ({} if "train" in map(subset_of, paths) else {"data": None})


def load_cells(data: Any, options: DataOptions, engine: Engine, columns: list[str]) -> Log:
    """A file in the log's form, without its times, so that no row is lost for lacking one."""
    untimed = options.model_copy(update={"time": NONE, "order_by": ()})
    return engine.load(with_private_names(open_log(data, untimed, columns=columns)))
