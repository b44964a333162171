"""From the six shape controls to `mixture`."""

from collections.abc import Mapping, Sequence

import numpy as np

from belief_lab.states.gains import LEAST_GROUPS
from belief_lab.states.verdict import Verdict, all_passed, largest_p
from belief_lab.stats.claims import Claim, resampled_claim
from belief_lab.stats.resampling import correct
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.maths.controls import CONTROLS, SEGMENT, CannotRun
from belief_lab.studies.geometry.maths.evidence import Evidence

LEAST_SELECT_ROWS = 50


def run_controls(
    evidence: Evidence, settings: VerdictSettings, rng: np.random.Generator
) -> dict[str, Claim]:
    groups = len(np.unique(evidence.documents[~evidence.train]))
    if groups < LEAST_GROUPS:
        reason = f"it is active in {groups} test groups, and {LEAST_GROUPS} are needed"
        return dict.fromkeys(CONTROLS, Claim(reason=reason))
    if evidence.train.sum() < LEAST_SELECT_ROWS:
        reason = f"it is active on fewer than {LEAST_SELECT_ROWS} select rows"
        return dict.fromkeys(CONTROLS, Claim(reason=reason))
    claims = {}
    for (name, control), stream in zip(CONTROLS.items(), rng.spawn(len(CONTROLS)), strict=True):
        try:
            effect = control.measure(evidence, stream)
        except CannotRun as reason:
            claims[name] = Claim(reason=str(reason))
            continue
        margin = getattr(settings, control.least)
        claims[name] = resampled_claim(effect, groups, margin, stream, settings.resamples)
    return claims


def decide_mixtures(candidates: Sequence[Mapping[str, Claim]], alpha: float) -> list[Verdict]:
    """Whether each of a family is a mixture, by Holm's method on each one's largest p."""
    largest = [1.0 if _is_segment(controls) else largest_p(controls) for controls in candidates]
    verdicts = []
    for controls, p, holm in zip(candidates, largest, correct(largest, "holm"), strict=True):
        holds = None if holm is None else holm <= alpha and all_passed(controls)
        verdicts.append(Verdict(holds, p, holm, _explain(controls, holds, len(candidates))))
    return verdicts


def _is_segment(controls: Mapping[str, Claim]) -> bool:
    """Whether it has two vertices, and every control that a line allows could run."""
    return {control.reason for control in controls.values()} == {None, SEGMENT}


def _explain(controls: Mapping[str, Claim], holds: bool | None, family: int) -> str:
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
