"""One value of a module, as the analyses see it."""

import math
from collections.abc import Sequence
from types import EllipsisType

from jaxlib.mlir import ir

from sanopt.passes.ir.attributes import direction, dot_numbers, integer_list, member, real_number
from sanopt.passes.ir.dynamic_windows import DYNAMIC_WINDOW
from sanopt.passes.ir.ops import Trait, has, kind_of
from sanopt.passes.ir.types import TypeInfo, Value

_KEEPS_SPLAT = frozenset(
    {"broadcast", "broadcast_in_dim", "dynamic_broadcast_in_dim", "reshape", "set_dimension_size"}
)
_LONGEST_ROUTE = 32  # A function that calls itself makes an endless one.


class Node:
    """An op with its result, or a point where values meet. It is fixed once the graph is built.

    `kind` is the op's kind (see `ir/ops.py`), or one of:

    - `phi`: any one of its inputs, as the argument of a function is. With none, a module's input.
    - `branch_result`: the result of an `if` or `case`; its first input chooses among the others
    - `loop_carried`: its inputs are the first value, the next one and the loop's condition
    - `element`: an argument of the body of a reduction, a scatter, a sort or a map
    - `output`: the end of a function or region, which reads its inputs and gives nothing
    - `yield`: the end of the body of a reduction, a scatter, a sort or a map
    - `external`: made by code that we cannot see
    - `guard`: a guard that is already in the module, with the guarded value as its input
    - `mask`: the guard `select(p, 1, 0)`, with `p` as its input
    """

    __slots__ = (
        *("combined", "combiner", "floats", "hides", "inputs", "is_unknown", "is_unrolled"),
        *("kind", "lowers_to", "op", "position", "_splat", "type", "users", "value"),
    )

    def __init__(
        self, kind: str, type: TypeInfo, inputs: list["Node"], op: ir.Operation, value: Value | None
    ) -> None:
        self.kind = kind
        self.type = type
        self.inputs = inputs
        self.op = op
        self.value = value  # None for an op with no result or several.
        self.users: list[Node] = []
        self.floats: Sequence[Node] = ()  # The inputs less the indices and predicates.
        self._splat: float | EllipsisType | None = ...
        self.position = 0  # In the order of the module's text.
        self.combiner = ""  # The op that a reduction or scatter applies, "replace" or "custom".
        self.combined: Sequence[Node] = ()  # What that body returns.
        self.lowers_to: tuple[str, ...] = (kind,)  # Its kind, then the ops that it may become.
        self.hides = 0  # The facts that a guard keeps from its users.
        self.is_unrolled = False  # It is the state of a loop in a combiner, which XLA:CPU unrolls.
        self.is_unknown = False  # It is external, or an op that the table of ops lacks.

    @property
    def is_argument(self) -> bool:
        """Whether this comes straight from outside the program."""
        return self.kind == "phi" and not self.inputs

    @property
    def is_in_combiner(self) -> bool:
        """Whether its op stands in the body of a reduction, a scatter or a sort."""
        parent = self.op.parent
        return parent is not None and (has(parent, Trait.REDUCES) or kind_of(parent.name) == "sort")

    @property
    def pairs(self) -> tuple[tuple["Node", "Node"], ...]:
        """Each operand of a binary op with the other. A square has the same one on both sides."""
        operands = self.floats or self.inputs  # Not a scatter's indices, or a padding's amounts.
        first, last = operands[0], operands[-1]
        return (first, last), (last, first)

    @property
    def splat(self) -> float | None:
        """The one real number that it holds throughout, if the program spells that out."""
        if self._splat is ...:
            source = self.source
            # A function's argument is a splat if every caller passes the same one.
            sources = [each.source for each in source.inputs] if source.kind == "phi" else [source]
            numbers = [each._number() for each in sources]
            self._splat = numbers[0] if len(set(map(repr, numbers))) == 1 else None
        return self._splat

    @property
    def source(self) -> "Node":
        """What it is a broadcast or a reshape of, also across a call with one caller."""
        node = self
        for _ in range(_LONGEST_ROUTE):
            if node.kind not in _KEEPS_SPLAT and (node.kind != "phi" or len(node.inputs) != 1):
                break
            node = node.inputs[0]
        return node

    def _number(self) -> float | None:
        return real_number(member(self.op.attributes, "value")) if self.kind == "constant" else None

    @property
    def reduced_extents(self) -> list[float]:
        """The lengths of the axes that a reduction, a window or a dot runs over."""
        shape = self.inputs[0].type.shape
        if self.kind == "reduce_window":
            is_dynamic = DYNAMIC_WINDOW in self.op.attributes
            return [math.inf] if is_dynamic else list(self.integers("window_dimensions"))
        if self.kind == "dot":
            return list(shape[-1:])
        if self.kind == "dot_general":
            return [shape[axis] for axis in dot_numbers(self.op).lhs_contracting_dimensions]
        return [shape[axis] for axis in self.integers("dimensions")]

    @property
    def may_have_one_term(self) -> bool:
        return all(extent in (1, math.inf) for extent in self.reduced_extents)

    @property
    def counter_range(self) -> range | None:
        """The values that it takes in a loop's body, if it is the `i` of `for i in range(a, b)`."""
        node = self
        for _ in range(_LONGEST_ROUTE):
            node = node.inputs[0] if node.kind == "phi" and len(node.inputs) == 1 else node
        if node.kind != "loop_carried":
            return None
        first, following, test = node.inputs
        if test.kind != "compare" or direction(test.op) != "LT" or following.kind != "add":
            return None
        (tested, limit), (before, step) = test.inputs, following.inputs
        is_counter = before is node and step.splat == 1 and tested.inputs == [first, following]
        start, stop = first.splat, limit.splat
        return (
            range(int(start), int(stop))
            if is_counter and start is not None and stop is not None
            else None
        )

    def operand_numbers(self, input: "Node") -> list[int]:
        """Where its op takes `input`. A clamp that stands for a max has its operands reordered."""
        numbers = [number for number, each in enumerate(self.inputs) if each is input]
        if self.kind in ("maximum", "minimum") and len(self.op.operands) == 3:
            return [(1, 0 if self.kind == "maximum" else 2)[number] for number in numbers]
        return numbers

    def integers(self, attribute: str) -> list[int]:
        return integer_list(self.op, attribute)

    def __repr__(self) -> str:
        return f"<{self.kind} {self.type.element}{list(self.type.shape)}>"
