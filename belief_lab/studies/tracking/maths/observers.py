"""Whose predictions are a model's? Two simple observers are fitted to its outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize

from belief_lab.processes.kinds import Component, build_process, names_of, parameters_of
from belief_lab.processes.product import Process
from belief_lab.stats.regression import r2
from belief_lab.stats.ridge import least_squares
from belief_lab.studies.tracking.maths.claims import Estimate, share
from belief_lab.studies.tracking.maths.documents import ProbedRows
from belief_lab.studies.tracking.maths.rivals import leaky_counts

EDGE = 1e-4
RANGES = {("mess3", "x"): (EDGE, 0.5), ("bloch", "alpha"): (-10, 10), ("bloch", "beta"): (-10, 10)}
"""Every other parameter is a probability."""
FIXED = {"states", "start", "readout"}
FREE_ENTRIES = 64
"""An HMM given by its matrices has its non-zero entries free, if they are no more than this."""
GUESSES, STARTS, STEPS = 24, 3, 30
SEARCHED, FITTED, FEW_STEPS = 24, 128, 5
"""A step costs a pass over the texts for each parameter. More than SEARCHED get a few steps from
the hypothesis alone, and more than FITTED keep their values."""
FITTED_VALUES = 100_000


@dataclass(frozen=True)
class Observer:
    explained: float
    """The share of the variance of the model's next-token probabilities, on test rows."""
    parameters: dict[str, float]


@dataclass(frozen=True)
class Observers:
    bayes: Observer
    """The process's own filter, with its parameters free."""
    leaky: Observer
    """A linear function of token counts that fade at a fitted rate."""
    hypothesis: Observer
    """The filter with the parameters that made the text."""
    bayes_over_leaky: Estimate


@dataclass(frozen=True)
class _Free:
    name: str
    value: float
    bounds: tuple[float, float] = (EDGE, 1 - EDGE)


@dataclass(frozen=True)
class ObserverFit:
    predictions: np.ndarray
    """(test rows, tokens)."""
    parameters: dict[str, float]


