"""The transfer function of `VisibleFacts` for constants, and for the ops that compute.

The result has the facts that the op generates, and those that it inherits if the op folds away.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

from jaxlib.mlir import ir

from sanopt.passes.analysis import facts as f
from sanopt.passes.analysis.facts import Facts
from sanopt.passes.analysis.lowering import EXPANSION
from sanopt.passes.analysis.moves import Known, has_unknown_targets
from sanopt.passes.analysis.node import Node
from sanopt.passes.analysis.twins import may_be_twins
from sanopt.passes.analysis.ynnpack import is_candidate
from sanopt.passes.ir.attributes import direction, integer, member
from sanopt.passes.ir.ops import Trait, kinds_with
from sanopt.passes.xla import TRITON_ROW_BYTES

# The op drops out when its other operand has this fact.
_NEUTRAL = {
    **dict.fromkeys(["add", "subtract", "or", "xor"], f.ZERO),
    **dict.fromkeys(["shift_left", "shift_right_arithmetic", "shift_right_logical"], f.ZERO),
    **dict.fromkeys(["multiply", "divide", "power"], f.ONE),
    **dict.fromkeys(["maximum", "minimum", "clamp"], f.EXTREME),
    "and": f.EXTREME | f.ONE,
}
# An integer op becomes a constant when either operand has this fact.
_ABSORBING = {
    **dict.fromkeys(["multiply", "dot_general", "and"], f.ZERO),
    "or": f.ONE | f.EXTREME,
    "remainder": f.ONE,
}
# An integer op that may become a constant when its operands are the same.
_CANCELLING = frozenset({"subtract", "xor", "compare", "and", "or"})
# The op drops out in pairs, or when it would change nothing.
_MAY_VANISH = frozenset({"abs", "negate", "not", "reduce_precision", "scatter"})
_COMMUNICATING = kinds_with(Trait.COMMUNICATES)  # They drop out on one device.
# With floats of which nothing is known, these fold to nothing. Most ops of a model are such.
_PLAIN = frozenset({"add", "subtract", "multiply", "divide", "exponential", "sqrt", "tanh"})
_ELEMENTWISE, _SLICES = kinds_with(Trait.ELEMENTWISE), kinds_with(Trait.SLICES)
_EXACT = kinds_with(Trait.COMPUTES) - kinds_with(Trait.ROUNDS)
# The largest number of f4E2M1FN and of f16, and the exponents whose inverse is normal in f16.
_F4_MAX, _F16_MAX, _F16_EXPONENTS = 6, 65504, 13
# Ops whose result XLA takes to be at least zero, for some operands.
_NON_NEGATIVE = frozenset({"abs", "exponential", "maximum", "minimum", "multiply", "power"})
_BOUNDED = kinds_with(Trait.EXTREMUM) | {
    "convert",
    "cosine",
    "iota",
    "mask",
    "select",
    "sign",
    "sine",
}
_OF_INTEGERS = {**dict.fromkeys(_NON_NEGATIVE, f.NON_NEGATIVE), "clamp": f.made_by("clamp")}
_NOT_SUMS = ("maximum", "minimum", "multiply")
# The last step of each op, as XLA spells it out.
_ENDS_IN = {
    **dict.fromkeys(["multiply", "exponential_minus_one", "log_plus_one", "power"], f.PRODUCT),
    "logistic": f.made_by("divide") | f.RECIPROCAL,
    EXPANSION: f.ARITHMETIC,
}


def _of_constant(node: Node) -> Facts:
    number = node.splat
    if number is None:
        is_dense = isinstance(member(node.op.attributes, "value"), ir.DenseElementsAttr)
        return f.CONSTANT | f.NON_SPLAT | f.INEXACT if is_dense else f.ANY_CONSTANT | f.BROADCAST
    found = f.CONSTANT | (f.BROADCAST if node.type.size > 1 else 0)
    found |= f.ZERO if number == 0 else f.ONE if number == 1 else 0
    # An integer of all ones absorbs `or`.
    if not abs(number) < (_F4_MAX if node.type.float_width < 16 else _F16_MAX) or number == -1:
        found |= f.EXTREME
    mantissa, exponent = math.frexp(number)
    if abs(mantissa) != 0.5 or abs(exponent) > _F16_EXPONENTS or 0 < node.type.float_width < 16:
        found |= f.INEXACT
    return found


def _of_iota(node: Node) -> Facts:
    counted = integer(node.op, "iota_dimension")
    shape = node.type.shape
    others = (axis for axis, extent in enumerate(shape) if extent > 1 and axis != counted)
    found = f.IOTA_DERIVED | f.NON_NEGATIVE | f.uniform_along(others)
    return found | f.ANY_CONSTANT if shape[counted] in (1, math.inf) else found


def generated(node: Node, facts: Known, of_inputs: Facts) -> Facts:
    """`of_inputs` is the join of the facts of the node's inputs."""
    width = node.type.float_width
    if not width:
        return _OF_INTEGERS.get(node.kind, 0)
    if node.kind == "convert":
        return _of_convert(node)
    if node.kind == "scatter" and node.combiner == "replace":
        return 0
    found = _of_kinds(node.lowers_to, node.combiner, width < 32)
    if found & f.REDUCED and node.combiner not in _NOT_SUMS and is_candidate(node):
        found |= f.LARGE_SUM
    if node.lowers_to[0] == "dot_general" and _may_fit_one_tile(node):
        found |= f.SHORT_MATMUL
    if of_inputs & (f.KNOWN | f.PARTLY_KNOWN | f.MATMUL) and not has_unknown_targets(node, facts):
        for lowered in node.lowers_to:
            found |= _with_operands(lowered, node, facts)
    return found


