"""Adding 0.0 turns -0.0 into 0.0. Dropping the add flips the sign of a later infinity."""

from collections.abc import Iterator

from jaxlib.mlir import ir

from sanopt.passes.analysis.facts import (
    COMPUTING,
    IOTA_DERIVED,
    KNOWN,
    NON_SPLAT,
    PARTLY_KNOWN,
    SCALED,
    ZERO,
    made_by,
)
from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.lowering import EXPANSION
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard, HideConstant, Rewrite, is_marked, mark
from sanopt.passes.hazard import Example, Hazard, Severity, hide
from sanopt.passes.ir.attributes import is_total_order
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.floats import format_named
from sanopt.passes.ir.ops import Trait, kinds_with
from sanopt.passes.ir.types import Value, element, is_inexact, shape
from sanopt.passes.xla import YNN_MIN_ELEMENTS, Stage

_NEGATIVE = FPClass.NEGATIVE | FPClass.NEGATIVE_ZERO


def _added_zero(node: Node, analysis: Analyses) -> Iterator[Guard]:
    subtracts = "subtract" in node.lowers_to
    changing_zero = FPClass.NEGATIVE_ZERO if subtracts else FPClass.POSITIVE_ZERO
    for value, zero in node.pairs[: 1 if subtracts else 2]:
        if (
            analysis.facts[zero] & (ZERO | PARTLY_KNOWN)
            and _may_keep_negative_zero(node, value, analysis)
            and analysis.may_hold(zero, changing_zero)
        ):
            yield HideConstant(node, zero, KNOWN | PARTLY_KNOWN)


def _may_keep_negative_zero(total: Node, term: Node, analysis: Analyses) -> bool:
    return analysis.zero_sign_matters(total) and analysis.may_hold(term, FPClass.NEGATIVE_ZERO)


