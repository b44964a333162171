"""Find the geometry a model uses for a hidden variable, and test whether it is real.

The names in `__all__` are the public interface, which docs/python.md describes. All else is
private. They are imported on first use, so that the command starts quickly.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from belief_lab.errors import UserError

if TYPE_CHECKING:
    from belief_lab.api import FinishedRun, assess_cluster, assess_state, open_run, run
    from belief_lab.sampling import sample_process
    from belief_lab.states.state import State
    from belief_lab.studies.atlas.atlas import Atlas, open_atlas
    from belief_lab.studies.atlas.comparing import compare_states
    from belief_lab.studies.atlas.finding import find_states
    from belief_lab.studies.geometry.estimator import SimplexModel
    from belief_lab.studies.spectrum.maths.vectors import probe_vectors
    from belief_lab.studies.spectrum.scoring import score_sentences

__all__ = [
    "Atlas",
    "FinishedRun",
    "SimplexModel",
    "State",
    "UserError",
    "assess_cluster",
    "assess_state",
    "compare_states",
    "find_states",
    "open_atlas",
    "open_run",
    "probe_vectors",
    "run",
    "sample_process",
    "score_sentences",
]

_HOMES = {
    "Atlas": "studies.atlas.atlas",
    "State": "states.state",
    "compare_states": "studies.atlas.comparing",
    "find_states": "studies.atlas.finding",
    "open_atlas": "studies.atlas.atlas",
    "SimplexModel": "studies.geometry.estimator",
    "probe_vectors": "studies.spectrum.maths.vectors",
    "sample_process": "sampling",
    "score_sentences": "studies.spectrum.scoring",
}


if Path(__file__).with_name("modules").is_file():  # git wrote each symlink as a file
    __path__.append(str(Path(__file__).parents[1]))


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'belief_lab' has no attribute {name!r}")
    return getattr(import_module(f"belief_lab.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
