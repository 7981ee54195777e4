"""StableHLO's elementwise ops in NumPy, and with them an op's body applied to whole arrays.

This shares no code with XLA, and is hundreds of times as fast as the reference interpreter.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from jaxlib.mlir import ir

from sanopt._runtime.arrays import Array, ArrayFunction, DType, dtype_of, is_float, is_inexact
from sanopt._runtime.interpreter import Interpreter
from sanopt.passes.ir.attributes import direction, is_total_order
from sanopt.passes.ir.functions import body, outline_op
from sanopt.passes.ir.ops import Trait, has, kind_of
from sanopt.passes.ir.types import Value
from sanopt.passes.ir.walk import producer

Combiner: TypeAlias = Callable[..., list[Array]]
_Table: TypeAlias = dict[str, ArrayFunction]


class Unsupported(Exception):
    """NumPy has no version of this op here."""


def _maximum(a: Array, b: Array) -> Array:
    return np.where((a == b) & np.signbit(a), b, np.where(a == b, a, np.maximum(a, b)))


def _minimum(a: Array, b: Array) -> Array:
    return -_maximum(-a, -b)


def _complex(real: Array, imag: Array) -> Array:
    return np.stack(np.broadcast_arrays(real, imag), -1).view(complex)[..., 0]


_ON_ANY_TYPE: _Table = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "negate": np.negative,
    "abs": np.abs,
    "select": np.where,
    "convert": np.asarray,
}
ON_INTEGERS: _Table = _ON_ANY_TYPE | {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "maximum": np.maximum,
    "minimum": np.minimum,
}
_ON_COMPLEX: _Table = _ON_ANY_TYPE | {
    "divide": np.divide,
    "power": np.float_power,  # `np.power` takes a root for 0.5, which is NaN at -Inf.
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "exp2": np.exp2,
    "log": np.log,
    "log_plus_one": np.log1p,
    "log2": np.log2,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "sine": np.sin,
    "cosine": np.cos,
    "tan": np.tan,
    "tanh": np.tanh,
    "real": np.real,
    "imag": np.imag,
}
_ON_FLOATS: _Table = _ON_COMPLEX | {
    "maximum": _maximum,
    "minimum": _minimum,
    "clamp": lambda low, x, high: _minimum(_maximum(x, low), high),
    "sign": lambda x: np.where(x == 0, x, np.sign(x)),
    "remainder": np.fmod,
    "atan2": np.arctan2,
    "cbrt": np.cbrt,
    "fma": lambda a, b, c: a * b + c,
    "ceil": np.ceil,
    "floor": np.floor,
    "round_nearest_even": np.rint,
    "round_nearest_afz": lambda x: np.copysign(np.trunc(np.abs(x)) + (np.abs(x) % 1 >= 0.5), x),
    "is_finite": np.isfinite,
    "complex": _complex,
}


def elementwise(op: ir.Operation) -> Callable[..., Array]:
    """`op` as a function of arrays of any shape. Floats are computed in f64, then rounded."""
    kind = kind_of(op.name)
    if has(op, Trait.IDENTITY) and len(op.results) == 1:
        return np.asarray
    if kind not in {*_ON_FLOATS, *ON_INTEGERS, "compare", "bitcast_convert"}:
        raise Unsupported
    source, result = dtype_of(op.operands[-1].type), dtype_of(op.result.type)
    if kind == "bitcast_convert":
        if source.itemsize != result.itemsize or not source.itemsize == _bytes(op.result) > 0:
            raise Unsupported
        return lambda x: np.asarray(x).view(result)
    function: ArrayFunction
    if kind == "compare":
        function = partial(_compare, comparison(op), is_total_order(op))
    elif kind == "convert" and is_inexact(source) and "int" in result.name:
        raise Unsupported  # The spec leaves NaN as an integer to the implementation.
    elif kind in (table := _table(source)):
        function = table[kind]
    else:
        raise Unsupported

    def apply(*operands: Array) -> Array:
        with np.errstate(all="ignore"):
            return rounded(function(*map(widened, operands)), result)

    return apply


def comparison(compare: ir.Operation) -> ArrayFunction:
    """The operator of a `compare`, such as `operator.lt`."""
    function: ArrayFunction = getattr(operator, direction(compare).lower())
    return function


def combiner(op: ir.Operation, region: int = -1) -> Combiner:
    """The body of `op`, which is written for scalars, as a function of arrays."""
    block = body(op, region)
    *ops, end = (each.operation for each in block)
    steps = [(each, elementwise(each)) for each in ops if kind_of(each.name) != "constant"]
    computed = {*block.arguments, *(each.result for each, _ in steps)}
    used = {value for each in (*ops, end) for value in each.operands}
    constants = {value: _constant(value) for value in used - computed}

    def apply(*operands: Array) -> list[Array]:
        pairs = zip(block.arguments, operands, strict=True)
        scope = constants | {value: rounded(x, dtype_of(value.type)) for value, x in pairs}
        for each, function in steps:
            scope[each.result] = function(*(scope[value] for value in each.operands))
        return [np.broadcast_to(scope[value], np.shape(operands[-1])) for value in end.operands]

    return apply


def widened(x: Array) -> Array:
    if not is_inexact(x.dtype):
        return x
    with np.errstate(invalid="ignore"):  # Signalling NaNs.
        return x.astype(complex if x.dtype.kind == "c" else float)


def rounded(x: Any, dtype: DType) -> Array:
    if np.iscomplexobj(x) and dtype.kind not in "cb":
        x = x.real
    with np.errstate(all="ignore"):
        return np.asarray(x).astype(dtype, copy=False)


def fold(combine: Combiner, terms: Sequence[Array]) -> Array:
    """Combine one array with the next, from the first to the last."""
    total, *rest = terms
    for term in rest:
        (total,) = combine(total, term)
    return total


def _table(dtype: DType) -> _Table:
    return _ON_COMPLEX if dtype.kind == "c" else _ON_FLOATS if is_float(dtype) else ON_INTEGERS


def _compare(test: ArrayFunction, total_order: bool, *operands: Array) -> Any:
    return test(*map(in_total_order, operands) if total_order else operands)


def in_total_order(x: Array) -> Array:
    """Integers that rank as the f64 `x` does. As plain bits, negative floats run the wrong way."""
    bits = x.view(np.int64)
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


def _bytes(value: Value) -> int:
    """The size of an element, or 0 if it is complex or less than a byte."""
    return int(getattr(ir.RankedTensorType(value.type).element_type, "width", 0)) // 8


def _constant(value: Value) -> Array:
    op = producer(value)
    if op is None or kind_of(op.name) != "constant":
        raise Unsupported
    return Interpreter(outline_op(op, {}))()[0]
