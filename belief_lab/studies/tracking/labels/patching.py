"""Stages that patch a label's directions from other texts, and measure the next tokens' loss."""

from dataclasses import dataclass

import numpy as np

from belief_lab.language.edits import Edit
from belief_lab.language.models import ModelSource, load_model
from belief_lab.language.reader import Start
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.files import as_array, as_arrays
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.stats.claims import Claim
from belief_lab.stats.directions import random_axes
from belief_lab.studies.tracking.labels.source import FEWEST_TEST_GROUPS
from belief_lab.studies.tracking.maths import label_swaps, moves
from belief_lab.studies.tracking.maths.label_swaps import LabelPatching
from belief_lab.studies.tracking.probes import ProbedStream
from belief_lab.studies.tracking.reading import with_opening
from belief_lab.studies.tracking.sources import BeliefSource
from belief_lab.studies.tracking.texts import Texts

TOKENS_TOGETHER = 2048


@dataclass(frozen=True)
class LabelTrials:
    """Each array but the first has a row for each position that is patched, in order."""

    write: np.ndarray
    """(r, width): the label's directions."""
    document: np.ndarray
    position: np.ndarray
    group: np.ndarray
    other: np.ndarray
    """(rows, r): the change along them to the value of a donor with another label."""
    same: np.ndarray


class PlannedSwaps(Stage):
    trials = as_arrays(LabelTrials)


class PatchedLosses(Stage):
    losses = as_array().each("documents-{:07}")

    def read(self) -> np.ndarray:
        """(rows, 4): unpatched, and under another label, the same label and random directions."""
        return np.concatenate([self.losses(n).read() for n in self.count("documents")])


def assess_label_use(
    run: Run,
    source: BeliefSource,
    model: ModelSource,
    subject: ProbedStream,
    *,
    site: str,
    beyond_rivals: Claim,
    beyond_untrained: Claim,
) -> tuple[LabelPatching | None, Claim]:
    """A rival may read a label perfectly, as counts do brackets, and the model still use it.

    So a label also counts as learnt if the stream beats the untrained model's, and the model
    predicts the texts better than a uniform guess, which no random network does.
    """
    planned = run.stage(plan_swaps, probed=subject, site=site, count=source.config.patching.trials)
    trials = planned.trials.read()
    if not len(trials.write):
        return None, Claim(reason="the current token gives the label, so it has no directions")
    if len(np.unique(trials.group)) < FEWEST_TEST_GROUPS:
        return None, Claim(reason="too few test groups have a donor with the same label")
    texts, rng = subject.stream.texts, run.job.rng("used")
    losses = run.stage(swap_labels, source=model, texts=texts, planned=planned, site=site).read()
    loss, rises = float(losses[:, 0].mean()), losses[:, 1:] - losses[:, :1]
    other, same, random = label_swaps.score_rises(rises, trials.group, rng)
    found = LabelPatching(
        site=site,
        is_final=source.is_final(site),
        texts=len(np.unique(trials.document)),
        tokens=len(rises),
        loss=loss,
        other_label=other,
        same_label=same,
        random=random,
    )
    predicts = loss < np.log(len(source.tokenizer))
    is_learnt = bool(beyond_rivals.passed or (beyond_untrained.passed and predicts))
    return found, label_swaps.harm_claim(rises, trials.group, rng, is_learnt=is_learnt)


@stage("label_trials")
def plan_swaps(job: Job, out: PlannedSwaps, *, probed: ProbedStream, site: str, count: int) -> None:
    """Up to `count` test texts are patched, at every probed position that a token follows."""
    rows, x, rng = probed.stream.rows(), probed.stream.column(site), job.rng("donors")
    weights = probed.readouts.at(site).read().weights
    read, write = label_swaps.label_directions(moves.encoding(x, rows), weights)
    test, values = rows[rows.is_test], x[rows.is_test] @ read.T
    is_followed = test.position + 1 < probed.stream.texts.read().lengths[test.document]
    other, same = np.full((2, len(test)), -1)
    for document in rng.permutation(np.unique(test.document[is_followed]))[:count]:
        own = np.flatnonzero((test.document == document) & is_followed)
        other[own], same[own] = label_swaps.choose_donors(test, own, rng)
    patched = other >= 0
    trials = LabelTrials(
        write=write,
        document=test.document[patched],
        position=test.position[patched],
        group=test.group[patched],
        other=values[other[patched]] - values[patched],
        same=values[same[patched]] - values[patched],
    )
    out.trials.write(trials)


@stage("label_patching", parallel="shards", runs_model=True)
def swap_labels(
    job: Job,
    out: PatchedLosses,
    *,
    source: ModelSource,
    texts: Texts,
    planned: PlannedSwaps,
    site: str,
) -> None:
    """The blocks before the site run once for a text, and those after it once for each patch."""
    trials, documents, hook = planned.trials.read(), texts.read(), Site.parse(site)
    patched = np.unique(trials.document)
    size = max(1, TOKENS_TOGETHER // documents.tokens.shape[1])
    batches = [patched[first : first + size] for first in range(0, len(patched), size)]
    if not (waiting := job.to_do(range(len(batches)), out.losses)):
        return
    model = load_model(source, job)
    for batch in console.track(waiting, "patching"):
        numbers = batches[batch]
        tokens, own = with_opening(model, documents, numbers), np.isin(trials.document, numbers)
        text = np.searchsorted(numbers, trials.document[own])
        marked = np.zeros(tokens.shape, bool)
        marked[text, trials.position[own] + 1] = True
        is_real = np.arange(tokens.shape[1]) <= documents.lengths[numbers, None]
        [stream] = model.gather(tokens, [hook], is_real)
        start = Start(hook, stream, is_real.cumsum().reshape(is_real.shape) - 1)

        random = [random_axes(trials.write.shape, job.rng("random", n)) for n in numbers]
        shifts = [
            trials.other[own] @ trials.write,
            trials.same[own] @ trials.write,
            np.concatenate([trials.other[own][text == n] @ axes for n, axes in enumerate(random)]),
        ]
        losses = [model.losses(tokens, marked, start=start)]
        for shift in shifts:
            vectors = np.zeros((*tokens.shape, model.width), np.float32)
            vectors[marked] = shift
            edit = Edit(hook, vectors, marked)
            losses.append(model.losses(tokens, marked, edit, start))
        out.losses(batch).write(np.stack(losses, 1))
