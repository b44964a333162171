"""The spectrum study: rated sentences → representations → probes → tests."""

from dataclasses import replace

import numpy as np

from belief_lab.datamodules.rated import Rated, read_rated
from belief_lab.language.models import model_source
from belief_lab.language.sentences import OUTPUT, Encoder
from belief_lab.probing.metrics import Gain, paired_gain
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.results import dumped
from belief_lab.runs.stages import Source
from belief_lab.studies.spectrum import vectors as stored
from belief_lab.studies.spectrum.findings import headlines, summary
from belief_lab.studies.spectrum.linear import compare_layers, fit_final_probe, probe_linearly
from belief_lab.studies.spectrum.mlps import probe_with_mlps, with_mlps
from belief_lab.studies.spectrum.outputs import OUTPUTS, Probed, write_outputs
from belief_lab.studies.spectrum.pictures import draw_maps, log_projector
from belief_lab.studies.spectrum.planning import plan, sites_of
from belief_lab.studies.spectrum.results import Data, Erased, Probing, Protocol, Reading, Results
from belief_lab.studies.spectrum.settings import TFIDF, VECTORS, SpectrumConfig
from belief_lab.studies.spectrum.vectors import Splits, Vectors

__all__ = ["OUTPUTS", "headlines", "plan", "run", "summary"]


def run(config: SpectrumConfig, run: Run) -> Results:
    rated = read_rated(config.data)
    splits = run.stage(stored.split_rows, labels=rated.labels, settings=config.splits)
    probed = {
        name: _probe(config, run, rated, splits, name, vectors, reading)
        for name, (vectors, reading) in _represent(config, run, rated, splits).items()
    }
    found = {name: each.found for name, each in probed.items()}
    for name in found.keys() - {TFIDF} if TFIDF in found else ():
        gains = _gains(found[name], found[TFIDF], splits)
        found[name] = replace(found[name], gain_over_tfidf=gains)
    sizes = np.bincount(rated.labels.tier)
    data = Data(rated.bundled, rated.notes, rated.repeated, rated.skipped, sizes)
    protocol = Protocol(config.splits, config.probes, config.mlp)
    results = Results(len(rated.rows), rated.tiers, data, protocol, found)
    write_outputs(run.outbox, dumped(results), rated, splits, probed)
    return results


def _represent(
    config: SpectrumConfig, run: Run, rated: Rated, splits: Splits
) -> dict[str, tuple[Vectors, Reading | None]]:
    """Each representation's vectors, and what is known of it before it is probed."""
    if rated.texts is None:
        own = run.stage(stored.keep_vectors, file=Source.of(str(config.data.path)))
        return {VECTORS: (Vectors(own, VECTORS), None)}
    encoders = {  # all are looked up before the first is loaded
        name: Encoder(model_source(model.model, model.gpus), sites_of(name, model), model.pooling)
        for name, model in config.models.items()
    }
    sentences = run.stage(stored.keep_sentences, texts=rated.texts)
    found: dict[str, tuple[Vectors, Reading | None]] = {}
    for name, encoder in encoders.items():
        model, source, sizes = config.models[name], encoder.source, config.embedding
        recipe = stored.embed.named(f"{name}/embedding")
        embedding = run.stage(recipe, sentences=sentences, encoder=encoder, settings=sizes)
        truncated, sweep = int(embedding.rows("truncated").sum()), None
        console.say(f"{name}: {truncated:,} of {len(rated.texts):,} sentences truncated")
        if model.layer_sweep:
            sweep = run.stage(
                compare_layers.named(f"{name}/layer_sweep"),
                embedding=embedding,
                sites=[str(site) for site in encoder.sites],
                splits=splits,
                settings=config.layers,
                parts=config.splits.parts,
                alpha=config.probes.alpha,
                c=config.probes.c,
            ).sweep.read()
        how = model.site, model.pooling if model.site else None, config.embedding.max_tokens
        reading = Reading(source.location, source.fingerprint, *how, truncated, sweep)
        found[name] = Vectors(embedding, model.site or OUTPUT), reading
    return found | ({TFIDF: (Vectors(sentences), None)} if config.tfidf else {})


def _probe(
    config: SpectrumConfig,
    run: Run,
    rated: Rated,
    splits: Splits,
    name: str,
    vectors: Vectors,
    reading: Reading | None,
) -> Probed:
    alpha, c, mlps, maps = config.probes.alpha, config.probes.c, None, None
    testing = probe_linearly.named(f"{name}/linear_probes")
    linear = run.stage(testing, vectors=vectors, splits=splits, settings=config.probes)
    keeping = fit_final_probe.named(f"{name}/final_probe")
    final = run.stage(keeping, vectors=vectors, splits=splits, alpha=alpha, c=c)
    own, leace = linear.findings.read()
    erased = Erased(own.ablation), Erased(leace)
    found = Probing(reading, own.ridge, own.logistic, own.locality, own.permutation, *erased)
    if config.mlp.enabled:
        training = probe_with_mlps.named(f"{name}/mlp_probes")
        mlps = run.stage(training, vectors=vectors, splits=splits, settings=config.mlp, alpha=alpha)
        found = with_mlps(found, mlps, splits)
    if config.umap.enabled:
        maps = run.stage(draw_maps.named(f"{name}/umap"), vectors=vectors, settings=config.umap)
    if name != TFIDF:
        names = rated.texts or [f"row {row}" for row in rated.rows]
        logging = log_projector.named(f"{name}/projector")
        run.stage(logging, vectors=vectors, splits=splits, names=names, tiers=rated.tiers, tag=name)
    return Probed(found, linear, final, mlps, maps)


def _gains(ours: Probing, baseline: Probing, splits: Splits) -> dict[str, Gain]:
    held_out = splits.file.read()["held_out"].mean()
    figures = {"ridge": "r2", "logistic": "f1", "mlp_regressor": "r2", "mlp_classifier": "f1"}
    return {
        f"{probe}_{figure}": paired_gain(
            getattr(getattr(ours, probe), f"{figure}_by_split"),
            getattr(getattr(baseline, probe), f"{figure}_by_split"),
            held_out / (1 - held_out),
        )
        for probe, figure in figures.items()
        if getattr(getattr(ours, probe), figure) is not None
    }
