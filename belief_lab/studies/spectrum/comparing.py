"""What needs all the representations: their differences, and the final verdict of each claim."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from belief_lab.stats.claims import Claim, corrected
from belief_lab.studies.spectrum.maths.claims import resting_on_decodable
from belief_lab.studies.spectrum.maths.holdouts import Holdout, Ratings
from belief_lab.studies.spectrum.maths.metrics import PairedGain, paired_gain
from belief_lab.studies.spectrum.results import PairedDifference, RepresentationResult
from belief_lab.studies.spectrum.settings import TFIDF

Representations = dict[str, RepresentationResult]


def compare(
    found: Representations, labels: Ratings, holdouts: list[Holdout]
) -> tuple[Representations, list[PairedDifference]]:
    """Add each representation's gains over TF-IDF, and give every pair's difference in R²."""
    held_out = np.mean([len(holdout.test) for holdout in holdouts]) / len(labels.score)
    groups = len(np.unique(labels.group))

    def gains(ours: RepresentationResult, baseline: RepresentationResult) -> dict[str, PairedGain]:
        theirs = _figures_by_split(baseline)
        return {
            figure: paired_gain(values, theirs[figure], held_out / (1 - held_out), groups=groups)
            for figure, values in _figures_by_split(ours).items()
        }

    compared = dict(found)
    for name, each in found.items():
        if TFIDF in found and name != TFIDF:
            over_tfidf = gains(each, found[TFIDF])
            r2 = over_tfidf["ridge_r2"]
            claim = Claim.of(r2.mean, (r2.low, r2.high), min(len(holdouts), groups), margin=0)
            claims = each.claims | {"beyond_tfidf": claim}
            compared[name] = replace(each, gain_over_tfidf=over_tfidf, claims=claims)
    differences = []
    for a, b in combinations(found, 2):
        r2 = gains(found[a], found[b])["ridge_r2"]
        differences.append(PairedDifference(a, b, r2.mean, (r2.low, r2.high)))
    return compared, differences


def _figures_by_split(each: RepresentationResult) -> dict[str, np.ndarray]:
    scores = {f"{key}_r2": probe.r2_by_split for key, probe in each.score_probes.items()}
    return scores | {f"{key}_f1": probe.f1_by_split for key, probe in each.tier_probes.items()}


def settle_claims(found: Representations) -> Representations:
    """Correct `decodable` for the number of representations, and refuse what rested on it."""
    claims = corrected([each.claims["decodable"] for each in found.values()])
    decodable = dict(zip(found, claims, strict=True))
    settled = {}
    for name, each in found.items():
        own = each.claims | {"decodable": decodable[name]}
        has_blind_judge = each.steering and decodable[each.steering.judge].passed is False
        if has_blind_judge:
            reason = "the judge's probe was not shown to read the score"
            own["steers"] = replace(own["steers"], passed=None, reason=reason)
        settled[name] = replace(each, claims=resting_on_decodable(own))
    return settled
