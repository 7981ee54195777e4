"""XLA:GPU's top-k, as a kernel or in shards, departs from the total order that the op asks for."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from jaxlib.mlir import ir

from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.patterns import with_a_wall_after
from sanopt.passes.guards.requests import Guard, Rewrite, is_marked, mark
from sanopt.passes.hazard import Example, Hazard, Rule, Severity
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.floats import format_named
from sanopt.passes.ir.types import Value, element
from sanopt.passes.xla import TOP_K_KERNEL_FLOATS, TOP_K_KERNEL_MIN_ROW, Stage

_OUT_OF_ORDER = FPClass.NAN | FPClass.NEGATIVE_ZERO


def _in_kernel(rows: Node, analysis: Analyses) -> bool:
    is_long = rows.type.shape[-1] >= TOP_K_KERNEL_MIN_ROW
    return is_long and analysis.may_hold(rows, _OUT_OF_ORDER)


def _in_shards(rows: Node, analysis: Analyses) -> bool:
    if not analysis.may_be_partitioned:
        return False
    if not analysis.target.is_since("0.12"):  # The sort that merges the shards compares with `>`.
        return analysis.may_hold(rows, _OUT_OF_ORDER)
    is_padded = rows.type.element == "bf16" and rows.type.shape[-1] % analysis.devices != 0
    return is_padded and analysis.may_hold(rows, FPClass.NAN)


def _rules(may_be_misplaced: Callable[[Node, Analyses], bool]) -> dict[str, Rule]:
    def is_at_risk(rows: Node, analysis: Analyses) -> bool:
        return rows.type.element in TOP_K_KERNEL_FLOATS and may_be_misplaced(rows, analysis)

    def top_k(node: Node, analysis: Analyses) -> Iterator[Guard]:
        rows = node.inputs[0]
        while rows.kind == "guard":
            rows = rows.inputs[0]
        if is_at_risk(rows, analysis) and not is_marked(rows, "keys"):
            yield Rewrite(node, partial(_on_keys, analysis.zero_sign_matters(node)))

    def sort(node: Node, analysis: Analyses) -> Iterator[Guard]:
        """XLA makes a top-k of a sort by one comparison, and a slice."""
        test = node.combined[0]
        is_plain = test.kind == "compare" and all(each.kind == "element" for each in test.inputs)
        if is_plain and is_at_risk(node.inputs[0], analysis) and not is_marked(node, "walled"):
            yield Rewrite(node, with_a_wall_after)

    return {"chlo.top_k": top_k, "sort": sort}


def _on_keys(has_sign: bool, builder: Builder, op: ir.Operation) -> list[Value]:
    """top_k(x) -> decode(top_k(key(x))), where `>` puts the keys in the total order of x

    Integer keys would lose the kernel, so they are floats. Each size moves down by one place, which
    frees the infinity for NaN, and zero takes the least subnormal's. The two least become zero.
    """
    kind = element(op.operands[0])
    format = format_named(str(kind))
    infinity, bits_of = format.bits(math.inf), builder.bits if has_sign else builder.bits_for_test

    def sign_and_size(value: Value) -> tuple[Value, Value]:
        bits = bits_of(value)
        sign = builder.elementwise("and", bits, format.literal(-0.0))
        return sign, builder.elementwise("xor", bits, sign)

    def joined(sign: Value, size: Value) -> Value:
        return builder.bitcast(builder.elementwise("or", sign, size), kind)

    sign, size = sign_and_size(op.operands[0])
    size = builder.elementwise("maximum", builder.elementwise("subtract", size, 1), 1)
    keys = joined(sign, builder.elementwise("minimum", size, infinity))
    # The top-k itself has no mark, since JAX refuses any on one with a symbolic k.
    top = builder.copy(op, mark(ir.OpResult(keys).owner.operation, "keys"))
    sign, key = sign_and_size(top.results[0])
    size = builder.select(builder.compare("NE", key, 1), builder.elementwise("add", key, 1), 0)
    size = builder.select(builder.compare("NE", key, infinity), size, format.bits(math.nan))
    return [joined(sign, size), top.results[1]]


HAZARDS = [
    Hazard(
        family="minmax",
        rewrite="top_k(x) -> XLA:GPU's kernel, which compares with >",
        effect="in a long row, a NaN is lost or displaces numbers, and -0.0 ties with 0.0",
        advice="test for NaN by name, with jnp.isnan(x).any(), or replace it first",
        severity=Severity.MEDIUM,
        stage=Stage.TOP_K,
        example=Example(
            "1 / lax.top_k(x, 1)[0]",
            gives="inf",
            x="where(arange(1024) == 77, 0.0, -0.0).astype(f32)",
        ),
        rules=_rules(_in_kernel),
        platform="gpu",
        mended_in="0.12",
    ),
    Hazard(
        family="minmax",
        rewrite="top_k(x) -> the top of each shard's top, padded with -Inf",
        effect="along a sharded axis, a NaN is lost, or the padding outranks it",
        advice="shard the batch, and not the axis that is ranked",
        severity=Severity.MEDIUM,
        stage=Stage.COLLECTIVES,
        example=Example(
            "jnp.stack([lax.top_k(split_over_two_devices(v).T[:, :13], 1)[0] for v in (x, y)])",
            gives="nan",
            x="f32([[1]] * 9 + [[nan]] + [[1]] * 6)",
            y="bf16([[-nan]] * 16)",
        ),
        rules=_rules(_in_shards),
        platform="gpu",
    ),
]
