"""StableHLO's ops that combine many elements, in NumPy: reductions, windows, scatters and dots."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from jaxlib.mlir import ir

from sanopt._runtime.arrays import Array, Runner, dtype_of, is_float, is_inexact
from sanopt._runtime.elementwise import Combiner, Unsupported, combiner, rounded, widened
from sanopt._runtime.geometry import DotSide, dot_sides, scatter_targets, windows
from sanopt.passes.ir.attributes import (
    conv_numbers,
    enum_case,
    integer,
    integer_list,
    operand_precisions,
)
from sanopt.passes.ir.floats import DTYPE_NAMES, float_format
from sanopt.passes.ir.ops import kind_of
from sanopt.passes.ir.types import shape


def accumulation(op: ir.Operation) -> Runner:
    """`op` as a function of its operands."""
    function = _OPS.get(kind_of(op.name))
    if function is None or not op.name.startswith("stablehlo."):
        raise Unsupported
    bodies = [combiner(op, region) for region in range(len(op.regions))]
    dtypes = [dtype_of(each.type) for each in op.results]

    def run(operands: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            results = function(op, list(operands[: len(op.operands)]), *bodies)
        return list(map(rounded, results, dtypes))

    return run


def contract(operands: Sequence[Array], sides: Sequence[DotSide]) -> Array:
    """`dot_general`, in the dtype of its operands."""
    matrices, free_sizes = [], []
    for x, side in zip(operands, sides, strict=True):
        batch, free, contracted = ([x.shape[axis] for axis in axes] for axes in side)
        matrices.append(x.transpose(side.axes).reshape(prod(batch), prod(free), prod(contracted)))
        free_sizes += free
    return np.asarray(matrices[0] @ matrices[1].mT).reshape([*batch, *free_sizes])


def dot(lhs: Array, rhs: Array, batch: Any, contracted: Any) -> Array:
    """`dot_general`, in f64. `batch` and `contracted` each hold the axes of both sides."""
    sides = map(DotSide.of, (lhs.ndim, rhs.ndim), batch, contracted)
    return contract([widened(lhs), widened(rhs)], list(sides))


def _factors(op: ir.Operation, operands: list[Array]) -> list[Array]:
    """Floats are multiplied in f64, and integers in the type of the result."""
    dtype = dtype_of(op.result.type)
    return [widened(x) if is_inexact(x.dtype) else x.astype(dtype) for x in operands]


def _dot(op: ir.Operation, operands: list[Array]) -> list[Array]:
    for at, format in enumerate(map(float_format, operand_precisions(op))):
        if format and is_float(operands[at].dtype):
            operands[at] = rounded(operands[at], np.dtype(DTYPE_NAMES[format.name]))
    return [contract(_factors(op, operands), dot_sides(op))]


def _reduce(op: ir.Operation, operands: list[Array], combine: Combiner) -> list[Array]:
    """Pairwise, which keeps the rounding error small."""
    count, axes = len(op.results), integer_list(op, "dimensions")
    kept, length = shape(op.results[0]), prod(operands[0].shape[axis] for axis in axes)
    rows = [np.moveaxis(x, axes, range(len(axes))).reshape(length, *kept) for x in operands[:count]]
    inits = [np.broadcast_to(each, kept) for each in operands[count:]]
    while (length := len(rows[0])) > 1:
        even = length - length % 2
        pairs = combine(*(x[:even:2] for x in rows), *(x[1:even:2] for x in rows))
        rows = [
            np.concatenate([pair, rounded(x[even:], pair.dtype)])
            for pair, x in zip(pairs, rows, strict=True)
        ]
    return combine(*inits, *(x[0, ...] for x in rows)) if length else inits


def _reduce_window(op: ir.Operation, operands: list[Array], combine: Combiner) -> list[Array]:
    count, sizes = len(op.results), shape(op.results[0])
    inputs, inits = operands[:count], operands[count:]
    totals = [np.broadcast_to(each, sizes) for each in inits]
    for terms in zip(*map(partial(_taps, op, sizes), inputs, inits), strict=True):
        totals = combine(*totals, *terms)
    return totals


def _convolution(op: ir.Operation, operands: list[Array]) -> list[Array]:
    n, (lhs, rhs) = conv_numbers(op), _factors(op, operands)
    lhs = lhs.transpose(
        n.input_batch_dimension, n.input_feature_dimension, *n.input_spatial_dimensions
    )
    features = n.kernel_input_feature_dimension, n.kernel_output_feature_dimension
    rhs = rhs.transpose(*n.kernel_spatial_dimensions, *features)
    reversal = op.attributes.get("window_reversal")
    rhs = np.flip(
        rhs, tuple(np.flatnonzero(list(ir.DenseBoolArrayAttr(reversal)) if reversal else []))
    )
    by_feature, by_batch = (integer(op, f"{each}_group_count") for each in ("feature", "batch"))
    order = [n.output_batch_dimension, *n.output_spatial_dimensions, n.output_feature_dimension]
    sizes, groups = [shape(op.result)[axis] for axis in order], by_feature * by_batch
    total = np.zeros(sizes, lhs.dtype)
    for offset, tap in zip(np.ndindex(rhs.shape[:-2]), _taps(op, sizes[1:-1], lhs, 0), strict=True):
        grouped = np.stack(np.split(tap, groups, axis=0 if by_batch > 1 else 1))
        product = dot(grouped, np.stack(np.split(rhs[offset], groups, 1)), ([0], [0]), ([2], [1]))
        total += np.moveaxis(product, 0, -2).reshape(sizes)
    return [total.transpose(np.argsort(order))]


def _taps(op: ir.Operation, counts: Sequence[int], x: Array, filler: Any) -> Iterator[Array]:
    """For each place in a window over the last axes of `x`, the element there in every window."""
    spans, first_axis = [], x.ndim - len(counts)
    for axis, (window, count) in enumerate(zip(windows(op), counts, strict=True), first_axis):
        x = window.padded(x, filler, axis, count)
        starts = range(0, window.reach + 1, window.dilation)
        spans.append([slice(at, at + count * window.stride, window.stride) for at in starts])
    leading = [[slice(None)]] * first_axis
    return (x[each] for each in itertools.product(*leading, *spans))


def _scatter(op: ir.Operation, operands: list[Array], combine: Combiner) -> list[Array]:
    count = len(op.results)
    inputs, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    return _update(combine, inputs, scatter_targets(op, indices), updates)


def _select_and_scatter(
    op: ir.Operation, operands: list[Array], select: Combiner, combine: Combiner
) -> list[Array]:
    x, source, init = operands
    places = _taps(op, source.shape, np.arange(x.size).reshape(x.shape), -1)
    best, chosen = np.zeros(source.shape, x.dtype), np.full(source.shape, -1)
    for value, place in zip(_taps(op, source.shape, x, init), places, strict=True):
        wins = (place >= 0) & ((chosen < 0) | ~select(best, value)[0])
        best, chosen = np.where(wins, value, best), np.where(wins, place, chosen)
    return _update(combine, [np.full(x.shape, init)], chosen, [source])


def _update(
    combine: Combiner, inputs: list[Array], targets: Array, updates: list[Array]
) -> list[Array]:
    """Apply each update at its flat position in `targets`, or nowhere if that is -1.

    The updates of one position apply in order: round k takes the k-th update of every position.
    """
    targets, *updates = (each[targets >= 0] for each in (targets, *updates))
    results = [each.flatten() for each in inputs]
    order = np.argsort(targets, kind="stable")
    rounds = np.arange(len(order)) - np.searchsorted(targets[order], targets[order])
    by_round = order[np.argsort(rounds, kind="stable")]
    for chosen in np.split(by_round, np.cumsum(np.bincount(rounds))[:-1]):
        where = targets[chosen]
        combined = combine(*(x[where] for x in results), *(x[chosen] for x in updates))
        for result, values in zip(results, combined, strict=True):
            result[where] = values
    return [each.reshape(inputs[0].shape) for each in results]


def _fft(op: ir.Operation, operands: list[Array]) -> list[Array]:
    lengths = integer_list(op, "fft_length")
    transform = getattr(np.fft, f"{enum_case(op.attributes['fft_type']).lower()}n")
    return [transform(widened(operands[0]), lengths, range(-len(lengths), 0))]


_OPS: dict[str, Callable[..., list[Array]]] = {
    "convolution": _convolution,
    "dot": _dot,
    "dot_general": _dot,
    "fft": _fft,
    "map": lambda op, operands, combine: combine(*operands),
    "reduce": _reduce,
    "reduce_window": _reduce_window,
    "scatter": _scatter,
    "select_and_scatter": _select_and_scatter,
}
