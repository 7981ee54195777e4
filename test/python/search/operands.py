"""The forms in which an operand can reach an op. A compiler treats each differently."""

import random
from dataclasses import replace
from functools import cache
from math import prod

import numpy as np

from sanopt.passes.ir.ops import Trait, traits_of
from search import elementwise, values
from search.oracle import rounded
from search.steps import STEPS
from search.terms import BOOL, F32, I32, Term, Type, domain, integers, require, walk


def given(type, data):
    """An argument whose value is `data(trial)`. A second device has its part of the next trial."""
    data = cache(data)

    def meaning(reading):
        return data((reading.trial + reading.device * bool(type.shape)) % len(values.TRIALS))

    return Term("argument", [], type, meaning)


def constant(value, type):
    value = rounded(value, type.dtype)
    stored = value.astype(type.dtype)
    text = str(stored.tolist()).lower() if type.dtype == BOOL else f'"0x{stored.tobytes().hex()}"'
    whole = np.broadcast_to(value, type.shape)
    return Term("constant", [], type, lambda _: whole, f"value = dense<{text}> : {type}")


def broadcast(x, shape, axes=()):
    def meaning(_, value):
        sizes = dict(zip(axes, value.shape, strict=True))
        return np.broadcast_to(value.reshape([sizes.get(n, 1) for n in range(len(shape))]), shape)

    attributes = f"broadcast_dimensions = {integers(axes)}"
    term = Term("broadcast_in_dim", [x], x.type.sized(shape), meaning, attributes)
    return term if shape else x


def reshape(x, shape):
    return Term("reshape", [x], x.type.sized(shape), lambda _, value: value.reshape(shape))


def splat(value, type):
    """As JAX writes one."""
    return broadcast(constant(value, type.sized(())), type.shape)


def iota(type, axis):
    def meaning(_):
        return np.broadcast_to(
            rounded(np.indices(type.shape, sparse=True)[axis], type.dtype), type.shape
        )

    return Term("iota", [], type, meaning, f"iota_dimension = {axis} : i64")


