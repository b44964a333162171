"""Stages in which a judge reads continuations, and a chat model labels vertices."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np

from belief_lab.language.chat import Chat, chat_source
from belief_lab.language.models import ModelSource, load_tokenizer, model_source
from belief_lab.runs import console
from belief_lab.runs.files import as_json
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, Stage, stage
from belief_lab.settings.common import UNKEYED
from belief_lab.settings.steering import JudgeSettings, LabelSettings
from belief_lab.studies.geometry.steering.continuations import Continuations, PromptSets, context_of
from belief_lab.studies.geometry.steering.judges import Judge, chat_judge, embedding_judge
from belief_lab.studies.geometry.steering.labels import label_vertex
from belief_lab.studies.geometry.steering.scores import DEGENERATE
from belief_lab.studies.geometry.steering.trials import LEAST_PROMPTS

Texts = tuple[Continuations, Continuations]
"""Those that teach the judge, and those that it reads."""


@dataclass(frozen=True)
class ChatInputs:
    """A chat model, and where its replies are kept."""

    model: ModelSource
    settings: JudgeSettings = field(metadata=UNKEYED)
    replies: Path = field(metadata=UNKEYED)

    @classmethod
    def of(cls, run: Run, settings: JudgeSettings) -> Self:
        return cls(chat_source(settings), settings, run.cache / "replies")

    def chat(self, job: Job) -> Chat:
        return Chat(self.settings, self.model, self.replies, job)


class Answers(Stage):
    file = as_json(tuple[list[int], dict[str, int]]).each()
    """The judge's answer for each continuation in turn, and counts of what went wrong."""


class VertexLabels(Stage):
    file = as_json(tuple[list[str | None], dict[str, int]]).each()


def judge(
    run: Run,
    label: str,
    settings: JudgeSettings,
    taught: Continuations,
    read: Continuations,
    ids: list[str],
) -> Answers:
    if settings.kind == "chat":
        recipe, asking, shown = (
            judge_by_chat.named(label),
            ChatInputs.of(run, settings),
            settings.shown,
        )
        return run.stage(recipe, texts=(taught, read), ids=ids, asking=asking, shown=shown)
    embedding, encoder = judge_by_embedding.named(label), model_source(settings.encoder)
    return run.stage(embedding, texts=(taught, read), ids=ids, encoder=encoder)


@stage("embedding_answers", seeded=False)
def judge_by_embedding(
    job: Job, out: Answers, *, texts: Texts, ids: list[str], encoder: ModelSource
) -> None:
    _judge_all(out, *texts, job.to_do(ids, out.file), embedding_judge(encoder, job))


@stage("chat_answers", seeded=False, runs_model=True)
def judge_by_chat(
    job: Job, out: Answers, *, texts: Texts, ids: list[str], asking: ChatInputs, shown: int
) -> None:
    _judge_all(out, *texts, job.to_do(ids, out.file), chat_judge(asking.chat(job), shown))


def _judge_all(
    out: Answers, taught: Continuations, written: Continuations, ids: list[str], ask: Judge
) -> None:
    """The judge sees a continuation alone: not its prompt, its target or its role."""
    for name in console.track(ids, "judging"):
        examples: dict[int, list[str]] = {}
        for example in sorted(taught.file(name).read(), key=lambda c: c.degenerate):
            if example.role == "example":
                examples.setdefault(example.vertex, []).append(example.text)
        continuations = written.file(name).read()
        read = [i for i, c in enumerate(continuations) if c.role != "example" and not c.degenerate]
        counts = Counter(judged=len(read))
        answers = np.full(len(continuations), DEGENERATE)
        texts = [continuations[i].text for i in read]
        answers[read] = ask(dict(sorted(examples.items())), texts, counts)
        out.file(name).write((answers.tolist(), dict(counts)))


@stage("vertex_labels", runs_model=True)
def write_labels(
    job: Job,
    out: VertexLabels,
    *,
    source: ModelSource,
    prompts: PromptSets,
    ids: list[str],
    labels: LabelSettings,
    asking: ChatInputs,
) -> None:
    chat, tokenizer = asking.chat(job), load_tokenizer(source)
    for name in console.track(job.to_do(ids, out.file), "labelling"):
        own, found = prompts.file(name).read(), []
        counts: Counter[str] = Counter()
        for vertex in range(len(own.vertices)):
            rows, rng = np.flatnonzero(own.vertex == vertex), job.rng("labels", name, vertex)
            draws = [rng.permutation(rows)[: labels.examples] for _ in range(labels.samples)]
            samples = [
                [context_of(own, row, tokenizer, labels.context) for row in draw]
                for draw in draws
                if len(draw) >= min(LEAST_PROMPTS, labels.examples)
            ]
            found.append(label_vertex(chat, samples, counts))
        out.file(name).write((found, dict(counts)))
