"""The one place that puts guards into the IR: it finds where each goes, and picks its pattern."""

from collections import Counter
from collections.abc import Iterable
from typing import Protocol

from jaxlib.mlir import ir

from sanopt.passes.analysis import facts as f
from sanopt.passes.analysis import ynnpack
from sanopt.passes.analysis.module import Analyses
from sanopt.passes.analysis.moves import seen_through_loop
from sanopt.passes.analysis.node import Node
from sanopt.passes.guards import patterns
from sanopt.passes.guards.patterns import Pattern
from sanopt.passes.guards.requests import Guard, HideConstant, HideProducer, Rewrite
from sanopt.passes.guards.runtime_zero import RuntimeZeros, hoist_runtime_zeros
from sanopt.passes.ir.builder import Builder
from sanopt.passes.ir.edits import replace_op
from sanopt.passes.ir.ops import Trait, kinds_with
from sanopt.passes.ir.types import TypeInfo, Value, element, is_inexact
from sanopt.passes.ir.walk import producer

_SLICES = kinds_with(Trait.SLICES)
_SCATTERED = f.made_by("scatter")
_PRODUCERS = f.ANYTHING & ~f.WHOLE
# They end in arithmetic, and so give no subnormal where the hardware flushes those.
_FLUSHING = frozenset({"add", "subtract", "multiply", "chlo.square", "divide", "sqrt", "power"})


class Guarded(Protocol):
    @property
    def guard(self) -> Guard: ...
    @property
    def analysis(self) -> Analyses: ...


def protect(sites: Iterable[Guarded]) -> Counter[str]:
    """Place the guards of `sites`, given in program order, once per value. Returns their counts."""
    chosen = list(sites)
    return (
        _Placer(chosen[0].analysis).place([each.guard for each in chosen]) if chosen else Counter()
    )


