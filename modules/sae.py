"""Train a sae-lens SAE on standardised activations."""

from typing import Any

import lightning
import torch
from sae_lens import SAE, BatchTopKTrainingSAE, TopKTrainingSAE, TrainingSAE
from sae_lens.saes.sae import TrainStepInput
from torchmetrics import CosineSimilarity, MeanMetric, R2Score

from belief_lab.modules.sae_kinds import SAE_KINDS
from belief_lab.modules.schedules import warmup_cosine
from belief_lab.modules.sparse_topk import SparseTopK

DEAD_AFTER_ROWS = 50_000
PROJECTED_ROWS = 1000
START_NOISE = 0.5
"""Tells apart latents that start from like rows."""


class SaeModule(lightning.LightningModule):
    """Inputs are centred, and their entries have a mean square of 1."""

    silent_rows: torch.Tensor

    def __init__(
        self,
        architecture: str,
        inputs: int,
        width: int,
        k: int,
        penalty: float,
        steps: int,
        batch_size: int,
        learning_rate: float,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.k, self.penalty, self.steps = k, penalty, steps
        self.batch_size, self.learning_rate = batch_size, learning_rate
        with torch.random.fork_rng(devices=[]):
            self.sae = _build(architecture, inputs, width, k, steps)
        self.register_buffer("silent_rows", torch.zeros(width, dtype=torch.long))
        self.explained = R2Score(multioutput="variance_weighted", sync_on_compute=False)
        self.cosine = CosineSimilarity(reduction="mean", sync_on_compute=False)
        self.l0 = MeanMetric(sync_on_compute=False)

    @torch.no_grad()
    def start_from(self, examples: torch.Tensor, seed: int) -> None:
        """Point each latent near one of (latents, width) rows, at the best common scale."""
        noise = torch.randn(examples.shape, generator=torch.Generator().manual_seed(seed))
        directions = torch.nn.functional.normalize(examples + START_NOISE * noise, dim=1)
        self.sae.W_dec.copy_(directions)
        self.sae.W_enc.copy_(directions.T)
        sample = examples[:2048]
        output = self.sae.decode(self.sae.encode(sample))
        gain = ((output * sample).sum() / output.square().sum().clamp_min(1e-12)).clamp_min(1e-4)
        self.sae.W_enc.mul_(gain.sqrt())
        self.sae.W_dec.mul_(gain.sqrt())

    def training_step(self, batch: torch.Tensor) -> torch.Tensor:
        warmed = self.penalty * min(1.0, 10 * (self.global_step + 1) / self.steps)
        step = TrainStepInput(
            sae_in=batch,
            coefficients=dict.fromkeys(self.sae.get_coefficients(), warmed),
            dead_neuron_mask=self.silent_rows >= DEAD_AFTER_ROWS,
            n_training_steps=self.global_step,
            is_logging_step=False,
        )
        if isinstance(self.sae, SparseTopK):
            losses, fired = self.sae.sparse_step(step)
        else:
            output = self.sae.training_forward_pass(step)
            losses, fired = output.losses, (output.feature_acts > 0).any(0)
        anywhere = self.trainer.strategy.reduce(fired.float(), reduce_op="sum") > 0
        self.silent_rows.add_(self.batch_size).masked_fill_(anywhere, 0)
        loss = torch.stack(list(losses.values())).sum()
        self.log_dict({f"sae/{name}": part for name, part in (losses | {"loss": loss}).items()})
        # DDP averages over ranks, whose shares of a batch may differ by a row.
        return loss * (len(batch) * self.trainer.world_size / self.batch_size)

    def optimizer_step(self, *arguments: Any, **keywords: Any) -> None:
        super().optimizer_step(*arguments, **keywords)
        self.sae.post_optimizer_step()

    def validation_step(self, batch: torch.Tensor) -> None:
        if len(batch) < 2 or self.logger is None:
            return
        latents = self.sae.encode(batch)
        output = self.sae.decode(latents)
        scores = {
            "sae/variance_explained": self.explained(output, batch),
            "sae/cosine": self.cosine(output, batch),
            "sae/l0": self.l0((latents > 0).sum(1)),
            "sae/dead_share": (self.silent_rows >= DEAD_AFTER_ROWS).float().mean(),
        }
        for metric in (self.explained, self.cosine, self.l0):
            metric.reset()
        self.logger.log_metrics({n: v.item() for n, v in scores.items()}, self.global_step)

    def on_train_end(self) -> None:
        if self.logger is not None and self.trainer.is_global_zero:
            shown = self.silent_rows.argsort(stable=True)[:PROJECTED_ROWS].sort().values
            rows = torch.nn.functional.normalize(self.sae.W_dec.detach()[shown], dim=1)
            names = [f"latent {latent}" for latent in shown.tolist()]
            writer = self.logger.experiment  # type: ignore[attr-defined]
            writer.add_embedding(rows.cpu(), names, global_step=self.global_step, tag="decoder")

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), lr=self.learning_rate, fused=True)
        return warmup_cosine(optimizer, self.steps // 20, self.steps)

    @torch.no_grad()
    def for_raw_inputs(self, mean: torch.Tensor, scale: float, metadata: dict[str, Any]) -> SAE:
        """The inference SAE, with unit decoder rows, for x where training saw (x − mean)·scale."""
        config = self.sae.cfg.get_inference_sae_cfg_dict()
        sae = SAE.from_dict(config | {"device": "cpu", "metadata": config["metadata"] | metadata})
        weights = {name: value.clone() for name, value in self.sae.state_dict().items()}
        if isinstance(self.sae, BatchTopKTrainingSAE):  # a row alone is encoded with a threshold
            self.sae.process_state_dict_for_saving_inference(weights)
        sae.load_state_dict(weights)
        sae.fold_activation_norm_scaling_factor(scale)
        sae.fold_W_dec_norm()
        sae.b_dec += mean
        return sae


def _build(architecture: str, inputs: int, width: int, k: int, steps: int) -> TrainingSAE:
    sae = TrainingSAE.from_dict(
        SAE_KINDS[architecture](k, width) | {"d_in": inputs, "d_sae": width}
    )
    if isinstance(sae, BatchTopKTrainingSAE):  # a running mean from 0, which must settle in time
        sae.cfg.topk_threshold_lr = min(1.0, max(sae.cfg.topk_threshold_lr, 20 / steps))
    return SparseTopK(sae.cfg) if type(sae) is TopKTrainingSAE else sae
