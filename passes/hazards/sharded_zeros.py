"""The partitioner and the collectives move data by adding zeros to it, which loses a -0.0."""

import math
from collections.abc import Iterator
from functools import partial

from jaxlib.mlir import ir

from sanopt.passes.analysis.facts import LOOP_STATE
from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard, Rewrite, is_marked, mark
from sanopt.passes.guards.sharding import whole_along
from sanopt.passes.hazard import Example, Hazard, Severity
from sanopt.passes.hazards.signed_zeros import AVOID_ZERO_DIVISORS, negative_if_all_are
from sanopt.passes.ir.attributes import attributes_of, scatter_numbers
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.ops import COLLECTIVE_REDUCTIONS, Trait, kinds_with
from sanopt.passes.ir.types import Value, element, is_inexact, shape, with_element
from sanopt.passes.xla import Stage

_READS = kinds_with(Trait.SLICES)


def _may_lose_zero_sign(node: Node, analysis: Analyses) -> bool:
    return (
        node.type.float_width >= 8
        and analysis.zero_sign_matters(node)
        and any(analysis.may_hold(each, FPClass.NEGATIVE_ZERO) for each in node.floats)
    )


def _moved_across_shards(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if analysis.may_be_partitioned and _may_lose_zero_sign(node, analysis):
        reads_state = node.kind in _READS and bool(analysis.facts[node.inputs[0]] & LOOP_STATE)
        yield Rewrite(node, partial(_moved_as_bits, reads_state, analysis.devices_sharing(node)))


def _unit_axis_replicated(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """Only one device holds a sharded axis of length 1, until an op needs it on all."""
    if 1 in node.inputs[0].type.shape:
        yield from _moved_across_shards(node, analysis)


def _moved_as_bits(
    reads_state: bool, devices: int, builder: Builder, op: ir.Operation
) -> list[Value]:
    """slice(x) -> float(slice(bits(x)))"""
    floats = [*dict.fromkeys(filter(is_inexact, op.operands))]

    def move(*bits: Value) -> Value:
        replaced = dict(zip(floats, bits, strict=True))
        operands = [replaced.get(x, x) for x in op.operands]
        result = with_element(op.result, element(bits[0]))
        moved: Value = builder.create(op.name, [result], operands, attributes_of(op)).result
        # Some devices would hold none of a shorter axis, and add their zeros when it is gathered.
        if devices > 1:
            short = [axis for axis, extent in enumerate(shape(moved)) if extent < devices]
            moved = whole_along(builder, moved, short)
        # Fused with an update of that state, it would convert it all on each trip.
        return builder.elementwise("optimization_barrier", moved) if reads_state else moved

    return [builder.move_as_bits(move, *floats)]


def _updated_across_shards(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """Only the update is guarded where that will do, so that a loop still writes in place."""
    if not analysis.may_be_partitioned or node.value is None:
        return
    whole, update = node.inputs[0], node.inputs[-1 if node.kind == "scatter" else 1]
    if _unit_axes(update) and not is_marked(node, "unit_axes_gathered"):
        if update.type.is_static and _may_lose_zero_sign(node, analysis):
            yield Rewrite(node, _with_new_unit_axes)
    elif _index_count(node) > 1 and analysis.may_hold(whole, FPClass.NEGATIVE_ZERO):
        yield from _summed_across_devices(node, analysis)


def _unit_axes(update: Node) -> set[int]:
    """Those that may be sharded. One that a broadcast adds for this op alone is not."""
    axes = {axis for axis, extent in enumerate(update.type.shape) if extent == 1}
    is_own = update.kind == "broadcast_in_dim" and len(update.users) == 1
    return axes & set(update.integers("broadcast_dimensions")) if is_own else axes


def _index_count(update: Node) -> float:
    if update.kind != "scatter":
        return 1
    shape, vector = update.inputs[1].type.shape, scatter_numbers(update.op).index_vector_dim
    return math.prod(extent for axis, extent in enumerate(shape) if axis != vector)


def _with_new_unit_axes(builder: Builder, op: ir.Operation) -> list[Value]:
    """update(x, u) -> update(x, expand_dims(float(squeeze(bits(u)))))"""
    operands = list(op.operands)
    position = -1 if op.regions else 1
    update = operands[position]
    kept = {axis: extent for axis, extent in enumerate(shape(update)) if extent != 1}
    squeezed = builder.move_as_bits(lambda bits: builder.reshape(bits, [*kept.values()]), update)
    operands[position] = builder.broadcast_like(update, squeezed, kept)
    return [mark(builder.copy(op, *operands), "unit_axes_gathered")]


def _summed_across_devices(node: Node, analysis: Analyses) -> Iterator[Guard]:
    is_sum = node.combiner == "add" and not is_marked(node, "zeros_counted")
    if is_sum and not node.type.is_complex and _may_lose_zero_sign(node, analysis):
        yield Rewrite(node, negative_if_all_are)


HAZARDS = [
    Hazard(
        family="zero_to_inf",
        rewrite="psum(x) -> 0 + psum(x)",
        effect="-0.0 becomes 0.0; likewise in a slice or a pad of a sharded array",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.COLLECTIVES,
        example=Example(
            "1 / on_two_devices(lambda x: lax.psum(x, 'devices'))(x)",
            gives="-inf",
            x="f32([-0.0, -0.0])",
        ),
        rules={
            **dict.fromkeys(COLLECTIVE_REDUCTIONS, _summed_across_devices),
            **dict.fromkeys(kinds_with(Trait.SLICES | Trait.ASSEMBLES), _moved_across_shards),
            **dict.fromkeys(["reshape", "broadcast_in_dim"], _unit_axis_replicated),
            **dict.fromkeys(["dynamic_update_slice", "scatter"], _updated_across_shards),
        },
    ),
]
