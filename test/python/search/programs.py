"""The enumeration. A seed and a number give one program, the same on every version of JAX."""

from dataclasses import dataclass
from functools import cached_property, partial
from math import prod
from typing import NamedTuple

import numpy as np

from sanopt.passes.ir.ops import Trait, kinds_with

# Importing a module registers its steps.
from search import batch_norm, contractions, control, devices, sorting, unlisted, windows  # noqa: F401
from search.elementwise import DTYPES, apply, compare, convert, select
from search.movement import LARGEST
from search.operands import Draw, given, splat
from search.oracle import Reading
from search.steps import STEPS
from search.terms import F32, Inapplicable, Type, parameter, require, walk
from search.values import TRIALS


def _with(traits):
    return sorted(kinds_with(traits) & STEPS.keys())


# In place of an op, these say what form the next op's other operand takes.
NEXT_OPERAND = {"splat": Draw.splat, "twin": Draw.twin}
ALL = _with(~Trait(0))
MOVES = _with(Trait.MOVES)
ACCUMULATIONS = _with(Trait.REDUCES | Trait.CONTRACTS)
POINTWISE = {*_with(Trait.ELEMENTWISE), "select", "disguise", *NEXT_OPERAND}
COLLECTIVES = {*_with(Trait.COMMUNICATES)}
# The ops for which compilers have the most rules.
FIELD = ["add", "subtract", "multiply", "divide"]
ALGEBRA = [*FIELD, "negate", "abs", "sqrt", "rsqrt", "exponential", "log", "power", "convert"]
ALGEBRA += ["maximum", "minimum", "clamp", "compare", "select", "reduce", "dot_general"]
STRUCTURE = sorted({*MOVES, *ACCUMULATIONS})

SMALL = [(), (1,), (2,), (16,), (2, 2), (2, 16), (16, 2), (1, 8), (4, 1), (3, 5), (16, 16)]
SMALL += [(2, 2, 8), (1, 4, 6), (2, 4, 16), (1, 2, 6, 6)]
# From 4,096 elements XLA:CPU hands reductions and their neighbours to a library.
LARGE = [(8192,), (2, 4096), (4096, 2), (64, 128), (4, 16, 128), (2, 32768)]
SHAPES = dict.fromkeys(SMALL, 1) | dict.fromkeys(LARGE, 0.2) | {(): 1.5, (2, 16): 2, (2, 2): 2}

BOUNDARIES = {"call": control.call, "loop": control.loop, "branch": control.branch}
SETTINGS = {"plain": 12, "body": 1, "sharded": 1.5, "per device": 0.5}
SETTINGS |= dict.fromkeys(BOUNDARIES, 1)


class Space(NamedTuple):
    """Each choice of one op from each set, in order."""

    ops: list
    shapes: dict = SHAPES
    dtypes: dict = DTYPES
    settings: dict = SETTINGS
    forking: float = 0.05  # How often the last op's operand has a second reader.


