"""SASRec (Kang and McAuley, 2018), trained with a full softmax."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from splitaudit.errors import ConfigError
from splitaudit.evaluation.histories import Histories
from splitaudit.evaluation.metrics import mean_ndcg
from splitaudit.evaluation.models.transformer import Packed, Transformer
from splitaudit.evaluation.options import SasrecOptions
from splitaudit.evaluation.scoring import Fitted
from splitaudit.evaluation.train import Train
from splitaudit.log.arrays import Array
from splitaudit.progress import announce

MOST_LOGITS = 2**26
EPOCHS_WITHOUT_VALIDATION = 30


@dataclass
class Sasrec:
    options: SasrecOptions

    def fit(self, train: Train, seed: int) -> None:
        self._device = _device(self.options.device)
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            torch.manual_seed(seed % 2**63)
            self._network = Transformer(train.items, self.options).to(self._device)
            self._train(train)

    @torch.no_grad()
    def score(self, inputs: Histories) -> Array:
        """A row without an input scores every item alike."""
        inputs, network = inputs.newest(self.options.length), self._network.eval()
        states = torch.zeros(len(inputs), self.options.width, device=self._device)
        # Rows of like length share a batch, which leaves the attention little padding.
        rows = np.argsort(inputs.lengths, kind="stable")[np.count_nonzero(inputs.lengths == 0) :]
        for start in range(0, len(rows), 2 * self.options.batch):
            own = rows[start : start + 2 * self.options.batch]
            batch = inputs.take(own)
            states[own] = network(Packed.of(batch, self._device))[batch.bounds[1:] - 1]
        return network.scores(states).cpu().numpy()

    def _train(self, train: Train) -> None:
        options, validation = self.options, train.validation
        sequences = train.histories.newest(options.length + 1)
        sequences = sequences.take(np.flatnonzero(sequences.lengths > 1))
        optimiser = torch.optim.Adam(self._network.parameters(), options.learning_rate, fused=True)
        epochs = options.epochs if validation else min(options.epochs, EPOCHS_WITHOUT_VALIDATION)
        best, best_epoch, weights = -1.0, 0, self._network.state_dict()
        for epoch in range(1, epochs + 1):
            announce(f"Training sasrec: epoch {epoch}")
            self._epoch(sequences, optimiser)
            if not validation:
                continue
            ranks = Fitted("sasrec", self, train).rank(validation, validation.rarely_repeat).ranks
            if (ndcg := mean_ndcg(validation, ranks, 10)) > best:
                best, best_epoch, weights = ndcg, epoch, deepcopy(self._network.state_dict())
            elif epoch - best_epoch >= options.patience:
                break
        self._network.load_state_dict(weights)

    def _epoch(self, sequences: Histories, optimiser: torch.optim.Optimizer) -> None:
        self._network.train()
        order = torch.randperm(len(sequences)).numpy()
        for start in range(0, len(order), self.options.batch):
            batch = sequences.take(order[start : start + self.options.batch])
            given = batch.age > 0
            following = torch.tensor(batch.item[np.flatnonzero(given) + 1]).long().to(self._device)
            optimiser.zero_grad()
            states = self._network(Packed.of(batch.where(given), self._device))
            torch.autograd.backward(self._loss(states, following) / len(following))
            optimiser.step()

    def _loss(self, states: Tensor, following: Tensor) -> Tensor:
        """Summed over positions. Logits too large to keep are computed in pieces, twice."""

        def loss(states: Tensor, following: Tensor) -> Tensor:
            return cross_entropy(self._network.scores(states), following, reduction="sum")

        size = max(MOST_LOGITS // self._network.items.num_embeddings, 1)
        if len(states) <= size:
            return loss(states, following)
        pieces = zip(torch.split(states, size), torch.split(following, size), strict=True)
        return torch.stack([checkpoint(loss, *p, use_reentrant=False) for p in pieces]).sum()


def _device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise ConfigError("models.sasrec.device is cuda, but PyTorch finds no GPU. Use auto.")
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")
