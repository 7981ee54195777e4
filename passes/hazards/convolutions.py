"""A convolution kernel skips the zeros that the spec multiplies by, or adds zeros of its own."""

import math
from collections.abc import Iterator

from jaxlib.mlir import ir

from sanopt.passes.analysis.facts import KNOWN, PARTLY_KNOWN
from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard, HideConstant, Rewrite, is_marked, mark
from sanopt.passes.hazard import Example, Hazard, Severity
from sanopt.passes.ir.attributes import conv_numbers, i64_attribute
from sanopt.passes.ir.builder import Builder, Extent
from sanopt.passes.ir.floats import format_named
from sanopt.passes.ir.types import Value, element, tensor_type, with_element
from sanopt.passes.xla import (
    CONV_LIBRARY_FLOATS,
    CONV_LIBRARY_MAX_SPATIAL_RANK,
    CONV_LIBRARY_MIN_ELEMENTS,
    Stage,
)


def _padding(node: Node, analysis: Analyses) -> Iterator[Guard]:
    # An explicit pad would be folded into the convolution's own padding or dilation.
    for operand, other in node.pairs:
        if analysis.facts[operand] & PARTLY_KNOWN and analysis.may_hold(other, FPClass.NON_FINITE):
            yield HideConstant(node, operand, PARTLY_KNOWN)
    if all(analysis.facts[each] & KNOWN for each in node.floats):  # Folding skips them too.
        yield HideConstant(node, node.inputs[0])
    # An older partitioner pads the image in the result's type. Any guard can set that off.
    widens = 0 < node.inputs[0].type.float_width < node.type.float_width
    if widens and analysis.devices > 1 and not analysis.target.is_since("0.12"):
        yield Rewrite(node, _widened_first)
    at_risk = _may_skip_zeros(node, analysis) and analysis.may_hold(
        node.inputs[1], FPClass.NON_FINITE
    )
    if at_risk and not (is_marked(node, "padding_counted") or is_marked(node, "finite_operands")):
        yield Rewrite(node, _nan_where_skipped)


def _widened_first(builder: Builder, op: ir.Operation) -> list[Value]:
    return convolved_in(element(op.result), builder, op)


def convolved_in(kind: ir.Type, builder: Builder, op: ir.Operation) -> list[Value]:
    """conv(x, k) -> convert(conv(convert(x), convert(k))), which computes in `kind`"""
    operands = (builder.convert(each, kind) for each in op.operands[:2])
    wide = builder.copy(op, *operands, result=with_element(op.result, kind))
    return [builder.convert(wide.result, element(op.result))]


def _may_skip_zeros(node: Node, analysis: Analyses) -> bool:
    """XLA:CPU's library multiplies ordinary padding like any other zero. Its own loop does not."""
    if node.kind == "dynamic_conv" or any(step > 1 for step in node.integers("lhs_dilation")):
        return True
    padding = node.integers("padding")
    if not any(amount > 0 for amount in padding):
        return False
    if analysis.may_be_in_region(node):  # There XLA does not lay it out for a library.
        return True
    numbers = conv_numbers(node.op)
    image = [node.inputs[0].type.shape[axis] for axis in numbers.input_spatial_dimensions]
    kernel = [node.inputs[1].type.shape[axis] for axis in numbers.kernel_spatial_dimensions]
    smallest = min(each.type.size for each in (node, *node.inputs))
    if node.type.element not in CONV_LIBRARY_FLOATS or smallest < CONV_LIBRARY_MIN_ELEMENTS:
        return True
    if len(kernel) > CONV_LIBRARY_MAX_SPATIAL_RANK:
        return True
    # XLA swaps a large kernel with the image, and fills windows of pure padding with zero.
    swapped = math.prod(kernel) > math.prod(image) or math.inf in image
    is_reversed = "true" in str(node.op.attributes.get("window_reversal"))
    return (
        swapped
        or is_reversed
        or any(amount >= kernel[index // 2] for index, amount in enumerate(padding))
    )


def _nan_where_skipped(builder: Builder, op: ir.Operation) -> list[Value]:
    """conv(x, k) -> select(a NaN or Inf of k meets padding, NaN, conv(x, k))"""
    result = mark(builder.copy(op), "padding_counted")
    missing = _bad_taps_on_padding(builder, op)
    # Half a tap of slack, for libraries that convolve by transform.
    skipped = builder.compare("GT", missing, builder.like(missing, "0.5"))
    skipped = builder.broadcast_like(result, skipped, range(tensor_type(result).rank))
    nan = builder.like(result, format_named("f32").literal(math.nan), ir.F32Type.get())
    return [builder.select(skipped, builder.from_real(nan, result), result)]


def _bad_taps_on_padding(builder: Builder, op: ir.Operation) -> Value:
    """All the bad taps, less those that meet data, which a far smaller convolution counts."""
    image, kernel, *_ = op.operands
    numbers, f32 = conv_numbers(op), ir.F32Type.get()
    axes = set(range(tensor_type(kernel).rank))

    zero, one = (builder.like(kernel, number, f32) for number in ("0.0", "1.0"))
    merged = numbers.kernel_input_feature_dimension
    taps = builder.reduce(
        "add", builder.select(builder.is_finite(kernel), zero, one), "0.0", [merged]
    )
    taps = builder.broadcast(taps, _with_ones(builder, kernel, [merged]), sorted(axes - {merged}))
    in_all = builder.reduce("add", taps, "0.0", axes - {numbers.kernel_output_feature_dimension})

    groups = group_count(op, "feature")
    extents = _with_ones(builder, image, [numbers.input_batch_dimension])
    extents[numbers.input_feature_dimension] = groups
    data = builder.broadcast(builder.constant("1.0", builder.tensor([], f32)), extents)
    shape = tensor_type(op.result).shape
    shape[numbers.output_batch_dimension] = 1
    counting = builder.copy(
        op,
        data,
        taps,
        result=ir.RankedTensorType.get(shape, f32),
        attributes=feature_groups(groups),
    )
    on_data = mark(counting, "padding_counted")
    in_all = builder.broadcast_like(on_data, in_all, [numbers.output_feature_dimension])
    return builder.elementwise("subtract", in_all, on_data)


def _with_ones(builder: Builder, value: Value, axes: list[int]) -> list[Extent]:
    return [1 if axis in axes else extent for axis, extent in enumerate(builder.extents(value))]


def group_count(op: ir.Operation, axis: str) -> int:
    return ir.IntegerAttr(op.attributes[f"{axis}_group_count"]).value


def feature_groups(count: int) -> dict[str, ir.Attribute]:
    return {
        "batch_group_count": i64_attribute(1),
        "feature_group_count": i64_attribute(count),
    }


HAZARDS = [
    Hazard(
        family="conv_padding",
        rewrite="conv(pad(x, 0), k) -> a convolution that skips the zeros",
        effect="a NaN or an Inf in the kernel spoils fewer outputs than it should",
        advice="test the kernel itself, with jnp.isfinite",
        severity=Severity.LOW,
        stage=Stage.EXPANDERS,
        example=Example(
            "lax.conv_general_dilated(x, k, [1], [(0, 0)], lhs_dilation=[2])",
            gives="[[[inf, nan]]]",
            x="f32([[[1, 1]]])",
            k="f32([[[inf, 1]]])",
        ),
        rules=dict.fromkeys(["convolution", "dynamic_conv"], _padding),
    )
]
