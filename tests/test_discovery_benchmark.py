"""The benchmark of blind discovery. Nothing here names a sealed state or kind of text."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.linear_model import Ridge as ReferenceRidge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import belief_lab
from benchmarks.discovery import baselines, design, main, sealed, stability
from benchmarks.discovery.atlases import aligned
from benchmarks.discovery.passages import UNKNOWN, Passage
from benchmarks.discovery.samples import TEXT_TOKENS, draw_sample, take_texts
from benchmarks.discovery.scoring import Ridge, Truth, match_found, recall
from tests.tiny_models import WIDTH, save_gpt2, tiny_tokenizer

ROWS = 3000


def held(text, labels, value=1):
    return "".join(char for char, label in zip(text, labels, strict=True) if label == value)


def planted(values):
    rng = np.random.default_rng(0)
    labels = rng.integers(values, size=ROWS)
    truth = Truth({"state": labels}, np.arange(ROWS) // 30, np.arange(ROWS) < 2000)
    return truth, np.eye(values)[labels], rng


def test_python_states_hold_from_the_opening_character_until_the_closing_one():
    text = 'if f(a[1:]):  # why\n    """Doc."""\nx = "s" if y else 2\n'
    labels, starts = design.label_python(text)
    assert {state: held(text, own) for state, own in labels.items()} == {
        "docstring": '"""Doc.""',
        "comment": "# why",
        "condition": "f f(a[1:])",
        "string": '"s',
        "brackets": "(a[1:]",
    }
    assert starts == [0, 20, 35, len(text)]


def test_prose_states_are_unknown_until_a_word_sets_them():
    text = "Then she was gone. “Is Mr. Li in?” I ask."
    labels = design.label_prose(text, book=2)
    assert held(text, labels["quotation"]) == "“Is Mr. Li in?"
    assert held(text, labels["question"]) == "Is Mr. Li in"
    assert held(text, labels["woman"], UNKNOWN) == "Then sh"
    assert held(text, labels["woman"]) == "e was gone. “Is M"
    assert held(text, labels["past_tense"]) == "s gone. “I"
    offsets = np.array([[0, 4], [4, 8], [22, 25]])
    assert Passage("", text, labels).at_tokens("woman", offsets).tolist() == [UNKNOWN, 1, 0]


def test_the_sealed_half_has_enough_states_and_groups(monkeypatch):
    monkeypatch.setattr(sealed, "DOCUMENTS", 110)
    corpora = [build() for build in sealed.corpora().values()]
    sizes, shared, constant = [], 0, 0
    for corpus in corpora:
        given, scored = ({own.group for own in part} for part in (corpus.given, corpus.scored))
        sizes.append(len(given | scored))
        shared += len(given & scored)
        for state in corpus.states:
            labels = np.concatenate([passage.labels[state] for passage in corpus.scored])
            constant += len(np.unique(labels[labels != UNKNOWN])) < 2
    states = sum(len(corpus.states) for corpus in corpora)
    assert (shared, constant) == (0, 0)
    assert min(sizes) >= 100
    assert states >= 11


def test_texts_fit_one_chunk_though_characters_span_tokens():
    tokenizer = tiny_tokenizer()
    passages = [Passage("", "a" * pad + "“語”" * 40, {}) for pad in range(3)]
    for text in take_texts(passages, tokenizer, tokens=300):
        assert TEXT_TOKENS - 3 < len(text.tokens) <= TEXT_TOKENS
        assert tokenizer.decode(text.tokens) == text.passage.text


def test_a_reading_with_other_tokens_is_aligned_without_looking_ahead():
    ours, theirs = np.array([[0, 2], [2, 4], [4, 6]]), np.array([[0, 1], [1, 2], [2, 6]])
    assert aligned(ours, theirs).tolist() == [1, 1, 2]
    with pytest.raises(ValueError, match="stops before"):
        aligned(ours, theirs[:2])


def test_ridge_equals_scikit_learns():
    rng = np.random.default_rng(0)
    x, y = 3 + rng.normal(size=(200, 6)) * np.arange(1, 7), rng.normal(size=(150, 2))
    reference = make_pipeline(StandardScaler(), ReferenceRidge(alpha=0.1 * 150)).fit(x[:150], y)
    [predicted] = Ridge(x[:150]).predict(y, x[150:], [0.1])
    np.testing.assert_allclose(predicted, reference.predict(x[150:]), atol=1e-5)


