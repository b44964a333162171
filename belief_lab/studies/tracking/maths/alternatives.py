"""Does the hypothesis fit the model better than its alternatives do?

The beliefs of two processes are nearly linear functions of each other, so a probe reads both, and
their R² are shares of different variances. Their predictions have one target, the model's own, and
two processes that always predict alike are the same process. So predictions are compared.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from belief_lab.errors import UserError
from belief_lab.processes.kinds import Component, build_component, names_of
from belief_lab.processes.product import Process
from belief_lab.stats.resampling import paired_effect
from belief_lab.studies.tracking.maths.behaviour import short_sighted
from belief_lab.studies.tracking.maths.claims import Estimate
from belief_lab.studies.tracking.maths.documents import ProbedRows
from belief_lab.studies.tracking.maths.observers import ObserverFit, Predictions

OTHER_KINDS: tuple[Component, ...] = (
    {"kind": "wing"},
    {"kind": "strata"},
    {"kind": "sns"},
    {"kind": "rrxor"},
    {"kind": "zero_one_random"},
    {"kind": "even"},
    {"kind": "golden_mean"},
    {"kind": "mixture", "components": [{"kind": "coin", "p": 0.3}, {"kind": "coin", "p": 0.7}]},
    {"kind": "arch"},
    {"kind": "mess3", "x": 0.05, "a": 0.85},
    {"kind": "bloch", "alpha": 1, "beta": 3},
)
"""Each takes the place of a component with as many tokens. Its parameters only start the fit."""
FITTED_DISTANCE, ANY_DISTANCE = 0.05, 0.4
"""The least distance from the hypothesis of a fitted alternative, and of any process at all.

The second is the larger because that process also takes in the model's own imprecision.
"""
ANY_PROCESS = "any other process"
SAME = 1e-12


@dataclass(frozen=True)
class Alternative:
    name: str
    parameters: dict[str, float]
    distance: float
    """From the hypothesis, as it was fitted."""
    error: float
    """Its distance from the model, once it is no nearer the hypothesis than is allowed."""


@dataclass(frozen=True)
class Specificity:
    """Distances are sums of squares between next-token probabilities on test rows.

    Their unit is the distance from the hypothesis to the best predictor that sees one token.
    """

    error: float
    """The distance from the hypothesis to the model."""
    alternatives: list[Alternative]
    """The least error comes first."""
    advantage: Estimate
    """The least error of an alternative less that of the hypothesis, as a share of the larger."""


def fit_other_kinds(
    components: Sequence[Component], outputs: Predictions, rng: np.random.Generator
) -> dict[str, ObserverFit]:
    """The hypothesis with one component replaced by another kind, for each that can be."""
    fits = {}
    for name, place, other in _replacements(components):
        replaced = [*components[:place], other, *components[place + 1 :]]
        try:
            fits[name] = outputs.fit_process(replaced, rng, only=place)
        except UserError:  # that kind cannot emit these texts
            continue
    return fits


def compare(
    fits: Mapping[str, ObserverFit],
    predicted: np.ndarray,
    process: Process,
    rows: ProbedRows,
    rng: np.random.Generator,
) -> Specificity:
    """Compare the hypothesis with each fit, and with the process that is nearest the model.

    A fit to a model that holds the hypothesis gives the hypothesis back, which is no alternative.
    So one that lies too near is moved straight away from it, to the least distance.
    """
    test, model = rows[rows.is_test], predicted[rows.is_test]
    assert test.exact is not None
    exact = test.exact.astype(float)
    unit = max(SAME, min(np.square(each - exact).sum() for each in short_sighted(process, test)))
    own = np.square(model - exact).sum(1) / unit
    alternatives, errors = [], []
    for name, fit in {**fits, ANY_PROCESS: ObserverFit(model, {})}.items():
        least = ANY_DISTANCE if name == ANY_PROCESS else FITTED_DISTANCE
        offset = fit.predictions - exact
        distance = float(np.square(offset).sum() / unit)
        if distance > SAME:
            offset *= max(1, np.sqrt(least / distance))
            error = np.square(exact + offset - model).sum(1) / unit
        else:  # it has no direction, so it lies at a right angle to the model's error
            error = own + least / len(test)
        errors.append(error)
        alternatives.append(Alternative(name, fit.parameters, distance, float(error.sum())))
    larger = max(own, min(errors, key=np.sum), key=np.sum)
    effect, (low, high) = paired_effect([e - own for e in errors], test.group, rng, whole=larger)
    return Specificity(
        error=float(own.sum()),
        alternatives=sorted(alternatives, key=lambda each: each.error),
        advantage=Estimate(effect, (max(low, -1.0), min(high, 1.0))),
    )


def _replacements(components: Sequence[Component]) -> Iterator[tuple[str, int, Component]]:
    for place, (title, own) in enumerate(zip(names_of(components), components, strict=True)):
        size = build_component(own).vocabulary
        for other in OTHER_KINDS:
            if other["kind"] != own["kind"] and build_component(other).vocabulary == size:
                name = other["kind"] if len(components) == 1 else f"{other['kind']} for {title}"
                yield name, place, other
