"""How much memory an audit may use, and what it spends that on."""

import re
from collections.abc import Iterator
from pathlib import Path

from splitaudit.errors import ConfigError
from splitaudit.structs import struct

LEAST_CAP = 600 * 10**6
# Measured peaks, rounded up.
PROGRAM_BYTES = 250 * 10**6
THREAD_BYTES = 120 * 10**6
READ_BYTES_PER_ROW = 160
PASS_BYTES_PER_EVENT = 160
BYTES_PER_ITEM = 250
BYTES_PER_HANDOVER = 160
# A row is copied so often. The figures above allow for one of the usual width.
COPIES_OF_A_ROW, _USUAL_WIDTH = 8, 48

# The limit, the use, and the part of the use that is only cached files: cgroups 2, then 1.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


@struct
class Budget:
    """How a `cap` on memory is spent, in bytes.

    `held` bytes of the log may stay in memory. Passes and their summaries use `working`.
    """

    cap: int
    held: int
    working: int

    @staticmethod
    def of(cap: int) -> "Budget":
        room = cap - PROGRAM_BYTES
        return Budget(cap, held=room * 3 // 10, working=room * 6 // 10)

    @staticmethod
    def cap_for(working: int) -> int:
        """The least round cap whose budget has more than this much `working` memory."""
        return ((PROGRAM_BYTES + working * 10 // 6) // 10**8 + 1) * 10**8

    @property
    def most_events(self) -> int:
        """The most events that one shard, and so one user, may have."""
        return self.working // PASS_BYTES_PER_EVENT

    @property
    def most_items(self) -> int:
        return self.working // BYTES_PER_ITEM

    def shard_events(self, width: float) -> int:
        """The most events for a shard whose rows take `width` bytes, and are copied a few times."""
        return max(self.working // bytes_per_event(width), 1)

    def batch_rows(self, threads: int, width: float) -> int:
        """The most rows to read at a time, rounded down to a power of two so that batches divide.

        Beside each thread's batch, one waits and one is being read.
        """
        rows = self.working // (threads + 2) // max(READ_BYTES_PER_ROW, int(4 * width))
        return 1 << max(rows.bit_length() - 1, 0)

    def threads(self, wanted: int, largest_shard: int = 0, items: int = 0, width: float = 0) -> int:
        """How many of the wanted threads fit, for shards whose rows take `width` bytes each.

        Each thread has a few copies of a shard's rows, and figures of its own for every item.
        """
        each = max(THREAD_BYTES, largest_shard * bytes_per_event(width)) + 24 * items
        return max(min(wanted, (self.working - items * BYTES_PER_ITEM) // each), 1)


def bytes_per_event(width: float) -> int:
    """What sorting or a pass takes for each event, if its row has `width` bytes."""
    return PASS_BYTES_PER_EVENT + int(COPIES_OF_A_ROW * max(width - _USUAL_WIDTH, 0))


def parse_cap(text: str) -> int:
    """The bytes in `4GB`, `1500 mb`, `1.5G` or `2GiB`."""
    size = re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+) *([kmgt])(i?)b?", str(text).strip().lower())
    if not size:
        raise ConfigError(f"--memory {text!r} is not a size. Write one such as 4GB or 1500MB.")
    cap = int(float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".index(size[2]) + 1))
    if cap < LEAST_CAP:
        raise ConfigError(f"--memory {text} is too little. Give at least {format_size(LEAST_CAP)}.")
    return cap


def format_size(size: float) -> str:
    """Bytes as `--memory` takes them, such as `600MB` or `2.5GB`."""
    return f"{size / 1e6:.0f}MB" if size < 2e9 else f"{size / 1e9:.1f}".removesuffix(".0") + "GB"


def default_cap(root: Path = Path("/")) -> int:
    """80% of the memory that is free, in the machine and in every container around this process."""
    import psutil

    free = min([psutil.virtual_memory().available, *_free_in_cgroups(root)])
    return max(int(free * 0.8), LEAST_CAP)


def _free_in_cgroups(root: Path) -> Iterator[int]:
    """The bytes left under each cgroup limit on this process. Cached files count as free."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controller, path = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, use_file, caches = _CGROUP_FILES[controller]
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controller / level
            if (limit := _text(folder / limit_file)).isdigit():
                stats = dict(map(str.split, _text(folder / "memory.stat").splitlines()))
                cached = sum(int(stats.get(name, 0)) for name in caches)
                yield int(limit) - max(int(_text(folder / use_file) or 0) - cached, 0)


def _text(path: Path) -> str:
    """A file's text, or nothing if it cannot be read."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""
