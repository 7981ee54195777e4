"""Dots and convolutions."""

from math import prod

import numpy as np

from search.accumulation import dot
from search.movement import LARGEST
from search.oracle import rounded
from search.steps import step
from search.terms import F32, Term, Type, commas, require
from search.windows import Window

_IN_BF16 = """, algorithm = #stablehlo.dot_algorithm<
    lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32,
    lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,
    allow_imprecise_accumulation = false>"""


def _accumulator(draw, x):
    require(x.domain in "fi")
    if x.domain == "f" and x.dtype.itemsize < 4 and draw.chance(0.5):
        return np.dtype("float16") if x.dtype.itemsize == 1 and draw.chance(0.4) else F32
    return x.dtype


@step("dot_general")
def _dot_general(draw, x):
    batch = list(range(draw.choice([0, 0, 0, 1, x.rank])))
    require(len(batch) <= x.rank)
    summed = [n for n in range(len(batch), x.rank) if draw.chance(0.2) or n == x.rank - 1]
    summed = summed if draw.chance(0.85) else []
    shared = [x.shape[n] for n in batch + summed]
    other = draw.operand(x.type.sized(shared + draw.choice([[], [1], [2], [2], [16], [64]])))
    sides = [(x, summed), (other, list(range(len(batch), len(shared))))]
    sides = sides if draw.chance(0.6) else sides[::-1]
    free = [[n for n in range(len(batch), t.rank) if n not in axes] for t, axes in sides]
    shape = [x.shape[n] for n in batch]
    shape += [t.shape[n] for (t, _), axes in zip(sides, free, strict=True) for n in axes]
    type, depth = Type(tuple(shape), _accumulator(draw, x)), prod(shared[len(batch) :])
    require(prod(shape) * depth <= 4 * LARGEST and prod(shape) <= LARGEST)
    in_bf16 = x.dtype == F32 and draw.chance(0.1)

    def meaning(reading, *values):
        values = [rounded(each, np.dtype("bfloat16")) for each in values] if in_bf16 else values
        a, b = (
            value.transpose(batch + kept + axes).reshape(prod(shape[: len(batch)]), -1, depth)
            for value, kept, (_, axes) in zip(values, free, sides, strict=True)
        )
        return dot(reading, a[:, :, None], b[:, None], type.dtype).reshape(shape)

    numbers = commas(
        f"{side}_{role}_dimensions = {axes}"
        for side, (_, contracted) in zip(["lhs", "rhs"], sides, strict=True)
        for role, axes in [("batching", batch), ("contracting", contracted)]
    )
    attributes = f"dot_dimension_numbers = #stablehlo.dot<{numbers}>" + _IN_BF16 * in_bf16
    return Term("dot_general", [t for t, _ in sides], type, meaning, attributes)


@step("convolution")
def _convolution(draw, x):
    """Shapes are worked out as batch or output feature, input feature, and then space."""
    require(x.rank >= 3)
    layout = [0, 1, *range(2, x.rank)] if draw.chance(0.6) else [0, *range(2, x.rank), 1]
    order = np.argsort(layout).tolist()
    first, features, *space = (x.shape[n] for n in order)
    groups, batch_groups = draw.choice([(1, 1), (1, 1), (2, 1), (features, 1), (1, 2)])
    if is_image := draw.chance(0.7):
        outputs = groups * batch_groups * draw.choice([1, 1, 2, 4])
        other = [outputs, features // groups, *(draw.choice([1, 2, 3, 3, n]) for n in space)]
    else:
        other = [draw.choice([1, 2]), features * groups, *(n + 2 for n in space)]
    shapes = [[first, features, *space], other][:: 1 if is_image else -1]
    (batch, features, *space), (outputs, share, *taps) = shapes
    require(
        share * groups == features
        and outputs % (groups * batch_groups) == batch % batch_groups == 0
    )
    window, depth = Window(draw, space, taps), share * prod(taps)
    shape = [batch // batch_groups, outputs, *window.shape]
    type = Type(tuple(shape[n] for n in layout), _accumulator(draw, x))
    require(prod(shape) * depth <= 4 * LARGEST)

    def meaning(reading, image, kernel):
        views = window.views(image.transpose(order), 0)
        views = views.reshape(batch_groups, shape[0], groups, share, -1, prod(taps))
        patches = views.transpose(1, 0, 2, 4, 3, 5).reshape(
            shape[0], groups * batch_groups, 1, -1, depth
        )
        kernel = kernel.transpose(order).reshape(groups * batch_groups, -1, 1, depth)
        return dot(reading, patches, kernel, type.dtype).reshape(shape).transpose(layout)

    image, kernel = (
        commas([*roles, *range(len(space))][n] for n in layout) for roles in ("bf", "oi")
    )
    attributes = f"""{window.attributes("lhs_dilation", "rhs_dilation")},
        dimension_numbers = #stablehlo.conv<[{image}]x[{kernel}]->[{image}]>,
        feature_group_count = {groups}, batch_group_count = {batch_groups}"""
    operands = [x, draw.operand(x.type.sized(other[n] for n in layout))]
    return Term("convolution", operands[:: 1 if is_image else -1], type, meaning, attributes)
