"""How much memory an audit may use, and what it spends that on."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from splitaudit.errors import ConfigError

LEAST = 600 * 10**6
# Measured peaks, rounded up.
PROGRAM_BYTES = 250 * 10**6
THREAD_BYTES = 120 * 10**6
READ_BYTES_PER_ROW = 160
PASS_BYTES_PER_EVENT = 160
BYTES_PER_ITEM = 250

# The limit, the use, and the part of the use that is only cached files: cgroups 2, then 1.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


@dataclass(frozen=True)
class Budget:
    """`held` bytes of the log may stay in memory. Passes and their summaries use `working`."""

    cap: int
    held: int
    working: int

    @staticmethod
    def of(cap: int) -> "Budget":
        room = cap - PROGRAM_BYTES
        return Budget(cap, held=room * 3 // 10, working=room * 6 // 10)

    @staticmethod
    def cap_for(working: int) -> int:
        """A round cap that leaves this much to work in."""
        return ((PROGRAM_BYTES + working * 10 // 6) // 10**8 + 1) * 10**8

    @property
    def most_events(self) -> int:
        """In one shard, and so of one user."""
        return self.working // PASS_BYTES_PER_EVENT

    @property
    def most_items(self) -> int:
        return self.working // BYTES_PER_ITEM

    def batch_rows(self, threads: int) -> int:
        """Beside each thread's batch, one waits and one is being read. Halves cut evenly."""
        return 1 << (self.working // (threads + 2) // READ_BYTES_PER_ROW).bit_length() - 1

    def threads(self, wanted: int, largest_shard: int = 0, items: int = 0, width: float = 0) -> int:
        """Each thread has a few copies of a shard's rows, and figures of its own for every item."""
        per_event = max(PASS_BYTES_PER_EVENT, int(4 * width))
        each = max(THREAD_BYTES, largest_shard * per_event) + 24 * items
        return max(min(wanted, (self.working - items * BYTES_PER_ITEM) // each), 1)


def parse_cap(text: str) -> int:
    """The bytes in `4GB`, `1500 mb`, `1.5G` or `2GiB`."""
    size = re.fullmatch(r"(\d{1,15}(?:\.\d*)?|\.\d+) *([kmgt])(i?)b?", str(text).strip().lower())
    if not size:
        raise ConfigError(f"--memory {text!r} is not a size. Write one such as 4GB or 1500MB.")
    cap = int(float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".index(size[2]) + 1))
    if cap < LEAST:
        raise ConfigError(f"--memory {text} is too little. Give at least {format_size(LEAST)}.")
    return cap


def format_size(size: float) -> str:
    return f"{size / 1e6:.0f}MB" if size < 2e9 else f"{size / 1e9:.1f}".removesuffix(".0") + "GB"


def default_cap(root: Path = Path("/")) -> int:
    """Most of what is free, in the machine and in every container around this process."""
    import psutil

    free = min([psutil.virtual_memory().available, *_free_in_cgroups(root)])
    return max(int(free * 0.8), LEAST)


def _free_in_cgroups(root: Path) -> Iterator[int]:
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
    try:
        return path.read_text().strip()
    except OSError:
        return ""
