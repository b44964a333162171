"""The last step of a search or a confirmation: test the states, and gather them in an atlas."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from belief_lab.language.reader import Model
from belief_lab.runs.stages import Job
from belief_lab.states.identity import Identity
from belief_lab.states.state import State
from belief_lab.studies.atlas.atlas import FORMAT_VERSION, Atlas, Header
from belief_lab.studies.atlas.observing import Observations, observe
from belief_lab.studies.atlas.passages import varied_chunks
from belief_lab.studies.atlas.promoting import with_promoted
from belief_lab.studies.atlas.results import Data, EarlierVerdict, Example, Overview, Searched
from belief_lab.studies.atlas.settings import VerdictSettings
from belief_lab.studies.atlas.text import Part, Text
from belief_lab.studies.atlas.verdict import assessed
from belief_lab.studies.atlas.words import token_texts

TRAINING_TOKENS = 25_000
"""The claims' own regressions are fitted on so many of the tokens that were searched."""
EXAMPLES, EXAMPLE_TOKENS = 5, 128


@dataclass(frozen=True)
class Subject:
    """A model, the sites at which it is read, and its text."""

    model: Model
    name: str | None
    sites: list[str]
    corpus: str
    text: Text
    notes: list[str]


def training_chunks(text: Text) -> np.ndarray:
    sizes = np.where(text.parts == Part.SEARCH, text.analysed.sum(1), 0)
    return (sizes > 0) & (sizes.cumsum() - sizes < TRAINING_TOKENS)


def new_atlas(
    subject: Subject,
    states: Sequence[State],
    training: Observations,
    proposed: int,
    settings: VerdictSettings,
    job: Job,
) -> Atlas:
    """Test states that were found without the test text, and number them by their rank."""
    model, text = subject.model, subject.text
    seen = Observations.joined([training, observe(model, text.part(Part.TEST), states)])
    tested, coverage = assessed(model, states, seen, settings, job)
    names = {state.id: f"s{rank}" for rank, state in enumerate(tested, 1)}
    seen = replace(seen, values={names[name]: own for name, own in seen.values.items()})
    tested = with_promoted(model, [replace(own, id=names[own.id]) for own in tested], seen.text)
    overview = _overview(subject, tested, seen, coverage, settings, proposed)
    return Atlas(tested, Header(FORMAT_VERSION, Identity.of(model, subject.name), overview), model)


def confirmed_atlas(subject: Subject, earlier: Atlas, settings: VerdictSettings, job: Job) -> Atlas:
    """Test the states that passed before, with their directions and ids frozen, on other text."""
    model, text, states = subject.model, subject.text, earlier.states
    earlier.header.identity.check(model)
    seen = observe(model, text[training_chunks(text) | (text.parts == Part.TEST)], states)
    tested, coverage = assessed(model, states, seen, settings, job)
    overview = replace(
        _overview(subject, tested, seen, coverage, settings, proposed=len(states)),
        earlier={state.id: EarlierVerdict(state.claims, state.harm) for state in states},
    )
    return Atlas(tested, replace(earlier.header, overview=overview), model)


def _overview(
    subject: Subject,
    tested: list[State],
    seen: Observations,
    coverage: float,
    settings: VerdictSettings,
    proposed: int,
) -> Overview:
    text, test = subject.text, subject.text.part(Part.TEST)
    passed = [state for state in tested if state.passed]
    data = Data(
        name=subject.corpus,
        tokens=int(text.analysed.sum()),
        test_tokens=int(test.analysed.sum()),
        groups=len(np.unique(text.groups)),
        test_groups=len(np.unique(test.groups)),
        context=text.tokens.shape[1],
        notes=subject.notes,
    )
    return Overview(
        model=subject.name and subject.name.partition("@")[0],
        sites=subject.sites,
        data=data,
        searched=Searched(proposed, len(tested), len(passed)),
        coverage=coverage,
        margins=settings.margins(subject.model.width),
        examples=_examples(subject.model, passed, seen),
        earlier=None,
    )


def _examples(model: Model, states: list[State], seen: Observations) -> list[Example]:
    """Test chunks that between them show the most corners. An attention sink shows the mean."""
    test = seen.only(seen.text.parts == Part.TEST)
    text, examples = test.text, []
    grids = {state.id: np.nan_to_num(text.on_grid(test.values[state.id])) for state in states}
    weights = [
        text.on_grid(state.corner_weights(test.values[state.id]))[:, :EXAMPLE_TOKENS]
        for state in states
    ]
    for chunk in varied_chunks(weights, EXAMPLES):
        span = slice(1, min(text.lengths[chunk], EXAMPLE_TOKENS))
        values = {
            name: own[chunk, span].astype(float).round(2).tolist() for name, own in grids.items()
        }
        examples.append(Example(token_texts(model, text.tokens[chunk, span]), values))
    return examples
