"""Matrix factorisation, by `implicit` and LightFM."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from threadpoolctl import ThreadpoolController, threadpool_limits

from splitaudit.data.arrays import Array
from splitaudit.evaluation.data import Histories, Train
from splitaudit.evaluation.options import FactorOptions

_THREADS = ThreadpoolController()


def _products(users: Array, items: Array) -> Array:
    """The dot product of every user's factors with every item's."""
    with _THREADS.limit(limits=1, user_api="blas"):  # Idle BLAS threads would spin beside ours.
        return np.asarray(users @ items.T)


@dataclass
class Als:
    """Alternating least squares. A user's factors are solved afresh from the input."""

    options: FactorOptions
    confidence: float = 10.0

    def fit(self, train: Train, seed: int) -> None:
        from implicit.cpu.als import AlternatingLeastSquares

        with threadpool_limits(1, "blas"):  # It runs threads of its own.
            self._model = AlternatingLeastSquares(
                factors=self.options.factors,
                alpha=self.confidence,
                iterations=self.options.epochs or 15,
                random_state=seed % 2**32,
            )
            self._model.fit(csr_matrix(train.matrix), show_progress=False)

    def score(self, inputs: Histories) -> Array:
        items = self._model.item_factors
        with threadpool_limits(1, "blas"):
            given = csr_matrix(inputs.matrix(len(items)))
            users = self._model.recalculate_user(np.arange(len(inputs)), given)
        return _products(users, items)


@dataclass
class _Pairwise:
    """A model trained by gradient steps, on one thread, since more would defeat the seed.

    The last factor is a bias, which is 1 for every user. A user who is not in train stands at the
    mean of the input's items.
    """

    options: FactorOptions

    def fit(self, train: Train, seed: int) -> None:
        self._train = train
        self._users, self._items = self._factorise(csr_matrix(train.matrix), seed % 2**32)

    def score(self, inputs: Histories) -> Array:
        rows, given = self._train.rows_of(inputs), inputs.matrix(self._train.items)
        means = (given @ self._items) / np.maximum(given.sum(axis=1), 1)[:, None]
        users = np.where(rows[:, None] < 0, means, self._users[rows]).astype(np.float32)
        users[:, -1] = 1
        return _products(users, self._items)

    def _factorise(self, matrix: csr_matrix, seed: int) -> tuple[Array, Array]:
        """Trains on users × items, and returns the users' factors and the items'."""
        raise NotImplementedError


class Bpr(_Pairwise):
    """Bayesian personalised ranking, by `implicit`."""

    def _factorise(self, matrix: csr_matrix, seed: int) -> tuple[Array, Array]:
        from implicit.cpu.bpr import BayesianPersonalizedRanking

        model = BayesianPersonalizedRanking(
            factors=self.options.factors,
            learning_rate=0.05,
            iterations=self.options.epochs or 100,
            num_threads=1,
            random_state=seed,
        )
        model.fit(matrix, show_progress=False)
        return model.user_factors, model.item_factors


class Warp(_Pairwise):
    """LightFM with the WARP loss, on ids alone."""

    def _factorise(self, matrix: csr_matrix, seed: int) -> tuple[Array, Array]:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "LightFM was compiled without OpenMP")
            from lightfm import LightFM

        model = LightFM(no_components=self.options.factors, loss="warp", random_state=seed)
        model.fit(matrix.tocoo(), epochs=self.options.epochs or 20, num_threads=1)
        users = np.column_stack([model.user_embeddings, model.user_biases])
        return users, np.column_stack([model.item_embeddings, model.item_biases])
