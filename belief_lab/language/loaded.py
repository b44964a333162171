"""One pass through a loaded network: its hooks, its edits and its logits."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.language.edits import Edit
from belief_lab.language.hooks import evaluating, replaced
from belief_lab.language.sites import Site
from belief_lab.language.tokens import check_embedded
from belief_lab.language.weights import listed

if TYPE_CHECKING:
    from torch import Tensor

FINAL = "unembed.hook_in"
"""The hook after the final norm."""
Hooks = Sequence[Site | str]
T = TypeVar("T")
VOCABULARY_BLOCK = 16_384
BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}


class _Reached(Exception):
    """Ends a forward pass at the last hook that is wanted."""


@dataclass(frozen=True)
class LoadedModel:
    """The single passes on which `Model` and the trials of its wiring are built.

    Tokens are (batch, position), padded on the right with any valid token: no real position
    attends to the padding. Activations come back in float32 on the model's device.
    """

    bridge: Any
    tokenizer: Any
    missing: tuple[str, ...] = ()
    """Weights of the output layer that the files lack. The stream can be read, but no logits."""
    borrowed: Any = None
    """The user's own bridge, or the Hugging Face model whose weights `bridge` shares."""
    borrowed_blocks: tuple[Any, ...] = ()
    """The blocks of that Hugging Face model."""
    _trials: dict[tuple, Any] = field(default_factory=dict, init=False)
    _edits: dict[Callable[..., Any], Site | str] = field(default_factory=dict, init=False)

    @property
    def given(self) -> Any:
        """The model for a user to run: their own, or else the bridge."""
        return self.bridge if self.borrowed is None else self.borrowed

    @property
    def width(self) -> int:
        return int(self.bridge.cfg.d_model)

    @property
    def vocabulary(self) -> int:
        return int(self.bridge.unembed.W_U.shape[1])

    @property
    def layers(self) -> int:
        return int(self.bridge.cfg.n_layers)

    @property
    def context(self) -> int:
        return int(self.bridge.cfg.n_ctx)

    @property
    def device(self) -> str:
        return str(self.bridge.cfg.device or "cpu")

    @property
    def is_float32(self) -> bool:
        return self.bridge.unembed.W_U.element_size() == 4

    @property
    def rescaled_after(self) -> int | None:
        """Past this length, a model with LongRoPE reads every position of a text differently."""
        if self.tokenizer is None:
            return None
        config = self.bridge.original_model.config.get_text_config()
        rope = getattr(config, "rope_parameters", None) or {}
        for each in (rope, *rope.values()):  # each kind of layer may have its own
            if isinstance(each, dict) and {"long_factor", "long_mscale"} & each.keys():
                return int(each["original_max_position_embeddings"])
        return None

    def batches(self, lengths: np.ndarray, size: int | None = None) -> Iterator[np.ndarray]:
        """The numbers of texts to read together, such that padding changes none of them."""
        tokens = BATCH_TOKENS.get(self.device.partition(":")[0], BATCH_TOKENS["cpu"])
        is_long = lengths > (self.rescaled_after or np.inf)
        for kind in (is_long, ~is_long):
            yield from _batches(np.where(kind, lengths, 0), size, tokens)

    def read(self, tokens: Tensor | np.ndarray, hooks: Hooks, **inputs: Any) -> list[Tensor]:
        """Activations at each hook, from one pass that stops once it has them all."""
        import torch

        from belief_lab.language.products import fast_products

        found: dict[str, Tensor] = {}
        sites = [str(hook) for hook in hooks]

        def keeper(site: str) -> Callable[..., None]:
            def keep(activations: Tensor, hook: Any) -> None:
                require(
                    activations.shape[:-1] == tokens.shape or not as_site(site),
                    f"This model has no single residual stream: {site} has the shape"
                    f" {tuple(activations.shape)} for {tuple(tokens.shape)} tokens.",
                )
                found[site] = activations.to(self.device, torch.float32, copy=True)
                if len(found) == len(set(sites)):
                    raise _Reached

            return keep

        check_embedded(self.tokenizer, int(tokens.max()), self.bridge.cfg.d_vocab)
        tokens = torch.as_tensor(tokens).to(self.device, torch.long)
        require(
            tokens.shape[1] <= self.context,
            f"The model reads {self.context} tokens at most, not {tokens.shape[1]}; use fewer.",
        )
        inputs = inputs or {"use_cache": False}
        with (
            torch.no_grad(),
            evaluating(self.bridge) if self.borrowed is self.bridge else nullcontext(),
            fast_products(),
            suppress(_Reached),
            self._hooked({site: keeper(site) for site in sites}),
        ):
            self.bridge(tokens, return_type=None, **inputs)
        missing = [site for site in sites if site not in found]
        require(not missing, f"This model never reaches {', '.join(missing)}; name another site.")
        return [found[site] for site in sites]

    @contextmanager
    def editing(self, site: Site | str, edit: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Within this, every pass goes on from `edit(activations)`, which sees float32."""

        def swap(activations: Tensor, hook: Any) -> Tensor:
            if swap not in self._edits:
                return activations
            edited = edit(activations.float().to(self.device))
            return replaced(as_site(site), activations, edited)

        with self._hooked({str(site): swap}):
            self._edits[swap] = site
            try:
                yield
            finally:
                del self._edits[swap]

    def adding(
        self, edit: Edit | None, positions: slice = slice(None)
    ) -> AbstractContextManager[None]:
        """Within this, a pass over those of the edit's positions is edited."""
        import torch

        if edit is None:
            return nullcontext()
        shifts = torch.from_numpy(edit.shifts(positions))
        return self.editing(edit.site, lambda stream: stream + shifts.to(stream))

    def logits(
        self, hidden: Tensor | np.ndarray, columns: Tensor | np.ndarray | None = None
    ) -> Tensor:
        """Soft-capped float32 logits of (rows, width): (rows, vocabulary) or (rows, columns)."""
        import torch

        from belief_lab.language.products import fast_products

        require(
            not self.missing,
            f"This model predicts no tokens: the files lack its output layer"
            f" ({listed(self.missing)}), as a classifier's do. Name a causal language model.",
        )
        weight = self.bridge.unembed.W_U.T.detach()
        bias = self.bridge.unembed.b_U.detach()
        if columns is not None:
            columns = torch.as_tensor(columns).to(weight.device, torch.long)
            if columns.numel():
                check_embedded(self.tokenizer, int(columns.max()), len(weight))
            weight, bias = weight[columns], bias[columns]
        hidden = torch.as_tensor(hidden).to(weight.device, torch.float32)
        block = len(weight) if weight.dtype == torch.float32 else VOCABULARY_BLOCK
        with fast_products():
            parts = [
                torch.nn.functional.linear(hidden, w.float(), b.float())
                for w, b in zip(weight.split(block), bias.split(block), strict=True)
            ]
        logits = parts[0] if len(parts) == 1 else torch.cat(parts, dim=-1)
        return self.bridge.adapter.apply_output_logits_transform(logits).to(self.device)

    def next_token(
        self, hidden: Tensor | np.ndarray, columns: np.ndarray | None = None
    ) -> np.ndarray:
        """Probabilities (rows, tokens) of the tokenizer's tokens, or renormalised over some."""
        known = None if self.tokenizer is None else len(self.tokenizer)
        return finite(self.logits(hidden, columns))[:, :known].softmax(1).cpu().numpy()

    def check(self, hook: Site | str) -> None:
        """Refuse a site that this model lacks, with the cause."""
        site = as_site(hook)
        require(
            not site or site.block < self.layers,
            f"The model has no hook {hook}; its blocks run from 0 to {self.layers - 1}.",
        )
        require(
            self.bridge.get_hook_point(str(hook)) is not None,
            f"TransformerLens gives this architecture no hook {hook}; name another site or model.",
        )

    def tried(self, trial: Callable[..., T], *arguments: Any) -> T:
        """The outcome of a trial of the wiring, run once and without the caller's edits."""
        if (key := (trial, *arguments)) not in self._trials:
            edits = dict(self._edits)
            self._edits.clear()
            self._trials[key] = None  # a trial may read a site whose check is this very trial
            try:
                outcome = trial(self, *arguments)
            finally:
                del self._trials[key]
                self._edits.update(edits)
            self._trials[key] = outcome
        return self._trials[key]

    @contextmanager
    def _hooked(self, hooks: dict[str, Callable[..., Any]]) -> Iterator[None]:
        for site in hooks:
            self.check(site)
        with self.bridge.hooks(fwd_hooks=list(hooks.items())):
            yield


def finite(logits: Tensor) -> Tensor:
    require(
        logits.isfinite().all(),
        "The model gave NaN or overflowed. Check its weights, or try --trainer.precision 32-true.",
    )
    return logits


def as_site(hook: Site | str) -> Site | None:
    """None for a hook outside the residual stream."""
    with suppress(UserError):
        return Site.parse(str(hook))
    return None


def _batches(lengths: np.ndarray, size: int | None, tokens: int) -> Iterator[np.ndarray]:
    """The chunks that are not empty, with those of like length together."""
    order = np.argsort(lengths if size else -lengths, kind="stable")
    waiting = order[lengths[order] > 0]
    while len(waiting):
        batch, waiting = np.split(waiting, [size or max(1, tokens // lengths[waiting[0]])])
        yield batch
