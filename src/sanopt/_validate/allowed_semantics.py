"""Ways to evaluate an op that the spec and the hardware allow.

An output element whose class changes from one way to another is outside the promise: it hangs on
the order of a sum, a flushed subnormal, a function's last bits or a complex infinity.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import TypeAlias

import numpy as np
from jaxlib.mlir import ir

from sanopt._runtime.arrays import Array, classes, dtype_of, is_float, is_inexact, limits
from sanopt._validate.kernels import Engines, is_left_to_implementation
from sanopt.passes.ir.attributes import integer_list
from sanopt.passes.ir.edits import users
from sanopt.passes.ir.functions import body
from sanopt.passes.ir.ops import Trait, has, kind_of
from sanopt.passes.ir.types import Value
from sanopt.passes.ir.walk import producer

# How to get an op's results from its operands.
Semantics: TypeAlias = Callable[[ir.Operation, Engines, list[Array]], list[Array]]


def as_specified(op: ir.Operation, kernel: Engines, operands: list[Array]) -> list[Array]:
    return kernel.reference(operands)


def hardware(op: ir.Operation, kernel: Engines, operands: list[Array]) -> list[Array]:
    """The platform's own result wherever the promise allows its class, and else the spec's."""
    exact = kernel.reference(operands)
    if not any(is_inexact(each.dtype) for each in operands):
        return exact
    actual, flushed = kernel.on_platform(operands), exact
    if any(_subnormal(each).any() for each in operands):
        flushed = kernel.reference([_flushed(each) for each in operands])
    found = []
    for at, (specified, observed) in enumerate(zip(exact, actual, strict=True)):
        allowed = (classes(observed) == classes(specified)) | (
            classes(observed) == classes(flushed[at])
        )
        allowed |= _nearly_infinite(specified, observed)
        # Its padding holds initial values, which need not be the identity of such a body.
        allowed |= len(exact) > 1 and any(integer_list(op, "padding"))
        if any(each.dtype.kind == "c" for each in (*operands, specified)):
            allowed |= ~_loses_nan(operands, specified, observed)
            allowed |= kind_of(op.name) == "power" and operands[1] == 0  # 1, as for a real NaN.
        elif not allowed.all() and _combiner(op) and is_float(specified.dtype):
            allowed |= _may_overflow(op, partial(_result_on, kernel, operands, at), operands)
        found.append(np.where(allowed, observed, specified))
    return found


def reordered(op: ir.Operation, kernel: Engines, operands: list[Array], *, up: bool) -> list[Array]:
    """Sums and products as another order of their terms could leave them."""
    results, combiner = kernel.reference(operands), _combiner(op)
    for at, result in enumerate(results):
        if combiner and is_float(result.dtype):
            result_on = partial(_result_on, kernel, operands, at)
            scale = np.abs(result) if combiner == "multiply" else result_on(_term_size)
            error = _last_place(scale)
            moved = (result.astype(float) + (error if up else -error)).astype(result.dtype)
            other = np.array(np.nan if up else 0, result.dtype)
            results[at] = np.where(_may_overflow(op, result_on, operands), other, moved)
    return results


def cancelled(op: ir.Operation, kernel: Engines, operands: list[Array]) -> list[Array]:
    """A sum of three terms or more that lies within its rounding error of zero may be zero."""
    results = kernel.reference(operands)
    for at, result in enumerate(results):
        if _combiner(op) == "add" and is_float(result.dtype):
            result_on = partial(_result_on, kernel, operands, at)
            has_order = result_on(lambda x: (x != 0).astype(x.dtype)) > 2
            # The terms of one sign make up half of the whole, and round to half a place.
            is_noise = np.abs(result) <= _last_place(result_on(_term_size)) / 4
            results[at] = np.where(has_order & is_noise, np.zeros_like(result), result)
    return results


def scaled_last(op: ir.Operation, kernel: Engines, operands: list[Array]) -> list[Array]:
    """An FP8 matmul scales its result and not its operands, so scaling cannot overflow one."""
    results = kernel.reference(operands)
    if kind_of(op.name) in ("multiply", "divide") and _feeds_only_dots(op.result):
        for value, x in zip(op.operands, operands, strict=True):
            if _is_widened_fp8(value):
                return [np.where(np.isfinite(results[0]), results[0], x)]
    return results


def other_integers(op: ir.Operation, kernel: Engines, operands: list[Array]) -> list[Array]:
    """Another integer wherever the spec names none."""
    results = kernel.reference(operands)
    if not is_left_to_implementation(op):
        return results
    (result,), last = results, operands[-1].astype(float)
    is_specified = result == np.trunc(last) if op.name == "stablehlo.convert" else last > 0
    return [np.where(is_specified, result, ~result)]


def alternatives(*, on_xla: bool, on_gpu: bool) -> list[Semantics]:
    found: list[Semantics] = [hardware, cancelled]
    found += [partial(reordered, up=True), partial(reordered, up=False)]
    if not on_xla:  # The reference takes these integers from XLA, so XLA always agrees with it.
        found.append(other_integers)
    if on_gpu:
        found.append(scaled_last)
    return found


def _combiner(op: ir.Operation) -> str | None:
    """`add` or `multiply`, if `op` accumulates terms in an open order."""
    if has(op, Trait.CONTRACTS):
        return "add"
    is_scan = op.name == "chlo.scan" and bool(op.attributes.get("is_associative"))
    if not (has(op, Trait.REDUCES) or is_scan):
        return None
    kinds = {kind_of(each.operation.name) for each in body(op)}
    return next((kind for kind in ("multiply", "add") if kind in kinds), None)


def _may_overflow(
    op: ir.Operation, result_on: Callable[..., Array], operands: list[Array]
) -> Array:
    """Where a partial result overflows in one order, and may cancel in another."""
    if _combiner(op) == "multiply":
        return np.asarray(np.isinf(result_on(_factor_size)))
    floats = [each for each in operands if is_float(each.dtype)]
    has_negative = any((x < 0).any() for x in floats)
    has_positive = any((x > 0).any() for x in floats)
    if has(op, Trait.CONTRACTS):
        return np.asarray(np.isinf(result_on(_term_size)) & has_negative)
    above = result_on(lambda x: _term_size(np.where(x < 0, np.zeros_like(x), x)))
    below = result_on(lambda x: _term_size(np.where(x > 0, np.zeros_like(x), x)))
    return np.asarray(np.isinf(above) & has_negative | np.isinf(below) & has_positive)


def _result_on(
    kernel: Engines, operands: list[Array], position: int, change: Callable[[Array], Array]
) -> Array:
    """One of the op's results, after `change` to each of its float operands."""
    return kernel.reference([change(x) if is_float(x.dtype) else x for x in operands])[position]


