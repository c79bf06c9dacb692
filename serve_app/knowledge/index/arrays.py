"""The array operations that the index and the graph share."""

from functools import reduce
from operator import or_
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Keys: TypeAlias = NDArray[np.uint64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Floats: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Every number in each of these ranges, and beside it which range it is from."""
    which = np.arange(len(counts)).repeat(counts)
    return np.arange(len(which)) + (starts - counts.cumsum() + counts).repeat(counts), which


def changes(*columns: NDArray[Any]) -> Mask:
    """Where a run of equal rows starts."""
    starts = np.ones(len(columns[0]), bool)
    starts[1:] = reduce(or_, [column[1:] != column[:-1] for column in columns])
    return starts


def distinct(values: NDArray[Any]) -> NDArray[Any]:
    """As `np.unique`, which is several times as slow on small arrays."""
    values = np.sort(values)
    return values[changes(values)]


def among(values: NDArray[Any], others: NDArray[Any]) -> Mask:
    """As `np.isin`, which takes ten times as long to start on small arrays."""
    others = np.sort(others)
    return others.searchsorted(values) < others.searchsorted(values, "right")


def greatest(groups: Ints, values: Floats, size: int) -> Floats:
    """The greatest value in each group, or 0."""
    result = np.zeros(size, np.float32)
    np.maximum.at(result, groups, values.astype(np.float32, copy=False))
    return result


def top(values: NDArray[Any], count: int) -> Ints:
    """Where the `count` greatest values are, in no order."""
    if len(values) <= count:
        return np.arange(len(values))
    # Selecting values is several times as quick as selecting their places.
    least = np.partition(values, -count)[-count]
    above = np.flatnonzero(values > least)
    return np.concatenate([above, np.flatnonzero(values == least)[: count - len(above)]])
