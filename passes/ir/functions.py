"""A module's functions: who calls which, and how to copy, outline and wrap them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from io import BytesIO
from itertools import count
from typing import TypeAlias, TypeVar

from jaxlib.mlir import ir

from sanopt.passes.ir.attributes import symbols_named_by
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.context import make_context
from sanopt.passes.ir.diagnostics import SanoptError
from sanopt.passes.ir.types import Value
from sanopt.passes.ir.walk import find_ops

T = TypeVar("T")

# Emits ops that compute results from operands.
Emit: TypeAlias = Callable[[Builder, list[Value]], Sequence[Value]]


class Symbols:
    """The functions of one module. Each table is built when first read, and not kept up to date."""

    def __init__(self, module: ir.Operation) -> None:
        self._module = module

    @cached_property
    def functions(self) -> dict[str, ir.Operation]:
        return {name_of(op): op for op in self._members() if op.name == "func.func"}

    @cached_property
    def calls(self) -> dict[str, list[ir.Operation]]:
        """The `func.call`s of each function. Far cheaper than `references`."""
        found = defaultdict(list)
        for call in find_ops(self._module, ["func.call"]):
            if enclosing_module(call) == self._module:
                found[callee_of(call)].append(call)
        return found

    @cached_property
    def references(self) -> dict[str, list[tuple[ir.Operation, ir.Operation]]]:
        """For each symbol, the ops that name it, as pairs `(top-level op around it, op)`."""
        found = defaultdict(list)
        for member in self._members():
            for op, name in references_in(member):
                found[name].append((member, op))
        return found

    def orphans(self, leaving: Collection[ir.Operation]) -> list[ir.Operation]:
        """The private functions that are needed by the ops in `leaving`, and by nothing else."""
        if not any(name for op in leaving for name in symbols_named_by(op)):  # Saves a walk.
            return []
        needs: dict[ir.Operation, list[ir.Operation]] = defaultdict(list)
        suspects: list[ir.Operation] = []
        for name, users in self.references.items():
            if name in self.functions and is_private(function := self.functions[name]):
                for member, op in users:
                    (suspects if op in leaving else needs[member]).append(function)
        suspected = set(reachable(suspects, needs.__getitem__))
        needed = set(reachable(needs.keys() - suspected, needs.__getitem__))
        return list(suspected - needed)

    def _members(self) -> list[ir.Operation]:
        return [op.operation for op in self._module.regions[0].blocks[0]]


class SymbolsByModule(dict[ir.Operation, Symbols]):
    """Modules nest, and each has names of its own."""

    def around(self, op: ir.Operation) -> Symbols:
        module = enclosing_module(op)
        return self.setdefault(module, Symbols(module))


def functions(module: ir.Module) -> dict[str, ir.Operation]:
    return Symbols(module.operation).functions


def callees(root: ir.Operation, by_name: Mapping[str, ir.Operation]) -> list[ir.Operation]:
    """The functions that `root` refers to, however indirectly."""

    def named_by(op: ir.Operation) -> list[ir.Operation]:
        return [by_name[name] for _, name in references_in(op) if name in by_name]

    return reachable(named_by(root), named_by)


def reachable(roots: Iterable[T], successors: Callable[[T], Iterable[T]]) -> list[T]:
    """`roots` and all that they lead to, breadth first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for each in found:  # Grows as it is read.
        for successor in successors(each):
            if successor not in seen:
                seen.add(successor)
                found.append(successor)
    return found


def uses_shardy(module: ir.Module | ir.Operation) -> bool:
    return any(op.operation.name == "sdy.mesh" for op in body(module.operation))


def partitions(module: ir.Module) -> int:
    """How many devices a module runs on."""
    attributes = module.operation.attributes
    name = "mhlo.num_partitions"
    return ir.IntegerAttr(attributes[name]).value if name in attributes else 1


def ancestors(op: ir.Operation) -> Iterator[ir.Operation]:
    while parent := op.parent:
        yield (op := parent.operation)


