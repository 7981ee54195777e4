"""A module as one graph of values, linked through calls, branches and loops."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import TypeAlias

from jaxlib.mlir import ir

from sanopt.passes.analysis.lowering import lowers_to
from sanopt.passes.analysis.node import Node
from sanopt.passes.ir.attributes import symbols_named_by
from sanopt.passes.ir.functions import enclosing_module, is_private, name_of, partitions, reachable
from sanopt.passes.ir.ops import Trait, kind_of, kind_of_op, kinds_with, traits_of
from sanopt.passes.ir.types import TypeInfo, Value

# On a function whose arguments come from code that is compiled with it but that we do not see.
CALLED_FROM_UNGUARDED = "sanopt.called_from_unguarded"

_COMBINING = kinds_with(Trait.REDUCES) | {"map", "sort"}
_COMMUTATIVE = kinds_with(Trait.COMMUTATIVE)
_PASSING_ON = kinds_with(Trait.IDENTITY) | {"guard", "phi", "reshape"}
# The operand that changes nothing. As text, since the two zeros are equal as numbers.
_NEUTRAL = {"add": "-0.0", "subtract": "0.0", "maximum": "-inf", "minimum": "inf"}
_NEUTRAL |= {"multiply": "1.0", "divide": "1.0"}
_LINKS = frozenset(
    {"phi", "branch_result", "loop_carried", "element", "output", "yield", "external"}
)
_NOT_OPS = _LINKS | {"guard", "mask"}

# Given each node while the graph is built. It may make one stand for several ops, as a guard does.
Recogniser: TypeAlias = Callable[[Node], None]


def build_graph(module: ir.Module, recognise: Recogniser = lambda node: None) -> list[Node]:
    """Every node, in the order of the program's text."""
    builder = _GraphBuilder()
    module.operation.walk(builder.visit, ir.WalkOrder.PRE_ORDER)
    builder.link()
    nodes = _without_inner_ops(builder.nodes, recognise)
    for find in builder.combiner_finders:  # They look through calls, and through guards.
        find()
    devices = partitions(module)
    for position, node in enumerate(nodes):
        node.position = position
        kind = node.kind
        node.lowers_to = (kind,) if kind in _NOT_OPS else lowers_to(node, devices)
        node.is_unknown = kind == "external" or (
            kind not in _NOT_OPS and traits_of(kind) is Trait.UNKNOWN
        )
        node.floats = [each for each in node.inputs if each.type.float_width]
        for source in node.inputs:
            source.users.append(node)
    return nodes


def _without_inner_ops(nodes: list[Node], recognise: Recogniser) -> list[Node]:
    """The ops inside a guard go, unless `cse` has merged one with an op of the user's."""
    released: list[Node] = []
    for node in nodes:
        inputs = node.inputs
        recognise(node)
        if node.inputs is not inputs:
            released += inputs
    if not released:
        return nodes
    suspects, kept = set(released), []
    used = {source for node in nodes if node.kind in _LINKS for source in node.inputs}
    for node in reversed(nodes):
        if node in suspects and node not in used and node.kind not in _LINKS:
            suspects.update(node.inputs)
        else:
            used.update(node.inputs)
            kept.append(node)
    return kept[::-1]


