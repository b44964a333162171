"""The study on two files that people rated: `python -m benchmarks.rated_files FOLDER`.

FOLDER holds VADER's amazonReviewSnippets_GroundTruth.txt as vader_amazon.tsv, and EmoBank's
emobank.csv and its meta.tsv as emobank_meta.tsv. Each file is probed with its groups and tried on
the other, and each R² is set beside scikit-learn's own nested search on the same splits. The
language model is steered with the Amazon reviews' probes.
"""

import argparse
import csv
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

STREAM = {"model": "distilbert/distilgpt2", "site": "blocks.3.hook_resid_post"}
SETTINGS = {
    "representations.smollm2": None,
    "representations.distilgpt2_mean": STREAM | {"pooling": "mean"},
    "representations.distilgpt2_last": STREAM,
    "probes.permutations": 19,
    "mlp.enabled": False,
    "umap.enabled": False,
}


def grouped_files(folder: Path, out: Path) -> list[Path]:
    """Both as text, score and group: a sentence's review, or its document."""
    plain: dict[str, Any] = {"sep": "\t", "quoting": csv.QUOTE_NONE, "keep_default_na": False}
    amazon = pandas.read_csv(folder / "vader_amazon.tsv", names=["id", "score", "text"], **plain)
    amazon["group"] = amazon["id"].str.partition("_")[0]
    meta = pandas.read_csv(folder / "emobank_meta.tsv", **plain)
    emobank = pandas.read_csv(folder / "emobank.csv", keep_default_na=False).merge(meta, on="id")
    tables = {
        "amazon": amazon,
        "emobank": emobank.rename(columns={"V": "score", "document": "group"}),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table[["text", "score", "group"]].to_csv(out / f"{name}.csv", index=False)
    return [out / f"{name}.csv" for name in tables]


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
    parser.add_argument("--rows", type=int, help="sample each file down to this")
    options = parser.parse_args()
    files, cache = grouped_files(options.folder, options.out), options.out / "stages"
    for own, other in (files, files[::-1]):
        data = {"data.path": own, "data.transfer": [str(other)], "data.rows": options.rows}
        places = {"output_dir": options.out / own.stem, "cache_dir": cache}
        settings = SETTINGS | data | places | {"steering.enabled": own.stem == "amazon"}
        results = belief_lab.open_run(belief_lab.run("spectrum", settings)).results
        for name, found in results["representations"].items():
            theirs = nested_r2(cache, results, name)
            print(f"{own.stem}, {name}: R² {found['ridge']['r2']:.3f}; scikit-learn {theirs:.3f}")


if __name__ == "__main__":
    main()
