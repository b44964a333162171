"""The table of methods that propose candidates."""

from dataclasses import dataclass

from belief_lab.datamodules.rows import Rows
from belief_lab.language.models import ModelSource
from belief_lab.language.saes import Sae
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Recipe
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.atlas_states import (
    atlas_source,
    chosen_states,
    take_atlas_states,
)
from belief_lab.studies.geometry.stages.proposals import (
    CandidatePool,
    cluster_latents,
    separate_subspaces,
)
from belief_lab.studies.geometry.stages.slow import find_slow_subspaces


@dataclass(frozen=True)
class Method:
    title: str
    recipe: Recipe
    """A stage that takes `rows`, `sae` and `settings`, and writes a `Proposed`."""
    section: str
    """The config's section that holds those settings, and says whether it is `enabled`."""


METHODS = {
    "k_subspaces": Method("k-subspace clustering", cluster_latents, "clustering"),
    "independent_subspaces": Method(
        "independent subspace analysis", separate_subspaces, "subspaces"
    ),
    "slow_subspaces": Method("slow subspaces", find_slow_subspaces, "slow"),
}


def propose(
    config: GeometryConfig, run: Run, source: ModelSource, rows: Rows, sae: Sae | None
) -> CandidatePool:
    found = [
        run.stage(method.recipe, rows=rows, sae=sae, settings=getattr(config, method.section))
        for method in METHODS.values()
        if config.uses(method.section)
    ]
    if config.atlas.enabled:
        atlas, ids = atlas_source(config), chosen_states(config)
        found.append(
            run.stage(take_atlas_states, source=source, rows=rows, sae=sae, atlas=atlas, ids=ids)
        )
    return CandidatePool(rows, sae, found)
