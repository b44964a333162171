"""Probes at every layer of GPT-2, on 20,000 rows of Wing, against `RidgeCV` at each layer.

Both read the same cached activations, try the same 19 penalties, and are scored on the same test
rows. `RidgeCV` gets float64, in which it is faster and more exact; the cast is not timed.
"""

import time

import numpy as np
from sklearn.linear_model import RidgeCV

from belief_lab.language.models import load_model, model_source, start_token
from belief_lab.language.sites import Site
from belief_lab.processes.hmm import wing
from belief_lab.runs.stages import Job
from belief_lab.stats.regression import r2
from belief_lab.stats.ridge import PENALTIES
from belief_lab.stats.splits import Split
from belief_lab.studies.tracking.maths.documents import deal
from belief_lab.studies.tracking.maths.readouts import read_out

MODEL, TEXTS, LENGTH = "openai-community/gpt2", 200, 100
TOLERANCE = 0.01


def cached() -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Each layer's rows, their beliefs and their splits."""
    model, process = load_model(model_source(MODEL), Job()), wing()
    symbols = process.sample(TEXTS, LENGTH, np.random.default_rng(0))
    words = np.array(model.tokenizer.encode(" F Q"))[symbols]
    tokens = np.insert(words, 0, start_token(model.tokenizer), axis=1)
    marked = np.tile(np.arange(LENGTH + 1) > 0, (TEXTS, 1))
    layers = model.gather(tokens, [Site(block) for block in range(model.layers)], marked)
    return layers, np.concatenate(process.beliefs(symbols)), deal(np.arange(TEXTS)).repeat(LENGTH)


def measure() -> dict[str, float]:
    layers, beliefs, split = cached()
    test, seconds, scores = split == Split.TEST, np.zeros(2), []
    for x in layers:
        known, unseen = x[~test].astype(float), x[test].astype(float)
        penalties = PENALTIES * len(known) * known.var(0).mean()
        start = time.perf_counter()
        ours = read_out(x, beliefs, split).values[test]
        middle = time.perf_counter()
        theirs = RidgeCV(penalties).fit(known, beliefs[~test]).predict(unseen)
        seconds += middle - start, time.perf_counter() - middle
        scores.append([r2(beliefs[test], read) for read in (ours, theirs)])
    gap = float(np.abs(np.diff(scores)).max())
    if gap > TOLERANCE:
        raise AssertionError(f"By layer, our R² and RidgeCV's are {scores}.")
    best, baseline_best = np.max(scores, 0).tolist()
    return {
        "ratio": seconds[1] / seconds[0],
        "seconds": seconds[0],
        "baseline_seconds": seconds[1],
        "r2": best,
        "baseline_r2": baseline_best,
        "largest_gap": gap,
    }
