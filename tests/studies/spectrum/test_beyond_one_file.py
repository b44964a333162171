"""Transfer, sampling and steering, through the real command."""

import json
import re

import numpy as np
import pandas
import pytest
import torch
from sklearn.metrics import r2_score
from sklearn.preprocessing import normalize
from transformers import AutoModelForCausalLM, AutoTokenizer

from belief_lab import open_run, score_sentences
from belief_lab.fit import main
from belief_lab.runs.migrations.spectrum import migrated_probe
from belief_lab.runs.store import read_arrays
from belief_lab.studies.spectrum.maths.frozen import FrozenProbe
from belief_lab.studies.spectrum.steering import paired_sampler
from benchmarks.rated_vectors import planted
from tests.browser import check_report
from tests.tiny_models import save_gpt2
from tests.tiny_spectrum import rated_rows, save_csv

QUICK = ["--splits.count=2", "--probes.permutations=0", "--probes.controls=1"]
QUICK += ["--mlp.enabled=false", "--umap.enabled=false", "--representations={}"]
SITE = "blocks.2.hook_resid_post"
LOW, HIGH = " winter", " bright"


def save_planted_model(folder, used):
    """Two words' embeddings differ along one direction. If `used`, so do their logits."""
    tokenizer = AutoTokenizer.from_pretrained(save_gpt2(folder))
    model = AutoModelForCausalLM.from_pretrained(folder)
    model.config.tie_word_embeddings = False
    model.lm_head.weight = torch.nn.Parameter(0 * model.lm_head.weight)
    direction = torch.tensor([1.0, -1] + [0] * 30)
    with torch.no_grad():
        for name, weights in model.named_parameters():
            if "c_proj" in name:  # the blocks pass the stream on as it is
                weights.zero_()
        for sign, word in ((-1, LOW), (1, HIGH)):
            [token] = tokenizer.encode(word)
            model.transformer.wte.weight[token] = sign * direction
            model.lm_head.weight[token] = used * 0.7 * sign * direction
            model.lm_head.weight[token, 2] = 3
        model.transformer.ln_f.weight[2], model.transformer.ln_f.bias[2] = 0, 1
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def runs(command, tmp_path_factory):
    """A model that uses the direction and one that only holds it; and two other files."""
    folder = tmp_path_factory.mktemp("beyond")
    own, new = rated_rows(150), rated_rows(90, seed=1)
    header = ("text", "mood", "score")  # `score` is a decoy, which would be found by default
    save_csv(folder / "own.csv", [(t, s, n) for n, (t, s, _) in enumerate(own)], header)
    rows = [(t, 10 * s + 50, n) for n, (t, s, _) in enumerate([*new, *own[:4]])]
    save_csv(folder / "same.csv", rows, header)
    scores = np.random.default_rng(0).permutation([s for _, s, _ in new])
    save_csv(folder / "noise.csv", zip([t for t, *_ in new], scores, strict=True), ("body", "y"))
    noise = {"path": str(folder / "noise.csv"), "text_column": "body", "score_column": "y"}
    models = {
        name: {"model": str(save_planted_model(folder / name, used)), "site": SITE}
        for name, used in (("uses", 1), ("holds", 0))
    }
    models["holds"]["prompt"] = "question: "
    settings = {
        "data.path": folder / "own.csv",
        "data.score_column": "mood",
        "data.transfer": json.dumps([str(folder / "same.csv"), noise]),
        "representations": json.dumps(models),
        "steering.enabled": "true",
        "steering.judge": "tfidf",
        "steering.tokens": 4,
        "steering.prompts": 24,
        "steering.doses": "[1, 2]",
    }
    arguments = [f"--{name}={value}" for name, value in settings.items()]
    return folder, command("spectrum", folder / "run", *QUICK, *arguments)["representations"]


@pytest.mark.parametrize("name", ["holds", "tfidf"])
def test_the_saved_probe_transfers_to_another_scale_and_not_to_noise(runs, name):
    folder, found = runs
    same, noise = found[name]["transfer"]
    assert (same["n_rows"], same["shared_rows"]) == (90, 4)
    assert min(same["interval"][0], same["r2"]) > 0.5
    assert noise["interval"][0] < 0 < noise["interval"][1]
    texts, score, _ = zip(*rated_rows(90, seed=1), strict=True)
    predicted = score_sentences(folder / "run", texts, name).score
    assert same["r"] == pytest.approx(np.corrcoef(predicted, score)[0, 1], abs=1e-5)


def test_steering_tells_a_direction_that_is_used_from_one_that_is_only_held(runs):
    uses, holds = (runs[1][name]["steering"] for name in ("uses", "holds"))
    assert min(runs[1][name]["ridge"]["r2"] for name in ("uses", "holds")) > 0.7
    assert [runs[1][name]["claims"]["steers"]["passed"] for name in ("uses", "holds")] == [
        True,
        False,
    ]
    assert uses["response"][0] < uses["response"][2] == 0 < uses["response"][-1]
    assert holds["interval"][0] <= 0 <= holds["interval"][1]
    assert holds["loss_rise"] == [0] * 5 != uses["loss_rise"]
    texts = pandas.read_csv(runs[0] / "run/steered_texts.csv").query("representation == 'uses'")
    counts = texts.query("direction == 'probe'").groupby("dose")["text"].sum().str.count(HIGH)
    assert counts[2] > 3 * counts[-2]


