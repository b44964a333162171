"""Fetch all that a run takes from the hub, so that it can start and resume without a network."""

from collections.abc import Iterator
from dataclasses import is_dataclass

from belief_lab.language.hub import download_model
from belief_lab.language.models import model_source, revision
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.settings.corpus import DataSettings
from belief_lab.settings.steering import JudgeSettings, LabelSettings, SteeringSettings
from belief_lab.steps.corpus import corpus_tokens
from belief_lab.steps.pretrained_sae import pretrained_sae
from belief_lab.steps.source_settings import ModelSettings, SaeSettings

MODEL_SETTINGS = ("model", "writer")
"""Each holds a model's name, or a section with its `name`."""


def prepare(run: Run) -> None:
    """Models go to the hub's cache. A data set's tokens and an SAE become stages of the run."""
    sections = {type(section): section for section in _sections(run.config)}
    for name in model_names(run.config):
        source = model_source(name)
        if commit := revision(source):
            download_model(source.location, commit)
            run.revisions[source.location] = commit
    model, data, sae = map(sections.get, (ModelSettings, DataSettings, SaeSettings))
    if isinstance(model, ModelSettings) and model.name:
        source = model_source(model.name)
        if isinstance(sae, SaeSettings) and sae.is_pretrained:
            pretrained_sae(run, source, model, sae)
        if isinstance(data, DataSettings) and (data.dataset or data.path):
            corpus_tokens(run, source, data)
    console.say(*(f"{name} is at commit {commit}." for name, commit in run.revisions.items()))


def model_names(config: object) -> list[str]:
    """Every model that a config of any study would load."""
    sections, names = list(_sections(config)), list[str | None]()
    writes = any(isinstance(section, ModelSettings) and section.name for section in sections)
    steers, labels = (
        any(writes and isinstance(section, kind) and section.enabled for section in sections)
        for kind in (SteeringSettings, LabelSettings)
    )
    for section in sections:
        if isinstance(section, JudgeSettings):
            if steers and section.kind == "embedding":
                names.append(section.encoder)
            is_asked = labels or (steers and section.kind == "chat")
            if is_asked and not section.url:
                names.append(section.model)
        else:
            for named in (getattr(section, setting, None) for setting in MODEL_SETTINGS):
                names.append(named if isinstance(named, str) else getattr(named, "name", None))
    return list(dict.fromkeys(filter(None, names)))


def _sections(value: object) -> Iterator[object]:
    if is_dataclass(value):
        yield value
        value = vars(value)
    for part in value.values() if isinstance(value, dict) else ():
        yield from _sections(part)
