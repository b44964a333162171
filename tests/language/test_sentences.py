import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from belief_lab.errors import UserError
from belief_lab.fit import main
from belief_lab.language.framing import Framing
from belief_lab.language.hub import UnreachableError
from belief_lab.language.models import model_source
from belief_lab.language.sentences import OUTPUT, Encoder, load_encoder
from belief_lab.settings.sentences import EmbeddingSettings
from tests.tiny_models import save_gpt2, save_qwen2, tiny_documents, tiny_tokenizer
from tests.tiny_spectrum import rated_rows, save_csv, save_sentence_model

TEXTS = [*tiny_documents(6, words=(2, 20)), "a"]


def assert_equals_hugging_face(name, job, batch_sizes, poolings, start_token=True):
    """Every block, against one unpadded sentence at a time."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModel.from_pretrained(name, dtype=torch.float32, attn_implementation="eager")
    blocks = model.h if hasattr(model, "h") else model.layers
    last, expected, start = [], [], [tokenizer.eos_token_id] * start_token
    blocks[-1].register_forward_hook(lambda _, __, output: last.append(output))
    for text in TEXTS:
        with torch.no_grad():
            tokens = torch.tensor([start + tokenizer.encode(text)])
            states = model(tokens, output_hidden_states=True).hidden_states
        expected.append(torch.cat([*states[1:-1], last[-1]]))  # the final state is after the norm
    sites = tuple(f"blocks.{n}.hook_resid_post" for n in range(len(blocks)))
    for batch_size, pooling in zip(batch_sizes, poolings, strict=True):
        encoder = Encoder(model_source(name), sites, pooling, Framing(start_token))
        found = load_encoder(encoder, EmbeddingSettings(batch_size), job)(TEXTS)
        ours = np.stack([found.vectors[site] for site in sites], axis=1)
        theirs = np.array(
            [s[:, -1] if pooling == "last" else s[:, len(start) :].mean(1) for s in expected]
        )
        assert (np.linalg.norm(ours - theirs, axis=2) / np.linalg.norm(theirs, axis=2)).max() < 1e-4


@pytest.mark.parametrize("save", [save_qwen2, save_gpt2])
@pytest.mark.parametrize("side", ["left", "right"])
def test_residuals_equal_hugging_faces_at_any_batch_size_and_padding(tmp_path, job, save, side):
    file = save(tmp_path / "model") / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"padding_side": side}))
    assert_equals_hugging_face(
        file.parent, job, (1, 4, 7), ("last", "last", "mean"), side == "left"
    )


def test_smollm2_residuals_equal_hugging_faces(job):
    name = "HuggingFaceTB/SmolLM2-135M"
    try:
        model_source(name)
    except UnreachableError:
        pytest.skip(f"{name} cannot be downloaded")
    assert_equals_hugging_face(name, job, (4,), ("last",))


@pytest.mark.parametrize("side", ["left", "right"])
def test_sentence_vectors_do_not_depend_on_batch_size_or_padding(tmp_path, job, side):
    from sentence_transformers import SentenceTransformer

    folder = save_sentence_model(tmp_path / "model", side)
    alone = SentenceTransformer(str(folder), device="cpu").encode(TEXTS, batch_size=1)
    found = load_encoder(Encoder(model_source(folder)), EmbeddingSettings(7), job)(TEXTS)
    np.testing.assert_allclose(found.vectors[OUTPUT], alone, atol=1e-5)


@pytest.mark.parametrize(
    ("save", "site"), [(save_qwen2, "blocks.1.hook_resid_post"), (save_sentence_model, None)]
)
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
def test_long_sentences_are_cut_and_counted(tmp_path, job, save, site, precision):
    encoder = Encoder(model_source(save(tmp_path / "model")), (site,) if site else ())
    encode = load_encoder(encoder, EmbeddingSettings(1, 8), replace(job, precision=precision))
    found = encode(["the river", "the river " * 9 + "winter", "the river " * 200])
    assert found.truncated.tolist() == [False, True, True]
    np.testing.assert_allclose(*found.vectors[site or OUTPUT][1:], atol=1e-6)


def test_a_model_that_attends_both_ways_does_not_see_the_padding(tmp_path, job):
    from transformers import BertConfig, BertForMaskedLM

    tokenizer = tiny_tokenizer(pad_token="[PAD]", eos_token="[SEP]")
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = BertConfig(
        vocab_size=len(tokenizer), intermediate_size=32, initializer_range=0.2, **sizes
    )
    BertForMaskedLM(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    site = "blocks.1.hook_resid_post"
    encode = load_encoder(
        Encoder(model_source(tmp_path), (site,), "mean"), EmbeddingSettings(), job
    )
    alone, beside = (encode(texts).vectors[site][-1] for texts in (TEXTS[-1:], TEXTS))
    np.testing.assert_allclose(alone, beside, atol=1e-5)


def test_a_sentence_model_takes_a_prompt(tmp_path, job):
    source = model_source(save_sentence_model(tmp_path / "model"))

    def vectors(texts, prompt=None):
        encoder = Encoder(source, framing=Framing(prompt=prompt))
        return load_encoder(encoder, EmbeddingSettings(), job)(texts).vectors[OUTPUT]

    written = vectors(["question: the river", "question: the river answer", "the river"])
    made = [vectors(["the river"], p)[0] for p in ("question: ", "question: {text} answer")]
    np.testing.assert_allclose(made, written[:2], atol=1e-5)
    assert not np.allclose(written[0], written[2], atol=1e-2)


def test_nan_stops_the_run_before_it_is_cached(tmp_path, capsys):
    file = save_qwen2(tmp_path / "model") / "model.safetensors"
    weights = load_file(file)
    weights["model.layers.0.mlp.down_proj.weight"][0, 0] = torch.nan
    save_file(weights, file, {"format": "pt"})
    broken = {"broken": {"model": str(file.parent), "site": "blocks.1.hook_resid_post"}}
    data = save_csv(tmp_path / "rated.csv", rated_rows(30))
    arguments = ["--output_dir", tmp_path / "run", "--data.path", data]
    arguments += ["--representations", json.dumps(broken)]
    assert main(["--config", "spectrum", *map(str, arguments)]) == 2
    assert "NaN" in capsys.readouterr().err
    assert not list(tmp_path.glob("run/stages/embedding/*/rows-*"))
    assert not list(tmp_path.glob("run/stages/embedding/*/stage.json"))


def test_a_site_that_the_model_lacks_is_refused(tmp_path, job):
    encoder = Encoder(model_source(save_qwen2(tmp_path / "m")), ("blocks.9.hook_resid_post",))
    with pytest.raises(UserError, match="blocks run from 0 to 2"):
        load_encoder(encoder, EmbeddingSettings(), job)(TEXTS)
