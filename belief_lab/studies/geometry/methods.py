"""The table of methods that propose candidates."""

from dataclasses import dataclass

from belief_lab.datamodules.rows import Rows
from belief_lab.language.saes import Sae
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Recipe
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.proposals import (
    Proposals,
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


def propose(config: GeometryConfig, run: Run, rows: Rows, sae: Sae | None) -> Proposals:
    found = [
        run.stage(method.recipe, rows=rows, sae=sae, settings=getattr(config, method.section))
        for method in METHODS.values()
        if config.uses(method.section)
    ]
    return Proposals(rows, sae, found)
