"""The partitioner gives each device some of a scatter's updates, and combines the results."""

from collections.abc import Iterator

from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard
from sanopt.passes.guards.sharding import keep_whole
from sanopt.passes.hazard import Example, Hazard, Severity
from sanopt.passes.ir.attributes import scatter_numbers
from sanopt.passes.xla import Stage

# More elements would cost each device too much to hold, so the promise leaves them out.
_MOST_GATHERED = 2**20


def _split(node: Node, analysis: Analyses) -> Iterator[Guard]:
    if analysis.devices > 1:
        yield from _split_updates(node, analysis)
        yield from _uneven_operand(node, analysis)


def _split_updates(node: Node, analysis: Analyses) -> Iterator[Guard]:
    numbers, count = scatter_numbers(node.op), len(node.op.results)
    indices, updates = node.inputs[count], node.inputs[-1]
    pairs = zip(
        (axis for axis in range(len(indices.type.shape)) if axis != numbers.index_vector_dim),
        (axis for axis in range(len(updates.type.shape)) if axis not in numbers.update_window_dims),
        strict=True,
    )
    # Along a batching axis, each update has a part of the operand to itself.
    shared = {i: u for i, u in pairs if i not in numbers.scatter_indices_batching_dims}
    # Older partitioners also apply whatever fills out the last shard.
    is_uneven = any(indices.type.shape[axis] % analysis.devices for axis in shared)
    is_regrouped = node.floats and node.combiner in ("add", "multiply")
    if (is_uneven or is_regrouped) and updates.type.size <= _MOST_GATHERED:
        yield from keep_whole(node, analysis, [()] * count + [shared] + [shared.values()] * count)


def _uneven_operand(node: Node, analysis: Analyses) -> Iterator[Guard]:
    """In uneven shards, an older partitioner sends an update to the wrong row."""
    whole, indexed = node.inputs[0].type, scatter_numbers(node.op).scattered_dims_to_operand_dims
    if whole.size <= _MOST_GATHERED and not analysis.target.is_since("0.12"):
        axes = [axis for axis in indexed if whole.shape[axis] % analysis.devices]
        operands = [axes] * len(node.op.results)
        yield from keep_whole(node, analysis, operands, results=axes, marker="whole_operand")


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
        rules={"scatter": _split},
        on_integers=True,
    )
]