def _last_place(size: Array) -> Array:
    return np.asarray(np.where(np.isfinite(size), size, 0).astype(float) * limits(size.dtype).eps)


def _term_size(x: Array) -> Array:
    """`abs(x)`, but 0 for an infinity, so that only an overflow makes the sum of these infinite."""
    return np.where(np.isinf(x), np.zeros_like(x), np.abs(x))


def _factor_size(x: Array) -> Array:
    return np.asarray(np.maximum(np.abs(x), np.ones_like(x)))


def _subnormal(x: Array) -> Array:
    if not is_float(x.dtype):
        return np.zeros((), bool)
    # Narrow formats are computed in f32, and the least f8E8M0FNU is subnormal there.
    working = np.dtype(np.float64 if x.itemsize == 8 else np.float32)
    normal = max(float(limits(each).smallest_normal) for each in (x.dtype, working))
    size = np.abs(x).astype(working)
    return np.asarray((size > 0) & (size < normal))


def _flushed(x: Array) -> Array:
    return np.where(_subnormal(x), x * np.zeros((), x.dtype), x) if is_float(x.dtype) else x


def _loses_nan(operands: list[Array], specified: Array, observed: Array) -> Array:
    """The spec has no formulas for complex ops, but each keeps a NaN that meets no infinity."""
    floats = [each for each in operands if is_inexact(each.dtype)]
    nan, inf = (
        reduce(
            np.logical_or,
            [test(x) if x.shape == specified.shape else test(x).any() for x in floats],
        )
        for test in (np.isnan, np.isinf)
    )
    return np.asarray(nan & ~inf & np.isnan(specified) & np.isfinite(observed))


def _nearly_infinite(one: Array, other: Array) -> Array:
    """Where the two lie within a function's last bits of the threshold of overflow."""
    if not is_float(one.dtype):
        return np.zeros((), bool)
    format = limits(one.dtype)
    threshold = float(format.max) * (1 - 4 * float(format.eps))
    large = np.minimum(np.abs(one), np.abs(other)).astype(float) >= threshold
    return np.asarray(large & (np.signbit(one) == np.signbit(other)))


def _is_widened_fp8(value: Value) -> bool:
    while (op := producer(value)) and has(op, Trait.RESHAPES):
        value = op.operands[0]
    if op is None or kind_of(op.name) != "convert":
        return False
    return dtype_of(op.operands[0].type).name.startswith("float8")


def _feeds_only_dots(value: Value) -> bool:
    return all(
        _feeds_only_dots(op.result) if has(op, Trait.RESHAPES) else has(op, Trait.CONTRACTS)
        for op in users(value)
    )
