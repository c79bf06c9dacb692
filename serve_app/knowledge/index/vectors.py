"""Embeddings at a byte a dimension, with a bit a dimension to find the near ones quickly."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from serve_app.knowledge.index.arrays import Floats, Ints, Keys, Mask

_BLOCK_ROWS = 4096


@dataclass(frozen=True)
class VectorTable:
    codes: Ints
    scales: Floats
    # Some models put all texts in one corner of the space, so the signs are taken from its middle.
    centre: Floats
    signs: Keys

    @classmethod
    def of(cls, vectors: Floats) -> Self:
        scales = np.maximum(np.abs(vectors).max(axis=1), 1e-9) / 127
        return cls._signed(np.rint(vectors / scales[:, None]).astype(np.int8), scales)

    @classmethod
    def merged(cls, parts: Sequence["VectorTable"], kept: Sequence[Mask]) -> Self:
        pairs = list(zip(parts, kept, strict=True))
        return cls._signed(
            np.concatenate([part.codes[rows] for part, rows in pairs]),
            np.concatenate([part.scales[rows] for part, rows in pairs]),
        )

    @classmethod
    def _signed(cls, codes: Ints, scales: Floats) -> Self:
        sample = slice(None, None, len(codes) // _BLOCK_ROWS + 1)
        centre = (codes[sample] * scales[sample, None]).mean(axis=0)
        blocks = (slice(start, start + _BLOCK_ROWS) for start in range(0, len(codes), _BLOCK_ROWS))
        signs = np.concatenate([_pack(codes[at] * scales[at, None] > centre) for at in blocks])
        return cls(codes, scales, centre, np.ascontiguousarray(signs.T))

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.scales.nbytes + self.signs.nbytes

    def likeness(self, vector: Floats) -> Ints:
        """For every row, a rough measure of its nearness that is never negative."""
        offset = vector - self.centre
        # Where the question is near the centre, its sign is mostly noise.
        telling = np.abs(offset) >= np.partition(np.abs(offset), len(offset) // 2)[len(offset) // 2]
        opposites, masks = _pack(np.stack([offset <= 0, telling]))
        agreeing = np.zeros(len(self.codes), np.int16)
        for signs, opposite, mask in zip(self.signs, opposites, masks, strict=True):
            agreeing += np.bitwise_count((signs ^ opposite) & mask)
        return agreeing

    def cosines(self, vector: Floats, rows: Ints) -> Floats:
        # A matrix product would wake BLAS's threads, which then spin.
        products: Floats = np.einsum("ij,j->i", self.codes[rows].astype(np.float32), vector)
        return products * self.scales[rows]


def _pack(bits: Mask) -> Keys:
    packed = np.zeros((len(bits), -(-bits.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-bits.shape[1] // 8)] = np.packbits(bits, axis=1)
    return packed.view(np.uint64)
