"""How much a model's predictions depend on each entry of its stream, from one backward pass."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor

from belief_lab.language.hooks import evaluating
from belief_lab.language.loaded import FINAL
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site

BATCH_TOKENS, LOGIT_ROWS, SIGN_PATTERNS = 512, 128, 2**20


def fisher_gradients(
    model: Model,
    chunks: np.ndarray,
    lengths: np.ndarray,
    sites: Sequence[Site],
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, list[Tensor]]]:
    """Each step gives some chunks' numbers, and g (chunks, positions, width) at each site.

    g is the gradient of a random function of the logits whose covariance is their Fisher
    information. So for a small edit d of a site, E[(Σ g·d)²] / 2 is the KL divergence that it
    causes, summed over the chunk. The true next tokens, and their noise, play no part.
    """
    drawn = rng.choice(np.array([-1, 1], np.float32), SIGN_PATTERNS + model.vocabulary)
    signs = torch.from_numpy(drawn).to(model.device).unfold(0, model.vocabulary, 1)
    for batch in model.batches(lengths, max(1, BATCH_TOKENS // chunks.shape[1])):
        tokens = chunks[batch, : lengths[batch].max()]
        is_real = torch.from_numpy(np.arange(tokens.shape[1]) < lengths[batch, None])
        with torch.inference_mode(False), torch.enable_grad():
            pushes, hidden = _traced(model, tokens, sites)
            rows = hidden[is_real.to(hidden.device)]
            noise = [_noise(model, own, signs, rng) for own in rows.detach().split(LOGIT_ROWS)]
            gradients = torch.autograd.grad(rows, pushes, torch.cat(noise).to(rows))
        yield batch, list(gradients)


def _traced(model: Model, tokens: np.ndarray, sites: Sequence[Site]) -> tuple[list[Tensor], Tensor]:
    """A push of zero at each site, and the last hidden state as a function of those."""
    shape, found = (*tokens.shape, model.width), []
    pushes = [torch.zeros(shape, device=model.device, requires_grad=True) for _ in sites]

    def keep(hidden: Tensor, hook: object) -> Tensor:
        found.append(hidden)
        return hidden[:, :1]  # the model's own logits are not needed

    with ExitStack() as stack:
        for site, push in zip(sites, pushes, strict=True):
            stack.enter_context(model.editing(site, push.add))
        stack.enter_context(model.bridge.hooks(fwd_hooks=[(FINAL, keep)]))
        stack.enter_context(evaluating(model.bridge))
        ids = torch.as_tensor(tokens).to(model.device, torch.long)
        model.bridge(ids, return_type=None, use_cache=False)
    return pushes, found[0]


def _noise(model: Model, hidden: Tensor, signs: Tensor, rng: np.random.Generator) -> Tensor:
    """For each row, √p ε − p (√p · ε) for random signs ε, carried back to the hidden state."""
    hidden = hidden.float().requires_grad_()
    logits = model.logits(hidden)
    with torch.no_grad():
        probabilities = logits.softmax(1)
        pattern = torch.from_numpy(rng.integers(len(signs), size=len(hidden))).to(signs.device)
        noise = probabilities.sqrt() * signs[pattern]
        noise -= probabilities * noise.sum(1, keepdim=True)
    return torch.autograd.grad(logits, hidden, noise)[0]