def test_a_planted_state_is_matched_whole_and_noise_is_not():
    truth, corners, rng = planted(values=3)
    noise = {f"noise_{n}": rng.normal(size=(ROWS, 3)) for n in range(5)}
    whole = match_found(noise | {"planted": corners @ rng.normal(size=(3, 2))}, truth)["state"]
    assert (whole.candidate, whole.r2) == ("planted", pytest.approx(1, abs=1e-3))
    apart = {f"corner_{n}": corners[:, [n]] for n in range(3)}
    assert match_found(apart, truth)["state"].r2 == pytest.approx(0.5, abs=0.03)
    assert match_found(noise, truth)["state"].r2 < 0.01
    assert match_found({}, truth)["state"].r2 == 0


def test_scored_groups_choose_nothing_and_the_budget_holds():
    truth, corners, rng = planted(values=2)
    noise = rng.normal(size=(ROWS, 8))
    only_scored = np.where(truth.is_given[:, None], noise[:, :2], corners)
    found = {"only_scored": only_scored, "weak": corners + noise[:, :2]}
    assert match_found(found, truth)["state"].candidate == "weak"
    assert match_found({"wide": np.c_[noise, corners]}, truth)["state"].r2 < 0.01
    late = {str(n): noise[:, :1] for n in range(50)} | {"late": corners}
    assert match_found(late, truth)["state"].r2 < 0.01


def test_recall_leaves_out_states_that_the_probe_cannot_read():
    assert recall([(0.4, 0.8), (0.25, 0.25), (0.0, 0.2)]) == 0.75
    assert recall([(0.1, 0.2)]) is None


def test_agreement_is_the_leading_canonical_correlation():
    a, b, c, d = np.random.default_rng(0).normal(size=(4, ROWS, 1))
    own = {"shared": np.c_[a, b], "alone": c + b / 2}
    found = stability.agreement(own, {"mixed": np.c_[a + d, d], "constant": np.ones((ROWS, 1))})
    assert found.best_correlations == pytest.approx({"shared": 1, "alone": 0}, abs=0.06)
    assert found.found_in_both == 0.5
    assert found.largest_within == pytest.approx(0.2**0.5, abs=0.04)


def test_the_commands_score_an_atlas_that_knows_one_state(tmp_path, monkeypatch):
    model, tokenizer = str(save_gpt2(tmp_path / "model")), tiny_tokenizer(eos_token="<|endoftext|>")
    monkeypatch.setattr(design, "MODULES", 40)
    monkeypatch.setattr(baselines, "SAE_STEPS", 20)
    corpus = design.python_library()
    monkeypatch.setattr(design, "python_library", lambda: corpus)

    def read(text):
        passage = next(own for own in corpus.given + corpus.scored if own.text.startswith(text))
        offsets = np.array(tokenizer(text, return_offsets_mapping=True)["offset_mapping"])
        values = {"s1": passage.at_tokens("brackets", offsets)[:, None]}
        return SimpleNamespace(offsets=offsets, values=values)

    def brackets_of(stream):
        labels = draw_sample(corpus, tokenizer, 4000).labels["brackets"]
        assert stream.shape == (len(labels), WIDTH)
        return labels[:, None].astype(np.float32)

    state = SimpleNamespace(id="s1", site="blocks.1.hook_resid_post", values=brackets_of)
    atlas = SimpleNamespace(states=[state], read=lambda texts: map(read, texts))
    monkeypatch.setitem(vars(belief_lab), "find_states", lambda *_, **__: atlas)
    file = tmp_path / "results.json"
    common = ["--models", model, "--tokens", "4000", "--json", str(file)]

    def trial():
        main([*common, "--half", "design", "--cache", str(tmp_path / "cache")])
        return json.loads(file.read_text())["models"][model]["corpora"]["python"]["methods"]

    first = trial()
    brackets = {name: method["matches"]["brackets"]["r2"] for name, method in first.items()}
    assert brackets.pop("atlas") == pytest.approx(1, abs=1e-3)
    assert list(brackets) == list(baselines.BASELINES)
    assert max(brackets.values()) < 0.5
    monkeypatch.setattr("benchmarks.discovery.trials.load_model", None)
    assert trial()["sae"] == first["sae"]
    stability.main(common)
    halves = json.loads(file.read_text())["models"][model]["python"]
    assert [half["found_in_both"] for half in halves] == [1, 1]
