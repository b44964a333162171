"""From the six controls to `belief_like`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np

from belief_lab.geometry.controls import CONTROLS, LEAST_DOCUMENTS, CannotRun
from belief_lab.geometry.evidence import Evidence
from belief_lab.settings.analysis import VerdictSettings
from belief_lab.stats.resampling import Effect, bootstrap_counts, correct, monte_carlo_p

LEAST_SELECT_ROWS = 50
BLOCK = 500


@dataclass(frozen=True)
class Outcome:
    """One control's result; all None, with a reason, if it could not run."""

    effect: float | None = None
    p: float | None = None
    """For the null that the effect is no more than `least`."""
    passed: bool | None = None
    least: float | None = None
    interval: tuple[float, float] | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Verdict:
    belief_like: bool | None
    p: float | None
    """The largest of the controls'."""
    p_holm: float | None
    reason: str


def run_controls(
    evidence: Evidence, settings: VerdictSettings, family: int, rng: np.random.Generator
) -> dict[str, Outcome]:
    """Every control, with enough resamples to pass Holm's threshold among `family` candidates."""
    documents = len(np.unique(evidence.documents[~evidence.train]))
    if documents < LEAST_DOCUMENTS:
        reason = f"it is active in {documents} test documents, and {LEAST_DOCUMENTS} are needed"
        return dict.fromkeys(CONTROLS, Outcome(reason=reason))
    if evidence.train.sum() < LEAST_SELECT_ROWS:
        reason = f"it is active on fewer than {LEAST_SELECT_ROWS} select rows"
        return dict.fromkeys(CONTROLS, Outcome(reason=reason))
    resamples = max(settings.resamples, ceil(5 * family / settings.alpha))
    outcomes = {}
    for (name, control), own in zip(CONTROLS.items(), rng.spawn(len(CONTROLS)), strict=True):
        try:
            effect = control.measure(evidence, own)
        except CannotRun as reason:
            outcomes[name] = Outcome(reason=str(reason))
            continue
        least = getattr(settings, control.least)
        observed = float(effect(np.ones((1, documents)))[0])
        draws = _resample(effect, documents, resamples, own)
        p = monte_carlo_p(~(draws > least))
        low, high = np.quantile(draws, [0.025, 0.975]).tolist()
        outcomes[name] = Outcome(observed, p, p <= settings.alpha, least, (low, high))
    return outcomes


def decide(candidates: Sequence[Mapping[str, Outcome]], alpha: float) -> list[Verdict]:
    """Verdicts for one family of candidates, by Holm's method on each one's largest p."""
    largest = [_largest_p(controls) for controls in candidates]
    verdicts = []
    for controls, p, holm in zip(candidates, largest, correct(largest, "holm"), strict=True):
        belief_like = None if holm is None else holm <= alpha
        reason = _explain(controls, belief_like, len(candidates))
        verdicts.append(Verdict(belief_like, p, holm, reason))
    return verdicts


def _largest_p(controls: Mapping[str, Outcome]) -> float | None:
    known = [outcome.p for outcome in controls.values() if outcome.p is not None]
    return max(known) if len(known) == len(controls) else None


def _resample(
    effect: Effect, documents: int, resamples: int, rng: np.random.Generator
) -> np.ndarray:
    sizes = [min(BLOCK, resamples - done) for done in range(0, resamples, BLOCK)]
    return np.concatenate([effect(bootstrap_counts(documents, n, rng)) for n in sizes])


def _explain(controls: Mapping[str, Outcome], belief_like: bool | None, family: int) -> str:
    if belief_like:
        return (
            "All six controls hold: it is a cornered, graded mixture that tracks context and"
            " predicts the output."
        )
    failed = [CONTROLS[name].failure for name, c in controls.items() if c.passed is False]
    shortfall = f"It was not shown that {', nor that '.join(failed)}." if failed else ""
    if belief_like is None:
        reasons = dict.fromkeys(c.reason for c in controls.values() if c.reason)
        return f"No verdict: {'; '.join(reasons)}. {shortfall}".strip()
    return (
        shortfall or f"Each control holds alone, but not once {family} candidates are allowed for."
    )
