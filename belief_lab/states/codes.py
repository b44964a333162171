"""Code each token by the mean of some values at that token, as other documents show it.

A rare token has too few rows for a mean. So the mean is shrunk toward a ridge regression on the
token's embedding, where there is one, and toward zero elsewhere.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from belief_lab.states.timeline import Timeline
from belief_lab.stats.ridge import Gram

FOLDS = 4
PRIOR_ROWS = (1, 4, 16, 64)
"""Those that are tried: the number of rows at which a token's own mean gets half of the weight."""
EVEN_ROWS = 10
"""In the regression, a token with many more rows than this counts no more than any other."""
PENALTY = 1.0
"""As a multiple of an embedding column's mean sum of squares."""


@dataclass(frozen=True)
class _Fold:
    rows: np.ndarray
    """Those that it codes."""
    sums: csr_array
    """(tokens, rows): adds up each token's rows in the other training documents."""
    counts: np.ndarray
    gram: Gram | None


class Coder:
    """No row's code is fitted on its own document, so training and test rows are coded alike."""

    def __init__(self, timeline: Timeline, embeddings: np.ndarray | None = None) -> None:
        """`embeddings` has a row for each distinct token, in the order of their ids."""
        self.token = np.unique(timeline.tokens, return_inverse=True)[1]
        self.timeline, self.train, self.folds = timeline, timeline.train, []
        self.embeddings = None if embeddings is None else embeddings - embeddings.mean(0)
        document = np.unique(timeline.documents, return_inverse=True)[1]
        fold = np.where(self.train, document % FOLDS, -1)
        for number in np.unique(fold):
            known = np.flatnonzero(self.train & (fold != number))
            shape = self.token.max() + 1, len(fold)
            sums = csr_array((np.ones(len(known)), (self.token[known], known)), shape)
            counts, gram = sums.sum(1)[:, None], None
            if self.embeddings is not None:
                shares = (counts / (counts + EVEN_ROWS)).astype(np.float32)
                weighted = self.embeddings * np.sqrt(shares)
                gram = Gram.of((weighted.T @ weighted).astype(float))
            self.folds.append(_Fold(np.flatnonzero(fold == number), sums, counts, gram))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Centred values (rows, columns) as their rows' tokens predict them."""
        codes = np.empty((len(PRIOR_ROWS), *values.shape))
        for fold in self.folds:
            sums, own = fold.sums @ values, self.token[fold.rows]
            prior = self._prior(fold, sums)
            for code, rows in zip(codes, PRIOR_ROWS, strict=True):
                code[fold.rows] = ((sums + rows * prior) / (fold.counts + rows))[own]
        errors = (values - code for code in codes)
        return codes[np.argmin([np.einsum("rc,rc->r", e, e) @ self.train for e in errors])]

    def _prior(self, fold: _Fold, sums: np.ndarray) -> np.ndarray | float:
        if self.embeddings is None or fold.gram is None or not len(fold.gram.values):
            return 0.0
        products = self.embeddings.T @ (sums / (fold.counts + EVEN_ROWS)).astype(np.float32)
        weights = fold.gram.solve(products, PENALTY * fold.gram.values.mean())
        return self.embeddings @ weights.astype(np.float32)
