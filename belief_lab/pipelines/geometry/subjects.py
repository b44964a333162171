"""Where rows and candidates come from: a known process, a language model, or arrays."""

from dataclasses import dataclass
from typing import Any

from belief_lab.datamodules.rows import Rows
from belief_lab.language.models import model_source
from belief_lab.pipelines.geometry import toy
from belief_lab.pipelines.geometry.arrays import given_cluster
from belief_lab.pipelines.geometry.confirmation import Earlier
from belief_lab.pipelines.geometry.corpus import corpus_tokens
from belief_lab.pipelines.geometry.dictionary import read_rows, reread_rows
from belief_lab.pipelines.geometry.proposals import Proposals, cluster_latents, separate_subspaces
from belief_lab.pipelines.geometry.truth import score_recovery
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Source, Stage
from belief_lab.settings.geometry import GeometryConfig


@dataclass(frozen=True)
class Subject:
    rows: Rows
    source: Source | None
    """The model, unless the rows were given as arrays."""
    results: dict[str, Any]
    """What is known before any simplex is fitted."""
    recovery: Stage | None = None


def propose(config: GeometryConfig, run: Run) -> tuple[Subject, Proposals]:
    if config.subject == "arrays":
        given = given_cluster(run, str(config.data.path))
        return Subject(given.rows, None, _about(config, None, given.rows)), given
    results: dict[str, Any] = {}
    if config.subject == "process":
        trained = run.stage(toy.train_transformer, **_transformer(config))
        source, results["model"] = toy.as_model(trained), trained.json("scores")
    else:
        source = model_source(str(config.model.name))
    tokens = _tokens(config, run, source)
    dictionary = read_rows(run, source, tokens, config.model, config.data, config.sae)
    rows, sae = dictionary.rows, dictionary.sae
    results |= _about(config, source, rows) | {"sae": dictionary.health}

    proposals, recovery = Proposals(rows, sae, proposing_methods(config, run, rows, sae)), None
    if config.subject == "process":
        untrained = _untrained(config, run, tokens) if config.clustering.clusters else None
        recovery = run.stage(
            score_recovery, process=config.process, proposals=proposals, untrained=untrained
        )
        results["recovery"] = recovery.json("recovery")
    return Subject(rows, source, results, recovery), proposals


def proposing_methods(config: GeometryConfig, run: Run, rows: Rows, sae: Stage) -> list[Stage]:
    methods = []
    if config.clustering.clusters:
        methods.append(run.stage(cluster_latents, rows=rows, sae=sae, settings=config.clustering))
    if config.subspaces.enabled:
        methods.append(run.stage(separate_subspaces, rows=rows, sae=sae, settings=config.subspaces))
    return methods


def reread(config: GeometryConfig, run: Run, earlier: Earlier) -> Subject:
    """New rows under the earlier run's model and SAE."""
    is_text = config.subject == "language"
    source = model_source(str(config.model.name)) if is_text else earlier.stored("transformer")
    tokens = _tokens(config, run, source)
    if is_text:
        earlier.check_new_text(source, tokens)
    rows = reread_rows(run, source, tokens, config.model, config.data, earlier.stored("sae"))
    return Subject(rows, source, _about(config, source, rows) | {"confirms": config.confirm.run})


def _transformer(config: GeometryConfig) -> dict[str, Any]:
    return {
        "process": config.process,
        "settings": config.transformer,
        "context": config.data.context,
    }


def _tokens(config: GeometryConfig, run: Run, source: Source) -> Stage:
    data = config.data
    if config.subject == "language":
        return corpus_tokens(run, source, config.model, data)
    sizes = {"tokens": data.tokens, "context": data.context, "shard_tokens": data.shard_tokens}
    return run.stage(toy.sample_sequences, process=config.process, **sizes)


def _untrained(config: GeometryConfig, run: Run, tokens: Stage) -> Proposals:
    """The same SAE and clustering on the transformer before its first step."""
    source = toy.as_model(run.stage(toy.initialise_transformer, **_transformer(config)))
    found = read_rows(run, source, tokens, config.model, config.data, config.sae, "untrained")
    given: dict[str, Any] = {"rows": found.rows, "sae": found.sae, "settings": config.clustering}
    clusters = run.stage(cluster_latents, "untrained_k_subspaces", **given)
    return Proposals(found.rows, found.sae, [clusters])


def _about(config: GeometryConfig, source: Source | None, rows: Rows) -> dict[str, Any]:
    about = {"kind": config.subject, **rows.tokens.json("summary")}
    if source:
        model = {"name": config.model.name, "fingerprint": source.fingerprint}
        about |= model | {"site": config.model.site}
    return {"subject": about}
