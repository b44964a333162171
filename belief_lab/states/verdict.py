"""The seven claims, their margins, and how they decide whether a state is belief-like."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from belief_lab.settings.common import section
from belief_lab.states.gains import Gain
from belief_lab.stats.claims import Claim
from belief_lab.stats.resampling import correct

MAX_RESAMPLES = 10_000
NULL_MARGIN = 0.1
"""The share of what the strongest null leaves that a candidate's `carried` must remove too."""
NOT_NEEDED = Claim(reason="`helps` is run only once the rest are shown")
"""Some other claim has then not passed, so this one could not make a find."""


@dataclass(frozen=True)
class Statement:
    setting: str
    """The one that holds its margin."""
    says: str
    denial: str
    """What holds if it is ruled out."""


CLAIMS = {
    "carried": Statement(
        "least_carried",
        says="the state is carried forward from token to token",
        denial="too little of it is carried forward from token to token",
    ),
    "updated": Statement(
        "least_updated", says="each token moves it", denial="tokens hardly move it"
    ),
    "lasting": Statement(
        "least_lasting",
        says="a token's effect on it lasts",
        denial="a token's effect on it does not last",
    ),
    "forecasts": Statement(
        "least_gain",
        says="what it gathers from tokens says something of the text to come",
        denial="what it gathers from tokens says nothing of the text to come",
    ),
    "expressed": Statement(
        "least_gain",
        says="the model's predictions follow it",
        denial="the model's predictions do not follow it",
    ),
    "graded": Statement(
        "least_graded",
        says="it is more than hard states or a count",
        denial="hard states or a count account for it",
    ),
    "helps": Statement(
        "least_gain",
        says="the model predicts worse with another document's state",
        denial="another document's state harms the model no more than a random edit does",
    ),
}


@section
class ClaimSettings:
    """The claims behind `belief_like`."""

    alpha: float = Field(default=0.05, gt=0, lt=1)
    """Family-wise level, by Holm's method across candidates."""
    resamples: int = Field(default=2000, ge=100, le=MAX_RESAMPLES)
    """Of the test groups, for each interval."""
    least_carried: float = Field(default=0.5, ge=0, lt=1)
    """The margin of `carried`, if no null raises it. It and the next four are shares."""
    least_updated: float = Field(default=0.05, ge=0, lt=1)
    """Of `updated`."""
    least_lasting: float = Field(default=0.01, ge=0, lt=1)
    """Of `lasting`."""
    least_graded: float = Field(default=0.05, ge=0, lt=1)
    """Of the claim `graded`."""
    least_gain: float = Field(default=0.0002, ge=0, lt=1)
    """Of `forecasts` and `expressed`, and in nats of `helps`."""
    rows: int = Field(default=100_000, ge=100)
    """Most rows of a candidate in the test of updating."""
    edited_tokens: int = Field(default=3072, ge=100)
    """Tokens that the model reads again for `helps`."""

    @property
    def margins(self) -> dict[str, float]:
        """For each claim, the effect that its whole interval must exceed."""
        return {name: getattr(self, statement.setting) for name, statement in CLAIMS.items()}

    def claim(self, name: str, gain: Gain, rng: np.random.Generator) -> Claim:
        return gain.claim(self.margins[name], rng, self.resamples)


@dataclass(frozen=True)
class Verdict:
    holds: bool | None
    p: float | None
    """The largest of its claims'."""
    p_holm: float | None
    reason: str


def strongest_null(nulls: Mapping[str, Claim]) -> tuple[str, float] | None:
    """From the nulls' `carried`: the strongest, and the margin that it sets for a candidate.

    The best of many candidates and the best of many nulls differ by luck, so it lies above both.
    """
    tops = {name: claim.interval[1] for name, claim in nulls.items() if claim.interval}
    if not tops:
        return None
    name = max(tops, key=tops.__getitem__)
    return name, tops[name] + NULL_MARGIN * (1 - tops[name])


def beyond_null(
    gain: Gain, null: str, margin: float, rng: np.random.Generator, resamples: int
) -> Claim:
    """`carried`, against the margin that a null sets."""
    claim = gain.claim(margin, rng, resamples)
    if claim.passed is False:
        return replace(claim, reason=f"it is not carried clearly more than the random {null}")
    return claim


def ruled_out(claims: Mapping[str, Claim], margins: Mapping[str, float]) -> list[str]:
    """The names of those whose whole interval lies under their margin."""
    return [n for n, claim in claims.items() if claim.interval and claim.interval[1] <= margins[n]]


def largest_p(claims: Mapping[str, Claim]) -> float | None:
    """The p-value for all of them together; None if one could not be tested."""
    known = [claim.p for claim in claims.values() if claim.p is not None]
    return max(known) if len(known) == len(claims) else None


def all_passed(claims: Mapping[str, Claim]) -> bool:
    return all(claim.passed for claim in claims.values())


def decide_beliefs(
    candidates: Sequence[Mapping[str, Claim]], margins: Sequence[Mapping[str, float]], alpha: float
) -> list[Verdict]:
    """Whether each of a family is belief-like, by Holm's method on each one's largest p."""
    run = [{n: c for n, c in claims.items() if c != NOT_NEEDED} for claims in candidates]
    largest, verdicts = [largest_p(claims) for claims in run], []
    corrected = correct(largest, "holm")
    for claims, bars, p, p_holm in zip(run, margins, largest, corrected, strict=True):
        if denied := ruled_out(claims, bars):
            denials = "; ".join(claims[name].reason or CLAIMS[name].denial for name in denied)
            holds, reason = False, f"{denials[0].upper()}{denials[1:]}."
        elif all_passed(claims) and p_holm is not None and p_holm <= alpha:
            holds, reason = True, "Every claim holds."
        else:
            holds, reason = None, f"No verdict: {_why_open(claims, len(candidates))}."
        verdicts.append(Verdict(holds, p, p_holm, reason))
    return verdicts


def decide_belief(claims: Mapping[str, Claim], settings: ClaimSettings) -> Verdict:
    """The verdict on a state that was tested alone."""
    return decide_beliefs([claims], [settings.margins], settings.alpha)[0]


def _why_open(claims: Mapping[str, Claim], family: int) -> str:
    reasons = list(dict.fromkeys(claim.reason for claim in claims.values() if claim.reason))
    unsure = [CLAIMS[n].says for n, c in claims.items() if c.passed is False and not c.reason]
    if unsure:
        reasons.append(f"the data cannot say whether {', or whether '.join(unsure)}")
    if reasons:
        return "; ".join(reasons)
    return f"each claim holds alone, but not once {family} candidates are allowed for"
