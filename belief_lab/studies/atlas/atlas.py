"""An atlas: the states of one model, ready to be read, saved and opened again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from belief_lab.errors import UserError, require
from belief_lab.language.models import open_model
from belief_lab.language.reader import Model
from belief_lab.runs.files import adapter
from belief_lab.runs.store import read_json, write_json
from belief_lab.states import stored
from belief_lab.states.identity import HEADER, Identity
from belief_lab.states.state import State
from belief_lab.studies.atlas.reading import Reading, read_texts
from belief_lab.studies.atlas.report.findings import findings
from belief_lab.studies.atlas.report.tables import state_table
from belief_lab.studies.atlas.results import Overview, Results, Searched

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT_VERSION = 1
FILE = HEADER


@dataclass(frozen=True)
class Header:
    """The content of `atlas.json`."""

    format_version: int
    identity: Identity
    overview: Overview


class Atlas:
    """The states that a model keeps along some text. `atlas[id]` gives any that was tested."""

    def __init__(self, tested: Sequence[State], header: Header, model: Model | None) -> None:
        self.tested = [replace(state, model=model) for state in tested]
        self.header, self.bound_model = header, model

    @property
    def states(self) -> list[State]:
        """Those that passed, the most needed first."""
        return [state for state in self.tested if state.passed]

    @property
    def table(self) -> "DataFrame":
        """A row for each state that was tested, with the reason if it failed."""
        from pandas import DataFrame

        return DataFrame(list(state_table(self.results).rows))

    @property
    def coverage(self) -> float:
        """The share of what the model takes from its context that the states explain together."""
        return self.header.overview.coverage

    @property
    def searched(self) -> Searched:
        return self.header.overview.searched

    @property
    def results(self) -> Results:
        descriptions = [stored.Description.of(state) for state in self.tested]
        return Results(**vars(self.header.overview), states=descriptions)

    @property
    def model(self) -> Any:
        """The model that its states hold: the one that was given, or else a bridge."""
        return self.reader.given

    @property
    def reader(self) -> Model:
        if self.bound_model is None:
            raise UserError("This atlas is bound to no model; open it with open_atlas.")
        return self.bound_model

    def __getitem__(self, name: str) -> State:
        for state in self.tested:
            if state.id == name:
                return state
        raise UserError(f"This atlas has no state {name!r}; see the ids in its table.")

    def __repr__(self) -> str:
        return str(findings(self.results))

    def _repr_html_(self) -> str:
        from belief_lab.report.notebook import map_html

        return map_html(findings(self.results), self.states, self.header.overview.sites)

    def read(
        self, texts: str | Iterable[Any], states: Sequence[State] | None = None
    ) -> list[Reading]:
        """One reading for each string or chat: of some states, or of all that passed."""
        wanted = self.states if states is None else states
        return read_texts(self.reader, wanted, texts, self.header.overview.data.context)

    def save(self, folder: str | Path) -> None:
        """Write it as JSON and safetensors. The files of another atlas are never replaced."""
        path = Path(folder).expanduser()
        require(not path.is_file(), f"{folder} is a file; name a folder.")
        if any((path / name).exists() for name in (FILE, *stored.FILES)):
            require(
                self._is_in(path),
                f"{folder} holds another atlas, or files of the same names. Name a new folder.",
            )
        write_json(path / FILE, self.header, indent=None)
        stored.save_states(path, self.tested)

    def _is_in(self, folder: Path) -> bool:
        try:
            return read_header(folder) == self.header
        except UserError:
            return False


def read_header(folder: Path) -> Header:
    file = folder / FILE
    try:
        content = read_json(file)
        require(
            content["format_version"] <= FORMAT_VERSION,
            f"{file} is of a newer format than this belief_lab reads; upgrade belief_lab.",
        )
        return adapter(Header).validate_python(content)
    except UserError:
        raise
    except (ValueError, KeyError, TypeError, FileNotFoundError):
        raise UserError(f"{file} is missing or damaged; save the atlas again.") from None


def unbound_atlas(folder: str | Path) -> Atlas:
    path = stored.states_folder(folder)
    return Atlas(stored.load_states(path), read_header(path), model=None)


def open_atlas(folder: str | Path, model: Any = None, *, tokenizer: Any = None) -> Atlas:
    """Open an atlas run, or a folder that `Atlas.save` wrote, and bind it to its model.

    Args:
        folder: Where it is stored.
        model: As for `find_states`; by default it is loaded by its name. Any other is refused.
        tokenizer: For a loaded model that does not name its own.
    """
    atlas = unbound_atlas(folder)
    identity = atlas.header.identity
    require(
        model is not None or identity.name,
        "This atlas was made from a model without a name; give that model to open_atlas.",
    )
    opened = open_model(identity.name if model is None else model, tokenizer)
    identity.check(opened)
    return Atlas(atlas.tested, atlas.header, opened)
