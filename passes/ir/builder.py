"""Emit StableHLO ops, for static and dynamic shapes alike.

jaxlib's generated builders take four times as long for each op, and 30 ms to import.
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import prod
from typing import Self, TypeAlias

from jaxlib.mlir import ir

from sanopt.passes.ir.attributes import i64_attribute, integers
from sanopt.passes.ir.context import stablehlo
from sanopt.passes.ir.floats import format_named
from sanopt.passes.ir.types import (
    Value,
    element,
    is_complex,
    shape,
    signless,
    tensor_type,
    unsigned,
    with_element,
)

Extent: TypeAlias = int | Value  # A number, or a scalar i32.
Operand: TypeAlias = Value | int | str  # A tensor, a scalar tensor, or a literal as MLIR writes it.
Attributes: TypeAlias = Mapping[str, ir.Attribute]

# On a bitcast of our own, so that a later `nan-preserving` finds nothing new to guard.
SIGN_BLIND = "sanopt.sign_blind"


class Builder:
    """Creates ops at one insertion point, all with one location."""

    def __init__(self, point: ir.InsertionPoint, location: ir.Location) -> None:
        self.point = point
        self.location = location

    @classmethod
    def before(cls, op: ir.Operation | ir.OpView) -> Self:
        return cls(ir.InsertionPoint(op), op.location)

    @classmethod
    def after(cls, value: Value) -> Self:
        owner = value.owner
        if isinstance(owner, ir.Block):
            return cls(ir.InsertionPoint.at_block_begin(owner), value.location)
        return cls(ir.InsertionPoint.after(owner), value.location)

    # Any op.

    def create(
        self,
        name: str,
        results: Sequence[ir.Type] = (),
        operands: Sequence[Value] = (),
        attributes: Attributes | None = None,
        regions: int = 0,
    ) -> ir.Operation:
        return ir.Operation.create(
            name,
            results,
            operands,
            dict(attributes or {}),
            None,
            regions,
            self.location,
            self.point,
        ).operation

    def op(self, name: str, result: ir.Type, *operands: Value, **attributes: ir.Attribute) -> Value:
        """The result of a new `stablehlo.<name>`."""
        return ir.Operation.create(
            f"stablehlo.{name}", [result], operands, attributes, None, 0, self.location, self.point
        ).result

    def copy(
        self,
        op: ir.Operation,
        *operands: Value,
        result: ir.Type | None = None,
        attributes: Attributes | None = None,
    ) -> ir.Operation:
        """`op` again, with its leading operands, its result type or some attributes changed."""
        copy = op.clone(self.point).operation
        for position, operand in enumerate(operands):
            copy.operands[position] = operand
        for name, attribute in (attributes or {}).items():
            copy.attributes[name] = attribute
        if result is not None:
            copy.result.set_type(result)
        return copy

    def copy_region(self, op: ir.Operation, number: int, destination: ir.Region) -> ir.Block:
        donor = self.copy(op)
        donor.regions[number].blocks[0].append_to(destination)
        donor.erase()
        return destination.blocks[0]

    def tensor(self, sizes: Sequence[int], kind: ir.Type) -> ir.RankedTensorType:
        return ir.RankedTensorType.get(list(sizes), kind, loc=self.location)

    # Constants.

    def constant(self, literal: int | str, type: ir.Type) -> Value:
        """A splat of static shape. `literal` is MLIR's: `1.0`, `true`, `0x7FC00000`."""
        tensor = ir.RankedTensorType(type)
        kind = tensor.element_type
        if not isinstance(kind, ir.ComplexType):
            return self.op("constant", type, value=ir.Attribute.parse(f"dense<{literal}> : {type}"))
        # The bindings cannot hand back a complex attribute that they have parsed.
        part = format_named(str(kind.element_type))
        size = part.width // 8
        parts = part.bits(float(literal)).to_bytes(size, sys.byteorder) + bytes(size)
        splat = ir.DenseElementsAttr.get(parts, type=kind, shape=tensor.shape)
        return self.op("constant", type, value=splat)

    def full(self, literal: int | str, sizes: Sequence[int], kind: ir.Type) -> Value:
        return self.constant(literal, self.tensor(sizes, kind))

    def like(self, like: Value, operand: Operand, kind: ir.Type | None = None) -> Value:
        """`operand` in the shape of `like`. A literal takes its element type too, or `kind`."""
        if not isinstance(operand, int | str):
            return operand if shape(operand) == shape(like) else self.broadcast_like(like, operand)
        if tensor_type(like).has_static_shape:
            return self.constant(operand, with_element(like, kind or element(like)))
        return self.broadcast_like(like, self.full(operand, [], kind or element(like)))

    def iota(self, count: int) -> Value:
        return self.op("iota", self.tensor([count], unsigned(32)), iota_dimension=i64_attribute(0))

    # Elementwise ops.

    def elementwise(self, name: str, first: Value, *others: Operand) -> Value:
        """An op whose result has the type of its first operand."""
        return self.op(name, first.type, first, *(self._beside(first, each) for each in others))

    def compare(self, direction: str, left: Value, right: Operand) -> Value:
        attribute = stablehlo.ComparisonDirectionAttr.get(direction)
        result, other = with_element(left, signless(1)), self._beside(left, right)
        return self.op("compare", result, left, other, comparison_direction=attribute)

    def select(self, predicate: Value, on_true: Value, on_false: Operand) -> Value:
        return self.op("select", on_true.type, predicate, on_true, self._beside(on_true, on_false))

    def cast(self, name: str, value: Value, kind: ir.Type) -> Value:
        """A `convert`, `bitcast_convert`, `real` or `imag` to another element type."""
        return self.op(name, with_element(value, kind), value)

    def convert(self, value: Value, kind: ir.Type) -> Value:
        return value if element(value) == kind else self.cast("convert", value, kind)

    def bitcast(self, value: Value, kind: ir.Type) -> Value:
        return self.cast("bitcast_convert", value, kind)

    def bits(self, value: Value) -> Value:
        """The bits of a float, as a signed integer."""
        return self.bitcast(value, signless(ir.FloatType(element(value)).width))

    def bits_for_test(self, value: Value) -> Value:
        """The bits of a float, for a use in which the sign of a zero decides no class."""
        result = with_element(value, signless(ir.FloatType(element(value)).width))
        return self.op("bitcast_convert", result, value, **{SIGN_BLIND: ir.BoolAttr.get(True)})

    def parts(self, value: Value) -> list[Value]:
        """The real and the imaginary part, or a real value alone."""
        if not isinstance(kind := element(value), ir.ComplexType):
            return [value]
        return [self.cast(name, value, kind.element_type) for name in ("real", "imag")]

    def from_parts(self, parts: Sequence[Value]) -> Value:
        if len(parts) == 1:
            return parts[0]
        kind = ir.ComplexType.get(element(parts[0]))
        return self.op("complex", with_element(parts[0], kind), *parts)

    def move_as_bits(self, move: Callable[..., Value], *values: Value) -> Value:
        """move(x, y) -> float(move(bits(x), bits(y))), for each part of complex numbers"""
        by_part = zip(*map(self.parts, values), strict=True)
        return self.from_parts(
            [self.bitcast(move(*map(self.bits, parts)), element(parts[0])) for parts in by_part]
        )

    def from_real(self, value: Value, like: Value) -> Value:
        """`value` in the element type of `like`, in both parts if that is complex."""
        if not is_complex(like):
            return self.convert(value, element(like))
        part = self.convert(value, ir.ComplexType(element(like)).element_type)
        return self.from_parts([part, part])

    def is_nan(self, value: Value) -> Value:
        return self.compare("NE", value, value)

    def is_finite(self, value: Value) -> Value:
        """By `v - v == 0`, which serves complex numbers too, and back ends without `is_finite`."""
        return self.compare("EQ", self.elementwise("subtract", value, value), "0.0")

    def _beside(self, first: Value, other: Operand) -> Value:
        is_ready = not isinstance(other, int | str) and other.type == first.type
        return other if is_ready else self.like(first, other)  # type: ignore[return-value]

    # Shapes.

    def extents(self, value: Value) -> list[Extent]:
        return [
            size if size >= 0 else self._dimension_size(value, axis)
            for axis, size in enumerate(shape(value))
        ]

    def scaled(self, extent: Extent, *, times: int = 1, over: int = 1) -> Extent:
        if isinstance(extent, int):
            return extent * times // over
        return self.elementwise("divide", self.elementwise("multiply", extent, times), over)

    def count(self, value: Value, axes: Iterable[int]) -> Value:
        """How many elements `axes` span, as a scalar i32."""
        extents, count = self.extents(value), self.full(1, [], signless(32))
        for axis in axes:
            count = self.elementwise("multiply", count, extents[axis])
        return count

    def shape_of(self, value: Value) -> Value:
        """The run-time shape of `value`, as a vector of i32."""
        return self._vector(self._dimension_size(value, axis) for axis in range(len(shape(value))))

    def shaped(
        self, name: str, extents: Sequence[Extent], *operands: Value, **attributes: ir.Attribute
    ) -> Value:
        """An op with its first operand's element type, or its `dynamic_` twin if it needs one."""
        unknown = ir.ShapedType.get_dynamic_size()
        sizes = [each if isinstance(each, int) else unknown for each in extents]
        result = self.tensor(sizes, element(operands[0]))
        if result.has_static_shape:
            return self.op(name, result, *operands, **attributes)
        return self.op(f"dynamic_{name}", result, *operands, self._vector(extents), **attributes)

    def reshape(self, value: Value, extents: Sequence[Extent]) -> Value:
        return self.shaped("reshape", extents, value)

    def flatten(self, value: Value) -> Value:
        return self.reshape(value, [prod(shape(value))])

    def transpose(self, value: Value, order: Sequence[int]) -> Value:
        result = self.tensor([shape(value)[axis] for axis in order], element(value))
        return self.op("transpose", result, value, permutation=integers(order))

    def broadcast(
        self, value: Value, extents: Sequence[Extent], axes: Iterable[int] | None = None
    ) -> Value:
        """Spread `value` to `extents`. Its own axes land on `axes`, by default the leading ones."""
        landing = integers(range(len(shape(value))) if axes is None else axes)
        return self.shaped("broadcast_in_dim", extents, value, broadcast_dimensions=landing)

    def broadcast_like(self, like: Value, value: Value, axes: Iterable[int] | None = None) -> Value:
        result = with_element(like, element(value))
        landing = integers(range(len(shape(value))) if axes is None else axes)
        if result.has_static_shape:
            return self.op("broadcast_in_dim", result, value, broadcast_dimensions=landing)
        if not shape(value) and (bounded := self._broadcast_to_bounds(like, value)):
            return bounded
        sizes = self.shape_of(like)
        return self.op(
            "dynamic_broadcast_in_dim", result, value, sizes, broadcast_dimensions=landing
        )

    def slice(self, value: Value, spans: Sequence[range]) -> Value:
        return self.shaped(
            "slice",
            [len(span) for span in spans],
            value,
            start_indices=integers(span.start for span in spans),
            limit_indices=integers(span.stop for span in spans),
            strides=integers(span.step for span in spans),
        )

    def index(self, value: Value, fixed: Mapping[int, int]) -> Value:
        """Index the axes in `fixed`, and keep the others whole."""
        sizes = dict(enumerate(shape(value)))
        spans = [
            range(fixed[a], fixed[a] + 1) if a in fixed else range(n) for a, n in sizes.items()
        ]
        kept = [size for axis, size in sizes.items() if axis not in fixed]
        return self.reshape(self.slice(value, spans), kept)

    def stack(self, values: Iterable[Value]) -> Value:
        return self._concatenate([self.reshape(each, [1, *shape(each)]) for each in values])

    def _concatenate(self, rows: Sequence[Value]) -> Value:
        sizes = [len(rows), *shape(rows[0])[1:]]
        return self.shaped("concatenate", sizes, *rows, dimension=i64_attribute(0))

    def _vector(self, extents: Iterable[Extent]) -> Value:
        return self._concatenate(
            [
                self.full(n, [1], signless(32)) if isinstance(n, int) else self.reshape(n, [1])
                for n in extents
            ]
        )

    def _dimension_size(self, value: Value, axis: int) -> Value:
        result = self.tensor([], signless(32))
        return self.op("get_dimension_size", result, value, dimension=i64_attribute(axis))

    def _broadcast_to_bounds(self, like: Value, scalar: Value) -> Value | None:
        """XLA runs bounded shapes but no dynamic broadcast, so fill the bounds and then trim."""
        type = tensor_type(like)
        if type.encoding is None or not stablehlo.TypeExtensions.isinstance(type.encoding):
            return None
        bounds = stablehlo.TypeExtensions(type.encoding).bounds
        sizes = [max(pair) for pair in zip(type.shape, bounds, strict=True)]
        if min(sizes) < 0:
            return None
        value = self.broadcast(scalar, sizes)
        for axis in filter(type.is_dynamic_dim, range(type.rank)):
            value = ir.Operation.create(
                "stablehlo.set_dimension_size",
                operands=[value, self._dimension_size(like, axis)],
                attributes={"dimension": i64_attribute(axis)},
                loc=self.location,
                ip=self.point,
                infer_type=True,
            ).result
        return value

    # Ops with a body.

    def reduce(
        self, combiner: str, value: Value, start: int | str, axes: Iterable[int] | None = None
    ) -> Value:
        """Fold `axes`, by default all of them, with the op named `combiner`."""
        if not (gone := sorted(range(len(shape(value))) if axes is None else axes)):
            return value
        sizes = [size for axis, size in enumerate(shape(value)) if axis not in gone]
        operands, attributes = (
            [value, self.full(start, [], element(value))],
            {"dimensions": integers(gone)},
        )
        return self.reduction("stablehlo.reduce", combiner, sizes, operands, attributes)

    def reduction(
        self,
        name: str,
        combiner: str | None,
        sizes: Sequence[int],
        operands: Sequence[Value],
        attributes: Attributes,
    ) -> Value:
        """An op with a body that applies `combiner`, or that keeps the newer value."""
        kind = element(operands[0])
        op = self.create(name, [self.tensor(sizes, kind)], operands, attributes, regions=1)
        self.fill_body(op.regions[0], combiner, kind)
        return op.result

    def fill_body(self, region: ir.Region, combiner: str | None, kind: ir.Type) -> None:
        block = region.blocks.append(self.tensor([], kind), self.tensor([], kind))
        inner = Builder(ir.InsertionPoint(block), self.location)
        old, new = block.arguments
        inner.create(
            "stablehlo.return", [], [inner.elementwise(combiner, old, new) if combiner else new]
        )
