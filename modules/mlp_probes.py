"""The MLP probes of many splits as one module, each trained as it would be alone."""

from collections.abc import Sequence
from itertools import pairwise
from math import ceil
from typing import Any

import lightning
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torchmetrics import MeanMetric

from belief_lab.datamodules.probe_rows import ProbeTask
from belief_lab.language.products import onednn_is_faster, onednn_linear
from belief_lab.stats.erasure import Erasure

WEIGHT_DECAY = 1e-6
"""About scikit-learn's L2 penalty of 1e-4 over a batch of 200."""
SCORE_SPREAD = 3.0
"""Scores are rescaled to this standard deviation, about that of the paper's −5 to 5."""
MIN_GAIN = 1e-3
"""A smaller fall of the stopping loss does not renew a network's patience."""
MIN_PATIENCE_STEPS = 15
"""An epoch of a small file is one step, and a few of those say nothing about progress."""


class MlpProbeBank(lightning.LightningModule):
    """ReLU networks under Adam: squared error on the rescaled score, or cross-entropy.

    Each network has parameters of its own, so one that has stopped gets no gradient and costs
    nothing. It keeps the weights that did best on its stopping rows. `n_tiers` is 0 for
    regression.
    """

    best_loss: Tensor
    stale: Tensor
    targets: Tensor

    def __init__(
        self,
        tasks: Sequence[ProbeTask],
        *,
        n_tiers: int,
        hidden: list[int],
        learning_rate: float,
        patience: int,
        steps_per_epoch: int,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore=["tasks"])
        self.tasks, self.n_tiers, self.learning_rate = tasks, n_tiers, learning_rate
        self.patience = max(patience, ceil(MIN_PATIENCE_STEPS / steps_per_epoch))
        self.steps_per_epoch = steps_per_epoch
        self.sizes = [*hidden, n_tiers or 1]
        self.networks = nn.ModuleList(_Network(task, self.sizes) for task in tasks)
        fitted = [task.targets[task.fit] for task in tasks]
        self.scales = [
            (0, 1) if n_tiers else (y.mean(), y.std() / SCORE_SPREAD or 1) for y in fitted
        ]
        targets = [
            (t.targets - mean) / sd for t, (mean, sd) in zip(tasks, self.scales, strict=True)
        ]
        self.register_buffer("targets", torch.tensor(np.array(targets)).float(), persistent=False)
        self.register_buffer("best_loss", torch.full((len(tasks),), torch.inf))
        self.register_buffer("stale", torch.zeros(len(tasks), dtype=torch.long))
        self.training_loss = MeanMetric()

    def forward(self, members: list[int], rows: np.ndarray) -> Tensor:
        """Outputs (members, rows, outputs) of some networks, each on its own of (members, rows)."""
        networks: list[Any] = [self.networks[n] for n in members]
        values = torch.stack(
            [net.first_layer(own) for net, own in zip(networks, rows, strict=True)]
        )
        shapes = _later_shapes(self.sizes)
        later = torch.stack([net.later for net in networks]).split([a * b for a, b in shapes], 1)
        bias, *layers = (part.unflatten(1, s) for part, s in zip(later, shapes, strict=True))
        values = values + bias
        for weight, bias in zip(layers[::2], layers[1::2], strict=True):
            values = torch.baddbmm(bias, values.relu_(), weight)
        return values

    def losses(self, members: list[int], rows: Sequence[np.ndarray]) -> Tensor:
        """Each network's mean loss on its rows: (members,)."""
        own = [torch.from_numpy(rows[n]) for n in members]
        index = pad_sequence(own, batch_first=True, padding_value=-1)
        outputs, index = self(members, index.clamp(min=0).numpy()), index.to(self.device)
        targets, real = self.targets[members].gather(1, index.clamp(min=0)), index >= 0
        if self.n_tiers:
            each = functional.cross_entropy(outputs.mT, targets.long(), reduction="none")
        else:
            each = (outputs[:, :, 0] - targets).square()
        return (each * real).sum(1) / real.sum(1).clamp(min=1)

    def training_step(self, rows: list[np.ndarray]) -> Tensor:
        losses = self.losses(self._active(), rows)
        self.training_loss.update(losses.detach())
        return losses.sum()

    def on_train_batch_start(self, *_: Any) -> int | None:
        """Check between epochs, after any checkpoint, so that a resumed fit checks once too."""
        if self.global_step and self.global_step % self.steps_per_epoch == 0:
            self._keep_best()
        return None if self._active() else -1

    def on_train_end(self) -> None:
        if self._active():
            self._keep_best()

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(
            self.parameters(), lr=self.learning_rate, weight_decay=WEIGHT_DECAY, fused=True
        )

    @torch.no_grad()
    def test_predictions(self) -> list[np.ndarray]:
        """Each network's scores or tiers for its test rows, from its best weights."""
        rows, predictions = [task.test for task in self.tasks], []
        for n, (mean, sd) in enumerate(self.scales):
            network: Any = self.networks[n]
            network.first.copy_(network.best_first)
            network.later.copy_(network.best_later)
            outputs = self([n], rows[n][None])[0].cpu().double().numpy()
            predictions.append(outputs.argmax(1) if self.n_tiers else outputs[:, 0] * sd + mean)
        return predictions

    def _active(self) -> list[int]:
        return (self.stale < self.patience).nonzero()[:, 0].tolist()

    @torch.no_grad()
    def _keep_best(self) -> None:
        members = self._active()
        losses = self.losses(members, [task.stop for task in self.tasks])
        for n, loss, best in zip(
            members, losses.tolist(), self.best_loss[members].tolist(), strict=True
        ):
            self.stale[n] = 0 if loss < best - MIN_GAIN else self.stale[n] + 1
            if loss < best:
                network: Any = self.networks[n]
                network.best_first.copy_(network.first)
                network.best_later.copy_(network.later)
                self.best_loss[n] = loss
        scores = {"mlp/stopping_loss": self.best_loss.mean().item(), "mlp/training": len(members)}
        if self.training_loss.update_called:
            scores["mlp/loss"] = self.training_loss.compute().item()
            self.training_loss.reset()
        if self.logger is not None:
            self.logger.log_metrics(scores, self.global_step)


