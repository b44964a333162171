"""A run finds its groups, uses them, and says which they were."""

import numpy as np
import pytest

from belief_lab.errors import UserError
from belief_lab.studies import findings_of
from belief_lab.studies.spectrum.rated import read_rated
from belief_lab.studies.spectrum.settings import RatedDataSettings
from tests.stats.test_leaks import texts_of
from tests.tiny_spectrum import rated_rows, save_csv

QUICK = ["--representations={}", "--umap.enabled=false", "--mlp.enabled=false"]
QUICK += ["--splits.count=5", "--probes.permutations=19", "--probes.controls=1", "--probes.c=1"]


def test_a_rating_that_only_the_author_sets_is_no_finding(command, tmp_path):
    rng = np.random.default_rng(0)
    author = rng.integers(20, size=200)
    score = rng.normal(size=20)[author] + 0.2 * rng.normal(size=200)
    rows = zip(texts_of(author, rng), score, author, strict=True)
    path = save_csv(tmp_path / "rated.csv", list(rows), ("text", "score", "author"))
    results = command("spectrum", tmp_path / "run", *QUICK, "--data.path", path)
    assert results["representations"]["tfidf"]["ridge"]["r2"] < 0.1
    assert findings_of(results).answer.startswith("No representation")
    assert "'author'" in str(findings_of(results))
    assert "form 20 independent groups" in (tmp_path / "run/report.html").read_text("utf-8")
    told = command(
        "spectrum", tmp_path / "run", *QUICK, "--data.path", path, "--data.group_column=none"
    )
    assert told["representations"]["tfidf"]["ridge"]["r2"] > 0.5
    assert findings_of(told).answer.startswith("A linear probe reads")
    untested = ["--data.path", path, "--data.group_column=none", "--probes.permutations=0"]
    told = command("spectrum", tmp_path / "run", *QUICK, *untested)
    assert findings_of(told).answer.startswith("Nothing was tested")


def test_rows_in_order_of_time_stop_the_run(tmp_path):
    rng = np.random.default_rng(0)
    score = np.linspace(0, 20, 200) + rng.normal(size=200).cumsum()
    rows = zip(texts_of(np.arange(200) // 8, rng), score, strict=True)
    path = save_csv(tmp_path / "diary.csv", list(rows), ("text", "score"))
    with pytest.raises(UserError, match=r"diary.csv: Neighbouring rows .* --data\.group_column"):
        read_rated(RatedDataSettings(str(path)))


def test_transfer_leaves_out_near_copies_of_the_probed_file(command, tmp_path):
    own = rated_rows(60)
    other = [(f"{text.upper()}!", *labels) for text, *labels in own[:25]] + rated_rows(30, seed=1)
    paths = [save_csv(tmp_path / name, rows) for name, rows in (("a.csv", own), ("b.csv", other))]
    files = ["--data.path", paths[0], "--data.transfer", paths[1]]
    results = command("spectrum", tmp_path / "run", *QUICK, *files)
    [transfer] = results["representations"]["tfidf"]["transfer"]
    assert (transfer["n_rows"], transfer["shared_rows"]) == (30, 25)
