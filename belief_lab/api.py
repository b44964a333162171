"""Calls for notebooks: run a config, open a run, and get a verdict."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

from belief_lab import execution
from belief_lab.datamodules.cluster_file import check_sizes, checked_cluster
from belief_lab.errors import require
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.folder import read_results
from belief_lab.runs.launch import is_follower
from belief_lab.runs.results import dumped
from belief_lab.settings.common import explained
from belief_lab.settings.parse import as_arguments
from belief_lab.stats.inputs import plain_array
from belief_lab.stats.splits import Split
from belief_lab.studies import findings_of, load_config

if TYPE_CHECKING:
    from belief_lab.states.assessment import Assessment
    from belief_lab.states.state import State
    from belief_lab.studies.atlas.atlas import Atlas
    from belief_lab.studies.geometry.reading import CandidateReading, RunReader, StoredRows
    from belief_lab.studies.geometry.settings import GeometryConfig


@dataclass(frozen=True)
class FinishedRun:
    folder: Path
    results: dict[str, Any] = field(repr=False)
    """The content of `results.json`."""

    @property
    def report(self) -> Path:
        return self.folder / "report.html"

    @property
    def summary(self) -> str:
        """The findings in a few plain sentences."""
        return str(findings_of(self.results))

    def read(self, texts: str | Sequence[Any], candidate: str) -> "list[CandidateReading]":
        """Read new texts with a geometry run's candidate. A toy's texts are lists of tokens."""
        return self._reader.read([texts] if isinstance(texts, str) else texts, candidate)

    @cached_property
    def atlas(self) -> "Atlas":
        """An atlas run's states, bound to its model."""
        from belief_lab.studies.atlas.atlas import open_atlas

        return open_atlas(self.folder)

    def state(self, candidate: str) -> "State":
        """An atlas's state or a geometry run's candidate, bound to the run's model."""
        if self.results["pipeline"] == "atlas":
            return self.atlas[candidate]
        return self._reader.state(candidate)

    def model(self) -> Any:
        """A geometry run's toy or language model, as a TransformerLens bridge."""
        return self._reader.model.bridge

    def sae(self) -> Any:
        """A geometry run's SAE, as a sae-lens `SAE`."""
        return self._reader.sae

    def activations(self) -> "StoredRows":
        """The residual stream that a geometry run stored, with its latents and tokens."""
        from belief_lab.studies.geometry.reading import StoredRows

        return StoredRows.of(self._reader.run)

    @cached_property
    def _reader(self) -> "RunReader":
        from belief_lab.studies.geometry.reading import RunReader, StoredRun

        return RunReader(StoredRun.open(self.folder))


def run(config: str | Path, settings: Mapping[str, Any] | None = None) -> Path:
    """Do what the command does, and return the run folder.

    Args:
        config: A YAML file or a packaged name.
        settings: Changes to it by dotted name, such as {"seed": 1, "data.path": "corpus/"}.
    """
    return execution.execute(load_config(config, as_arguments(settings or {})))


def open_run(folder: str | Path) -> FinishedRun:
    """Open a finished run of this or any earlier release. Of a sweep, open one run's folder."""
    path = Path(folder).expanduser()
    return FinishedRun(path, read_results(path))


def assess_cluster(
    latents: ArrayLike,
    decoder: ArrayLike,
    targets: ArrayLike,
    groups: ArrayLike,
    tokens: ArrayLike | None = None,
    positions: ArrayLike | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    random_state: int = 0,
) -> dict[str, Any]:
    """Fit a simplex to one cluster and test it, as the `arrays` config does, in memory.

    Args:
        latents: (rows, m). A row of zeros is inactive.
        decoder: (m, width): what each latent writes to the residual stream.
        targets: (rows, t): the model's outputs, such as next-token log-probabilities.
        groups: (rows,): each row's document. Those whose tokens are near copies count as one.
        tokens: (rows,). Without them there is no verdict.
        positions: (rows,): each row's place in its document. Without them, `belief_like` is None.
        settings: Changes to the config by dotted name.
        random_state: Seeds the splits, networks and resamples.

    Returns:
        The cluster's entry of `candidates` in `results.json`, with `belief_like`, `reason`,
        `dynamics`, `mixture`, `n_vertices`, `controls` and `published`; and `grouping`, the
        sentences that say which documents were kept together.
    """
    from belief_lab.studies.geometry.given_cluster import GivenCluster

    require(not is_follower(), "assess_cluster runs in one process, not under torchrun or srun.")
    config = load_config("arrays", as_arguments({**(settings or {}), "seed": random_state}))
    named = {"latents": latents, "decoder": decoder, "targets": targets, "groups": groups}
    optional = {"tokens": tokens, "positions": positions}
    named |= {name: values for name, values in optional.items() if values is not None}
    check_sizes({name: getattr(values, "shape", ()) for name, values in named.items()})
    given = checked_cluster({name: plain_array(name, values) for name, values in named.items()})
    with console.silenced():
        cluster = GivenCluster(given, cast("GeometryConfig", config))
        return dumped(cluster.result()) | {"grouping": cluster.counts.grouping}


def assess_state(
    model: Any,
    texts: Any,
    site: str,
    directions: ArrayLike,
    *,
    tokenizer: Any = None,
    groups: Iterable[Any] | None = None,
    context: int = 128,
    settings: Mapping[str, Any] | None = None,
    random_state: int = 0,
) -> "Assessment":
    """Test whether some directions of a model's residual stream hold a belief-like state.

    It needs no folder, SAE or simplex. Directions that were fitted to these very texts can pass
    more easily than they should, so give others.

    Args:
        model: A hub name, a folder, a Hugging Face model or a TransformerLens bridge.
        texts: Strings, chats or a path. A verdict needs about 100 that are independent.
        site: A residual hook, such as "blocks.6.hook_resid_post".
        directions: (r, width), or (width,) for one. The state is `stream @ directions.T`.
        tokenizer: That of a loaded model, if its name does not give one.
        groups: Each text's group, such as its author. A group is never split.
        context: The most tokens that the model reads at once.
        settings: Changes to the config's section `verdict`, such as {"rows": 30_000}.
        random_state: Seeds the splits, swaps and resamples.

    Returns:
        `.belief_like` and its `.reason`, the seven `.claims`, and the state's `.memory`.
    """
    from belief_lab.datamodules.sequences import read_sequences
    from belief_lab.language.models import open_model
    from belief_lab.states.assessment import TokenChunks, assess_directions
    from belief_lab.states.verdict import ClaimSettings

    hook, read = Site.parse(site), np.atleast_2d(plain_array("directions", directions))
    unknown = set(settings or {}) - {each.name for each in fields(ClaimSettings)}
    require(not unknown, f"There is no setting {min(unknown, default='')!r} of the claims.")
    with explained():
        chosen = ClaimSettings(**(settings or {}))
    opened = open_model(model, tokenizer)
    opened.check(hook)
    require(opened.tokenizer is not None, "This model has no tokenizer; give one.")
    found = read_sequences(
        texts,
        opened.tokenizer,
        context=min(context, opened.context),
        tokens=chosen.rows,
        seed=random_state,
        groups=groups,
    )
    text = TokenChunks(
        tokens=found.tokens,
        lengths=found.real.sum(1),
        groups=found.groups,
        train=found.splits != Split.TEST,
        analysed=found.analysed,
    )
    return assess_directions(opened, hook, text, read, chosen, np.random.default_rng(random_state))
