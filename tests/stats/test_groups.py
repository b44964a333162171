from itertools import product

import numpy as np
import pytest

from belief_lab.stats.copies import find_families, near_copies
from belief_lab.stats.groups import Groups, join
from belief_lab.stats.splits import Split, split_groups


def sentence(rng, length=10):
    return " ".join(f"w{n}" for n in rng.integers(2000, size=length))


def test_joining_goes_through_other_rows_and_keeps_each_note_once():
    joined = join(Groups.of("aabcd", "One."), Groups.of("vwwxx", "Two.", "One."))
    assert joined.ids.tolist() == [0, 0, 0, 1, 1]
    assert joined.describe()[:2] == ["One.", "Two."]
    assert "5 rows form 2 independent groups" in joined.describe()[2]
    assert joined.take(np.array([4, 0])).ids.tolist() == [0, 1]


@pytest.mark.parametrize("seed", range(5))
def test_no_split_parts_a_group_and_each_label_is_shared_out(seed):
    rng = np.random.default_rng(seed)
    groups = Groups.of(rng.zipf(1.2, size=3000) % 400)
    labels = groups.ids % 3
    for strata in (None, labels):
        split = split_groups(groups, seed, strata)
        assert len(set(zip(groups.ids, split, strict=True))) == groups.count
        assert np.bincount(split) / 3000 == pytest.approx([0.45, 0.25, 0.3], abs=0.06)
    assert all(set(split[labels == label]) == set(Split) for label in range(3))
    assert set(split_groups(Groups.of("abc"), seed)) == set(Split)


@pytest.mark.parametrize(
    ("alphabet", "length", "rate"), [(30, 20, 0.1), (5000, 300, 0.1), (3, 200, 0.02)]
)
def test_noisy_copies_of_twelve_sequences_are_twelve_groups_and_fresh_ones_are_not(
    alphabet, length, rate
):
    rng = np.random.default_rng(0)
    source, fresh = rng.integers(12, size=600), rng.integers(alphabet, size=(600, length))
    tokens = rng.integers(alphabet, size=(12, length))[source]
    found = near_copies(np.where(rng.random(tokens.shape) < rate, fresh, tokens))
    assert np.sort(found.sizes)[-12:].sum() >= 597
    assert len(set(zip(found.ids, source, strict=True))) == found.count
    assert near_copies(fresh).count == 600


def test_punctuation_case_and_one_word_do_not_hide_a_copy():
    rng = np.random.default_rng(0)
    texts = [sentence(rng) for _ in range(100)]
    versions = [f"{text.upper()}." for text in texts] + [f"well, {text}" for text in texts]
    found = near_copies(texts + versions)
    assert found.ids.tolist() == [*range(100)] * 3
    assert "300 texts are versions of 100" in found.notes[0]
    assert (
        near_copies(
            ["今天的天气非常好我们去公园", "今天的天气非常好我们去公园吧", "他不喜欢吃鱼"]
        ).count
        == 2
    )


def test_sentences_of_a_template_are_not_copies_and_their_copies_still_are():
    slots = product(["he", "she", "Ann", "Bo"], "abcdefgh", "stuvwxyz")
    one = [f"Today {who} said that the {a} was rather {b} for us" for who, a, b in slots]
    assert near_copies(one).count == len(one)
    assert near_copies(one + [f"{text}!" for text in one]).count == len(one)
    rng = np.random.default_rng(0)
    frames = [(sentence(rng, 5), sentence(rng, 4)) for _ in range(6)]
    several = find_families([f"{start} x{n} {end}" for start, end in frames for n in range(30)])
    assert (several.copies.count, several.templates.count) == (180, 6)


def test_a_shared_preamble_makes_no_copies():
    rng = np.random.default_rng(0)
    preamble = sentence(rng, 300)
    assert near_copies([f"{preamble} {sentence(rng, 8)}" for _ in range(100)]).count == 100


@pytest.mark.parametrize(("texts", "count"), [([], 0), ([""], 1), (["", "?", "a", "A"], 3)])
def test_empty_and_tiny_inputs(texts, count):
    assert near_copies(texts).count == count
