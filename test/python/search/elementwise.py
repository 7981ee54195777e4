"""The elementwise ops. Their traits in the op table say how exact each must be."""

from functools import partial

import numpy as np
from scipy import special

from sanopt._runtime.arrays import limits
from sanopt.passes.ir.ops import Trait, traits_of
from search.oracle import as_complex, epsilon, largest, rounded, smallest_normal
from search.steps import step
from search.terms import BOOL, CONTEXT, F32, F64, Term, domain, op_name, require

FLOATS = {"float32": 6, "bfloat16": 3, "float16": 3, "float64": 2, "float8_e4m3fn": 0.6}
FLOATS |= {"float8_e5m2": 0.4, "float8_e4m3fnuz": 0.1, "float8_e4m3": 0.1}
OTHERS = {"complex64": 0.8, "complex128": 0.2, "int32": 1, "uint8": 0.3, "int8": 0.2, "bool": 0.5}
OTHERS |= {"int64": 0.1, "uint32": 0.1}
DTYPES = {np.dtype(name): weight for name, weight in (FLOATS | OTHERS).items()}
_IN_STEPS = ("logistic", "exponential_minus_one", "log_plus_one", "power")  # In their own type.
_ULPS, _ULPS_OF_EXPANSION = 8, 256


def maximum(a, b):
    return np.where(a == b, np.where(np.signbit(a), b, a), np.maximum(a, b))


def minimum(a, b):
    return np.where(a == b, np.where(np.signbit(a), a, b), np.minimum(a, b))


def _divide(a, b):
    return a / b if a.dtype.kind in "fc" else (a - np.fmod(a, b)) // b


def _round_half_away(x):
    return np.where(abs(x - np.trunc(x)) == 0.5, np.trunc(x) + np.sign(x), np.rint(x))


def _unsigned(x):
    return x.astype(f"u{x.itemsize}")


def _signed(x):
    return x.astype(f"i{x.itemsize}")


def _leading_zeros(x):
    return 8 * x.itemsize - np.vectorize(lambda n: int(n).bit_length(), [int])(_unsigned(x))


# By the domains that the ops take: see `terms.domain`.
_MEANINGS = {
    "fciu": {
        "add": np.add,
        "multiply": np.multiply,
        "subtract": np.subtract,
        "divide": _divide,
        "negate": np.negative,
    },
    "fci": {"abs": np.abs},
    "fiub": {"maximum": maximum, "minimum": minimum},
    "fiu": {"remainder": np.fmod, "clamp": lambda low, x, high: minimum(maximum(x, low), high)},
    "fi": {"sign": lambda x: np.where(x == 0, x, np.sign(x))},
    "iub": {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor, "not": np.invert},
    "iu": {
        "shift_left": np.left_shift,
        "shift_right_logical": lambda x, n: _unsigned(x) >> _unsigned(n),
        "shift_right_arithmetic": lambda x, n: _signed(x) >> _signed(np.minimum(_unsigned(n), 127)),
        "popcnt": lambda x: np.bitwise_count(_unsigned(x)),
        "count_leading_zeros": _leading_zeros,
    },
    "c": {"real": lambda z: z.real, "imag": lambda z: z.imag, "chlo.conj": np.conj},
    "fc": {"sqrt": np.sqrt, "exponential": np.exp, "log": np.log, "chlo.square": np.square},
    "f": {
        "ceil": np.ceil,
        "floor": np.floor,
        "round_nearest_even": np.rint,
        "round_nearest_afz": _round_half_away,
        "is_finite": np.isfinite,
        "chlo.is_inf": np.isinf,
        "chlo.is_pos_inf": lambda x: x == np.inf,
        "chlo.is_neg_inf": lambda x: x == -np.inf,
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "cbrt": np.cbrt,
        "power": np.float_power,  # `np.power` takes a square root for an exponent of 0.5.
        "exponential_minus_one": np.expm1,
        "exp2": np.exp2,
        "log_plus_one": np.log1p,
        "log2": np.log2,
        "logistic": special.expit,
        "sine": np.sin,
        "cosine": np.cos,
        "tan": np.tan,
        "tanh": np.tanh,
        "atan2": np.arctan2,
        "chlo.tan": np.tan,
        "chlo.acos": np.arccos,
        "chlo.acosh": np.arccosh,
        "chlo.asin": np.arcsin,
        "chlo.asinh": np.arcsinh,
        "chlo.atan": np.arctan,
        "chlo.atanh": np.arctanh,
        "chlo.cosh": np.cosh,
        "chlo.sinh": np.sinh,
        "chlo.erf": special.erf,
        "chlo.lgamma": lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)),
        "chlo.erfc": special.erfc,
        "chlo.erf_inv": lambda x: np.copysign(special.erfinv(x), x),
        "chlo.bessel_i1e": lambda x: np.copysign(special.i1e(x), x),
    },
}
MEANINGS = {kind: meaning for each in _MEANINGS.values() for kind, meaning in each.items()}
_DOMAINS = {kind: domains for domains, each in _MEANINGS.items() for kind in each}
_EXACT_ON_COMPLEX = ("add", "subtract", "negate", "real", "imag", "chlo.conj")


