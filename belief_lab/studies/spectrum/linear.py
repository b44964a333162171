"""Stages of the linear probes: their tests, the layer sweep, and the probe that is kept."""

from dataclasses import replace

import numpy as np

from belief_lab.runs import console
from belief_lab.runs.files import Format, as_arrays, as_json, as_named_arrays
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.studies.spectrum.maths.ablation import fit_leace, refit_r2
from belief_lab.studies.spectrum.maths.frozen import FrozenProbe, freeze
from belief_lab.studies.spectrum.maths.holdouts import make_holdouts
from belief_lab.studies.spectrum.maths.layers import Sweep, sweep_layers
from belief_lab.studies.spectrum.maths.lexical import Lexicon, Terms, choose_terms, fit_lexicon
from belief_lab.studies.spectrum.maths.metrics import spread
from belief_lab.studies.spectrum.maths.penalties import Penalty
from belief_lab.studies.spectrum.maths.probing import LinearResults, probe_splits
from belief_lab.studies.spectrum.maths.scaling import centre_of
from belief_lab.studies.spectrum.results import Leace
from belief_lab.studies.spectrum.settings import LayerSettings, LinearProbeSettings
from belief_lab.studies.spectrum.vectors import Embedding, Splits, Vectors


class LinearProbes(Stage):
    results = as_json(tuple[LinearResults, Leace])
    predictions = as_named_arrays()
    """By probe, those for each split's test rows in turn."""


class LayerSweep(Stage):
    sweep = as_json(Sweep)


class FinalProbe(Stage):
    probe = as_arrays(FrozenProbe)
    terms = as_json(list[str])
    kind: Format[Terms] = as_json(Terms)  # type: ignore[arg-type]

    def lexicon(self) -> Lexicon:
        return Lexicon(self.terms.read(), np.asarray(self.probe.read().idf), self.kind.read())


@stage("linear_probes")
def probe_linearly(
    job: Job, out: LinearProbes, *, vectors: Vectors, splits: Splits, settings: LinearProbeSettings
) -> None:
    """Every representation gets the same shuffles, as it gets the same splits."""
    labels, holdouts = splits.read()
    features = vectors.features()
    results, fits = probe_splits(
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
        erased[n] = refit_r2(x, holdout, labels.score, erasure, fits[n].alpha)
    out.results.write((results, Leace(erased.mean(), spread(erased))))
    predictions = {
        "ridge": np.concatenate([fit.score for fit in fits]),
        "logistic": np.concatenate([fit.tier for fit in fits]),
    }
    out.predictions.write(predictions)


@stage("layer_sweep")
def compare_layers(
    job: Job,
    out: LayerSweep,
    *,
    embedding: Embedding,
    sites: list[str],
    splits: Splits,
    settings: LayerSettings,
    parts: int,
    alpha: Penalty,
    c: Penalty,
    centre: bool,
) -> None:
    labels, _ = splits.read()
    rows = np.sort(job.rng("rows").permutation(len(labels.score))[: settings.max_rows])
    labels = labels.take(rows)
    sweep = sweep_layers(
        ((s, embedding.rows(s)[rows]) for s in console.track(sites, "layers")),
        labels,
        make_holdouts(labels.group, settings.splits, parts, job.rng("splits")),
        alpha=alpha,
        c=c,
        centre=centre,
        neighbours=settings.neighbours,
        rng=job.rng("inner"),
    )
    out.sweep.write(sweep)


@stage("final_probe", seeded=False)
def fit_final_probe(
    job: Job, out: FinalProbe, *, vectors: Vectors, splits: Splits, alpha: float, c: float
) -> None:
    """Both linear probes on all rows, for new sentences. No reported figure comes from them."""
    labels, _ = splits.read()
    probe = freeze(vectors.whole(), labels, alpha, c)
    if vectors.site is None:
        texts = vectors.stage.plain_texts()
        lexicon = fit_lexicon(texts, choose_terms(texts))
        out.terms.write(lexicon.terms)
        out.kind.write(lexicon.kind)
        probe = replace(probe, idf=lexicon.idf)
    elif vectors.centre:
        probe = replace(probe, centre=centre_of(vectors.stage.rows(vectors.site)))
    out.probe.write(probe)