def _may_fit_one_tile(dot: Node) -> bool:
    terms = math.prod(n for n in dot.reduced_extents if n < math.inf)
    return terms * dot.inputs[0].type.float_width <= 8 * TRITON_ROW_BYTES


@cache
def _of_kinds(lowers_to: tuple[str, ...], combiner: str, narrow: bool) -> Facts:
    found = f.UNROUNDED if narrow and lowers_to[0] not in _EXACT else 0
    found |= f.NARROWED if narrow and {"reduce", "reduce_window"} & set(lowers_to) else 0
    for lowered in (*lowers_to, "multiply") if combiner == "multiply" else lowers_to:
        found |= f.MADE_BY.get(lowered, 0) | _ENDS_IN.get(lowered, 0)
        found |= f.NON_NEGATIVE if lowered in _NON_NEGATIVE else 0
    return found


def _with_operands(lowered: str, node: Node, facts: Known) -> Facts:
    floats = f.join(facts[each] for each in node.floats)
    if lowered in ("add", "subtract"):
        offset = f.OFFSET if floats & f.CONSTANT else 0
        offset |= (
            f.COMPLEMENT if any(_may_be_complement(*pair, facts) for pair in node.pairs) else 0
        )
        return offset | (f.BIASED_MATMUL if floats & f.MATMUL else 0)
    scaled_matmul = f.SCALED_MATMUL if floats & f.MATMUL and floats & f.CONSTANT else 0
    if lowered == "multiply" and floats & f.CONSTANT:
        return f.SCALED | scaled_matmul
    if lowered == "divide":
        dividend, divisor = facts[node.inputs[0]], facts[node.inputs[-1]]
        found = f.RECIPROCAL if dividend & f.ONE else 0
        if divisor & f.CONSTANT:
            return found | f.SCALED | f.PRODUCT | scaled_matmul
        # In an unrolled loop, LLVM sees a divisor of 1 or of a power of two.
        return found | f.PRODUCT if divisor & (f.IOTA_DERIVED | f.PARTLY_KNOWN) else found
    if lowered == "power" and facts[node.inputs[-1]] & f.CONSTANT:
        return f.made_by("divide", "multiply", "sqrt") | f.RECIPROCAL
    return 0


def _may_be_complement(one: Node, other: Node, facts: Known) -> bool:
    """Whether LLVM may see `one` as 1 or -1, and know that `other` is finite."""
    if one.splat is not None:
        return one.splat in (1, -1)
    # It takes unrolling to see one piece of a pad or a table, and a plain source to bound `other`.
    is_bounded = facts[other] & f.MASK or other.kind in _BOUNDED
    is_whole = facts[one] & (f.ONE | f.PARTLY_KNOWN) == f.ONE
    return is_whole or bool(facts[one] & (f.KNOWN | f.PARTLY_KNOWN) and is_bounded)


def _of_convert(node: Node) -> Facts:
    source, target = node.inputs[0].type, node.type
    if source.element == "i1":
        return f.MASK
    widens = 0 < source.float_width < target.float_width
    if source.element == "f8E8M0FNU":  # It has the range of f32.
        widens = widens and target.element != "f16"
    keeps = target.element in (source.element, f"complex<{source.element}>")
    return 0 if widens or keeps else f.UNROUNDED | f.NARROWED


SOURCES: dict[str, Callable[[Node], Facts]] = {
    "constant": _of_constant,
    **dict.fromkeys(["iota", "dynamic_iota"], _of_iota),
    **dict.fromkeys(
        ["get_dimension_size", "chlo.constant_like"], lambda _: f.ANY_CONSTANT | f.BROADCAST
    ),
}


