from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import sparse

from belief_lab.datamodules.probe_rows import ProbeRows, ProbeTask
from belief_lab.modules.mlp_probes import MlpProbeBank
from belief_lab.runs.training import fit
from belief_lab.studies.spectrum.maths.ablation import fit_leace
from belief_lab.studies.spectrum.maths.holdouts import Ratings
from belief_lab.studies.spectrum.maths.linear import score_regression
from belief_lab.studies.spectrum.maths.scaling import unit_rows
from belief_lab.studies.spectrum.mlps import failures, train_bank
from belief_lab.studies.spectrum.settings import MlpSettings
from benchmarks.mlp_probes import banks, fits_of, plain_fit
from benchmarks.rated_vectors import planted


def task_of(x, labels, seed=0):
    rows = np.arange(len(labels.score))
    return ProbeTask(x, labels.score, rows[40 + seed :], rows[20:40], rows[:20], seed)


def bank_of(tasks):
    sizes = {"n_tiers": 0, "hidden": [16, 8], "steps_per_epoch": 2}
    return MlpProbeBank(tasks, **sizes, learning_rate=0.02, patience=3)


def test_the_bank_reaches_the_networks_that_scikit_learn_does():
    for bank in banks(*planted(400, 32, splits=2)):
        for task, (ours, our_loss) in zip(bank.tasks, fits_of(bank), strict=True):
            theirs, their_loss = plain_fit(task, bank)
            assert our_loss == pytest.approx(their_loss, rel=0.005)
            assert np.isclose(ours, theirs, atol=0.1).mean() > 0.95
            assert np.corrcoef(ours, task.targets[task.test])[0, 1] > 0.6


def test_a_network_in_a_bank_equals_the_same_network_alone(job):
    x, labels, _ = planted(120, 8)
    tasks = [task_of(x, labels, seed) for seed in range(3)]
    found = {}
    for name, members in (("together", tasks), ("alone", tasks[1:2])):
        found[name] = bank_of(members)
        fit(job, found[name], ProbeRows(members, 2), steps=400, shard=name)
    assert found["together"].global_step < 400
    together, alone = (bank.test_predictions() for bank in found.values())
    np.testing.assert_allclose(together[1], alone[0], atol=1e-3)


@pytest.mark.parametrize("save_every", [5, 6])
def test_a_resumed_bank_equals_an_unbroken_one(job, save_every):
    x, labels, _ = planted(120, 8)
    tasks = [task_of(x, labels, seed) for seed in range(2)]
    whole, resumed = bank_of(tasks), bank_of(tasks)
    fit(job, whole, ProbeRows(tasks, 2), steps=400, shard="whole")
    fit(job, bank_of(tasks), ProbeRows(tasks, 2), steps=14, shard="cut", save_every=save_every)
    assert (job.scratch / "cut.ckpt").exists()
    fit(job, resumed, ProbeRows(tasks, 2), steps=400, shard="cut")
    np.testing.assert_array_equal(whole.test_predictions(), resumed.test_predictions())


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_network_sees_erased_rows(form):
    x, labels, _ = planted(120, 8)
    erasure, rows = fit_leace(x, labels.score), np.arange(120)
    [network] = bank_of([replace(task_of(form(x), labels), erasure=erasure)]).networks
    mean = x[40:].mean(axis=0)
    spread = np.sqrt(x[40:].var(axis=0).sum())
    seen = erasure(x - mean) / spread if form is np.array else erasure(x - mean) + mean
    weights = network.first.T if form is np.array else network.first
    torch.testing.assert_close(network.first_layer(rows), torch.tensor(seen).float() @ weights)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")
def test_the_fast_route_gives_the_same_product_and_gradient(monkeypatch):
    x, labels, _ = planted(200, 128)
    sizes = {"n_tiers": 0, "hidden": [128], "steps_per_epoch": 1}
    [network] = MlpProbeBank([task_of(x, labels)], **sizes, learning_rate=1, patience=1).networks
    found = []
    for choice in (lambda: False, lambda: True):
        monkeypatch.setattr("belief_lab.modules.mlp_probes.onednn_is_faster", choice)
        product = network.first_layer(np.arange(200))
        found.append((product, *torch.autograd.grad(product.square().sum(), network.first)))
    torch.testing.assert_close(*found, rtol=1e-5, atol=1e-5)


def test_networks_train_on_a_small_file_of_nearly_equal_vectors(job):
    rng = np.random.default_rng(0)
    tier, rows = rng.integers(4, size=200), np.arange(200)
    x = unit_rows(3 * np.eye(32)[tier] + rng.normal(size=(200, 32)) + 300)
    tasks = [ProbeTask(x, tier, rows[80:], rows[40:80], rows[:40], n) for n in range(8)]
    sizes = {"n_tiers": 4, "hidden": [128, 64], "steps_per_epoch": 1}
    bank = MlpProbeBank(tasks, **sizes, learning_rate=0.0015, patience=5)
    fit(job, bank, ProbeRows(tasks, 1), steps=200, shard="planted")
    assert min(np.mean(made == tier[:40]) for made in bank.test_predictions()) > 0.75


def test_a_network_that_gives_a_constant_is_flagged_even_if_it_is_mostly_right():
    _, labels, holdouts = planted(100, 8, splits=3)
    labels = replace(labels, tier=(labels.tier > 4).astype(int))
    scores, tiers = ([each[h.test] for h in holdouts] for each in (labels.score, labels.tier))
    scores[1], tiers[2] = 0.01 * scores[1], 0 * tiers[2]
    assert vars(failures(labels, holdouts, scores, tiers)) == {"regressor": [1], "classifier": [2]}


def test_leace_removes_a_linear_score_and_leaves_a_curved_one(job):
    x, labels, holdouts = planted(400, 6, splits=3)
    centred, settings = x - x.mean(axis=0), MlpSettings(learning_rate=0.01)

    def left(score, kind):
        own = Ratings(1000 * score, labels.tier, labels.group)
        bank = train_bank(job, kind, dict.fromkeys(range(3), x), own, holdouts, settings, [], kind)
        return score_regression(own, holdouts, bank.test_predictions()).r2

    assert left(labels.score, "regressor") > 0.5
    assert left(labels.score, "leace") < 0.15
    assert left(np.abs(centred).sum(axis=1), "leace") > 0.5
