"""A run replaces only what it wrote, and keeps that with the config that made it."""

import shutil

import pytest
import yaml

from belief_lab import execution
from belief_lab.fit import main
from belief_lab.language.models import model_source
from belief_lab.runs.store import read_json
from tests.tiny_spectrum import rated_rows, save_csv

CONFIG = """base: spectrum
data: {path: rated.csv}
representations: {minilm: null, smollm2: null}
splits: {count: 2}
probes: {permutations: 0, alpha: 1, c: 1, controls: 1}
mlp: {enabled: false}
umap: {enabled: false}
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "report", lambda *_: "A page is slow to draw.")
    monkeypatch.chdir(tmp_path)
    save_csv(tmp_path / "rated.csv", rated_rows(60))
    (tmp_path / "mine.yaml").write_text(CONFIG)
    return tmp_path


def fit(*arguments, config="mine.yaml"):
    return main(["--config", str(config), *map(str, arguments)])


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(
    "name", ["config.yaml", "predictions.csv", "summary.csv", "results.json", "report.html"]
)
def test_a_file_that_no_run_wrote_is_never_replaced(here, capsys, name):
    shutil.copy("mine.yaml" if name == "config.yaml" else "rated.csv", name)
    before = contents(here)
    assert fit("--output_dir", ".") == 2
    assert name in capsys.readouterr().err and contents(here) == before


def test_a_runs_own_table_is_not_replaced_while_it_is_the_data(here):
    assert fit("--output_dir", "run") == 0
    before = contents(here)
    assert fit("--output_dir", "run", "--data.path", "run/predictions.csv") == 2
    assert contents(here) == before


def test_other_files_stay_and_an_edited_output_goes_to_history(here):
    assert fit("--output_dir", ".") == 0
    (here / "summary.csv").write_text("my notes")
    assert fit("--output_dir", ".") == 0
    assert [file.read_text() for file in here.glob("history/*/summary.csv")] == ["my notes"]
    assert (here / "mine.yaml").read_text() == CONFIG


def test_a_second_sweep_keeps_the_first_comparison(here):
    assert fit("--output_dir", "run", "--sweep", "{seed: [0, 1]}") == 0
    first = (here / "run/comparison.csv").read_bytes()
    assert fit("--output_dir", "run", "--sweep", "{probes.alpha: [2]}") == 0
    assert [file.read_bytes() for file in here.glob("run/history/*/comparison.csv")] == [first]
    assert (here / "run/comparison.csv").read_bytes() != first


def test_history_pairs_results_with_the_config_that_made_them(here):
    assert fit("--output_dir", "run") == 0
    config = here / "run/config.yaml"
    config.write_text(config.read_text().replace("seed: 0", "seed: 5"))
    assert fit(config=config) == 0
    [earlier] = here.glob("run/history/*")
    assert yaml.safe_load((earlier / "config.yaml").read_text())["seed"] == 0
    assert [read_json(each / "results.json")["seed"] for each in (earlier, here / "run")] == [0, 5]


@pytest.mark.parametrize(("sweep", "member"), [("{}", ""), ("{seed: [1]}", "seed=1")])
def test_a_moved_run_writes_where_it_now_is(here, sweep, member):
    assert fit("--output_dir", "run", "--sweep", sweep) == 0
    moved = (here / "run").rename(here / "moved") / member
    assert fit(config=moved / "config.yaml") == 0
    assert not (here / "run").exists()
    assert all(each["cached"] for each in read_json(moved / "results.json")["stages"].values())


@pytest.mark.parametrize("folder", ["model", "model/runs/first"])
def test_a_run_inside_a_models_folder_is_no_part_of_the_model(here, folder):
    (here / "model").mkdir()
    (here / "model/config.json").write_text("{}")
    before = model_source("model").fingerprint
    for seed in (0, 1):
        assert fit("--output_dir", folder, "--seed", seed) == 0
    assert model_source("model").fingerprint == before
