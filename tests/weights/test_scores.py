"""The bundled models score what their cards say. These are the sets that are quick to run."""

import pytest

from redetail.backends.native.library import instruction_sets, precisions
from redetail.weights.catalogue import catalogue


@pytest.mark.parametrize(
    ("model", "card_entry", "arguments"),
    [
        ("atd-general", "Set5", ["Set5"]),
        ("atd-tiny-x4", "Set5", ["Set5"]),
        ("atd-tiny-x3", "Set5", ["Set5"]),
        ("atd-tiny-x2", "Set5", ["Set5"]),
        pytest.param("atd-tiny-denoise", "Set12 --sigma 25", ["Set12", "--sigma", 25], marks=pytest.mark.slow),
        pytest.param("atd-tiny-dejpeg", "Classic5 --quality 10", ["Classic5", "--quality", 10], marks=pytest.mark.slow),
    ],
)
def test_cards_are_true(cli, shared, model, card_entry, arguments):
    found = cli("eval", shared / "data" / arguments[0], *arguments[1:], "-m", model, "--json").json
    assert found["sets"][0]["psnr"] == pytest.approx(dict(catalogue()[model].card.scores)[card_entry], abs=0.02)


@pytest.mark.parametrize(
    ("engine", "precision"),
    [("auto", "int16"), *(pytest.param(engine, "bf16", marks=pytest.mark.slow) for engine in ("auto", "torch"))],
)
def test_a_lower_precision_costs_little(cli, shared, engine, precision):
    if precision == "int16" and not any("int16" in precisions(name) for name in instruction_sets()[:1]):
        pytest.skip("this processor has no int16")
    lowered, exact = (
        cli("eval", shared / "data/Set5", "--precision", name, "--engine", engine, "--json").json["sets"][0]["psnr"]
        for name in (precision, "fp32")
    )
    assert 0 < abs(exact - lowered) < 0.03