def _extremum_of_zeros(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if (
        all(analysis.facts[each] & KNOWN for each in node.inputs)
        and (node.combiner or node.kind).endswith(("maximum", "minimum", "clamp"))
        and meets_both_zeros(node, analysis)
    ):
        yield HideConstant(node, node.inputs[0], KNOWN)


def _total_order_of_constants(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if all(analysis.facts[each] & KNOWN for each in node.inputs) and is_total_order(node.op):
        yield HideConstant(node, node.inputs[0], KNOWN)


def meets_both_zeros(node: Node, analysis: Analyses) -> bool:
    """Whether `node` may have to choose between 0.0 and -0.0, where the choice is read."""
    return analysis.zero_sign_matters(node) and all(
        any(analysis.may_hold(each, zero) for each in node.floats) for zero in FPClass.ZERO
    )


def _sign_of_zero(node: Node, analysis: Analyses) -> Iterator[Guard]:
    for each in node.floats:
        is_known = analysis.facts[each] & KNOWN and analysis.may_hold(each, FPClass.NEGATIVE_ZERO)
        if is_known and analysis.zero_sign_matters(node):
            yield HideConstant(node, each, KNOWN)


def _sum_from_zero(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if node.value is None or not analysis.zero_sign_matters(node) or is_marked(node, "plus_zero"):
        return
    # The new select needs guards of its own only if it is narrow, or can be folded.
    corrected = Rewrite(node, _plus_zero, node.type.float_width >= 32 and analysis.may_vary[node])
    if not node.combiner:
        yield corrected
    elif node.combiner == "add":
        terms, start = node.inputs[-2:]
        if analysis.may_hold(start, FPClass.NEGATIVE_ZERO):
            yield from hide([terms], made_by("negate") | SCALED, analysis)
            if _is_restarted(node, analysis):
                yield Rewrite(node, negative_if_all_are)
            elif analysis.facts[start] & ZERO and analysis.target.platform != "cpu":
                yield HideConstant(node, start, KNOWN)  # Or a one-hot sum becomes a gather.
        elif analysis.facts[start] & ZERO and analysis.may_hold(terms, _NEGATIVE):
            yield corrected


def _is_restarted(node: Node, analysis: Analyses) -> bool:
    """YNNPACK and the collectives start a sum from 0.0, even if it should start from -0.0."""
    return (
        (node.inputs[0].type.size >= YNN_MIN_ELEMENTS or analysis.may_be_partitioned)
        and not node.type.is_complex
        and not is_marked(node, "zeros_counted")
        and analysis.may_hold(node.inputs[-2], FPClass.NEGATIVE_ZERO)
    )


def _plus_zero(builder: Builder, op: ir.Operation) -> list[Value]:
    """sum(x) -> select(sum(x) == 0, 0.0, sum(x))"""
    total = mark(builder.copy(op), "plus_zero")
    parts = [
        builder.select(builder.compare("NE", part, "0.0"), part, "0.0")
        for part in builder.parts(total)
    ]
    return [builder.from_parts(parts)]


def negative_if_all_are(builder: Builder, op: ir.Operation) -> list[Value]:
    """sum(x) -> select(sum(x is not -0.0) == 0, -0.0, sum(x))"""

    def is_other(x: Value) -> Value:
        differs = builder.compare(
            "NE", builder.bits(x), format_named(str(element(x))).literal(-0.0)
        )
        return builder.select(differs, builder.like(x, "1.0"), "0.0")

    sums = builder.copy(op)
    counts = builder.copy(op, *(is_other(x) if is_inexact(x) else x for x in op.operands))
    for each in (sums, counts):
        mark(each, "zeros_counted")
    return [
        builder.select(builder.compare("NE", count, "0.0"), total, "-0.0")
        for total, count in zip(sums.results, counts.results, strict=True)
    ]


def _is_read_vector(node: Node, analysis: Analyses) -> bool:
    is_vector = 2 <= node.type.size == max(node.type.shape, default=0)
    is_real = node.type.float_width and not node.type.is_complex
    is_table = is_vector and is_real and analysis.facts[node] & NON_SPLAT
    return bool(is_table) and not analysis.may_vary[node] and analysis.zero_sign_matters(node)


def _folded_to_iota(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """What XLA computes from constants may come to count from -0.0 too."""
    if _is_read_vector(node, analysis) and analysis.may_hold(node, FPClass.NEGATIVE_ZERO):
        known = (each for each in node.floats if analysis.facts[each] & (NON_SPLAT | IOTA_DERIVED))
        yield from (HideConstant(node, each, KNOWN) for each in known)


def _negated_to_iota(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """XLA adds the opposite of a constant that is subtracted, and -[0, -1] counts from -0.0."""
    yield from _folded_to_iota(node, analysis)
    value, table = node.pairs[0]
    if (
        analysis.facts[table] & NON_SPLAT
        and _may_keep_negative_zero(node, value, analysis)
        and analysis.may_hold(table, FPClass.POSITIVE_ZERO)
    ):
        yield HideConstant(node, table, KNOWN)


def _counts_from_negative_zero(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if not _is_read_vector(node, analysis):
        return
    table = node.op.attributes["value"]
    if node.type.float_width >= 32:
        promising = isinstance(table, ir.DenseFPElementsAttr) and repr(table[0]) == "-0.0"
    else:  # The bindings cannot index a narrow constant, so it is compared whole.
        promising = format_named(node.type.element).has_negative_zero
    if promising and table == _counting(node.op, sign=1):
        yield Rewrite(node, _negated_twice)


def _counting(constant: ir.Operation, *, sign: float) -> ir.Attribute:
    sizes = shape(constant.result)
    axis, rank = sizes.index(max(sizes)), len(sizes)
    numbers = (f"{sign * (index or -0.0):.1f}" for index in range(sizes[axis]))
    row = ", ".join(_nested(number, rank - axis - 1) for number in numbers)
    return ir.Attribute.parse(f"dense<{_nested(row, axis + 1)}> : {constant.result.type}")


def _nested(text: str, depth: int) -> str:
    return "[" * depth + text + "]" * depth


def _negated_twice(builder: Builder, op: ir.Operation) -> list[Value]:
    """[-0, 1, 2] -> -barrier([0, -1, -2])"""
    negated = builder.op("constant", op.result.type, value=_counting(op, sign=-1))
    return [builder.elementwise("negate", builder.elementwise("optimization_barrier", negated))]


AVOID_ZERO_DIVISORS = "keep zeros out of divisors, as in x / jnp.where(y == 0, 1, y)"

HAZARDS = [
    Hazard(
        family="zero_to_inf",
        rewrite="x + 0 -> x",
        effect="-0.0 keeps its sign, so a later 1 / x is -Inf",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.SIMPLIFIER,
        example=Example("1 / (x + f32(0))", gives="inf", x="f32([-0.0, -0.0])"),
        rules={"add": _added_zero, "subtract": _added_zero},
    ),
    Hazard(
        family="zero_to_inf",
        rewrite="sum(-x) -> -sum(x)",
        effect="a sum that starts from 0.0 gives -0.0; likewise a sum or a dot of one term",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.SIMPLIFIER,
        example=Example("1 / (-x).sum()", gives="inf", x="f32([1, -1])"),
        rules=dict.fromkeys(
            ["reduce", "reduce_window", "select_and_scatter", "dot_general"], _sum_from_zero
        ),
    ),
    Hazard(
        family="zero_to_inf",
        rewrite="max(-0.0, 0.0) -> -0.0",
        effect="when it folds constants, the compiler takes the two zeros to be alike",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.CONSTANT_FOLDING,
        example=Example("x / jnp.array(f32([-0.0, 0.0])).max()", gives="inf", x="f32([1, 1])"),
        rules={
            **dict.fromkeys(
                [*kinds_with(Trait.EXTREMUM), "reduce", "reduce_window"], _extremum_of_zeros
            ),
            "compare": _total_order_of_constants,
        },
    ),
    Hazard(
        family="zero_to_inf",
        rewrite="sign(-0.0) -> 0.0",
        effect="when it folds constants, the compiler drops that sign; likewise inside bessel_i1e",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.CONSTANT_FOLDING,
        example=Example(
            "x / jnp.sign(jnp.array(f32([-0.0, 1] * 8)))", gives="[-inf, 1] * 8", x="f32(1)"
        ),
        rules=dict.fromkeys(["sign", EXPANSION], _sign_of_zero),
    ),
    Hazard(
        family="zero_to_inf",
        rewrite="[-0.0, 1, 2] -> iota",
        effect="the constant's first element becomes 0.0",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.SIMPLIFIER,
        example=Example(
            "x / jnp.array(f32([-0.0, 1, 2]))", gives="[-inf, 1, 0.5]", x="f32([1, 1, 1])"
        ),
        rules={
            **dict.fromkeys(COMPUTING | kinds_with(Trait.MOVES), _folded_to_iota),
            "subtract": _negated_to_iota,
            "constant": _counts_from_negative_zero,
        },
    ),
]
