"""Stages of the linear probes: their tests, the layer sweep, and the probe that is kept."""

import numpy as np

from belief_lab.pipelines.spectrum.vectors import Vectors, stored_splits
from belief_lab.probing.ablation import fit_leace, refit_r2, unit
from belief_lab.probing.holdouts import make_holdouts
from belief_lab.probing.layers import sweep_layers
from belief_lab.probing.lexical import fit_lexicon
from belief_lab.probing.linear import fit_logistic, fit_ridge
from belief_lab.probing.metrics import spread
from belief_lab.probing.study import study
from belief_lab.runs import console
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.runs.store import plain, write_arrays, write_json
from belief_lab.settings.spectrum import LayerSettings, ProbeSettings


@stage("linear_probes", version=1)
def probe_linearly(job: Job, *, vectors: Vectors, splits: Stage, settings: ProbeSettings) -> None:
    """Every representation gets the same shuffles, as it gets the same splits."""
    labels, holdouts = stored_splits(splits)
    features = vectors.features()
    findings, fits = study(
        features,
        labels,
        holdouts,
        alpha=settings.alpha,
        c=settings.c,
        permutations=settings.permutations,
        controls=settings.controls,
        rng=job.rng("study"),
    )
    erased = np.empty(len(holdouts))
    for n, holdout in enumerate(console.track(holdouts, "LEACE")):
        x = features(holdout)
        erasure = fit_leace(x[holdout.train], labels.score[holdout.train])
        erased[n] = refit_r2(x, holdout, labels.score, erasure, settings.alpha)
    leace = {"ridge_r2": erased.mean(), "ridge_r2_sd": spread(erased)}
    write_json(job.path / "findings.json", plain(findings) | {"leace": leace})
    predictions = {
        "ridge": np.concatenate([fit.score for fit in fits]),
        "logistic": np.concatenate([fit.tier for fit in fits]),
    }
    write_arrays(job.path / "predictions.safetensors", predictions)


@stage("layer_sweep", version=1)
def compare_layers(
    job: Job,
    *,
    embedding: Stage,
    sites: list[str],
    splits: Stage,
    settings: LayerSettings,
    parts: int,
    alpha: float,
    c: float,
) -> None:
    labels, _ = stored_splits(splits)
    rows = np.sort(job.rng("rows").permutation(len(labels.score))[: settings.max_rows])
    labels = labels.take(rows)
    sweep = sweep_layers(
        ((s, Vectors(embedding, s).whole()[rows]) for s in console.track(sites, "layers")),
        labels,
        make_holdouts(labels.block, settings.splits, parts, job.rng("splits")),
        alpha=alpha,
        c=c,
        neighbours=settings.neighbours,
        rng=job.rng("inner"),
    )
    write_json(job.path / "sweep.json", sweep)


@stage("final_probe", version=1, seeded=False)
def fit_final_probe(job: Job, *, vectors: Vectors, splits: Stage, alpha: float, c: float) -> None:
    """Both linear probes on all rows, for new sentences. No reported figure comes from them."""
    labels, _ = stored_splits(splits)
    x = vectors.whole()
    ridge, logistic = fit_ridge(x, labels.score, alpha), fit_logistic(x, labels.tier, c)
    weights, bias = logistic.coef_, logistic.intercept_
    if len(bias) == 1:  # two tiers: scikit-learn keeps only the second one's logit
        weights, bias = np.r_[0 * weights, weights], np.r_[0, bias]
    arrays = {
        "score_weights": ridge.coef_,
        "score_bias": np.array([ridge.intercept_]),
        "direction": unit(ridge.coef_),
        "tier_weights": weights,
        "tier_bias": bias,
    }
    terms = None
    if vectors.site is None:
        lexicon = fit_lexicon(vectors.stage.json("texts"))
        terms, arrays["idf"] = lexicon.terms, lexicon.idf
    write_json(job.path / "terms.json", terms)
    write_arrays(job.path / "probe.safetensors", arrays)
