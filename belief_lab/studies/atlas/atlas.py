"""An atlas: the states of one model, ready to be read, saved and opened again."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.language.models import open_model
from belief_lab.language.reader import Model
from belief_lab.language.spans import OUTSIDE
from belief_lab.runs.files import adapter
from belief_lab.runs.store import read_json, write_json
from belief_lab.states import stored
from belief_lab.states.identity import HEADER, Identity
from belief_lab.states.state import State
from belief_lab.states.targets import rank_of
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
        context = header.overview.data.context
        self.tested = [replace(state, model=model, context=context) for state in tested]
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

    def find(self, *tokens: str) -> State:
        """The state that these tokens move most directly, whatever their case and spaces.

        One that they turn on comes before one that they turn off. Of equals, the more needed wins.
        """
        are_words = tokens and all(isinstance(token, str) and token for token in tokens)
        require(are_words, 'Give one or more tokens, as in atlas.find("she", "her").')
        places = {state: [_place(token, state) for token in tokens] for state in self.states}
        moved = {state: np.array(own).sum(0).tolist() for state, own in places.items() if all(own)}
        require(
            moved,
            f"No state that passed lists {' and '.join(map(repr, tokens)):.200} among its tokens."
            " Each lists only its strongest few; see atlas.table, or use atlas.match.",
        )
        return min(moved, key=moved.__getitem__)

    def read(
        self, texts: str | Iterable[Any], states: Sequence[State] | None = None
    ) -> list[Reading]:
        """One reading for each string or chat: of some states, or of all that passed."""
        wanted = self.states if states is None else states
        return read_texts(self.reader, wanted, texts, self.header.overview.data.context)

    def match(
        self,
        texts: Iterable[Any],
        spans: Iterable[Any],
        *,
        groups: Iterable[Any] | None = None,
        outside: str | None = OUTSIDE,
        random_state: int = 0,
    ) -> "DataFrame":
        """For each label, the state that gives it best, beside a probe of the whole stream.

        Args:
            texts: Strings or chats.
            spans: For each text, a list of {start, end, label} in characters.
            groups: What each text comes from. Texts of one group are held out together.
            outside: The label of text that lies in no span. With None, that text is left out.
            random_state: Seeds the split and the resamples.
        """
        from belief_lab.studies.atlas.matching import match_labels

        require(self.states, "No state of this atlas passed, so none can match a label.")
        return match_labels(self.states, texts, list(spans), groups, outside, random_state)

    def name_states(self, judge: str, **settings: Any) -> dict[str, str | None]:
        """Ask a chat model to name each state that passed. `save` stores the names.

        Args:
            judge: A hub name or a folder; with `url`, the name that the server knows.
            settings: Others of a config's section `judge`, such as `url` and `key_variable`.
        """
        from belief_lab.studies.atlas.naming import ask_for_names

        names = ask_for_names(self.states, judge, settings)
        self.tested = [replace(own, name=names.get(own.id) or own.name) for own in self.tested]
        return names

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


def _place(token: str, state: State) -> tuple[bool, int] | None:
    """Whether only the resting corner lists a token, and its best rank; None if none does."""
    ranks = (rank_of(token, corner.tokens) for corner in state.corners)
    listed = [(number == 0, rank) for number, rank in enumerate(ranks) if rank is not None]
    return min(listed, default=None)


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
    if model is None:
        opened = _load_by_name(atlas.header.identity, tokenizer)
    else:
        opened = open_model(model, tokenizer)
        atlas.header.identity.check(opened)
    return Atlas(atlas.tested, atlas.header, opened)


def _load_by_name(identity: Identity, tokenizer: Any) -> Model:
    advice = "Give the atlas's model, or the folder that holds it now: open_atlas(folder, model)."
    require(identity.name, f"This atlas was made from a model without a name. {advice}")
    try:
        opened = open_model(identity.name, tokenizer)
    except UserError as error:
        raise type(error)(f"{error} {advice}") from None
    difference = identity.difference(opened)
    require(
        not difference,
        f"{identity.name} has {difference} than this atlas's model, which was changed in memory, or"
        f" whose files have changed since. {advice}",
    )
    return opened
