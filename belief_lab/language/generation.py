"""Continue prompts in batches with the KV cache, greedily or by sampling, and steer on the way."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from belief_lab.errors import require
from belief_lab.language.cursor import Cursor
from belief_lab.language.edits import Edit
from belief_lab.language.reader import Model

Choose = Callable[[torch.Tensor], torch.Tensor]
"""From logits (batch, vocabulary) to the next tokens (batch,)."""


def greedy(logits: torch.Tensor) -> torch.Tensor:
    return logits.argmax(1)


def sampler(rng: np.random.Generator, banned: Sequence[int]) -> Choose:
    """Draw from the model's own distribution, less the banned tokens."""

    def choose(logits: torch.Tensor) -> torch.Tensor:
        logits[:, list(banned)] = -torch.inf
        cumulative = logits.softmax(1).cumsum(1)
        draws = torch.from_numpy(1 - rng.random((len(logits), 1))).to(cumulative)
        return torch.searchsorted(cumulative, draws * cumulative[:, -1:])[:, 0]

    return choose


def generate(
    model: Model,
    prompts: Sequence[np.ndarray],
    tokens: int,
    *,
    of: np.ndarray | None = None,
    edit: Edit | None = None,
    choose: Choose = greedy,
    batch_size: int = 64,
) -> np.ndarray:
    """New tokens, (continuations, tokens). Continuation i follows `prompts[of[i]]`.

    A prompt is read once, however many continuations share it. An edit's positions count
    from the prompt's last token.
    """
    of = np.arange(len(prompts)) if of is None else of
    longest = max((len(prompts[i]) for i in of.tolist()), default=0)
    require(
        longest + tokens - 1 <= model.context,
        f"A prompt of {longest} tokens and {tokens} new ones exceed the {model.context} that the"
        " model reads. Lower steering.tokens or data.context.",
    )
    written = np.empty((len(of), tokens), np.int64)
    used = sorted(set(of.tolist()), key=lambda i: (len(prompts[i]), i))
    per_group = max(1, batch_size * len(used) // max(1, len(of)), batch_size // 8)
    for first in range(0, len(used), per_group):
        group = used[first : first + per_group]
        shared = Cursor.before_last(model, [prompts[i] for i in group])
        rows = np.flatnonzero(np.isin(of, group))
        for batch in np.array_split(rows, -(-len(rows) // batch_size)):
            cursor = shared.branch(np.array([group.index(i) for i in of[batch]]))
            last = np.array([prompts[i][-1] for i in of[batch]])
            written[batch] = _write(cursor, last, tokens, choose, edit and edit[batch])
    return written


def _write(
    cursor: Cursor, last: np.ndarray, tokens: int, choose: Choose, edit: Edit | None
) -> np.ndarray:
    model, written = cursor.model, [last]
    for step in range(tokens):
        own_edit = edit and edit.during(slice(step, step + 1))
        [hidden] = cursor.read(written[-1][:, None], edit=own_edit)
        require(
            torch.isfinite(hidden).all(),
            "The model overflowed while writing. Use --trainer.precision 32-true, or lower"
            " steering.scales.",
        )
        logits = model.logits(hidden[:, -1])[:, : len(model.tokenizer)]
        written.append(choose(logits).cpu().numpy())
    return np.stack(written[1:], 1)


def finished(written: np.ndarray, tokenizer: Any) -> list[tuple[list[int], str]]:
    """The tokens and text of each continuation, up to the first special token such as EOS."""
    special = set(tokenizer.all_special_ids)
    special |= {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
    kept = [list(takewhile(lambda token: token not in special, row)) for row in written.tolist()]
    return [(tokens, tokenizer.decode(tokens)) for tokens in kept]
