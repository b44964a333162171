"""An atlas that was made by hand is read, searched, named, saved and opened again."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoTokenizer

from belief_lab import UserError, open_atlas
from belief_lab.language.models import open_model
from belief_lab.language.sites import Site
from belief_lab.states.identity import Identity
from belief_lab.states.state import Corner, Passage
from tests import tiny_models
from tests.language.test_chat import server as server
from tests.language_runs import reference_model
from tests.states.made_states import atlas_of, random_state

TEXT = "the quiet doctor walks near the river, and my sister reads"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny_models.save_gpt2(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="module")
def atlas(folder):
    model = open_model(folder)
    states = [random_state(model), random_state(model, Site(2), dimensions=2, seed=1)]
    return atlas_of(model, states, str(folder))


@pytest.fixture(scope="module")
def saved(atlas, tmp_path_factory):
    atlas.save(path := tmp_path_factory.mktemp("saved"))
    return path


def tuned(folder, size, dtype="float32"):
    """Each matrix is moved by a share of its spread."""
    model, generator = reference_model(folder), torch.Generator().manual_seed(0)
    for weight in model.parameters():
        if weight.ndim == 2:
            weight.data += size * weight.data.std() * torch.randn(weight.shape, generator=generator)
    return model.to(getattr(torch, dtype))


def test_a_reading_is_the_models_own_stream_and_a_long_text_is_read_in_windows(atlas, folder):
    short, empty, long = atlas.read([TEXT, "", " ".join([TEXT] * 6)])
    tokens = torch.tensor([[0, *atlas.reader.tokenizer.encode(TEXT)]])
    with torch.no_grad():
        stream = reference_model(folder)(tokens, output_hidden_states=True).hidden_states[2][0, 1:]
    np.testing.assert_allclose(short.values["s1"], atlas["s1"].values(stream.numpy()), atol=1e-4)
    assert short.tokens == [TEXT[start:end] for start, end in short.offsets] and not short.sinks
    assert empty.values["s2"].shape == (0, 2) and len(long.values["s2"]) == len(long.tokens) > 64
    [alone] = atlas.read("".join(long.tokens[16:47]))
    np.testing.assert_allclose(long.values["s1"][31:47], alone.values["s1"][15:], atol=1e-4)


def test_at_an_attention_sink_a_state_keeps_its_last_value(atlas):
    def sink(written):
        written[:, [1, 4]] += 1000
        return written

    [plain] = atlas.read(TEXT)
    with atlas.reader.editing("blocks.2.hook_mlp_out", sink):
        readings = atlas.read([TEXT, TEXT])
    expected = plain.values["s2"].copy()
    expected[0], expected[3] = 0, expected[2]
    for reading in readings:
        assert reading.sinks == (0, 3)
        np.testing.assert_allclose(reading.values["s2"], expected, atol=1e-4)
        np.testing.assert_allclose(reading.values["s1"], plain.values["s1"], atol=1e-4)


def test_a_state_is_found_by_the_tokens_that_turn_it_on(atlas):
    def listing(name, off, on, passed=True):
        corners = Corner((-1.0,), tokens=off), Corner((1.0,), tokens=on)
        return replace(atlas["s1"], id=name, corners=corners, passed=passed)

    states = [
        listing("s1", (" she", " it"), (" he",)),
        listing("s2", (), (" Mrs", " her", " She")),
        listing("s3", (), (" her", " she")),
        listing("s4", (), (" her", " she")),
        listing("s5", (), (" she", " they"), passed=False),
    ]
    made = atlas_of(atlas.reader, states)
    found = [made.find(*words).id for words in (["she"], ["she", "mrs"], ["it"], ["she", "he"])]
    assert found == ["s3", "s2", "s1", "s1"]
    with pytest.raises(UserError, match="No state that passed lists 'they'"):
        made.find("they")


def test_a_judge_names_states_and_is_credited(atlas, server, tmp_path):
    passage = Passage(1, (" a", "<|im_end|>", " b"), (0.0, 1.0, 0.0))
    made = atlas_of(atlas.reader, [replace(own, passages=(passage,)) for own in atlas.states])
    server.script = ["Label: a woman.", "?"]
    names = made.name_states("judge", url=server.url, concurrency=1)
    assert names == {"s1": "a woman (model-labelled)", "s2": None}
    question = server.seen[0][2]["messages"][0]["content"]
    assert '"she", "Mrs"' in question and "im_end" in question and "<|" not in question
    made.save(tmp_path)
    assert open_atlas(tmp_path, atlas.model)["s1"].name == names["s1"]
    assert made["s1"]._repr_html_().count("model-labelled") == 1
    with pytest.raises(UserError, match="no setting 'ulr'"):
        made.name_states("judge", ulr=server.url)


def test_a_saved_atlas_opens_by_name_and_reads_alike(atlas, saved):
    [before], [after] = atlas.read(TEXT), open_atlas(saved).read(TEXT)
    assert all(np.array_equal(before.values[name], after.values[name]) for name in ("s1", "s2"))
    assert {file.suffix for file in saved.iterdir()} == {".json", ".safetensors"}


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_its_own_model_is_taken_in_any_precision_and_a_tuned_one_in_none(saved, folder, dtype):
    given, tokenizer = tuned(folder, 0, dtype), AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    opened = open_atlas(saved, given, tokenizer=tokenizer)
    assert opened.model is given
    with pytest.raises(UserError, match=r"has other weights\."):
        open_atlas(saved, tuned(folder, 0.02, dtype))
    slightly = open_model(tuned(folder, 0.004, dtype))
    assert Identity.of(opened.reader, None).difference(slightly) == "other weights"


def test_a_change_that_no_trial_meets_or_that_is_in_no_weight_is_refused(saved, folder):
    edited, hooked = reference_model(folder), reference_model(folder)
    edited.transformer.wte.weight.data[5] *= -1
    hooked.transformer.h[0].register_forward_hook(lambda _, given, stream: 1.1 * stream)
    for model in (edited, hooked):
        with pytest.raises(UserError, match="other weights"):
            open_atlas(saved, model)


def test_another_shape_or_tokenizer_is_named(atlas, saved, tmp_path):
    with pytest.raises(UserError, match="another shape"):
        open_atlas(saved, tiny_models.save_gpt2(tmp_path, layers=2))
    with pytest.raises(UserError, match="another tokenizer"):
        open_atlas(saved, atlas.model, tokenizer=tiny_models.tiny_tokenizer(eos_token="<eos>"))


def test_a_model_that_moved_or_was_changed_in_memory_must_be_given(atlas, folder, tmp_path):
    changed = open_model(tuned(folder, 0.001))
    atlas_of(changed, atlas.states, str(folder)).save(tmp_path / "changed")
    with pytest.raises(UserError, match="changed in memory"):
        open_atlas(tmp_path / "changed")
    assert open_atlas(tmp_path / "changed", changed.given).model is changed.given
    atlas_of(atlas.reader, atlas.states, str(tmp_path / "gone")).save(tmp_path / "atlas")
    with pytest.raises(UserError, match="the folder that holds it now"):
        open_atlas(tmp_path / "atlas")
    assert open_atlas(tmp_path / "atlas", shutil.copytree(folder, tmp_path / "moved")).states
