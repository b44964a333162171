"""A TopK SAE on sparse sums of planted directions, against sae-lens's own trainer.

Both draw the same standardised batches, and ours is timed to the held-out variance that sae-lens
explains. Only ours is charged for reading shards, validating, logging and exporting.
"""

import tempfile
import time
from contextlib import redirect_stderr
from dataclasses import fields, replace
from importlib import import_module
from io import StringIO
from pathlib import Path

import numpy as np
import torch
from sae_lens import SAE, TopKTrainingSAE, TopKTrainingSAEConfig
from sae_lens.config import LoggingConfig, SAETrainerConfig
from sae_lens.training.sae_trainer import SAETrainer
from sklearn.metrics import r2_score

from belief_lab.datamodules.activations import ActivationData
from belief_lab.datamodules.rows import Activations, RowIndex, Rows, TokenCounts, Tokens
from belief_lab.language.saes import Sae, load_sae
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Job, Source
from belief_lab.stats.splits import Split, assign_splits
from belief_lab.steps.source_settings import SaeTraining
from belief_lab.studies.geometry.stages.dictionary import train_sae
from benchmarks.ladder import Attempt, compared, first_to_reach

SHARDS, ROWS, INPUTS = 6, 16_384, 256
SETTINGS = SaeTraining(width=1024, k=16, steps=600, batch_size=512)
BASELINE_RATE = 4e-3


def planted_rows(folder: Path) -> Rows:
    """Directions whose frequencies fall off as those of words do, and a little noise."""
    rng, stored = np.random.default_rng(0), Activations(folder)
    atoms = rng.normal(size=(2 * SETTINGS.width, INPUTS)).astype(np.float32)
    frequency = 1 / (10 + np.arange(len(atoms)))
    for shard in range(SHARDS):
        dense = rng.normal(size=(ROWS, INPUTS)).astype(np.float32)
        for _ in range(SETTINGS.k):
            chosen = rng.choice(len(atoms), ROWS, p=frequency / frequency.sum())
            dense += rng.exponential(size=(ROWS, 1)) * atoms[chosen]
        split = assign_splits(np.arange(ROWS) // 128, shard)
        stored.dense(shard).write(dense)
        stored.index(shard).write(RowIndex(*[split] * len(fields(RowIndex))))
    Tokens(folder).summary.write(TokenCounts(SHARDS * ROWS, 0, bos=False))
    return Rows(Tokens(folder), stored)


def own_trainer(data: ActivationData) -> SAE:
    torch.manual_seed(0)
    sae = TopKTrainingSAE(TopKTrainingSAEConfig(INPUTS, SETTINGS.width, k=SETTINGS.k))
    config = SAETrainerConfig(
        total_training_samples=SETTINGS.steps * SETTINGS.batch_size,
        train_batch_size_samples=SETTINGS.batch_size,
        lr=BASELINE_RATE,
        lr_end=0.0,
        lr_warm_up_steps=SETTINGS.steps // 20,
        lr_decay_steps=SETTINGS.steps // 5,
        logger=LoggingConfig(log_to_wandb=False),
    )
    with redirect_stderr(StringIO()):  # its progress bar
        return SAETrainer(config, sae, map(data.batch, range(SETTINGS.steps))).fit()


@torch.no_grad()
def explained(sae: SAE, x: np.ndarray) -> float:
    return float(r2_score(x, sae(torch.from_numpy(x)), multioutput="variance_weighted"))


def measure() -> dict[str, float]:
    for module in ("belief_lab.modules.sae", "belief_lab.runs.training", "torch.utils.tensorboard"):
        import_module(module)
    with tempfile.TemporaryDirectory() as name:
        rows, folder = planted_rows(Path(name)), Path(name, "sae")
        data = ActivationData(rows, SETTINGS.batch_size, seed=0)
        held_out = rows.dense(0)[rows.index(0).split == Split.TEST]

        def train(steps: int) -> Attempt:
            out, settings = Sae(folder / str(steps)), replace(SETTINGS, steps=steps)
            job, start = Job(0, out.path / "resume", out.path / "logs"), time.perf_counter()
            source = Source("planted", "")
            train_sae.build(job, out, rows=rows, settings=settings, source=source, site=Site(0))
            seconds = time.perf_counter() - start
            return Attempt(steps, seconds, 1 - explained(load_sae(out.path), held_out))

        start = time.perf_counter()
        theirs = own_trainer(data)
        seconds = time.perf_counter() - start
        left = 1 - explained(theirs, (held_out - data.mean) * data.scale)
        baseline = Attempt(SETTINGS.steps, seconds, left)
        return compared(first_to_reach(train, SETTINGS.steps // 4, baseline.loss), baseline)
