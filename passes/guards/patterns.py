"""The guards: for each, what it hides, how it is emitted and how it is recognised again.

Every guard gives back the bits that it was given, and is built from ops that fuse.
"""

import math
from abc import ABC, abstractmethod
from functools import partial, reduce
from typing import ClassVar, NamedTuple

from jaxlib.mlir import ir

from sanopt.passes.analysis import facts as f
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import mark
from sanopt.passes.guards.runtime_zero import SCALAR_BODIES, RuntimeZeros
from sanopt.passes.ir.attributes import direction, i64_attribute, member
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.floats import format_named
from sanopt.passes.ir.types import (
    Value,
    element,
    is_inexact,
    signless,
    tensor_type,
    unsigned,
    with_element,
)
from sanopt.passes.ir.walk import find_ops

_IOTAS = ("iota", "dynamic_iota")
# The second is for a reducer's body, which may use no op from outside, even after `cse`.
_MINUS_ONE_FIRST = ("dense<[-1, -2]> : tensor<2xi32>", "dense<[-1, -3]> : tensor<2xi32>")
_LABEL = "sanopt.guard"
_PRODUCER = f.ANYTHING & ~(f.WHOLE | f.PARTLY_KNOWN)


class Pattern(ABC):
    """A guard on one value that is not complex."""

    hides: ClassVar[f.Facts]
    # On the last op of a guard that its ops alone do not give away. Stored modules hold these.
    label: ClassVar[str] = ""
    route: ClassVar[tuple[int, ...]] = ()  # The operands that lead from there to the value.

    @abstractmethod
    def emit(self, builder: Builder, value: Value, shared: "Shared") -> Value: ...

    def match(self, node: Node) -> Node | None:
        """The guarded value, if `node` ends this guard."""
        value = node
        for number in self.route:
            if number >= len(value.inputs):
                return None
            value = value.inputs[number]
        return value if value.type == node.type else None

    def labelled(self, last: Value) -> Value:
        ir.OpResult(last).owner.attributes[_LABEL] = ir.StringAttr.get(self.label)
        return last


class Shared(NamedTuple):
    """What the guards of one module have in common."""

    zeros: RuntimeZeros
    nevers: dict[tuple[ir.Block, object], Value]


class Fence(Pattern):
    """v -> select(v == w, w, v), where w = v + the largest number

    Hides the op that made `v`, from XLA and from LLVM, in ops that every compiler has. Only an
    infinity equals its `w`. A test for NaN would be shorter, but LLVM deletes it wherever it can
    rule NaN out, and one of `v + v` would flush subnormals. It folds with a constant, sinks below a
    broadcast, and reads `v` three times, which can split a kernel.
    """

    hides = _PRODUCER

    def emit(self, builder: Builder, value: Value, shared: Shared | None = None) -> Value:
        format = format_named(str(element(value)))
        far = builder.elementwise("add", value, format.literal(format.largest))
        return builder.select(builder.compare("EQ", value, far), far, value)

    def match(self, node: Node) -> Node | None:
        if not node.type.float_width or node.type.is_complex:
            return None
        test, far, value = node.inputs
        if far.kind != "add" or not _is_equality(test) or {*test.inputs} != {value, far}:
            return None
        return value if value in far.inputs and any(each.splat for each in far.inputs) else None


class OptionalFence(Pattern):
    """A fence that only makes XLA round, and so may go if `xla_allow_excess_precision` is off."""

    hides, label, route = f.UNROUNDED | f.NARROWED, "optional_fence", (2,)

    def emit(self, builder: Builder, value: Value, shared: Shared | None = None) -> Value:
        return self.labelled(FENCE.emit(builder, value))

    def remove_all(self, module: ir.Module) -> None:
        for select in find_ops(module.operation, ["stablehlo.select"]):
            if _label_of(select) == self.label:
                select.result.replace_all_uses_with(select.operands[2])


