"""How much of what the model takes from its context some states explain together."""

from collections.abc import Sequence

import numpy as np

from belief_lab.language.reader import LOGIT_ROWS, Model
from belief_lab.states.codes import Coder
from belief_lab.states.gains import regressed
from belief_lab.states.state import State
from belief_lab.studies.atlas.observing import Observations

SCORED_ROWS, COLUMNS_AT_ONCE = 2000, 128


def coverage(
    model: Model,
    states: Sequence[State],
    seen: Observations,
    coder: Coder,
    rng: np.random.Generator,
) -> float:
    """1 − KL(model ‖ guess from token and states) / KL(model ‖ guess from the token alone).

    Each guess is of the last hidden state, fitted on other groups than are scored.
    """
    if not states:
        return 0.0
    timeline = coder.timeline
    rows = rng.permutation(np.flatnonzero(~timeline.train))[:SCORED_ROWS]

    def beyond_token(values: np.ndarray) -> np.ndarray:
        centred = timeline.centred(values.astype(np.float32))
        return centred - coder(centred)

    known = beyond_token(np.hstack([seen.values[state.id] for state in states]))
    hidden = seen.hidden[rows].astype(np.float32)
    from_token, from_states = hidden.copy(), hidden.copy()
    for first in range(0, model.width, COLUMNS_AT_ONCE):
        columns = slice(first, first + COLUMNS_AT_ONCE)
        context = beyond_token(seen.hidden[:, columns])
        from_token[:, columns] -= context[rows]
        from_states[:, columns] -= (context - regressed(known, context, timeline.train))[rows]
    whole, left = _divergences(model, hidden, [from_token, from_states])
    return float(1 - left / whole) if whole > 0 else 0.0


def _divergences(model: Model, hidden: np.ndarray, guesses: list[np.ndarray]) -> np.ndarray:
    totals = np.zeros(len(guesses))
    for first in range(0, len(hidden), LOGIT_ROWS):
        rows = slice(first, first + LOGIT_ROWS)
        true = model.logits(hidden[rows]).log_softmax(1)
        for number, guess in enumerate(guesses):
            totals[number] += float(
                (true.exp() * (true - model.logits(guess[rows]).log_softmax(1))).sum()
            )
    return totals
