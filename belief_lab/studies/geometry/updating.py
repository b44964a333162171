"""The test of updating on a candidate's features: a quick form that ranks it, and the full one."""

from dataclasses import dataclass

import numpy as np

from belief_lab.datamodules.rows import RowIndex
from belief_lab.states.assessment import has_enough_steps, observed_gains
from belief_lab.states.codes import Coder
from belief_lab.states.forecasting import expressed, forecasts
from belief_lab.states.gains import Gain, least
from belief_lab.states.memory import Memory, describe
from belief_lab.states.series import StateSeries
from belief_lab.states.updating import beyond_vertices, carried, updated
from belief_lab.states.verdict import CLAIMS, ClaimSettings
from belief_lab.stats.claims import Claim
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.feature_series import FeatureSeries, timeline_of
from belief_lab.studies.geometry.maths.candidates import Candidate, Cluster
from belief_lab.studies.geometry.maths.coordinates import StateMap
from belief_lab.studies.geometry.results import Screen
from belief_lab.studies.geometry.samples import Sample

UNORDERED = "no positions were given, so the rows have no order"
NO_TOKENS = "no tokens were given"


@dataclass(frozen=True)
class Vocabulary:
    tokens: np.ndarray
    """Those that occur in the corpus, in order."""
    counts: np.ndarray
    vectors: np.ndarray
    """Their embeddings."""


@dataclass(frozen=True)
class Updating:
    """Every claim but `helps`. The other fields are None if the claims could not be tested."""

    claims: dict[str, Claim]
    memory: Memory | None = None
    state: StateMap | None = None
    carried: Gain | None = None
    """By document, so that it can be measured again against the nulls."""

    @classmethod
    def untested(cls, reason: str) -> "Updating":
        return cls({name: Claim(reason=reason) for name in CLAIMS if name != "helps"})


def is_ordered(index: RowIndex) -> bool:
    return bool(index.position.min(initial=0) >= 0)


def what_rows_lack(index: RowIndex) -> str:
    """What given arrays lack for the test; empty if nothing."""
    reasons = [NO_TOKENS] if (index.token < 0).any() else []
    if not is_ordered(index):
        reasons.append(UNORDERED)
    return ", and ".join(reasons)


def screen(
    followed: FeatureSeries, candidate: Candidate, least_carried: float, rng: np.random.Generator
) -> Screen | None:
    """Fit on fit documents and score on select documents, without embeddings or the model."""
    if not (made := _series(followed, candidate, Split.SELECT)):
        return None
    series = made[0]
    whole = carried(series)
    if whole.share >= least_carried:
        whole = _also_without_strongest(whole, series, followed, candidate)
    return Screen(
        carried=whole.share,
        updated=updated(series).share,
        forecasts=forecasts(series).share,
        graded=beyond_vertices(series, rng).share,
    )


def assess_updating(
    followed: FeatureSeries,
    candidate: Candidate,
    sample: Sample,
    targets: np.ndarray,
    settings: ClaimSettings,
    rng: np.random.Generator,
    *,
    vocabulary: Vocabulary | None = None,
    searched: bool = False,
) -> Updating:
    """Fit on fit and select documents, and score on test documents.

    `targets` are the model's outputs on the sample's rows. A candidate is `searched` if it was
    picked from many.
    """
    if not (made := _series(followed, candidate, Split.TEST, vocabulary)):
        return Updating.untested("its state is known on too few consecutive rows")
    series, state = made
    in_outputs = expressed(timeline_of(sample.index), state(sample.features), targets)
    gains = observed_gains(series, in_outputs, rng)
    if searched and gains["carried"].share >= settings.least_carried:
        gains["carried"] = _also_without_strongest(gains["carried"], series, followed, candidate)
    test = ~series.timeline.train
    return Updating(
        claims={name: settings.claim(name, gain, rng) for name, gain in gains.items()},
        memory=describe(series.timeline[test], series.z[test]),
        state=state,
        carried=gains["carried"].by_document(),
    )


def _also_without_strongest(
    whole: Gain, series: StateSeries, followed: FeatureSeries, candidate: Candidate
) -> Gain:
    """A cluster from a search must also be carried without the latent that varies most.

    Otherwise every group that held one lasting latent would pass, and so would the nulls.
    """
    if not isinstance(candidate, Cluster):
        return whole
    covariance = series.timeline.covariance(followed.features)
    variances = covariance.diagonal() * np.square(candidate.write).sum(1)
    others = np.argsort(variances)[:-1]
    if not variances[others].any():
        return whole
    state = StateMap.fit(covariance[np.ix_(others, others)], candidate.write[others])
    rest = StateSeries(series.coder, state(followed.features[:, others]), series.active)
    return least([whole, carried(rest)])


def _series(
    followed: FeatureSeries,
    candidate: Candidate,
    scored: Split,
    vocabulary: Vocabulary | None = None,
) -> tuple[StateSeries, StateMap] | None:
    timeline, active = timeline_of(followed.index, scored), followed.active
    if not has_enough_steps(timeline, active):
        return None
    state, embeddings = StateMap.fit(timeline.covariance(followed.features), candidate.write), None
    if vocabulary:
        known = np.searchsorted(vocabulary.tokens, np.unique(timeline.tokens))
        embeddings = vocabulary.vectors[known]
    return StateSeries(Coder(timeline, embeddings), state(followed.features), active), state
