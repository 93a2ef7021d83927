"""SASRec (Kang and McAuley, 2018), trained with a full softmax."""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from splitaudit.data.arrays import Array
from splitaudit.errors import ConfigError
from splitaudit.evaluation.data import Histories, Train
from splitaudit.evaluation.options import SasrecOptions
from splitaudit.evaluation.scoring import Fitted, ndcg_by_user
from splitaudit.progress import announce

MOST_LOGITS = 2**26
EPOCHS_WITHOUT_VALIDATION = 30


@dataclass
class Sasrec:
    """Predicts the next item with a transformer over the input's newest events."""

    options: SasrecOptions

    def fit(self, train: Train, seed: int) -> None:
        self._device = _device(self.options.device)
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            torch.manual_seed(seed % 2**63)
            self._network = Transformer(train.items, self.options).to(self._device)
            self._train(train)

    @torch.no_grad()
    def score(self, inputs: Histories) -> Array:
        """Scores the items from each input's last state. Without an input, all score alike."""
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
        """Trains until NDCG on the validation stops rising, and keeps the best weights."""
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
            if (ndcg := ndcg_by_user(validation, ranks, 10).mean()) > best:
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
        """The summed cross-entropy. Logits too large to keep are computed in pieces, twice."""

        def loss(states: Tensor, following: Tensor) -> Tensor:
            return cross_entropy(self._network.scores(states), following, reduction="sum")

        size = max(MOST_LOGITS // self._network.items.num_embeddings, 1)
        if len(states) <= size:
            return loss(states, following)
        pieces = zip(torch.split(states, size), torch.split(following, size), strict=True)
        return torch.stack([checkpoint(loss, *p, use_reentrant=False) for p in pieces]).sum()


class Packed(NamedTuple):
    """A batch of sequences, laid end to end without padding.

    `cell` is each position's place in a grid of `rows` by `length`, padded on the right.
    """

    item: Tensor
    position: Tensor
    cell: Tensor
    rows: int
    length: int

    @staticmethod
    def of(histories: Histories, device: torch.device) -> "Packed":
        item, row = torch.tensor(histories.item).long(), torch.tensor(histories.row).long()
        position = torch.arange(len(item)) - torch.tensor(histories.bounds)[row]
        length = int(histories.lengths.max())
        columns = torch.stack([item, position, row * length + position]).to(device)
        return Packed(columns[0], columns[1], columns[2], len(histories), length)


class Block(nn.Module):
    """One transformer layer: causal self-attention, then a feed-forward network."""

    def __init__(self, options: SasrecOptions) -> None:
        super().__init__()
        width, self.heads, self.rate = options.width, options.heads, options.dropout
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.combine = nn.Sequential(nn.Linear(width, width), nn.Dropout(self.rate))
        self.feed = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, width),
            nn.ReLU(),
            nn.Dropout(self.rate),
            nn.Linear(width, width),
            nn.Dropout(self.rate),
        )

    def forward(self, states: Tensor, packed: Packed) -> Tensor:
        states = states + self.combine(self._attend(self.project(states), packed))
        return states + self.feed(states)  # type: ignore[no-any-return]

    def _attend(self, projected: Tensor, packed: Packed) -> Tensor:
        """Causal attention in each sequence. Padding comes last, so the mask hides it too."""
        rows, length = packed.rows, packed.length
        grid = projected.new_zeros(rows * length, projected.shape[1])
        grid = grid.index_copy(0, packed.cell, projected)
        query, key, value = grid.view(rows, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return attended.transpose(1, 2).reshape(rows * length, -1).index_select(0, packed.cell)


class Transformer(nn.Module):
    """The network, whose item embeddings also score the next item."""

    def __init__(self, items: int, options: SasrecOptions) -> None:
        super().__init__()
        self.items = nn.Embedding(items, options.width)
        self.positions = nn.Embedding(options.length, options.width)
        self.dropout = nn.Dropout(options.dropout)
        self.blocks = nn.ModuleList(Block(options) for _ in range(options.blocks))
        self.norm = nn.LayerNorm(options.width)
        for module in self.modules():
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def forward(self, packed: Packed) -> Tensor:
        """The state after each position."""
        states = self.items(packed.item) * self.items.embedding_dim**0.5
        states = self.dropout(states + self.positions(packed.position))
        for block in self.blocks:
            states = block(states, packed)
        return self.norm(states)  # type: ignore[no-any-return]

    def scores(self, states: Tensor) -> Tensor:
        return states @ self.items.weight.T


def _device(wanted: str) -> torch.device:
    if wanted == "cuda" and not torch.cuda.is_available():
        raise ConfigError("models.sasrec.device is cuda, but PyTorch finds no GPU. Use auto.")
    return torch.device("cuda" if wanted != "cpu" and torch.cuda.is_available() else "cpu")
