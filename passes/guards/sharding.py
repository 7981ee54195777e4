"""The guard against the partitioner: a sharding constraint, for Shardy or the older GSPMD."""

from collections.abc import Collection, Container, Iterator, Sequence
from functools import partial

from jaxlib.mlir import ir

from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard, Rewrite, is_marked, mark
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.functions import enclosing_module, uses_shardy
from sanopt.passes.ir.types import Value, is_inexact, shape


def keep_whole(
    node: Node,
    analysis: Analyses,
    operands: Sequence[Collection[int]],
    *,
    results: Collection[int] = (),
    marker: str = "kept_whole",
) -> Iterator[Guard]:
    """Keep some axes of each leading operand, and of the results, from being sharded."""
    if any(operands) and analysis.devices_sharing(node) > 1 and not is_marked(node, marker):
        has_sign = analysis.zero_sign_matters(node)
        yield Rewrite(node, partial(_constrained, operands, results, marker, has_sign))


def _constrained(
    operands: Sequence[Collection[int]],
    results: Collection[int],
    marker: str,
    has_sign: bool,
    builder: Builder,
    op: ir.Operation,
) -> list[Value]:
    def whole(value: Value, axes: Collection[int]) -> Value:
        if has_sign and is_inexact(value) and any(shape(value)[axis] == 1 for axis in axes):
            # One device holds it, and the others would add their zeros to a -0.0.
            return builder.move_as_bits(lambda bits: whole_along(builder, bits, axes), value)
        return whole_along(builder, value, axes) if axes else value

    mark(copy := builder.copy(op, *map(whole, op.operands, operands)), marker)
    return [whole(each, results) for each in copy.results]


def whole_along(builder: Builder, value: Value, axes: Container[int]) -> Value:
    """Keep `axes` from being sharded, and leave the others to the partitioner."""
    is_open = [axis not in axes for axis in range(len(shape(value)))]
    module = enclosing_module(builder.point.block.owner.operation)
    if uses_shardy(module):
        each = ", ".join("{?}" if free else "{}" for free in is_open)
        sharding = {"sharding": ir.Attribute.parse(f"#sdy.sharding<mesh<[]>, [{each}]>")}
        return builder.create("sdy.sharding_constraint", [value.type], [value], sharding).result
    free = [axis for axis, each in enumerate(is_open) if each]
    for_gspmd = {"call_target_name": "Sharding", "mhlo.sharding": "{replicated}"}
    for_gspmd["backend_config"] = f"unspecified_dims={free}"
    attributes = {name: ir.StringAttr.get(text) for name, text in for_gspmd.items()}
    return builder.op("custom_call", value.type, value, **attributes)
