"""One model on one corpus: the probes, and each method's match for each known state."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from belief_lab.language.models import (
    ModelSource,
    load_model,
    load_tokenizer,
    model_source,
    release_models,
    start_token,
)
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Job
from belief_lab.runs.store import atomic, digest, read_json, write_json
from belief_lab.states.timeline import Timeline
from benchmarks.discovery.atlases import find_atlas
from benchmarks.discovery.baselines import BASELINES, Stream
from benchmarks.discovery.passages import Corpus
from benchmarks.discovery.samples import TEXT_TOKENS, Sample, draw_sample
from benchmarks.discovery.scoring import (
    MOST_STATES,
    Match,
    Truth,
    best_matches,
    match_found,
    token_table,
)

BASELINE_DEPTH = 2 / 3
HUGE_NORM = 10
"""No probe or method is fitted or scored on a row whose norm is so many times the median."""


def run_trial(
    model: str, corpus: Corpus, *, methods: Sequence[str], tokens: int, cache: Path | None
) -> dict[str, Any]:
    """The results as JSON. The cache keeps the activations, and all results but the atlas's."""
    source = model_source(model)
    sample = draw_sample(corpus, load_tokenizer(source), tokens)
    truth = Truth(sample.labels, sample.groups, sample.is_given)
    baselines = [method for method in methods if method in BASELINES]
    with TemporaryDirectory() as scratch:
        folder = (cache or Path(scratch)) / _sample_key(source, sample)
        folder.mkdir(parents=True, exist_ok=True)
        layers, file = _layers(source, sample, folder / "layers.npy"), folder / _results_name()
        result = read_json(file) if file.exists() else None
        if result is None or not set(baselines) <= set(result["methods"]):
            result = _probes_and_baselines(source, sample, layers, truth, baselines)
            write_json(file, result)
        if "atlas" in methods:
            start = time.process_time()
            states = find_atlas(model, sample.given).states[:MOST_STATES]
            seconds = time.process_time() - start
            found = {state.id: state.values(layers[state.site]) for state in states}
            usual_truth = truth.without(result["huge_rows"])
            result["methods"]["atlas"] = _method(found, usual_truth, seconds)
    return result | {"methods": {method: result["methods"][method] for method in methods}}


def _probes_and_baselines(
    source: ModelSource,
    sample: Sample,
    layers: dict[str, np.ndarray],
    truth: Truth,
    baselines: Sequence[str],
) -> dict[str, Any]:
    site = list(layers)[round(BASELINE_DEPTH * len(layers)) - 1]
    norms = np.linalg.norm(layers[site], axis=1)
    usual = norms <= HUGE_NORM * np.median(norms)
    huge_rows = np.flatnonzero(~usual).tolist()
    truth = truth.without(huge_rows)
    probes = best_matches(layers, truth)
    timeline = Timeline(sample.text_numbers, sample.positions, sample.tokens, sample.is_given)
    stream = Stream(layers[site][usual], timeline[usual])
    labels = {state: own[usual] for state, own in truth.labels.items()}
    usual_truth, methods = Truth(labels, truth.groups[usual], truth.is_given[usual]), {}
    for name in baselines:
        start = time.process_time()
        found = BASELINES[name](stream)
        methods[name] = _method(found, usual_truth, time.process_time() - start)
    parts = {"given": sample.is_given, "scored": ~sample.is_given}
    return {
        "revision": source.fingerprint,
        "tokens": {part: int(rows.sum()) for part, rows in parts.items()},
        "groups": {part: len(np.unique(truth.groups[rows])) for part, rows in parts.items()},
        "huge_rows": huge_rows,
        "baseline_site": site,
        "current_token": token_table(sample.tokens, truth),
        "probes": _as_json(probes),
        "methods": methods,
    }


def _layers(source: ModelSource, sample: Sample, file: Path) -> dict[str, np.ndarray]:
    """Every block's output (rows, width), from one pass whose activations are kept in the file."""
    if not file.exists():
        with atomic(file) as partial:
            _store_layers(source, sample, partial)
        release_models()
    stored = np.load(file, mmap_mode="r")
    return {str(Site(block)): np.asarray(x) for block, x in enumerate(stored)}


def _store_layers(source: ModelSource, sample: Sample, file: Path) -> None:
    model = load_model(source, Job())
    sites = [Site(block) for block in range(model.layers)]
    chunks = np.full((len(sample.texts), 1 + TEXT_TOKENS), start_token(model.tokenizer))
    real = np.zeros(chunks.shape, bool)
    real[sample.text_numbers, 1 + sample.positions] = True
    chunks[real] = sample.tokens
    shape = len(sites), int(real.sum()), model.width
    stored = np.lib.format.open_memmap(file, "w+", np.float32, shape)
    for rows, streams in model.scan(chunks, sites, real):
        stored[:, rows] = [stream.numpy() for stream in streams]
    stored.flush()


def _method(found: dict[str, np.ndarray], truth: Truth, seconds: float) -> dict[str, Any]:
    matches = _as_json(match_found(found, truth))
    return {"states": min(len(found), MOST_STATES), "cpu_seconds": seconds, "matches": matches}


def _as_json(matches: dict[str, Match]) -> dict[str, Any]:
    return {state: asdict(match) for state, match in matches.items()}


def _sample_key(source: ModelSource, sample: Sample) -> str:
    """A hash of the model and the labelled tokens."""
    key = hashlib.sha256(f"{source.fingerprint} {list(sample.labels)}".encode())
    for values in (sample.tokens, sample.groups, sample.is_given, *sample.labels.values()):
        key.update(values.tobytes())
    return key.hexdigest()[:20]


def _results_name() -> str:
    """It changes with the benchmark's code."""
    files = [Path(__file__).with_name(name) for name in ("baselines.py", "scoring.py", "trials.py")]
    return f"{digest(*files)[:20]}.json"
