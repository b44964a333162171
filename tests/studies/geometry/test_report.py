"""The geometry report in each of its forms. All come from one run, whose verdicts are then set."""

import shutil
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Annotation

import belief_lab
from belief_lab.report.paper import keep
from belief_lab.studies import findings_of, report
from belief_lab.studies.geometry.report.leading_figures import state
from belief_lab.studies.geometry.stages.assessment import Drawing
from tests.browser import browsing, check_report

IDS = ["slow_1_1", "isa_0"]


@pytest.fixture(scope="module")
def confirmation(tmp_path_factory):
    """Of two candidates that the last release stored, one of them of a single dimension."""
    release = Path(__file__).parents[2] / "fixtures/format_2"
    folder = shutil.copytree(release, tmp_path_factory.mktemp("report") / "stored")
    settings = {"confirm.run": "text", "confirm.candidates": IDS, "output_dir": folder / "again"}
    settings |= {"data.path": "other_corpus.txt", "steering.enabled": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return belief_lab.open_run(belief_lab.run("text/config.yaml", settings))


def as_search(confirmation, *changes):
    """Its results as those of a first run, with changes to each candidate in turn."""
    results = deepcopy(confirmation.results)
    del results["confirms"], results["earlier"]
    for entry, change in zip(results["candidates"], changes, strict=False):
        entry |= change
    return results


def written(confirmation, results, folder):
    shutil.copytree(confirmation.folder, folder, ignore=shutil.ignore_patterns("stages", "*.svg"))
    (folder / "report.html").write_text(report(folder, results), "utf-8")
    return folder / "report.html"


def test_a_confirmation_says_what_is_confirmed_beside_the_earlier_figures(confirmation):
    text, results = check_report(confirmation.report).text, deepcopy(confirmation.results)
    assert [entry["id"] for entry in results["candidates"]] == IDS
    assert "slow_1_1 is not confirmed." in text and "other_corpus.txt" in text
    assert "carried 0.064 →" in text and "0.064 (0.031 to" in text
    assert all(line.partition(": ")[2] in text for line in confirmation.summary.splitlines())
    results["candidates"][0]["belief_like"] = True
    assert "though the first run did not show it" in findings_of(results).answer
    results["earlier"]["slow_1_1"]["belief_like"] = True
    assert "slow_1_1 is confirmed" in findings_of(results).answer


def test_with_nothing_found_no_candidate_is_drawn_as_a_finding(confirmation, tmp_path):
    with browsing(written(confirmation, as_search(confirmation), tmp_path / "run")) as (page, _):
        text = page.inner_text("body")
        assert "Nothing belief-like was found among 2 tested candidates." in text
        assert "falls short" in text and "tracks" not in text
        assert not page.locator("img, .passage:visible").count()
        page.get_by_text("side by side").click()
        for _ in range(2):  # the second time, the address already names it
            page.click("a[href='#isa_0']")
            assert page.locator("#isa_0 .claim").first.is_visible()
            page.click("#isa_0 > summary")
            assert not page.locator("#isa_0 .claim").first.is_visible()


def test_a_state_of_one_dimension_opens_on_a_histogram(confirmation, tmp_path):
    results = as_search(confirmation, {"belief_like": True})
    text = check_report(written(confirmation, results, tmp_path / "run")).text
    drawn = (tmp_path / "run/figures/state.svg").read_text("utf-8")
    assert "which has one dimension" in drawn and "coordinate 2" not in drawn
    assert "What slow_1_1 tracks" in text and "its 1 feature\n" in text


def test_the_lead_is_the_find_that_the_current_token_explains_least(confirmation):
    def find(share, **more):
        return {"belief_like": True, "explained_by": {"token": share}} | more

    said = str(findings_of(as_search(confirmation, find(0.78, part_of="isa_0"), find(0.2))))
    assert "1 belief-like state was found" in said and "isa_0 (which holds slow_1_1)" in said
    assert "What isa_0 is" in said and "explains 20% of it" in said
    assert "most of it, 78%" in str(findings_of(as_search(confirmation, find(0.78))))


def test_no_corners_label_covers_another():
    rng = np.random.default_rng(0)
    corners = np.r_[np.zeros((9, 2)), np.eye(2), [[-1, 0]]]
    drawing = Drawing(rng.dirichlet([1] * 12, 99), rng.normal(size=(99, 2)), corners, corners, {})
    keep(figure := state(None, drawing, None), "state", None)  # it is left as a phone shows it
    figure.draw_without_rendering()
    boxes = [label.get_bbox_patch().get_window_extent() for label in figure.findobj(Annotation)]
    assert len(boxes) == 12 and all(box.count_overlaps(boxes) == 1 for box in boxes)
