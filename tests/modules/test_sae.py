import shutil

import numpy as np
import pytest
import torch
from sae_lens import TopKTrainingSAE, TopKTrainingSAEConfig
from sae_lens.saes.sae import TrainStepInput
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from belief_lab.datamodules import activations
from belief_lab.datamodules.activations import ActivationData
from belief_lab.datamodules.rows import Activations, RowIndex, Rows
from belief_lab.language.saes import Sae, export_sae, load_sae
from belief_lab.modules import sae as sae_module
from belief_lab.modules.sae import SaeModule
from belief_lab.modules.sae_kinds import SAE_KINDS
from belief_lab.modules.sparse_topk import SparseTopK
from belief_lab.runs.stages import Job
from belief_lab.runs.training import fit
from belief_lab.stats.splits import Split

WIDTH, ATOMS = 24, 30


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Four shards of sparse sums of known directions, far from the origin and of no unit scale."""
    rng, stage = np.random.default_rng(0), Activations(tmp_path_factory.mktemp("rows"))
    atoms = rng.normal(size=(ATOMS, WIDTH))
    for shard in range(4):
        codes = rng.uniform(1, 2, (1500, ATOMS)) * (rng.random((1500, ATOMS)) < 0.07)
        dense = (7 * codes @ atoms + 50).astype(np.float32)
        index = dict.fromkeys(RowIndex.__annotations__, np.arange(1500) % 3)
        stage.index(shard).write(RowIndex(**index))
        stage.dense(shard).write(dense)
    return Rows(stage, stage), atoms / np.linalg.norm(atoms, axis=1, keepdims=True)


def start(rows, architecture, steps, width=64):
    data = ActivationData(rows, 128, seed=0)
    module = SaeModule(architecture, WIDTH, width, 3, 1.0, steps, 128, 1e-2)
    module.start_from(data.examples(width), seed=0)
    return module, data


@pytest.mark.parametrize("dead", [0, 3, 20])
def test_the_sparse_step_has_sae_lens_losses_and_gradients(dead):
    generator = torch.Generator().manual_seed(0)
    config = TopKTrainingSAEConfig(d_in=12, d_sae=40, k=15, dtype="float64")
    ours, theirs = SparseTopK(config), TopKTrainingSAE(config)
    for weights in ours.parameters():
        weights.data = torch.randn(weights.shape, generator=generator, dtype=torch.float64)
    ours.b_enc.data[-5:] = -100
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(50, 12, generator=generator, dtype=torch.float64)
    step = TrainStepInput(x, {}, torch.arange(40) < dead, 0, False)
    (losses, fired), expected = ours.sparse_step(step), theirs.training_forward_pass(step)
    torch.testing.assert_close(losses, expected.losses)
    assert torch.equal(fired, (expected.feature_acts > 0).any(0))
    (sum(losses.values()) + expected.loss).backward()
    for mine, reference in zip(ours.parameters(), theirs.parameters(), strict=True):
        torch.testing.assert_close(mine.grad, reference.grad)


@pytest.mark.parametrize("architecture", SAE_KINDS)
def test_planted_directions_are_found_and_the_export_reads_raw_inputs(planted, job, architecture):
    rows, atoms = planted
    width = 128 if architecture == "matryoshka" else 64  # too short a prefix blends the atoms
    module, data = start(rows, architecture, 500, width)
    before = (torch.nn.functional.normalize(module.sae.W_dec.detach()).numpy() @ atoms.T).max(0)
    fit(job, module, data, steps=500, validate_every=250)
    export_sae(module.for_raw_inputs(torch.from_numpy(data.mean), data.scale, {}), Sae(job.scratch))
    sae, x = load_sae(job.scratch), torch.from_numpy(rows.dense(0))
    decoder = sae.W_dec.detach().numpy()
    np.testing.assert_allclose(np.linalg.norm(decoder, axis=1), 1, atol=1e-5)
    assert np.median((decoder @ atoms.T).max(0)) > 0.95 > np.median(before)
    mean = torch.from_numpy(data.mean)
    if architecture in ("batchtopk", "matryoshka"):
        assert (sae.encode(x) > 0).sum(1).float().mean() == pytest.approx(3, rel=0.15)
        threshold = module.sae.topk_threshold.item()
        module.sae.activation_fn = torch.nn.Threshold(threshold, 0)
    expected = module.sae((x - mean) * data.scale) / data.scale + mean
    torch.testing.assert_close(sae(x), expected, atol=1e-2, rtol=0)

    events = EventAccumulator(str(job.logs)).Reload()
    health = {f"sae/{name}" for name in ("loss", "mse_loss", "l0", "dead_share", "cosine")}
    assert health <= set(events.Tags()["scalars"])
    assert events.Scalars("sae/variance_explained")[-1].value > 0.7
    assert "decoder" in (job.logs / "projector_config.pbtxt").read_text()
    assert architecture in (job.logs / "hparams.yaml").read_text()


def test_a_matryoshka_saes_first_latents_reconstruct_alone(planted):
    errors = {}
    for architecture in ("batchtopk", "matryoshka"):
        module, data = start(planted[0], architecture, 100)
        fit(Job(), module, data, steps=100, validate_every=100)
        x = data.batch(0)
        first = module.sae.encode(x) * (torch.arange(64) < 16)
        errors[architecture] = (module.sae.decode(first) - x).square().mean()
    assert errors["matryoshka"] < 0.7 * errors["batchtopk"]


@pytest.mark.parametrize("architecture", ["topk", "l1", "jumprelu", "matryoshka"])
def test_a_checkpoint_resumes_to_the_same_weights(planted, tmp_path, monkeypatch, architecture):
    monkeypatch.setattr(activations, "WINDOW_BYTES", 100_000)
    monkeypatch.setattr(sae_module, "DEAD_AFTER_ROWS", 256)
    job, settings = Job(0, tmp_path, tmp_path / "logs"), {"save_every": 22, "validate_every": 10}
    whole, data = start(planted[0], architecture, 40)
    fit(job, whole, data, steps=40, **settings)
    shutil.rmtree(job.logs)
    resumed, data = start(planted[0], architecture, 40)
    resumed.sae.W_dec.data.zero_()
    fit(job, resumed, data, steps=40, **settings)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)


def test_an_epoch_holds_each_fit_row_once_and_no_other(planted, monkeypatch):
    monkeypatch.setattr(activations, "WINDOW_BYTES", 100_000)
    rows = planted[0]
    data = ActivationData(rows, 100, seed=0)
    assert data.windows == 2
    seen = torch.cat([data.batch(step) for step in range(20)]).numpy()
    fitted = np.concatenate([rows.dense(i)[rows.index(i).split == Split.FIT] for i in range(4)])
    np.testing.assert_array_equal(np.sort(seen, 0), np.sort((fitted - data.mean) * data.scale, 0))
    np.testing.assert_array_equal(data.batch(3), seen[300:400])
