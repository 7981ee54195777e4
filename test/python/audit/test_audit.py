import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import sanopt
from sanopt._audit import audit_modules

X, KEEP = np.ones(4, np.float32), np.ones(4, bool)


def loss(x, keep):
    scaled = x * x + x
    return scaled * keep


def line_of(fn, offset):
    return fn.__code__.co_firstlineno + offset


def summary(report):
    return [(each.line, [risk.family for risk in each.risks]) for each in report.findings]


def test_lines_come_most_serious_first():
    report = sanopt.audit(loss, X, KEEP)
    assert summary(report) == [(line_of(loss, 2), ["mul_bool"]), (line_of(loss, 1), ["fma"])]
    assert {each.file for each in report.findings} == {__file__}


def test_the_text_shows_the_line_the_rewrite_and_the_remedy():
    text = str(sanopt.audit(loss, X, KEEP))
    for part in ["| return scaled * keep", "select(p, x, 0)", "jnp.where(mask, x, 0)"]:
        assert part in text
    assert text.endswith("2 lines at risk: 1 high, 1 low")


def test_json():
    report = sanopt.audit(loss, X, KEEP, skip=["fma"])
    assert (bool(report), report.ok) == (True, False)
    (finding,) = json.loads(json.dumps(report.to_json()))["findings"]
    assert (finding["line"], finding["severity"]) == (line_of(loss, 2), "high")
    assert (finding["risks"][0]["family"], finding["risks"][0]["sites"]) == ("mul_bool", 1)


def test_where_is_not_at_risk():
    report = sanopt.audit(lambda x, keep: jnp.where(keep, x, 0), X, KEEP)
    assert (report.findings, str(report)) == ([], "no sites at risk")


def test_a_mask_is_harmless_beside_what_is_finite_and_positive():
    def weights(keep, also):
        return keep * 2.0, keep.astype("f") * also.astype("f"), keep / 4.0

    assert sanopt.audit(weights, KEEP, KEEP).findings == []


def test_a_library_function_is_charged_to_each_line_that_calls_it():
    def twice(x):
        first = jnp.var(x)
        return first, jnp.var(-x)

    lines = {each.line for each in sanopt.audit(twice, X).findings}
    assert lines == {line_of(twice, 1), line_of(twice, 2)}


def test_a_guarded_function_is_audited_as_written_and_its_module_is_clean():
    guarded = sanopt.jit(loss)
    assert summary(sanopt.audit(guarded, X, KEEP)) == summary(sanopt.audit(loss, X, KEEP))
    assert audit_modules([guarded.lower(X, KEEP).compiler_ir()]).findings == []


def test_a_long_program_gives_a_short_report():
    scope = {}
    exec("def long(x, keep):\n" + "    x = x * keep + x\n" * 300 + "    return x", scope)
    report = sanopt.audit(scope["long"], jax.ShapeDtypeStruct((4,), "f"), KEEP)
    assert len(report.findings) == 300
    assert len(str(report).splitlines()) < 40


def test_a_module_is_sent_to_the_command():
    with pytest.raises(sanopt.SanoptError, match="sanopt --audit"):
        sanopt.audit("module {}")


def test_a_value_clipped_to_an_fp8_format_is_not_said_to_saturate():
    def families(*limits):
        def quantised(x):
            formats = zip(limits, [jnp.float8_e4m3fn, jnp.float8_e5m2], strict=True)
            return x.sum(), [jnp.clip(x, -top, top).astype(dtype) for top, dtype in formats]

        findings = sanopt.audit(quantised, jnp.ones(4)).findings
        return {risk.family for each in findings for risk in each.risks}

    assert "fp8_saturation" not in families(448.0, 57344.0)
    assert "fp8_saturation" in families(57344.0, 448.0)
