"""The spectrum pipeline through the real command."""

import csv
import json
import subprocess
import sys
import time

import numpy as np
import pandas
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, mean_squared_error, r2_score
from sklearn.preprocessing import normalize

from belief_lab import open_run
from belief_lab.errors import UserError
from belief_lab.fit import main
from belief_lab.runs.folder import read_results
from belief_lab.studies.spectrum.scoring import score_sentences
from belief_lab.studies.spectrum.vectors import Embedding, Splits, Vectors
from benchmarks.rated_vectors import planted
from tests.browser import check_report
from tests.forks import start_command
from tests.tiny_models import save_qwen2
from tests.tiny_spectrum import rated_rows, save_csv, save_sentence_model

SCRIPT = "</script><script>alert(1)</script><img src=x onerror=alert(2)>"
FORMULA = '=HYPERLINK("x")\tand\nmore'
SMALL = ["--splits.count", 3, "--probes.permutations", 9, "--mlp.epochs", 4]
NO_MODELS = ["--representations", "{}", "--umap.enabled", "false", *SMALL]
QWEN_ONLY = ["--representations.bge=null", "--representations.minilm=null", "--tfidf=false"]

ROWS = rated_rows(499)
ROWS[0], ROWS[1], ROWS[5] = (SCRIPT, *ROWS[0][1:]), (FORMULA, *ROWS[1][1:]), ROWS[2]
ROWS = [(text, score, tier.replace("high", "<b>high")) for text, score, tier in ROWS]
TEXTS = [row[0] for row in ROWS]


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="session")
def shrunk(tmp_path_factory):
    """Sizes and paths for `spectrum_paper`, with two of its four sentence models."""
    folder = tmp_path_factory.mktemp("inputs")
    sentence_model = save_sentence_model(folder / "bert")
    arguments = ["--data.path", save_csv(folder / "rated.csv", ROWS), *SMALL, "--layers.splits", 2]
    arguments += ["--representations.mpnet=null", "--representations.qwen3_embedding=null"]
    arguments += ["--umap.enabled=false"]
    for name in ("bge", "minilm"):
        arguments += [f"--representations.{name}.model", sentence_model]
    arguments += ["--representations.qwen2_5.model", save_qwen2(folder / "qwen")]
    return [*map(str, arguments), "--representations.qwen2_5.site=blocks.1.hook_resid_post"]


