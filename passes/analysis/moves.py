"""The transfer functions of `VisibleFacts` for the ops that only move elements."""

import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import TypeAlias

from sanopt.passes.analysis import facts as f
from sanopt.passes.analysis.facts import Facts
from sanopt.passes.analysis.node import Node
from sanopt.passes.ir.ops import Trait, kinds_with
from sanopt.passes.xla import SMALL_LOOP_BYTES

Known: TypeAlias = Mapping[Node, Facts]
_UPDATED = f.made_by("dynamic_update_slice", "scatter")


def phi(node: Node, facts: Known) -> Facts:
    found = 0
    for each in node.inputs:
        found |= facts[each]
    return found


def _phi_or_result(node: Node, facts: Known) -> Facts:
    """The index that an argmax gives beside its value has none of that value's arithmetic."""
    is_index = not node.type.float_width and node.inputs and node.inputs[0].value is None
    if is_index and node.inputs[0].kind == "chlo.top_k" and _has_one_choice(node.inputs[0]):
        return f.ANY_CONSTANT | f.BROADCAST
    return phi(node, facts) & (f.WHOLE if is_index else f.ANYTHING)


def _has_one_choice(top_k: Node) -> bool:
    return top_k.inputs[0].type.shape[-1:] in ((1,), (math.inf,))


def _same_layout(node: Node, facts: Known) -> Facts:
    return facts[node.inputs[0]]


def _imaginary_part(node: Node, facts: Known) -> Facts:
    (number,) = node.inputs
    return facts[number] if number.type.is_complex else f.ANY_CONSTANT | f.BROADCAST


def _rearrange(node: Node, facts: Known) -> Facts:
    return f.with_axes_renumbered(facts[node.inputs[0]])


def _broadcast(node: Node, facts: Known) -> Facts:
    source = node.inputs[0]
    if node.kind == "broadcast":
        return facts[source] | f.BROADCAST
    landing = node.integers("broadcast_dimensions") if source.type.size > 1 else ()
    uniform = _uniform(
        source.type.shape, facts[source] & f.BROADCAST, tuple(landing), node.type.shape
    )
    return facts[source] & ~f.BROADCAST | uniform


@cache
def _uniform(
    before: tuple[float, ...], found: Facts, landing: tuple[int, ...], after: tuple[float, ...]
) -> Facts:
    varying = {
        axis
        for own, axis in enumerate(landing)
        if before[own] > 1 and not found & f.uniform_along([own])
    }
    return f.uniform_along(
        axis for axis, extent in enumerate(after) if extent > 1 and axis not in varying
    )


def _slice(node: Node, facts: Known) -> Facts:
    """A slice or gather. With known indices it can cut a known piece out of a larger value."""
    source, *indices = node.inputs
    found = f.with_axes_renumbered(facts[source])
    if source.type.may_be_single or (node.kind == "gather" and 1 in source.type.shape):
        found |= f.BROADCAST
    if source.type.size == 1:
        return found
    if node.kind == "gather" and tuple(node.integers("slice_sizes")) == source.type.shape:
        return found | f.BROADCAST
    if node.kind == "dynamic_slice":  # Along an axis that is taken whole, any index is 0.
        axes = zip(indices, source.type.shape, node.type.shape, strict=True)
        indices = [index for index, whole, part in axes if part < whole < math.inf]
    if not all(facts[index] & (f.KNOWN | f.PARTLY_KNOWN) for index in indices):
        return found if found & f.BROADCAST else found & ~f.WHOLE
    if found & (f.PARTLY_KNOWN | f.NON_SPLAT | f.IOTA_DERIVED):
        found |= f.ANY_CONSTANT | f.BROADCAST
    return found


def _assemble(node: Node, facts: Known) -> Facts:
    """A concatenate, a pad or an update."""
    pieces = (
        node.inputs[:2] if node.kind in ("dynamic_update_slice", "dynamic_pad") else node.inputs
    )
    found = f.join(facts[piece] for piece in pieces) & ~f.WHOLE
    for position, piece in enumerate(pieces):
        is_base = node.kind == "dynamic_update_slice" and position == 0 and pieces[1].type.size > 0
        if piece.type.size >= node.type.size and not is_base:
            found |= facts[piece]
        elif facts[piece] & (f.KNOWN | f.BROADCAST) or node.kind == "pad":
            found |= f.PARTLY_KNOWN
    if node.kind == "concatenate":  # Slices may cancel it, and leave a state that never changes.
        found |= phi(node, facts) & f.LOOP_STATE
    if node.kind in ("pad", "dynamic_pad"):
        found |= facts[pieces[0]] & f.BROADCAST  # XLA pads first, and broadcasts afterwards.
        if _may_cut(node):  # Then the filling may be all that is left.
            found |= facts[pieces[1]] | f.BROADCAST
    filled = [piece for piece in pieces if piece.type.size > 0]
    if all(facts[piece] & f.KNOWN for piece in filled):
        found |= f.ANY_CONSTANT
    # Equal pieces make a broadcast, and adjacent slices of one value make that value.
    if all(facts[piece] & (f.CONSTANT | f.BROADCAST) for piece in filled) or _repeats(node):
        found |= f.BROADCAST
    return found


