"""The spectrum study: rated sentences → representations → probes → tests."""

from pathlib import Path
from typing import Any

import numpy as np

from belief_lab.datamodules.rated import Rated, read_rated
from belief_lab.language.models import model_source
from belief_lab.language.sentences import OUTPUT, Encoder
from belief_lab.pipelines.spectrum.linear import compare_layers, fit_final_probe, probe_linearly
from belief_lab.pipelines.spectrum.mlps import probe_with_mlps, score_mlps
from belief_lab.pipelines.spectrum.outputs import Probed, write_outputs
from belief_lab.pipelines.spectrum.pictures import draw_maps, log_projector
from belief_lab.pipelines.spectrum.planning import model_shape, plan, sites_of
from belief_lab.pipelines.spectrum.vectors import (
    Vectors,
    embed,
    keep_sentences,
    keep_vectors,
    split_rows,
    stored_rows,
)
from belief_lab.probing.metrics import paired_gain
from belief_lab.report.spectrum_text import headlines, summary
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Source, Stage
from belief_lab.runs.store import digest, plain
from belief_lab.settings.spectrum import TFIDF, VECTORS, SpectrumConfig

__all__ = ["headlines", "plan", "report", "run", "summary"]


def run(config: SpectrumConfig, run: Run) -> dict[str, Any]:
    rated = read_rated(config.data)
    labels = rated.labels
    splits = run.stage(
        split_rows,
        score=labels.score.tolist(),
        tier=labels.tier.tolist(),
        block=labels.block.tolist(),
        settings=config.splits,
    )
    probed = {
        name: _probe(config, run, rated, splits, name, vectors, about)
        for name, (vectors, about) in _represent(config, run, rated, splits).items()
    }
    results = {name: each.results for name, each in probed.items()}
    for name in results.keys() - {TFIDF} if TFIDF in results else ():
        results[name]["gain_over_tfidf"] = _gains(results[name], results[TFIDF], splits)
    body = {
        "n_rows": len(rated.rows),
        "tiers": rated.tiers,
        "data": {
            "bundled": rated.bundled,
            "notes": rated.notes,
            "repeated": rated.repeated,
            "skipped_rows": rated.skipped,
            "tier_sizes": np.bincount(labels.tier),
        },
        "protocol": {"splits": config.splits, "probes": config.probes, "mlp": config.mlp},
        "representations": results,
    }
    write_outputs(run.outbox, plain(body), rated, splits, probed)
    return body


def report(folder: Path, results: dict[str, Any]) -> str:
    from belief_lab.report.spectrum import spectrum_page

    return spectrum_page(folder, results)


def _represent(
    config: SpectrumConfig, run: Run, rated: Rated, splits: Stage
) -> dict[str, tuple[Vectors, dict[str, Any]]]:
    """Each representation's vectors, and what is known of it before it is probed."""
    if rated.texts is None:
        path = Path(config.data.path or "").expanduser()
        stored = run.stage(keep_vectors, file=Source(str(path), digest(path)))
        return {VECTORS: (Vectors(stored, VECTORS), {})}
    encoders = {  # all are looked up before the first is loaded
        name: Encoder(
            model_source(model.model),
            tuple(sites_of(name, model, model_shape(model.model).layers)),
            model.pooling,
            model.gpus,
        )
        for name, model in config.models.items()
    }
    sentences = run.stage(keep_sentences, texts=rated.texts)
    found: dict[str, tuple[Vectors, dict[str, Any]]] = {}
    for name, encoder in encoders.items():
        model = config.models[name]
        embedding = run.stage(
            embed,
            f"{name}/embedding",
            sentences=sentences,
            encoder=encoder,
            settings=config.embedding,
        )
        truncated = int(stored_rows(embedding, "truncated").sum())
        console.say(f"{name}: {truncated:,} of {len(rated.texts):,} sentences truncated")
        about = {
            "model": encoder.source.location,
            "revision": encoder.source.fingerprint,
            "site": model.site,
            "pooling": model.pooling if model.site else None,
            "max_tokens": config.embedding.max_tokens,
            "truncated": truncated,
        }
        if model.layer_sweep:
            about["layer_sweep"] = run.stage(
                compare_layers,
                f"{name}/layer_sweep",
                embedding=embedding,
                sites=list(encoder.sites),
                splits=splits,
                settings=config.layers,
                parts=config.splits.parts,
                alpha=config.probes.alpha,
                c=config.probes.c,
            ).json("sweep")
        found[name] = Vectors(embedding, model.site or OUTPUT), about
    return found | ({TFIDF: (Vectors(sentences), {})} if config.tfidf else {})


def _probe(
    config: SpectrumConfig,
    run: Run,
    rated: Rated,
    splits: Stage,
    name: str,
    vectors: Vectors,
    about: dict[str, Any],
) -> Probed:
    given: dict[str, Any] = {"vectors": vectors, "splits": splits}
    alpha, c = config.probes.alpha, config.probes.c
    linear = run.stage(probe_linearly, f"{name}/linear_probes", **given, settings=config.probes)
    final = run.stage(fit_final_probe, f"{name}/final_probe", **given, alpha=alpha, c=c)
    mlps = maps = None
    if config.mlp.enabled:
        label = f"{name}/mlp_probes"
        mlps = run.stage(probe_with_mlps, label, **given, settings=config.mlp, alpha=alpha)
    if config.umap.enabled:
        maps = run.stage(draw_maps, f"{name}/umap", vectors=vectors, settings=config.umap)
    if name != TFIDF:
        names = rated.texts or [f"row {row}" for row in rated.rows]
        label = f"{name}/projector"
        run.stage(log_projector, label, **given, names=names, tiers=rated.tiers, tag=name)

    results = about | linear.json("findings")
    scores = plain(score_mlps(mlps, splits)) if mlps else {}
    results["mlp_regressor"] = scores.get("regressor", {"r2": None, "mse": None})
    results["mlp_classifier"] = scores.get("classifier", {"accuracy": None, "f1": None})
    results["mlp_locality"] = scores.get("locality")
    results["mlp_reason"] = None if mlps else "mlp.enabled is false"
    for section, kind in (("ablation", "ablated"), ("leace", "leace")):
        results[section] |= {f"mlp_{key}": scores.get(kind, {}).get(key) for key in ("r2", "r2_sd")}
    return Probed(results, linear, final, mlps, maps)


def _gains(ours: dict[str, Any], baseline: dict[str, Any], splits: Stage) -> dict[str, Any]:
    held_out = splits.arrays("splits")["held_out"].mean()
    figures = {"ridge": "r2", "logistic": "f1", "mlp_regressor": "r2", "mlp_classifier": "f1"}
    return {
        f"{probe}_{figure}": paired_gain(
            ours[probe][f"{figure}_by_split"],
            baseline[probe][f"{figure}_by_split"],
            held_out / (1 - held_out),
        )
        for probe, figure in figures.items()
        if ours[probe][figure] is not None
    }
