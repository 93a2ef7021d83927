"""What a model is, and the models by name. A model's module is imported only when it is made."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Protocol

from splitaudit.data.arrays import Array
from splitaudit.errors import ConfigError, did_you_mean
from splitaudit.evaluation.data import Histories, Train
from splitaudit.evaluation.options import ModelOptions
from splitaudit.evaluation.rankings import Ranking


class Model(Protocol):
    """A recommender that can be evaluated. Users' own models need only these two methods."""

    def fit(self, train: Train, seed: int) -> None:
        """Learns from train, drawing any random numbers from the seed."""

    def score(self, inputs: Histories) -> Array | Ranking:
        """For each row of inputs, a score for each of train's items. Higher is better."""


@dataclass(frozen=True)
class Entry:
    """A way to make a model afresh, and what a study must know of it.

    - `stochastic`: training draws random numbers, so other seeds give other models.
    - `sequential`: it reads the order of events.
    - `concurrent`: several threads may score with it at once.
    - `fixed`: it was trained elsewhere, on the config's own split, and cannot be trained again.
    - `validates`: it may read `train.validation`.
    """

    name: str
    make: Callable[[], Model]
    stochastic: bool = False
    sequential: bool = False
    concurrent: bool = False
    fixed: bool = False
    validates: bool = True


@dataclass(frozen=True)
class _Builtin:
    """A model of ours: its class as `module.Class`, and the library and extra that it needs."""

    path: str
    arguments: Callable[[ModelOptions], tuple[object, ...]] = lambda options: ()
    sequential: bool = False
    library: str | None = None
    extra: str | None = None

    def make(self, options: ModelOptions) -> Model:
        module, name = self.path.split(".")
        kind = getattr(import_module(f"{__package__}.{module}"), name)
        return kind(*self.arguments(options))  # type: ignore[no-any-return]


_BUILTIN = {
    "random": _Builtin("counting.RandomModel"),
    "popularity": _Builtin("counting.Popularity"),
    "recent-popularity": _Builtin("counting.RecentPopularity", lambda o: (o.recent_window,)),
    "repeat-last": _Builtin("counting.RepeatLast", sequential=True),
    "markov": _Builtin("counting.Markov", sequential=True),
    "sar-cosine": _Builtin("counting.Sar", lambda o: ("cosine", o.sar)),
    "sar-jaccard": _Builtin("counting.Sar", lambda o: ("jaccard", o.sar)),
    "als": _Builtin("factors.Als", lambda o: (o.als,), library="implicit", extra="models"),
    "bpr": _Builtin("factors.Bpr", lambda o: (o.bpr,), library="implicit", extra="models"),
    "lightfm": _Builtin("factors.Warp", lambda o: (o.lightfm,), library="lightfm", extra="lightfm"),
    "sasrec": _Builtin("sasrec.Sasrec", lambda o: (o.sasrec,), True, "torch", "sasrec"),
}


NAMES = tuple(_BUILTIN)
DEFAULT = tuple(name for name, model in _BUILTIN.items() if not model.extra)


def builtin(name: str, options: ModelOptions | None = None) -> Entry:
    """The entry of a built-in model. Refuses an unknown name or a missing library."""
    if (model := _BUILTIN.get(name)) is None:
        raise ConfigError(f"There is no model {name!r}. {did_you_mean(name, NAMES)}")
    if not installed(name):
        raise ConfigError(
            f"The model {name} needs the package {model.library}, which is not installed. "
            f'In splitaudit\'s folder, run: pip install ".[{model.extra}]"'
        )
    make = partial(model.make, options or ModelOptions())
    learns = bool(model.extra)  # The others only count.
    return Entry(name, make, learns, model.sequential, concurrent=not learns, validates=learns)


def installed(name: str) -> bool:
    """Whether the library that a built-in model needs is there."""
    library = _BUILTIN[name].library
    return library is None or find_spec(library) is not None


def own_entry(name: str, model: Any) -> Entry:
    """The entry of a user's model: an object, copied for each training, or what makes one."""
    is_model = hasattr(model, "fit") and not isinstance(model, type)
    make = partial(deepcopy, model) if is_model or not callable(model) else model
    sample = model if is_model else make()
    if missing := [m for m in ("fit", "score") if not callable(getattr(sample, m, None))]:
        raise ConfigError(
            f"The model {name!r} has no method {missing[0]}. "
            "A model needs fit(train, seed) and score(inputs)."
        )
    stochastic = getattr(sample, "stochastic", False)
    return Entry(name, make, bool(stochastic), bool(getattr(sample, "sequential", True)))
