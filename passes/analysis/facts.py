"""The lattice of facts that a compiler *may* come to see in a value, as the bits of an integer.

Rewrites match on neighbours: "a divide whose divisor is a constant", "a log of an exp". Ops that
are far apart in the text become neighbours once calls are inlined, shape ops cancel and `x * 1`
is dropped. So a value has every fact that it could be left with, and hazards ask about those.
"""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import TypeAlias

from sanopt.passes.analysis.lowering import EXPANSION
from sanopt.passes.ir.ops import Trait, kinds_with

Facts: TypeAlias = int  # An `enum.Flag` would take most of the pass's time.

_BITS: dict[str, Facts] = {}


def _fact(name: str) -> Facts:
    return _BITS.setdefault(name, 1 << len(_BITS))


# Facts of the value as a whole. They are lost when it becomes part of a larger one.
CONSTANT = _fact("constant")
ZERO = _fact("zero")  # A constant that is zero throughout.
ONE = _fact("one")
EXTREME = _fact("extreme")  # A constant that `max` or `min` could ignore.
INEXACT = _fact("inexact")  # A constant whose reciprocal must be rounded.
NON_SPLAT = _fact("non_splat")  # A constant whose elements differ.
IOTA_DERIVED = _fact("iota_derived")  # XLA knows its elements, but does not always fold it.
_UNIFORM_ALONG = [_fact(f"uniform({axis})") for axis in range(6)]  # Later axes share the last.
BROADCAST = sum(_UNIFORM_ALONG)  # Test for any of its bits.
LOOP_STATE = _fact("loop_state")  # A loop-carried value, unchanged.

ANY_CONSTANT = CONSTANT | ZERO | ONE | EXTREME | INEXACT | NON_SPLAT
KNOWN = CONSTANT | IOTA_DERIVED
WHOLE = ANY_CONSTANT | IOTA_DERIVED | BROADCAST | LOOP_STATE

# Facts that tell where some of the elements came from. They follow the elements.
PARTLY_KNOWN = _fact("partly_known")  # Some slice is a constant or a broadcast.
MASK = _fact("mask")  # A bool converted to a float.
SCALED = _fact("scaled")  # Multiplied or divided by a constant.
OFFSET = _fact("offset")  # Added to a constant, or subtracted from one.
COMPLEMENT = _fact("complement")  # The same, where the constant may be 1 or -1.
NON_NEGATIVE = _fact("non_negative")  # As XLA sees it: it forgets NaN.
PRODUCT = _fact("product")  # The result of a multiply instruction.
RECIPROCAL = _fact("reciprocal")  # 1 divided by something.
LARGE_SUM = _fact("large_sum")  # The result of a sum, with enough elements for YNNPACK to go on.
UNROUNDED = _fact("unrounded")  # Computed in a wider type, then narrowed.
NARROWED = _fact("narrowed")  # The same, by a reduction or by a convert that is spelled out.
SHORT_MATMUL = _fact("short_matmul")  # A dot whose terms may fit in one of Triton's tiles.
SCALED_MATMUL = _fact("scaled_matmul")  # A dot or convolution, times something.
BIASED_MATMUL = _fact("biased_matmul")  # A dot or convolution, plus something.

# The ops that make new numbers, and the moves that some rewrite matches on.
COMPUTING = kinds_with(Trait.COMPUTES) | {EXPANSION}
MADE_BY = {
    kind: _fact(f"made_by({kind})")
    for kind in sorted(COMPUTING | kinds_with(Trait.ASSEMBLES) | {"dynamic_slice"})
}
ANYTHING = sum(_BITS.values())


def join(facts: Iterable[Facts]) -> Facts:
    return reduce(or_, facts, 0)


def made_by(*kinds: str) -> Facts:
    """The fact "result of one of these ops", for a hazard to ask about."""
    return join(MADE_BY[kind] for kind in kinds)


def uniform_along(axes: Iterable[int]) -> Facts:
    return sum({_UNIFORM_ALONG[min(axis, len(_UNIFORM_ALONG) - 1)] for axis in axes})


def with_axes_renumbered(facts: Facts) -> Facts:
    return facts | BROADCAST if facts & BROADCAST else facts


def names(facts: Facts) -> list[str]:
    return ["anything"] if facts == ANYTHING else [n for n, bit in _BITS.items() if facts & bit]


# What LLVM may fuse into an add. XLA's `exp` ends in a multiply by a power of two.
ENDS_IN_MULTIPLY = PRODUCT | made_by("exponential")
SEEN_BY_LLVM = ENDS_IN_MULTIPLY | COMPLEMENT | UNROUNDED
ASSEMBLED = made_by("concatenate", "pad", "dynamic_update_slice")
REDUCED = made_by("reduce", "reduce_window")
MATMUL = made_by("dot_general", "convolution")
ARITHMETIC = (
    (SCALED | OFFSET | COMPLEMENT | PRODUCT | RECIPROCAL | NON_NEGATIVE)
    | made_by("abs", "add", "divide", "exponential", "maximum", "minimum", "multiply", "negate")
    | made_by("power", "reduce", "rsqrt", "sqrt", "subtract")
)