def test_paired_rows_are_drawn_from_their_own_distributions_and_agree_where_those_do():
    chances = torch.tensor([[0.5, 0.3, 0.2, 0.0], [0.4, 0.3, 0.3, 0.0]])
    logits = (chances + torch.tensor([0, 0, 0, 9.0])).log().repeat(2000, 1)
    choose = paired_sampler(np.arange(2000).repeat(2), np.random.default_rng, banned=[3])
    drawn = choose(logits).view(-1, 2).numpy()
    shares = [np.bincount(column, minlength=4) / 2000 for column in drawn.T]
    np.testing.assert_allclose(shares, chances, atol=0.03)
    assert np.mean(drawn[:, 0] == drawn[:, 1]) > 0.85  # at best 0.9; one shared quantile gives 0.8


def test_a_model_that_ignores_every_push_writes_one_text_for_each_prompt(runs):
    """Prompt 10's pushes lie in two batches."""
    texts = pandas.read_csv(runs[0] / "run/steered_texts.csv").query("representation == 'holds'")
    assert texts.groupby("prompt")["text"].nunique().tolist() == [1] * 24


def test_the_report_has_its_figures_and_tables(runs):
    folder = runs[0] / "run"
    text = check_report(folder / "report.html").text
    assert re.search(r"uses \(block 2, last token\): .* Steering moves its text with the", text)
    assert re.search(r"holds \(block 2, last token\): .* Steering was not shown to move", text)
    for name in ("predicted_against_true", "tiers_along_direction", "transfer", "steering_uses"):
        assert all((folder / f"figures/{name}.{kind}").is_file() for kind in ("svg", "pdf"))
    sizes = {"transfer": 6, "comparisons": 5, "order": 3, "steering": 50, "claims": 16}
    assert {name: len(pandas.read_csv(folder / f"{name}.csv")) for name in sizes} == sizes


def test_noise_opens_with_the_nearest_miss(command, tmp_path):
    x = planted(60, 8)[0]
    np.savez(tmp_path / "x.npz", vectors=x, score=np.random.default_rng(1).normal(size=60))
    command(
        "spectrum", tmp_path, *QUICK, "--data.path", tmp_path / "x.npz", "--probes.permutations=19"
    )
    assert "The nearest miss is the given vectors" in (tmp_path / "report.html").read_text("utf-8")


def test_a_sample_keeps_each_rows_own_vector_and_number(command, tmp_path):
    x, labels, _ = planted(400, 8)
    for name, rows in (("own", slice(300)), ("other", slice(300, None))):
        np.savez(tmp_path / name, vectors=x[rows], score=labels.score[rows] + 1e8)
    data = ["--data.path", tmp_path / "own.npz", "--data.transfer", tmp_path / "other.npz"]
    results = command("spectrum", tmp_path, *QUICK, *data, "--data.rows=140")
    table, found = (
        pandas.read_csv(tmp_path / "predictions.csv"),
        results["representations"]["vectors"],
    )
    assert results["data"]["tier_sizes"] == [20] * 7
    np.testing.assert_allclose(table["score"] - 1e8, labels.score[table["row"]], atol=1e-6)
    assert table["row"].max() > 140
    assert min(found["ridge"]["r2"], found["transfer"][0]["r2"]) > 0.5
    assert "On other.npz" in open_run(tmp_path).summary


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--data.transfer=missing.csv"], "neither a file nor"),
        (["--data.transfer=own.csv"], "has 0 row(s) that are not in the probed file"),
        (["--data.transfer=x.npz"], "holds vectors of 3 columns, and the probes read sentences"),
        (["--data.path=signs.csv"], "TF-IDF finds no characters"),
        (["--steering.enabled=true"], "Steering needs a language model"),
        (["--probes.alpha=0"], "set it above 0, or to auto"),
    ],
)
def test_what_cannot_work_is_refused_before_any_stage(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    save_csv("own.csv", rated_rows(40))
    save_csv("signs.csv", [(chr(0x4E00 + n), n) for n in range(40)], ("text", "score"))
    np.savez("x.npz", vectors=planted(40, 3)[0], score=np.arange(40))
    assert main(["--config=spectrum", "--data.path=own.csv", *QUICK, *arguments]) == 2
    assert message in " ".join(capsys.readouterr().err.split())
    assert not list(tmp_path.rglob("stages"))


def test_the_saved_probe_is_centred_at_a_fixed_alpha_and_a_released_one_alike(command, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 16))
    score, x = x[:, 0], x + 5 * rng.normal(size=16)
    tier = np.digitize(score, [-0.5, 0.5])
    np.savez(tmp_path / "own.npz", vectors=x, score=score, tier=tier)
    command(
        "spectrum",
        tmp_path / "run",
        *QUICK,
        "--data.path",
        tmp_path / "own.npz",
        "--probes.alpha=1",
    )
    probe = read_arrays(tmp_path / "run/probes/vectors.safetensors")
    rows = normalize(x - probe["centre"])
    own = rows @ probe["score_weights"] + probe["score_bias"]
    assert r2_score(score, own) > 0.9
    assert np.mean((rows @ probe["tier_weights"].T + probe["tier_bias"]).argmax(1) == tier) > 0.9
    np.testing.assert_allclose(own, score_sentences(tmp_path / "run", x).score, atol=1e-5)
    released = {name: 0 * values for name, values in probe.items()} | {"centre": probe["centre"]}
    released |= {f"centred_{name}": probe[name] for name in probe if name != "centre"}
    np.testing.assert_allclose(own, FrozenProbe(**migrated_probe(released)).score(x), atol=1e-5)
