"""A small TransformerLens model that learns to predict a known process."""

from collections.abc import Callable
from typing import Any

import lightning
import numpy as np
import torch
from matplotlib.figure import Figure
from torchmetrics import KLDivergence
from transformer_lens.config import TransformerBridgeConfig
from transformer_lens.model_bridge import TransformerBridge
from transformer_lens.model_bridge.generalized_components import NormalizationBridge

from belief_lab.modules.schedules import warmup_cosine
from belief_lab.processes.filtering import Hmm
from belief_lab.processes.planes import planes
from belief_lab.stats.regression import r2
from belief_lab.stats.ridge import least_squares

Batch = dict[str, torch.Tensor]


def build_bridge(architecture: dict[str, Any]) -> TransformerBridge:
    """For training, where torch's own layer norm takes the place of eight operations."""
    bridge = TransformerBridge.boot_native(TransformerBridgeConfig(**architecture), device="cpu")
    for module in bridge.modules():
        if isinstance(module, NormalizationBridge):
            module.use_native_layernorm_autograd = True
    return bridge


def prediction_scores(logits: torch.Tensor, exact: torch.Tensor) -> dict[str, float]:
    """Expected accuracy and loss under the exact distribution, for (..., vocabulary)."""
    logits, exact = logits.flatten(0, -2).float(), exact.flatten(0, -2)
    top = min(5, exact.shape[1])
    hits = exact.gather(1, logits.topk(top).indices)
    entropy = torch.special.entr(exact).sum(1).mean()
    loss = torch.nn.functional.cross_entropy(logits, exact)
    return {
        "top1": hits[:, 0].mean().item(),
        "top5": hits.sum(1).mean().item(),
        "optimal_top1": exact.max(1).values.mean().item(),
        "optimal_top5": exact.topk(top).values.sum(1).mean().item(),
        "loss": loss.item(),
        "optimal_loss": entropy.item(),
        "kl_to_optimal": (loss - entropy).item(),
    }


class ToyTransformer(lightning.LightningModule):
    """The beliefs of `components` are probed as it trains. `after_step` is told each step."""

    def __init__(
        self,
        architecture: dict[str, Any],
        components: dict[str, Hmm],
        exact_targets: bool,
        learning_rate: float,
        warmup_steps: int,
        decay: bool,
        after_step: Callable[[TransformerBridge, int], None],
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["components", "after_step"])
        self.bridge = build_bridge(architecture)
        self.sites = [f"blocks.{i}.hook_resid_post" for i in range(architecture["n_layers"])]
        self.components, self.exact_targets, self.after_step = components, exact_targets, after_step
        self.learning_rate, self.warmup_steps, self.decay = learning_rate, warmup_steps, decay
        self.kl = KLDivergence(sync_on_compute=False)

    def training_step(self, batch: Batch) -> torch.Tensor:
        target = batch["exact" if self.exact_targets else "next"].flatten(0, 1)
        loss = torch.nn.functional.cross_entropy(self.bridge(batch["tokens"]).flatten(0, 1), target)
        self.log("transformer/loss", loss)
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        self.after_step(self.bridge, self.global_step)

    def validation_step(self, batch: Batch) -> None:
        logits, cache = self.bridge.run_with_cache(batch["tokens"], names_filter=self.sites)
        self.kl.reset()
        exact = batch["exact"].flatten(0, 1).clamp_min(1e-30)
        self.kl.update(exact, logits.flatten(0, 1).float().softmax(1))
        scores = {
            "transformer/kl_to_optimal": self.kl.compute().item(),
            "transformer/top1": prediction_scores(logits, batch["exact"])["top1"],
        }
        truth = {name: _rows(batch[f"belief/{name}"]) for name in self.components}
        for site in self.sites:
            read = _read_beliefs(_rows(cache[site]), truth)
            fits = [r2(truth[name][-len(b) :], b) for name, b in read.items()]
            scores[f"belief_r2/{site}"] = float(np.mean(fits))
        if self.logger is not None and self.trainer.is_global_zero:
            self.logger.log_metrics(scores, self.global_step)
            writer = self.logger.experiment  # type: ignore[attr-defined]
            writer.add_figure("belief_geometry", self._draw(truth, read), self.global_step)

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.AdamW(self.parameters(), lr=self.learning_rate, fused=True)
        steps = self.trainer.max_steps if self.decay else None
        return warmup_cosine(optimizer, self.warmup_steps, steps)

    def _draw(self, truth: dict[str, np.ndarray], read: dict[str, np.ndarray]) -> Figure:
        figure = Figure(figsize=(2.2 * len(truth), 4.4), layout="constrained")
        axes = figure.subplots(2, len(truth), squeeze=False)
        for column, (name, hmm) in enumerate(self.components.items()):
            true, found = planes(hmm, truth[name][-len(read[name]) :], read[name])
            colours = np.c_[(true + 1) / 2, (1 - true.mean(1)) / 2].clip(0, 1)
            views = {name: true, "read from the last block": found}
            for axis, (title, points) in zip(axes[:, column], views.items(), strict=True):
                axis.scatter(*points.T, c=colours, s=1)
                axis.set_title(title, fontsize=9)
                axis.set(aspect="equal", xticks=[], yticks=[])
        return figure


def _rows(values: torch.Tensor) -> np.ndarray:
    return values.flatten(0, 1).float().cpu().numpy()


def _read_beliefs(residuals: np.ndarray, truth: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Beliefs of the second half of the rows, from a linear map fitted on the first."""
    half = len(residuals) // 2
    return {
        name: least_squares(residuals[:half], beliefs[:half])(residuals[half:])
        for name, beliefs in truth.items()
    }
