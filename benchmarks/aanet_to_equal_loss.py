"""A bank of AANets in the span of 24 latents, against one network at a time at width 3,584.

Both sides start from the same weights. Adam depends on the basis, and takes larger steps at full
width. So each side gets the best of the same learning rates, and the bank then gets as many steps
as it needs to reach the baseline's mean held-out loss. `default_ratio` keeps the bank at its
packaged rate.
"""

import time
from functools import cache, partial

import numpy as np
import torch
from torch import nn

from belief_lab.datamodules.clouds import CloudData, stack_padded
from belief_lab.modules.aanet_bank import PULL, AanetBank
from belief_lab.runs.stages import Job
from belief_lab.runs.training import fit
from belief_lab.stats.archetypes import Frame, Layer, Network, to_weights
from belief_lab.stats.simplex import regular_simplex
from belief_lab.studies.geometry.analysis_settings import AanetSettings
from belief_lab.studies.geometry.maths.extrema import far_rows
from benchmarks.ladder import Attempt, compared, first_to_reach

WIDTH, LATENTS, ROWS, BATCH, STEPS = 3584, 24, 2000, 256, 300
RATES = (1e-3, 2.5e-3, 7e-3, 2e-2)
HELD_OUT, CLUSTERS, KS = 1024, 9, range(2, 9)
SETTINGS = AanetSettings()
NAMES = ("noise", "simplex_weight", "extrema_weight", "extrema_decay", "patience")


def sequential(layers: list[Layer]) -> nn.Sequential:
    parts: list[nn.Module] = []
    for weights, bias in layers:
        linear = nn.Linear(*weights.shape)
        linear.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(bias)})
        parts += [linear, nn.ReLU()]
    return nn.Sequential(*parts[:-1])


class PlainAanet(nn.Module):
    """The textbook network; `basis` (coordinates, width) carries a bank's to the full width."""

    def __init__(self, network: Network, anchors: np.ndarray, basis: np.ndarray) -> None:
        super().__init__()
        (first, bias), (last, shift) = network.encoder[0], network.decoder[-1]
        self.encoder = sequential([(basis.T @ first, bias), *network.encoder[1:]])
        self.decoder = sequential([*network.decoder[:-1], (last @ basis, shift @ basis)])
        self.k, self.anchors = network.k, torch.tensor(anchors @ basis).float()
        self.to_weights = torch.tensor(to_weights(self.k)).float()
        self.corners = torch.tensor(regular_simplex(self.k)).float()

    def forward(self, x: torch.Tensor, noise: torch.Tensor | float = 0.0) -> torch.Tensor:
        z = self.encoder(x)
        error = nn.functional.mse_loss(self.decoder(z + noise), x, reduction="sum") / len(x)
        outside = (-z @ self.to_weights - 1 / self.k).relu().sum(1).square().mean()
        tips = self.encoder(self.anchors) @ self.to_weights + 1 / self.k
        extrema = (tips - torch.eye(self.k)).square().mean()
        extrema += PULL * (self.decoder(self.corners) - self.anchors).square().sum(1).mean()
        return error + SETTINGS.simplex_weight * outside + SETTINGS.extrema_weight * extrema


def train_plainly(network: PlainAanet, x: torch.Tensor, rate: float) -> None:
    optimizer = torch.optim.Adam(network.parameters(), rate, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
    generator = torch.Generator().manual_seed(0)
    for _ in range(STEPS):
        batch = x[torch.randint(len(x), (BATCH,), generator=generator)]
        noise = SETTINGS.noise * torch.randn(BATCH, network.k - 1, generator=generator)
        optimizer.zero_grad()
        network(batch, noise).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        optimizer.step()
        schedule.step()


def planted_clouds(rng: np.random.Generator) -> list[np.ndarray]:
    clouds = []
    for _ in range(CLUSTERS):
        latents = rng.dirichlet(np.full(4, 0.5), ROWS + HELD_OUT) @ rng.normal(size=(4, LATENTS))
        latents = (latents + rng.normal(0, 0.05, latents.shape)).clip(0)
        clouds.append(Frame.fit(latents, rng.normal(size=(LATENTS, WIDTH)))(latents))
    return clouds


def measure() -> dict[str, float]:
    """The baseline trains one cluster's seven networks; its time is scaled to the bank's 63."""
    rng = np.random.default_rng(0)
    clouds, unseen = zip(*(np.split(c, [ROWS]) for c in planted_clouds(rng)), strict=True)
    owners = [owner for owner in range(CLUSTERS) for _ in KS]
    networks = [Network.initial(c.shape[1], SETTINGS.hidden, k, rng) for c in clouds for k in KS]
    anchors = [c[far_rows(c, k)] for c in clouds for k in KS]
    held_out = stack_padded(unseen)[owners]
    basis = np.linalg.qr(rng.normal(size=(WIDTH, clouds[0].shape[1])))[0].T.astype(np.float32)
    wide, wide_unseen = (torch.tensor(each[0] @ basis).float() for each in (clouds, unseen))

    def new_bank(rate: float) -> AanetBank:
        settings = {name: getattr(SETTINGS, name) for name in NAMES}
        return AanetBank(networks, anchors, held_out, learning_rate=rate, **settings)

    def new_plain() -> list[PlainAanet]:
        return [PlainAanet(networks[n], anchors[n], basis) for n in range(len(KS))]

    @torch.no_grad()
    def bank_loss(bank: AanetBank) -> float:
        return bank.total(bank.losses(held_out), 0)[: len(KS)].mean().item()

    @torch.no_grad()
    def plain_loss(plain: list[PlainAanet]) -> float:
        return float(np.mean([network(wide_unseen).item() for network in plain]))

    @cache
    def train_bank(rate: float, steps: int) -> Attempt:
        bank, start = new_bank(rate), time.perf_counter()
        fit(Job(), bank, CloudData(clouds, owners, max(KS) - 1, BATCH, seed=0), steps=steps)
        return Attempt(steps, time.perf_counter() - start, bank_loss(bank))

    def train_plain(rate: float) -> Attempt:
        plain, start = new_plain(), time.perf_counter()
        for network in plain:
            train_plainly(network, wide, rate)
        return Attempt(STEPS, CLUSTERS * (time.perf_counter() - start), plain_loss(plain))

    np.testing.assert_allclose(bank_loss(new_bank(RATES[0])), plain_loss(new_plain()), rtol=1e-4)
    baseline = min(map(train_plain, RATES), key=lambda attempt: attempt.loss)
    best = min(RATES, key=lambda rate: train_bank(rate, STEPS).loss)
    tuned = first_to_reach(partial(train_bank, best), STEPS, baseline.loss)
    default = first_to_reach(partial(train_bank, SETTINGS.learning_rate), 2 * STEPS, baseline.loss)
    return compared(tuned, baseline) | {"default_ratio": baseline.seconds / default.seconds}