_ODD = _with(Trait.ODD)
# YNNPACK takes these into the kernel of a large sum, and has rules of its own for them there.
_FUSED = [*FIELD, "negate", "sqrt", "rsqrt", "exponential", "exponential_minus_one", "log"]
_FUSED += ["log_plus_one", "tanh", "sine", "chlo.erf", "logistic", "maximum", "convert"]
_FOR_LIBRARY = {np.dtype("float32"): 6, np.dtype("float64"): 2, np.dtype("bfloat16"): 2}
_TWO_TERMS = {(2, 4096): 2, (4096, 2): 1, (2, 32768): 1}
_beside_sum = partial(Space, shapes=_TWO_TERMS, dtypes=_FOR_LIBRARY, forking=0)
_large = partial(Space, shapes=dict.fromkeys(LARGE, 1))
_sharded = partial(Space, settings={"sharded": 1})
_ON_UNEVEN_SHARDS = sorted({*ACCUMULATIONS} - COLLECTIVES)
_ODD_SHAPES = dict.fromkeys([(3,), (3, 5), (2, 2, 3), (1, 3, 2), (2, 2, 7)], 1)
_MATRICES = dict.fromkeys([(16, 16), (2, 4, 16), (8, 128)], 1)
_LONG_ROWS = {(1024,): 1, (2, 1024): 1, (8192,): 0.2}  # XLA:GPU has kernels of its own for these.
SPACES = {  # The programs take turns among them.
    "pairs": Space([ALL, ALL]),
    "triples": Space([ALL, ALL, ALL]),
    "algebra": Space([ALGEBRA, ALGEBRA]),
    "algebra-triples": Space([ALGEBRA, ALGEBRA, ALGEBRA]),
    "algebra-moved": Space([ALGEBRA, MOVES, ALGEBRA]),
    "algebra-disguised": Space([ALGEBRA, ["disguise"], ALGEBRA]),
    "accumulation-last": Space([ALGEBRA, ACCUMULATIONS]),
    "accumulation-first": Space([ACCUMULATIONS, ALGEBRA]),
    "structure": Space([STRUCTURE, STRUCTURE]),
    "structure-triples": Space([STRUCTURE, STRUCTURE + FIELD, STRUCTURE + FIELD]),
    "field": Space([FIELD, FIELD]),
    "field-constants": Space([["splat"], FIELD, ["splat", "twin"], FIELD]),
    "powers": Space([[*FIELD, "power", "sqrt", "abs"], ["splat"], ["power"]]),
    "twins": Space([ALGEBRA + ACCUMULATIONS, ["twin"], [*FIELD, "maximum"]]),
    "forks": Space([["reduce", "dot_general"], ["reduce", *FIELD, "maximum"]], forking=0.3),
    "forks-reduced": Space([ALGEBRA, ["reduce"]], forking=1),
    "sharded": _sharded([STRUCTURE, STRUCTURE + FIELD]),
    "sharded-unevenly": _sharded([["uneven"], _ON_UNEVEN_SHARDS], shapes=_ODD_SHAPES),
    "collectives": Space([["convert", *FIELD], FIELD, sorted(COLLECTIVES)]),
    "epilogues": Space([["dot_general"], [*FIELD, "maximum"], [*FIELD, "maximum"]], _MATRICES),
    "large": _large([ALGEBRA + _ODD, ["reduce"]]),
    "large-triples": _large(
        [ALGEBRA + _ODD, ["divide", "exponential", "reduce"], ["reduce", "subtract"]]
    ),
    "large-sorts": Space([["chlo.top_k", "sort"], ALGEBRA], _LONG_ROWS),
    "library-before": _beside_sum([_FUSED, _FUSED, ["sum"]]),
    "library-constants": _beside_sum([_FUSED, ["splat"], FIELD, ["splat"], FIELD, ["sum"]]),
    "library-field": _beside_sum([FIELD, FIELD, ["sum"]]),
    "library-after": _beside_sum([["sum"], FIELD, FIELD + _FUSED]),
    "library-narrowed": _beside_sum([["sum"], ["convert"], FIELD + _FUSED]),
    "library-into": _beside_sum([["splat"], FIELD, ["splat"], FIELD, _FUSED, ["sum"]]),
}
_STRIDE = 1_000_003  # A prime, so that a sweep meets every member of a space once.
_ATTEMPTS = 40


def _expected(x):
    return given(x.type, lambda trial: Reading(trial)[x])


# What ends a program. All but the first turn a difference between finite values into a class.
PROBES = {
    "none": lambda x: x,
    "sign": lambda x: apply("divide", splat(1, x.type), x),
    "difference": lambda x: apply("divide", splat(1, x.type), apply("subtract", x, _expected(x))),
    "equality": lambda x: select(
        compare("EQ", x, _expected(x)), splat(1, x.type), splat(np.nan, x.type)
    ),
}


