import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from sklearn.metrics import r2_score

from belief_lab.datamodules import activations, document_groups
from belief_lab.datamodules.rows import Chunks, TokenCounts, Tokens
from belief_lab.errors import UserError
from belief_lab.language.models import load_model, load_tokenizer, model_source
from belief_lab.language.reader import FINAL
from belief_lab.language.saes import Decoder
from belief_lab.language.sites import Site
from belief_lab.stats import copies
from belief_lab.stats.splits import Split, assign_splits
from belief_lab.steps.source_settings import ModelSettings, SaeSettings, Sources
from belief_lab.studies.geometry.stages.activations import stored_start
from belief_lab.studies.geometry.stages.dictionary import read_rows, reread_rows
from belief_lab.studies.geometry.stages.health import reconstruction_scores
from tests import tiny_models
from tests.language_runs import (
    all_rows,
    blocks_of,
    dictionary_of,
    new_run,
    reference_model,
    small_data,
    tokens_of,
)

SAE = SaeSettings(width=64, k=6, steps=60, batch_size=127)


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    return tiny_models.save_gpt2(tmp_path_factory.mktemp("gpt2"))


@pytest.fixture(scope="module")
def trained(tmp_path_factory, gpt2):
    folder = tmp_path_factory.mktemp("trained")
    run, data = new_run(folder / "run"), small_data(folder)
    return run, data, dictionary_of(run, gpt2, data, SAE)


def reference_rows(reference, prefixes):
    return np.stack(
        [
            reference(torch.from_numpy(prefix[None]).long(), output_hidden_states=True)
            .hidden_states[2][0, -1]
            .float()
            for prefix in prefixes
        ]
    )


def test_rows_are_the_models_residuals_at_the_indexed_tokens(trained, gpt2):
    _, data, found = trained
    index, dense, _ = all_rows(found.rows)
    assert len(index) == found.health.rows == found.rows.tokens.summary.read().tokens
    assert len(index) >= data.tokens
    assert index.position.min() == 1
    assert found.health.bos_rows == np.count_nonzero(index.position == 1)
    prefixes = found.rows.prefixes(index[::37])
    assert [p[-2:].tolist() for p in prefixes] == np.c_[index.previous, index.token][::37].tolist()
    np.testing.assert_allclose(
        dense[::37], reference_rows(reference_model(gpt2), prefixes), atol=1e-4
    )


def test_health_equals_an_independent_computation(trained, gpt2):
    found = trained[2]
    (index, dense, latents), weights = all_rows(found.rows), found.sae.decoder.read()
    test, output = index.split == Split.TEST, latents @ weights.decoder + weights.bias
    explained = r2_score(dense[test], output[test], multioutput="variance_weighted")
    cosine = torch.cosine_similarity(torch.tensor(dense[test]), torch.tensor(output[test])).mean()
    assert found.health.variance_explained == pytest.approx(explained, abs=1e-5)
    assert found.health.cosine == pytest.approx(cosine.item(), abs=1e-5)
    assert found.health.l0 == pytest.approx((latents[test] > 0).sum(1).mean())
    assert explained > 0.5

    reference, losses = reference_model(gpt2), []
    for shard, chunk in np.unique(np.c_[index.shard, index.chunk][test], axis=0):
        mine = (index.shard == shard) & (index.chunk == chunk)
        tokens = torch.tensor([index.previous[mine][0], *index.token[mine]]).long()
        clean = reference(tokens[None]).logits[0]
        spliced = torch.from_numpy(output[mine])[None]
        with blocks_of(reference)[1].register_forward_hook(
            lambda _, given, out, spliced=spliced: torch.cat([out[:, :1], spliced], 1)
        ):
            both = torch.stack([clean, reference(tokens[None]).logits[0]]).log_softmax(-1)
        losses += [-both[:, i, tokens[i + 1]] for i in range(1, len(tokens) - 1)]
    expected = pytest.approx(np.mean(losses, 0), abs=1e-3)
    assert [found.health.loss_clean, found.health.loss_spliced] == expected


