"""Does the model use the direction? It writes under each push, and another probe rates the text."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from belief_lab.language.edits import Edit
from belief_lab.language.framing import Framed
from belief_lab.language.models import load_model
from belief_lab.language.reader import FINAL, Model
from belief_lab.language.sentences import Encoder, frame, padded
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import as_json
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.settings.sentences import EmbeddingSettings
from belief_lab.studies.spectrum.maths.doses import Pushes, dose_response
from belief_lab.studies.spectrum.results import Example, Steering
from belief_lab.studies.spectrum.settings import DoseSettings
from belief_lab.studies.spectrum.vectors import Embedding

EXAMPLES = 4


@dataclass(frozen=True)
class Pushed:
    texts: list[str]
    """Each opening, with what the model wrote after it."""
    loss: float
    """Of the pushed model on the sentences' real continuations."""


class Writing(Stage):
    pushed = as_json(Pushed).each("push-{:04}")


@dataclass(frozen=True)
class Steered:
    """The result, and every text behind it, by push and then by prompt."""

    found: Steering
    pushes: Pushes
    texts: list[list[str]]
    ratings: np.ndarray


@stage("steering", parallel="shards", runs_model=True)
def write_pushed(
    job: Job,
    out: Writing,
    *,
    sentences: Embedding,
    encoder: Encoder,
    step: list[float],
    sizes: EmbeddingSettings,
    settings: DoseSettings,
) -> None:
    """Every push gets the same openings and the same random numbers, so its texts are paired."""
    from belief_lab.language.generation import generate, sampler

    pushes = Pushes.of(settings.doses, settings.directions)
    if not (numbers := job.to_do(range(len(pushes.dose)), out.pushed)):
        return
    model, [site] = load_model(encoder.source, job), encoder.sites
    texts = job.rng("prompts").permutation(np.array(sorted(set(sentences.texts.read())), object))
    framed = frame(model, encoder, sizes, texts[: settings.prompts].tolist())
    openings = [each.own[: min(settings.opening, len(each.own) - 1) or 1] for each in framed]
    prompts = [np.array(each.before + own) for each, own in zip(framed, openings, strict=True)]
    vectors = pushes.vectors(np.array(step), job.rng("directions")).astype(np.float32)
    special = [n for n, token in model.tokenizer.added_tokens_decoder.items() if token.special]
    for number in console.track(numbers, "pushes"):
        edit = _edit(site, vectors[number], np.ones((len(prompts), settings.tokens), bool))
        choose = sampler(job.rng("sampling"), special)
        written = generate(
            model,
            prompts,
            settings.tokens,
            edit=edit,
            choose=choose,
            batch_size=settings.batch_size,
        )
        whole = [own + new for own, new in zip(openings, written.tolist(), strict=True)]
        loss = _loss(model, framed, site, vectors[number], settings.tokens)
        out.pushed(number).write(Pushed([model.tokenizer.decode(row) for row in whole], loss))


def _edit(site: Site, vector: np.ndarray, positions: np.ndarray) -> Edit:
    return Edit(site, np.tile(vector, (len(positions), 1, 1)), positions)


def _loss(model: Model, framed: list[Framed], site: Site, vector: np.ndarray, limit: int) -> float:
    """In nats a token, with the push at each of a sentence's own tokens."""
    from torch import from_numpy
    from torch.nn.functional import cross_entropy

    tokens, real = padded([each.before + each.own[: limit + 1] for each in framed])
    first = np.array([len(each.before) for each in framed])
    own = real & (np.arange(real.shape[1]) >= first[:, None])
    predicts = own & np.roll(own, -1, axis=1) & (np.arange(real.shape[1]) < real.shape[1] - 1)
    if not predicts.any():  # a list of single words
        return np.nan
    wanted, total = from_numpy(np.roll(tokens, -1, axis=1)[predicts]), 0.0
    for rows, [hidden] in model.scan(tokens, [FINAL], predicts, edit=_edit(site, vector, own)):
        total += cross_entropy(model.logits(hidden).cpu(), wanted[rows], reduction="sum").item()
    return total / len(wanted)


def judge_writing(
    writing: Writing,
    settings: DoseSettings,
    judge: str,
    rate: Callable[[list[str]], np.ndarray],
    spread: float,
    step: np.ndarray,
) -> Steered:
    """`rate` is the judge's probe, and `spread` the standard deviation of the file's ratings."""
    pushes = Pushes.of(settings.doses, settings.directions)
    pushed = [writing.pushed(number).read() for number in range(len(pushes.dose))]
    texts = [each.texts for each in pushed]
    ratings = rate([text for row in texts for text in row]).reshape(len(texts), -1)
    curve = dose_response(pushes, ratings / spread, np.array([each.loss for each in pushed]))
    shown = 0, len(curve.doses) // 2, len(curve.doses) - 1
    examples = [
        [Example(float(pushes.dose[n]), texts[n][prompt], float(ratings[n, prompt])) for n in shown]
        for prompt in range(len(texts[0]))[:EXAMPLES]
    ]
    found = Steering(curve, judge, len(texts[0]), float(np.linalg.norm(step)), examples)
    return Steered(found, pushes, texts, ratings)
