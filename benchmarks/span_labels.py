"""GPT-2's probe for a file's spans against scikit-learn's, and the claims with random weights.

    python -m benchmarks.span_labels FILE

FILE is JSONL with `text`, `spans` and `group`. `RidgeCV` gets the rows that the run stored at its
best site, and the same test rows. The random model reads a third as many tokens.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import RidgeCV
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import belief_lab
from belief_lab.stats.regression import r2
from belief_lab.studies.tracking.reading import Stream, StreamShards
from belief_lab.studies.tracking.texts import Texts

MODEL, FOLDER = "openai-community/gpt2", Path("checkpoints/span_labels")


def run(file: str, name: str, settings: dict[str, object]) -> belief_lab.FinishedRun:
    settings = settings | {"data.path": file, "output_dir": FOLDER / name}
    return belief_lab.open_run(belief_lab.run("labelled", settings))


def scikit_learns_r2(found: belief_lab.FinishedRun) -> float:
    stages, site = found.results["stages"], found.results["best"]["site"]
    texts = Texts.open(found.folder / "stages" / stages["labelled_texts"]["path"])
    shards = StreamShards.open(found.folder / "stages" / stages["streams"]["path"])
    stream = Stream(texts, shards, [site], shards)
    rows, x = stream.rows(), stream.column(site).astype(float)
    ridge = RidgeCV(np.logspace(0, 8, 17)).fit(x[~rows.is_test], rows.belief[~rows.is_test])
    return r2(rows.belief[rows.is_test], ridge.predict(x[rows.is_test]))


def random_model() -> Path:
    folder = FOLDER / "random_model"
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(MODEL)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    file = parser.parse_args().file
    trained = run(file, "trained", {"model.name": MODEL})
    print(f"R² {trained.results['best']['r2']:.3f}; RidgeCV: {scikit_learns_r2(trained):.3f}")
    random = run(file, "random", {"model.name": random_model(), "data.tokens": 10_000})
    for name, found in (("GPT-2", trained), ("Random weights", random)):
        print(f"{name}: used is {found.results['claims']['used']}")


if __name__ == "__main__":
    main()