class Draw(random.Random):
    """The random choices of one program, and the values that it has so far."""

    def __init__(self, seed):
        super().__init__(seed)
        self.earlier, self.next_form = [], None
        self.scalars = None  # In a reducer's body, the only values that vary.

    def chance(self, probability):
        return self.random() < probability

    def weighted(self, weights):
        return self.choices(list(weights), weights.values())[0]

    def axis(self, x):
        require(x.rank)
        return self.randrange(x.rank)

    def operand(self, type):
        form, self.next_form = self.next_form or self.weighted(FORMS), None
        term = form(self, type)
        term = STEPS["disguise"](self, term) if self.chance(0.06) else term
        self.earlier.append(term)
        return term

    def beside(self, x, count):
        """Operands of the type of `x`, which is one of them."""
        operands = [self.operand(x.type) for _ in range(count - 1)]
        operands.insert(self.randrange(count), x)
        return operands

    def index(self, shape=(), dtype=I32, limit=4):
        """Some are out of range."""
        type, seed = Type(shape, dtype), self.getrandbits(32)

        def data(trial):
            pool = [0, 0, 1, 1, 2, limit - 1, limit, limit + 2, -(dtype.kind == "i")]
            return np.asarray(np.random.default_rng([seed, trial]).choice(pool, shape)).astype(
                dtype
            )

        known = [each for each in self.earlier if each.type == type]
        if known and self.chance(0.4):
            return self.choice(known)
        self.earlier.append(constant(data(0), type) if self.chance(0.25) else given(type, data))
        return self.earlier[-1]

    def argument(self, type):
        if self.scalars:
            require(not type.shape)
            return elementwise.convert(self.choice(self.scalars), type.dtype)
        seed = self.getrandbits(32)
        return given(type, lambda n: values.sample(np.random.default_rng([seed, n]), type, n))

    constant = staticmethod(splat)

    def splat(self, type):
        make = splat if self.chance(0.8) else constant
        is_special = domain(type.dtype) in "fc" and self.chance(0.5)
        return make(
            self.choice(values.SPECIAL if is_special else values.constants(type.dtype)), type
        )

    def zeros(self, type):
        return splat(0, type)

    def folded(self, type):
        """A constant that the compiler has to work out."""
        whole = type.of(I32)
        n, mask = self.argument(whole), self.argument(type.of(BOOL))
        same = STEPS["disguise"](self, n) if self.chance(0.2) else n
        choices = [
            elementwise.apply(self.choice(["subtract", "xor"]), n, same),
            elementwise.compare("NE", same, n),
            elementwise.apply("multiply", n, splat(0, whole)),
            elementwise.apply("shift_right_logical", n, splat(40, whole)),
            elementwise.apply("and", mask, elementwise.apply("not", mask)),
            elementwise.compare("GE", n, n),
            self.splat(whole),
            self.splat(type.of(F32)),
            elementwise.apply(self.choice(["add", "multiply"]), self.splat(type), self.splat(type)),
        ]
        return elementwise.convert(self.choice(choices), type.dtype)

    def table(self, type):
        """Constants that differ. Some count, and a compiler may take them for an iota."""
        size, pool = prod(type.shape), values.constants(type.dtype)
        if self.chance(0.25):
            table = np.arange(size) * self.choice([1.0, 1.0, -1.0, 2.0])
            table[0] = self.choice([0.0, -0.0])
        else:
            table = np.resize(self.choices(pool, k=self.choice([2, 3, 7])), size)
        return constant(table.reshape(type.shape), type)

    def broadcast(self, type):
        axes = [axis for axis in range(len(type.shape)) if self.chance(0.4)]
        form = self.weighted({Draw.argument: 4, Draw.table: 1, Draw.mask: 1})
        return broadcast(form(self, type.sized(type.shape[n] for n in axes)), type.shape, axes)

    def iota(self, type):
        require(type.shape and domain(type.dtype) in "fiu")
        if self.chance(0.3):
            return reshape(iota(type.sized([prod(type.shape)]), 0), type.shape)
        return iota(type, self.randrange(len(type.shape)))

    def mask(self, type):
        mask = self.argument(type.of(BOOL))
        if self.chance(0.2):
            mask = elementwise.compare("LE", self.iota(type.of(I32)), self.iota(type.of(I32)))
        elif type.shape and self.chance(0.2):  # One-hot.
            counts, axes = type.of(I32), range(len(type.shape) - 1)
            chosen = broadcast(self.index(type.shape[:-1]), type.shape, axes)
            mask = elementwise.compare("EQ", chosen, iota(counts, len(axes)))
        if self.chance(0.2):
            mask = elementwise.convert(mask, self.weighted(elementwise.DTYPES))
        mask = elementwise.convert(mask, type.dtype)
        return elementwise.apply("subtract", splat(1, type), mask) if self.chance(0.15) else mask

    def ranged(self, type):
        """A value of which a compiler, or sanopt, can tell the sign or that it is finite."""
        require(domain(type.dtype) == "f")
        x, zero, one = self.argument(type), splat(0, type), splat(1, type)
        whole = self.argument(type.of(self.choice(["uint8", "int8", "int32", "float8_e8m0fnu"])))
        return self.choice(
            [
                elementwise.convert(whole, type.dtype),
                elementwise.apply("abs", x),
                elementwise.apply("multiply", x, x),
                elementwise.apply("maximum", x, zero),
                elementwise.apply("clamp", zero, x, one),
                elementwise.select(self.argument(type.of(BOOL)), self.splat(type), zero),
            ]
        )

    def repeated(self, type):
        known = [each for each in walk(self.earlier) if each.type == type]
        return self.choice(known) if known else self.argument(type)

    def summary(self, type):
        """The sum or the max of each row of an earlier value, as in a softmax or a norm."""
        require(type.shape)
        x = self.repeated(type)
        rows = STEPS["reduce"](self, x, axes=[x.rank - 1])
        return broadcast(rows, type.shape, range(rows.rank))

    def twin(self, type):
        """The latest value over again from other arguments, as in `a * c + b * c`."""

        @cache
        def copy(term):
            if term.kind == "argument" and term.domain in "fc":
                return self.argument(term.type)
            if Trait.CONTROL_FLOW in traits_of(term.kind):
                return term
            count = 1 if term.kind in ("reduce", "reduce_window") else len(term.operands)
            operands = [*map(copy, term.operands[:count]), *term.operands[count:]]
            return term if operands == term.operands else replace(term, operands=operands)

        known = [each for each in self.earlier if each.type == type]
        return copy(known[-1]) if known else self.argument(type)


FORMS = {
    Draw.argument: 6,
    Draw.splat: 8,
    Draw.zeros: 1,
    Draw.folded: 1,
    Draw.table: 2,
    Draw.broadcast: 2,
    Draw.iota: 1,
    Draw.mask: 3,
    Draw.ranged: 1.5,
    Draw.repeated: 3,
    Draw.summary: 1,
    Draw.twin: 2.5,
}
