"""Many AANets trained as one batched module, each as it would train alone."""

from collections.abc import Sequence
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor, nn
from torchmetrics import MeanMetric

from belief_lab.datamodules.clouds import stack_padded
from belief_lab.modules.schedules import warmup_cosine
from belief_lab.stats.archetypes import Layer, Network, to_weights
from belief_lab.stats.simplex import regular_simplex

CHECK_EVERY = 50
PULL = 0.05


class AanetBank(lightning.LightningModule):
    """Loss = MSE + simplex_weight · mean (Σ max(0, −b))² + extrema_weight · extrema.

    The extrema term is MSE(b(anchors), I) + PULL · MSE(decoded vertices, anchors). Few rows lie
    in a corner, so without its second part the decoder falls short of them.

    Networks are padded with zeros to one shape. Padded weights get no gradient, so they stay
    zero. Losses are summed, Adam is elementwise, and clipping and stopping are by network, so no
    network affects another.

    anchors: for each network, (k, width). held_out: (networks, rows, width), for stopping.
    """

    to_weights: Tensor
    centre: Tensor
    anchors: Tensor
    corners: Tensor
    anchor_weights: Tensor
    held_out: Tensor
    best: Tensor
    best_losses: Tensor
    stale: Tensor

    def __init__(
        self,
        networks: Sequence[Network],
        anchors: Sequence[np.ndarray],
        held_out: Tensor,
        *,
        learning_rate: float,
        noise: float,
        simplex_weight: float,
        extrema_weight: float,
        extrema_decay: bool,
        patience: int,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["networks", "anchors", "held_out"])
        self.learning_rate, self.noise, self.patience = learning_rate, noise, patience
        self.simplex_weight, self.extrema_weight = simplex_weight, extrema_weight
        self.extrema_decay = extrema_decay
        self.initial = networks
        by_depth = zip(*(net.encoder + net.decoder for net in networks), strict=True)
        self.layers = nn.ParameterList(
            stack_padded([np.atleast_2d(layer[part]) for layer in layers])
            for layers in by_depth
            for part in (0, 1)
        )
        fixed = {
            "to_weights": stack_padded([to_weights(net.k) for net in networks]),
            "centre": stack_padded([np.full((net.k, 1), 1 / net.k) for net in networks]),
            "anchors": stack_padded(anchors),
            "corners": stack_padded([regular_simplex(net.k) for net in networks]),
            "anchor_weights": stack_padded([np.eye(net.k) for net in networks]),
            "held_out": held_out,
        }
        for name, values in fixed.items():
            self.register_buffer(name, values, persistent=False)
        self.register_buffer("best", self._flat())
        self.register_buffer("best_losses", torch.full((len(networks), 3), torch.inf))
        self.register_buffer("stale", torch.zeros(len(networks), dtype=torch.long))
        self.mean_loss = MeanMetric()

    def losses(self, points: Tensor, noise: Tensor | None = None) -> Tensor:
        """Reconstruction, simplex and extrema terms: (networks, 3)."""
        rows, half = points.shape[1], len(self.layers) // 2
        parameters = list(self.layers)
        inputs = torch.cat([points.mT, self.anchors.mT], 2)
        codes = _forward(parameters[:half], inputs)
        weights = torch.baddbmm(self.centre, self.to_weights.mT, codes)
        used, z = self.centre > 0, codes[:, :, :rows]
        if noise is not None:
            z = z + noise.T * used[:, 1:]
        error = _forward(parameters[half:], torch.cat([z, self.corners.mT], 2)) - inputs
        errors, at_anchors = (error * error).sum(1).split([rows, used.shape[1]], 1)
        weights, tips = weights.split([rows, used.shape[1]], 2)
        missed, k = (tips - self.anchor_weights) * used.mT, used.sum((1, 2))
        terms = [
            errors.mean(1),
            (-weights).relu().sum(1).square().mean(1),
            missed.square().sum((1, 2)) / k**2 + PULL * (at_anchors * used[:, :, 0]).sum(1) / k,
        ]
        return torch.stack(terms, 1)

    def total(self, losses: Tensor, step: int) -> Tensor:
        extrema = self.extrema_weight / (step + 1 if self.extrema_decay else 1)
        return losses @ losses.new_tensor([1, self.simplex_weight, extrema])

    def training_step(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        if self.global_step and self.global_step % CHECK_EVERY == 0:
            self._keep_best()
            self.trainer.should_stop = bool((self.stale >= self.patience).all())
        points, noise = batch
        return self.total(self.losses(points, self.noise * noise), self.global_step).sum()

    def configure_gradient_clipping(self, *_: Any, **__: Any) -> None:
        gradients = [parameter.grad for parameter in self.layers]
        norms = torch.stack([g.flatten(1).norm(dim=1) for g in gradients]).norm(dim=0)
        shrink = (1 / (norms + 1e-6)).clamp(max=1)[:, None, None]
        for gradient in gradients:
            gradient.mul_(shrink)

    def on_train_end(self) -> None:
        self._keep_best()

    def configure_optimizers(self) -> Any:
        optimizer = torch.optim.Adam(self.parameters(), lr=self.learning_rate, fused=True)
        return warmup_cosine(optimizer, 0, self.trainer.max_steps)

    def fitted(self) -> list[Network]:
        """Each network at its best check, without its padding."""
        parts = self.best.cpu().split([p[0].numel() for p in self.layers], 1)
        padded = [part.reshape(p.shape).numpy() for part, p in zip(parts, self.layers, strict=True)]
        networks = []
        for n, net in enumerate(self.initial):
            layers: list[Layer] = [
                (padded[2 * i][n, : len(w), : len(b)], padded[2 * i + 1][n, 0, : len(b)])
                for i, (w, b) in enumerate(net.encoder + net.decoder)
            ]
            networks.append(Network(layers[: len(net.encoder)], layers[len(net.encoder) :]))
        return networks

    def _flat(self) -> Tensor:
        return torch.cat([parameter.detach().flatten(1) for parameter in self.layers], 1)

    @torch.no_grad()
    def _keep_best(self) -> None:
        """A network that has not improved for `patience` checks keeps its best weights for good."""
        losses, last = self.losses(self.held_out), self.trainer.max_steps
        improved = self.total(losses, last) < self.total(self.best_losses, last).nan_to_num(np.inf)
        improved &= self.stale < self.patience
        self.best[improved] = self._flat()[improved]
        self.best_losses[improved] = losses[improved]
        self.stale = torch.where(improved, 0, self.stale + 1)
        scores = {}
        for name, values in zip(("reconstruction", "simplex", "extrema"), losses.T, strict=True):
            self.mean_loss.reset()
            self.mean_loss.update(values)
            scores[f"aanet/{name}"] = self.mean_loss.compute().item()
        if self.logger is not None:
            self.logger.log_metrics(scores, self.global_step)


def _forward(parameters: list[Tensor], values: Tensor) -> Tensor:
    """values: (networks, width, rows). Layers are narrow, so rows last is the faster layout."""
    for depth in range(0, len(parameters), 2):
        values = torch.bmm(parameters[depth].mT, values).add_(parameters[depth + 1].mT)
        if depth + 2 < len(parameters):
            values = values.relu_()
    return values
