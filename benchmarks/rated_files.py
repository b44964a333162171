"""The study on two files that people rated: `python -m benchmarks.rated_files FOLDER`.

FOLDER holds VADER's amazonReviewSnippets_GroundTruth.txt as vader_amazon.tsv, and EmoBank's
emobank.csv. Each file is probed as it is and tried on the other, and each R² is set beside
scikit-learn's own nested search on the same splits. The language model is steered with the Amazon
reviews' probe, and as a control with one of those ratings shuffled.
"""

import argparse
import csv
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import normalize

import belief_lab
from belief_lab.studies.spectrum.vectors import Embedding, Splits

SETTINGS = {
    "representations.smollm2": None,
    "representations.gpt": {"model": "distilbert/distilgpt2", "site": "blocks.3.hook_resid_post"},
    "splits.count": 5,
    "probes.permutations": 19,
    "probes.controls": 1,
    "mlp.enabled": False,
    "umap.enabled": False,
}
CONTROL_PROMPTS = 32


def shuffled(amazon: Path, out: Path) -> Path:
    plain: dict[str, Any] = {"sep": "\t", "quoting": csv.QUOTE_NONE, "keep_default_na": False}
    table = pandas.read_csv(amazon, names=["id", "score", "text"], **plain)
    table["score"] = np.random.default_rng(0).permutation(table["score"])
    table[["text", "score"]].to_csv(out / "shuffled.csv", index=False)
    return out / "shuffled.csv"


def steer(settings: dict[str, Any]) -> None:
    """The time is that of the steering alone, if the run has been made without it."""
    start = time.process_time()
    folder = belief_lab.run("spectrum", settings | {"steering.enabled": True})
    seconds = time.process_time() - start
    claim = belief_lab.open_run(folder).results["representations"]["gpt"]["claims"]["steers"]
    print(f"{Path(folder).name}, steering: {claim}, in {seconds:.0f} CPU seconds", flush=True)


def nested_r2(cache: Path, results: dict[str, Any], name: str) -> float:
    """Dense rows are centred and scaled as ours are; TF-IDF is scikit-learn's own."""

    def stage(label: str) -> Path:
        return cache / results["stages"][label]["path"]

    (labels, holdouts), found = Splits(stage("splits")).read(), []
    for holdout in holdouts:
        train, test = holdout.train, holdout.test
        if name == "tfidf":
            texts = np.array(Embedding(stage("sentences")).texts.read(), object)
            words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_df=0.95, sublinear_tf=True)
            x = words.fit(texts[train]).transform(texts)
            search = GridSearchCV(Ridge(), {"alpha": np.logspace(-1, 2, 7)}, cv=GroupKFold(5))
            search.fit(x[train], labels.score[train], groups=labels.group[train])
        else:
            site = results["representations"][name]["site"] or "output"
            x = Embedding(stage(f"{name}/embedding")).rows(site).astype(float)
            x = normalize(x - x[train].mean(axis=0))
            search = RidgeCV(np.logspace(-4, 3, 29)).fit(x[train], labels.score[train])
        found.append(search.score(x[test], labels.score[test]))
    return float(np.mean(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=Path("checkpoints/rated_files"))
    parser.add_argument("--rows", type=int, default=1500, help="sample each file down to this")
    options = parser.parse_args()
    amazon, emobank = options.folder / "vader_amazon.tsv", options.folder / "emobank.csv"
    cache = options.out / "stages"

    def settings_for(file: Path) -> dict[str, Any]:
        places = {"data.path": file, "output_dir": options.out / file.stem, "cache_dir": cache}
        return SETTINGS | places | {"data.rows": options.rows}

    for own, other in ((amazon, emobank), (emobank, amazon)):
        settings = settings_for(own) | {"data.transfer": [str(other)]}
        results = belief_lab.open_run(belief_lab.run("spectrum", settings)).results
        for name, found in results["representations"].items():
            theirs = nested_r2(cache, results, name)
            print(f"{own.stem}, {name}: R² {found['ridge']['r2']:.3f}; scikit-learn {theirs:.3f}")
        if own == amazon:
            steer(settings)
    steer(settings_for(shuffled(amazon, options.out)) | {"steering.prompts": CONTROL_PROMPTS})


if __name__ == "__main__":
    main()
