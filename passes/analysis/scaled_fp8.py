"""The idiom by which XLA is asked for one FP8 matmul: dequantise, scale, dot, clamp, quantise."""

import math
from functools import partial

from jaxlib.mlir import ir

from sanopt.passes.analysis.node import Node
from sanopt.passes.ir.functions import callee_of, name_of

_SAME_NUMBERS = frozenset({"phi", "reshape", "transpose"})


def is_dequantised(operand: Node) -> bool:
    """Whether `operand` is `convert(x)` for an fp8 `x`, perhaps times or over one number."""
    operand = _source(operand)
    if operand.kind in ("multiply", "divide"):
        pairs = operand.pairs[: 2 if operand.kind == "multiply" else 1]
        return any(_is_widened_fp8(value) and _is_one_number(scale) for value, scale in pairs)
    return _is_widened_fp8(operand)


def is_clamped(operand: Node, limit: float) -> bool:
    """Whether `operand` has just been clamped to within `limit` of zero."""
    node, low, high = _source(operand), -math.inf, math.inf
    number = partial(_number, operand.op if operand.op.name == "func.call" else None)
    if node.kind == "clamp":
        low, high = number(node.inputs[0]), number(node.inputs[2])
    elif node.kind == "minimum":  # As `jnp.clip` writes it.
        for inner, bound in ((_source(x), y) for x, y in node.pairs):
            if inner.kind == "maximum":
                low, high = max(-math.inf, *map(number, inner.inputs)), number(bound)
    return -limit <= low <= high <= limit


def _number(call: ir.Operation | None, node: Node) -> float:
    """NaN unless it is a constant. Calls share a function, so take what this `call` passes."""
    while (node := _source(node)).kind in ("broadcast_in_dim", "convert", "guard"):
        node = node.inputs[0]
    is_of_callee = call and node.op.name == "func.func" and name_of(node.op) == callee_of(call)
    if call and is_of_callee and isinstance(node.value, ir.BlockArgument):
        passed = call.operands[node.value.arg_number]
        return next((_number(None, x) for x in node.inputs if x.value == passed), math.nan)
    return math.nan if node.splat is None else node.splat


def _is_widened_fp8(node: Node) -> bool:
    node = _source(node)
    return node.kind == "convert" and node.inputs[0].type.element.startswith("f8")


def _is_one_number(node: Node) -> bool:
    while node.kind == "broadcast_in_dim":
        node = node.inputs[0]
    return node.type.size == 1 or node.splat is not None


def _source(node: Node) -> Node:
    seen = set()
    while node.kind in _SAME_NUMBERS and len(node.inputs) == 1 and node not in seen:
        seen.add(node)
        node = node.inputs[0]
    return node