def inherited(node: Node, facts: Known, of_inputs: Facts) -> Facts:
    """`of_inputs` is the join of the facts of the node's inputs."""
    kind, inputs = node.kind, node.inputs
    if kind in _PLAIN and not of_inputs & f.WHOLE and node.type.float_width:
        return 0
    if kind == "convert":
        return _through_convert(node, facts)
    if kind in _COMMUNICATING:  # The sum of a constant over the devices is another constant.
        return of_inputs | f.ANY_CONSTANT if node.combiner and of_inputs & f.CONSTANT else of_inputs
    found = _when_folded(node, facts, of_inputs)
    if kind in _ELEMENTWISE and not node.floats and node.type.element != "i1":
        found |= of_inputs & f.SEEN_BY_LLVM  # It follows a float's bits, as through a sign flip.
    for lowered in node.lowers_to:
        if lowered in _MAY_VANISH:
            found |= facts[inputs[0]] | facts[inputs[-1]] & ~f.WHOLE
        elif lowered in _NEUTRAL and len(inputs) > 1:
            found |= _beside_neutral(lowered, node.floats or inputs, facts)
    if kind == "scatter":
        found &= ~f.WHOLE if has_unknown_targets(node, facts) else f.ANYTHING
        # With one index it becomes a `dynamic_update_slice`, and that of a constant a `pad`.
        if any(facts[each] & (f.KNOWN | f.BROADCAST) for each in node.floats):
            found |= f.PARTLY_KNOWN
    elif kind in ("reduce", "reduce_window"):
        if facts[inputs[0]] & (f.ASSEMBLED | f.BROADCAST) or node.may_have_one_term:
            found |= f.with_axes_renumbered(facts[inputs[0]])
        if inputs[0].kind in _SLICES and not inputs[0].type.is_static:
            found |= f.ANY_CONSTANT | f.BROADCAST  # It may be empty, and leave only the start.
    elif kind in ("dot", "dot_general") and "multiply" in node.lowers_to:
        found |= f.BROADCAST if of_inputs & (f.CONSTANT | f.BROADCAST) else 0
    return found


def _through_convert(node: Node, facts: Known) -> Facts:
    source = node.inputs[0]
    truncates = source.type.float_width and not node.type.float_width
    found = facts[source] & f.WHOLE if truncates or node.type.element == "i1" else facts[source]
    # Rounding can turn any constant into a special one.
    rounds = source.type.float_width > node.type.float_width
    return found | f.ANY_CONSTANT if rounds and found & f.CONSTANT else found


def _when_folded(node: Node, facts: Known, of_inputs: Facts) -> Facts:
    uniform, known, constant = f.BROADCAST, True, True
    for each in node.inputs:
        found = facts[each]
        if each.type.size == 0:
            return f.ANY_CONSTANT | f.BROADCAST
        uniform &= f.BROADCAST if found & f.CONSTANT else found
        known &= bool(found & f.KNOWN)
        constant &= bool(found & f.CONSTANT)
    uniform = uniform if node.type.size > 1 else 0
    # XLA folds an iota only if another operand is a literal: a non-splat, or a scalar.
    has_literal = of_inputs & f.NON_SPLAT or any(each.type.may_be_single for each in node.inputs)
    if constant or (known and has_literal):
        return f.ANY_CONSTANT | uniform
    if _is_decided(node, facts, of_inputs):
        return f.ANY_CONSTANT | (f.BROADCAST if node.type.size > 1 else 0)
    return uniform | (f.IOTA_DERIVED if known else 0)


def _is_decided(node: Node, facts: Known, of_inputs: Facts) -> bool:
    """Whether the result is a constant although an operand is not: `x ** 0`, `i - i`, `p & ~p`."""
    kind, first, last = node.kind, node.inputs[0], node.inputs[-1]
    if kind == "power":
        return bool(facts[last] & f.ZERO)
    if kind == "compare" and of_inputs & f.ZERO and direction(node.op) not in ("EQ", "NE"):
        return bool(of_inputs & f.NON_NEGATIVE) or first.type.element.startswith("ui")
    if first.type.float_width or len(node.inputs) != 2:
        return False
    if kind in _CANCELLING and (
        last in first.inputs or first in last.inputs or may_be_twins(first, last)
    ):
        return True
    if kind == "subtract" and {first.kind, last.kind} <= {"add", "subtract"}:
        return not set(first.inputs).isdisjoint(last.inputs)
    return bool(of_inputs & _ABSORBING.get(kind, 0))


def _beside_neutral(lowered: str, operands: Sequence[Node], facts: Known) -> Facts:
    if len(operands) < 2:
        return 0
    if lowered == "clamp":
        return facts[operands[1]] | (facts[operands[0]] | facts[operands[-1]]) & f.ENDS_IN_MULTIPLY
    left, right = facts[operands[0]], facts[operands[1]]
    found = left if right & _NEUTRAL[lowered] else 0
    if left & _NEUTRAL[lowered] and lowered not in ("subtract", "divide", "power"):
        found |= right
    if lowered in ("maximum", "minimum"):  # max(x, x) is x, and LLVM sees a select.
        found |= left & right | (left | right) & (f.ENDS_IN_MULTIPLY | f.UNROUNDED)
    elif lowered in ("add", "subtract") and (left | right) & f.CONSTANT:  # (mask + 1) - 1
        found |= (left | right if lowered == "add" else left) & f.MASK
    return found