class _GraphBuilder:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        # Edges to code that the walk has not reached yet.
        self._links: list[Callable[[], None]] = []
        self.combiner_finders: list[Callable[[], None]] = []
        self._by_value: dict[Value, Node] = {}
        self._public: list[Node] = []  # Arguments that code outside the module can pass.
        self._tensor = cache(TypeInfo.of)
        self._returned: dict[ir.Block, list[Node]] = defaultdict(list)
        self._bodies: dict[tuple[ir.Operation, str], ir.Block] = {}
        self._combiner_bodies: list[ir.Block] = []
        self._has_loops = False
        self._special: dict[str, Callable[[ir.Operation, list[Node]], None]] = {
            "builtin.module": lambda op, inputs: None,
            "function": self._function,
            "return": self._return,
            "call": self._call,
            "composite": self._call,
            "while": self._while,
            "if": self._branches,
            "case": self._branches,
            "fusion": self._inline_region,
            "shape.assuming": self._inline_region,
            "sdy.manual_computation": self._inline_region,
            "sdy.named_computation": self._inline_region,
            "optimization_barrier": self._barrier,
            **dict.fromkeys(_COMBINING, self._combining),
        }

    def visit(self, op: ir.Operation) -> ir.WalkResult:
        kind = kind_of(op.name)
        if kind in ("custom_call", "composite"):
            kind = kind_of_op(op)
        known = self._by_value.get
        inputs = [
            known(value) or self._add("external", [], op, value) for value in list(op.operands)
        ]
        if kind in self._special:
            self._special[kind](op, inputs)
        else:
            self._plain(kind, op, inputs)
            if op.name.endswith(".composite"):
                self._native_composite(op, inputs)
        return ir.WalkResult.ADVANCE

    def link(self) -> None:
        for link in self._links:
            link()
        if self._has_loops:
            self._mark_loops_in_combiners()
        for argument in self._public:
            if argument.inputs:
                argument.inputs.append(Node("phi", argument.type, [], argument.op, None))
                self.nodes.append(argument.inputs[-1])

    def _mark_loops_in_combiners(self) -> None:
        for block in reachable(self._combiner_bodies, self._blocks_run_by):
            for state in map(self._by_value.__getitem__, block.arguments):
                state.is_unrolled = state.kind == "loop_carried"

    def _blocks_run_by(self, block: ir.Block) -> Iterator[ir.Block]:
        for op in (each.operation for each in block):
            yield from (inner for region in op.regions for inner in region.blocks)
            for name in symbols_named_by(op):
                if callee := self._bodies.get((enclosing_module(op), name)):
                    yield callee

    def _add(self, kind: str, inputs: list[Node], op: ir.Operation, value: Value) -> Node:
        node = self._by_value[value] = Node(kind, self._tensor(value.type), inputs, op, value)
        self.nodes.append(node)
        return node

    def _plain(self, kind: str, op: ir.Operation, inputs: list[Node]) -> Node:
        results = op.results
        if len(results) == 1:
            return self._add(kind, inputs, op, results[0])
        types = [self._tensor(each.type) for each in results]
        node = Node(
            kind, max(types, key=lambda t: t.float_width, default=TypeInfo()), inputs, op, None
        )
        self.nodes.append(node)
        for each in results:
            self._add("phi", [node], op, each)
        return node

    def _each(self, kind: str, op: ir.Operation, values: Sequence[Value]) -> list[Node]:
        return [self._add(kind, [], op, value) for value in values]

    def _function(self, op: ir.Operation, inputs: list[Node]) -> None:
        if blocks := op.regions[0].blocks:
            self._bodies[enclosing_module(op), name_of(op)] = blocks[0]
            kind = "external" if CALLED_FROM_UNGUARDED in op.attributes else "phi"
            for argument in self._each(kind, op, list(blocks[0].arguments)):
                if not is_private(op):
                    self._public.append(argument)

    def _return(self, op: ir.Operation, inputs: list[Node]) -> None:
        self._returned[op.block.region.blocks[0]] += inputs
        kind = "yield" if kind_of(op.block.owner.operation.name) in _COMBINING else "output"
        self.nodes.append(Node(kind, TypeInfo(), inputs, op, None))

    def _call(self, op: ir.Operation, inputs: list[Node]) -> None:
        self._link_call(op, inputs, self._each("phi", op, list(op.results)))

    def _native_composite(self, op: ir.Operation, inputs: list[Node]) -> None:
        """XLA may take the op that it names, or its decomposition, so both need their guards."""
        self.nodes.append(reader := Node("yield", TypeInfo(), [], op, None))
        self._link_call(op, inputs, [reader])

    def _link_call(self, op: ir.Operation, inputs: list[Node], results: list[Node]) -> None:
        reference = op.attributes["callee" if op.name == "func.call" else "decomposition"]

        def link() -> None:
            if body := self._bodies.get(
                (enclosing_module(op), ir.FlatSymbolRefAttr(reference).value)
            ):
                _feed([self._by_value[each] for each in body.arguments], inputs)
                _feed(results, self._returned[body])

        self._links.append(link)

    def _inline_region(self, op: ir.Operation, inputs: list[Node]) -> None:
        body = op.regions[0].blocks[0]
        _feed(self._each("phi", op, list(body.arguments)), inputs[: len(body.arguments)])
        results = self._each("phi", op, list(op.results))
        self._links.append(lambda: _feed(results, self._returned[body]))

    def _branches(self, op: ir.Operation, inputs: list[Node]) -> None:
        results = [self._add("branch_result", [inputs[0]], op, each) for each in op.results]

        def link() -> None:
            for region in op.regions:
                _feed(results, self._returned[region.blocks[0]])

        self._links.append(link)

    def _while(self, op: ir.Operation, inputs: list[Node]) -> None:
        self._has_loops = True
        condition, body = (region.blocks[0] for region in op.regions)
        tested = self._each("phi", op, list(condition.arguments))
        carried = self._each("loop_carried", op, list(body.arguments))
        self._by_value.update(zip(op.results, carried, strict=True))

        def link() -> None:
            for states in (inputs, self._returned[body]):
                _feed(tested, states)
                _feed(carried, states)
            _feed(carried, self._returned[condition] * len(carried))

        self._links.append(link)

    def _barrier(self, op: ir.Operation, inputs: list[Node]) -> None:
        for source, result in zip(inputs, op.results, strict=True):
            self._add("optimization_barrier", [source], op, result)

    def _combining(self, op: ir.Operation, inputs: list[Node]) -> None:
        node = self._plain(kind_of(op.name), op, inputs)
        parameters = [
            self._each("element", op, list(each.blocks[0].arguments)) for each in op.regions
        ]
        self._combiner_bodies += [each.blocks[0] for each in op.regions]
        # The last region combines. `select_and_scatter` has another before it, which selects.
        arguments, body = parameters[-1], op.regions[len(parameters) - 1].blocks[0]

        def find() -> None:
            result, *others = map(_simplified, self._returned[body])
            node.combined, operands = self._returned[body], list(map(_simplified, result.inputs))
            swapped = result.kind in _COMMUTATIVE and operands == arguments[::-1]
            if not others and (swapped or operands == arguments):
                node.combiner = result.kind
            else:
                node.combiner = "replace" if not others and result in arguments else "custom"

        self.combiner_finders.append(find)


def _simplified(node: Node) -> Node:
    """What is left of `node` once calls are inlined, and ops that change nothing are dropped."""
    seen = set()
    while node not in seen:
        seen.add(node)
        if _is_neutral(node, 1) or (node.kind in _PASSING_ON and len(node.inputs) == 1):
            node = node.inputs[0]
        elif node.kind in _COMMUTATIVE and _is_neutral(node, 0):
            node = node.inputs[1]
        elif node.kind in ("convert", "negate") and _is_undoing(node, node.inputs[0]):
            node = node.inputs[0].inputs[0]
    return node


def _is_neutral(node: Node, position: int) -> bool:
    return node.kind in _NEUTRAL and repr(node.inputs[position].splat) == _NEUTRAL[node.kind]


def _is_undoing(second: Node, first: Node) -> bool:
    is_exact = first.kind == "negate" or first.type.float_width >= 32 >= second.type.float_width > 0
    return first.kind == second.kind and first.inputs[0].type == second.type and is_exact


def _feed(targets: list[Node], sources: list[Node]) -> None:
    # A function with several returns gives several rounds of sources.
    for index, source in enumerate(sources):
        targets[index % len(targets)].inputs.append(source)