class RoundToBf16(Pattern):
    """v -> reduce_precision(v, e8m7)

    Makes XLA:CPU round a bf16 value that it has computed in f32, and stays in f32 to do so.
    XLA:GPU deletes it.
    """

    hides, label, route = OptionalFence.hides, "round", (0,)

    def emit(self, builder: Builder, value: Value, shared: Shared) -> Value:
        exponent, mantissa = (ir.IntegerAttr.get(signless(32), bits) for bits in (8, 7))
        bits = {"exponent_bits": exponent, "mantissa_bits": mantissa}
        return self.labelled(builder.op("reduce_precision", value.type, value, **bits))


class BitsFence(Pattern):
    """v -> float(select(v == w, bits(w), bits(v))), with the `w` of a `Fence`

    IREE and YNNPACK compute bf16 in f32, a plain fence included, and round only to give the bits.
    """

    hides, label, route = Fence.hides, "bits_fence", (0, 2, 0)

    def emit(self, builder: Builder, value: Value, shared: Shared | None = None) -> Value:
        format = format_named(str(element(value)))
        far = builder.elementwise("add", value, format.literal(format.largest))
        arms = builder.bits_for_test(far), builder.bits_for_test(value)
        bits = builder.select(builder.compare("EQ", value, far), *arms)
        return self.labelled(builder.bitcast(bits, element(value)))


class AddZeroToBits(Pattern):
    """v -> float(bits(v) + 0), with a zero that is known only at run time

    Hides the op that made `v`, and any constant, from XLA and from LLVM. It reads `v` once. An xor
    would not do: two in a row, as a caller and its callee may place them, cancel.
    """

    hides, label, route = f.ANYTHING & ~f.BROADCAST, "add_zero", (0, 0, 0)

    def emit(self, builder: Builder, value: Value, shared: Shared) -> Value:
        bits = builder.bitcast(value, unsigned(ir.FloatType(element(value)).width))
        same = builder.elementwise("add", bits, shared.zeros.like(builder.point.block, bits))
        return self.labelled(builder.bitcast(same, element(value)))


class ShiftBitsByZero(Pattern):
    """v -> float(narrow(widen(bits(v)) >> 0))

    For a computed f16. Given an add of 16 bits, LLVM may pick vectors of 16 and then abort on a
    broadcast. It would narrow a wide add, but cannot narrow a shift.
    """

    hides, label, route = AddZeroToBits.hides, "shift_by_zero", (0, 0, 0, 0, 0)

    def emit(self, builder: Builder, value: Value, shared: Shared) -> Value:
        wide = builder.convert(builder.bitcast(value, unsigned(16)), unsigned(32))
        zero = shared.zeros.like(builder.point.block, wide)
        same = builder.convert(builder.elementwise("shift_right_logical", wide, zero), unsigned(16))
        return self.labelled(builder.bitcast(same, element(value)))


class NeverFlipBits(AddZeroToBits):
    """v -> float(select(iota == -1, ~bits(v), bits(v)))

    The fence for fp8. A CPU emulates each fp8 op at length, and LLVM can take minutes over several
    that read one value.
    """

    label = "never_flip"

    def emit(self, builder: Builder, value: Value, shared: Shared) -> Value:
        same = NEVER_NEGATE.emit(builder, builder.bitcast(value, unsigned(8)))
        return self.labelled(builder.bitcast(same, element(value)))


class SubtractZero(Pattern):
    """v -> v - 0.0, with a zero that is known only at run time

    As `AddZeroToBits`, but a multiply fuses with it for free, and YNNPACK's kernels take it.
    YNNPACK stores a broadcast that has other users, so next to a reduction each has its own zero.
    It would flush a subnormal, so it is only for results that have been flushed already.
    """

    hides, label, route = AddZeroToBits.hides, "subtract_zero", (0,)

    def __init__(self, *, shares_zero: bool) -> None:
        self._shares_zero = shares_zero

    def emit(self, builder: Builder, value: Value, shared: Shared) -> Value:
        zeros, block = shared.zeros, builder.point.block
        zero = zeros.like(block, value) if self._shares_zero else zeros.unshared(builder, value)
        return self.labelled(builder.elementwise("subtract", value, zero))