class _Placer:
    def __init__(self, analysis: Analyses) -> None:
        self._facts, self._module, self._target = analysis.facts, analysis.module, analysis.target
        self._shared = patterns.Shared(RuntimeZeros(self._module), {})

    def place(self, guards: list[Guard]) -> Counter[str]:
        producers = [guard for guard in guards if isinstance(guard, HideProducer)]
        needed = self._sources([each for each in producers if not each.by_rounding])
        sources = self._sources([each for each in producers if each.by_rounding]) | needed
        masks = {node: None for node in needed if self._is_mask(node)}
        constants = [guard for guard in guards if isinstance(guard, HideConstant)]
        rewrites = {guard.node: guard for guard in reversed(guards) if isinstance(guard, Rewrite)}

        # A guard on an argument goes after the zeros, which are put at the start of its block.
        values = [
            (node, value, Builder.after(value))
            for node in sources
            if node not in masks
            for value in ([node.value] if node.value else filter(is_inexact, node.op.results))
        ]
        for node, value, builder in values:
            self._hide_producer(node, value, builder, by_rounding=node not in needed)
        hidden = self._hide_constants(constants)
        # Ops are replaced last, because handles to an erased op and its results go bad.
        for rewrite in [*(Rewrite(node, _select_mask) for node in masks), *rewrites.values()]:
            _replace(rewrite)
        hoist_runtime_zeros(self._module)
        fences = len(sources) - len(masks)
        return +Counter(
            masks=len(masks), producers=fences, constants=hidden, rewrites=len(rewrites)
        )

    def _is_mask(self, node: Node) -> bool:
        return node.kind == "convert" and node.inputs[0].type.element == "i1"

    def _sources(self, guards: list[HideProducer]) -> dict[Node, None]:
        """Follow each fact back to where it begins."""
        sources: dict[Node, None] = {}
        traced: dict[Node, f.Facts] = {}
        pending = [(guard.operand, guard.facts) for guard in reversed(guards)]
        while pending:
            node, facts = pending.pop()
            done = traced.get(node, 0)
            if facts := facts & self._facts[node] & ~done:
                traced[node] = done | facts
                if facts & self._facts.generated(node) or self._reads_an_update(node, facts):
                    sources[node] = None
                elif node.kind == "loop_carried":
                    seen = zip(node.inputs[:2], seen_through_loop(node, self._facts), strict=True)
                    pending += [(each, facts & shown) for each, shown in seen]
                else:
                    pending += [(each, facts) for each in node.inputs]
        return sources

    def _reads_an_update(self, node: Node, facts: f.Facts) -> bool:
        """A guard on the scatter itself would copy the whole tensor, perhaps on each trip."""
        seen = self._facts[node]
        is_unknown = not _PRODUCERS & ~seen
        return (
            node.kind in _SLICES and bool(seen & _SCATTERED) and (is_unknown or not facts & f.MASK)
        )

    def _hide_producer(
        self, node: Node, value: Value, builder: Builder, *, by_rounding: bool
    ) -> None:
        uses = [(use.owner.operands, use.operand_number) for use in value.uses]
        type = node.type if value is node.value else TypeInfo.of(value.type)
        if type.float_width:
            pattern = self._cheapest(node, type, builder, by_rounding=by_rounding)
            guarded = self._emit(pattern, builder, value, type)
        else:  # Only XLA rewrites integers unsoundly. Placed out of order, it can share no ops.
            guarded = patterns.NEVER_NEGATE.emit(builder, value)
        for operands, position in uses:
            operands[position] = guarded

    def _cheapest(
        self, node: Node, type: TypeInfo, builder: Builder, *, by_rounding: bool
    ) -> Pattern:
        if by_rounding and self._target.has_rounding_option:
            return patterns.OPTIONAL_FENCE
        if not self._has_runtime_zero(builder, type):
            return self._fence(type)
        if by_rounding and type.element == "bf16":
            return patterns.ROUND_TO_BF16
        if type.element == "f16":
            return patterns.SHIFT_BITS_BY_ZERO
        if not self._is_flushed(node):
            return patterns.ADD_ZERO_TO_BITS
        if not ynnpack.may_take(node):
            return patterns.SUBTRACT_ZERO
        # YNNPACK takes a subtract into its kernel. A bitcast leaves the work to XLA's faster loop.
        if ynnpack.saves_a_store(node):
            return patterns.SUBTRACT_OWN_ZERO
        return patterns.ADD_ZERO_TO_BITS

    def _hide_constants(self, guards: list[HideConstant]) -> int:
        hidden: dict[tuple[ir.Block, Value, bool], Value] = {}
        wanted: dict[tuple[Node, Node], f.Facts] = {}
        by_angle = self._target.platform == "litert"
        never_negate = patterns.NEVER_NEGATE_BY_ANGLE if by_angle else patterns.NEVER_NEGATE
        for user, operand, facts in guards:
            wanted[user, operand] = wanted.get((user, operand), 0) | facts & self._facts[operand]
        for (user, operand), facts in wanted.items():
            builder, operands = Builder.before(user.op), user.op.operands
            by_zero = not facts & f.BROADCAST and self._has_runtime_zero(builder, operand.type)
            for position in user.operand_numbers(operand):
                value = operands[position]
                if (key := (builder.point.block, value, by_zero)) not in hidden:
                    if not by_zero:
                        value = never_negate.emit(builder, value, self._shared)
                    if by_zero or self._must_spread_bits(builder, operand):
                        value = self._emit(patterns.ADD_ZERO_TO_BITS, builder, value, operand.type)
                    hidden[key] = value
                operands[position] = hidden[key]
        return len(hidden)

    def _must_spread_bits(self, builder: Builder, operand: Node) -> bool:
        """An older LLVM aborts on some broadcasts of an f16 vector, but not of its bits."""
        is_at_risk = operand.type.element == "f16" and not self._target.is_since("0.12")
        return (
            is_at_risk and operand.splat is None and self._has_runtime_zero(builder, operand.type)
        )

    def _fence(self, type: TypeInfo) -> Pattern:
        if type.float_width == 8:
            return patterns.NEVER_FLIP_BITS
        keeps_bf16_wide = self._target.platform in ("any", "cpu", "iree")
        return patterns.BITS_FENCE if keeps_bf16_wide and type.element == "bf16" else patterns.FENCE

    def _emit(self, pattern: Pattern, builder: Builder, value: Value, type: TypeInfo) -> Value:
        parts = builder.parts(value) if type.is_complex else [value]
        return builder.from_parts([pattern.emit(builder, part, self._shared) for part in parts])

    def _has_runtime_zero(self, builder: Builder, type: TypeInfo) -> bool:
        fits = self._target.has_runtime_zero and type.float_width >= 8 and type.is_static
        return fits and self._shared.zeros.reaches(builder.point.block)

    def _is_flushed(self, node: Node) -> bool:
        """Whether `node` is an instruction that will really run: `x * 1` passes a subnormal on."""
        if node.kind not in _FLUSHING or node.type.element not in ("f32", "f64"):
            return False
        operands = [self._facts[each] for each in node.inputs]
        return not (f.join(operands) & (f.ZERO | f.ONE | f.EXTREME) or self._facts[node] & f.KNOWN)


def _select_mask(builder: Builder, convert: ir.Operation) -> list[Value]:
    return [patterns.mask_select(builder, convert.operands[0], element(convert.result))]


def _replace(rewrite: Rewrite) -> None:
    op = rewrite.node.op
    builder = Builder.before(op)
    results = [  # The op's own type may say less of the shape than its operands' do.
        new if new.type == old.type else builder.op("convert", old.type, new)
        for old, new in zip(op.results, rewrite.emit(builder, op), strict=True)
    ]
    if len(results) == 1:
        _copy_annotations(op, producer(results[0]))
    replace_op(op, results)


def _copy_annotations(old: ir.Operation, new: ir.Operation | None) -> None:
    """Shardings and the like, whose names have a dialect's prefix."""
    for name in old.attributes:
        if new is not None and "." in name and not name.startswith("sanopt."):
            new.attributes[name] = old.attributes[name]
