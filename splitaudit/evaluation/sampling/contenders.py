"""The models under study, fitted once and asked for their order of a testbed's columns."""

from collections.abc import Sequence
from contextlib import nullcontext
from threading import Lock

import numpy as np

from splitaudit.evaluation.cases import Cases
from splitaudit.evaluation.histories import Histories
from splitaudit.evaluation.models.registry import DEFAULT, Entry, installed
from splitaudit.evaluation.rankings import MISS
from splitaudit.evaluation.sampling.testbed import Testbed
from splitaudit.evaluation.scoring import Fitted
from splitaudit.evaluation.train import Train, histories_of
from splitaudit.log.arrays import Array, positions
from splitaudit.progress import announce

STUDIED = ("als", "bpr", "lightfm", "sar-cosine", "sar-jaccard", "popularity", "random")


def usual_models() -> tuple[str, ...]:
    """Those of the study that are installed, or the default ones if that needs no extra."""
    found = tuple(filter(installed, STUDIED))
    return DEFAULT if set(found) <= set(DEFAULT) else found


class Contenders:
    def __init__(
        self, entries: Sequence[Entry], bed: Testbed, seed: int, validation: Cases | None = None
    ) -> None:
        train = Train.of(histories_of(bed.train), bed.train.dataset, seed, validation)
        self._inputs = train.known(bed.grid.histories(bed.inputs))
        self._numbers = positions(bed.grid.item_keys, train.item_keys)
        self._cold = np.flatnonzero(self._numbers < 0)
        self._seen, self._lock = bed.seen, Lock()
        self._fitted = []
        for entry in entries:
            announce(f"Training {entry.name}")
            self._fitted.append(Fitted.of(entry, train, seed))
        self.unranked = {
            entry.name: np.zeros(len(self._inputs)) for entry in entries if entry.fixed
        }
        """For models given as lists: the share of each user's candidates that has no rank."""

    def rank(self, users: Array) -> list[Array]:
        inputs = self._inputs.take(users)
        return [self._ranks(fitted, users, inputs) for fitted in self._fitted]

    def _ranks(self, fitted: Fitted, users: Array, inputs: Histories) -> Array:
        with nullcontext() if fitted.concurrent else self._lock:
            ranking = fitted.ranking(inputs)
        ranks: Array = ranking.places().take(self._numbers, axis=1)
        if fitted.name in self.unranked:
            wanted = np.tile(self._numbers >= 0, (len(users), 1))
            if self._seen is not None:
                wanted[self._seen[users].nonzero()] = False
            lacking = (wanted & (ranks == MISS)).sum(1)
            self.unranked[fitted.name][users] = lacking / wanted.sum(1).clip(1)
        ranks[:, self._cold] = MISS
        return ranks
