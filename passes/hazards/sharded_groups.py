"""Older partitioners mix up the groups of a convolution whose features are sharded, or abort."""

from collections.abc import Iterator

from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards.requests import Guard
from sanopt.passes.guards.sharding import keep_whole
from sanopt.passes.hazard import Example, Hazard, Severity
from sanopt.passes.hazards.convolutions import group_count
from sanopt.passes.ir.attributes import conv_numbers
from sanopt.passes.xla import Stage


def _groups(node: Node, analysis: Analyses) -> Iterator[Guard]:
    numbers, batch_groups = conv_numbers(node.op), group_count(node.op, "batch")
    kernel, results = [numbers.kernel_output_feature_dimension], [numbers.output_feature_dimension]
    # Two marks, since a guard that turns batch groups into feature groups copies the op's own.
    if group_count(node.op, "feature") > 1:
        kernel.append(numbers.kernel_input_feature_dimension)
        operands = [[numbers.input_feature_dimension], kernel]
        yield from keep_whole(node, analysis, operands, results=results, marker="whole_features")
    elif batch_groups > 1 and batch_groups % analysis.devices:
        yield from keep_whole(node, analysis, [[], kernel], results=results, marker="whole_groups")


HAZARDS = [
    Hazard(
        family="conv_groups",
        rewrite="grouped convolution -> one for each shard, with the same number of groups",
        effect="where the features are sharded, a NaN comes out in another group",
        advice="shard the batch, and not the features",
        severity=Severity.MEDIUM,
        stage=Stage.COLLECTIVES,
        example=Example(
            "lax.conv_general_dilated(split_over_two_devices(x), k, [1], 'VALID', "
            "dimension_numbers=('CNH', 'OIH', 'CNH'), feature_group_count=2).ravel()",
            gives="[2, 2, nan, nan]",
            x="f32([1, 1, nan, 1]).reshape(4, 1, 1)",
            k="ones((4, 2, 1), f32)",
        ),
        rules=dict.fromkeys(["convolution", "dynamic_conv"], _groups),
        on_integers=True,
        mended_in="0.12",
    )
]
