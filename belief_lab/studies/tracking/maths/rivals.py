"""Ways to read the belief that need no model, and beliefs that the text does not have."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.signal import lfilter
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import Ridge

from belief_lab.processes.filtering import Hmm
from belief_lab.processes.product import Process
from belief_lab.stats.regression import lookup, r2
from belief_lab.stats.splits import Split
from belief_lab.studies.tracking.maths.documents import Documents, ProbedRows
from belief_lab.studies.tracking.maths.readouts import read_out, select_error

LAGS, LAG_FEATURES = 48, 1024
WINDOW, DECAYS = 8, (0.7, 0.9, 0.97)
"""For a vocabulary too large to give each token a weight at each of `LAGS`."""
PENALTIES = np.logspace(2.5, -1, 8)
"""Of the sparse rivals, as multiples of a row's mean sum of squares."""
POSITION_STEPS = 128
"""The most steps in a reading of the position. Early positions have one each."""
RESET, RANDOM_PROCESSES, RANDOM_STAY = 0.2, 2, 0.9
COMPLETE = 0.999


def rival_readouts(
    documents: Documents, rows: ProbedRows, process: Process | None
) -> dict[str, np.ndarray]:
    """Each rival's reading of the belief, (rows, states), under the rules of `Readout`."""
    size = int(documents.symbols.max()) + 1
    counts = _leaky_counts(documents, rows, 1)
    weighted = TfidfTransformer(sublinear_tf=True).fit(counts[rows.split == Split.FIT])
    bags, position = [counts, weighted.transform(counts)], _position_readout(rows)
    found = {"token": _sparse_readout([_one_hot(rows.symbol)], rows.belief, rows)}
    found["position"], leaky = position, []
    if process and LAGS * size <= LAG_FEATURES:
        lagged = (_recent(documents, rows, LAGS)[..., None] == np.arange(size)).reshape(
            len(rows), -1
        )
        found["linear_filter"] = read_out(lagged, rows.belief, rows.split).values
    else:
        leaky = [_leaky_counts(documents, rows, decay) for decay in DECAYS]
        found["linear_filter"] = _sparse_readout(leaky, rows.belief, rows)
        window = [_one_hot(symbols) for symbols in _recent(documents, rows, WINDOW).T]
        found["window"] = _sparse_readout([sparse.hstack(window, "csr")], rows.belief, rows)
    found["bag_of_words"] = _sparse_readout(bags, rows.belief, rows)
    designs = [_token_at_position(rows), *leaky, *bags]
    found["position_and_tokens"] = position + _sparse_readout(designs, rows.belief - position, rows)
    if process and rows.exact is not None:
        chances = np.hstack(list(process.marginals(rows.exact).values()))
        linear = read_out(chances, rows.belief, rows.split).values
        if r2(rows.belief[~rows.is_test], linear[~rows.is_test]) < COMPLETE:
            both = np.c_[chances, np.log(chances.clip(1e-4))]
            found["next_token"] = read_out(both, rows.belief, rows.split).values
    return found


def wrong_processes(process: Process, rng: np.random.Generator) -> dict[str, Process]:
    """Others over the same tokens: this one made forgetful, and sticky ones drawn at random."""
    parts = process.components.items()
    wrong = {"forgetful": Process({name: _forgetful(hmm) for name, hmm in parts})}
    for number in range(1, RANDOM_PROCESSES + 1):
        wrong[f"random_{number}"] = Process({name: _random(hmm, rng) for name, hmm in parts})
    return wrong


def leaky_counts(one_hot: np.ndarray, decay: float) -> np.ndarray:
    """Counts so far in (..., positions, tokens), each shrunk by `decay` at every step."""
    return lfilter([1.0], [1, -decay], one_hot, axis=-2)


