"""The partitioner gives each device some of a scatter's updates, and combines the results."""

import math
from collections.abc import Iterator

from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard
from sanopt.passes.guards.sharding import keep_whole
from sanopt.passes.hazard import Example, Hazard, Severity
from sanopt.passes.ir.attributes import scatter_numbers
from sanopt.passes.xla import Stage

# More elements would cost each device too much to hold, so the promise leaves their grouping out.
_MOST_GATHERED = 2**20


def _split_updates(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if analysis.devices == 1:
        return
    numbers, count = scatter_numbers(node.op), len(node.op.results)
    indices, updates = node.inputs[count], node.inputs[-1]
    pairs = zip(
        (axis for axis in range(len(indices.type.shape)) if axis != numbers.index_vector_dim),
        (axis for axis in range(len(updates.type.shape)) if axis not in numbers.update_window_dims),
        strict=True,
    )
    # Along a batching axis, each update has a part of the operand to itself.
    shared = {i: u for i, u in pairs if i not in numbers.scatter_indices_batching_dims}
    terms = math.prod(indices.type.shape[axis] for axis in shared)
    is_padded = terms % analysis.devices  # Older partitioners apply the padding too.
    is_regrouped = node.floats and node.combiner in ("add", "multiply")
    if (is_padded or is_regrouped) and updates.type.size <= _MOST_GATHERED:
        yield from keep_whole(node, analysis, [()] * count + [shared] + [shared.values()] * count)


HAZARDS = [
    Hazard(
        family="scatter_regroup",
        rewrite="a.at[i].add(u) -> the sum of each device's own scatter",
        effect="sharded updates are added to each other first, which moves an overflow",
        advice="sum the updates first, with jax.ops.segment_sum, if that is what you mean",
        severity=Severity.LOW,
        stage=Stage.COLLECTIVES,
        example=Example(
            "a.at[split_over_two_devices(i)].add(split_over_two_devices(u))",
            gives="3.4028235e38",
            a="f32([3.4028235e38])",
            i="int32([0] * 4)",
            u="f32([1e31] * 4)",
        ),
        rules={"scatter": _split_updates},
        on_integers=True,
    )
]
