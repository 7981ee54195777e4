"""Whether a compiler may find that two integers are the same, and so that `i - j` is a constant."""

from collections.abc import Iterator, Sequence
from itertools import count, islice, product

from sanopt.passes.analysis.node import Node
from sanopt.passes.ir.attributes import member
from sanopt.passes.ir.ops import Trait, kinds_with

_DEPTH = 4  # How many ops deep two expressions are compared.
_MOST_STEPS, _MOST_PAIRS = 12, 100
# These cancel in pairs, or pass their operand on.
_REVERSIBLE = kinds_with(Trait.RESHAPES | Trait.IDENTITY)
_REVERSIBLE |= {"convert", "negate", "not", "guard", "phi"}
_ENLARGING = ("broadcast_in_dim", "concatenate", "pad")
_OFFSETS = ("add", "subtract", "xor")  # One constant may cancel another, as in `i + 1 - 1`.
_NEUTRAL = {"and": (1, -1), "or": (0,), "multiply": (1, -1), "divide": (1, -1)}
_COMMUTATIVE = kinds_with(Trait.COMMUTATIVE)


def may_be_twins(one: Node, other: Node) -> bool:
    """Also true if it would take too long to tell."""
    return not _are_apart(one, other) and _may_become_same(one, other, _DEPTH, count())


def _are_apart(one: Node, other: Node) -> bool:
    """As `i - 1` and `i - 2` are."""
    if one.kind != other.kind or one.kind not in _OFFSETS or one.inputs[0] is not other.inputs[0]:
        return False
    offsets = {one.inputs[1].splat, other.inputs[1].splat}
    return len(offsets - {None}) == 2


def _may_become_same(one: Node, other: Node, depth: int, tried: Iterator[int]) -> bool:
    return one is other or any(
        next(tried) >= _MOST_PAIRS or _may_merge(*pair, depth, tried)
        for pair in product(_forms(one), _forms(other))
    )


def _may_merge(one: Node, other: Node, depth: int, tried: Iterator[int]) -> bool:
    """By the elimination of common subexpressions."""
    if one is other:
        return True
    if one.kind != other.kind or one.type != other.type or len(one.inputs) != len(other.inputs):
        return False
    if one.is_argument or one.kind in ("element", "external") or not depth:
        return False
    if one.kind == "loop_carried" and one.op == other.op:  # XLA keeps one counter for a loop.
        return True
    orders = [other.inputs, other.inputs[::-1]] if one.kind in _COMMUTATIVE else [other.inputs]
    return _settings(one) == _settings(other) and any(
        all(
            a.type == b.type and _may_become_same(a, b, depth - 1, tried)
            for a, b in zip(one.inputs, order, strict=True)
        )
        for order in orders
    )


def _settings(node: Node) -> list[object]:
    attributes = node.op.attributes
    return [member(attributes, name) for name in attributes if not name.startswith("sanopt.")]


def _forms(node: Node) -> Iterator[Node]:
    """The values that `node` may be simplified to. Twins have a pair of these that merge."""
    found = [node]
    for each in islice(found, _MOST_STEPS):  # Grows as it is read.
        if simpler := _simpler(each):
            found += simpler[:_MOST_STEPS]
        else:
            yield each


def _simpler(node: Node) -> Sequence[Node]:
    kind, inputs = node.kind, node.inputs
    if kind in _REVERSIBLE and len(inputs) == 1:
        return inputs if inputs[0].type.size == node.type.size else ()
    if kind in _OFFSETS:
        return [each for each, other in node.pairs if other.splat is not None]
    if kind in _NEUTRAL:
        return [each for each, other in node.pairs if other.splat in _NEUTRAL[kind]]
    if kind in ("maximum", "minimum"):
        return [each for each, other in node.pairs if other is each or other.splat is not None]
    if kind == "select":
        return inputs[1:]
    if kind == "slice" and inputs[0].kind in _ENLARGING:
        return inputs[0].inputs
    if kind in ("slice", "dynamic_slice", "dynamic_update_slice"):  # Of the whole.
        return [each for each in inputs[:2] if each.type == node.type][-1:]
    if kind == "concatenate" and all(each.kind == "slice" for each in inputs):
        return inputs[0].inputs
    return inputs[:1] if kind == "loop_carried" and inputs[1] is node else ()
