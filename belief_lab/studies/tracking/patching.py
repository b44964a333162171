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
from belief_lab.studies.tracking.maths import moves
from belief_lab.studies.tracking.maths.claims import Claim
from belief_lab.studies.tracking.maths.documents import Documents, Rows
from belief_lab.studies.tracking.probes import Probed
from belief_lab.studies.tracking.reading import Stream, with_bos
from belief_lab.studies.tracking.sources import Source
from belief_lab.studies.tracking.texts import CACHED_TOKENS, Texts, Writer, next_token


@dataclass(frozen=True)
class Trials:
    """Each array but the first has a row for each trial."""

    encoding: np.ndarray
    document: np.ndarray
    position: np.ndarray
    moves: np.ndarray
    direction: np.ndarray
    whole: np.ndarray


class Planned(Stage):
    trials = as_arrays(Trials)


class Patched(Stage):
    along = as_array().each("document-{:07}")


def assess_use(
    run: Run,
    source: Source,
    model: ModelSource,
    subject: Probed,
    *,
    beyond_rivals: Claim,
    predicts: Claim,
) -> tuple[moves.Patching | None, Claim]:
    """By default the edit is made at the best of the sites that a block still reads."""
    config, stream = source.config, subject.stream
    earlier = [site for site in stream.sites if Site.parse(site).depth != source.sizes.layers]
    site = config.patching.site or subject.best_site(among=earlier)
    count, windows = config.patching.trials, sorted(set(config.patching.windows))
    if not count:
        return None, Claim(reason="patching.trials is 0")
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
    scores = moves.score_moves(along, trials.whole, trials.document, windows, run.job.rng("used"))
    found = moves.Patching(site, site not in earlier, len(along), *scores)
    return found, found.claim(config.margin, beyond_rivals=beyond_rivals, predicts=predicts)


@stage("trials", runs_model=True)
def plan_trials(
    job: Job,
    out: Planned,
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
    bayes = moves.bayes_direction(before, after)
    out.trials.write(Trials(encoding, own.document, own.position, swaps, *bayes))


@stage("patching", parallel="shards", runs_model=True)
def patch(
    job: Job,
    out: Patched,
    *,
    source: ModelSource,
    texts: Texts,
    planned: Planned,
    site: str,
    windows: list[int],
    alphabet: list[int] | None,
) -> None:
    """A text is read once. At each of its trials, only the widest window is read again."""
    trials, tokens = planned.trials.read(), texts.read().tokens
    if not (numbers := job.to_do(np.unique(trials.document).tolist(), out.along)):
        return
    model, columns = load_model(source, job), np.array(alphabet) if alphabet else None
    turned = [moves.turned(trials.encoding, job.rng("turn", n)) for n in range(moves.TURNS)]
    for number in console.track(numbers, "patching"):
        cursor, [text], along = Cursor.start(model), with_bos(model, tokens[[number]]), []
        for trial in np.flatnonzero(trials.document == number).tolist():
            end = len(text) - tokens.shape[1] + trials.position[trial] + 1
            span = min(windows[-1], trials.position[trial] + 1)
            twins = [turned[turn] for turn in moves.turns_of(trial)]
            vectors = trials.moves[trial, -span:] @ np.stack([trials.encoding, *twins])
            edit = _variants(Site.parse(site), vectors, windows)
            cursor.advance(text[: end - span])
            chances = _edited(cursor, text[end - span : end], edit, columns)
            along.append((chances[1:] - chances[0]) @ trials.direction[trial])
        out.along(number).write(np.stack(along))


def _variants(site: Site, vectors: np.ndarray, windows: list[int]) -> Edit:
    """No edit; each window's edit and twin; and the other twins. `vectors` has the edit's first."""
    others = range(2, len(vectors))
    sizes = np.array([0, *np.repeat(windows, 2), *[windows[-1]] * len(others)])
    marks = np.arange(vectors.shape[1], 0, -1) <= sizes[:, None]
    return Edit(site, vectors[[0, *[0, 1] * len(windows), *others]], marks)


def _edited(
    cursor: Cursor, tokens: np.ndarray, edit: Edit, columns: np.ndarray | None
) -> np.ndarray:
    """The next token's probabilities after these, under each of an edit's rows."""
    import torch

    model, size, chances = cursor.model, max(1, CACHED_TOKENS // (cursor.position + 1)), []
    for shifts in torch.from_numpy(edit.shifts(slice(None))).split(size):

        def shifted(stream: torch.Tensor, shifts: torch.Tensor = shifts) -> torch.Tensor:
            before = stream.shape[1] - len(tokens)
            return stream + torch.nn.functional.pad(shifts.to(stream), (0, 0, before, 0))

        with model.editing(edit.site, shifted):
            [final] = cursor.branch(len(shifts)).read(np.tile(tokens, (len(shifts), 1)))
        chances.append(next_token(model, final[:, -1], columns))
    return np.concatenate(chances)


def _continuations(model: Model, writer: Writer, documents: Documents, rows: Rows) -> np.ndarray:
    """What follows each row's text under each prompt: (rows, prompts, tokens)."""
    numbers, index = np.unique(rows.document, return_inverse=True)
    found = []
    for prompt in writer.prompts:
        tokens = np.c_[np.tile(prompt, (len(numbers), 1)), documents.tokens[numbers]]
        marked = np.zeros(tokens.shape, bool)
        marked[index, len(prompt) + rows.position] = True
        found.append(model.probabilities(tokens, marked))
    return np.stack(found, 1)
