"""Search for a program whose classes the guards do not keep. Run it from test/python."""

import argparse
import re
import sys
import time
from functools import partial
from itertools import count, takewhile

import jaxlib
import numpy as np

from sanopt import SanoptError
from sanopt._validate.checker import differs
from sanopt._validate.reducer import reduce_module
from search import guards
from search.bite import at_risk, bites
from search.checking import Checker, batches, inputs
from search.guards import STOCK
from search.programs import SPACES, program, space_of

_STOCK_EVERY = 8  # Batches.
_MOST_UNCHECKED = 0.1  # For each program that is checked.


def _parse(argv):
    parser = argparse.ArgumentParser("python -m search", description=__doc__)
    add, mode = parser.add_argument, parser.add_mutually_exclusive_group().add_argument
    add("--seed", type=int, default=0, help="it draws the types, shapes and operands")
    add("--minutes", type=float, default=1, help="how long to search")
    add("--programs", type=int, help="or else how far to enumerate")
    add("--space", nargs="+", default=[""], help=f"only those so prefixed, of: {', '.join(SPACES)}")
    add("--backend", default="xla", help="xla, or a back end of sanopt-validate, such as gpu-hlo")
    add("--passes", default="nan-preserving", help="the pipeline; empty for the stock compiler")
    mode("--show", nargs="+", metavar="NAME", help="check these programs alone, and shrink them")
    mode("--without", metavar="HAZARD", help="switch off a family, or one rewrite of hazards.md")
    mode("--dropped", action="store_true", help="aim at the hazards dropped for this compiler")
    mode("--bite", nargs="*", metavar="HAZARD", help="for each, or for all, find what needs it")
    options = parser.parse_args(argv)
    for prefix in options.space:
        if not any(each.startswith(prefix) for each in SPACES):
            parser.error(f"no space starts with '{prefix}'")
    if not all(re.fullmatch(r"\d+:\d+(:\d+)?", name) for name in options.show or ()):
        parser.error("a program's name is like 7:1579")
    if not options.passes and (options.without or options.dropped or options.bite is not None):
        parser.error("with no passes, there is no hazard to aim at")
    return options


def main(argv=None):
    """The number of faults; with `--bite`, of hazards for which none is found."""
    options = _parse(argv)
    deadline, seed = time.monotonic() + 60 * options.minutes, options.seed
    numbers = takewhile(lambda _: time.monotonic() < deadline, count())
    numbers = range(options.programs) if options.programs else numbers
    numbers = (each for each in numbers if space_of(each).startswith(tuple(options.space)))
    expects_faults = options.bite is not None or options.without
    checker = Checker(options.backend, readings=150 if expects_faults else 4000)
    pipeline = checker.aim(options.passes)
    programs = filter(None, (program(seed, number) for number in numbers))
    if options.show:
        return sum(_show(checker, name, pipeline) for name in options.show)
    if options.bite is not None:
        named = [each for name in options.bite for each in guards.hazards_named(name, pipeline)]
        hazards = named or guards.guard_of(pipeline).hazards()
        return _report_bites(checker, seed, numbers, pipeline, hazards)
    if options.without:
        off = guards.hazards_named(options.without, pipeline)
        programs = (each for each, _ in at_risk(seed, numbers, off, pipeline))
        return _search(checker, programs, guards.without(off, pipeline))
    if options.dropped:
        aimed = at_risk(seed, numbers, guards.dropped(pipeline), guards.for_any_version(pipeline))
        programs = (each for each, _ in aimed)
    return _search(checker, programs, pipeline)


def _search(checker, programs, pipeline):
    counts, slowdowns = checker.counts, []
    if checker.backend == "gpu-hlo":  # It cannot run cuDNN's.
        programs = (each for each in programs if "convolution" not in each.kinds)
    for number, batch in enumerate(batches(programs)):
        for fault in checker.faults(batch, pipeline):
            counts["faults"] += 1
            print(fault, flush=True)
        if number % _STOCK_EVERY == 0:
            suspects, seconds = checker.run(batch, STOCK)
            if seconds and checker.seconds:
                slowdowns.append(checker.seconds[-1] * len(batch) / seconds)
            alone = [each.programs for each in suspects if each.kind == "class"]
            counts["wrong unguarded"] += sum(bool(checker.confirmed(each, STOCK)) for each in alone)
            counts["also run unguarded"] += len(batch)
    print(f"jaxlib {jaxlib.__version__}, {checker.compiler.backend.note or checker.backend}")
    print(f"passes: {str(pipeline) or 'none'}")
    checked, faults = counts.pop("programs", 0), counts.pop("faults", 0)
    print(f"{checked} programs, {faults} faults")
    print(*(f"{name}: {total}" for name, total in (counts + checker.unchecked).items()), sep="\n")
    if slowdowns:
        print(f"compile time over unguarded: {np.median(slowdowns):.2f}")
    if checker.unchecked.total() >= _MOST_UNCHECKED * checked:
        raise SanoptError("too few of the programs could be checked")
    return faults


def _report_bites(checker, seed, numbers, pipeline, left):
    for hazard, fault in bites(checker, seed, numbers, pipeline, left):
        print(f"{hazard.rewrite}\n    {fault}", flush=True)
        left.remove(hazard)
    for hazard in left:
        print(f"{hazard.rewrite}\n    no program found")
    return len(left)


def _show(checker, name, pipeline):
    """Prints the program. If it is wrong, prints it again shrunk, with inputs that show it."""
    alone = [program(*map(int, name.split(":")))]
    faults, stock = checker.confirmed(alone, pipeline), checker.confirmed(alone, STOCK)
    print(alone[0])
    for side, found in ("guarded", faults), ("stock", stock):
        print(f"{side}: {found[0].message if found else 'right'}")
    module = guards.module_of(alone)
    _print(module, [])
    for fault in (faults or stock)[:1]:
        arrays = inputs(alone, fault.trial)
        fails = partial(differs, pipeline=pipeline, compiler=checker.compiler, stock=not faults)
        if fault.kind == "class" and fails(module, arrays):
            module, arrays = reduce_module(module, arrays, fails)
        _print(module, arrays)
    return len(faults)


def _print(module, arrays):
    print(module.operation.get_asm(large_elements_limit=16))
    for each in arrays:
        print(np.array2string(each.ravel(), threshold=16))


if __name__ == "__main__":
    try:
        sys.exit(bool(main()))
    except SanoptError as error:
        sys.exit(str(error))
