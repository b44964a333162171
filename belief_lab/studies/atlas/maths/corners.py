"""From the posteriors of a state's members to its corners, its tokens and its kind."""

import numpy as np

from belief_lab.states.timeline import Timeline

LISTED, LEAST_ARRIVALS, LEAST_STRENGTH = 8, 2.0, 0.02
DECISIVE, FAR = 0.6, 0.25


def corner_weights(on: np.ndarray) -> np.ndarray:
    """From posteriors (rows, r) to the chances (rows, K) of the r + 1 commonest ways to be on.

    The first corner has the fewest members on, and the second has the first member on.
    """
    members = on.shape[1]
    bits = (np.arange(2**members)[:, None] >> np.arange(members) & 1).astype(bool)
    chances = np.ones((len(on), 1), np.float32)
    for column in on.T[:, :, None]:
        chances = np.hstack([chances * (1 - column), chances * column])
    kept: list[int] = []
    for pattern in np.argsort(-chances.sum(0), kind="stable").tolist():
        points = np.c_[bits[[*kept, pattern]], np.ones(len(kept) + 1)]
        if np.linalg.matrix_rank(points) > len(kept):
            kept.append(pattern)
    rest = min(kept, key=lambda pattern: (bits[pattern, 0], bits[pattern].sum()))
    others = sorted((own for own in kept if own != rest), key=lambda own: not bits[own, 0])
    weights = chances[:, [rest, *others]] + 1e-12
    return weights / weights.sum(1, keepdims=True)


def arriving_tokens(weights: np.ndarray, timeline: Timeline) -> list[np.ndarray]:
    """For each corner, the tokens that bring the state there, the strongest first.

    A token's strength is the arrivals that it makes beyond chance, times its chance of making one.
    """
    rows = timeline.ahead(1) + 1
    ids, token = np.unique(timeline.tokens[rows], return_inverse=True)
    found = []
    for corner in weights.T:
        arrivals = np.bincount(token, (corner[rows] - corner[rows - 1]).clip(0))
        occasions = np.bincount(token, 1 - corner[rows - 1])
        surplus = (arrivals - occasions * arrivals.sum() / occasions.sum()).clip(0)
        strength = np.where(arrivals >= LEAST_ARRIVALS, surplus**2 / (occasions + 1), 0)
        order = np.argsort(-strength, kind="stable")[:LISTED]
        found.append(ids[order[strength[order] > LEAST_STRENGTH * strength.max()]])
    return found


def certainty(on: np.ndarray, timeline: Timeline) -> float:
    """Where a member switches, how often the token there switches it: from 0 to 1.

    Each token is judged by its other occurrences, and each member by its surer direction.
    """
    rows = timeline.ahead(1) + 1
    token = np.unique(timeline.tokens[rows], return_inverse=True)[1]

    def sureness(posterior: np.ndarray) -> float:
        switch, occasion = (posterior[rows] - posterior[rows - 1]).clip(0), 1 - posterior[rows - 1]
        switches, occasions = (np.bincount(token, own)[token] - own for own in (switch, occasion))
        return float(switch @ (switches / (occasions + 1)) / (switch.sum() + 1e-9))

    return float(np.mean([max(sureness(column), sureness(1 - column)) for column in on.T]))


def stride(nearness: np.ndarray, tokens: list[np.ndarray], timeline: Timeline) -> float:
    """The share of the way to a corner that its leading token takes the state in one step.

    `nearness` is barycentric, (rows, K). The result is the mean over all corners but the first.
    """
    rows, strides = timeline.ahead(1) + 1, []
    for corner, own in list(zip(nearness.T, tokens, strict=True))[1:]:
        far = rows[corner[rows - 1] < FAR]
        steps = (corner[far] - corner[far - 1]) / (1 - corner[far - 1])
        by_token = [steps[timeline.tokens[far] == token] for token in own[:2]]
        strides.append(max((np.median(each) for each in by_token if len(each) > 2), default=0))
    return float(np.clip(strides, 0, 1).mean())


def kind_of(certainty: float, stride: float) -> str:
    """One token sets a switch, and nearly always does. A belief gathers evidence from many."""
    return "switch" if min(certainty, stride) >= DECISIVE else "belief"
