from dataclasses import replace

import numpy as np
import pytest
import torch

from belief_lab.datamodules.clouds import stack_padded
from belief_lab.modules.aanet_bank import AanetBank
from belief_lab.runs import threads
from belief_lab.stats.archetypes import Frame, Network
from belief_lab.studies.geometry.analysis_settings import AanetSettings
from belief_lab.studies.geometry.stages import archetypes
from belief_lab.studies.geometry.stages.banks import Cloud, train_bank
from benchmarks import planted_simplices
from benchmarks.aanet_to_equal_loss import PlainAanet

SETTINGS = AanetSettings(steps=120, patience=1)


def cloud(name, rows, width, ks, scale=1):
    points = scale * np.random.default_rng(width).dirichlet(np.ones(width), rows + 40)
    return Cloud(name, points[:rows], points[rows:], ks)


def test_a_network_in_a_bank_equals_the_same_network_alone(job):
    small, wild = cloud("small", 100, 3, [3]), cloud("wild", 300, 9, [2, 6], scale=50)
    together = train_bank(job, [wild, small], 2, SETTINGS, "together")["small", 3]
    alone = train_bank(job, [small], 2, SETTINGS, "alone")["small", 3]
    for ours, expected in zip(together, alone, strict=True):
        assert ours.loss == pytest.approx(expected.loss, rel=1e-3)
        weights = [fit.network.encode(small.select) for fit in (ours, expected)]
        np.testing.assert_allclose(*weights, atol=1e-3)


def test_the_padded_loss_equals_a_plain_full_width_networks():
    rng = np.random.default_rng(0)
    clouds = [rng.normal(size=(20, width)) for width in (3, 6)]
    networks = [Network.initial(3, [8, 4], 2, rng), Network.initial(6, [8, 4], 5, rng)]
    anchors, points = [clouds[0][:2], clouds[1][:5]], stack_padded(clouds)
    names = ("learning_rate", "noise", "simplex_weight", "extrema_weight", "extrema_decay")
    settings = {name: getattr(SETTINGS, name) for name in names}
    bank = AanetBank(networks, anchors, points, patience=1, **settings)
    for n, loss in enumerate(bank.total(bank.losses(points), 0).tolist()):
        basis = np.linalg.qr(rng.normal(size=(50, clouds[n].shape[1])))[0].T
        plain = PlainAanet(networks[n], anchors[n], basis)
        assert loss == pytest.approx(plain(torch.tensor(clouds[n] @ basis).float()).item(), 1e-4)


def test_a_bank_resumes_from_its_checkpoint_unless_that_is_damaged(job, monkeypatch):
    given = [cloud("small", 100, 3, [3])], 1, replace(SETTINGS, steps=560, patience=99), "bank"
    steps, step = [], AanetBank.training_step
    monkeypatch.setattr(AanetBank, "training_step", lambda s, b: steps.append(1) or step(s, b))
    unbroken = train_bank(job, *given)["small", 3][0]
    for expected in (60, 560):
        steps.clear()
        again = train_bank(job, *given)["small", 3][0]
        assert len(steps) == expected
        np.testing.assert_array_equal(again.network.vertices(), unbroken.network.vertices())
        data = (job.scratch / "bank.ckpt").read_bytes()
        (job.scratch / "bank.ckpt").write_bytes(data[:9000] + bytes(4096) + data[13_096:])


@pytest.mark.parametrize(("k", "curved"), [(2, False), (4, True)])
def test_a_planted_simplex_is_found(k, curved):
    [(found, worst_vertex)] = planted_simplices.trial(k, curved, 0.5, range(1))
    assert found == k and worst_vertex < 0.1


def test_clouds_that_other_processes_prepare_give_the_same_search(job, monkeypatch):
    rng, settings = np.random.default_rng(0), replace(SETTINGS, steps=2, max_vertices=3)
    clouds = {name: rng.dirichlet(np.ones(3), (2, 100)) for name in "ab"}
    features = {
        name: archetypes.SplitFeatures(fit, select, Frame.fit(fit, np.eye(3)), 1.0)
        for name, (fit, select) in clouds.items()
    }
    alone = archetypes.search(job, features, settings, "alone")
    monkeypatch.setattr(threads, "_allowed", lambda: 2)
    monkeypatch.setattr(threads, "ITEMS_FOR_A_PROCESS", 1)
    assert archetypes.search(job, features, settings, "shared") == alone
