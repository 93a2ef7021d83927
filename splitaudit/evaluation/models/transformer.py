"""SASRec's network. All but the attention works on real positions alone, laid end to end."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from splitaudit.evaluation.histories import Histories
from splitaudit.evaluation.options import SasrecOptions


class Packed(NamedTuple):
    """`cell` is each position's place in a grid of `rows` by `length`, padded on the right."""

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
        """Padding follows every real position, so the causal mask hides it too."""
        rows, length = packed.rows, packed.length
        grid = projected.new_zeros(rows * length, projected.shape[1])
        grid = grid.index_copy(0, packed.cell, projected)
        query, key, value = grid.view(rows, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
        mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return mixed.transpose(1, 2).reshape(rows * length, -1).index_select(0, packed.cell)


class Transformer(nn.Module):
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
