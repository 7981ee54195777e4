"""The partitioner splits a window or a reduction across shards, and gets its edges wrong."""

from collections.abc import Iterator

from sanopt.passes.analysis.fp_class import FPClass
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard
from sanopt.passes.guards.sharding import keep_whole
from sanopt.passes.hazard import Example, Hazard, Severity
from sanopt.passes.ir.attributes import conv_numbers, enum_case, integer_list
from sanopt.passes.ir.functions import body
from sanopt.passes.ir.types import shape
from sanopt.passes.xla import Stage


def _convolution(conv: Node, analysis: Analyses) -> Iterator[Guard]:
    """It fills out the last shard of a kernel with zeros, and misplaces an image that has holes."""
    if analysis.devices == 1:
        return
    (image, kernel), numbers = conv.inputs, conv_numbers(conv.op)
    axes = list(
        zip(numbers.input_spatial_dimensions, numbers.kernel_spatial_dimensions, strict=True)
    )
    spacings = integer_list(conv.op, "lhs_dilation", [1] * len(axes))
    at_risk = {pair for pair, spacing in zip(axes, spacings, strict=True) if spacing > 1}
    if any(conv.integers("padding")):  # What fills out the last shard can then be taken for it.
        at_risk |= {pair for pair in axes if image.type.shape[pair[0]] % analysis.devices}
    if analysis.may_hold(image, FPClass.NON_FINITE):
        taps = {pair: kernel.type.shape[pair[1]] for pair in axes}
        at_risk |= {pair for pair, count in taps.items() if count > 1 and count % analysis.devices}
    yield from keep_whole(conv, analysis, list(zip(*at_risk, strict=True)))


def _selection(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """It loses terms where windows overlap, and selects its own padding over a -Inf or a NaN."""
    rank = len(node.type.shape)
    sizes, strides = (
        integer_list(node.op, f"window_{each}", [1] * rank) for each in ("dimensions", "strides")
    )
    padded = {index // 2 for index, amount in enumerate(node.integers("padding")) if amount}
    axes = padded | {axis for axis in range(rank) if sizes[axis] > strides[axis]}
    return keep_whole(node, analysis, [axes, axes], results=axes)


def _window(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """It can read past a shard with holes, and on GPU splits an axis that it reduces to one."""
    lengths = zip(node.inputs[0].type.shape, shape(node.op.results[0]), strict=True)
    axes = {axis for axis, each in enumerate(node.integers("base_dilations")) if each > 1}
    axes |= {axis for axis, (before, after) in enumerate(lengths) if before > after == 1}
    return keep_whole(node, analysis, [axes] * len(node.op.results), results=axes)


def _transform(fft: Node, analysis: Analyses) -> Iterator[Guard]:
    """It shuffles the last axis by a one-hot matmul, and mistakes devices for shards."""
    last = len(fft.type.shape) - 1
    if last >= 2 and enum_case(fft.op.attributes["fft_type"]) == "FFT":  # It splits no other.
        yield from keep_whole(fft, analysis, [[last]], results=[last])


def _long_body(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """Across devices, the last op of the body is taken for all of it."""
    if analysis.devices == 1 or node.kind != "reduce" or node.value is None:
        return
    if node.combiner == "custom" or len(body(node.op).operations) > 2:
        yield from keep_whole(node, analysis, [node.integers("dimensions")])


HAZARDS = [
    Hazard(
        family="conv_padding",
        rewrite="conv(x, k) -> conv(x, pad(k, 0)), in shards of one size",
        effect="a NaN spreads or is lost; likewise in a pooling gradient, FFT or custom reduction",
        advice="shard the batch or the features, and not the axes that a window slides along",
        severity=Severity.MEDIUM,
        stage=Stage.COLLECTIVES,
        example=Example(
            "lax.conv_general_dilated(*map(split_over_two_devices, [x, k]), [1], 'VALID', "
            "dimension_numbers=('HNC', 'HIO', 'NCH'))",
            gives="[3, nan, nan, nan, 3, 3]",
            x="f32([1, 1, 1, nan, 1, 1, 1, 1]).reshape(8, 1, 1)",
            k="ones((3, 1, 1), f32)",
        ),
        rules={
            "convolution": _convolution,
            "select_and_scatter": _selection,
            "reduce_window": _window,
            "fft": _transform,
            "reduce": _long_body,
        },
    )
]
