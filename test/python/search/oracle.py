"""What the spec gives, one op at a time, in NumPy.

Where the promise leaves something open, an op has several right results. A *reading* makes one
choice at each such place. An element's class is excused only if some reading gives it.
Floats of every width are held as float64, and rounded to their own format after each op.
"""

from functools import cache

import numpy as np

from sanopt._runtime.arrays import classes, limits
from sanopt.passes.ir.ops import Trait, traits_of
from search.terms import F64, domain

_COPIES = Trait.MOVES | Trait.IDENTITY | Trait.CONSTANT | Trait.CONTROL_FLOW | Trait.UNKNOWN
_ANY_FLOAT = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 3.0, -3.0, 1e30, -1e30])


class Reading:
    """The values of terms for one set of inputs. With no `rng`, it makes the likeliest choices."""

    def __init__(self, trial, rng=None, *, device=0, known=(), peers=None):
        self.trial, self.rng, self.device = trial, rng, device
        self._keeping = rng and rng.choice([0, 0.5, 1, 1])  # How often subnormals are kept.
        # Some results show only if one choice is unusual and all the others are not.
        self._calm = rng and rng.choice([0, 0, 0.5])
        self._values, self._peers = dict(known), peers or {device: self}

    def __getitem__(self, term):
        if term not in self._values:
            values = [self[each] for each in term.operands]
            if Trait.COMMUNICATES in traits_of(term.kind):  # It is given the value of each device.
                values = [np.stack([self.on(n)[each] for n in range(2)]) for each in term.operands]
            if _copies(term.kind) or isinstance(term.type, list):
                self._values[term] = term.meaning(self, *values)
            else:
                values = [self.flushed(*each) for each in zip(values, term.operands, strict=True)]
                exact = np.asarray(term.meaning(self, *values))
                exact = self.flushed(exact, term) if self.rng and term.kind != "convert" else exact
                self._values[term] = self.flushed(rounded(exact, term.dtype), term)
        return self._values[term]

    def given(self, known):
        """This reading inside a region, where some terms have other values."""
        return Reading(self.trial, self.rng, device=self.device, known=known, peers=self._peers)

    def on(self, device):
        if device not in self._peers:
            self._peers[device] = Reading(self.trial, self.rng, device=device, peers=self._peers)
        return self._peers[device]

    def choose(self, likeliest, *others):
        """For each element, one of the alternatives."""
        if self.rng is None or self.rng.random() < self._calm:
            return likeliest
        # Often all elements go the same way or two, so that their effects on a sum can add up.
        ways = self.rng.permutation(len(others) + 1)[: self.rng.choice([1, 1, 2, 99, 99])]
        chosen = ways[self.rng.integers(len(ways), size=np.shape(likeliest))]
        return np.choose(chosen, [likeliest, *others])

    def anything(self, value, where):
        """`value`, but it has no defined result `where`."""
        if self.rng is None or not np.any(where):
            return value
        value = np.asarray(value)
        if value.dtype.kind == "c":
            return as_complex(self.anything(value.real, where), self.anything(value.imag, where))
        pool = _ANY_FLOAT
        if value.dtype.kind != "f":
            bounds = np.iinfo(value.dtype)
            pool = np.array([-2, -1, 0, 1, 2, bounds.min, bounds.max]).astype(value.dtype)
        return np.where(where, self.choose(value, *pool), value)

    def flushed(self, value, term):
        """Subnormals may be flushed to zero. XLA:CPU keeps those of f16 and narrower."""
        if term.domain == "c":
            part = term.type.of(limits(term.dtype).dtype)
            return as_complex(*(self._flushed(x, part.dtype) for x in (value.real, value.imag)))
        return self._flushed(value, term.dtype) if term.domain == "f" else value

    def _flushed(self, value, dtype):
        tiny = smallest_normal(dtype)
        if self.rng.random() < self._keeping if self.rng else tiny > 1e-30:
            return value
        zero = 0.0 if self.rng and self.rng.random() < 0.25 else value * 0.0
        return np.where((abs(value) < tiny) & (value != 0), zero, value)

    def approximate(self, value, error, scale=None):
        """`value`, give or take `error` times its size or `scale`."""
        if self.rng is None:
            return value
        scale = abs(value) if scale is None else scale
        error = np.where(np.isfinite(scale), scale, 0) * error
        low, high = value - error, value + error
        # Small errors are as likely as large ones, since one bit may decide.
        fractions = self.rng.uniform(-1, 1, 3) ** self.rng.choice([1, 3, 5], 3)
        between = (value + error * each for each in fractions)
        return np.where(
            error, self.choose(value, low, high, *between, np.clip(0, low, high)), value
        )

    def signed(self, value):
        """`value`, for an op that can tell the sign of a NaN."""
        if self.rng and self.rng.random() < 0.25:  # An argument's NaNs usually keep theirs.
            return value
        # Arithmetic gives its own NaNs one sign, so often only a few have the other.
        share = self.rng.choice([0, 0.1, 0.5, 0.9, 1]) if self.rng else 0
        is_negative = share and self.rng.random(np.shape(value)) < share
        return np.where(np.isnan(value), np.where(is_negative, -abs(value), abs(value)), value)


@cache
def _copies(kind):
    return bool(traits_of(kind) & _COPIES)


@cache
def smallest_normal(dtype):
    return float(limits(dtype).tiny)


@cache
def largest(dtype):
    return float(limits(dtype).max)


@cache
def epsilon(dtype):
    return float(limits(dtype).eps)


@np.errstate(all="ignore")
def rounded(value, dtype):
    value = np.asarray(value)
    if domain(dtype) == "f":
        return value.astype(F64, copy=False).astype(dtype, copy=False).astype(F64, copy=False)
    return value.astype(dtype).astype(complex) if domain(dtype) == "c" else value.astype(dtype)


def as_complex(real, imag):
    """Unlike `real + 1j * imag`, this keeps infinities and the signs of zeros."""
    return np.stack(np.broadcast_arrays(real, imag), -1).astype(F64).view(complex)[..., 0]


def unexcused(term, likeliest, actual, readings):
    """Where none of so many readings gives the class that `actual` has."""
    found = classes(actual)
    wrong = found != classes(np.asarray(likeliest[term]))
    rng, below, above = np.random.default_rng(0) if wrong.any() else None, False, False
    for _ in range(readings):
        if not wrong.any():
            break
        other = Reading(likeliest.trial, rng)
        wrong &= found != classes(np.asarray(other[term]))
        if term.kind == "divide" and term.domain == "f":
            # A divisor that may lie on either side of zero may be zero, which chance seldom hits.
            divisor = other[term.operands[1]]
            below, above = below | (divisor < 0), above | (divisor > 0)
            wrong &= ~(np.isinf(actual) & below & above)
    return wrong
