"""Read and make attributes. One that nothing has verified may hold anything."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from jaxlib.mlir import ir

from sanopt.passes.ir.context import mhlo, stablehlo


def member(container: Any, key: str | int) -> ir.Attribute | None:
    """`container[key]`, or None for a complex tensor, which the bindings cannot hand over.

    Their other ways to it, such as `NamedAttribute.attr`, abort the process.
    """
    try:
        attribute: ir.Attribute = container[key]
    except TypeError:
        return None
    return attribute


def entries(dictionary: ir.DictAttr) -> dict[str, ir.Attribute | None]:
    names = (dictionary[index].name for index in range(len(dictionary)))
    return {name: member(dictionary, name) for name in names}


def symbols_named_by(op: ir.Operation) -> Iterator[str]:
    attributes = op.attributes
    pending = [member(attributes, name) for name in attributes]
    while pending:
        attribute = pending.pop()
        if isinstance(attribute, ir.FlatSymbolRefAttr):
            yield attribute.value
        elif isinstance(attribute, ir.ArrayAttr):
            pending += [member(attribute, index) for index in range(len(attribute))]
        elif isinstance(attribute, ir.DictAttr):
            pending += entries(attribute).values()


def real_number(attribute: ir.Attribute | None) -> float | None:
    """The number in a scalar or splat attribute. Other tensors are not decoded."""
    if isinstance(attribute, ir.DenseFPElementsAttr | ir.DenseIntElementsAttr):
        attribute = attribute.get_splat_value() if attribute.is_splat else None
    if isinstance(attribute, ir.FloatAttr | ir.IntegerAttr | ir.BoolAttr):
        return float(attribute.value)
    return None


def integer_list(op: ir.Operation, name: str, default: Sequence[int] = ()) -> list[int]:
    """A list attribute in StableHLO's spelling or MHLO's."""
    value = op.attributes.get(name)
    if isinstance(value, ir.DenseIntElementsAttr):
        return [value[index] for index in range(len(value))]
    return list(default if value is None else ir.DenseI64ArrayAttr(value))


def enum_case(attribute: ir.Attribute) -> str:
    """`#chlo<comparison_direction NE>` gives `NE`. Each dialect has attributes of its own."""
    return str(attribute).rpartition(" ")[2].removesuffix(">")


def text_of(string: ir.Attribute) -> str:
    """A string attribute need not be UTF-8."""
    return ir.StringAttr(string).value_bytes.decode(errors="replace")


def attributes_of(op: ir.Operation) -> dict[str, ir.Attribute]:
    return {name: op.attributes[name] for name in op.attributes}


def integer(op: ir.Operation, name: str) -> int:
    return ir.IntegerAttr(op.attributes[name]).value


def call_target(op: ir.Operation) -> str | None:
    """What `op` calls, if it is a custom call."""
    is_call = op.name in ("stablehlo.custom_call", "mhlo.custom_call")
    return text_of(op.attributes["call_target_name"]) if is_call else None


def direction(compare: ir.Operation) -> str:
    return enum_case(compare.attributes["comparison_direction"])


def is_total_order(compare: ir.Operation) -> bool:
    """Whether it orders NaNs, and puts -0.0 below 0.0."""
    order = compare.attributes.get("compare_type")
    return order is not None and enum_case(order) == "TOTALORDER"


def dot_numbers(op: ir.Operation) -> Any:
    return _dialect(op).DotDimensionNumbers(op.attributes["dot_dimension_numbers"])


def operand_precisions(op: ir.Operation) -> list[ir.Type]:
    """The type that a dot's `algorithm` rounds each operand to, unless it splits them in parts."""
    if "algorithm" not in op.attributes:
        return []
    spelling = str(op.attributes["algorithm"]).replace("#mhlo.", "#stablehlo.")
    algorithm = stablehlo.DotAlgorithm(ir.Attribute.parse(spelling, op.context))
    is_split = algorithm.num_primitive_operations > 1
    return [] if is_split else [algorithm.lhs_precision_type, algorithm.rhs_precision_type]


def conv_numbers(op: ir.Operation) -> Any:
    return _dialect(op).ConvDimensionNumbers(op.attributes["dimension_numbers"])


def scatter_numbers(op: ir.Operation) -> Any:
    return _dialect(op).ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])


def _dialect(op: ir.Operation) -> Any:
    return mhlo if op.name.startswith("mhlo.") else stablehlo


def i64_attribute(number: int) -> ir.IntegerAttr:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(64), number)


def integers(numbers: Iterable[int]) -> ir.Attribute:
    return ir.DenseI64ArrayAttr.get(list(numbers))
