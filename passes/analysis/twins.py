"""Whether a compiler may find that two integers are the same, and so that `i - j` is a constant."""

from collections.abc import Iterator, Sequence
from itertools import count, product

from sanopt.passes.analysis.node import Node
from sanopt.passes.ir.attributes import member
from sanopt.passes.ir.ops import Trait, kinds_with

_MOST_STEPS, _MOST_PAIRS = 50, 100
# These cancel in pairs, or pass their operand on.
_REVERSIBLE = kinds_with(Trait.RESHAPES | Trait.IDENTITY)
_REVERSIBLE |= {"convert", "negate", "not", "guard", "phi"}
_ENLARGING = ("broadcast_in_dim", "concatenate", "pad")
_OFFSETS = ("add", "subtract", "xor")  # One constant may cancel another, as in `i + 1 - 1`.
# At once, as in `p & True`, or in pairs, as in `i * -1 * -1`.
_DROPS_OUT_WITH = {"and": (1, -1), "or": (0,), "multiply": (1, -1), "divide": (1, -1)}
_COMMUTATIVE = kinds_with(Trait.COMMUTATIVE)


def may_be_twins(one: Node, other: Node) -> bool:
    """Also true if it would take too long to tell."""
    return not _are_apart(one, other) and _may_become_same(one, other, count())


def _are_apart(one: Node, other: Node) -> bool:
    """As `i - 1` and `i - 2` are. `lower-isnan` writes such pairs, and they need no guard."""
    if one.kind != other.kind or one.kind not in _OFFSETS or one.inputs[0] is not other.inputs[0]:
        return False
    first, second = one.inputs[1].splat, other.inputs[1].splat
    return first is not None and second is not None and first != second


def _may_become_same(one: Node, other: Node, tried: Iterator[int]) -> bool:
    if one is other:
        return True
    forms, other_forms = _forms(one), _forms(other)
    if forms is None or other_forms is None:
        return True
    return any(
        next(tried) >= _MOST_PAIRS or _may_merge(*pair, tried)
        for pair in product(forms, other_forms)
    )


def _may_merge(one: Node, other: Node, tried: Iterator[int]) -> bool:
    """By the elimination of common subexpressions."""
    if one is other:
        return True
    if one.kind != other.kind or one.type != other.type or len(one.inputs) != len(other.inputs):
        return False
    if one.is_argument or one.kind in ("element", "external"):
        return False
    if one.kind == "loop_carried" and one.op == other.op:  # XLA keeps one counter for a loop.
        return True
    orders = [other.inputs, other.inputs[::-1]] if one.kind in _COMMUTATIVE else [other.inputs]
    return _settings(one) == _settings(other) and any(
        all(
            a.type == b.type and _may_become_same(a, b, tried)
            for a, b in zip(one.inputs, order, strict=True)
        )
        for order in orders
    )


def _settings(node: Node) -> list[object]:
    attributes = node.op.attributes
    return [member(attributes, name) for name in attributes if not name.startswith("sanopt.")]


def _forms(node: Node) -> list[Node] | None:
    """What `node` may be simplified to, or None if that is far off. Twins have two that merge."""
    found, simplest = [node], []
    for each in found:  # Grows as it is read.
        if len(found) > _MOST_STEPS:
            return None
        if simpler := _simpler(each):
            found += (form for form in simpler if form not in found)
        else:
            simplest.append(each)
    return simplest


def _simpler(node: Node) -> Sequence[Node]:
    kind, inputs = node.kind, node.inputs
    if kind in _REVERSIBLE and len(inputs) == 1:
        return inputs if inputs[0].type.size == node.type.size else ()
    if kind in _OFFSETS:
        return [each for each, other in node.pairs if _is_constant(other)]
    if kind in _DROPS_OUT_WITH:
        return [each for each, other in node.pairs if other.splat in _DROPS_OUT_WITH[kind]]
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


def _is_constant(node: Node) -> bool:
    return node.splat is not None or node.source.kind == "constant"
