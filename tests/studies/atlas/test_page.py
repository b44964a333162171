"""The atlas's page and notebook displays, from 50 made-up states and 4 that failed."""

from dataclasses import replace

import numpy as np
import pytest

from belief_lab.report.tables import write_tables
from belief_lab.runs.results import dumped, restored
from belief_lab.states.state import Corner, Passage, State
from belief_lab.states.stored import Description
from belief_lab.stats.claims import Claim
from belief_lab.studies.atlas.atlas import Atlas, Header
from belief_lab.studies.atlas.page import page
from belief_lab.studies.atlas.passages import varied_chunks
from belief_lab.studies.atlas.reading import Reading
from belief_lab.studies.atlas.report.findings import findings
from belief_lab.studies.atlas.report.tables import state_table
from belief_lab.studies.atlas.results import (
    Data,
    EarlierVerdict,
    Example,
    Overview,
    Results,
    Searched,
)
from belief_lab.studies.atlas.settings import VerdictSettings
from tests.browser import PHONE, WIDE, browsing, check_report

HOSTILE = "\"'></script><img src=x onerror=alert(1)>{{7*7}}"
SITES = [f"blocks.{block}.hook_resid_post" for block in range(24)]
MARGINS = VerdictSettings().margins(width=768)
PASSED, TESTED, TOKENS = 50, 54, 127


def made_up(number):
    """The second has three corners, the third hostile tokens, and the last to pass lies first."""
    dimensions = {2: 2, 7: 6}.get(number, 1)
    word = {1: " she", 3: HOSTILE}.get(number, f" word{number}")
    places = np.r_[np.zeros((1, dimensions)), np.eye(dimensions)].tolist()
    tokens = [(" he",), *[(word, f" sheep{k}") for k in range(dimensions)]]
    passed = number <= PASSED
    return State(
        id=f"s{number}",
        site=SITES[0 if number == PASSED else 1 + number % 20],
        read_directions=np.eye(dimensions, 8),
        write_directions=np.eye(dimensions, 8),
        offset=np.zeros(dimensions),
        kind="switch",
        corners=tuple(Corner(tuple(p), 0.5, t, t) for p, t in zip(places, tokens, strict=True)),
        on=(word,),
        off=(" he",),
        promotes=(" herself",),
        passages=(Passage(1, (word, " ran"), (1.0, 0.5)),) * 4,
        r2_by_site=dict(zip(SITES, np.linspace(-0.1, 1, len(SITES)).tolist(), strict=True)),
        half_life=30,
        harm=1 / number,
        claims=dict.fromkeys(MARGINS, Claim(0.3, (0.2, 0.4), 0.001, True))
        | {"used": Claim(3.0 if passed else 0.5, (0.4, 4.0), 0.01, passed)},
        passed=passed,
        reason=None if passed else "It is not shown that the model uses it.",
        name=HOSTILE if number == 3 else None,
    )


STATES = [made_up(number) for number in range(1, TESTED + 1)]


def example(name):
    """State n is at its second corner on token n, and at its first elsewhere."""
    values = {}
    for number, state in enumerate(STATES[:PASSED], 1):
        values[state.id] = np.zeros((TOKENS, state.dimensions))
        values[state.id][number, 0] = 1
    tokens = [HOSTILE, *(f" {name}{n}" for n in range(1, TOKENS))]
    return Example(tokens, {name: own.tolist() for name, own in values.items()})


OVERVIEW = Overview(
    model="org/model",
    sites=SITES,
    data=Data(
        name="texts",
        tokens=9000,
        test_tokens=3000,
        groups=90,
        test_groups=30,
        context=128,
        notes=[],
    ),
    searched=Searched(proposed=200, tested=TESTED, passed=PASSED),
    coverage=0.25,
    margins=MARGINS,
    examples=[example(name) for name in "abc"],
    earlier=None,
)


def results_of(states, **changes):
    overview = replace(OVERVIEW, **changes)
    return Results(**vars(overview), states=[Description.of(state) for state in states])


def written(folder, results):
    write_tables(folder, [state_table(results)])
    content = page(restored(Results, dumped(results)), folder, None)
    (folder / "report.html").write_text(content, "utf-8")
    return folder / "report.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return written(tmp_path_factory.mktemp("atlas"), results_of(STATES))


