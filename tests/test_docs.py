"""Every command and piece of code in the README and docs, with long runs shrunk."""

import json
import re
import shlex
import subprocess
import sys
from argparse import ArgumentParser
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from inspect import signature
from pathlib import Path

import numpy as np
import pytest

import belief_lab
from belief_lab import check, execution, find_states
from belief_lab.fit import main
from belief_lab.language.models import open_model
from belief_lab.settings.parse import override
from belief_lab.studies import load_config
from benchmarks.planted import plant
from tests import shrunk, tiny_models
from tests.states.made_states import atlas_of, random_state
from tests.tiny_spectrum import rated_rows, save_csv, save_sentence_model

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TESTED_ELSEWHERE = ("pip install", "tensorboard")


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """The files that the pages name, and a way to shrink any config."""
    folder = tmp_path_factory.mktemp("docs")
    language = shrunk.language(folder / "corpus", tiny_models.save_gpt2)
    del language["data.path"]
    for name, seed in (("corpus", 0), ("other_corpus", 1)):
        (folder / "work" / name).mkdir(parents=True)
        text = "\n\n".join(tiny_models.tiny_documents(200, seed))
        (folder / "work" / name / "text.txt").write_text(text)
    tiny_models.save_gemma_scope(folder / "work/my_sae")
    model = open_model(language["model.name"])
    atlas_of(model, [random_state(model)], str(language["model.name"])).save(
        folder / "work/my_atlas"
    )
    save_csv(folder / "work/sentences.csv", rated_rows(60))
    topics = (f"{text},{'ab'[n % 2]}\n" for n, text in enumerate(tiny_models.tiny_documents(80)))
    (folder / "work/texts.csv").write_text("text,topic\n" + "".join(topics))
    np.savez(folder / "work/cluster.npz", **plant("triangle", 0))
    spectrum = shrunk.SPECTRUM | {"representations.smollm2": None}
    bert = save_sentence_model(folder / "bert")

    def shrink(config):
        if config.pipeline == "atlas":
            small = shrunk.ATLAS | {"model.name": language["model.name"]}
            if config.confirm.run:  # a random model has no state to confirm
                small["confirm.run"] = "my_atlas"
            return override(config, small)
        if config.pipeline == "spectrum":
            small = override(config, spectrum)
            return override(small, {f"representations.{n}.model": bert for n in small.models})
        if config.pipeline == "tracking":
            small = override(config, shrunk.tracking(config, language["model.name"]))
            sweep = {
                name: values[:1] for name, values in config.sweep.items() if name != "model.name"
            }
            return replace(override(small, {"trainer.devices": 1}), sweep=sweep)
        sizes = {"process": shrunk.TOY, "language": language, "arrays": shrunk.ANALYSIS}
        changes = sizes[config.subject] | {"trainer.devices": 1, "cache_dir": folder / "cache"}
        if config.subject != "language":  # the docs read that run's SAE, which needs clusters
            changes |= {"clustering.clusters": []}
        changes |= {"labels.enabled": False}
        changes |= {"slow.directions": 1}  # so that there is a slow_1_1
        return override(config, changes)

    return folder / "work", shrink


@pytest.fixture
def shrunk_runs(workspace, monkeypatch):
    """Reports have tests of their own, and take longer than these runs."""
    (folder, shrink), execute = workspace, execution.execute
    monkeypatch.chdir(folder)
    monkeypatch.setattr(execution, "execute", lambda config: execute(shrink(config)))
    monkeypatch.setattr(execution, "report", lambda *_: "")
    monkeypatch.setattr("belief_lab.steps.toy.SCORED_BATCHES", 2)
    monkeypatch.setattr(belief_lab, "find_states", made_up_atlas)


def made_up_atlas(model, *given, **named):
    """The search has tests of its own, and finds nothing in a random model."""
    signature(find_states).bind(model, *given, **named)
    return belief_lab.open_atlas("my_atlas", None if isinstance(model, str) else model)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run_line(line):
    words = shlex.split(line, comments=True)
    if words[0] in ("torchrun", "srun"):  # they need several machines, so only the options are read
        assert main([*words[words.index("belief_lab.fit") + 1 :], "--print_config"]) == 0
    elif words[:3] == ["python", "-m", "belief_lab.fit"]:
        assert main(words[3:]) == 0
    elif words[:3] == ["python", "-m", "belief_lab.check"]:  # it has tests of its own
        assert check.main([*words[3:], "--trainer.devices=0"]) == 2
    elif words[:2] == ["python", "-m"] and words[2].startswith("benchmarks"):  # they take hours
        assert find_spec(words[2])
    elif words[0] == "make":
        planned = subprocess.run(
            [*words, "-n"], cwd=ROOT, capture_output=True, text=True, check=True
        )
        for command in re.findall(r"python -m belief_lab.*", planned.stdout):
            run_line(command)
    else:
        assert line.startswith(TESTED_ELSEWHERE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_a_pages_commands_and_code_run(page, shrunk_runs):
    if "checkpoints/gpt2" in page.read_text("utf-8"):
        run_line("python -m belief_lab.fit --config gpt2 --data.path corpus/")
    names = {}
    for kind, text in blocks(page):
        if kind == "bash":
            for line in text.splitlines():
                run_line(line)
        elif kind == "python":
            exec(text, names)
        elif kind == "yaml":
            Path("example.yaml").write_text(text, "utf-8")
            assert load_config("example.yaml")
        else:
            assert kind == "text"


def test_the_notebook_finds_reads_holds_and_compares(shrunk_runs):
    names, tiny = {}, belief_lab.open_atlas("my_atlas").header.identity.name
    for cell in json.loads((ROOT / "docs/passage.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]).replace("EleutherAI/pythia-160m", tiny), names)
    assert "".join(names["reading"].tokens) == names["text"]
    assert names["reading"]._repr_html_().count("<span") >= len(names["reading"].tokens)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


class Parsed(Exception):
    """Ends a benchmark once it has read its options."""


def read_options(command, monkeypatch):
    name, *options = shlex.split(command)
    parse = ArgumentParser.parse_known_args

    def stop(parser, *given, **named):
        _, rest = parse(parser, *given, **named)
        raise Parsed(rest)

    with monkeypatch.context() as patch, pytest.raises(Parsed) as caught:
        patch.setattr(sys, "argv", [name, *options])
        patch.setattr(ArgumentParser, "parse_known_args", stop)
        import_module(name).main()
    if rest := caught.value.args[0]:  # only some pass these on, as options of the command
        assert "parse_known_args" in Path(import_module(name).__file__).read_text("utf-8")
        assert main(["--config", "gpt2", *rest, "--print_config"]) == 0


def test_the_benchmarks_that_the_pages_name_take_their_options(monkeypatch):
    text = "".join(page.read_text("utf-8") for page in PAGES)
    commands = set(re.findall(r"`python -m (benchmarks\.[^`]*)`", text))
    assert commands
    for command in commands:
        read_options(command, monkeypatch)
    for wrong in ("benchmarks.calibration --sedes 2", "benchmarks.scaling 9 --sea.k 2"):
        with pytest.raises(AssertionError):
            read_options(wrong, monkeypatch)
