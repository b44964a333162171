"""Train a toy transformer on a known process."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from belief_lab.language.models import NATIVE_CONFIG, NATIVE_WEIGHTS, ModelSource
from belief_lab.processes.product import Process
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, derive_seed, stage
from belief_lab.runs.store import write_arrays, write_json
from belief_lab.settings.process import TransformerSettings

SCORED_BATCHES, SCORED_SEQUENCES, SCORED_TOKENS = 32, 512, 8192


@dataclass(frozen=True)
class ToyScores:
    """Expected values under the exact next-token distribution, beside the best possible."""

    top1: float
    top5: float
    optimal_top1: float
    optimal_top5: float
    loss: float
    optimal_loss: float
    kl_to_optimal: float


class Toy(Stage):
    @property
    def model(self) -> ModelSource:
        return ModelSource(str(self.path), self.fingerprint)

    scores = as_json(ToyScores)

    def at(self, step: int) -> "Toy":
        """The network as it was after so many steps, if those were kept."""
        return Toy(self.path / f"step-{step}", f"{self.fingerprint}-{step}")

    def export(self, bridge: Any, architecture: dict[str, Any]) -> None:
        weights = {name: value.cpu().numpy() for name, value in bridge.state_dict().items()}
        write_arrays(self.path / NATIVE_WEIGHTS, weights)
        write_json(self.path / NATIVE_CONFIG, architecture)


@stage("transformer", parallel="ddp", runs_model=True)
def train_transformer(
    job: Job,
    out: Toy,
    *,
    process: Process,
    settings: TransformerSettings,
    context: int,
    kept_steps: Sequence[int] = (),
) -> None:
    import torch

    from belief_lab.datamodules.process import ProcessData
    from belief_lab.modules.toy_transformer import ToyTransformer, prediction_scores
    from belief_lab.runs.training import fit

    architecture = architecture_of(job, settings, process.vocabulary, context)

    def keep(bridge: Any, step: int) -> None:
        if step in kept_steps and not job.rank:
            out.at(step).export(bridge, architecture)

    module = ToyTransformer(
        architecture,
        process.informative,
        settings.targets == "exact",
        settings.learning_rate,
        settings.warmup_steps,
        settings.decay,
        keep,
    )
    keep(module.bridge, 0)
    data = ProcessData(process, context, settings.batch_size, job.seed)
    if settings.steps:
        fit(job, module, data, steps=settings.steps, validate_every=max(50, settings.steps // 6))
    if job.rank:
        return
    bridge = module.to(job.device).eval().bridge
    scores, sequences = [], min(SCORED_SEQUENCES, max(1, SCORED_TOKENS // context))
    with torch.no_grad():
        for number in range(SCORED_BATCHES):
            batch = data.held_out(sequences, "score", number)
            logits = bridge(batch["tokens"].to(job.device)).cpu()
            scores.append(prediction_scores(logits, batch["exact"]))
    out.scores.write(ToyScores(**{n: float(np.mean([s[n] for s in scores])) for n in scores[0]}))
    out.export(bridge, architecture)


def architecture_of(
    job: Job, settings: TransformerSettings, vocabulary: int, context: int
) -> dict[str, Any]:
    return {
        "d_model": settings.width,
        "d_head": settings.width // settings.heads,
        "n_heads": settings.heads,
        "n_layers": settings.layers,
        "d_mlp": settings.mlp_width,
        "n_ctx": context,
        "d_vocab": vocabulary,
        "act_fn": "relu",
        "normalization_type": "LN",
        "seed": derive_seed(job.seed, "transformer") % 2**31,
    }
