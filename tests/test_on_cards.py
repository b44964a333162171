"""Every packaged config, shrunk, on simulated cards."""

import json
import shutil

import numpy as np
import pytest
import torch

from belief_lab import check, execution
from belief_lab.language import cursor
from belief_lab.language.edits import Edit
from belief_lab.language.models import load_model, model_source
from belief_lab.language.reader import Start
from belief_lab.language.sites import Site
from belief_lab.runs import worker
from belief_lab.runs.devices import usable_gpus
from belief_lab.runs.folder import read_results
from belief_lab.runs.stages import Job
from belief_lab.settings.files import packaged
from belief_lab.studies import load_config
from benchmarks.planted import plant
from tests import shrunk, tiny_models
from tests.simulated_cards import WrongDevice, simulated_cards
from tests.tiny_spectrum import rated_rows, save_csv, save_sentence_model

FEW_STEPS = {
    "aanet.steps": 2,
    "aanet.max_vertices": 3,
    "aanet.final_restarts": 1,
    "clustering.clusters": [2],
    "subspaces.enabled": False,
    "slow.enabled": False,
    "sae.steps": 10,
    "data.tokens": 3000,
    "tests.screen": False,
    "tests.rows": 200,
}
"""A wrong device shows at the first step, and only the clusters need a card to be proposed."""


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A function from a packaged config's name to the settings that shrink it."""
    folder = tmp_path_factory.mktemp("inputs")
    language = shrunk.language(folder, tiny_models.save_gemma2) | FEW_STEPS
    model, encoder = language["model.name"], save_sentence_model(folder / "bert")
    gpt2 = tiny_models.save_gpt2(folder / "gpt2")
    np.savez(folder / "x.npz", **plant("triangle", 0, documents=120, length=10))

    def settings(name):
        config = load_config(name)
        if config.pipeline == "atlas":
            return shrunk.ATLAS | {"model.name": model, "data.path": language["data.path"]}
        if config.pipeline == "spectrum":
            own = {"data.path": save_csv(folder / "rated.csv", rated_rows(60))}
            for key, representation in config.models.items():
                own[f"representations.{key}.model"] = model if representation.site else encoder
                if representation.site:
                    own[f"representations.{key}.site"] = language["model.site"]
            steering = {"steering.enabled": name == "spectrum", "steering.tokens": 2}
            steering |= {"steering.prompts": 4, "steering.directions": 3, "steering.doses": [2]}
            return shrunk.SPECTRUM | own | steering
        if config.pipeline == "tracking":
            return shrunk.tracking(config, gpt2) | (
                {} if config.model.name else {"transformer.steps": 5}
            )
        if config.subject == "language":
            own = {"data.dataset": None, "data.subset": None}
            if config.sae.is_pretrained:
                own["sae.path"] = tiny_models.save_gemma_scope(folder / "sae")
            return language | own
        if config.subject == "process":
            two_parts = {"process.components": config.process.components[-2:]}
            return shrunk.TOY | FEW_STEPS | two_parts | {"transformer.steps": 5}
        return shrunk.ANALYSIS | {"aanet.steps": 2, "data.path": folder / "x.npz"}

    return settings


def ranks_in_turn(cards, on_cards):
    """In the place of `start_workers`. There is no NCCL, so one rank trains alone."""

    def start_workers(store, name, first_rank, count):
        task = json.loads(store.get(name))
        if worker.recipe_of(task).parallel == "ddp":
            task["shape"], count = [1, 1], 1
        assert not cards.used, "the parent process used a card"
        for rank in range(count):
            worker.build_share(task, rank)
            assert cards.used <= {rank}, f"rank {rank} of {task['recipe']} used another's card"
            if cards.used:
                on_cards.add(task["given"]["out"]["path"])
            cards.used.clear()

    return start_workers


@pytest.mark.parametrize("name", packaged())
def test_a_packaged_config_finds_the_same_on_two_cards_and_on_one(
    name, small, tmp_path, monkeypatch
):
    """The second run builds again only the stages that used a card."""

    def run(count):
        own = {"trainer.devices": count, "output_dir": tmp_path}
        config = load_config(name, shrunk.arguments(small(name), own))
        with simulated_cards(count) as cards:
            monkeypatch.setattr(worker, "start_workers", ranks_in_turn(cards, on_cards))
            return read_results(execution.execute(config)), cards.used

    on_cards = set()
    monkeypatch.setattr(execution, "report", lambda *_: "")
    monkeypatch.setattr("belief_lab.steps.toy.SCORED_BATCHES", 2)
    on_two, _ = run(2)
    for stage in on_cards:
        shutil.rmtree(stage)
    on_one, used = run(1)
    assert used == {0} and on_one["device"] == "cuda"
    assert shrunk.findings(on_one) == shrunk.findings(on_two)


@pytest.mark.skipif(not usable_gpus(), reason="there is no GPU")
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed"])
@pytest.mark.parametrize("name", packaged())
def test_a_packaged_config_runs_on_a_real_card(name, precision, small, tmp_path, command):
    results = command(
        name, tmp_path, *shrunk.arguments(small(name)), f"--trainer.precision={precision}"
    )
    assert torch.cuda.get_device_name() in {stage["device"] for stage in results["stages"].values()}


def test_the_output_under_an_edit_is_the_cpus(tmp_path, monkeypatch):
    """Few shrunk candidates get as far as a swap, and no shrunk text is read in pieces."""
    source = model_source(tiny_models.save_gemma2(tmp_path))
    tokens, marked = np.arange(3, 27).reshape(2, 12), np.arange(12) < np.array([[11], [7]])
    edit = Edit.constant(Site(1), np.ones(tiny_models.WIDTH), marked)
    monkeypatch.setattr(cursor, "PIECE", 5)

    def losses(job):
        model = load_model(source, job)
        start = Start.of(Site(0), model.read(tokens, [Site(0)])[0].cpu().numpy())
        return [model.losses(tokens, marked, edit, own) for own in (None, start)]

    expected = losses(Job())
    with simulated_cards(2) as cards:
        np.testing.assert_allclose(losses(Job(accelerator="cuda", local_rank=1)), expected, 1e-4)
    assert cards.used == {1}


def test_steered_writing_agrees_with_the_cpu(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    check.write_inputs()
    with simulated_cards(1) as cards:
        assert check.model_agrees(Job(accelerator="cuda")) and cards.used == {0}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: x[1:] @ x.to("cuda:1")[1:],
        lambda x: x.numpy(),
        lambda x: torch.ones(3)[x > 0],
        lambda x: x.__setitem__([0, 1], torch.ones(2)),
        lambda x: torch.nn.Linear(3, 1)(x),
        lambda x: torch.rand(3, device=x.device, generator=torch.Generator()),
        lambda x: x.to("cuda:2"),
    ],
)
def test_the_cards_refuse_what_cuda_refuses(mistake):
    with simulated_cards(2):
        x = torch.ones(3, device="cuda")
        assert (torch.nn.Linear(3, 1).cuda()(x[[0, 1, 2]]) * torch.tensor(2)).cpu().shape == (1,)
        with pytest.raises(WrongDevice):
            mistake(x)
