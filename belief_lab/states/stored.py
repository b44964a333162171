"""States on disk: their directions as safetensors, and all else as JSON. Nothing is pickled."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError

from belief_lab.errors import UserError, require
from belief_lab.runs.files import as_json
from belief_lab.runs.store import read_arrays, write_arrays, write_json
from belief_lab.states.state import Corner, Passage, State
from belief_lab.stats.claims import Claim

IN_A_RUN = "atlas"
"""The folder of a run that holds its states."""
FILES = ("states.json", "states.safetensors")
_ARRAYS = ("read_directions", "write_directions", "offset")


@dataclass(frozen=True)
class Description:
    """All of a `State` but its directions and its model."""

    id: str
    site: str
    sites: tuple[str, ...]
    kind: str | None
    dimensions: int
    on: tuple[str, ...]
    off: tuple[str, ...]
    promotes: tuple[str, ...]
    claims: dict[str, Claim]
    passed: bool | None
    reason: str | None
    harm: float | None
    half_life: float | None
    name: str | None
    corners: tuple[Corner, ...]
    r2_by_site: dict[str, float]
    passages: tuple[Passage, ...]

    @classmethod
    def of(cls, state: State) -> Self:
        return cls(**{own.name: getattr(state, own.name) for own in fields(cls)})


def save_states(folder: Path, states: Sequence[State]) -> None:
    arrays = {f"{state.id}.{name}": getattr(state, name) for state in states for name in _ARRAYS}
    write_arrays(folder / FILES[1], arrays)
    write_json(folder / FILES[0], [Description.of(state) for state in states], indent=None)


def states_folder(folder: str | Path) -> Path:
    """Where the states lie, given an atlas run's folder or one that `Atlas.save` wrote."""
    path = Path(folder).expanduser()
    found = path if (path / FILES[0]).is_file() else path / IN_A_RUN
    require(
        (found / FILES[0]).is_file(),
        f"{folder} holds no atlas; name a finished atlas run, or a folder that Atlas.save wrote.",
    )
    return found


def load_states(folder: str | Path) -> list[State]:
    """All that were tested, in their order, bound to no model."""
    path, states = states_folder(folder), []
    try:
        arrays = read_arrays(path / FILES[1])
        for description in as_json(list[Description]).at(path, "states").read():
            known: dict[str, Any] = vars(description) | {
                name: arrays[f"{description.id}.{name}"] for name in _ARRAYS
            }
            del known["dimensions"]
            states.append(State(**known))
    except (ValueError, KeyError, FileNotFoundError, SafetensorError):
        raise UserError(f"The states in {path} are damaged; save the atlas again.") from None
    return states
