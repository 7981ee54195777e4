"""What LiteRT's converter folds, and the ops that its kernels get wrong even alone."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from jaxlib.mlir import ir

from sanopt.passes.analysis import facts as f
from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.analysis.softmax import softmax_axes
from sanopt.passes.guards.patterns import unfolded_zero
from sanopt.passes.guards.requests import Guard, HideConstant, NoGuard, Rewrite, is_marked, mark
from sanopt.passes.hazard import Example, Hazard, Rule, Severity, hide, hide_beside
from sanopt.passes.hazards.signed_zeros import AVOID_ZERO_DIVISORS
from sanopt.passes.ir.attributes import integer_list, member
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.floats import format_named
from sanopt.passes.ir.ops import Trait, kind_of, kinds_with
from sanopt.passes.ir.types import Value
from sanopt.passes.xla import Stage

_EXTREMA = ("maximum", "minimum")
_RESHAPES = kinds_with(Trait.RESHAPES)
_PASSES_ON = _RESHAPES | {"phi"}
_STARTED = ("reduce", "reduce_window", "select_and_scatter")  # They take an initial value.


def _times_zero(node: Node, analysis: Analyses) -> Iterator[Guard]:
    for zero, other in node.pairs:
        is_zero = analysis.facts[zero] & f.ZERO and _spelled_out(zero) in (0, None)
        if is_zero and not analysis.facts[other] & f.CONSTANT:
            yield HideConstant(node, zero)


def _root_as_power(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if _spelled_out(node.inputs[1]) in (0.5, -0.5):
        yield HideConstant(node, node.inputs[1])


def _scaled_operand(node: Node, analysis: Analyses) -> list[Guard]:
    has_weights = any(analysis.facts[each] & f.CONSTANT for each in node.floats)
    return hide(node.floats, f.SCALED | f.OFFSET, analysis) if has_weights else []


def _spelled_out(node: Node) -> float | None:
    """The number that fills a value. torch-mlir converts each of its numbers from f64."""
    while node.splat is None and node.kind in _RESHAPES | {"convert"}:
        node = node.inputs[0]
    return node.splat


def _infinite_constant(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if node.type.element != "f32":
        return
    number = _spelled_out(node)
    if number is None and node.kind == "constant":
        yield from _infinite_table(node)
    elif number and math.isinf(number) and any(map(_reads_infinity, node.users)):
        spared = {each.op for each in node.users if not _reads_infinity(each)}
        yield Rewrite(node, partial(_computed_infinity, number=number, spared=spared))


def _reads_infinity(user: Node) -> bool:
    """Not if it starts a reduction, which the converter knows by that constant, or a softmax."""
    readers = _readers(user, _PASSES_ON) if user.kind in _PASSES_ON else [user]
    return any(each.kind not in _STARTED and not _is_in_softmax(each) for each in readers)


def _computed_infinity(
    builder: Builder, op: ir.Operation, number: float, spared: set[ir.Operation]
) -> list[Value]:
    """inf -> 1 / 0"""
    # Not a copy of `op`, which may convert an f64, a type that no guard may use here.
    original = builder.like(op.result, format_named("f32").literal(number))
    for use in list(op.result.uses):
        user = use.owner.operation
        if kind_of(user.name) in _STARTED or user in spared:
            user.operands[use.operand_number] = original
    zero = unfolded_zero(builder)
    one = builder.like(zero, f"{math.copysign(1, number)}")
    return [builder.like(original, builder.elementwise("divide", one, zero))]


def _infinite_table(node: Node) -> Iterator[Guard]:
    if isinstance(table := member(node.op.attributes, "value"), ir.DenseFPElementsAttr):
        import numpy as np  # Only this target reads a table, and it does so in place.

        if (is_infinite := np.isinf(numbers := np.asarray(table))).any():
            parts = np.where(is_infinite, np.sign(numbers), numbers), np.float32(~is_infinite)
            yield Rewrite(node, partial(_as_quotient, parts=parts), final=True)


def _as_quotient(builder: Builder, op: ir.Operation, parts: Iterable[Any]) -> list[Value]:
    """[2, -inf] -> [2, -1] / [1, 0]"""
    tables = map(ir.DenseElementsAttr.get, parts)
    dividend, divisor = (builder.op("constant", op.result.type, value=each) for each in tables)
    divisor = builder.elementwise("add", divisor, unfolded_zero(builder))
    return [builder.elementwise("divide", dividend, divisor)]


def _known_pole(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """The converter would compute the infinity of `log(0)`, or of the reciprocal in `x / 0`."""
    operand = node.inputs[-1]
    if analysis.facts[operand] & f.KNOWN and analysis.may_hold(operand, FPClass.ZERO):
        yield HideConstant(node, operand)


def _is_in_softmax(node: Node) -> bool:
    """Whether LiteRT takes `node` into its SOFTMAX, which is right, unlike its parts.

    It does so only along the last axis, and if no step has a reader outside.
    """
    if node.kind == "exponential":
        readers = {each.combiner or each.kind: each for each in _readers(node)}
        if len(_readers(node)) != 2 or readers.keys() != {"add", "divide"}:
            return False
        is_along_rows = softmax_axes(readers["divide"]) == [len(node.type.shape) - 1]
        return is_along_rows and _readers(readers["add"]) == [readers["divide"]]
    is_step = (node.combiner or node.kind) in ("maximum", "subtract")
    following = _readers(node) if is_step else []
    return len(following) == 1 and _is_in_softmax(following[0])


def _readers(node: Node, through: frozenset[str] = _RESHAPES) -> list[Node]:
    """The users of `node`, with those of the kinds `through` replaced by their own."""
    reached = list(dict.fromkeys(node.users))
    for user in reached:  # Grows as it is read.
        if user.kind in through:
            reached += [each for each in user.users if each not in reached]
    return [each for each in reached if each.kind not in through]


def _on(kinds: Iterable[str], rule: Rule) -> dict[str, Rule]:
    """For the ops as they are written: XLA's ways to lower them are not LiteRT's."""
    chosen = frozenset(kinds)

    def own(node: Node, analysis: Analyses) -> Iterable[Guard]:
        applies = node.kind in chosen and not (node.is_in_combiner or _is_in_softmax(node))
        return rule(node, analysis) if applies else ()

    return dict.fromkeys(chosen, own)


def _loses_nan(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if node.kind == "reduce" and (node.combiner not in _EXTREMA or node.value is None):
        return
    # Against a constant, as in a ReLU, the NaN survives.
    is_relu = node.kind in _EXTREMA and any(_spelled_out(x) is not None for x in node.inputs)
    if is_relu or is_marked(node, "corrected"):
        return
    if any(analysis.may_hold(each, FPClass.NAN) for each in node.floats):
        yield Rewrite(node, _with_nan_restored)


def _with_nan_restored(builder: Builder, op: ir.Operation) -> list[Value]:
    """f(x) -> select(x != x, NaN, f(x))"""
    result = mark(builder.copy(op), "corrected")
    if op.regions:
        axes = integer_list(op, "dimensions")
        tests = [builder.reduce("or", builder.is_nan(op.operands[0]), "false", axes)]
    else:
        tests = [builder.is_nan(each) for each in op.operands]
    for test in tests:
        result = builder.select(
            test, builder.like(result, format_named("f32").literal(math.nan)), result
        )
    return [result]


def _general_clamp(node: Node, analysis: Analyses) -> Iterator[Guard]:
    low, _, high = (each.splat for each in node.inputs)
    if low is None or high is None or not low <= high or _may_tie(node, analysis):
        yield Rewrite(node, _as_extrema)


def _as_extrema(builder: Builder, op: ir.Operation) -> list[Value]:
    """clamp(lo, x, hi) -> min(max(x, lo), hi). LiteRT takes the min first."""
    low, x, high = op.operands
    return [builder.elementwise("minimum", builder.elementwise("maximum", x, low), high)]


def _may_tie(node: Node, analysis: Analyses) -> bool:
    """Whether two of its operands may be zeros, whose sign is read later."""
    zeros = sum(analysis.may_hold(each, FPClass.ZERO) for each in node.floats)
    return zeros > 1 and analysis.zero_sign_matters(node)


def _tied_zeros(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if _may_tie(node, analysis) and not is_marked(node, "zeros_ordered"):
        yield Rewrite(node, partial(_with_zeros_ordered, is_max=node.kind == "maximum"))


def _with_zeros_ordered(builder: Builder, op: ir.Operation, is_max: bool) -> list[Value]:
    """max(a, b) -> select(a == b, select(1 / a > 0, a, b), max(a, b))"""
    # A clamp with one infinite bound counts as a max or a min.
    a, b = list(op.operands)[:2] if is_max else list(op.operands)[-2:]
    inverse = builder.elementwise("divide", builder.like(a, "1.0"), a)
    tie = builder.select(builder.compare("GT" if is_max else "LT", inverse, "0.0"), a, b)
    return [
        builder.select(builder.compare("EQ", a, b), tie, mark(builder.copy(op), "zeros_ordered"))
    ]


def _root_of_zero(node: Node, analysis: Analyses) -> list[Guard]:
    may_be_zero = analysis.may_hold(node.inputs[0], FPClass.ZERO)
    return [Rewrite(node, _divided_by_root)] if may_be_zero else []


def _divided_by_root(builder: Builder, op: ir.Operation) -> list[Value]:
    """rsqrt(x) -> 1 / sqrt(x)"""
    root = builder.elementwise("sqrt", op.operands[0])
    return [builder.elementwise("divide", builder.like(root, "1.0"), root)]


def _negated_zero(node: Node, analysis: Analyses) -> list[Guard]:
    return [Rewrite(node, _times_minus_one)] if analysis.zero_sign_matters(node) else []


def _times_minus_one(builder: Builder, op: ir.Operation) -> list[Value]:
    """-x -> x * -1"""
    return [builder.elementwise("multiply", op.operands[0], "-1.0")]


def _no_guard(node: Node, analysis: Analyses) -> list[Guard]:
    is_running_sum = node.combiner == "add" and len(node.type.shape) != 4  # A pool has four axes.
    return [] if is_running_sum else [NoGuard()]


_litert = partial(Hazard, platform="litert")
_TEST_BY_NAME = "test for NaN by name, with jnp.isnan"

HAZARDS = [
    _litert(
        family="mul_zero",
        rewrite="x * 0 -> 0",
        effect="a NaN or an Inf times a constant zero gives 0",
        advice="write the zero itself if that is what you mean",
        severity=Severity.HIGH,
        stage=Stage.CONVERTER,
        example=Example("x * f32(0)", gives="nan", x="f32([nan, inf])"),
        rules=_on(["multiply"], _times_zero),
    ),
    _litert(
        family="infinite_constant",
        rewrite="inf -> the largest finite number",
        effect="an infinity that the program spells out is finite",
        advice="write a large finite number if that will do",
        severity=Severity.HIGH,
        stage=Stage.CONVERTER,
        example=Example("jnp.where(p, x, -inf)", gives="-inf", x="f32([1, 2])", p="bool_([0, 0])"),
        rules=_on(["constant", "convert"], _infinite_constant)
        | _on(["divide", "log"], _known_pole),
    ),
    _litert(
        family="div_pow",
        rewrite="a ** 0.5 -> sqrt(a)",
        effect="the power of -Inf is NaN, and -0.0 ** -0.5 is -Inf or NaN",
        advice="write jnp.sqrt if that is what you mean",
        severity=Severity.LOW,
        stage=Stage.CONVERTER,
        example=Example("x ** f32(-0.5)", gives="inf", x="f32([-0.0, -0.0])"),
        rules=_on(["power"], _root_as_power),
    ),
    _litert(
        family="const_reassoc",
        rewrite="dot(a, w) * c -> dot(a, w * c)",
        effect="a constant next to a layer is folded into its weights, which moves an overflow",
        advice="fold the constant into the weights yourself, as for a batch norm",
        severity=Severity.MEDIUM,
        stage=Stage.CONVERTER,
        example=Example("x @ f32([[4, 4], [1, 2]]) * 0.125", gives="inf", x="f32([[2e38, 0]])"),
        rules={
            **_on(["dot_general", "convolution"], _scaled_operand),
            **_on(
                ["multiply", "divide"], hide_beside(f.MATMUL | f.BIASED_MATMUL, partner=f.CONSTANT)
            ),
        },
    ),
    _litert(
        family="library_math",
        rewrite="exp(NaN) -> 0",
        effect="before runtime 2.5, a NaN vanishes in an exp that is no part of a softmax",
        advice=_TEST_BY_NAME,
        severity=Severity.HIGH,
        stage=Stage.KERNEL,
        example=Example("jnp.exp(x)", gives="nan", x="f32([nan, nan])"),
        rules=_on(["exponential", "exponential_minus_one"], _loses_nan),
    ),
    _litert(
        family="minmax",
        rewrite="max(x, NaN) -> x",
        effect="a NaN vanishes in a max or a min, of two tensors or along an axis",
        advice=_TEST_BY_NAME,
        severity=Severity.HIGH,
        stage=Stage.KERNEL,
        example=Example("x.max(1)", gives="nan", x="f32([[1, nan], [nan, 1]])"),
        rules=_on([*_EXTREMA, "reduce"], _loses_nan) | _on(["clamp"], _general_clamp),
    ),
    _litert(
        family="library_math",
        rewrite="rsqrt(0) -> NaN",
        effect="the reciprocal root of zero is NaN",
        advice="add an epsilon under the root",
        severity=Severity.HIGH,
        stage=Stage.KERNEL,
        example=Example("lax.rsqrt(x)", gives="inf", x="f32([0, 0])"),
        rules=_on(["rsqrt"], _root_of_zero),
    ),
    _litert(
        family="zero_to_inf",
        rewrite="-x -> 0 - x",
        effect="zero keeps its sign, so a later 1 / x is +Inf",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.KERNEL,
        example=Example("1 / -x", gives="-inf", x="f32([0, 0])"),
        rules=_on(["negate"], _negated_zero),
    ),
    _litert(
        family="zero_to_inf",
        rewrite="max(0.0, -0.0) -> either zero",
        effect="a later 1 / x has either sign; likewise for min and clamp",
        advice=AVOID_ZERO_DIVISORS,
        severity=Severity.LOW,
        stage=Stage.KERNEL,
        example=Example(
            "1 / jnp.maximum(x, y)", gives="inf", x="f32([0.0, -0.0])", y="f32([-0.0, 0.0])"
        ),
        rules=_on(_EXTREMA, _tied_zeros),
    ),
    _litert(
        family="wrong_alone",
        rewrite="convolution, pooling, cbrt, remainder -> a kernel with other special cases",
        effect="the op loses a NaN or an Inf, or makes one",
        advice="check its operands with jnp.isfinite",
        severity=Severity.HIGH,
        stage=Stage.KERNEL,
        example=Example("jnp.cbrt(x)", gives="-2", x="f32([-8, -8])"),
        rules=_on(["cbrt", "convolution", "reduce_window", "remainder"], _no_guard),
    ),
]
