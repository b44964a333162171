"""Give a text's label directions the values of another text, and ask whether its loss rises."""

from dataclasses import dataclass, replace

import numpy as np

from belief_lab.stats.claims import Claim, resampled_claim
from belief_lab.stats.resampling import least_share
from belief_lab.studies.tracking.maths.claims import Estimate, share
from belief_lab.studies.tracking.maths.documents import ProbedRows

LEAST_HARM = 0.001
"""The margin of the claim, in nats a token."""
RANK_TOLERANCE = 1e-3


@dataclass(frozen=True)
class LabelPatching:
    """Each estimate is the rise in the next token's loss, in nats, over that without a patch."""

    site: str
    is_final: bool
    texts: int
    tokens: int
    loss: float
    """Without a patch."""
    other_label: Estimate
    same_label: Estimate
    random: Estimate
    """The patch from another label, rotated into random directions."""


def label_directions(encoding: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Directions (r, width) that read the label, and orthonormal ones that write it.

    The probe's weights (width, labels) read it with the least noise, and the encoding (labels,
    width) is how the stream changes with it. Adding `change @ write` moves the reading by `change`.
    """
    _, lengths, axes = np.linalg.svd(encoding, full_matrices=False)
    write = axes[lengths > RANK_TOLERANCE * lengths[0]]
    return (weights @ np.linalg.pinv(write @ weights, RANK_TOLERANCE)).T, write


def choose_donors(
    test: ProbedRows, own: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For the rows `own` of one text, test rows of other groups: with another label, and the same.

    Each label is exchanged for one other throughout the text. A row without both donors has −1.
    """
    labels, is_apart = np.asarray(test.state), test.group != test.group[own[0]]
    other, same = np.full((2, len(own)), -1)
    for label in np.unique(labels[own]):
        alike, unlike = is_apart & (labels == label), is_apart & (labels != label)
        if alike.any() and unlike.any():
            at, exchanged = labels[own] == label, rng.choice(labels[unlike])
            other[at] = rng.choice(np.flatnonzero(is_apart & (labels == exchanged)), at.sum())
            same[at] = rng.choice(np.flatnonzero(alike), at.sum())
    return other, same


def score_rises(rises: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> list[Estimate]:
    """The mean of each column of (rows, patches)."""
    return [share(rise, np.ones(len(rise)), groups, rng) for rise in rises.T]


def harm_claim(
    rises: np.ndarray, groups: np.ndarray, rng: np.random.Generator, *, is_learnt: bool
) -> Claim:
    """The rise under another label, less the largest of 0 and those under the two controls.

    `rises` is (rows, 3): under another label, the same label and random directions. Even in a
    random network one direction can line up with the output by luck, so the label must be learnt.
    """
    other, same, random = rises.T
    effect = least_share([other, other - same, other - random], np.ones(len(other)), groups)
    claim = resampled_claim(effect, len(np.unique(groups)), LEAST_HARM, rng)
    if claim.passed and not is_learnt:
        reason = "what was edited is not shown to be more than an untrained network holds"
        return replace(claim, passed=False, reason=reason)
    return claim
