"""The whole test of updating, for some directions of a loaded model."""

from dataclasses import dataclass

import numpy as np

from belief_lab.errors import require
from belief_lab.language.reader import FINAL, LOGIT_ROWS, Model
from belief_lab.language.sites import Site
from belief_lab.states.codes import Coder
from belief_lab.states.forecasting import expressed, forecasts
from belief_lab.states.gains import LEAST_GROUPS, Gain
from belief_lab.states.memory import Memory, describe
from belief_lab.states.series import StateSeries
from belief_lab.states.swaps import SWAPPED_POSITIONS, chunks_to_swap, helps
from belief_lab.states.timeline import Timeline
from belief_lab.states.tokens import CHOOSING_ROWS, HUGE_NORM, choose_targets, token_embeddings
from belief_lab.states.updating import carried, graded, lasting, updated
from belief_lab.states.verdict import ClaimSettings, decide_belief
from belief_lab.stats.claims import Claim

LEAST_STEPS = 50
"""Active rows that follow another, in the documents that train and in those that score."""
MOST_DIRECTIONS = 12
TARGET_ROWS, TARGETS, LIKELY_TOKENS = 8000, 50, 1000


@dataclass(frozen=True)
class Assessment:
    belief_like: bool | None
    """None if the texts cannot decide."""
    reason: str
    p: float | None
    claims: dict[str, Claim]
    memory: Memory


@dataclass(frozen=True)
class TokenChunks:
    """Text as a model reads it."""

    tokens: np.ndarray
    """(chunks, positions), padded on the right."""
    lengths: np.ndarray
    """(chunks,), as are the next two."""
    groups: np.ndarray
    train: np.ndarray
    analysed: np.ndarray
    """(chunks, positions): marks the tokens that get a row."""


def has_enough_steps(timeline: Timeline, active: np.ndarray) -> bool:
    rows = timeline.ahead(2)
    train = timeline.train[rows[active[rows + 1]]]
    return bool(min(train.sum(), (~train).sum()) >= LEAST_STEPS)


def observed_gains(
    series: StateSeries, in_outputs: Gain, rng: np.random.Generator
) -> dict[str, Gain]:
    """The gains of all claims that need no edit. `in_outputs` is that of `expressed`."""
    return {
        "carried": carried(series),
        "updated": updated(series),
        "lasting": lasting(series),
        "forecasts": forecasts(series),
        "expressed": in_outputs,
        "graded": graded(series, rng),
    }


def assess_directions(
    model: Model,
    site: Site,
    text: TokenChunks,
    read: np.ndarray,
    settings: ClaimSettings,
    rng: np.random.Generator,
) -> Assessment:
    """Every claim for the state `stream @ read.T`. `read` is (r, width).

    For `helps`, the stream is moved within the span of those directions.
    """
    _check_directions(read, model.width)
    require(model.is_causal, "This model lets a position see later tokens; give a causal one.")
    write = np.linalg.pinv(read).T
    chunk, position = np.nonzero(text.analysed)
    tested_groups = len(np.unique(text.groups[~text.train]))
    require(
        tested_groups >= LEAST_GROUPS,
        f"{tested_groups} independent groups of text are left for testing, and {LEAST_GROUPS} are"
        " needed. Give about 100 texts or more.",
    )
    tokens = text.tokens[chunk, position]
    timeline = Timeline(text.groups[chunk], position, tokens, text.train[chunk])
    is_drawn = rng.permutation(len(chunk)) < TARGET_ROWS
    values, norms, hidden = _read(model, site, text, read, is_drawn)
    kept = norms <= HUGE_NORM * np.median(norms)
    timeline, values, hidden = timeline[kept], values[kept], hidden[kept[is_drawn]]
    chunk, position, is_drawn = chunk[kept], position[kept], is_drawn[kept]
    require(
        has_enough_steps(timeline, np.ones(len(values), bool)),
        "The texts are too short to follow a state along them; give texts of 10 tokens or more.",
    )
    coder = Coder(timeline, token_embeddings(model, np.unique(timeline.tokens), rng))
    series, drawn = StateSeries(coder, values), timeline[is_drawn]
    targets = _targets(model, hidden, rng.permutation(np.flatnonzero(drawn.train)))
    gains = observed_gains(series, expressed(drawn, values[is_drawn], targets), rng)

    by_chunk = np.full((*text.tokens.shape, len(read)), np.nan)
    by_chunk[chunk, position] = values
    by_chunk = by_chunk[:, :SWAPPED_POSITIONS]
    test, length = np.flatnonzero(~text.train), by_chunk.shape[1]
    rows = np.isfinite(by_chunk[test, :, 0]).sum(1)
    own = test[chunks_to_swap(text.groups[test], rows, length, settings.edited_tokens)]
    gains["helps"] = helps(
        model, site, text.tokens[own], text.lengths[own], by_chunk[own], write, rng
    )
    claims = {name: settings.claim(name, gain, rng) for name, gain in gains.items()}
    verdict = decide_belief(claims, settings)
    memory = describe(timeline[~timeline.train], series.z[~timeline.train])
    return Assessment(verdict.holds, verdict.reason, verdict.p, claims, memory)


def _check_directions(read: np.ndarray, width: int) -> None:
    require(
        read.ndim == 2 and read.shape[1] == width and 1 <= len(read) <= MOST_DIRECTIONS,
        f"The directions have shape {read.shape}; give 1 to {MOST_DIRECTIONS} rows of the model's"
        f" width, {width}.",
    )
    are_numbers = read.dtype.kind in "fiu" and np.isfinite(read).all()
    require(
        are_numbers and np.linalg.matrix_rank(read) == len(read),
        "The directions must be finite numbers, and none a combination of the others.",
    )


def _read(
    model: Model, site: Site, text: TokenChunks, read: np.ndarray, is_drawn: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's state and the norm of its stream; and the drawn rows' last hidden states."""
    values, norms = np.empty((len(is_drawn), len(read))), np.empty(len(is_drawn))
    hidden, place = np.empty((is_drawn.sum(), model.width), np.float32), is_drawn.cumsum() - 1
    for rows, streams in model.scan(text.tokens, [site, FINAL], text.analysed):
        stream, final = (each.cpu().numpy() for each in streams)
        values[rows], norms[rows] = stream @ read.T, np.linalg.norm(stream, axis=1)
        hidden[place[rows[is_drawn[rows]]]] = final[is_drawn[rows]]
    require(np.isfinite(norms).all(), f"The model gave NaN or overflowed at {site}.")
    return values, norms, hidden


def _targets(model: Model, hidden: np.ndarray, choosing: np.ndarray) -> np.ndarray:
    """The log-probabilities (rows, targets) of the tokens that vary most on some of the rows."""

    def log_probabilities(rows: np.ndarray) -> np.ndarray:
        return model.logits(rows).log_softmax(1).cpu().numpy()

    sample = log_probabilities(hidden[choosing[:CHOOSING_ROWS]])
    tokens = choose_targets(sample, TARGETS, LIKELY_TOKENS)
    blocks = np.split(hidden, range(LOGIT_ROWS, len(hidden), LOGIT_ROWS))
    return np.concatenate([log_probabilities(block)[:, tokens] for block in blocks])
