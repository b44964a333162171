"""Stages that make the texts, each with the belief after every token."""

from dataclasses import dataclass

import numpy as np

from belief_lab.errors import require
from belief_lab.language.cursor import Cursor
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import Model
from belief_lab.processes.filtering import draw
from belief_lab.processes.product import Process
from belief_lab.runs import console
from belief_lab.runs.files import as_arrays
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.splits import Split
from belief_lab.studies.tracking.maths.documents import Documents, deal

WRITTEN_TOGETHER, CACHED_TOKENS = 64, 8192


class Texts(Stage):
    shard = as_arrays(Documents).each("texts-{:07}")

    def read(self) -> Documents:
        files = sorted(self.path.glob("texts-*.safetensors"))
        return Documents.concatenate([self.shard(int(f.stem[6:])).read() for f in files])


@dataclass(frozen=True)
class Writer:
    """A hidden chain over prompts, and the model that continues them."""

    source: ModelSource
    prompts: list[list[int]]
    """Each state's tokens, from BOS."""
    stay: float

    @property
    def transitions(self) -> np.ndarray:
        k = len(self.prompts)
        return np.where(np.eye(k, dtype=bool), self.stay, (1 - self.stay) / (k - 1))


@stage("process_texts")
def sample_texts(
    job: Job, out: Texts, *, process: Process, spelling: list[int], count: int, length: int
) -> None:
    symbols, numbers = process.sample(count, length, job.rng("texts")), np.arange(count)
    beliefs = process.beliefs(symbols)
    joined = np.concatenate(list(beliefs.values()), 2)
    test = joined[deal(numbers) == Split.TEST]
    require(
        test.var(0).sum(1).mean() > 1e-9,
        "Every test sequence of this process has the same beliefs, so no R² exists. Raise"
        " data.tokens or data.context, or make its rare tokens likelier.",
    )
    tokens, lengths = np.array(spelling)[symbols], np.full(count, length)
    exact = process.predict(beliefs).astype(np.float32)
    documents = Documents(tokens, symbols, lengths, deal(numbers), numbers, joined, exact=exact)
    out.shard(0).write(documents)


@stage("written_texts", parallel="shards", runs_model=True)
def write_texts(job: Job, out: Texts, *, writer: Writer, count: int, length: int) -> None:
    cached = sum(len(prompt) + length for prompt in writer.prompts)
    size = min(WRITTEN_TOGETHER, max(1, CACHED_TOKENS // cached))
    if not (firsts := job.to_do(range(0, count, size), out.shard)):
        return
    model = load_model(writer.source, job)
    for first in console.track(firsts, "writing"):
        numbers = np.arange(first, min(first + size, count))
        out.shard(first).write(write(model, writer, numbers, length, job.rng("texts", first)))


def write(
    model: Model, writer: Writer, numbers: np.ndarray, length: int, rng: np.random.Generator
) -> Documents:
    """Every prompt's stream reads each text as it grows, and the hidden state's picks its token.

    Nothing is truncated or banned, since the posterior is exact only for the model's own
    distribution.
    """
    count, k, cursors, hidden = len(numbers), len(writer.prompts), [], []
    for prompt in writer.prompts:
        cursor = Cursor.start(model)
        [final] = cursor.read(np.array([prompt]))
        cursors.append(cursor.branch(count))
        hidden.append(final[:, -1].expand(count, -1))
    own, state, belief = np.arange(count), rng.integers(k, size=count), np.full((count, k), 1 / k)
    steps = []
    for position in range(length):
        state = draw(writer.transitions[state], rng)
        chances = np.stack([model.next_token(each) for each in hidden], 1)
        token = draw(chances[own, state].astype(float), rng)
        belief = belief @ writer.transitions * chances[own, :, token]
        belief /= belief.sum(1, keepdims=True)
        steps.append((token, belief, state))
        if position < length - 1:
            hidden = [cursor.read(token[:, None])[0][:, -1] for cursor in cursors]
    tokens, beliefs, states = (np.stack(each, 1) for each in zip(*steps, strict=True))
    return Documents(
        tokens, tokens, np.full(count, length), deal(numbers), numbers, beliefs, states
    )
