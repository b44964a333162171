"""The methods that the atlas is compared with. Each reads one layer, and sees no label."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array, vstack

from belief_lab.states.slow import group_directions, slow_directions
from belief_lab.states.timeline import Timeline
from belief_lab.stats.regression import principal_axes
from belief_lab.studies.geometry.analysis_settings import ClusteringSettings, SlowSettings
from belief_lab.studies.geometry.maths.k_subspaces import Directions, k_subspaces
from benchmarks.discovery.scoring import MOST_DIMENSIONS, MOST_STATES

Found = dict[str, np.ndarray]
"""A method's states, best first, each as (rows, dimensions)."""
SAE_EXPANSION, SAE_K, SAE_STEPS, SAE_BATCH, SAE_RATE = 2, 32, 400, 512, 0.005
SINGLE_FIRING, CLUSTERED_FIRING = 0.01, 0.0005
"""The least share of rows on which a latent fires, to be a state or to be in a cluster."""
LATENT_LAGS = (1, 2, 4)


@dataclass(frozen=True)
class Stream:
    """One layer's activations. Methods learn from the rows that the timeline marks for training."""

    x: np.ndarray
    """(rows, width)."""
    timeline: Timeline

    @cached_property
    def dictionary(self) -> tuple[csc_array, np.ndarray]:
        """The latents (rows, latents) and decoder (latents, width) of a briefly trained SAE."""
        import torch
        from lightning import Trainer

        from belief_lab.modules.sae import SaeModule

        given, width = torch.from_numpy(self.x[self.timeline.train]), self.x.shape[1]
        mean, scale = given.mean(0), float(given.var(0).mean() ** -0.5)
        standard, rng = (given - mean) * scale, np.random.default_rng(0)
        module = SaeModule(
            architecture="topk",
            inputs=width,
            width=SAE_EXPANSION * width,
            k=min(SAE_K, width // 4),
            penalty=0.0,
            steps=SAE_STEPS,
            batch_size=SAE_BATCH,
            learning_rate=SAE_RATE,
        )
        module.start_from(standard[rng.choice(len(given), SAE_EXPANSION * width)], seed=0)
        batches = (standard[rng.choice(len(given), SAE_BATCH)] for _ in range(SAE_STEPS))
        trainer = Trainer(
            accelerator="cpu",
            max_steps=SAE_STEPS,
            limit_val_batches=0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(module, batches)
        sae = module.for_raw_inputs(mean, scale, metadata={})
        with torch.no_grad():
            parts = [csc_array(sae.encode(x).numpy()) for x in torch.from_numpy(self.x).split(4096)]
        return vstack(parts, format="csc"), sae.W_dec.detach().numpy()

    def latents_firing(self, least: float) -> np.ndarray:
        """The latents that fire on at least that share of the training rows."""
        return np.flatnonzero((self.dictionary[0][self.timeline.train] > 0).mean(0) >= least)


def principal_components(stream: Stream) -> Found:
    """The leading components, once each position's mean is taken away."""
    centred = stream.timeline.centred(stream.x).astype(np.float32)
    axes = principal_axes(centred[stream.timeline.train])[1][:, :MOST_STATES]
    values = centred @ axes.astype(np.float32)
    return {f"component_{n + 1}": values[:, [n]] for n in range(values.shape[1])}


def slow_subspaces(stream: Stream) -> Found:
    """The subspaces that geometry proposes, and then single directions, the slowest first."""
    settings, given = SlowSettings(), stream.timeline[stream.timeline.train]
    ranked_apart = Timeline(given.documents, given.positions, given.tokens, given.documents % 5 > 0)
    batches = [(stream.x[stream.timeline.train], ranked_apart)]
    slow = slow_directions(lambda: batches, settings.lags, settings.components, MOST_STATES)
    centres = slow.centres[stream.timeline.positions.clip(max=len(slow.centres) - 1)]
    values = (stream.x - centres) @ slow.read.astype(np.float32)
    runs = group_directions(slow.autocorrelation[: settings.directions], MOST_DIMENSIONS)
    runs += [range(n, n + 1) for n in range(values.shape[1])]
    return {f"slow_{run[0] + 1}_{run[-1] + 1}": values[:, run] for run in runs}


def sae_latents(stream: Stream) -> Found:
    """The common latents that covary most with themselves a few tokens later.

    On the design half this ranks better than autocorrelation, variance or rate of firing.
    """
    common, train = stream.latents_firing(SINGLE_FIRING), stream.timeline.train
    latents = stream.dictionary[0][:, common].toarray()
    centred, given = latents[train] - latents[train].mean(0), stream.timeline[train]
    lagged = np.zeros(len(common))
    for lag in LATENT_LAGS:
        rows = given.ahead(lag)
        lagged += np.einsum("rl,rl->l", centred[rows], centred[rows + lag]) / len(rows)
    order = np.argsort(-lagged)[:MOST_STATES]
    return {f"latent_{common[n]}": latents[:, [n]] for n in order}


def sae_clusters(stream: Stream) -> Found:
    """The k-subspaces of the decoder, each as the leading components of what its latents write."""
    (latents, decoder), common = stream.dictionary, stream.latents_firing(CLUSTERED_FIRING)
    directions = Directions(decoder[common])
    kept = directions.distinct()
    count = min(MOST_STATES, len(kept))
    labels = k_subspaces(directions, kept, count, ClusteringSettings().rounds).labels
    found = {}
    for cluster in range(count):
        members = common[labels == cluster]
        left, lengths, _ = np.linalg.svd(decoder[members], full_matrices=False)
        written = latents[:, members] @ (left * lengths)
        axes = principal_axes(written[stream.timeline.train])[1][:, :MOST_DIMENSIONS]
        found[f"cluster_{cluster}"] = written @ axes.astype(np.float32)
    return found


BASELINES: dict[str, Callable[[Stream], Found]] = {
    "pca": principal_components,
    "slow": slow_subspaces,
    "sae": sae_latents,
    "k_subspaces": sae_clusters,
}
