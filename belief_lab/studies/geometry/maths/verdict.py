"""From effects to outcomes, and from the six shape controls to `mixture`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from belief_lab.stats.arrays import Absent
from belief_lab.stats.resampling import Effect, bootstrap_counts, correct, monte_carlo_p
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.maths.controls import CONTROLS, LEAST_DOCUMENTS, SEGMENT, CannotRun
from belief_lab.studies.geometry.maths.evidence import Evidence

LEAST_SELECT_ROWS = 50
BLOCK = 500


@dataclass(frozen=True)
class Outcome:
    """One control's result; all None, with a reason, if it could not run."""

    effect: float | None = None
    p: float | None = None
    """For the null that the effect is no more than `least`."""
    passed: bool | None = None
    """Whether the whole interval lies above `least`, and p is within the level."""
    least: float | None = None
    interval: tuple[float, float] | None = None
    reason: str | None = None
    null: Absent[str] = None
    """The id of the null that raised `least`, if one did."""


@dataclass(frozen=True)
class Verdict:
    holds: bool | None
    p: float | None
    """The largest of its parts'."""
    p_holm: float | None
    reason: str


def run_controls(
    evidence: Evidence, settings: VerdictSettings, family: int, rng: np.random.Generator
) -> dict[str, Outcome]:
    documents = len(np.unique(evidence.documents[~evidence.train]))
    if documents < LEAST_DOCUMENTS:
        reason = f"it is active in {documents} test documents, and {LEAST_DOCUMENTS} are needed"
        return dict.fromkeys(CONTROLS, Outcome(reason=reason))
    if evidence.train.sum() < LEAST_SELECT_ROWS:
        reason = f"it is active on fewer than {LEAST_SELECT_ROWS} select rows"
        return dict.fromkeys(CONTROLS, Outcome(reason=reason))
    outcomes = {}
    for (name, control), own in zip(CONTROLS.items(), rng.spawn(len(CONTROLS)), strict=True):
        try:
            effect = control.measure(evidence, own)
        except CannotRun as reason:
            outcomes[name] = Outcome(reason=str(reason))
            continue
        least = getattr(settings, control.least)
        outcomes[name] = measure(effect, documents, least, settings, family, own)
    return outcomes


def measure(
    effect: Effect,
    documents: int,
    least: float,
    settings: VerdictSettings,
    family: int,
    rng: np.random.Generator,
) -> Outcome:
    """With enough resamples of documents to pass Holm's threshold among `family` candidates."""
    resamples = max(settings.resamples, ceil(5 * family / settings.alpha))
    observed = float(effect(np.ones((1, documents)))[0])
    draws = _resample(effect, documents, resamples, rng)
    p = monte_carlo_p(~(draws > least))
    low, high = np.quantile(draws, [0.025, 0.975]).tolist()
    return Outcome(observed, p, low > least and p <= settings.alpha, least, (low, high))


def decide(candidates: Sequence[Mapping[str, Outcome]], alpha: float) -> list[Verdict]:
    """Whether each of a family is a mixture, by Holm's method on each one's largest p."""
    largest = [1.0 if _is_segment(controls) else largest_p(controls) for controls in candidates]
    verdicts = []
    for controls, p, holm in zip(candidates, largest, correct(largest, "holm"), strict=True):
        holds = None if holm is None else holm <= alpha and all_passed(controls)
        verdicts.append(Verdict(holds, p, holm, _explain(controls, holds, len(candidates))))
    return verdicts


def largest_p(outcomes: Mapping[str, Outcome]) -> float | None:
    known = [outcome.p for outcome in outcomes.values() if outcome.p is not None]
    return max(known) if len(known) == len(outcomes) else None


def all_passed(outcomes: Mapping[str, Outcome]) -> bool:
    return all(outcome.passed for outcome in outcomes.values())


def _is_segment(controls: Mapping[str, Outcome]) -> bool:
    """And every other control could run."""
    return {outcome.reason for outcome in controls.values()} == {None, SEGMENT}


def _resample(
    effect: Effect, documents: int, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    sizes = [min(BLOCK, resamples - done) for done in range(0, resamples, BLOCK)]
    return np.concatenate([effect(bootstrap_counts(documents, n, rng)) for n in sizes])


def _explain(controls: Mapping[str, Outcome], holds: bool | None, family: int) -> str:
    if holds:
        return (
            "All six controls hold: it is a cornered, graded mixture that tracks context and"
            " predicts the output."
        )
    failed = [CONTROLS[name].failure for name, c in controls.items() if c.passed is False]
    shortfall = f"It was not shown that {', nor that '.join(failed)}." if failed else ""
    if _is_segment(controls):
        return f"It is no mixture of three or more: {SEGMENT}. {shortfall}".strip()
    if holds is None:
        reasons = dict.fromkeys(c.reason for c in controls.values() if c.reason)
        return f"No verdict: {'; '.join(reasons)}. {shortfall}".strip()
    return (
        shortfall or f"Each control holds alone, but not once {family} candidates are allowed for."
    )