class NeverNegate(Pattern):
    """v -> select(iota == -1, -v, v)

    Hides from XLA that `v` is a constant or a broadcast. LLVM sees through it, so it costs nothing
    at run time, and hides nothing from LLVM.
    """

    hides = f.ANYTHING & ~f.SEEN_BY_LLVM

    def emit(self, builder: Builder, value: Value, shared: Shared | None = None) -> Value:
        # The first user in a block comes before the others, so they can share what it needed.
        nevers, type = shared.nevers if shared else {}, tensor_type(value)
        key = (builder.point.block, tuple(type.shape) if type.has_static_shape else value)
        if key not in nevers:
            nevers[key] = self._never(builder, value)
        opposite = builder.elementwise("negate" if is_inexact(value) else "not", value)
        return builder.select(nevers[key], opposite, value)

    def _never(self, builder: Builder, like: Value) -> Value:
        """`iota_0 + iota_1 + ... == -1`, which varies along every axis and so is no broadcast.

        An iota of one element is a constant, so where there may be only one, the -1 is hidden.
        """
        type = with_element(like, signless(32))
        is_static = type.has_static_shape
        iota = ("iota", type) if is_static else ("dynamic_iota", type, builder.shape_of(like))
        axes = [axis for axis, extent in enumerate(type.shape) if extent > 1 or extent < 0]
        iotas = [builder.op(*iota, iota_dimension=i64_attribute(axis)) for axis in axes]
        index = reduce(partial(builder.elementwise, "add"), iotas or [builder.constant(0, type)])
        if max(type.shape, default=1) > 1:
            return builder.compare("EQ", index, -1)
        hidden = builder.broadcast_like(like, _hidden_minus_one(builder))
        return builder.compare("EQ", index, hidden)

    def match(self, node: Node) -> Node | None:
        test, negated, value = node.inputs
        test = test.inputs[0] if test.kind == "broadcast_in_dim" else test
        if (
            negated.kind not in ("negate", "not")
            or negated.inputs != [value]
            or not _is_equality(test)
        ):
            return None
        index, target = sorted(test.inputs, key=self._is_minus_one)
        while index.kind == "add" and index.inputs[1].kind in _IOTAS:
            index = index.inputs[0]
        is_index = index.kind in _IOTAS or index.splat == 0 or _LABEL in index.op.attributes
        return value if is_index and self._is_minus_one(target) else None

    def _is_minus_one(self, node: Node) -> bool:
        return _is_hidden_minus_one(node) or node.splat == -1


class NeverNegateByAngle(NeverNegate):
    """v -> select(atan2(0, 1) == -1, -v, v), for LiteRT, whose converter folds an iota"""

    label = "angle"

    def _never(self, builder: Builder, like: Value) -> Value:
        return builder.like(like, builder.compare("EQ", unfolded_zero(builder), "-1.0"))


def unfolded_zero(builder: Builder) -> Value:
    """atan2(0, 1). It is the one function that LiteRT's converter leaves to run time."""
    zero = builder.full("0.0", [], ir.F32Type.get())
    return NEVER_NEGATE_BY_ANGLE.labelled(builder.elementwise("atan2", zero, "1.0"))


BITS_FENCE, NEVER_NEGATE_BY_ANGLE = BitsFence(), NeverNegateByAngle()
FENCE, OPTIONAL_FENCE, NEVER_NEGATE = Fence(), OptionalFence(), NeverNegate()
ADD_ZERO_TO_BITS, NEVER_FLIP_BITS, ROUND_TO_BF16 = AddZeroToBits(), NeverFlipBits(), RoundToBf16()
SHIFT_BITS_BY_ZERO = ShiftBitsByZero()
SUBTRACT_ZERO, SUBTRACT_OWN_ZERO = SubtractZero(shares_zero=True), SubtractZero(shares_zero=False)
_BY_LABEL = {
    each.label: each
    for each in (
        BITS_FENCE,
        NEVER_FLIP_BITS,
        OPTIONAL_FENCE,
        ROUND_TO_BF16,
        SUBTRACT_ZERO,
        ADD_ZERO_TO_BITS,
        SHIFT_BITS_BY_ZERO,
    )
}
_LAST_OPS = frozenset({"atan2", "bitcast_convert", "reduce_precision", "select", "subtract"})