@dataclass(eq=False)
class Program:
    name: str  # The arguments of `program`, with colons between.
    kinds: list
    setting: str
    probe: str
    results: list

    @property
    def devices(self):
        return 2 if self.setting in ("sharded", "per device") else 1

    @cached_property
    def readings(self):
        return [Reading(trial) for trial in range(len(TRIALS))]

    def __str__(self):
        return f"{self.name} {' '.join(self.kinds)} ({self.setting}; probe: {self.probe})"


def space_of(number):
    return list(SPACES)[number % len(SPACES)]


def kinds_of(seed, number):
    turn, choices = number // len(SPACES), SPACES[space_of(number)].ops
    sizes = [len(each) for each in choices]
    places = np.unravel_index((turn + seed * 7919) * _STRIDE % prod(sizes), sizes)
    return [each[place] for each, place in zip(choices, places, strict=True)]


def program(seed, number, redraw=0):
    """None if its ops do not fit together, as `exponential` and then `xor` do not.

    Each `redraw` has the same ops, with other types and operands.
    """
    name, kinds = f"{seed}:{number}" + f":{redraw}" * bool(redraw), kinds_of(seed, number)
    space = SPACES[space_of(number)]
    for attempt in range(_ATTEMPTS):
        draw = Draw(f"{name}:{attempt}")
        setting = "per device" if COLLECTIVES & {*kinds} else draw.weighted(space.settings)
        try:
            results = _build(draw, space, kinds, setting)
            sizes = (each.size for each in walk(results) if isinstance(each.type, Type))
            require(max(sizes) <= LARGEST)
            require(setting != "sharded" or all(map(devices.partitions_rightly, walk(results))))
            probe = draw.choice(list(PROBES)[results[0].domain not in "fc" :])
            results = [PROBES[probe](_as_float(draw, each)) for each in results]
        except Inapplicable:
            continue
        return Program(name, kinds, setting, probe, results)
    return None


def _build(draw, space, kinds, setting):
    type = Type(draw.weighted(space.shapes), draw.weighted(space.dtypes))
    if setting == "body":
        require(POINTWISE.issuperset(kinds))
        draw.scalars = scalars = [parameter(type.sized(())) for _ in range(2)]
        *_, term = _chain(draw, kinds, scalars[0], setting)
        draw.scalars, draw.earlier = None, []
        return [control.pointwise(draw, term, scalars, type.shape)]
    first = draw.weighted({Draw.argument: 6, Draw.ranged: 1, Draw.operand: 3})(draw, type)
    chain = _chain(draw, kinds, first, setting)
    if setting == "per device":
        return [devices.per_device(chain[-1])]
    if draw.chance(space.forking):  # A second reader turns some rewrites off, and others on.
        return [chain[-1], STEPS[draw.choice([kinds[-1], "reduce"])](draw, chain[-2])]
    return chain[-1:]


def _chain(draw, kinds, first, setting):
    """`first`, and the value after each op."""
    chain = [devices.sharded(draw, first) if setting == "sharded" else first]
    start, end = sorted(draw.sample(range(sum(kind in STEPS for kind in kinds) + 1), 2))
    if setting == "per device" and draw.chance(0.25):
        setting = draw.choice(list(BOUNDARIES))
    for kind in kinds:
        if kind in NEXT_OPERAND:
            draw.next_form = NEXT_OPERAND[kind]
            continue
        draw.earlier.append(chain[-1])
        term = STEPS[kind](draw, chain[-1])
        if setting in BOUNDARIES and len(chain) == end:
            term = BOUNDARIES[setting](draw, term, chain[start])
        if setting == "sharded" and draw.chance(0.3):
            term = devices.sharded(draw, term)
        chain.append(term)
    return chain


def _as_float(draw, x):
    if x.domain == "c":
        return apply(draw.choice(["real", "imag"]), x)
    return x if x.domain == "f" else convert(x, F32)
