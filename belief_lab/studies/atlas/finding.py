"""The whole atlas in memory: text → streams → proposals → states → verdicts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, cast

from belief_lab.datamodules.sequences import Sequences, read_sequences
from belief_lab.errors import require
from belief_lab.language.loaded import FINAL
from belief_lab.language.models import load_model, model_source, open_model, pinned
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.runs.devices import hardware
from belief_lab.runs.stages import Job
from belief_lab.settings.parse import as_arguments
from belief_lab.states.state import State
from belief_lab.states.windows import token_lists
from belief_lab.studies import load_config
from belief_lab.studies.atlas.assembly import Subject, new_atlas, training_chunks
from belief_lab.studies.atlas.atlas import Atlas
from belief_lab.studies.atlas.describing import described
from belief_lab.studies.atlas.observing import Observations
from belief_lab.studies.atlas.planning import check_model, check_room, plan_for_model
from belief_lab.studies.atlas.refining import further_sums
from belief_lab.studies.atlas.search import propose
from belief_lab.studies.atlas.settings import AtlasConfig
from belief_lab.studies.atlas.streams import read_sample
from belief_lab.studies.atlas.text import Part, Text, corpus_name, divided, sequences_of_ids

NOT_IN_MEMORY = ("output_dir", "cache_dir", "sweep", "confirm", "model.name", "trainer.devices")


def find_states(
    model: Any,
    texts: Iterable[Any] | str | PathLike[str] | None = None,
    *,
    tokenizer: Any = None,
    sites: Sequence[str | int] | None = None,
    groups: Iterable[Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    random_state: int = 0,
) -> Atlas:
    """Find the states that a model keeps along some texts, at every layer, and test each.

    Args:
        model: A hub name, a folder, a Hugging Face model or a TransformerLens bridge. A loaded
            model is left as it was.
        texts: Strings, chats or a path; by default, the source of Python's own library. For a
            model without a tokenizer, lists of token ids.
        tokenizer: For a loaded model that does not name its own.
        sites: Hooks such as "blocks.6.hook_resid_post", or blocks' numbers; by default all blocks.
        groups: For a list of texts, what each comes from. Texts of one group are held out together.
        settings: Changes to the config `atlas` by dotted name, such as {"data.tokens": 200_000}.
        random_state: Seeds the draw of text, the search and the resamples.
    """
    config = _config(settings or {}, sites, random_state)
    if isinstance(model, str | PathLike):
        config = replace(config, model=replace(config.model, name=fspath(model)))
        opened, name = _load(config, tokenizer)
    else:
        opened = open_model(model, tokenizer)
        name = _name_of(opened)
        check_room(opened, config)
    if isinstance(texts, str | PathLike):
        config, texts = replace(config, data=replace(config.data, path=fspath(texts))), None
    corpus = corpus_name(config.data) if texts is None else "the texts that were given"
    hooks, job = config.model.hooks(opened.layers), Job(config.seed)
    check_model(opened, hooks)
    sequences = _sequences(opened, texts, groups, config)
    text = divided(sequences, config.search)
    subject = Subject(opened, name, [str(hook) for hook in hooks], corpus, text, sequences.notes)
    return new_atlas(subject, *_search(opened, text, hooks, job), config.verdict, job)


def _search(
    model: Model, text: Text, sites: list[Site], job: Job
) -> tuple[list[State], Observations, int]:
    """The untested states, their values on part of the text, and how many were proposed."""
    sample = read_sample(model, text.part(Part.SEARCH), [*sites, FINAL])
    proposals = propose(sample, len(sites), job.rng("search"))
    further = further_sums(model, text.part(Part.REFINE), sites, proposals)
    states = described(model, sample, sites, proposals, further)
    seen = Observations.of(sample, [str(site) for site in sites], states)
    return states, seen.only(training_chunks(seen.text)), int(proposals.candidates)


def _config(
    settings: Mapping[str, Any], sites: Sequence[str | int] | None, random_state: int
) -> AtlasConfig:
    for name in settings:
        require(
            not name.startswith(NOT_IN_MEMORY),
            f'find_states takes no {name}; use belief_lab.run("atlas", settings) for that.',
        )
    own: dict[str, Any] = {"seed": random_state}
    if sites is not None:
        listed = [sites] if isinstance(sites, str | int) else list(sites)
        require(listed, "sites is empty; leave it out to search every block.")
        own["model.sites"] = [
            f"blocks.{s}.hook_resid_post" if str(s).isdecimal() else str(s) for s in listed
        ]
    return cast(AtlasConfig, load_config("atlas", as_arguments(own | dict(settings))))


def _load(config: AtlasConfig, tokenizer: Any) -> tuple[Model, str | None]:
    """The model, if there is room for it, and a name that holds its revision."""
    job, cost = hardware(config.trainer, config.seed), plan_for_model(config)
    cost.check_memory(job.accelerator)
    source = model_source(str(config.model.name), config.model.gpus)
    return open_model(load_model(source, job), tokenizer), pinned(source)


def _sequences(
    model: Model, texts: Any, groups: Iterable[Any] | None, config: AtlasConfig
) -> Sequences:
    data, context = config.data, min(config.data.context, model.context)
    if model.tokenizer is None:
        require(groups is None, "Each list of token ids is its own group; leave out `groups`.")
        return sequences_of_ids(
            token_lists(texts, model.vocabulary), context, data.tokens, config.seed
        )
    return read_sequences(
        data if texts is None else texts,
        model.tokenizer,
        context=context,
        tokens=data.tokens,
        seed=config.seed,
        groups=groups,
        settings=data,
    )


def _name_of(model: Model) -> str | None:
    """The name that a loaded model was loaded by, if any."""
    name = getattr(model.bridge.original_model, "name_or_path", None)
    return str(Path(name).resolve()) if name and Path(name).is_dir() else name or None