def enclosing_module(op: ir.Operation) -> ir.Operation:
    return next(each for each in ancestors(op) if each.name == "builtin.module")


def enclosing_function(op: ir.Operation) -> ir.Operation | None:
    return next((each for each in ancestors(op) if each.name == "func.func"), None)


def name_of(function: ir.Operation) -> str:
    return ir.StringAttr(function.attributes["sym_name"]).value


def callee_of(call: ir.Operation) -> str:
    return ir.FlatSymbolRefAttr(call.attributes["callee"]).value


def is_private(function: ir.Operation) -> bool:
    visibility = function.attributes.get("sym_visibility")
    return isinstance(visibility, ir.StringAttr) and visibility.value == "private"


def references_in(root: ir.Operation) -> list[tuple[ir.Operation, str]]:
    """Each op under `root` that names a symbol, with that name."""
    ops = (op for op in nested_ops(root, ir.WalkOrder.POST_ORDER) if len(op.attributes))
    return [(op, name) for op in ops for name in symbols_named_by(op)]


def nested_ops(
    root: ir.Operation, order: ir.WalkOrder = ir.WalkOrder.PRE_ORDER
) -> list[ir.Operation]:
    """`root` and every op inside it."""
    found: list[ir.Operation] = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        found.append(op)
        return ir.WalkResult.ADVANCE

    root.walk(visit, order)
    return found


def body(op: ir.Operation, region: int = -1) -> ir.Block:
    """The block of a region: by default the last, which for a loop is not its condition."""
    block: ir.Block = op.regions[region].blocks[0]
    return block


def function_type(function: ir.Operation) -> ir.FunctionType:
    return ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value)


def declare(function: ir.Operation, name: str, visibility: str) -> None:
    function.attributes["sym_name"] = ir.StringAttr.get(name, function.context)
    function.attributes["sym_visibility"] = ir.StringAttr.get(visibility, function.context)


# Copying.


def private_copy(module: ir.Module | str | bytes) -> ir.Module:
    """A module that the caller may change. Text and bytecode must be trusted not to crash MLIR."""
    if isinstance(module, ir.Module):
        copy = _empty_like(module)
        for op in module.body:
            op.operation.clone(ir.InsertionPoint(copy.body))
        return copy
    context = make_context()
    context.allow_unregistered_dialects = True
    try:
        return ir.Module.parse(module, context)
    except ir.MLIRError as error:
        raise SanoptError.from_mlir(error) from None


def bytecode(module: ir.Module, version: int | None = None) -> bytes:
    buffer = BytesIO()
    module.operation.write_bytecode(buffer, version)
    return buffer.getvalue()


def _empty_like(module: ir.Module) -> ir.Module:
    empty = ir.Module.create(module.operation.location)
    for name in module.operation.attributes:
        empty.operation.attributes[name] = module.operation.attributes[name]
    return empty


# Outlining.


def outline_function(module: ir.Module, name: str) -> ir.Module:
    """A module for the same devices whose `main` is a copy of the function `name`."""
    part, originals = _empty_like(module), functions(module)
    point = ir.InsertionPoint(part.body)
    declare(originals[name].clone(point).operation, "main", "public")
    for member in [*callees(originals[name], originals), *_meshes(module)]:
        member.clone(point)
    return part


def outline_op(op: ir.Operation, by_name: Mapping[str, ir.Operation]) -> ir.Module:
    """A module whose `main` takes the `free_values` of `op`, and returns what a copy of it does."""
    free = free_values(op)
    module = ir.Module.create(ir.Location.unknown(op.context))

    def emit(builder: Builder, arguments: list[Value]) -> list[Value]:
        captured = dict(list(zip(free, arguments, strict=True))[len(op.operands) :])
        for value in captured:
            # XLA lets a reduction's body reach outside only for constants.
            if isinstance(value, ir.OpResult) and value.owner.name == "stablehlo.constant":
                captured[value] = value.owner.clone(builder.point).result
        copy = builder.copy(op, *arguments[: len(op.operands)])
        _substitute(copy, captured)
        return list(copy.results)

    add_main(module, [value.type for value in free], emit)
    for function in callees(op, by_name):
        function.clone(ir.InsertionPoint(module.body))
    return module