def _may_cut(pad: Node) -> bool:
    amounts = pad.integers("edge_padding_low") + pad.integers("edge_padding_high")
    return pad.kind == "dynamic_pad" or min(amounts, default=0) < 0


def _repeats(node: Node) -> bool:
    origins = {_origin(piece) for piece in node.inputs}
    return node.kind == "concatenate" and len(origins) == 1


def _origin(node: Node) -> Node:
    while node.kind in ("reshape", "broadcast_in_dim"):
        node = node.inputs[0]
    return node


def _choose(node: Node, facts: Known) -> Facts:
    """A select, if or case. It vanishes if the choice is known or makes no difference."""
    choice, *arms = node.inputs
    found = f.join(facts[arm] for arm in arms)
    if all(facts[each] & f.KNOWN for each in node.inputs):
        if facts[choice] & f.CONSTANT or found & f.NON_SPLAT or node.type.may_be_single:
            return found | f.ANY_CONSTANT
        # XLA leaves iotas and broadcasts unfolded, but drops a choice between equal arms.
        kept = found & ~f.WHOLE if _differ(arms) else found
        return kept | f.IOTA_DERIVED | facts[choice] & f.BROADCAST
    is_table = facts[choice] & f.ANY_CONSTANT == f.CONSTANT | f.NON_SPLAT | f.INEXACT
    may_take_one_arm = facts[choice] & f.CONSTANT and not is_table
    return found if may_take_one_arm else found & ~f.WHOLE | _shared_by(arms, choice, facts)


def _shared_by(arms: list[Node], choice: Node, facts: Known) -> Facts:
    """The facts of the whole that survive a choice made at run time, as the arms may be equal."""
    alike = f.WHOLE
    for arm in arms:
        alike &= facts[arm]
    if not alike & (f.CONSTANT | f.BROADCAST | f.LOOP_STATE):
        return 0
    return alike & facts[choice] & f.BROADCAST if _differ(arms) else alike


def _differ(arms: list[Node]) -> bool:
    return len({arm.splat for arm in arms} - {None}) > 1


def _loop_carried(node: Node, facts: Known) -> Facts:
    """A compiler sees into a loop only if the state never changes or the loop can be removed."""
    first, following, _ = node.inputs
    from_first, from_following = seen_through_loop(node, facts)
    return f.LOOP_STATE | facts[first] & from_first | facts[following] & from_following


def seen_through_loop(carry: Node, facts: Known) -> tuple[Facts, Facts]:
    """Which facts of its first value, and which of its next one, a loop's state may show."""
    _, following, condition = carry.inputs
    # XLA removes a loop of one trip.
    if facts[condition] & f.CONSTANT and (carry.is_unrolled or not _runs_twice(condition)):
        return f.ANYTHING, f.ANYTHING
    # XLA counts the bytes that a trip touches, which an update in place keeps few.
    is_small = carry.type.size <= SMALL_LOOP_BYTES or not carry.type.is_static
    fused = f.ENDS_IN_MULTIPLY | f.COMPLEMENT if is_small or facts[following] & _UPDATED else 0
    if facts[following] & (f.LOOP_STATE | f.KNOWN):
        return f.ANYTHING, f.WHOLE | fused
    return fused, fused


def has_unknown_targets(node: Node, facts: Known) -> bool:
    """Whether this is a scatter that can neither drop out nor become an elementwise op."""
    if node.kind != "scatter" or any(each.type.size == 0 for each in node.inputs):
        return False
    # The inputs are n operands, the indices and n updates. Fewer updates cannot cover an operand.
    indices, updates = node.inputs[len(node.inputs) // 2], node.inputs[-1]
    return not facts[indices] & f.KNOWN and updates.type.size < node.inputs[0].type.size


def _runs_twice(condition: Node) -> bool:
    counter = condition.inputs[0] if condition.kind == "compare" else condition
    following = counter.inputs[-1] if counter.kind == "phi" and counter.inputs else counter
    trips = following.inputs[0].counter_range if following.kind == "add" else None
    return trips is not None and len(trips[:2]) == 2


def _guard(node: Node, facts: Known) -> Facts:
    return facts[node.inputs[0]] & ~node.hides


def _barrier(node: Node, facts: Known) -> Facts:
    """It hides everything from XLA, but is gone by the time LLVM fuses."""
    return facts[node.inputs[0]] & f.SEEN_BY_LLVM


MOVES: dict[str, Callable[[Node, Known], Facts]] = {
    **dict.fromkeys([*kinds_with(Trait.RESHAPES), "bitcast_convert"], _rearrange),
    **dict.fromkeys([*kinds_with(Trait.IDENTITY), "reverse"], _same_layout),
    **dict.fromkeys(["real", "get_tuple_element"], _same_layout),
    "imag": _imaginary_part,
    **dict.fromkeys(kinds_with(Trait.BROADCASTS), _broadcast),
    **dict.fromkeys(kinds_with(Trait.SLICES), _slice),
    **dict.fromkeys(kinds_with(Trait.ASSEMBLES), _assemble),
    **dict.fromkeys(["select", "branch_result"], _choose),
    **dict.fromkeys(["guard", "mask"], _guard),
    "phi": _phi_or_result,
    "sort": phi,
    "optimization_barrier": _barrier,
    "loop_carried": _loop_carried,
    **dict.fromkeys(["output", "yield"], lambda node, facts: 0),
}
