"""Combine the terms along the last axis, in an order that the spec leaves open."""

import numpy as np

from search.oracle import epsilon, largest, rounded, smallest_normal
from search.terms import F64, domain

IDENTITIES = {"add": -0.0, "multiply": 1.0, "maximum": -np.inf, "minimum": np.inf}
_UFUNCS = {"add": np.add, "multiply": np.multiply, "maximum": np.maximum, "minimum": np.minimum}


def combine(reading, kind, terms, dtype):
    if domain(dtype) != "f":
        return _UFUNCS[kind].reduce(terms, -1, dtype)
    if kind in ("maximum", "minimum"):
        best = _UFUNCS[kind].reduce(terms, -1)
        zero = 0.0 if kind == "maximum" else -0.0
        has_zero = ((terms == 0) & (np.signbit(terms) == np.signbit(zero))).any(-1)
        return np.where((best == 0) & has_zero, zero, best)
    if kind == "multiply":
        return _product(reading, terms, dtype)
    likeliest = terms.sum(-1, initial=-0.0)
    return _any_sum(reading, likeliest, _widened(terms, dtype), dtype) if reading.rng else likeliest


def dot(reading, a, b, dtype):
    """Each product may be rounded, or not. The sum starts from 0.0."""
    if domain(dtype) != "f":
        return (a.astype(dtype) * b.astype(dtype)).sum(-1, dtype)
    products = rounded(a * b, dtype)
    likeliest = products.sum(-1) + 0.0
    if reading.rng is None:
        return likeliest
    exact = _widened(a, dtype) * b
    return _any_sum(reading, likeliest, exact, dtype, (products != exact).any(-1) | (dtype == F64))


def _widened(value, dtype):
    """With more range and precision than `dtype` has."""
    return value.astype(np.longdouble) if dtype == F64 else value


def _any_sum(reading, likeliest, terms, dtype, are_inexact=False):
    """A result within the bounds of all orders. Most sums of few or round terms have only one."""
    exact, finite = terms.sum(-1), np.where(np.isfinite(terms), terms, 0)
    gains, losses = np.maximum(finite, 0).sum(-1), np.minimum(finite, 0).sum(-1)
    count, tiny = np.count_nonzero(finite, -1), smallest_normal(dtype)
    # No order rounds two terms differently, nor multiples of the last place of the largest sum.
    last_place = np.ldexp(np.ones_like(gains), np.frexp(gains - losses)[1] - 1) * epsilon(dtype)
    places = finite / np.maximum(last_place, tiny)[..., None]
    rounds = (count > 2) & (places != np.rint(places)).any(-1) | (count > 1) & are_inexact
    underflows = ((finite != 0) & (abs(finite) < tiny)).any(-1)
    slack = rounds * np.minimum(count * epsilon(dtype), 1) * (gains - losses)
    slack += (rounds | underflows) * count * tiny
    low = np.maximum(exact - slack, np.where(losses, -np.inf, 0))
    high = np.minimum(exact + slack, np.where(gains, np.inf, 0))
    survivors = np.where(reading.rng.random(terms.shape) < 0.5, finite, 0).sum(-1)
    near = exact + slack * reading.rng.uniform(-1, 1, exact.shape) / np.maximum(count, 1)
    within = [np.clip(each, low, high) for each in (0.0, survivors, near, finite.max(-1))]
    in_turn = np.cumsum(finite.astype(dtype), -1, dtype)[..., -1:].astype(finite.dtype).sum(-1)
    result = np.where(slack, reading.choose(exact, low, high, in_turn, *within), likeliest)
    up, down = (
        np.where(np.isfinite(rounded(part + slack * np.sign(part), dtype)), 0, part * np.inf)
        for part in (gains, losses)
    )
    overflowed = reading.choose(exact, result, exact + up, exact + down, exact + up + down)
    return np.where(up - down, overflowed, result)


def _product(reading, terms, dtype):
    likeliest = terms.prod(-1)
    if reading.rng is None:
        return likeliest
    sizes = np.where(np.isfinite(terms) & (terms != 0), abs(terms), 1)
    logs, count = np.log(sizes.astype(np.longdouble)), np.count_nonzero(sizes != 1, -1)
    error = 1 + np.where(count > 2, count * epsilon(dtype), 0)
    # Some order may leave the type's range on the way, and lose bits in the subnormals.
    is_ordered = np.count_nonzero(abs(terms) != 1, -1) > 2
    overflows = is_ordered & (np.exp(np.maximum(logs, 0).sum(-1)) * error > largest(dtype))
    underflows = is_ordered & (np.exp(np.minimum(logs, 0).sum(-1)) < smallest_normal(dtype) * error)
    up, down = np.where(overflows, np.inf, 1), np.where(underflows, 0, 1)
    wide = (terms / sizes).prod(-1) * np.exp(logs.sum(-1).clip(-1e4, 1e4))
    wide = reading.choose(wide, wide / error, wide * error)
    escaped = reading.choose(wide, wide * (2 - down), wide * up, wide * down, wide * up * down)
    near = reading.approximate(likeliest, error - 1)
    return np.where(overflows | underflows, escaped, near)
