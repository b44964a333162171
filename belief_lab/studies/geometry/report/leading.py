"""Which of a run's candidates its report names, and which it leads with."""

from belief_lab.studies.geometry.maths.recovery import Match
from belief_lab.studies.geometry.results import CandidateResult, Recoveries, Results

MOSTLY_TOKEN = 0.5
DRAWN_VERTICES = 4
"""The most that two views can show."""


def candidates(results: Results) -> list[CandidateResult]:
    return [entry for entry in results.candidates if not entry.ranked.proposal.is_null]


def nulls(results: Results) -> list[CandidateResult]:
    return [entry for entry in results.candidates if entry.ranked.proposal.is_null]


def finds(results: Results) -> list[CandidateResult]:
    return [entry for entry in candidates(results) if entry.verdict.belief_like]


def token_share(entry: CandidateResult) -> float | None:
    """The R² of its weights from the current token alone."""
    return (entry.measured.explained_by or {}).get("token")


def leading(results: Results) -> CandidateResult:
    """Choose the find that says most about context or, where there is none, the nearest miss."""
    if found := finds(results):
        return max(found, key=_merit)
    return max(candidates(results) or nulls(results), key=_nearness)


def best_matches(recovery: Recoveries) -> dict[str, Match]:
    """For each true component, the best of the methods' one-to-one matches."""
    matches = [m for scored in recovery.methods.values() if scored for m in scored.components]
    return {
        name: max((m for m in matches if m.name == name), key=lambda match: match.r2)
        for name in recovery.by_component
    }


def _merit(entry: CandidateResult) -> tuple[bool, bool, float]:
    is_mostly_context = (token_share(entry) or 0) <= MOSTLY_TOKEN
    can_be_drawn = (entry.ranked.n_vertices or 0) <= DRAWN_VERTICES
    return is_mostly_context, can_be_drawn, _effect(entry, "helps") or _effect(entry, "carried")


def _nearness(entry: CandidateResult) -> tuple[int, bool, int, float]:
    claims = sum(bool(claim.passed) for claim in entry.dynamics.values())
    controls = sum(bool(claim.passed) for claim in entry.measured.controls.values())
    return claims, entry.verdict.belief_like is None, controls, _effect(entry, "carried")


def _effect(entry: CandidateResult, name: str) -> float:
    return (entry.dynamics[name].effect or 0) if name in entry.dynamics else 0
