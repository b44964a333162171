"""Each kind of leak is closed, and a clean table of the same size is left alone."""

import numpy as np
import pytest

from belief_lab.errors import UserError
from belief_lab.stats.groups import Groups, number_keys
from belief_lab.stats.leaks import table_groups
from belief_lab.stats.likeness import explained_by, label_vectors, serial_z
from belief_lab.studies.spectrum.maths.vectors import probe_vectors

ROWS = 300
QUICK = {"n_splits": 3, "n_permutations": 0, "c": 1}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def texts_of(source, rng):
    """Six common words, and three that only this source uses."""
    own = 100 + 4 * source[:, None] + rng.integers(4, size=(len(source), 3))
    words = rng.permuted(np.c_[rng.integers(100, size=(len(source), 6)), own], axis=1)
    return [" ".join(map(str, row)) for row in words]


def groups_of(source, label, rng, infer=True, given=None, tiers=None, **columns):
    return table_groups(
        texts_of(source, rng),
        label,
        categorical=label.dtype.kind == "i",
        columns={name: list(map(str, cells)) for name, cells in columns.items()},
        infer=infer,
        given=given,
        tiers=tiers,
    )


def label_of(source, categorical, rng):
    score = rng.normal(size=ROWS)[source] + 0.3 * rng.normal(size=ROWS)
    return np.digitize(score, [-0.5, 0.5]) if categorical else score


@pytest.mark.parametrize("categorical", [False, True])
def test_the_tests_keep_their_level(categorical, rng):
    labels = [
        rng.integers(3, size=100) if categorical else rng.normal(size=100) for _ in range(400)
    ]
    vectors = [label_vectors(label, categorical) for label in labels]
    for count in (2, 10, 60):
        ps = [explained_by(y, np.arange(100) % count).p for y in vectors]
        assert np.mean(np.array(ps) <= 0.05) == pytest.approx(0.05, abs=0.035)
    assert np.mean([serial_z(y) > 2.5 for y in vectors]) < 0.05


@pytest.mark.parametrize("categorical", [False, True])
@pytest.mark.parametrize("prefix", ["", "name"])
def test_a_column_that_explains_the_label_is_the_group(categorical, prefix, rng):
    author = rng.integers(20, size=ROWS)
    label, cells = label_of(author, categorical, rng), [f"{prefix}{n}" for n in author]
    found = groups_of(author, label, rng, by=cells, other=rng.integers(30, size=ROWS))
    assert found.ids.tolist() == number_keys(author).tolist()
    assert "the column by" in found.notes[0]
    assert groups_of(author, rng.permutation(label), rng, by=cells).count == ROWS


def test_too_few_values_stop_the_run_until_the_user_answers(rng):
    site = rng.integers(3, size=ROWS)
    score, cells = site + rng.normal(size=ROWS), np.array(list("abc"))[site]
    with pytest.raises(UserError, match=r"column site .* --data\.group_column"):
        groups_of(site, score, rng, site=cells)
    assert groups_of(site, score, rng, infer=False, site=cells).count == ROWS
    given = Groups.of(np.arange(ROWS) // 2)
    assert groups_of(site, score, rng, given=given, site=cells).count == ROWS / 2


def test_recodings_and_other_measures_are_no_groups(rng):
    score, alone = rng.normal(size=ROWS), np.arange(ROWS)
    tier = np.digitize(score + rng.normal(size=ROWS), [-1, 1])
    columns = {
        "sign": np.where(score > 0, "good", "bad"),
        "rounded": score.round(1),
        "arousal": (score + rng.normal(size=ROWS)).round(),
        "length": (20 + 5 * score + 5 * rng.normal(size=ROWS)).round(),
        "tier_name": np.array(list("xyz"))[tier],
        "empty": [""] * ROWS,
    }
    assert groups_of(alone, score, rng, tiers=tier, **columns).count == ROWS
    stars = rng.integers(1, 6, size=ROWS)
    assert groups_of(alone, np.sign(stars - 3), rng, stars=stars).count == ROWS
    label = rng.integers(30, size=ROWS)
    assert groups_of(alone, label, rng, name=[f"c{n}" for n in label], odd=label % 2).count == ROWS


@pytest.mark.parametrize("categorical", [False, True])
def test_neighbours_of_one_source_stay_together(categorical, rng):
    document = np.arange(ROWS) // 5
    found = groups_of(document, label_of(document, categorical, rng), rng)
    assert 10 <= found.count <= 30
    assert (np.diff(found.ids) >= 0).all()
    assert "unbroken stretches" in found.notes[0]


def test_a_drift_through_the_whole_file_stops_the_run(rng):
    score = np.linspace(0, 5, ROWS) + rng.normal(size=ROWS)
    with pytest.raises(UserError, match=r"Neighbouring rows .* --data\.group_column"):
        groups_of(np.arange(ROWS) // 10, score, rng)


def test_a_sorted_file_is_clean_though_its_words_follow_its_label(rng):
    score = np.sort(rng.normal(size=ROWS))
    tier = np.array([3, 0, 4, 1, 2]).repeat(ROWS // 5)
    twice = np.tile(np.arange(3).repeat(ROWS // 6), 2)
    assert groups_of(np.arange(ROWS) // 10, score, rng).count == ROWS
    assert groups_of(tier, tier, rng).count == ROWS
    assert groups_of(tier, tier + rng.normal(size=ROWS), rng, tiers=tier).count == ROWS
    assert groups_of(twice, twice, rng).count == ROWS


@pytest.mark.parametrize("kind", [int, float])
def test_documents_stay_whole_in_a_file_that_is_sorted_by_label(kind, rng):
    document = np.sort(rng.integers(24, size=ROWS))
    found = groups_of(document, (document // 12).astype(kind), rng)
    assert 10 <= found.count <= 24
    assert len(set(zip(document, found.ids, strict=True))) == 24
    with pytest.raises(UserError, match=r"Neighbouring rows .* --data\.group_column"):
        groups_of(np.arange(ROWS) // 75, (np.arange(ROWS) >= 150).astype(kind), rng)


def test_one_text_with_changing_numbers_is_a_group_where_it_sets_the_label(rng):
    original, frames = rng.integers(15, size=ROWS), texts_of(np.arange(15), rng)
    texts = [f"{frames[n]} x {1000 + row}" for row, n in enumerate(original)]
    assert table_groups(texts, label_of(original, False, rng), categorical=False).count == 15
    assert table_groups(texts, rng.normal(size=ROWS), categorical=False).count == ROWS


def test_nearly_equal_vectors_make_no_finding_and_clean_ones_keep_theirs(rng):
    original = rng.integers(30, size=ROWS)
    x = rng.normal(size=(30, 40))[original] + 0.05 * rng.normal(size=(ROWS, 40))
    score = label_of(original, False, rng)
    assert probe_vectors(x, score, groups=np.arange(ROWS), **QUICK).ridge.r2 > 0.7
    found = probe_vectors(x, score, **QUICK)
    assert (found.groups.count, found.ridge.r2 < 0.2) == (30, True)
    clean = rng.normal(size=(ROWS, 40))
    found = probe_vectors(clean, clean[:, 0], **QUICK)
    assert (found.groups.count, found.ridge.r2 > 0.9) == (ROWS, True)
