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

NESTED_SHARE = 0.8
"""A find is part of another that explains so much of its state's variance."""
NESTING_ROWS = 20_000


def conclude(
    job: Job,
    chosen: Sequence[Ranked],
    measured: Mapping[str, Measured],
    updating: Mapping[str, Updating],
    helps: Mapping[str, Claim],
    settings: VerdictSettings,
) -> list[CandidateResult]:
    """Each candidate with its tests and verdicts. Candidates and nulls are corrected apart."""
    proposals = [each.proposal for each in chosen]
    claims, margins, raised_by = {}, {}, {}
    for proposal in proposals:
        name, gain = proposal.id, updating[proposal.id].carried
        claims[name], margins[name] = dict(updating[name].claims), settings.margins
        null, margin = _strongest_other_null(proposal, proposals, updating) or ("", 0.0)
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
    return [results[proposal.id] for proposal in proposals]


def _strongest_other_null(
    proposal: Proposal, proposals: Sequence[Proposal], updating: Mapping[str, Updating]
) -> tuple[str, float] | None:
    """Among those of its own method, with the margin that it sets for `carried`."""
    nulls = [each.id for each in proposals if each.is_null and each.method == proposal.method]
    return strongest_null({n: updating[n].claims["carried"] for n in nulls if n != proposal.id})


def nested_finds(
    rows: Rows, finds: Mapping[str, Candidate], updating: Mapping[str, Updating]
) -> dict[str, str]:
    """For each find that another holds, the id of that other."""
    if len(finds) < 2:
        return {}
    sizes = np.cumsum([len(rows.index(shard)) for shard in rows.dense_shards])
    shards = rows.dense_shards[: np.searchsorted(sizes, NESTING_ROWS) + 1]
    timeline = timeline_of(RowIndex.concatenate(map(rows.index, shards)))
    features = [features_in(rows, shard, finds) for shard in shards]
    states = {}
    for name in finds:
        if state := updating[name].state:
            states[name] = timeline.centred(np.concatenate([state(f[name]) for f in features]))
    return nested_states(states)


def nested_states(states: Mapping[str, np.ndarray]) -> dict[str, str]:
    """From states (rows, r) on the same rows. Of two with as many dimensions, the first holds."""
    wholes: dict[str, np.ndarray] = {}
    part_of = {}
    for name in sorted(states, key=lambda name: -states[name].shape[1]):
        values = states[name]
        shares = {n: r2(values, least_squares(x, values)(x)) for n, x in wholes.items()}
        if max(shares.values(), default=0) >= NESTED_SHARE:
            part_of[name] = max(shares, key=shares.__getitem__)
        else:
            wholes[name] = values
    return part_of


def _bonferroni(tests: list[Comparison]) -> list[Comparison]:
    corrected = correct([test.p for test in tests], "bonferroni")
    return [replace(t, p_bonferroni=corrected[n], by_target=None) for n, t in enumerate(tests)]
