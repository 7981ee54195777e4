"""A reduction drops its initial value, or takes it once for each device."""

import math
from collections.abc import Iterator
from functools import partial

from jaxlib.mlir import ir

from sanopt.passes.analysis.facts import ANYTHING, WHOLE
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard, HideConstant, Rewrite, is_marked, mark
from sanopt.passes.hazard import Example, Hazard, Severity, hide
from sanopt.passes.ir.attributes import integer_list, integers
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.dynamic_windows import DYNAMIC_WINDOW
from sanopt.passes.ir.edits import end_with
from sanopt.passes.ir.functions import body
from sanopt.passes.ir.types import TypeInfo, Value, element, is_inexact, shape
from sanopt.passes.xla import Stage

_IDEMPOTENT = ("maximum", "minimum", "and", "or")


def starts_from_identity(node: Node) -> bool:
    if is_marked(node, "start_counted") or len(node.inputs) != 2:
        return is_marked(node, "start_counted")
    return node.inputs[1].splat in _identities(node.combiner, node.type)


def _identities(combiner: str, type: TypeInfo) -> tuple[float, ...]:
    low, high = -math.inf, math.inf
    if not type.float_width:
        count = 2 ** int(type.element.lstrip("usi"))
        low = 0 if count == 2 or type.element.startswith("u") else -count // 2
        high = float(low + count - 1)
    all_ones = high if low == 0 else -1
    by_combiner = {"add": 0, "or": 0, "xor": 0, "multiply": 1, "and": all_ones}
    found = (by_combiner | {"maximum": low, "minimum": high}).get(combiner)
    return () if found is None else (found,)


def _initial_value(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if not node.combiner or not node.type.element[:1].isalpha() or starts_from_identity(node):
        return
    is_window = node.kind == "reduce_window"
    if node.combiner in _IDEMPOTENT or (_has_identity(node) and not _pads(node)):
        yield Rewrite(node, partial(_combined_afterwards, node.combiner))
    elif all(extent == 1 for extent in node.reduced_extents):
        if is_window and node.type.shape:  # XLA makes the map itself.
            yield from _mapped(node, analysis)
        else:
            yield Rewrite(node, _as_map)
    elif node.may_have_one_term and node.value and not is_window:
        yield Rewrite(node, _combined_if_alone)


def _has_identity(node: Node) -> bool:
    has_zero = node.type.element != "f8E8M0FNU"
    return node.combiner == "multiply" or (node.combiner == "add" and has_zero)


def _pads(node: Node) -> bool:
    """A window's padding and holes hold the initial value too, so it cannot be taken out."""
    has_holes = max(node.integers("base_dilations"), default=1) > 1
    return has_holes or any(node.integers("padding")) or DYNAMIC_WINDOW in node.op.attributes


def _combined_afterwards(combiner: str, builder: Builder, op: ir.Operation) -> list[Value]:
    """reduce(x, init, f) -> f(reduce(x, the identity, f), init)"""
    terms, start = op.operands
    inner = start
    if combiner not in _IDEMPOTENT:
        floats, others = ("-0.0", "0") if combiner == "add" else ("1.0", "1")
        inner = builder.like(start, floats if is_inexact(start) else others)
    result = mark(builder.copy(op, terms, inner), "start_counted")
    return [builder.elementwise(combiner, result, builder.convert(start, element(result)))]


def _as_map(builder: Builder, op: ir.Operation) -> list[Value]:
    """reduce(x, init, f) over one term -> map(init, x, f), with one map for each result"""
    count, operands = len(op.results), list(op.operands)
    gone = integer_list(op, "dimensions")
    kept = [extent for axis, extent in enumerate(builder.extents(operands[0])) if axis not in gone]
    arguments = [builder.broadcast(start, kept) for start in operands[count:]]
    arguments += [builder.reshape(terms, kept) for terms in operands[:count]]
    # The body may work in a wider type than the operands have.
    arguments = list(map(builder.convert, arguments, map(element, body(op).arguments)))
    return [_map(builder, op, arguments, position) for position in range(count)]


def _combined_if_alone(builder: Builder, op: ir.Operation) -> list[Value]:
    """reduce(x, init, f) -> select(x has one term, f(init, that), that)"""
    terms, start = op.operands
    result = mark(builder.copy(op), "start_counted")
    start = builder.convert(builder.broadcast_like(result, start), element(result))
    count = builder.count(terms, integer_list(op, "dimensions"))
    combined = _map(builder, op, [start, result], 0)
    return [builder.select(builder.compare("EQ", count, 1), combined, result)]


def _map(builder: Builder, op: ir.Operation, arguments: list[Value], position: int) -> Value:
    result = op.results[position]
    axes = {"dimensions": integers(range(len(shape(result))))}
    mapped = builder.create("stablehlo.map", [result.type], arguments, axes, regions=1)
    block = builder.copy_region(op, 0, mapped.regions[0])
    end_with(block, "stablehlo.return", slice(position, position + 1))
    return mapped.result


def _mapped(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """XLA may inline the body of a map, whose ops then meet its operands."""
    if node.combiner == "custom":
        for each in node.floats:
            if analysis.facts[each] & WHOLE:
                yield HideConstant(node, each, WHOLE)
        yield from hide(node.floats, ANYTHING & ~WHOLE, analysis)


HAZARDS = [
    Hazard(
        family="reduce_init",
        rewrite="reduce(x, init) over axes of length 1 -> x",
        effect="the initial value is ignored, even if it is NaN; likewise over pieces or shards",
        advice="start from the op's identity, and combine your value with the result",
        severity=Severity.HIGH,
        stage=Stage.SIMPLIFIER,
        example=Example(
            "lax.reduce(x, i, lax.add, [0])", gives="nan", x="f32([[1, 2]])", i="f32(nan)"
        ),
        rules={"reduce": _initial_value, "reduce_window": _initial_value, "map": _mapped},
        on_integers=True,
    )
]