@pytest.mark.parametrize("shard_tokens", [24, 5000])
def test_predicting_the_mean_explains_nothing_at_any_shard_size(tmp_path, gpt2, shard_tokens):
    data = small_data(tmp_path, tokens=600, shard_tokens=shard_tokens)
    sae = SaeSettings(path=str(tiny_models.save_gemma_scope(tmp_path / "sae")))
    rows = dictionary_of(new_run(tmp_path / "run"), gpt2, data, sae).rows
    index, dense, _ = all_rows(rows)
    mean = Decoder(np.zeros((64, 32)), dense[index.split == Split.TEST].mean(0))
    assert reconstruction_scores(rows, mean)[0] == pytest.approx(0, abs=1e-6)


def test_an_sae_setting_reuses_the_activations(trained, gpt2):
    run, data, first = trained
    other = dictionary_of(run, gpt2, data, replace(SAE, k=3))
    assert run.stages["activations"]["cached"]
    assert other.health.l0 <= 3 < first.health.l0


def test_a_frozen_or_imported_sae_gives_the_same_latents(trained, gpt2, tmp_path):
    _, data, first = trained
    run, frozen = new_run(tmp_path), first.sae
    given = run, model_source(gpt2), first.rows.tokens
    given += (Sources(ModelSettings(str(gpt2)), data, SaeSettings(path=str(first.sae.path))),)
    imported = read_rows(*given)
    for rows in (reread_rows(*given, frozen), imported.rows):
        np.testing.assert_allclose(all_rows(rows)[2], all_rows(first.rows)[2], atol=1e-5)
    other = tiny_models.save_gpt2(tmp_path / gpt2.name, seed=1)
    with pytest.raises(UserError, match="made for the model"):
        reread_rows(run, model_source(other), *given[2:], frozen)


@pytest.mark.parametrize(
    ("precision", "dtype"), [("32-true", "float32"), ("bf16-mixed", "bfloat16")]
)
def test_gemma_scope_features_equal_the_published_formula(tmp_path, capsys, precision, dtype):
    gemma = tiny_models.save_gemma2(tmp_path / "gemma")
    file = tiny_models.save_gemma_scope(tmp_path / "sae") / "params.npz"
    run, data = new_run(tmp_path / "run", precision=precision), small_data(tmp_path, dense_tokens=1)
    found = dictionary_of(run, gemma, data, SaeSettings(path=str(file)))
    assert len(found.rows.dense_shards) == 1 < len(found.rows.shards)
    assert "Warning: Poor reconstruction" in capsys.readouterr().out
    assert "Poor reconstruction" in found.health.warnings[0]

    index, _, latents = all_rows(found.rows)
    x = reference_rows(reference_model(gemma, dtype), found.rows.prefixes(index[::41]))
    weights, tolerance = np.load(file), 1e-3 if dtype == "float32" else 0.3
    hidden = x @ weights["W_enc"] + weights["b_enc"]
    expected = hidden * (hidden > weights["threshold"])
    clear = np.abs(hidden - weights["threshold"]) > tolerance
    assert np.count_nonzero(expected[clear]) > 100
    np.testing.assert_allclose(latents[::41][clear], expected[clear], atol=tolerance)


def with_embedding(folder, word, value):
    """A tiny GPT-2 in which one word's embedding has `value` as its first entry."""
    tiny_models.save_gpt2(folder)
    (token,) = load_tokenizer(model_source(folder)).encode(word)
    weights = load_file(folder / "model.safetensors")
    weights["transformer.wte.weight"][token, 0] = value
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return token


def test_huge_norm_rows_are_counted_and_left_out(tmp_path, trained):
    token = with_embedding(tmp_path / "model", " the", 3000.0)
    found = dictionary_of(new_run(tmp_path / "run"), tmp_path / "model", trained[1], SAE)
    planted = np.count_nonzero(all_rows(trained[2].rows)[0].token == token)
    assert found.health.huge_norm_rows == planted > 0 == trained[2].health.huge_norm_rows
    assert token not in all_rows(found.rows)[0].token


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_nan_or_overflow_stops_the_run_before_it_is_cached(tmp_path, value):
    with_embedding(tmp_path / "model", " the", value)
    run = new_run(tmp_path / "run")
    with pytest.raises(UserError, match="NaN or overflowed"):
        dictionary_of(run, tmp_path / "model", small_data(tmp_path), SAE)
    assert not list(run.cache.glob("activations/*/*"))