def apply(kind, *operands):
    x = operands[0]
    require(x.domain in _DOMAINS[kind] and CONTEXT.is_registered_operation(op_name(kind)))
    require(kind != "chlo.bessel_i1e" or x.dtype.itemsize > 1)  # XLA has none for fp8.
    type = x.type
    if "is_" in kind:
        type = type.of(BOOL)
    elif x.domain == "c" and kind in ("abs", "real", "imag"):
        type = type.of(limits(x.dtype).dtype)
    meaning = {"f": on_floats, "c": _on_complex}.get(x.domain, _on_integers)
    return Term(kind, list(operands), type, partial(meaning, kind, x.dtype))


def on_floats(kind, dtype, reading, *values, function=None):
    exact, traits = (function or MEANINGS[kind])(*values), traits_of(kind)
    if dtype == F64 and kind in ("multiply", "divide"):  # It may have been subnormal until rounded.
        is_least = abs(exact) == smallest_normal(F64)
        exact = np.where(is_least, reading.choose(exact, exact * 0), exact)
    if Trait.APPROXIMATE not in traits:
        return exact
    if kind == "rsqrt" and dtype == np.float16:  # In a small loop, XLA:CPU rounds the root first.
        exact = reading.choose(exact, 1 / rounded(np.sqrt(*values), dtype))
    wide = epsilon(F64 if dtype == F64 else F32)  # One step is computed in f32 at the least.
    wide = 2**-13 if dtype.itemsize == 1 else wide  # And fp8 is rounded by way of f16.
    if kind == "chlo.asin":  # It is twice an angle, which may be subnormal.
        exact = np.where(
            abs(exact) < 2 * smallest_normal(dtype), reading.choose(exact, exact * 0), exact
        )
    if Trait.EXPANDS in traits or kind in _IN_STEPS:
        scale = abs(exact) + 4 * (kind == "chlo.lgamma")  # Near its roots it is a difference.
        return reading.approximate(exact, max(_ULPS_OF_EXPANSION * wide, 2 * epsilon(dtype)), scale)
    return reading.approximate(exact, _ULPS * wide)


def _on_complex(kind, dtype, reading, *values):
    """Arithmetic on infinities is open, and a step on the way may square a part.

    The spec gives no formulas, so a part is right to within the last bits of the whole.
    """
    exact, part = np.asarray(MEANINGS[kind](*values)), limits(dtype).dtype
    if kind in _EXACT_ON_COMPLEX:
        return exact
    if kind == "sqrt":  # XLA's takes no notice of the side of the cut that a zero's sign picks.
        exact = np.where(values[0].imag == 0, reading.choose(exact, exact.conj()), exact)
    parts = [exact.real, exact.imag] if exact.dtype.kind == "c" else [exact]
    scale = np.maximum(abs(exact), kind == "log")
    parts = [reading.approximate(each, _ULPS * epsilon(part), scale) for each in parts]
    parts = [np.where(each == 0, reading.choose(each, -each), each) for each in parts]
    near = as_complex(*parts) if len(parts) == 2 else parts[0]
    for size in map(abs, (*values, exact)):
        is_tame = (size < largest(part) ** 0.5) & (
            (size > smallest_normal(part) ** 0.5) | (size == 0)
        )
        near = reading.anything(near, ~is_tame)
    if kind == "multiply":  # Every formula takes a NaN to both parts, unless it meets an infinity.
        both = np.broadcast_arrays(*values)
        near = np.where(np.isnan(both).any(0) & ~np.isinf(both).any(0), exact, near)
    return near


def _on_integers(kind, dtype, reading, *values):
    exact = np.asarray(MEANINGS[kind](*values)).astype(dtype)
    if kind in ("divide", "remainder"):
        a, b = values
        return reading.anything(exact, (b == 0) | ((b == -1) & (a == np.iinfo(dtype).min)))
    return exact


def _register(kind, function):
    count = getattr(function, "nin", None) or function.__code__.co_argcount
    step(kind)(lambda draw, x: apply(kind, *draw.beside(x, count)))


for each in MEANINGS.items():
    _register(*each)