@pytest.fixture(scope="session")
def paper(command, shrunk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("paper")
    return folder, command("spectrum_paper", folder, *shrunk)


def stage_folder(folder, results, label):
    return folder / "stages" / results["stages"][label]["path"]


@pytest.fixture(scope="session")
def qwen_alone(paper, command, shrunk, tmp_path_factory):
    """From `paper`'s stages. Its own p-values are corrected for all its representations."""
    folder, cache = tmp_path_factory.mktemp("qwen_alone"), ["--cache_dir", paper[0] / "stages"]
    return folder, command("spectrum_paper", folder, *cache, *shrunk, *QWEN_ONLY)


class TestAFinishedRun:
    def test_it_has_every_representation_and_figure(self, paper):
        _, results = paper
        found = results["representations"]
        assert list(found) == ["bge", "minilm", "qwen2_5", "tfidf"]
        assert (results["n_rows"], results["data"]["repeated"]) == (499, 1)
        assert results["tiers"] == ["low", "middle", "<b>high"]
        for each in found.values():
            assert each["ridge"]["r2"] > 0.2
            assert each["permutation"]["score_p"] == each["permutation"]["floor"] == 0.1
            assert each["mlp_regressor"]["mse"] > 0 < each["mlp_classifier"]["f1"]
            assert each["claims"]["decodable"]["effect"] == pytest.approx(each["ridge"]["r2"])
            assert each["claims"]["decodable"]["passed"] is None  # nine shuffles are too few
            assert each["leace"]["ridge_r2"] < 1e-6
        assert len(found["qwen2_5"]["layer_sweep"]["layers"]) == 3
        gain = found["bge"]["ridge"]["r2"] - found["tfidf"]["ridge"]["r2"]
        low, high = (found["bge"]["gain_over_tfidf"]["ridge_r2"][end] for end in ("low", "high"))
        assert found["bge"]["gain_over_tfidf"]["ridge_r2"]["mean"] == pytest.approx(gain)
        pairs = {(pair["a"], pair["b"]): pair for pair in results["comparisons"]}
        assert len(pairs) == 6
        assert pairs["bge", "tfidf"]["difference"] == pytest.approx(gain)
        assert pairs["bge", "tfidf"]["interval"] == [low, high]
        assert pairs["bge", "minilm"]["interval"] == [0, 0]  # one model under two names
        assert found["bge"]["claims"]["beyond_tfidf"]["interval"] == [low, high]

    def test_a_representation_is_called_by_its_model_and_not_by_its_key(self, paper):
        summary = open_run(paper[0]).summary
        assert "\nqwen (block 1, last token): " in summary
        assert "\nbert [bge]: " in summary and "qwen2_5" not in summary
        assert table(paper[0] / "summary.csv")[2]["model"] == "qwen (block 1, last token)"

    @pytest.mark.parametrize("name", ["minilm", "tfidf"])
    def test_its_figures_and_saved_probe_equal_a_plain_scripts(self, paper, name):
        from sentence_transformers import SentenceTransformer

        folder, results = paper
        found = results["representations"][name]
        score, tier = np.array([row[1] for row in ROWS]), np.arange(499) % 3
        texts = np.array(TEXTS)

        def encoder(train):
            if name == "minilm":
                model = SentenceTransformer(found["model"], device="cpu")
                return lambda rows: model.encode(list(rows), normalize_embeddings=True)
            tfidf = TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_df=0.95, sublinear_tf=True)
            return lambda rows: tfidf.fit(train).transform(rows).toarray()

        splits = Splits(stage_folder(folder, results, "splits")).file.read()
        expected, predicted = [], np.full(499, np.nan)
        for test in splits["held_out"]:
            x = encoder(texts[~test])(texts)
            ridge = Ridge().fit(x[~test], score[~test])
            predicted[test] = ridge.predict(x[test])
            tiers = LogisticRegression().fit(x[~test], tier[~test]).predict(x[test])
            w = ridge.coef_ / np.linalg.norm(ridge.coef_)
            ablated, centred = x - np.outer(x @ w, w), x - x.mean(axis=0)
            expected.append(
                [
                    r2_score(score[test], predicted[test]),
                    mean_squared_error(score[test], predicted[test]),
                    accuracy_score(tier[test], tiers),
                    f1_score(tier[test], tiers, average="weighted"),
                    Ridge().fit(ablated[~test], score[~test]).score(ablated[test], score[test]),
                    ((centred @ w) ** 2).sum() / (centred**2).sum(),
                ]
            )
        keys = {"ridge": "r2 mse", "logistic": "accuracy f1", "ablation": "ridge_r2 variance_share"}
        ours = [found[section][key] for section in keys for key in keys[section].split()]
        np.testing.assert_allclose(ours, np.mean(expected, axis=0), atol=2e-4)
        stored = [float(row[f"{name}_ridge"] or "nan") for row in table(folder / "predictions.csv")]
        np.testing.assert_allclose(stored, predicted, atol=5e-3)

        encode, new = encoder(texts), ["my sister reads winter", "a letter often bright"]
        scores = score_sentences(folder, new, name)
        ridge, logistic = (
            Ridge().fit(encode(texts), score),
            LogisticRegression().fit(encode(texts), tier),
        )
        np.testing.assert_allclose(scores.score, ridge.predict(encode(new)), atol=5e-3)
        assert scores.tier == [results["tiers"][n] for n in logistic.predict(encode(new))]

    def test_a_residual_probe_scores_new_sentences(self, paper):
        embedding = Embedding(stage_folder(*paper, "qwen2_5/embedding"))
        x = Vectors(embedding, "blocks.1.hook_resid_post").whole()
        expected = Ridge().fit(x, [row[1] for row in ROWS]).predict(x[:9])
        scores = score_sentences(paper[0], TEXTS[:9], "qwen2_5")
        np.testing.assert_allclose(scores.score, expected, atol=1e-4)
        column = score_sentences(paper[0], pandas.DataFrame({"text": TEXTS[:9]}), "tfidf")
        assert column.score.tolist() == score_sentences(paper[0], TEXTS[:9], "tfidf").score.tolist()
        with pytest.raises(UserError, match="list of one or more texts"):
            score_sentences(paper[0], "one sentence")

    def test_tensorboard_has_scalars_hyperparameters_and_the_projector(self, paper):
        from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

        [logs] = paper[0].glob("tensorboard/qwen2_5_mlp_probes-*/classifier-0000")
        events = EventAccumulator(str(logs)).Reload()
        losses = [event.value for event in events.Scalars("mlp/loss")]
        assert losses[-1] < losses[0]
        assert events.PluginTagToContent("hparams")
        [config] = paper[0].glob("tensorboard/qwen2_5_projector-*/projector_config.pbtxt")
        assert np.loadtxt(config.parent / "00000/qwen2_5/tensors.tsv").shape == (499, 32)
        metadata = (config.parent / "00000/qwen2_5/metadata.tsv").read_text("utf-8").splitlines()
        assert [line.count("\t") for line in metadata] == [2] * 500

    def test_a_late_setting_reuses_the_earlier_stages(self, paper, command, shrunk, tmp_path):
        cache = ["--cache_dir", paper[0] / "stages", *shrunk, *QWEN_ONLY]
        results = command("spectrum_paper", tmp_path, *cache, "--probes.permutations", 4)
        rebuilt = [name for name, stage in results["stages"].items() if not stage["cached"]]
        assert rebuilt == ["qwen2_5/linear_probes"]

    @pytest.mark.usefixtures("forked_workers")
    def test_two_ranks_give_499_rows_and_the_same_figures(
        self, qwen_alone, command, shrunk, tmp_path
    ):
        two = ["--trainer.accelerator", "cpu", "--trainer.devices", 2]
        results = command("spectrum_paper", tmp_path, *shrunk, *QWEN_ONLY, *two)
        assert_same_qwen((tmp_path, results), qwen_alone)

    def test_a_killed_run_resumes_to_the_same_figures(self, qwen_alone, command, shrunk, tmp_path):
        given = ["--output_dir", tmp_path, *shrunk, *QWEN_ONLY]
        process = start_command("--config", "spectrum_paper", *given)
        while process.is_alive() and not any(tmp_path.glob("stages/mlp*/*/*.safetensors")):
            time.sleep(0.01)
        process.kill()
        process.join()
        assert process.exitcode == -9
        assert not (tmp_path / "results.json").exists()
        shard = next(tmp_path.glob("stages/embedding/*/rows-000128.safetensors"))
        shard.write_bytes(shard.read_bytes()[:-100])
        results = command("spectrum_paper", tmp_path, *shrunk, *QWEN_ONLY)
        assert results["stages"]["qwen2_5/linear_probes"]["cached"]
        assert not results["stages"]["qwen2_5/embedding"]["cached"]
        assert_same_qwen((tmp_path, results), qwen_alone)


