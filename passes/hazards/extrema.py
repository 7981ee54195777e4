"""Libraries take over max and min, and follow C's `fmax`, which prefers a number to a NaN."""

import math
from collections.abc import Iterator
from functools import partial

from jaxlib.mlir import ir

from sanopt.passes.analysis.facts import BIASED_MATMUL, MATMUL, ZERO, made_by
from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.analysis.softmax import is_nan_anyway
from sanopt.passes.guards.patterns import one_sided_clamp, with_a_wall_after
from sanopt.passes.guards.requests import Guard, Rewrite, is_marked, mark
from sanopt.passes.hazard import Example, Hazard, Severity, hide
from sanopt.passes.hazards.initial_values import starts_from_identity
from sanopt.passes.hazards.signed_zeros import AVOID_ZERO_DIVISORS, meets_both_zeros
from sanopt.passes.ir.attributes import attributes_of, direction, integer_list, is_total_order
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.ops import Trait, kind_of, kinds_with
from sanopt.passes.ir.types import Value, is_inexact, tensor_type, with_element
from sanopt.passes.xla import YNN_MIN_ELEMENTS, Stage

# Besides, `fmax` may return either zero, where the spec has -0.0 below 0.0.
_MISHANDLED = FPClass.NAN | FPClass.NEGATIVE_ZERO
_EXTREMUM = made_by("maximum", "minimum")


def _is_real(node: Node) -> bool:
    return node.type.float_width >= 8 and not node.type.is_complex


def _is_large(node: Node) -> bool:
    return max(node.type.size, node.inputs[0].type.size) >= YNN_MIN_ELEMENTS