def _position_readout(rows: ProbedRows) -> np.ndarray:
    """The better of a smooth curve over positions and a table of each one's mean."""
    edges = np.unique(np.geomspace(1, rows.position.max() + 1, POSITION_STEPS).astype(int))
    curve = read_out(rows.position[:, None] >= edges, rows.belief, rows.split).values
    table = np.where(
        rows.is_test[:, None],
        lookup(rows.position, rows.belief, ~rows.is_test),
        lookup(rows.position, rows.belief, rows.split == Split.FIT),
    )
    return min(curve, table, key=lambda values: select_error(values, rows.belief, rows.split))


def _token_at_position(rows: ProbedRows) -> sparse.csr_array:
    """A weight for each token: anywhere, in each doubling of the position, and at each position."""
    places = np.zeros(len(rows), int), np.log2(rows.position + 1).astype(int), rows.position
    size = int(rows.symbol.max()) + 1
    return sparse.hstack([_one_hot(place * size + rows.symbol) for place in places], "csr")


def _one_hot(keys: np.ndarray) -> sparse.csr_array:
    columns = np.unique(keys, return_inverse=True)[1]
    return sparse.csr_array((np.ones(len(keys)), (np.arange(len(keys)), columns)))


def _leaky_counts(documents: Documents, rows: ProbedRows, decay: float) -> sparse.csr_array:
    parts, size = [], documents.symbols.max() + 1
    numbers, starts = np.unique(rows.document, return_index=True)
    for number, positions in zip(numbers, np.split(rows.position, starts[1:]), strict=True):
        seen, index = np.unique(documents.symbols[number, : positions[-1] + 1], return_inverse=True)
        counts = leaky_counts(index[:, None] == np.arange(len(seen)), decay)[positions]
        own = sparse.csr_array(counts * (counts > 1e-3))
        parts.append(
            sparse.csr_array((own.data, seen[own.indices], own.indptr), (len(counts), size))
        )
    stacked = sparse.vstack(parts, "csr")
    return stacked[:, np.unique(stacked.indices)]


def _recent(documents: Documents, rows: ProbedRows, lags: int) -> np.ndarray:
    """Each row's last symbols, (rows, lags), with −1 before its text starts."""
    earlier = rows.position[:, None] - np.arange(min(lags, documents.symbols.shape[1]))
    return np.where(earlier >= 0, documents.symbols[rows.document[:, None], earlier], -1)


def _sparse_readout(
    designs: Sequence[sparse.csr_array], y: np.ndarray, rows: ProbedRows
) -> np.ndarray:
    """Read y with the design and the penalty that do best on select rows.

    Small penalties are the slow ones, so a design is left once it has got worse twice running.
    """

    def read(x: sparse.csr_array, alpha: float, train: np.ndarray) -> np.ndarray:
        return Ridge(alpha, solver="sparse_cg").fit(x[train], y[train]).predict(x)

    least = np.inf
    for x in designs:
        errors = []
        for alpha in PENALTIES * np.square(x.data).sum() / len(rows):
            values = read(x, alpha, rows.split == Split.FIT)
            errors.append(select_error(values, y, rows.split))
            if errors[-1] < least:
                least, best = errors[-1], (values, x, alpha)
            if len(errors) > 2 and errors[-1] > errors[-2] > errors[-3]:
                break
    values, x, alpha = best
    return np.where(rows.is_test[:, None], read(x, alpha, ~rows.is_test), values)


def _forgetful(hmm: Hmm) -> Hmm:
    restart = (hmm.matrices @ hmm.readout)[..., None] * hmm.start
    return Hmm((1 - RESET) * hmm.matrices + RESET * restart, hmm.start, hmm.readout)


def _random(hmm: Hmm, rng: np.random.Generator) -> Hmm:
    n = max(2, len(hmm.start))
    moves = RANDOM_STAY * np.eye(n) + (1 - RANDOM_STAY) * rng.dirichlet(np.ones(n), n)
    emissions = rng.dirichlet(np.ones(hmm.vocabulary), n)
    return Hmm(np.einsum("ij,jk->kij", moves, emissions), np.full(n, 1 / n), np.ones(n))
