"""Everything that hazards may ask about a module."""

from functools import cached_property

from jaxlib.mlir import ir

from sanopt.passes.analysis import facts
from sanopt.passes.analysis.calls import function_around, per_device_functions, reached_from
from sanopt.passes.analysis.constness import MayVary
from sanopt.passes.analysis.fp_class import FPClass, PossibleClasses
from sanopt.passes.analysis.graph import CALLED_FROM_UNGUARDED, Recogniser, build_graph
from sanopt.passes.analysis.known_nan import KnownClasses
from sanopt.passes.analysis.last_bit import Sensitivities, Sensitivity
from sanopt.passes.analysis.node import Node
from sanopt.passes.analysis.visible import VisibleFacts
from sanopt.passes.analysis.zero_sign import ZeroSignIsRead
from sanopt.passes.ir.functions import Symbols, ancestors, partitions
from sanopt.passes.ir.ops import Trait, kinds_with, names_of
from sanopt.passes.ir.types import TypeInfo
from sanopt.passes.targets import Target

EXPORTED = "jax.uses_shape_polymorphism"  # JAX sets it on every export, to true or false.
_REGIONS = names_of("while", "if", "case")
_ACCUMULATIONS = {*kinds_with(Trait.CONTRACTS), "chlo.scan", "external", "reduce", "reduce_window"}


class Analyses:
    """A snapshot. Placing a guard makes it stale."""

    def __init__(self, module: ir.Module, target: Target, recognise: Recogniser) -> None:
        self.module, self.target = module, target
        self.devices = partitions(module)
        # Then XLA adds collectives of its own. An export for one device can be called on shards.
        self.may_be_partitioned = self.devices > 1 or EXPORTED in module.operation.attributes
        self.nodes = build_graph(module, recognise)
        self._classes = PossibleClasses()
        self.facts = VisibleFacts(self._classes)
        self.facts.solve(self.nodes)
        self._known_classes = KnownClasses(self.facts, self._classes)
        self._zero_sign = ZeroSignIsRead()
        self.may_vary = MayVary()
        self._sensitivity = Sensitivities(self.facts, self._classes)

    def may_hold(self, node: Node, wanted: FPClass) -> bool:
        """False only if no element of `node` can ever be in one of the `wanted` classes."""
        return bool(self._classes[node] & wanted)

    def zero_sign_matters(self, node: Node) -> bool:
        return self._zero_sign[node]

    def last_bit_matters(self, node: Node) -> bool:
        return Sensitivity.LAST_BIT in self._sensitivity[node]

    def may_be_known_nan(self, node: Node) -> bool:
        return FPClass.NAN in self._known_classes[node]

    @cached_property
    def variadic_operands(self) -> set[TypeInfo]:
        """The types that some reduction of several tensors, such as an argmax, takes."""
        variadic = (node for node in self.nodes if node.kind == "reduce" and node.value is None)
        return {each.type for node in variadic for each in node.inputs}

    @cached_property
    def accumulates(self) -> bool:
        """Whether there is a dot, a reduction or a scan, around which a kernel may grow."""
        return any(node.kind in _ACCUMULATIONS for node in self.nodes)

    def devices_sharing(self, node: Node) -> int:
        """Among how many devices the partitioner may split `node`."""
        return 1 if function_around(node.op) in self._per_device_functions else self.devices

    @cached_property
    def _per_device_functions(self) -> set[ir.Operation]:
        return per_device_functions(self.module)

    def may_be_in_region(self, node: Node) -> bool:
        """Whether `node` may end up in a loop or a branch, and not in the entry computation."""
        around = any(op.name in _REGIONS for op in ancestors(node.op))
        return around or function_around(node.op) in self._functions_in_regions

    @cached_property
    def _functions_in_regions(self) -> set[ir.Operation]:
        symbols = Symbols(self.module.operation)
        inner = [
            name for name, op in symbols.functions.items() if CALLED_FROM_UNGUARDED in op.attributes
        ]
        return reached_from(symbols, inner, _REGIONS)

    def describe(self, node: Node) -> str:
        """What every analysis says of `node`."""
        parts = [" ".join(facts.names(self.facts[node]))]
        if node.type.float_width:
            parts += [f"holds {self._classes[node].name}"]
            parts += ["zero sign read"] * self.zero_sign_matters(node)
            parts += ["last bit read"] * self.last_bit_matters(node)
            parts += ["known NaN"] * self.may_be_known_nan(node)
        return "; ".join(filter(None, parts))