@dataclass(frozen=True)
class Predictions:
    """A model's next-token distribution at each row, to which observers are fitted."""

    symbols: np.ndarray
    """Of all documents."""
    predicted: np.ndarray
    rows: ProbedRows

    @cached_property
    def train(self) -> np.ndarray:
        most = max(2000, FITTED_VALUES // self.predicted.shape[1])
        return np.flatnonzero(~self.rows.is_test)[:most]

    def of_process(self, components: Sequence[Component], which: np.ndarray) -> np.ndarray:
        """What a process predicts at some rows."""
        process, position = build_process(components), self.rows.position[which]
        numbers, index = np.unique(self.rows.document[which], return_inverse=True)
        beliefs = process.beliefs(self.symbols[numbers]).items()
        return process.predict({name: belief[index, position] for name, belief in beliefs})

    def fit_process(
        self, components: Sequence[Component], rng: np.random.Generator, only: int | None = None
    ) -> ObserverFit:
        """Bayes' filter, with the parameters of every component free, or those of `only` one."""
        start, stop = (0, len(components)) if only is None else (only, only + 1)
        varied, target = components[start:stop], self.predicted[self.train]

        def filled(values: np.ndarray) -> list[Component]:
            return [*components[:start], *_filled(varied, values)[0], *components[stop:]]

        def residuals(values: np.ndarray) -> np.ndarray:
            return (self.of_process(filled(values), self.train) - target).ravel()

        free = _free_parameters(varied)
        best = _best_fit(residuals, free, rng)
        parameters = dict(zip([each.name for each in free], _filled(varied, best)[1], strict=True))
        return ObserverFit(self.of_process(filled(best), self.rows.is_test), parameters)

    def fit_counter(self, process: Process) -> ObserverFit:
        """A linear function of token counts that fade at a fitted rate."""
        rows, train = self.rows, self.train
        parts = zip(process.emissions(self.symbols).values(), process.shape, strict=True)
        one_hot = np.concatenate([own[..., None] == np.arange(n) for own, n in parts], 2)

        def counter(decay: float) -> np.ndarray:
            counts = leaky_counts(one_hot, decay)[rows.document, rows.position]
            x = np.c_[counts / counts.sum(1, keepdims=True), (1 - decay) * counts]
            return least_squares(x[train], self.predicted[train])(x)

        decay = _best_decay(lambda decay: np.square(counter(decay) - self.predicted)[train].sum())
        return ObserverFit(counter(decay)[rows.is_test], {"decay": decay})


def score_observers(
    components: Sequence[Component],
    outputs: Predictions,
    bayes: ObserverFit,
    leaky: ObserverFit,
    rng: np.random.Generator,
) -> Observers:
    test = outputs.rows.is_test
    seen, given = outputs.predicted[test], {p.name: p.value for p in _free_parameters(components)}
    of_bayes, of_leaky, of_mean = (
        np.square(seen - guess).sum(1)
        for guess in (bayes.predictions, leaky.predictions, seen.mean(0))
    )
    return Observers(
        bayes=Observer(r2(seen, bayes.predictions), bayes.parameters),
        leaky=Observer(r2(seen, leaky.predictions), leaky.parameters),
        hypothesis=Observer(r2(seen, outputs.of_process(components, test)), given),
        bayes_over_leaky=share(of_leaky - of_bayes, of_mean, outputs.rows.group[test], rng),
    )


def _best_fit(
    residuals: Callable[[np.ndarray], np.ndarray], free: list[_Free], rng: np.random.Generator
) -> np.ndarray:
    """Least squares from the best few of some random guesses and the hypothesis.

    Relabelling the states can give an equal fit; then the one nearest the hypothesis is taken.
    """
    if not 0 < len(free) <= FITTED:
        return np.array([each.value for each in free])
    low, high = np.transpose([each.bounds for each in free])
    given = np.clip([each.value for each in free], low, high)
    if len(free) > SEARCHED:
        return optimize.least_squares(residuals, given, bounds=(low, high), max_nfev=FEW_STEPS).x
    guesses = rng.uniform(low, high, (GUESSES, len(free)))
    starts = [given, *sorted(guesses, key=lambda v: np.square(residuals(v)).sum())[: STARTS - 1]]
    fits = [
        optimize.least_squares(residuals, v, bounds=(low, high), max_nfev=STEPS) for v in starts
    ]
    least = min(fit.cost for fit in fits)
    equal = [fit.x for fit in fits if fit.cost <= least * (1 + 1e-4) + 1e-9]
    return min(equal, key=lambda values: np.abs(values - given).sum())


def _best_decay(error: Callable[[float], float]) -> float:
    grid = 1 - np.geomspace(1, EDGE, 17)
    best = int(np.argmin([error(decay) for decay in grid]))
    bounds = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return float(optimize.minimize_scalar(error, bounds=bounds, options={"xatol": 1e-4}).x)


def _free_parameters(components: Sequence[Component], prefix: str = "") -> list[_Free]:
    free = []
    for title, component in zip(names_of(components), components, strict=True):
        own = f"{prefix}{title}." if prefix or len(components) > 1 else ""
        for kind, name, value in _varied(component):
            if name == "components":
                free += _free_parameters(value, own)
            elif name == "matrices":
                table = np.array(value, float)
                free += [_Free(f"{own}T{at}", table[*at]) for at in np.argwhere(table).tolist()]
            elif name == "weights":
                free += [_Free(f"{own}weight[{n}]", share) for n, share in enumerate(value)]
            else:
                free.append(_Free(own + name, float(value), RANGES.get((kind, name), _Free.bounds)))
    return free


def _filled(components: Sequence[Component], values: Any) -> tuple[list[Component], list[float]]:
    """The components with values in the order of `_free_parameters`, and those values as used."""
    filled: list[Component] = []
    used: list[float] = []
    for component in components:
        changed = dict(component)
        for _, name, value in _varied(component):
            rest = values[len(used) :]
            if name == "components":
                changed[name], taken = _filled(value, rest)
            elif name == "matrices":
                table = np.array(value, float)
                entries = table > 0
                table[entries] = rest[: entries.sum()]
                table /= table.sum((0, 2), keepdims=True)
                changed[name], taken = table.tolist(), table[entries].tolist()
            elif name == "weights":
                changed[name] = taken = (rest[: len(value)] / rest[: len(value)].sum()).tolist()
            else:
                changed[name], taken = rest[0], [float(rest[0])]
            used += taken
        filled.append(changed)
    return filled, used


def _varied(component: Component) -> Iterator[tuple[str, str, Any]]:
    kind, parameters = parameters_of(component)
    if kind == "mixture" and parameters["weights"] is None:
        parameters["weights"] = [1 / len(parameters["components"])] * len(parameters["components"])
    for name, value in parameters.items():
        too_many = name == "matrices" and np.count_nonzero(value) > FREE_ENTRIES
        if not (name in FIXED or too_many or kind == "ghmm"):
            yield kind, name, value