def test_a_truncated_shard_alone_is_rebuilt(tmp_path, gpt2):
    run, data = new_run(tmp_path / "run"), small_data(tmp_path)
    folder = dictionary_of(run, gpt2, data, SAE).rows.activations
    damaged, other = folder.dense(1).path, folder.dense(0).path
    whole, written = damaged.read_bytes(), other.stat().st_mtime_ns
    damaged.write_bytes(whole[:1000])
    dictionary_of(run, gpt2, data, SAE)
    assert (damaged.read_bytes(), other.stat().st_mtime_ns) == (whole, written)


def test_every_position_of_a_native_model_is_a_row(tmp_path):
    tokens, documents = Tokens(tmp_path / "tokens"), np.arange(40)
    chunks = {
        "tokens": np.random.default_rng(0).integers(9, size=(40, 16)),
        "length": np.full(40, 16),
        "document": documents,
        "split": assign_splits(documents, 0),
    }
    tokens.chunks(0).write(Chunks(**chunks))
    tokens.summary.write(TokenCounts(640, 40, bos=False))
    source, run = model_source(tiny_models.save_native(tmp_path / "model")), new_run(tmp_path / "r")
    found = read_rows(run, source, tokens, Sources(sae=SAE), "untrained")
    index = found.rows.index(0)
    np.testing.assert_array_equal(index.token, chunks["tokens"].ravel())
    np.testing.assert_array_equal(index.previous == -1, index.position == 0)
    assert all(label.startswith("untrained") for label in run.stages)


@pytest.mark.usefixtures("forked_workers")
def test_two_devices_give_the_one_process_rows_and_sae(trained, gpt2, tmp_path):
    _, data, one = trained
    two = dictionary_of(new_run(tmp_path, devices=2), gpt2, data, SAE)
    (index, dense, _), (expected_index, expected, _) = all_rows(two.rows), all_rows(one.rows)
    np.testing.assert_equal(vars(index), vars(expected_index))
    np.testing.assert_array_equal(dense, expected)
    decoders = [found.sae.decoder.read().decoder for found in (one, two)]
    np.testing.assert_allclose(*decoders, atol=1e-3)
    for name in ("variance_explained", "l0", "loss_spliced"):
        assert vars(two.health)[name] == pytest.approx(vars(one.health)[name], abs=1e-3)


def test_peak_memory_is_flat_as_the_corpus_grows(trained, gpt2, tmp_path, monkeypatch):
    """The budgets are shrunk with the corpus. Grouping's cost per document has its own test."""
    monkeypatch.setattr(activations, "WINDOW_BYTES", 100_000)
    monkeypatch.setattr(document_groups, "COMPARED_CHARACTERS", 40_000)
    monkeypatch.setattr(copies, "CHUNK", 10_000)
    texts = np.reshape(tiny_models.tiny_documents(8000), (-1, 10))
    (file := tmp_path / "long.txt").write_text("\n\n".join(map(" ".join, texts)))

    def peak(tokens):
        run = new_run(tmp_path / str(tokens))
        data = replace(trained[1], path=str(file), tokens=tokens, shard_tokens=2000)
        tracemalloc.start()
        assert dictionary_of(run, gpt2, data, replace(SAE, steps=5)).health.rows >= tokens
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(15_000) * 1.2 > peak(150_000)  # a smaller corpus does not fill the budgets


def test_new_weights_saved_during_a_run_are_an_error(tmp_path):
    model = tiny_models.save_gpt2(tmp_path / "model")
    run, data, source = new_run(tmp_path / "run"), small_data(tmp_path), model_source(model)
    tokens = tokens_of(run, model, data)
    tiny_models.save_gpt2(model, seed=1)
    with pytest.raises(UserError, match="changed during the run"):
        read_rows(run, source, tokens, Sources(ModelSettings(str(model)), data, SAE))
    assert not list(run.cache.glob("activations/*/*"))


