"""List the sites at risk, by the user's source line, without changing or running anything."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from jaxlib.mlir import ir

from sanopt._audit.attribution import Attribution, Place, advice_for, library_frame
from sanopt._audit.report import Audit, Finding, Risk, rank
from sanopt.passes.hazard import Hazard
from sanopt.passes.ir.diagnostics import SanoptError
from sanopt.passes.ir.dynamic_windows import as_reduce_windows
from sanopt.passes.ir.functions import nested_ops
from sanopt.passes.ir.ops import Trait, kind_of, traits_of
from sanopt.passes.ir.types import is_inexact
from sanopt.passes.nan_preserving_simplify import NanPreserving

__all__ = ["Audit", "Finding", "Risk", "audit", "audit_modules"]


def audit(
    fn: Callable[..., Any],
    /,
    *args: Any,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    **kwargs: Any,
) -> Audit:
    """Where stock XLA could change a NaN or an Inf in `fn(*args, **kwargs)`.

    Only shapes and dtypes are read. `only` and `skip` choose families.

    >>> report = sanopt.audit(lambda x, keep: x * keep, jnp.ones(3), jnp.ones(3, bool))
    >>> [risk.family for risk in report.findings[0].risks]
    ['mul_bool']
    """
    from sanopt._jax import stage  # The driver audits too, and must not import jax.

    if not callable(fn):
        raise SanoptError("audit takes a function; for a module, run `sanopt --audit FILE`")
    families = NanPreserving(only=_names(only), skip=_names(skip))
    return audit_modules([stage(fn, args, kwargs).module], families)


def audit_modules(modules: Iterable[ir.Module], families: NanPreserving | None = None) -> Audit:
    """One report for a function and its VJPs. The options of `families` choose what to look for."""
    found = {each for module in modules for each in _findings(module, families or NanPreserving())}
    return Audit(sorted(found, key=lambda each: (rank(each.risks[0]), each)))


def _findings(module: ir.Module, families: NanPreserving) -> list[Finding]:
    ops_at: dict[Place, dict[Hazard | None, list[ir.Operation]]] = defaultdict(dict)
    with module.context, ir.Location.unknown(), as_reduce_windows(module):
        attribution = Attribution(module)
        sites = dict.fromkeys((site.hazard, site.node) for site in families.sites(module))
        at_risk: list[tuple[Hazard | None, ir.Operation]] = [(h, node.op) for h, node in sites]
        at_risk += [(None, op) for op in nested_ops(module.operation) if _is_unexamined(op)]
        for hazard, op in at_risk:
            for place in attribution.places(op):
                ops_at[place].setdefault(hazard, []).append(op)
        return [
            Finding.of(*place, [_risk(*each, place) for each in ops.items()])
            for place, ops in ops_at.items()
        ]


def _is_unexamined(op: ir.Operation) -> bool:
    """Whether it makes floats, by arithmetic that may be anything."""
    is_unknown = Trait.UNKNOWN in traits_of(kind_of(op.name))
    return is_unknown and any(map(is_inexact, op.results))


def _risk(hazard: Hazard | None, ops: list[ir.Operation], place: Place) -> Risk:
    inner = [] if place.op else filter(None, map(library_frame, ops))
    inside = tuple(sorted({f"{frame.file}:{frame.line}" for frame in inner}))
    if hazard is None:
        return Risk.of_unknown(sorted({op.name for op in ops}), len(ops), inside)
    return Risk.of(hazard, advice_for(hazard, ops[0]), len(ops), inside)


def _names(families: Iterable[str]) -> tuple[str, ...]:
    return tuple(families.split(",") if isinstance(families, str) else families)
