"""States are paired with other states and with labels, in a model whose states are known."""

import re

import numpy as np
import pytest
from transformers import PreTrainedTokenizerFast

from belief_lab import UserError, compare_states
from belief_lab.language.models import open_model
from belief_lab.language.sites import Site
from belief_lab.states.windows import Windows
from belief_lab.studies.atlas.comparing import _aligned_rows
from tests import tiny_models
from tests.states import planted_model as planted
from tests.states.made_states import atlas_of, random_state, state_along

DOCUMENTS = tiny_models.tiny_documents(110)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return open_model(tiny_models.save_gpt2(tmp_path_factory.mktemp("gpt2")))


@pytest.fixture(scope="module")
def topics():
    """The mean topic so far, one of its axes, and the current word's topic."""
    model = open_model(*planted.averaging_model())
    belief, word = planted.directions(planted.USED), planted.directions(planted.WORD)
    reads = {"word": word, "axis": belief[0], "belief": belief}
    states = [state_along(model, planted.SITE, read, name) for name, read in reads.items()]
    return atlas_of(model, states, context=64)


def test_a_state_is_the_same_in_other_coordinates_and_the_rest_are_named(model):
    plane, line, own, other = (
        random_state(model, Site(2), dimensions, seed)
        for seed, dimensions in enumerate([2, 1, 1, 1])
    )
    turned = state_along(model, Site(2), [[1, 2], [3, -1]] @ plane.read_directions, "turned")
    flipped = state_along(model, Site(2), -line.read_directions, "flipped")
    a, b = atlas_of(model, [plane, line, own]), atlas_of(model, [other, flipped, turned])
    found = compare_states(a, b, iter(DOCUMENTS))
    same = {(pair.a, pair.b): pair.r for pair in found.pairs if pair.same}
    assert same == pytest.approx({("s1", "turned"): 1, ("s2", "flipped"): 1}, abs=1e-4)
    assert (found.only_a, found.only_b) == (["s3"], ["s4"])
    assert list(found.table)[:4] == ["a", "b", "r", "same"]


def test_states_that_share_one_axis_overlap_and_are_not_the_same(model):
    rows = random_state(model, Site(2), dimensions=5).read_directions
    a, b = (state_along(model, Site(2), rows[own]) for own in ([0, 1, 2], [0, 3, 4]))
    found = compare_states(atlas_of(model, [a]), atlas_of(model, [b]), DOCUMENTS)
    [pair] = found.pairs
    assert pair.leading_r == pytest.approx(1, abs=1e-4)
    assert (pair.overlap, pair.same, found.only_a, found.only_b) == (True, False, [], [])


def test_random_directions_are_never_the_same_even_where_one_direction_dominates(model, topics):
    def at_random(model, site, first):
        seeds = range(first, first + 12)
        return atlas_of(model, [random_state(model, site, 1 + n % 4, n) for n in seeds])

    found = compare_states(at_random(model, Site(1), 0), at_random(model, Site(1), 20), DOCUMENTS)
    assert not any(pair.same for pair in found.pairs) and len(found.only_a) == 12
    random = at_random(topics.reader, planted.SITE, 0)
    found = compare_states(topics, random, planted.topic_texts(80))
    assert found.pairs[0].r > 0.9 and not any(pair.same for pair in found.pairs)


def test_states_that_share_only_the_current_token_are_not_the_same(topics):
    word, belief = topics["word"].read_directions[0], topics["belief"].read_directions
    a, b = (state_along(topics.reader, planted.SITE, 5 * word + axis) for axis in belief)
    texts = planted.topic_texts(80)
    raw = [Windows.of(topics.reader, texts, 64).values([own])[0]["s1"][:, 0] for own in (a, b)]
    [pair] = compare_states(*(atlas_of(topics.reader, [own]) for own in (a, b)), texts).pairs
    assert np.corrcoef(raw)[0, 1] > 0.95 and pair.r < 0.3


def test_tokenizers_and_templates_are_aligned_by_characters(model):
    def reader(tokenizer, opening):
        tokenizer.chat_template = (
            "{% for m in messages %}" + opening + "{{ m.content }}|{% endfor %}"
        )
        return open_model(model, tokenizer)

    backend = tiny_models.tiny_tokenizer(eos_token="<eos>").backend_tokenizer
    backend.model = type(backend.model)(backend.get_vocab(), [])  # a token for each byte
    by_words = reader(tiny_models.tiny_tokenizer(eos_token="<eos>"), "{{ m.role }}>")
    by_bytes = reader(PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<eos>"), "[]")
    chat = [{"role": "user", "content": "my river"}, {"role": "assistant", "content": "a horse"}]
    windows = [Windows.of(own, ["é the garden", chat], 32) for own in (by_words, by_bytes)]
    words, letters = (
        [own.model.tokenizer.decode([token]) for token in own.tokens[rows]]
        for own, rows in zip(windows, _aligned_rows(*windows), strict=True)
    )
    assert "".join(words[1:]) == " the gardenmy rivera horse"
    assert letters == [word[-1] for word in words]


def leading_topic(text):
    """A span for each word after which one topic has had more than half of the words."""
    counts, spans = np.zeros(3), []
    for word in re.finditer(r" \w+", text):
        counts += [word[0] in words for words in planted.TOPICS]
        if counts.max() > counts.sum() / 2:
            spans.append((*word.span(), f"topic {counts.argmax()}"))
    return spans


def test_a_label_finds_its_state_and_a_shuffled_one_finds_none(topics):
    texts = planted.topic_texts(90)
    spans = list(map(leading_topic, texts))
    table = topics.match(texts, spans).set_index("label")
    assert list(table.state) == ["belief"] * 3 and table.corner["topic 0"] == "V1"
    assert (table.r2_low > 0.4).all() and (abs(table.probe_r2 - table.r2) < 0.05).all()
    by_chance = [[(0, len(text), "even")] if n % 2 else [] for n, text in enumerate(texts)]
    by_chance[0] = [(0, 9, "rare")]
    even, rare = topics.match(texts, by_chance).itertuples()
    assert even.r2_low < 0 and even.probe_r2 < 0.1 and "Too few groups" in rare.reason


def test_one_long_text_is_cut_into_stretches_but_given_groups_never_are(topics):
    text = "".join(planted.topic_texts(30))
    spans = [
        (*word.span(), "house") for word in re.finditer(" house| window| garden| letter", text)
    ]
    [row] = topics.match([text], [spans]).itertuples()
    assert row.state == "word" and row.r2 > 0.99
    with pytest.raises(UserError, match="form 1 groups"):
        topics.match([text], [spans], groups=["a"])
    with pytest.raises(UserError, match="2,000 or more"):
        compare_states(topics, topics, text)