def test_the_model_resumes_from_stored_rows_though_they_leave_out_bos(gpt2, tmp_path, job):
    sae = SaeSettings(path=str(tiny_models.save_gemma_scope(tmp_path / "sae")))
    data = small_data(tmp_path, dense_tokens=1)
    rows = dictionary_of(new_run(tmp_path / "run"), gpt2, data, sae).rows
    model, chunks = load_model(model_source(gpt2), job), rows.chunks(0)
    given = chunks.tokens, [Site(1), FINAL], chunks.real
    resumed = model.gather(*given, start=stored_start(rows, Site(1), 0))
    np.testing.assert_allclose(resumed, model.gather(*given), atol=1e-5)
    assert stored_start(rows, Site(1), rows.shards[-1]) is None


def saved_sae(folder, weights=None, metadata=None, **config):
    """A random SAE, or one with the given encoder and decoder and no biases."""
    from sae_lens import SAE

    sizes = {"architecture": "standard", "d_in": tiny_models.WIDTH, "d_sae": 2 * tiny_models.WIDTH}
    sae = SAE.from_dict(sizes | config | {"metadata": metadata or {}})
    generator = torch.Generator().manual_seed(0)
    for name, own in sae.named_parameters():
        random = torch.randn(own.shape, generator=generator)
        own.data = weights.get(name, 0 * random) if weights else random
    sae.save_model(folder)
    return sae


@pytest.mark.filterwarnings("ignore:\\nThis SAE has non-empty")
@pytest.mark.parametrize("kind", ["gpt2", "qwen2"])
def test_an_sae_made_on_centred_weights_gives_sae_lens_latents(tmp_path, job, kind):
    folder, data = (
        tiny_models.save_wiring(tmp_path / "model", kind),
        small_data(tmp_path, tokens=500),
    )
    stated = {"model_from_pretrained_kwargs": {"center_writing_weights": True}}
    sae, settings = saved_sae(tmp_path / "sae", None, stated), SaeSettings(path=f"{tmp_path}/sae")
    rows = dictionary_of(new_run(tmp_path / "run"), folder, data, settings).rows
    bridge, index = load_model(model_source(folder), job).bridge, rows.index(0)
    bridge.enable_compatibility_mode(disable_warnings=True)
    _, cache = bridge.run_with_cache(torch.from_numpy(rows.chunks(0).tokens).long())
    expected = sae.encode(cache[str(Site(1))][index.chunk, index.position]).detach()
    np.testing.assert_allclose(rows.sparse(0).toarray(), expected, atol=2e-3)
    uncentred = sae.encode(torch.from_numpy(rows.dense(0))).detach()
    assert ((uncentred - expected).abs().max() > 1) == (kind == "gpt2")


@pytest.mark.parametrize("kind", ["layer_norm", "expected_average_only_in"])
def test_a_perfect_sae_that_normalises_scores_as_one_and_decodes_in_the_streams_units(
    gpt2, tmp_path, kind
):
    signs = torch.cat([torch.eye(tiny_models.WIDTH), -torch.eye(tiny_models.WIDTH)])
    saved_sae(
        tmp_path / "sae",
        {"W_enc": signs.T.contiguous(), "W_dec": signs},
        normalize_activations=kind,
    )
    settings = SaeSettings(path=f"{tmp_path}/sae", input_scale=None if kind == "layer_norm" else 3)
    found = dictionary_of(
        new_run(tmp_path / "run"), gpt2, small_data(tmp_path, tokens=500), settings
    )
    assert found.health.variance_explained == pytest.approx(1, abs=1e-5)
    assert found.health.loss_spliced == pytest.approx(found.health.loss_clean, abs=1e-4)
    x, latents = found.rows.dense(0), found.rows.sparse(0)
    assert np.median(x.std(1)) > 1.1
    decoded = latents @ found.sae.decoder.read().decoder
    assert np.median(decoded.std(1)) == pytest.approx(np.median(x.std(1)), rel=1e-3)
    assert kind == "layer_norm" or np.allclose(latents @ signs.numpy(), 3 * x, atol=1e-4)