def _rounded_to_odd(value):
    """To f32, by way of which ml_dtypes narrows, so that its second rounding does no harm."""
    near = np.asarray(value).astype(F32)
    other = np.nextafter(near, np.where(value > near, np.inf, -np.inf).astype(F32))
    return np.where((near != value) & (near.view(np.int32) % 2 == 0), other, near)


def convert(x, dtype):
    def meaning(reading, value):
        if x.domain == "f" and domain(dtype) in "iu":  # The spec does not say what is out of range.
            whole, bounds = np.trunc(value), np.iinfo(dtype)
            fits = (bounds.min <= whole) & (whole < bounds.max + 1)
            return reading.anything(np.where(fits, whole, 0).astype(dtype), ~fits)
        if domain(dtype) == "f" and dtype.itemsize < 4:
            return reading.choose(_rounded_to_odd(value), rounded(value, F32))  # Or twice.
        return value

    if x.domain == "c" and domain(dtype) != "c":
        return convert(apply("real", x), dtype)
    return x if x.dtype == dtype else Term("convert", [x], x.type.of(dtype), meaning)


_COMPARISONS = {"EQ": np.equal, "NE": np.not_equal, "LT": np.less, "LE": np.less_equal}
_COMPARISONS |= {"GT": np.greater, "GE": np.greater_equal}


def total_order(reading, value):
    """Integers that sort as IEEE 754's total order does."""
    bits = np.array(reading.signed(value)).view(np.int64)
    return np.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)


def compare(direction, a, b, *, total=False):
    def meaning(reading, *values):
        return _COMPARISONS[direction](*(total_order(reading, v) if total else v for v in values))

    require(a.domain != "c" or direction in ("EQ", "NE"))
    attributes = f"comparison_direction = #stablehlo<comparison_direction {direction}>"
    attributes += ", compare_type = #stablehlo<comparison_type TOTALORDER>" * total
    return Term("compare", [a, b], a.type.of(BOOL), meaning, attributes)


def select(mask, a, b):
    return Term("select", [mask, a, b], a.type, lambda _, *values: np.where(*values))


@step("convert")
def _convert(draw, x):
    """To another type, or there and back."""
    there = convert(x, draw.weighted(DTYPES))
    require(there is not x)
    return convert(there, x.dtype) if draw.chance(0.3) else there


@step("compare")
def _compare(draw, x):
    pair = draw.sample([x, draw.constant(0, x.type)], 2) if draw.chance(0.4) else draw.beside(x, 2)
    return compare(
        draw.choice(list(_COMPARISONS)), *pair, total=x.domain == "f" and draw.chance(0.1)
    )


@step("select")
def _select(draw, x):
    if x.dtype == BOOL:
        type = x.type.of(draw.weighted(DTYPES))
        return select(x, draw.operand(type), draw.operand(type))
    choices = draw.beside(x, 2)
    if draw.chance(0.4):  # As a max or a min is written by hand.
        return select(compare(draw.choice(list(_COMPARISONS)), *draw.sample(choices, 2)), *choices)
    return select(draw.operand(x.type.of(BOOL)), *choices)


def join_complex(real, imag):
    require(real.dtype in (F32, F64))
    type = real.type.of(np.result_type(real.dtype, np.complex64))
    return Term("complex", [real, imag], type, lambda _, *parts: as_complex(*parts))


@step("complex")
def _complex(draw, x):
    return join_complex(*draw.beside(x, 2))


@step("bitcast_convert")
def _bitcast_convert(draw, x):
    """To the bits, or from them."""
    require(x.domain in "fiu" and x.dtype.itemsize in (2, 4))
    dtype = np.dtype(f"{'i' if x.domain == 'f' else 'f'}{x.dtype.itemsize}")

    def meaning(reading, value):
        bits = value.astype(x.dtype).view(dtype)
        return reading.anything(bits, value != value)

    return Term("bitcast_convert", [x], x.type.of(dtype), meaning)


@step("reduce_precision")
def _reduce_precision(draw, x):
    require(x.domain == "f" and x.dtype.itemsize > 1)
    narrow = np.dtype(draw.choice(["bfloat16", "float16", "float8_e5m2"]))
    format = limits(narrow)

    def meaning(reading, value):
        result = rounded(value, narrow)
        is_small = (abs(value) < smallest_normal(narrow)) & (value != 0)
        return np.where(is_small, reading.choose(value * 0.0, result), result)

    attributes = f"exponent_bits = {format.nexp} : i32, mantissa_bits = {format.nmant} : i32"
    return Term("reduce_precision", [x], x.type, meaning, attributes)
