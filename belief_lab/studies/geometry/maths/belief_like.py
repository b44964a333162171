"""From the claims of updating to `belief_like`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from belief_lab.states.updating import Gain
from belief_lab.stats.resampling import correct
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.maths.controls import LEAST_DOCUMENTS
from belief_lab.studies.geometry.maths.verdict import (
    Outcome,
    Verdict,
    all_passed,
    largest_p,
    measure,
)


@dataclass(frozen=True)
class Claim:
    least: str
    """The setting that holds its least effect."""
    says: str


CLAIMS = {
    "carried": Claim("least_carried", "the state is carried forward from token to token"),
    "updated": Claim("least_updated", "each token moves it"),
    "lasting": Claim("least_lasting", "a token's effect on it lasts"),
    "forecasts": Claim("least_gain", "what tokens add to it says something of the text to come"),
    "used": Claim("least_gain", "the model's predictions follow it"),
    "graded": Claim("least_graded", "it is more than hard states or a count"),
    "helps": Claim("least_gain", "the model predicts worse with another document's state"),
}
NOT_NEEDED = Outcome(reason="`helps` is run only once the rest are shown")
"""Some other claim's p is then above the level, or missing, so this one could not make a find."""
NULL_MARGIN = 0.1
"""The share of what the strongest null leaves that a candidate's `carried` must remove too."""


def outcome_of(
    name: str,
    gain: Gain,
    settings: VerdictSettings,
    family: int,
    rng: np.random.Generator,
    least: float | None = None,
) -> Outcome:
    """A claim's effect against `least`, which is by default the claim's own least effect."""
    if (documents := len(np.unique(gain.documents))) < LEAST_DOCUMENTS:
        return Outcome(reason=f"`{name}` needs {LEAST_DOCUMENTS} test documents, not {documents}")
    sums = gain.by_document()

    def effect(counts: np.ndarray) -> np.ndarray:
        return (counts @ sums.removed / (counts @ sums.before).clip(1e-12)).min(1)

    least = getattr(settings, CLAIMS[name].least) if least is None else least
    return measure(effect, documents, least, settings, family, rng)


def null_bar(nulls: Mapping[str, Outcome]) -> tuple[float, str] | None:
    """From the nulls' `carried`: the least that a candidate needs, and the null that sets it.

    The best of many candidates and the best of many nulls differ by luck, hence the margin.
    """
    tops = {name: carried.interval[1] for name, carried in nulls.items() if carried.interval}
    if not tops:
        return None
    strongest = max(tops, key=tops.__getitem__)
    return tops[strongest] + NULL_MARGIN * (1 - tops[strongest]), strongest


def refuted(claims: Mapping[str, Outcome]) -> list[str]:
    """Those whose whole interval lies under their least effect."""
    return [n for n, c in claims.items() if c.interval and c.interval[1] <= (c.least or 0)]


def decide_beliefs(candidates: Sequence[Mapping[str, Outcome]], alpha: float) -> list[Verdict]:
    """True if all is shown, by Holm's method on each one's largest p; false if any is refuted."""
    run = [{n: c for n, c in claims.items() if c != NOT_NEEDED} for claims in candidates]
    largest, verdicts = [largest_p(claims) for claims in run], []
    for claims, p, holm in zip(candidates, largest, correct(largest, "holm"), strict=True):
        if refuted(claims):
            holds = False
        elif holm is not None and holm <= alpha and all_passed(claims):
            holds = True
        else:
            holds = None
        verdicts.append(Verdict(holds, p, holm, _explain(claims, holds, len(candidates))))
    return verdicts


def _says(name: str, claim: Outcome) -> str:
    if claim.null:
        return f"{CLAIMS[name].says} clearly more than in {claim.null}"
    return CLAIMS[name].says


def _explain(claims: Mapping[str, Outcome], holds: bool | None, family: int) -> str:
    if holds:
        return "Every claim holds: it is a state that is carried, updated, forecasts and is used."
    if holds is False:
        said = ", and that ".join(_says(name, claims[name]) for name in refuted(claims))
        return f"The test rules out that {said}."
    reasons = list(dict.fromkeys(claim.reason for claim in claims.values() if claim.reason))
    if open_ := [_says(name, claim) for name, claim in claims.items() if claim.passed is False]:
        reasons.append(f"the rows cannot say whether {', or whether '.join(open_)}")
    alone = f"each claim holds alone, but not once {family} candidates are allowed for"
    return f"No verdict: {'; '.join(reasons) or alone}."
