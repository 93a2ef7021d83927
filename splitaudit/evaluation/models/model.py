"""What a model is."""

from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from splitaudit.data.arrays import Array
from splitaudit.evaluation.cases import Histories
from splitaudit.evaluation.rankings import Cells, Order, Ranking, Sparse
from splitaudit.evaluation.train import Train


class Model(Protocol):
    def fit(self, train: Train, seed: int) -> None: ...

    def score(self, inputs: Histories) -> Array | Ranking:
        """For each row of inputs, a score for each of train's items. Higher is better."""


def ahead_of(order: Order, scores: csr_array) -> Sparse:
    """The items that have a score in the matrix, and then the others in the given order."""
    rows = scores.shape[0]
    row = np.repeat(np.arange(rows, dtype=np.uint32), np.diff(scores.indptr))
    return Sparse(rows, order, Cells(row, scores.indices), scores.data)
