"""How near a model's predictions are to the exact ones."""

from dataclasses import dataclass
from itertools import accumulate, repeat

import numpy as np
from scipy.special import rel_entr

from belief_lab.processes.product import Process
from belief_lab.stats.claims import Claim
from belief_lab.studies.tracking.maths.claims import share
from belief_lab.studies.tracking.maths.documents import ProbedRows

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
    """Of the best predictor that sees no token. Like the next, it knows its position."""
    kl_order_1: float
    """Of the best predictor that sees only the last token."""
    outside_alphabet: float
    """The probability that the model gives to all other tokens."""
    by_position: list[KlAt]


def divergence(predicted: np.ndarray, rows: ProbedRows) -> np.ndarray:
    """For each row."""
    assert rows.exact is not None
    return rel_entr(rows.exact.astype(float), predicted.clip(FLOOR)).sum(1)


def short_sighted(process: Process, rows: ProbedRows) -> list[np.ndarray]:
    """The best predictions of order 0 and 1. Tables of sample means would be weaker rivals."""
    blind, last = {}, {}
    for name, symbols in process.emissions(rows.symbol).items():
        hmm = process.components[name]
        steps = repeat(hmm.matrices.sum(0), rows.position.max() + 1)
        unseen = np.array(list(accumulate(steps, np.matmul, initial=hmm.start)))
        blind[name] = unseen[rows.position + 1]
        last[name] = hmm.update(unseen[rows.position], symbols)
    return [process.predict(blind), process.predict(last)]


def behaviour(
    predicted: np.ndarray,
    outside: float,
    process: Process,
    rows: ProbedRows,
    margin: float,
    rng: np.random.Generator,
) -> tuple[Behaviour, Claim]:
    """The claim is the share of the order-1 predictor's KL that the model removes."""
    test = rows[rows.is_test]
    predictions = predicted[rows.is_test], *short_sighted(process, test)
    kls = np.stack([divergence(each, test) for each in predictions])
    curve = [KlAt(test.position[at].mean() + 1, *kls[:, at].mean(1)) for at in test.by_position()]
    kl, order_0, order_1 = kls.mean(1)
    found = Behaviour(
        kl=kl, kl_order_0=order_0, kl_order_1=order_1, outside_alphabet=outside, by_position=curve
    )
    rival = min(kls[1:], key=np.sum)
    if rival.mean() < EXACT:
        return found, Claim(reason="the last token and its position give the exact prediction")
    return found, share(rival - kls[0], rival, test.group, rng).claim(rows.test_groups, margin)
