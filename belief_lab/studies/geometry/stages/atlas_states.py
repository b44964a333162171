"""States of a saved atlas as candidates, so that they get a simplex, its tests and steering."""

import re
from collections.abc import Iterator

import numpy as np

from belief_lab.datamodules.rows import Rows
from belief_lab.errors import require
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.saes import Sae
from belief_lab.runs.stages import Job, Source, stage
from belief_lab.states.identity import HEADER, Identity
from belief_lab.states.slow import position_means
from belief_lab.states.stored import FILES, load_states, states_folder
from belief_lab.states.timeline import Timeline
from belief_lab.studies.geometry.feature_series import timeline_of
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.proposals import Proposed, write_subspaces

METHOD = "atlas"


def atlas_source(config: GeometryConfig) -> Source:
    folder = states_folder(config.atlas.folder or "")
    return Source.of(folder, [folder / name for name in (HEADER, *FILES)])


def chosen_states(config: GeometryConfig) -> list[str]:
    """The ids that the config names, or else the leading ones that passed at its site."""
    states = {state.id: state for state in load_states(config.atlas.folder or "")}
    site, most = config.model.site, config.tests.candidates
    passed = [name for name, state in states.items() if state.passed and state.site == site]
    ids = list(dict.fromkeys(config.atlas.states)) or passed[:most]
    require(ids, f"No state of that atlas passed at {site}; set atlas.states and model.site.")
    require(len(ids) <= most, f"atlas.states names {len(ids)}; raise tests.candidates to that.")
    for name in ids:
        require(
            name in states and re.fullmatch(r"[\w.-]+", name),
            f"That atlas has no state {name!r}; its first are {', '.join(list(states)[:10])}.",
        )
        require(
            states[name].site == site,
            f"State {name} lies at {states[name].site}; set model.site to that.",
        )
    return ids


@stage("atlas_states", runs_model=True)
def take_atlas_states(
    job: Job,
    out: Proposed,
    *,
    source: ModelSource,
    rows: Rows,
    sae: Sae | None,
    atlas: Source,
    ids: list[str],
) -> None:
    Identity.stored(atlas.location).check(load_model(source, job))
    states = {state.id: state for state in load_states(atlas.location)}

    def batches() -> Iterator[tuple[np.ndarray, Timeline]]:
        for shard in rows.dense_shards:
            yield rows.dense(shard), timeline_of(rows.index(shard))

    parts = {
        f"{METHOD}_{name}": (states[name].read_directions.T, states[name].write_directions)
        for name in ids
    }
    write_subspaces(job, out, METHOD, parts, position_means(batches), sae)
