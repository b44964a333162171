"""Does the model use the direction? It writes under each push, and another probe rates the text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from belief_lab.language.edits import Edit
from belief_lab.language.framing import Framed
from belief_lab.language.models import load_model
from belief_lab.language.reader import Model
from belief_lab.language.sentences import Encoder, frame, padded
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import as_array, as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.settings.sentences import EmbeddingSettings
from belief_lab.studies.spectrum.maths.doses import Pushes, dose_response
from belief_lab.studies.spectrum.results import SteeredText, SteeringResult
from belief_lab.studies.spectrum.settings import DoseSettings
from belief_lab.studies.spectrum.vectors import Embedding

if TYPE_CHECKING:
    from torch import Tensor

EXAMPLES = 4
LOSS_SENTENCES = 16
"""Enough to see the damage, which is measured on the same tokens under every push."""


class PushedTexts(Stage):
    texts = as_json(list[str]).each("texts-{:08}")
    """From a number on, each opening with what the model wrote: by prompt, and then by push."""
    loss = as_array().each("loss-{:04}")
    """By push, the model's loss on the sentences' real continuations."""


@dataclass(frozen=True)
class Steered:
    """The result, and every text behind it. Texts and ratings are (pushes, prompts)."""

    result: SteeringResult
    pushes: Pushes
    texts: np.ndarray
    ratings: np.ndarray


def _batch_starts(pushes: Pushes, settings: DoseSettings) -> range:
    return range(0, settings.prompts * len(pushes), settings.batch_size)


@stage("steering", parallel="shards", runs_model=True)
def write_pushed(
    job: Job,
    out: PushedTexts,
    *,
    sentences: Embedding,
    encoder: Encoder,
    step: list[float],
    sizes: EmbeddingSettings,
    settings: DoseSettings,
) -> None:
    """Every push gets the same openings and the same random numbers, so its texts are paired."""
    from belief_lab.language.generation import generate

    pushes = Pushes.of(settings.doses, settings.directions)
    starts = _batch_starts(pushes, settings)
    unwritten, unscored = job.to_do(starts, out.texts), job.to_do(range(len(pushes)), out.loss)
    if not unwritten and not unscored:
        return
    model, [site] = load_model(encoder.source, job), encoder.sites
    texts = job.rng("prompts").permutation(np.array(sorted(set(sentences.texts.read())), object))
    framed = frame(model, encoder, sizes, np.resize(texts, settings.prompts).tolist())
    openings = [each.own[: min(settings.opening, len(each.own) - 1) or 1] for each in framed]
    prompts = [np.array(each.before + own) for each, own in zip(framed, openings, strict=True)]
    vectors = pushes.vectors(np.array(step), job.rng("directions")).astype(np.float32)
    special = [n for n, token in model.tokenizer.added_tokens_decoder.items() if token.special]
    for start in console.track(unwritten, "batches of texts"):
        numbers = np.arange(start, min(start + settings.batch_size, starts.stop))
        prompt, push = np.divmod(numbers, len(pushes))
        written = generate(
            model,
            prompts,
            settings.tokens,
            of=prompt,
            edit=Edit(site, vectors[push, None], np.ones((len(push), settings.tokens), bool)),
            choose=paired_sampler(prompt, lambda n: job.rng("sampling", n), special),
            batch_size=len(numbers),
        )
        whole = [openings[n] + new for n, new in zip(prompt, written.tolist(), strict=True)]
        out.texts(start).write([model.tokenizer.decode(row) for row in whole])
    for number in console.track(unscored, "losses"):
        loss = _loss(model, framed[:LOSS_SENTENCES], site, vectors[number], settings.tokens)
        out.loss(number).write(np.array([loss]))


def paired_sampler(
    prompt: np.ndarray, rng_of: Callable[[int], np.random.Generator], banned: list[int]
) -> Callable[["Tensor"], "Tensor"]:
    """Sample each row from the model's own distribution, with noise that a prompt's rows share.

    The token with the largest logit plus Gumbel noise is a draw from the softmax. Two rows then
    differ only as far as their distributions do. A shared place on the cumulative distribution
    would pair them far less, since any change to it moves every later token's place.
    """
    import torch

    prompts, sizes = np.unique(prompt, return_counts=True)  # the rows come in order of prompt
    generators = [rng_of(number) for number in prompts.tolist()]

    def choose(logits: "Tensor") -> "Tensor":
        logits[:, banned] = -torch.inf
        chosen = []
        for rng, rows in zip(generators, logits.split(sizes.tolist()), strict=True):
            waits = torch.from_numpy(rng.standard_exponential(logits.shape[1])).clamp_min(1e-30)
            chosen.append(rows.sub_(waits.log().to(rows)).max(1).indices)
        return torch.cat(chosen)

    return choose


def _loss(model: Model, framed: list[Framed], site: Site, vector: np.ndarray, limit: int) -> float:
    """In nats a token, with the push at each of a sentence's own tokens."""
    tokens, real = padded([each.before + each.own[: limit + 1] for each in framed])
    firsts = np.array([len(each.before) for each in framed])
    is_own = real & (np.arange(real.shape[1]) >= firsts[:, None])
    has_next = is_own & np.pad(is_own[:, 1:], ((0, 0), (0, 1)))
    if not has_next.any():  # a list of single words
        return np.nan
    return float(model.losses(tokens, has_next, Edit.constant(site, vector, is_own)).mean())


def judge_texts(
    pushed: PushedTexts,
    settings: DoseSettings,
    *,
    judge: str,
    rate: Callable[[list[str]], np.ndarray],
    spread: float,
    step: np.ndarray,
) -> Steered:
    """`rate` is the judge's probe, and `spread` the standard deviation of the file's ratings."""
    pushes = Pushes.of(settings.doses, settings.directions)
    listed = [text for n in _batch_starts(pushes, settings) for text in pushed.texts(n).read()]
    texts = np.array(listed, object).reshape(-1, len(pushes)).T
    ratings = rate(listed).reshape(-1, len(pushes)).T
    losses = np.concatenate([pushed.loss(number).read() for number in range(len(pushes))])
    curve = dose_response(pushes, ratings / spread, losses)
    shown = 0, len(curve.doses) // 2, len(curve.doses) - 1
    examples = [
        [SteeredText(float(pushes.dose[n]), texts[n, m], float(ratings[n, m])) for n in shown]
        for m in range(EXAMPLES)
    ]
    result = SteeringResult(
        curve=curve,
        judge=judge,
        prompts=settings.prompts,
        step_norm=float(np.linalg.norm(step)),
        examples=examples,
    )
    return Steered(result, pushes, texts, ratings)