def test_fifty_states_fit_every_screen_offline_and_hostile_text_stays_text(report):
    text = " ".join(check_report(report).text.split())
    assert report.stat().st_size < 10e6 and HOSTILE in text
    assert "on at she off at he lasts 30 tokens promotes herself" in text
    assert "4 states that did not pass" in text and "not shown that the model uses it" in text


@pytest.mark.parametrize("width", [PHONE, WIDE])
def test_a_click_a_search_and_a_sort_change_what_is_shown(report, width):
    with browsing(report, width) as (page, visit):

        def coloured():
            return page.locator(".passage:visible span[title^='1.00']").all_inner_texts()

        def listed():
            return page.locator("#rows .map-row:visible .who b").all_inner_texts()

        assert coloured() == [" a1"] and not page.locator(".simplex:visible").count()
        page.click("button[data-state=s40]")
        assert coloured() == [" a40"]
        assert 0 <= page.locator(".passage:visible").bounding_box()["y"] < 900
        page.locator(".next:visible").click()
        page.locator("button[data-state=s40]").press("ArrowDown")
        assert coloured() == [" b41"]
        page.click("button[data-state=s2]")
        assert page.locator(".simplex:visible text").all_text_contents() == ["V0", "V1", "V2"]
        for query, found in {"She": ["s1"], "ord49": ["s49"], "<img": ["s3"], "none": []}.items():
            page.fill("#search", query)
            assert listed() == found
            assert page.locator("#panel h3:visible").count() == len(found)
        page.fill("#search", "")
        for order, first in {"depth": "s50", "corners": "s7", "rank": "s1"}.items():
            page.select_option("#sort", order)
            assert (listed()[0], len(listed())) == (first, PASSED)
    assert (visit.errors, visit.requests) == ([], [])


def test_a_confirmation_sets_each_effect_beside_the_first_runs(tmp_path):
    states = [STATES[0], STATES[-1]]
    earlier = {state.id: EarlierVerdict(STATES[0].claims, 0.7) for state in states}
    results = results_of(states, earlier=earlier, searched=Searched(2, 2, 1))
    text = check_report(written(tmp_path, results)).text
    assert "1 of 2 states was confirmed" in text and "3.0 → 0.50" in text


@pytest.mark.parametrize("failed", [STATES[PASSED:], []])
def test_with_nothing_found_there_is_no_map(tmp_path, failed):
    results = results_of(failed, searched=Searched(9, len(failed), 0))
    content = written(tmp_path, results).read_text("utf-8")
    assert "No state was found" in content and 'id="rows"' not in content
    assert ('id="failed" open' in content) == bool(failed)


def test_a_rare_state_gets_a_passage_before_common_ones_get_a_second():
    def moving_in(*chunks):
        on = np.zeros((4, 10))
        on[list(chunks), 5:], on[:, 0] = 1, np.nan
        return np.stack([1 - on, on], axis=2)

    assert varied_chunks([moving_in(0, 1), moving_in(0, 1), moving_in(3)], 2) == [0, 3]
    assert len(varied_chunks([moving_in(0)], 9)) == 4 and varied_chunks([], 2) == []


def test_the_terminal_has_the_pages_words():
    said = str(findings(results_of(STATES)))
    assert "s1: a switch after block 2; on at ‹she›; off at ‹he›; lasts 30 tokens;" in said


def test_an_atlas_a_state_and_a_reading_display_in_a_notebook(tmp_path):
    shown = OVERVIEW.examples[0]
    values = {name: np.array(own) for name, own in shown.values.items()}
    reading = Reading(shown.tokens, np.zeros((TOKENS, 2)), values, STATES[:PASSED])
    atlas = Atlas(STATES, Header(1, None, OVERVIEW), model=None)
    outputs = [each._repr_html_() for each in (atlas, STATES[2], STATES[-1], reading)]
    (tmp_path / "cells.html").write_text(f"<p class=note>outside</p>{''.join(outputs)}", "utf-8")
    with browsing(tmp_path / "cells.html") as (page, visit):
        of_atlas, of_state, of_failure, of_reading = page.locator(".belief-lab").all_inner_texts()
        outside = page.evaluate("getComputedStyle(document.querySelector('p')).fontSize")
        assert page.locator(".strip i[title]").first.bounding_box()["height"] > 10
    assert (visit.errors, visit.requests, outside) == ([], [], "16px")
    assert "50 states were found" in of_atlas and "s50" in of_atlas and "s51" not in of_atlas
    assert HOSTILE in of_state and "It did not pass" in of_failure
    assert "a126" in of_reading and "40 more states" in of_reading
