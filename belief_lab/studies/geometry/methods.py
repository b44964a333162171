"""The table of methods that propose candidates."""

from dataclasses import dataclass

from belief_lab.datamodules.rows import Rows
from belief_lab.language.saes import Sae
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Recipe
from belief_lab.studies.geometry.proposals import Proposals, cluster_latents, separate_subspaces
from belief_lab.studies.geometry.settings import GeometryConfig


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
}


def propose(config: GeometryConfig, run: Run, rows: Rows, sae: Sae) -> Proposals:
    pairs = [(method.recipe, getattr(config, method.section)) for method in METHODS.values()]
    found = [run.stage(r, rows=rows, sae=sae, settings=own) for r, own in pairs if own.enabled]
    return Proposals(rows, sae, found)
