"""Train AANets in banks of bounded size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise

import numpy as np

from belief_lab.runs.stages import Job
from belief_lab.runs.threads import in_processes
from belief_lab.stats.archetypes import Network
from belief_lab.studies.geometry.analysis_settings import AanetSettings
from belief_lab.studies.geometry.maths.extrema import choose_anchors, far_rows, laplacian_extrema

HELD_OUT_ROWS = 1024


@dataclass(frozen=True)
class Cloud:
    """A candidate's rows in its frame, and the Ks to fit to them."""

    name: str
    fit: np.ndarray
    select: np.ndarray
    ks: Sequence[int]


@dataclass(frozen=True)
class Fit:
    """A network and its losses on held-out rows."""

    network: Network
    reconstruction: float
    penalty: float
    loss: float


def bank_bytes(settings: AanetSettings, width: int, candidates: int | None = None) -> int:
    """A bound on one bank's memory: weights with Adam's state, activations, and its clouds."""
    each = (settings.max_vertices - 1) * settings.restarts
    networks = each * (candidates or max(1, settings.bank_size // each))
    sizes = [width, *settings.hidden, settings.max_vertices]
    weights = 2 * sum((inputs + 1) * (outputs + 1) for inputs, outputs in pairwise(sizes))
    activations = 2 * sum(sizes) * (3 * settings.batch_size + 2 * HELD_OUT_ROWS)
    clouds = 12 * settings.rows * (width + 8) // each
    return 4 * networks * (12 * weights + activations + clouds)


def train_bank(
    job: Job, clouds: Sequence[Cloud], restarts: int, settings: AanetSettings, shard: str
) -> dict[tuple[str, int], list[Fit]]:
    """Every restart of every cloud and K, best first. Each is seeded by its own name."""
    from belief_lab.datamodules.clouds import CloudData, stack_padded
    from belief_lab.modules.aanet_bank import AanetBank
    from belief_lab.runs.training import fit

    starts = in_processes(partial(_starts, job, restarts, settings.hidden), clouds)
    owners = [owner for owner, own in enumerate(starts) for _ in own]
    networks, anchors = zip(*chain.from_iterable(starts), strict=True)
    held_out = [c.select[np.arange(HELD_OUT_ROWS) % len(c.select)] for c in clouds]
    bank = AanetBank(
        networks,
        anchors,
        stack_padded(held_out)[owners],
        learning_rate=settings.learning_rate,
        noise=settings.noise,
        simplex_weight=settings.simplex_weight,
        extrema_weight=settings.extrema_weight,
        extrema_decay=settings.extrema_decay,
        patience=settings.patience,
    )
    bottleneck = max(network.k for network in networks) - 1
    points = [cloud.fit for cloud in clouds]
    data = CloudData(points, owners, bottleneck, settings.batch_size, job.seed, job.device)
    fit(job, bank, data, steps=settings.steps, shard=shard, save_every=500, full_precision=True)
    totals = bank.total(bank.best_losses, settings.steps).tolist()
    fits: dict[tuple[str, int], list[Fit]] = {}
    losses = bank.best_losses.tolist()
    for n, network in enumerate(bank.fitted()):
        reconstruction, penalty, _ = losses[n]
        result = Fit(network, reconstruction, penalty, totals[n])
        fits.setdefault((clouds[owners[n]].name, network.k), []).append(result)
    return {key: sorted(found, key=lambda f: f.loss) for key, found in fits.items()}


def _starts(
    job: Job, restarts: int, hidden: list[int], cloud: Cloud
) -> list[tuple[Network, np.ndarray]]:
    """The first weights and the anchors of each restart and K."""
    points, most, starts = cloud.fit, max(cloud.ks), []
    far = points[far_rows(points, min(most, points.shape[1] + 1))]
    for restart in range(restarts):
        extrema = points[laplacian_extrema(points, most, job.rng("extrema", cloud.name, restart))]
        for k in cloud.ks:
            rng = job.rng("aanet", cloud.name, k, restart)
            network = Network.initial(points.shape[1], hidden, k, rng)
            starts.append((network, choose_anchors(points, extrema[:k], far[:k])))
    return starts
