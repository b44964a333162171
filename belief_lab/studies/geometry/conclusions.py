"""From each candidate's tests to its verdicts, which also depend on the others that were tested."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from belief_lab.datamodules.rows import RowIndex, Rows
from belief_lab.runs.stages import Job
from belief_lab.states.verdict import beyond_null, decide_beliefs, strongest_null
from belief_lab.stats.claims import Claim
from belief_lab.stats.regression import r2
from belief_lab.stats.resampling import correct
from belief_lab.stats.ridge import least_squares
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.feature_series import features_in, timeline_of
from belief_lab.studies.geometry.maths.candidates import Candidate
from belief_lab.studies.geometry.maths.published import Comparison
from belief_lab.studies.geometry.maths.verdict import decide_mixtures
from belief_lab.studies.geometry.results import (
    CandidateResult,
    Measured,
    Proposal,
    Ranked,
    Verdicts,
)
from belief_lab.studies.geometry.updating import Updating

SAME_STATE = 0.8
"""One state holds another if it explains so much of the other's variance."""
COMPARED_ROWS = 20_000


def conclude(
    job: Job,
    chosen: Sequence[Ranked],
    measured: Mapping[str, Measured],
    updating: Mapping[str, Updating],
    helps: Mapping[str, Claim],
    states: Mapping[str, np.ndarray],
    settings: VerdictSettings,
) -> list[CandidateResult]:
    """Each candidate with its tests and verdicts. Candidates and nulls are corrected apart.

    `states` holds their values (rows, r), all on the same rows.
    """
    proposals = [each.proposal for each in chosen]
    claims, margins, raised_by = {}, {}, {}
    for proposal in proposals:
        name, gain = proposal.id, updating[proposal.id].carried
        claims[name], margins[name] = dict(updating[name].claims), settings.margins
        nulls = {n: updating[n].claims["carried"] for n in nulls_of(proposal, proposals, states)}
        null, margin = strongest_null(nulls) or ("", 0.0)
        if gain and margin > settings.least_carried:
            rng = job.rng("against nulls", name)
            claims[name]["carried"] = beyond_null(gain, null, margin, rng, settings.resamples)
            margins[name]["carried"], raised_by[name] = margin, null
        if name in helps:
            claims[name]["helps"] = helps[name]
    results = {}
    for is_null in (False, True):
        family = {each.proposal.id: each for each in chosen if each.proposal.is_null == is_null}
        published = [measured[name].published for name in family]
        near = _bonferroni([test.near_vertex for test in published])
        interior = _bonferroni([test.interior for test in published])
        shapes = decide_mixtures([measured[name].controls for name in family], settings.alpha)
        beliefs = decide_beliefs(
            [claims[name] for name in family], [margins[name] for name in family], settings.alpha
        )
        for n, name in enumerate(family):
            corrected = replace(published[n], near_vertex=near[n], interior=interior[n])
            results[name] = CandidateResult(
                ranked=family[name],
                measured=replace(measured[name], published=corrected),
                verdict=Verdicts.of(beliefs[n], shapes[n]),
                dynamics=claims[name],
                memory=updating[name].memory,
                margins={claim: margins[name][claim] for claim in claims[name]},
                strongest_null=raised_by.get(name),
            )
    finds = [each for each in proposals if results[each.id].verdict.belief_like]
    part_of = nested_finds(finds, states)
    return [replace(results[each.id], part_of=part_of.get(each.id)) for each in proposals]


def nulls_of(
    proposal: Proposal, proposals: Sequence[Proposal], states: Mapping[str, np.ndarray]
) -> list[str]:
    """The other nulls of its method, less those that only read its own state again.

    Where one belief fills the stream, any random directions do that, and say nothing against it.
    """
    name = proposal.id
    nulls = [each.id for each in proposals if each.is_null and each.method == proposal.method]
    return [null for null in nulls if null != name and _held(null, name, states) < SAME_STATE]


def nested_finds(finds: Sequence[Proposal], states: Mapping[str, np.ndarray]) -> dict[str, str]:
    """For each find that a candidate holds, that candidate. The larger or the earlier holds."""
    known = [each for each in finds if each.id in states]
    wholes: list[str] = []
    part_of = {}
    for each in sorted(known, key=lambda each: (each.is_null, -states[each.id].shape[1])):
        shares = {whole: _held(each.id, whole, states) for whole in wholes}
        if max(shares.values(), default=0) >= SAME_STATE:
            part_of[each.id] = max(shares, key=shares.__getitem__)
        elif not each.is_null:
            wholes.append(each.id)
    return part_of


def common_states(
    rows: Rows, candidates: Mapping[str, Candidate], updating: Mapping[str, Updating]
) -> dict[str, np.ndarray]:
    """The candidates' states (rows, r) on the first stored rows, centred by position."""
    if len(candidates) < 2:
        return {}
    sizes = np.cumsum([len(rows.index(shard)) for shard in rows.dense_shards])
    shards = rows.dense_shards[: np.searchsorted(sizes, COMPARED_ROWS) + 1]
    timeline = timeline_of(RowIndex.concatenate(map(rows.index, shards)))
    features = [features_in(rows, shard, candidates) for shard in shards]
    states = {}
    for name in candidates:
        if state := updating[name].state:
            states[name] = timeline.centred(np.concatenate([state(f[name]) for f in features]))
    return states


def _held(part: str, whole: str, states: Mapping[str, np.ndarray]) -> float:
    """The share of one state's variance that another explains."""
    if part not in states or whole not in states:
        return 0.0
    return r2(states[part], least_squares(states[whole], states[part])(states[whole]))


def _bonferroni(tests: list[Comparison]) -> list[Comparison]:
    corrected = correct([test.p for test in tests], "bonferroni")
    return [replace(t, p_bonferroni=corrected[n], by_target=None) for n, t in enumerate(tests)]