def outline_ops(
    module: ir.Module, ops: Sequence[ir.Operation], results: Sequence[Value]
) -> tuple[ir.Module, list[Value]]:
    """A module whose `main` runs copies of `ops`, and the values that its arguments stand for."""
    part, made = _empty_like(module), {result for op in ops for result in op.results}
    free = list(dict.fromkeys(each for op in ops for each in free_values(op) if each not in made))

    def emit(builder: Builder, arguments: list[Value]) -> list[Value]:
        copies = dict(zip(free, arguments, strict=True))
        for op in ops:
            _substitute(copy := builder.copy(op), copies)
            copies.update(zip(op.results, copy.results, strict=True))
        return [copies[each] for each in results]

    main = add_main(part, [each.type for each in free], emit)
    for member in [*callees(main, functions(module)), *_meshes(module)]:
        member.clone(ir.InsertionPoint(part.body))
    return part, free


def _substitute(root: ir.Operation, replacements: Mapping[Value, Value]) -> None:
    """Have `root` and the ops inside it read other values."""
    for op in nested_ops(root) if root.regions else [root]:
        for position, operand in enumerate(op.operands):
            op.operands[position] = replacements.get(operand, operand)


def _meshes(module: ir.Module) -> list[ir.Operation]:
    return [op.operation for op in module.body if op.operation.name == "sdy.mesh"]


def free_values(op: ir.Operation) -> list[Value]:
    """The operands of `op`, then the values that its regions take from outside."""
    if not op.regions:
        return list(op.operands)
    inside = nested_ops(op)
    blocks = [block for each in inside for region in each.regions for block in region]
    known: set[Value] = {argument for block in blocks for argument in block.arguments}
    known.update(result for each in inside for result in each.results)
    used = (operand for each in inside[1:] for operand in each.operands)
    return [*op.operands, *dict.fromkeys(value for value in used if value not in known)]


# The entry function.


def entry_function(module: ir.Module) -> ir.Operation:
    """The function `main`, or else the module's only public function."""
    defined = {name: op for name, op in functions(module).items() if op.regions[0].blocks}
    public = [op for op in defined.values() if not is_private(op)]
    if "main" in defined:
        return defined["main"]
    if len(public) != 1:
        raise SanoptError("the module has no function named 'main' to run")
    return public[0]


def add_main(module: ir.Module, inputs: Sequence[ir.Type], emit: Emit) -> ir.Operation:
    """Add a function `main` that returns what `emit` makes of its arguments."""
    with module.context, ir.Location.unknown() as location:
        main = ir.Operation.create("func.func", regions=1, ip=ir.InsertionPoint(module.body))
        block = main.regions[0].blocks.append(*inputs)
        builder = Builder(ir.InsertionPoint(block), location)
        results = list(emit(builder, list(block.arguments)))
        builder.create("func.return", operands=results)
        type = ir.FunctionType.get(list(inputs), [result.type for result in results])
        main.attributes["sym_name"] = ir.StringAttr.get("main")
        main.attributes["function_type"] = ir.TypeAttr.get(type)
    return main.operation


def demote_entry(module: ir.Module) -> Emit:
    """Make room for a new `main`. Returns a way to call the old entry function from it."""
    entry, taken = entry_function(module), functions(module)
    name = next(name for n in count() if (name := f"main_{n}") not in taken)
    declare(entry, name, "private")

    def call(builder: Builder, operands: list[Value]) -> list[Value]:
        callee = {"callee": ir.FlatSymbolRefAttr.get(name)}
        op = builder.create("func.call", function_type(entry).results, operands, callee)
        return list(op.results)

    return call
