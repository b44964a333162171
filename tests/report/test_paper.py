"""Figures for a paper."""

import pytest
from matplotlib import font_manager

from belief_lab.report import fonts
from belief_lab.report.paper import keep, panels

ONLY_IN_STIX = "\N{MATHEMATICAL FRAKTUR CAPITAL A}"
"""matplotlib ships that font, and its default lacks this letter."""


@pytest.mark.parametrize("is_installed", [True, False])
def test_a_label_is_drawn_in_a_font_that_has_it_or_the_user_is_told(
    tmp_path, monkeypatch, capsys, is_installed
):
    installed = [font_manager.findfont("STIXGeneral")] if is_installed else []
    monkeypatch.setattr(fonts, "_installed", lambda: installed)
    monkeypatch.setattr(fonts, "_font_with", fonts._font_with.__wrapped__)
    figure, [[axes]] = panels()
    axes.set_title(ONLY_IN_STIX)
    kept = keep(figure, "labels", tmp_path)
    has_boxes = b"LastResort" in (tmp_path / "figures/labels.pdf").read_bytes()
    is_told = f"No installed font has {ONLY_IN_STIX}" in capsys.readouterr().out
    assert has_boxes == is_told == bool(kept.warning) == (not is_installed)
