"""Stages that give test rows another row's belief, and measure how the output moves."""

from dataclasses import dataclass

import numpy as np

from belief_lab.language.cursor import Cursor
from belief_lab.language.edits import Edit
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import as_array, as_arrays
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.claims import Claim
from belief_lab.stats.directions import random_control
from belief_lab.studies.tracking.maths import moves
from belief_lab.studies.tracking.maths.documents import Documents, ProbedRows
from belief_lab.studies.tracking.probes import ProbedStream
from belief_lab.studies.tracking.reading import Stream, with_opening
from belief_lab.studies.tracking.sources import BeliefSource
from belief_lab.studies.tracking.texts import CACHED_TOKENS, Texts, Writer


@dataclass(frozen=True)
class Trials:
    """Each array but the first has a row for each trial."""

    encoding: np.ndarray
    document: np.ndarray
    position: np.ndarray
    moves: np.ndarray
    direction: np.ndarray
    whole: np.ndarray


class PlannedTrials(Stage):
    trials = as_arrays(Trials)


class PatchedOutputs(Stage):
    along = as_array().each("document-{:07}")


def assess_use(
    run: Run,
    source: BeliefSource,
    model: ModelSource,
    subject: ProbedStream,
    *,
    site: str,
    beyond_rivals: Claim,
    predicts: Claim,
) -> tuple[moves.Patching | None, Claim]:
    config, stream = source.config, subject.stream
    count, windows = config.patching.trials, sorted(set(config.patching.windows))
    planned = run.stage(
        plan_trials, stream=stream, site=site, count=count, window=windows[-1], writer=source.writer
    )
    trials = planned.trials.read()
    if len(np.unique(trials.document[trials.whole > moves.STILL])) < 3:
        return None, Claim(reason="too few test rows share a token and differ in what they predict")
    patched = run.stage(
        patch,
        source=model,
        texts=stream.texts,
        planned=planned,
        site=site,
        windows=windows,
        alphabet=source.alphabet,
    )
    along = np.concatenate([patched.along(n).read() for n in np.unique(trials.document)])
    rng, groups = run.job.rng("used"), len(np.unique(trials.document))
    scores, chance = moves.score_moves(along, trials.whole, trials.document, windows, rng)
    found = moves.Patching(
        site=site, is_final=source.is_final(site), trials=len(along), windows=scores, chance=chance
    )
    return found, found.claim(groups, config.margin, beyond_rivals=beyond_rivals, predicts=predicts)


@stage("trials", runs_model=True)
def plan_trials(
    job: Job,
    out: PlannedTrials,
    *,
    stream: Stream,
    site: str,
    count: int,
    window: int,
    writer: Writer | None,
) -> None:
    documents, rows = stream.texts.read(), stream.rows()
    own, donors = moves.choose_pairs(rows, count, job.rng("pairs"))
    if own.exact is not None and donors.exact is not None:
        before, after = own.exact, donors.exact
    elif writer and len(own):
        chances = _continuations(load_model(writer.source, job), writer, documents, own)
        mixed = (each.belief @ writer.transitions for each in (own, donors))
        before, after = (np.einsum("rk,rkv->rv", b.astype(np.float32), chances) for b in mixed)
    else:
        before = after = np.empty((0, 0))
    encoding = moves.encoding(stream.column(site), rows)
    swaps = moves.belief_moves(documents, own, donors, window)
    direction, whole = moves.bayes_direction(before, after)
    out.trials.write(Trials(encoding, own.document, own.position, swaps, direction, whole))


@stage("patching", parallel="shards", runs_model=True)
def patch(
    job: Job,
    out: PatchedOutputs,
    *,
    source: ModelSource,
    texts: Texts,
    planned: PlannedTrials,
    site: str,
    windows: list[int],
    alphabet: list[int] | None,
) -> None:
    """A text is read once. At each of its trials, only the widest window is read again."""
    trials, documents = planned.trials.read(), texts.read()
    if not (numbers := job.to_do(np.unique(trials.document).tolist(), out.along)):
        return
    model, columns = load_model(source, job), np.array(alphabet) if alphabet else None
    rngs = (job.rng("turn", n) for n in range(moves.RANDOM_ENCODINGS))
    random = [random_control(trials.encoding, rng) for rng in rngs]
    for number in console.track(numbers, "patching"):
        [text] = with_opening(model, documents, np.array([number]))
        cursor, along = Cursor.start(model), []
        for trial in np.flatnonzero(trials.document == number).tolist():
            end = len(text) - documents.tokens.shape[1] + trials.position[trial] + 1
            span = min(windows[-1], trials.position[trial] + 1)
            controls = [random[n] for n in moves.controls_of(trial)]
            vectors = trials.moves[trial, -span:] @ np.stack([trials.encoding, *controls])
            edit = _variants(Site.parse(site), vectors, windows)
            cursor.advance(text[: end - span])
            chances = _edited(model, cursor, text[end - span : end], edit, columns)
            along.append((chances[1:] - chances[0]) @ trials.direction[trial])
        out.along(number).write(np.stack(along))


def _variants(site: Site, vectors: np.ndarray, windows: list[int]) -> Edit:
    """No edit; each window's edit and first control; and the other controls at the widest.

    `vectors` is (1 + controls, positions, width), with the edit's first.
    """
    variants = [(0, 0)]
    for window in windows:
        variants += [(0, window), (1, window)]
    variants += [(control, windows[-1]) for control in range(2, len(vectors))]
    which, sizes = np.transpose(variants)
    return Edit(site, vectors[which], np.arange(vectors.shape[1], 0, -1) <= sizes[:, None])


def _edited(
    model: Model, cursor: Cursor, tokens: np.ndarray, edit: Edit, columns: np.ndarray | None
) -> np.ndarray:
    """The next token's probabilities after these, under each of an edit's rows."""
    size, chances = max(1, CACHED_TOKENS // (cursor.position + 1)), []
    for first in range(0, len(edit.vectors), size):
        rows = np.arange(len(edit.vectors))[first : first + size]
        [final] = cursor.branch(len(rows)).read(np.tile(tokens, (len(rows), 1)), edit=edit[rows])
        chances.append(model.next_token(final[:, -1], columns))
    return np.concatenate(chances)


def _continuations(
    model: Model, writer: Writer, documents: Documents, rows: ProbedRows
) -> np.ndarray:
    """What follows each row's text under each prompt: (rows, prompts, tokens)."""
    numbers, index = np.unique(rows.document, return_inverse=True)
    found = []
    for prompt in writer.prompts:
        tokens = np.c_[np.tile(prompt, (len(numbers), 1)), documents.tokens[numbers]]
        marked = np.zeros(tokens.shape, bool)
        marked[index, len(prompt) + rows.position] = True
        found.append(model.probabilities(tokens, marked))
    return np.stack(found, 1)