def mask_select(builder: Builder, predicate: Value, kind: ir.Type) -> Value:
    """convert(p) -> select(p, 1, 0), which hides that the value came from a bool"""
    part = kind.element_type if isinstance(kind, ir.ComplexType) else kind
    one, zero = (builder.like(predicate, number, part) for number in ("1.0", "0.0"))
    return builder.convert(builder.select(predicate, one, zero), kind)


def _is_mask(select: Node) -> bool:
    test, one, zero = select.inputs
    is_shaped = select.type.float_width and test.type.shape == select.type.shape
    return bool(is_shaped) and one.splat == 1 and repr(zero.splat) == "0.0"


def one_sided_clamp(builder: Builder, op: ir.Operation) -> list[Value]:
    """max(a, b) -> clamp(b, a, inf), and min(a, b) -> clamp(-inf, a, b), which no library takes"""
    value, bound = op.operands
    is_max = op.name.endswith("maximum")
    infinity = format_named(str(element(value))).literal(math.inf if is_max else -math.inf)
    limit = builder.like(value, infinity)
    operands = (bound, value, limit) if is_max else (limit, value, bound)
    return [builder.op("clamp", op.result.type, *operands)]


def with_a_wall_after(builder: Builder, op: ir.Operation) -> list[Value]:
    """Keeps XLA from merging `op` with any op that reads it."""
    mark(copy := builder.copy(op), "walled")
    return [
        NEVER_NEGATE.emit(builder, x)
        if isinstance(element(x), ir.FloatType | ir.IntegerType)
        else x
        for x in copy.results
    ]


def recognise(node: Node) -> None:
    """If `node` ends a guard, make it stand for the whole, so that a second run adds none."""
    label = _label_of(node.op) if node.kind in _LAST_OPS else ""
    if label == NEVER_NEGATE_BY_ANGLE.label:
        node.kind, node.inputs = "phi", []  # An `unfolded_zero` is as unknown as an argument.
    elif label in _BY_LABEL:
        _collapse(node, _BY_LABEL[label])
    elif node.kind == "select" and _is_mask(node):
        node.kind, node.inputs, node.hides = "mask", node.inputs[:1], Fence.hides
    elif node.kind == "select" and not _collapse(node, FENCE):
        _collapse(node, NEVER_NEGATE)
    elif node.kind == "clamp" and node.inputs[0].type == node.type == node.inputs[2].type:
        _recognise_one_sided(node)


def _recognise_one_sided(clamp: Node) -> None:
    low, value, high = clamp.inputs
    if high.splat == math.inf:
        clamp.kind, clamp.inputs = "maximum", [value, low]
    elif low.splat == -math.inf:
        clamp.kind, clamp.inputs = "minimum", [value, high]


def _label_of(op: ir.Operation) -> str:
    label = op.attributes.get(_LABEL)
    return label.value if isinstance(label, ir.StringAttr) else ""


def _collapse(node: Node, pattern: Pattern) -> bool:
    if guarded := pattern.match(node):
        node.kind, node.inputs, node.hides = "guard", [guarded], pattern.hides
    return guarded is not None


def _is_equality(node: Node) -> bool:
    return node.kind == "compare" and direction(node.op) == "EQ"


def _hidden_minus_one(builder: Builder) -> Value:
    """The first of two numbers behind a barrier.

    A scalar would not do: on jax 0.10 the barrier goes early, and a scalar constant is then fused
    and folded.
    """
    in_body = builder.point.block.owner.operation.name in SCALAR_BODIES
    numbers = ir.DenseElementsAttr(ir.Attribute.parse(_MINUS_ONE_FIRST[in_body]))
    pair = builder.op("constant", numbers.type, value=numbers)
    return builder.index(builder.elementwise("optimization_barrier", pair), {0: 0})


def _is_hidden_minus_one(node: Node) -> bool:
    while node.kind in ("broadcast_in_dim", "dynamic_broadcast_in_dim", "reshape", "slice"):
        if node.kind == "slice" and node.integers("limit_indices") != [1]:
            return False
        node = node.inputs[0]
    if node.kind != "optimization_barrier" or node.type.size != 2:
        return False
    (source,) = node.inputs
    numbers = member(source.op.attributes, "value") if source.kind == "constant" else None
    return any(numbers == ir.Attribute.parse(each) for each in _MINUS_ONE_FIRST)
