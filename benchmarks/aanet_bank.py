"""A bank of AANets in the span of 24 latents, against one network at a time at width 3,584.

Both sides start from the same weights. The bank is timed through its whole Lightning fit.
Adam depends on the basis, so the losses are equal only at the start; both final ones are given.
"""

import time

import numpy as np
import torch
from torch import nn

from belief_lab.datamodules.clouds import CloudData
from belief_lab.geometry.archetypes import Frame, Layer, Network, to_weights
from belief_lab.geometry.extrema import far_rows
from belief_lab.geometry.simplex import regular_simplex
from belief_lab.modules.aanet_bank import PULL, AanetBank, stack_padded
from belief_lab.runs.stages import Job
from belief_lab.runs.training import fit
from belief_lab.settings.analysis import AanetSettings

WIDTH, LATENTS, ROWS, BATCH, STEPS = 3584, 24, 2000, 256, 300
CLUSTERS, KS = 9, range(2, 9)
SETTINGS = AanetSettings()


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


def train_plainly(network: PlainAanet, x: torch.Tensor) -> None:
    optimizer = torch.optim.Adam(network.parameters(), SETTINGS.learning_rate)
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


def measure() -> dict[str, float]:
    """The baseline trains one cluster's seven networks; its time is scaled to the bank's 63."""
    rng = np.random.default_rng(0)
    clouds = []
    for _ in range(CLUSTERS):
        latents = rng.dirichlet(np.full(4, 0.5), ROWS) @ rng.normal(size=(4, LATENTS))
        latents = (latents + rng.normal(0, 0.05, latents.shape)).clip(0)
        clouds.append(Frame.fit(latents, rng.normal(size=(LATENTS, WIDTH)))(latents))
    owners = [owner for owner in range(CLUSTERS) for _ in KS]
    networks = [Network.initial(c.shape[1], SETTINGS.hidden, k, rng) for c in clouds for k in KS]
    anchors = [c[far_rows(c, k)] for c in clouds for k in KS]
    held_out = stack_padded([cloud[:1024] for cloud in clouds])[owners]
    names = [
        "learning_rate",
        "noise",
        "simplex_weight",
        "extrema_weight",
        "extrema_decay",
        "patience",
    ]
    bank = AanetBank(networks, anchors, held_out, **{n: getattr(SETTINGS, n) for n in names})

    basis = np.linalg.qr(rng.normal(size=(WIDTH, clouds[0].shape[1])))[0].T.astype(np.float32)
    wide = torch.tensor(clouds[0] @ basis).float()
    plain = [PlainAanet(networks[n], anchors[n], basis) for n in range(len(KS))]

    def losses() -> np.ndarray:
        with torch.no_grad():
            ours = bank.total(bank.losses(held_out), 0)[: len(KS)]
            return np.array([ours.tolist(), [net(wide[:1024]).item() for net in plain]])

    ours, expected = losses()
    np.testing.assert_allclose(ours, expected, rtol=1e-4)
    start = time.perf_counter()
    fit(Job(), bank, CloudData(clouds, owners, max(KS) - 1, BATCH, seed=0), steps=STEPS)
    middle = time.perf_counter()
    for network in plain:
        train_plainly(network, wide)
    seconds, baseline = middle - start, CLUSTERS * (time.perf_counter() - middle)
    ours, expected = losses().mean(1)
    return {
        "ratio": baseline / seconds,
        "seconds": seconds,
        "baseline_seconds": baseline,
        "loss": ours,
        "baseline_loss": expected,
    }
