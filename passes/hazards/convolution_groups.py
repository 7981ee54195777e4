"""A grouped convolution becomes a dense one, whose zeros carry a NaN from group to group."""

from collections.abc import Iterator

from jaxlib.mlir import ir

from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard, Rewrite, is_marked, mark
from sanopt.passes.hazard import Example, Hazard, Severity
from sanopt.passes.hazards.convolutions import convolved_in, feature_groups, group_count
from sanopt.passes.ir.attributes import conv_numbers
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.types import Value, element, with_element
from sanopt.passes.xla import Stage


def _groups(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if not any(analysis.may_hold(each, FPClass.NON_FINITE) for each in node.floats):
        return
    if group_count(node.op, "batch") > 1 and not is_marked(node, "checked"):
        yield Rewrite(node, _only_if_spoilt if analysis.devices > 1 else _as_feature_groups)
    elif group_count(node.op, "feature") > 1 and not _is_kept_apart(node):
        types = [each.type for each in (node, *node.floats)]
        fits = all(each.float_width <= 32 and not each.is_complex for each in types)
        yield Rewrite(node, _in_f32 if fits else _classes_from_f32)


def _is_kept_apart(node: Node) -> bool:
    """XLA:CPU has kernels for feature groups in these two types alone."""
    return node.type.element in ("f16", "f32") or is_marked(node, "finite_operands")


def _only_if_spoilt(builder: Builder, op: ir.Operation) -> list[Value]:
    """A result that is finite throughout is right. Feature groups would gather a sharded batch."""
    result = mark(builder.copy(op), "checked")
    is_clean = builder.reduce("and", builder.is_finite(result), "true")
    choice = builder.create("stablehlo.if", [result.type], [is_clean], regions=2)
    clean, spoilt = (
        Builder(ir.InsertionPoint(each.blocks.append()), op.location) for each in choice.regions
    )
    clean.create("stablehlo.return", operands=[result])
    spoilt.create("stablehlo.return", operands=_as_feature_groups(spoilt, op))
    return [choice.result]


def _as_feature_groups(builder: Builder, op: ir.Operation) -> list[Value]:
    """Move the groups from the image's batch axis to its feature axis."""
    image, groups, numbers = op.operands[0], group_count(op, "batch"), conv_numbers(op)
    order = [numbers.input_batch_dimension, numbers.input_feature_dimension]
    order += numbers.input_spatial_dimensions
    image = builder.transpose(image, order)
    batch, features, *space = builder.extents(image)
    batch = builder.scaled(batch, over=groups)
    image = builder.reshape(image, [groups, batch, features, *space])
    image = builder.transpose(image, [1, 0, *range(2, len(order) + 1)])
    image = builder.reshape(image, [batch, builder.scaled(features, times=groups), *space])
    image = builder.transpose(image, [order.index(axis) for axis in range(len(order))])
    return [builder.copy(op, image, attributes=feature_groups(groups)).result]


def _in_f32(builder: Builder, op: ir.Operation) -> list[Value]:
    """XLA:CPU computes a narrow convolution so anyway, but only after it has merged the groups."""
    return convolved_in(ir.F32Type.get(), builder, op)


def _classes_from_f32(builder: Builder, op: ir.Operation) -> list[Value]:
    """Convolve the finite numbers as before, and their signs with the NaNs and Infs in f32."""
    f32 = ir.F32Type.get()
    finite_parts, outlines = [], []
    for value in op.operands[:2]:
        finite = builder.is_finite(value)
        finite_parts.append(builder.select(finite, value, "0.0"))
        if isinstance(kind := element(value), ir.ComplexType):
            value = builder.cast("abs", value, kind.element_type)
        outline = builder.select(finite, builder.elementwise("sign", value), value)
        outlines.append(builder.cast("convert", outline, f32))
    values = mark(builder.copy(op, *finite_parts), "finite_operands")
    classes = builder.copy(op, *outlines, result=with_element(values, f32)).result
    return [builder.select(builder.is_finite(classes), values, builder.from_real(classes, values))]


HAZARDS = [
    Hazard(
        family="conv_groups",
        rewrite="grouped convolution -> dense convolution with a masked kernel",
        effect="a NaN or an Inf in one group turns the other groups to NaN",
        advice="convolve in f32",
        severity=Severity.HIGH,
        stage=Stage.EXPANDERS,
        example=Example(
            "lax.conv_general_dilated(x, k, [1], 'VALID', feature_group_count=2)",
            gives="[[[nan, nan], [2, 2]]]",
            x="f64([[[nan] * 3, [1] * 3]])",
            k="ones((2, 1, 2))",
        ),
        rules=dict.fromkeys(["convolution", "dynamic_conv"], _groups),
        platform="cpu",
    )
]
