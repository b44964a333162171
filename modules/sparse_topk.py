"""sae-lens's TopK SAE, with a training step that touches only the active latents.

The loss and its gradients are sae-lens's. Of its six dense matrix products a step, one is left.
"""

from typing import Any

import torch
from sae_lens import TopKTrainingSAE
from sae_lens.saes.sae import TrainStepInput
from torch import Tensor
from torch.nn.functional import embedding_bag

from belief_lab.language.products import fast_products


def _sum_by_latent(indices: Tensor, weights: Tensor, rows: Tensor, latents: int) -> Tensor:
    """Sᵀ @ rows, (latents, width), where S is (batch, latents) with `weights` at `indices`."""
    ordered, order = indices.flatten().sort(stable=True)
    offsets = torch.searchsorted(ordered, torch.arange(latents, device=indices.device))
    chosen = weights.flatten()[order]
    return embedding_bag(
        order // indices.shape[1], rows, offsets, mode="sum", per_sample_weights=chosen
    )


class _Encode(torch.autograd.Function):
    """The k largest of ((x − b_dec) @ W_enc + b_enc) · norms, before that last factor."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, w_enc: Tensor, b_enc: Tensor, b_dec: Tensor, norms: Tensor, k: int
    ) -> tuple[Tensor, Tensor]:
        centred = x - b_dec
        with fast_products():
            hidden = torch.addmm(b_enc, centred, w_enc)
        indices = (hidden * norms).topk(k, sorted=False).indices
        ctx.save_for_backward(centred, w_enc, indices)
        return hidden.gather(1, indices), indices

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        centred, w_enc, indices = ctx.saved_tensors
        latents, gradient = w_enc.shape[1], gradients[0]
        to_bias = gradient.new_zeros(latents).index_add_(0, indices.flatten(), gradient.flatten())
        to_weights = _sum_by_latent(indices, gradient, centred, latents).T.contiguous()
        return None, to_weights, to_bias, -(w_enc @ to_bias), None, None


class SparseTopK(TopKTrainingSAE):
    def sparse_step(self, step: TrainStepInput) -> tuple[dict[str, Tensor], Tensor]:
        """The losses of `training_forward_pass`, and which latents fired.

        sae-lens multiplies a latent by its decoder row's norm and divides the row by it, so
        the norms decide which latents are active and cancel everywhere else.
        """
        x, norms = step.sae_in, self.W_dec.detach().norm(dim=1)
        hidden, indices = _Encode.apply(x, self.W_enc, self.b_enc, self.b_dec, norms, self.cfg.k)
        output = embedding_bag(indices, self.W_dec, mode="sum", per_sample_weights=hidden.relu())
        error = x - output - self.b_dec
        fired = torch.zeros_like(norms, dtype=torch.bool)
        fired[indices[hidden > 0]] = True
        losses = {
            "mse_loss": error.square().sum(1).mean(),
            "auxiliary_reconstruction_loss": self._revive(step, error.detach(), norms),
        }
        return losses, fired

    def _revive(self, step: TrainStepInput, error: Tensor, norms: Tensor) -> Tensor:
        """Dead latents learn to reconstruct what the others miss."""
        if step.dead_neuron_mask is None or not len(dead := step.dead_neuron_mask.nonzero()[:, 0]):
            return error.new_zeros(())
        most = error.shape[1] // 2
        hidden = (step.sae_in - self.b_dec) @ self.W_enc[:, dead] + self.b_enc[dead]
        if len(dead) > most:
            chosen = (hidden * norms[dead]).topk(most, sorted=False).indices
            hidden = torch.zeros_like(hidden).scatter(1, chosen, hidden.gather(1, chosen))
        loss = (hidden @ self.W_dec[dead] - error).square().sum(1).mean()
        return self.cfg.aux_loss_coefficient * min(len(dead) / most, 1.0) * loss