def _large_reduction(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if not _is_large(node):
        return
    if not _is_along_rows(node, analysis):
        yield from _by_integers(node, analysis)
    elif not is_marked(node, "nan_restored") and _may_lose_nan(node, analysis):
        yield Rewrite(node, _with_nan_restored)
    if node.combiner == "custom":  # A longer body may still be simplified to a max.
        yield from hide(node.combined, _EXTREMUM, analysis)


def _zeros_in_reduction(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """XLA may take a max from an argmax of the same tensor, which picks the first zero."""
    if node.combiner not in ("maximum", "minimum") or not meets_both_zeros(node, analysis):
        return
    if _is_large(node) or node.inputs[0].type in analysis.variadic_operands:
        yield from _by_integers(node, analysis)


def _zeros_in_scatter(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """XLA:GPU skips its atomic max if the old value compares equal."""
    if analysis.target.platform != "cpu" and meets_both_zeros(node, analysis):
        yield from _by_integers(node, analysis)


def _zeros_in_extremum(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if _is_large(node) and meets_both_zeros(node, analysis):
        yield from _as_clamp(node, analysis)


def _zeros_in_sort(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """XLA makes a top-k of a sort and a slice, and that ranks 0.0 above -0.0."""
    test = node.combined[0]
    compares_keys = test.kind == "compare" and all(x.kind == "element" for x in test.inputs)
    is_plain = compares_keys and direction(test.op) == "GT" and not is_total_order(test.op)
    if is_plain and not is_marked(node, "walled"):
        yield Rewrite(node, with_a_wall_after)


def _is_along_rows(node: Node, analysis: Analyses) -> bool:
    """Whether this is an f32 max over the last axis, where a sum beside it beats integers."""
    terms = node.inputs[0].type
    return (
        node.kind == "reduce"
        and node.combiner in ("maximum", "minimum")
        and terms.element == node.type.element == "f32"
        and terms.is_static
        and len(terms.shape) - 1 in node.integers("dimensions")
        and node.inputs[1].splat in (math.inf, -math.inf)
        and not analysis.may_be_partitioned
        and not analysis.zero_sign_matters(node)
    )


def _may_lose_nan(node: Node, analysis: Analyses) -> bool:
    return analysis.may_hold(node.inputs[0], FPClass.NAN) and not is_nan_anyway(node)


def _with_nan_restored(builder: Builder, op: ir.Operation) -> list[Value]:
    """max(x) -> select(isnan(s), s, max(x)), where s = sum(abs(x))"""
    magnitudes = builder.elementwise("abs", op.operands[0])
    total = builder.reduce("add", magnitudes, "0.0", integer_list(op, "dimensions"))
    best = mark(builder.copy(op), "nan_restored")
    return [builder.select(builder.is_nan(total), total, best)]


def _across_devices(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if node.kind not in ("reduce", "scatter") or analysis.may_be_partitioned:
        yield from _by_integers(node, analysis)


def _by_integers(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if node.combiner not in ("maximum", "minimum") or not _is_real(node):
        return
    if not any(analysis.may_hold(each, _MISHANDLED) for each in node.floats):
        return
    if not is_nan_anyway(node) or analysis.zero_sign_matters(node):
        is_counted, has_sign = starts_from_identity(node), analysis.zero_sign_matters(node)
        yield Rewrite(node, partial(_on_ordered_bits, node.combiner, is_counted, has_sign))


def _on_ordered_bits(
    combiner: str, is_counted: bool, has_sign: bool, builder: Builder, op: ir.Operation
) -> list[Value]:
    """max(x) -> float(max(bits(x))), where the bits sort as the floats do and NaN wins"""
    element = ir.FloatType(tensor_type(op.results[0]).element_type)
    width = max(element.width, 32)  # Collectives have no 16-bit integers.
    wide = ir.F64Type.get() if width == 64 else ir.F32Type.get()
    integer = ir.IntegerType.get_signless(width)
    largest = (1 << width - 1) - 1

    def flip_negatives(bits: Value) -> Value:
        negative = builder.compare("LT", bits, 0)
        flipped = builder.elementwise("xor", bits, largest)
        return builder.select(negative, flipped, bits)

    def key(value: Value) -> Value:
        value = builder.convert(value, wide)
        bits = flip_negatives(builder.bits(value) if has_sign else builder.bits_for_test(value))
        winner = builder.like(bits, largest if combiner == "maximum" else ~largest)
        return builder.select(builder.is_nan(value), winner, bits)

    results = [with_element(each, integer) for each in op.results]
    keys = [key(each) if is_inexact(each) else each for each in op.operands]
    best = builder.create(op.name, results, keys, attributes_of(op), regions=1)
    if is_counted:
        mark(best, "start_counted")
    builder.fill_body(best.regions[0], combiner, integer)
    floats = (builder.bitcast(flip_negatives(each), wide) for each in best.results)
    return [builder.convert(each, element) for each in floats]


def _large_extremum(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if node.type.size >= YNN_MIN_ELEMENTS:
        yield from _as_clamp(node, analysis)


def _activation(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if any(
        analysis.facts[x] & (MATMUL | BIASED_MATMUL) and analysis.facts[zero] & ZERO
        for x, zero in node.pairs
    ):
        yield from _as_clamp(node, analysis)


def _as_clamp(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if (
        kind_of(node.op.name) in ("maximum", "minimum")
        and _is_real(node)
        and node.type.float_width >= 16
        and analysis.may_hold(node, _MISHANDLED)
    ):
        yield Rewrite(node, one_sided_clamp, final=True)


_ADVICE = "test for NaN by name, with jnp.isnan(x).any(); use jnp.nanmax to ignore it"

HAZARDS = [
    Hazard(
        family="minmax",
        rewrite="reduce(x, max) -> YNNPACK's max",
        effect="a NaN in a large tensor is ignored; likewise in max-pooling",
        advice=_ADVICE,
        severity=Severity.HIGH,
        stage=Stage.YNNPACK,
        example=Example(
            "x.max()",
            gives="nan",
            x="where(arange(8192) == 77, nan, 1).astype(f32)",
        ),
        rules=dict.fromkeys(["reduce", "reduce_window"], _large_reduction),
        platform="cpu",
        mended_in="0.12",
    ),
    Hazard(
        family="minmax",
        rewrite="all_reduce(x, max) -> a collective library's max",
        effect="a NaN on one device is ignored; likewise in a sharded max or segment_max",
        advice=_ADVICE,
        severity=Severity.HIGH,
        stage=Stage.COLLECTIVES,
        example=Example(
            "on_two_devices(lambda x: lax.pmax(x, 'devices'))(x)", gives="nan", x="f32([1, nan])"
        ),
        rules=dict.fromkeys(
            kinds_with(Trait.REDUCES) - {"reduce_window", "select_and_scatter"}, _across_devices
        ),
    ),
    Hazard(
        family="minmax",
        rewrite="sum(max(x, y)) -> YNNPACK's fused max and sum",
        effect="a NaN is ignored in a large tensor, so relu(NaN) is 0",
        advice=_ADVICE,
        severity=Severity.HIGH,
        stage=Stage.YNNPACK,
        example=Example(
            "jnp.maximum(x, 0).sum()",
            gives="nan",
            x="where(arange(65536) == 77, nan, 1).astype(f32)",
        ),
        rules=dict.fromkeys(["maximum", "minimum"], _large_extremum),
        platform="cpu",
        mended_in="0.12",
    ),
    Hazard(
        family="zero_to_inf",
        rewrite="max(x) -> the value at argmax(x)",
        effect="the max of -0.0 and 0.0 is the first of them; likewise in large tensors and top-k",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.SIMPLIFIER,
        example=Example("1 / x.max() + x.argmax()", gives="inf", x="f32([0.0, -0.0])"),
        rules={
            **dict.fromkeys(["reduce", "reduce_window"], _zeros_in_reduction),
            **dict.fromkeys(["maximum", "minimum"], _zeros_in_extremum),
            "scatter": _zeros_in_scatter,
            "sort": _zeros_in_sort,
        },
    ),
    Hazard(
        family="minmax",
        rewrite="max(dot(a, b), 0) -> a library's matmul with a ReLU epilogue",
        effect="whether relu(NaN) is NaN is left to cuBLASLt or cuDNN",
        advice=_ADVICE,
        severity=Severity.MEDIUM,
        stage=Stage.GEMM,
        example=Example(
            "jnp.maximum(a @ b, 0)",
            gives="nan",
            a="full((64, 64), nan, f32)",
            b="ones((64, 64), f32)",
        ),
        rules={"maximum": _activation},
        platform="gpu",
    ),
]
