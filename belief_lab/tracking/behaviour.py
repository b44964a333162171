"""How near a model's predictions are to the exact ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from belief_lab.stats.regression import lookup
from belief_lab.tracking.claims import Claim, share
from belief_lab.tracking.documents import Rows

FLOOR, EXACT = 1e-12, 1e-6


@dataclass(frozen=True)
class KlAt:
    position: float
    """Tokens read, on average over a run of positions."""
    kl: float
    kl_order_0: float
    kl_order_1: float


@dataclass(frozen=True)
class Behaviour:
    """Mean KL(exact ‖ predictor) on test rows, in nats."""

    kl: float
    """Of the model, renormalised over the process's tokens."""
    kl_order_0: float
    """Of the best predictor that sees nothing."""
    kl_order_1: float
    """Of the best predictor that sees only the last token."""
    outside_alphabet: float
    """The probability that the model gives to all other tokens."""
    by_position: list[KlAt]


def divergences(predicted: np.ndarray, rows: Rows) -> np.ndarray:
    """Of the model and the predictors of order 0 and 1, on test rows: (3, rows)."""
    assert rows.exact is not None
    exact, test = rows.exact.astype(float), rows.is_test
    others = [lookup(keys, exact, ~test) for keys in (0 * rows.symbol, rows.symbol)]
    return np.stack(
        [rel_entr(exact[test], p[test].clip(FLOOR)).sum(1) for p in (predicted, *others)]
    )


def behaviour(
    predicted: np.ndarray, outside: float, rows: Rows, margin: float, rng: np.random.Generator
) -> tuple[Behaviour, Claim]:
    """The claim is the share of the order-1 predictor's KL that the model removes."""
    kls, test = divergences(predicted, rows), rows[rows.is_test]
    curve = [KlAt(test.position[at].mean() + 1, *kls[:, at].mean(1)) for at in test.by_position()]
    kl, order_0, order_1 = kls.mean(1)
    found, rival = Behaviour(kl, order_0, order_1, outside, curve), min(kls[1:], key=np.sum)
    if rival.mean() < EXACT:
        return found, Claim(reason="the last token alone gives the exact prediction")
    return found, Claim.of(share(rival - kls[0], rival, test.group, rng), margin)
