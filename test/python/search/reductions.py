"""Reductions and scatters."""

import numpy as np

from search import disguises
from search.accumulation import IDENTITIES, combine
from search.elementwise import apply, compare, select
from search.movement import LARGEST
from search.operands import constant, given, iota
from search.oracle import rounded
from search.steps import step
from search.terms import I32, Region, Term, Type, integers, parameter, require

COMBINERS = {"add": 5, "maximum": 2, "minimum": 1, "multiply": 2}


def body(kind, dtype, draw=None):
    """With `draw`, it may take more than one op to say so."""
    pair = [parameter(Type((), dtype)) for _ in range(2)]
    result = pair[1] if kind == "replace" else apply(kind, *pair)
    if draw and draw.chance(0.08):
        result = draw.choice(disguises.ARITHMETIC)(draw, result)
    return Region(pair, [result])


def start_of(draw, kind, x):
    """The spec may combine it in any number of times, so these are such that once is enough."""
    type = x.type.sized(())
    if x.domain != "f":
        return constant(kind == "multiply", type)
    if x.kind == "pad" and kind in ("maximum", "minimum") and draw.chance(0.5):
        return x.operands[1]
    if draw.chance(0.7):
        return constant(IDENTITIES[kind] + 0.0, type)
    pool = {"add": [0.0, -0.0, np.nan, np.inf], "multiply": [1.0, 0.0, np.nan]}
    pool = pool.get(kind, [0.0, -0.0, 1.0, np.nan, IDENTITIES[kind]])
    if draw.chance(0.5):
        return constant(draw.choice(pool), type)
    return given(type, lambda trial: rounded(pool[trial % len(pool)], x.dtype))


def with_start(terms, start):
    return np.concatenate([terms, np.broadcast_to(start, (*terms.shape[:-1], 1))], -1)


def reduce(kind, x, start, axes, draw=None):
    kept = [n for n in range(x.rank) if n not in axes]
    type = x.type.sized(x.shape[n] for n in kept)

    def meaning(reading, value, start):
        terms = value.transpose(kept + axes).reshape(*type.shape, -1)
        return combine(reading, kind, with_start(terms, start), x.dtype)

    attributes = f"dimensions = {integers(axes)}"
    return Term("reduce", [x, start], type, meaning, attributes, [body(kind, x.dtype, draw)])


@step("reduce")
def _reduce(draw, x, axes=None, kind=None):
    require(x.domain != "c")
    if not axes and draw.chance(0.15):
        return _argmax(draw, x)
    axes = axes or ([draw.axis(x)] if draw.chance(0.7) else list(range(x.rank)))
    kind = kind or draw.weighted(COMBINERS)
    return reduce(kind, x, start_of(draw, kind, x), axes, draw)


@step("sum")
def _sum_of_two(draw, x):
    """Two terms have no order, so the sum excuses nothing that happens around it."""
    require(2 in x.shape)
    return _reduce(draw, x, [x.shape.index(2)], "add")


def _argmax(draw, x):
    """As JAX writes it: the first NaN wins, or else the first of the greatest."""
    require(x.domain == "f" and np.isinf(rounded(np.inf, x.dtype)))
    axis = draw.axis(x)
    a, i, b, j = (parameter(Type((), dtype)) for dtype in [x.dtype, I32] * 2)
    wins = apply("or", compare("GT", a, b), compare("NE", a, a))
    is_first = apply("or", wins, apply("and", compare("EQ", a, b), compare("LT", i, j)))
    region = Region([a, i, b, j], [select(wins, a, b), select(is_first, i, j)])
    operands = [x, iota(x.type.of(I32), axis), constant(-np.inf, a.type), constant(0, i.type)]
    type = x.type.sized(x.shape[:axis] + x.shape[axis + 1 :])

    def meaning(reading, value, *_):
        # Between two NaNs, or two subnormals, the order decides.
        first = reading.flushed(value, x).argmax(axis).astype(I32)
        return None, reading.choose(first, reading.anything(first, np.isnan(value).sum(axis) > 1))

    attributes = f"dimensions = {integers([axis])}"
    return Term("reduce", operands, [type, type.of(I32)], meaning, attributes, [region]).results[1]


def scatter(whole, indices, updates, region, meaning):
    """Each update is a row."""
    attributes = f"""scatter_dimension_numbers = #stablehlo.scatter<
        update_window_dims = {list(range(1, whole.rank))}, inserted_window_dims = [0],
        scatter_dims_to_operand_dims = [0], index_vector_dim = 1>"""
    return Term("scatter", [whole, indices, updates], whole.type, meaning, attributes, [region])


@step("scatter")
def _scatter(draw, x):
    require(x.rank and x.domain == "f")
    kind = draw.weighted(COMBINERS | {"replace": 3})
    other = draw.operand(x.type.sized([draw.choice([1, 2, 4]), *x.shape[1:]]))
    whole, updates = draw.sample([x, other], 2)
    require(whole.size * updates.shape[0] <= LARGEST and updates.shape[0] <= 64)

    def meaning(reading, whole, indices, updates):
        hits = np.arange(len(whole))[:, None] == indices[:, 0]
        hits = hits.reshape(len(whole), *[1] * (whole.ndim - 1), -1)
        updates = np.moveaxis(updates, 0, -1)
        for n in (reading.rng.permutation if reading.rng else range)(len(indices)):
            new = updates[..., n]
            if kind != "replace":  # One at a time, so the order is open but not the grouping.
                new = combine(reading, kind, np.stack(np.broadcast_arrays(whole, new), -1), x.dtype)
                new = reading.flushed(rounded(new, x.dtype), x)
            whole = np.where(hits[..., n], new, whole)
        return whole

    indices = draw.index((updates.shape[0], 1), limit=whole.shape[0])
    return scatter(whole, indices, updates, body(kind, x.dtype), meaning)