def assert_same_qwen(*runs):
    found, predictions = [], []
    for folder, results in runs:
        found.append(results["representations"]["qwen2_5"])
        columns = ["row", "text", *(f"qwen2_5_{p}" for p in ("ridge", "mlp_regressor", "logistic"))]
        predictions.append([[row[c] for c in columns] for row in table(folder / "predictions.csv")])
    assert found[0] == found[1]
    assert predictions[0] == predictions[1]
    assert len({row[0] for row in predictions[0]}) == 499


def test_markup_and_formulas_stay_text_in_tables_and_maps(command, tmp_path):
    data = ["--data.path", save_csv(tmp_path / "rated.csv", ROWS[:24]), "--umap.neighbours=4"]
    command("spectrum", tmp_path, *data, *NO_MODELS, "--umap.enabled=true")
    rows = table(tmp_path / "predictions.csv")
    assert [row["text"] for row in rows] == [SCRIPT, "'" + FORMULA, *TEXTS[2:24]]
    assert len({row["tfidf_umap_3d_z"] for row in rows}) > 20
    assert "<script>alert" not in (tmp_path / "report.html").read_text("utf-8")
    visit = check_report(tmp_path / "report.html")
    assert visit.drawn == 14 and "<b>high (8)" in visit.text


def test_a_chat_goes_through_the_models_own_template(command, tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    rows, model = rated_rows(60), save_qwen2(tmp_path / "qwen")
    chats = [
        [{"role": "user", "content": "the garden"}, {"role": "assistant", "content": text}]
        for text, _, _ in rows
    ]
    records = pandas.DataFrame({"messages": chats, "score": [row[1] for row in rows]})
    records.to_parquet(tmp_path / "chats.parquet")
    site = "blocks.1.hook_resid_post"
    arguments = ["--data.path", tmp_path / "chats.parquet", *NO_MODELS, "--mlp.enabled=false"]
    arguments += ["--representations", json.dumps({"qwen": {"model": str(model), "site": site}})]
    results = command("spectrum", tmp_path / "run", *arguments)
    tokens = AutoTokenizer.from_pretrained(model).apply_chat_template(chats[7], return_tensors="pt")
    whole = AutoModelForCausalLM.from_pretrained(model)(**tokens, output_hidden_states=True)
    ours = Embedding(stage_folder(tmp_path / "run", results, "qwen/embedding")).rows(site)
    np.testing.assert_allclose(ours[7], whole.hidden_states[2][0, -1].detach(), atol=1e-4)
    assert "role" not in json.loads((tmp_path / "run/probes/tfidf.terms.json").read_text())
    scores = score_sentences(tmp_path / "run", chats, "tfidf").score
    assert np.corrcoef(scores, records["score"])[0, 1] > 0.8


def test_the_default_config_marks_the_bundled_sentences(command, tmp_path):
    models = ["--representations.minilm.model", save_sentence_model(tmp_path / "bert")]
    models += ["--representations.smollm2.model", save_qwen2(tmp_path / "qwen")]
    models += ["--representations.smollm2.site=blocks.2.hook_resid_post", "--layers.splits=2"]
    quick = ["--umap.enabled=false", "--mlp.enabled=false", "--splits.count=2"]
    results = command("spectrum", tmp_path, *models, *quick, "--probes.permutations=0")
    assert results["representations"]["smollm2"]["mlp_regressor"]["r2"] is None
    assert results["representations"]["smollm2"]["permutation"]["score_p"] is None
    for file in [tmp_path / "report.html", *tmp_path.glob("*.csv")]:
        assert "model-written and model-labelled" in file.read_text("utf-8")


def test_an_edited_file_is_not_served_from_the_cache(command, tmp_path):
    rows, path = rated_rows(60), tmp_path / "rated.csv"

    def r2_of(rows):
        arguments = ["--data.path", save_csv(path, rows), *NO_MODELS, "--mlp.enabled=false"]
        results = command("spectrum", tmp_path / "run", *arguments)
        return results["representations"]["tfidf"]["ridge"]["r2"]

    other_text, other_score = ("the garden", *rows[0][1:]), (rows[0][0], 1.11, rows[0][2])
    assert len({r2_of([first, *rows[1:]]) for first in (rows[0], other_text, other_score)}) == 3


def test_a_users_own_vectors(command, tmp_path):
    x, labels, _ = planted(100, 8)
    path = tmp_path / "own.npz"
    for sign in (1, -1):
        np.savez(path, vectors=sign * x, score=labels.score, tier=labels.tier > 3)
        results = command(
            "spectrum",
            tmp_path,
            "--data.path",
            path,
            *NO_MODELS,
            f"--mlp.enabled={str(sign > 0).lower()}",
        )
        assert list(results["representations"]) == ["vectors"]
        scores = score_sentences(tmp_path, sign * x)
        found, read = results["representations"]["vectors"], normalize(x - x.mean(axis=0))
        expected = Ridge(found["ridge"]["alpha"]).fit(read, labels.score).predict(read)
        np.testing.assert_allclose(scores.score, expected, atol=1e-4)
        expected = (
            LogisticRegression(C=found["logistic"]["c"]).fit(read, labels.tier > 3).predict(read)
        )
        assert scores.tier == [str(int(tier)) for tier in expected]


def test_a_sweep_shares_stages_and_gives_one_table(tmp_path):
    data = save_csv(tmp_path / "rated.csv", rated_rows(60))
    arguments = ["--data.path", data, "--output_dir", tmp_path, "--mlp.enabled=false", *NO_MODELS]
    assert main(["--config=spectrum", "--sweep={probes.alpha: [1, 9]}", *map(str, arguments)]) == 0
    rows = table(tmp_path / "comparison.csv")
    assert [row["run"] for row in rows] == ["probes.alpha=1", "probes.alpha=9"]
    second = read_results(tmp_path / "probes.alpha=9")
    assert float(rows[1]["ridge_r2"]) == second["representations"]["tfidf"]["ridge"]["r2"]
    assert rows[0]["ridge_r2"] != rows[1]["ridge_r2"]
    assert second["stages"]["splits"]["cached"]


def test_a_dry_run_does_not_depend_on_the_files_name_and_writes_nothing(tmp_path, capsys):
    printed = []
    for name in ("one.csv", "another name.csv"):
        data = save_csv(tmp_path / name, rated_rows(60))
        arguments = ["--data.path", data, "--output_dir", tmp_path / "run", *NO_MODELS]
        assert main(["--config", "spectrum", "--dry_run", *map(str, arguments)]) == 0
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]
    assert "Read 60 rows" in printed[0]
    assert not (tmp_path / "run").exists()


def test_bad_data_is_refused_before_a_model_library_is_imported(tmp_path):
    rows, message = [*rated_rows(30), ("alone", 9, "top")], "Tier 'top' has 1 row"
    arguments = ["--config", "spectrum", "--data.path", str(save_csv(tmp_path / "r.csv", rows))]
    code = f"import sys, belief_lab.fit as f; print(f.main({arguments}), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["2", "False"]
    assert message in done.stderr