class _Network(nn.Module):
    """One probe's weights, and its first layer, which sees the rows after any erasure.

    Dense rows are centred and brought to length 1 on average. A language model's vectors differ
    by a small part of their length, and a network would stop before it had found that part.

    Erasing would make sparse rows dense, so for those it is applied after the product:
    (x − loading · write) W = xW − loading · (write W), where loading = (x − mean)·read.
    """

    dense: Tensor
    write: Tensor
    loadings: Tensor

    def __init__(self, task: ProbeTask, sizes: list[int]) -> None:
        super().__init__()
        rng, width = np.random.default_rng(task.seed), task.x.shape[1]
        self.sparse, self.erases = None, task.erasure is not None
        if isinstance(task.x, np.ndarray):
            self.register_buffer("dense", _prepared_rows(task), persistent=False)
        else:
            self.sparse = task.x.astype(np.float32, copy=False)
            if task.erasure:
                write, loadings = _erased_part(task, task.erasure)
                self.register_buffer("write", write, persistent=False)
                self.register_buffer("loadings", loadings, persistent=False)

        def glorot(inputs: int, outputs: int) -> np.ndarray:
            return rng.uniform(-1, 1, (inputs + 1, outputs)) * np.sqrt(6 / (inputs + outputs))

        first, *others = (glorot(*pair) for pair in pairwise([width, *sizes]))  # bias last
        if sizes[-1] > 1:  # a classifier starts from the tiers' shares
            others[-1][-1] = _log_prior(task.targets[task.fit], sizes[-1])
        later = np.concatenate([first[-1], *(layer.ravel() for layer in others)])
        weights = first[:-1].T if self.sparse is None else first[:-1]
        self.first = nn.Parameter(torch.tensor(weights).float().contiguous())
        """(outputs, width) for dense rows and the reverse for sparse ones, as each is fastest."""
        self.later = nn.Parameter(torch.tensor(later).float())
        self.register_buffer("best_first", self.first.detach().clone())
        self.register_buffer("best_later", self.later.detach().clone())

    def first_layer(self, rows: np.ndarray) -> Tensor:
        if self.sparse is None:
            dense = self.dense.index_select(0, torch.from_numpy(rows).to(self.first.device))
            if dense.is_cpu and onednn_is_faster():
                return _FastLinear.apply(dense, self.first)
            return functional.linear(dense, self.first)
        x = self.sparse[rows]
        indices, offsets, values = (
            torch.from_numpy(part).to(self.first.device) for part in (x.indices, x.indptr, x.data)
        )
        product = functional.embedding_bag(
            indices, self.first, offsets[:-1], mode="sum", per_sample_weights=values
        )
        if self.erases:
            return product - torch.outer(self.loadings[rows], self.write @ self.first)
        return product


class _FastLinear(torch.autograd.Function):
    """rows @ weight.T, with it and the weight's gradient from oneDNN."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(rows)
        return onednn_linear(rows, weight)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        [rows] = context.saved_tensors
        return None, onednn_linear(gradient.T, rows.T)


def _erased_part(task: ProbeTask, erasure: Erasure) -> tuple[Tensor, Tensor]:
    """The direction (width,) that is removed, and how much of it each row loses (rows,)."""
    along = task.x @ erasure.read
    return torch.tensor(erasure.write).float(), torch.tensor(along - along[task.fit].mean()).float()


def _prepared_rows(task: ProbeTask) -> Tensor:
    """Dense rows, centred, erased and scaled once for all steps."""
    x = np.asarray(task.x, np.float32)
    rows = torch.from_numpy(x - x[task.fit].mean(axis=0, dtype=float).astype(np.float32))
    spread = float(rows[task.fit].square().sum(1).mean().sqrt()) or 1.0
    if task.erasure:
        write, loadings = _erased_part(task, task.erasure)
        rows.addr_(loadings, write, alpha=-1)
    return rows.div_(spread)


def _log_prior(tier: np.ndarray, n_tiers: int) -> np.ndarray:
    return np.log((np.bincount(tier, minlength=n_tiers) + 1) / (len(tier) + n_tiers))


def _later_shapes(sizes: list[int]) -> list[tuple[int, int]]:
    """The first layer's bias, then each other layer's weight and bias."""
    return [(1, sizes[0]), *(s for a, b in pairwise(sizes) for s in ((a, b), (1, b)))]
