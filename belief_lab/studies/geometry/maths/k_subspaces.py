"""k-subspace clustering of decoder rows, worked through their Gram matrix."""

from dataclasses import dataclass

import numpy as np

DUPLICATE_COSINE = 0.995
ENERGY, GAP = 0.95, 2.0
STORED_ROWS = 20_000
"""Up to this many rows the Gram matrix is kept (1.6 GB); beyond it, it is recomputed in blocks."""
BLOCK = 1024


class Directions:
    """Decoder rows (latents, width), normalised, and their cosines."""

    def __init__(self, decoder: np.ndarray) -> None:
        norms = np.linalg.norm(decoder, axis=1, keepdims=True)
        self.rows = (decoder / norms.clip(1e-12)).astype(np.float32, copy=False)
        self.gram = self.rows @ self.rows.T if len(decoder) <= STORED_ROWS else None

    def __len__(self) -> int:
        return len(self.rows)

    def cosines(self, which: np.ndarray) -> np.ndarray:
        """(len(which), latents)."""
        return self.rows[which] @ self.rows.T if self.gram is None else self.gram[which]

    def distinct(self) -> np.ndarray:
        """The rows that are not all but parallel to an earlier kept row."""
        kept = self.rows.any(1)
        for start in range(0, len(self), BLOCK):
            block = np.arange(start, min(start + BLOCK, len(self)))
            for row, near in zip(block, abs(self.cosines(block)) > DUPLICATE_COSINE, strict=True):
                kept[row] &= not (near[:row] & kept[:row]).any()
        return np.flatnonzero(kept)


@dataclass(frozen=True)
class Clustering:
    labels: np.ndarray
    """(latents,): a cluster, or −1 for a row that was left out."""
    ranks: np.ndarray
    """(clusters,)."""


def k_subspaces(directions: Directions, kept: np.ndarray, count: int, rounds: int) -> Clustering:
    """Give each kept row to the subspace with the least residual, and refit, until none moves."""
    members = [np.array([row]) for row in pivots(directions, kept, count)]
    labels, ranks = np.full(len(directions), -1), np.ones(count, int)
    for _ in range(rounds):
        best, nearest = np.full(len(kept), -1.0), np.zeros(len(kept), int)
        for cluster, rows in enumerate(members):
            ranks[cluster], held = _subspace(directions, rows)
            closer = held[kept] > best
            best[closer], nearest[closer] = held[kept][closer], cluster
        _reseed_empty(nearest, best, count)
        if np.array_equal(nearest, labels[kept]):
            break
        labels[kept] = nearest
        members = [kept[nearest == cluster] for cluster in range(count)]
    return Clustering(labels, ranks)


def pivots(directions: Directions, kept: np.ndarray, count: int) -> np.ndarray:
    """The first pivots of a column-pivoted QR of the kept rows, by a pivoted Cholesky.

    Once the pivots span every row, the search starts again among the rows not yet chosen.
    """
    factor = np.zeros((count, len(kept)), np.float32)
    left, chosen, first = np.ones(len(kept)), np.empty(count, int), 0
    for step in range(count):
        if left.max() < 1e-4:
            left, first = np.where(np.isinf(left), left, 1.0), step
        chosen[step] = pivot = left.argmax()
        cosines = directions.cosines(kept[[pivot]])[0, kept]
        earlier = factor[first:step]
        factor[step] = (cosines - earlier[:, pivot] @ earlier) / np.sqrt(left[pivot])
        left -= factor[step] ** 2
        left[pivot] = -np.inf
    return kept[chosen]


def choose_rank(squares: np.ndarray) -> int:
    """From squared singular values, largest first: 95% of their sum, or the first wide gap."""
    enough = np.cumsum(squares) >= ENERGY * squares.sum()
    enough[:-1] |= squares[:-1] >= GAP**2 * squares[1:]
    return int(enough.argmax()) + 1


def matched_labels(labels: np.ndarray, rates: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Labels permuted among latents of like firing rate, so that sizes and rates are kept."""
    clustered = np.flatnonzero(labels >= 0)
    by_rate = clustered[np.argsort(rates[clustered], kind="stable")]
    shuffled = labels.copy()
    for stratum in np.array_split(by_rate, np.clip(len(by_rate) // 12, 1, 50)):
        shuffled[stratum] = rng.permutation(labels[stratum])
    return shuffled


def _subspace(directions: Directions, rows: np.ndarray) -> tuple[int, np.ndarray]:
    """The rank of the rows' uncentred SVD, and every row's squared length within it."""
    cosines = directions.cosines(rows)
    squares, vectors = np.linalg.eigh(cosines[:, rows].astype(float))
    squares, vectors = squares[::-1].clip(0), vectors[:, ::-1]
    rank = choose_rank(squares)
    basis = (vectors[:, :rank] / np.sqrt(squares[:rank])).astype(np.float32)
    return rank, np.square(basis.T @ cosines).sum(0)


def _reseed_empty(nearest: np.ndarray, held: np.ndarray, count: int) -> None:
    """Give each empty cluster the worst-held row of a cluster that can spare one."""
    sizes = np.bincount(nearest, minlength=count)
    for cluster in np.flatnonzero(sizes == 0):
        row = np.where(sizes[nearest] > 1, held, np.inf).argmin()
        sizes[nearest[row]] -= 1
        nearest[row], sizes[cluster] = cluster, 1
