"""Fit simplices to candidates' features: every K once, then the chosen K with restarts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from belief_lab.runs.stages import Job
from belief_lab.runs.threads import in_processes
from belief_lab.stats.archetypes import Frame
from belief_lab.stats.simplex import vertex_errors
from belief_lab.studies.geometry.analysis_settings import AanetSettings
from belief_lab.studies.geometry.maths.controls import shape_effects
from belief_lab.studies.geometry.maths.elbows import Elbow, choose_vertices, find_elbow
from belief_lab.studies.geometry.maths.evidence import Simplex
from belief_lab.studies.geometry.maths.hulls import Hulls
from belief_lab.studies.geometry.stages.banks import Cloud, Fit, train_bank

LEAST_FIT_ROWS, LEAST_SELECT_ROWS = 50, 20


@dataclass(frozen=True)
class SplitFeatures:
    """A candidate's features on its active fit and select rows."""

    fit: np.ndarray
    select: np.ndarray
    frame: Frame
    active_share: float

    def cloud(self, name: str, ks: range) -> Cloud:
        return Cloud(name, self.frame(self.fit), self.frame(self.select), ks)


@dataclass(frozen=True)
class Search:
    """What the loss curves say of a candidate. All of it comes from the select rows."""

    reconstruction: list[float]
    """For K = 2, 3, …, as shares of the variance."""
    penalty: list[float]
    elbow: Elbow
    """Ours: it sets K where the linear rank does not."""
    reconstruction_elbow: Elbow
    penalty_elbow: Elbow
    """These two are the paper's, for its filter."""
    tightness: float
    misfit: float
    """The effects of `cornered` and `joint`."""
    linear_rank: int | None = None
    """The axes before a gap in the cloud's singular values, if there is one."""


def unfit(fit: np.ndarray, select: np.ndarray, write: np.ndarray) -> str | None:
    """Why no simplex can be fitted to these features, if so."""
    if len(fit) < LEAST_FIT_ROWS or len(select) < LEAST_SELECT_ROWS:
        return (
            f"it is active on {len(fit)} fit and {len(select)} select rows,"
            f" and {LEAST_FIT_ROWS} and {LEAST_SELECT_ROWS} are needed"
        )
    if not (write[np.ptp(fit, axis=0) > 0].any() and write[np.ptp(select, axis=0) > 0].any()):
        return "what it writes never varies"
    return None


def search(
    job: Job, candidates: Mapping[str, SplitFeatures], settings: AanetSettings, shard: str
) -> dict[str, Search]:
    ks = range(2, settings.max_vertices + 1)
    clouds = [features.cloud(name, ks) for name, features in candidates.items()]
    fits = train_bank(job, clouds, settings.restarts, settings, shard)
    best = [(name, own, [fits[name, k][0] for k in ks]) for name, own in candidates.items()]
    return dict(zip(candidates, in_processes(partial(_search_of, job), best), strict=True))


def _search_of(job: Job, fitted: tuple[str, SplitFeatures, list[Fit]]) -> Search:
    """From a candidate's name, its features, and its best fit at each K from 2."""
    name, features, fits = fitted
    select = features.frame(features.select)
    variance = np.square(select).sum(1).mean()
    losses, penalties = [f.reconstruction / variance for f in fits], [f.penalty for f in fits]
    elbow = choose_vertices(losses, most=select.shape[1] + 1)
    simplex, rng = _simplex(features, fits[elbow.k - 2]), job.rng("shape", name)
    tightness, misfit = shape_effects(simplex, features.select, features.active_share, rng)
    return Search(
        reconstruction=losses,
        penalty=penalties,
        elbow=elbow,
        reconstruction_elbow=find_elbow(losses, 2),
        penalty_elbow=find_elbow(penalties, 2),
        tightness=tightness,
        misfit=misfit,
    )


def refit(
    job: Job,
    candidates: Mapping[str, SplitFeatures],
    ks: Mapping[str, int],
    settings: AanetSettings,
    shard: str,
) -> dict[str, tuple[Simplex, float | None]]:
    """Each candidate's best restart, and how many edges the others' vertices lie from its own."""
    clouds = [f.cloud(name, range(ks[name], ks[name] + 1)) for name, f in candidates.items()]
    fits = train_bank(job, clouds, settings.final_restarts, settings, shard)
    found = {}
    for cloud in clouds:
        best, *others = fits[cloud.name, ks[cloud.name]]
        shifts = [vertex_errors(f.network.vertices(), best.network.vertices()) for f in others]
        spread = float(np.mean(shifts)) if shifts else None
        found[cloud.name] = _simplex(candidates[cloud.name], best), spread
    return found


def _simplex(features: SplitFeatures, fit: Fit) -> Simplex:
    hulls = Hulls.fit(features.frame(features.fit), fit.network.vertices())
    return Simplex(features.frame, fit.network, hulls)
