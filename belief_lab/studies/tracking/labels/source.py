"""The user's labelled texts as a source: sampled, tokenised and split before any work."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from belief_lab.errors import UserError, require
from belief_lab.language.spans import UNLABELLED
from belief_lab.language.whole_texts import Framer
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Job, derive_seed, stage
from belief_lab.stats.copies import near_copies
from belief_lab.stats.groups import Groups, join
from belief_lab.stats.splits import Split, split_groups
from belief_lab.studies.tracking.labels.files import LabelledFile, read_labelled
from belief_lab.studies.tracking.labels.sampling import Passage, passages
from belief_lab.studies.tracking.maths.documents import Documents
from belief_lab.studies.tracking.settings import MAX_TOKENS
from belief_lab.studies.tracking.sources import FEWEST_TEXTS, BeliefSource, TextsAndModel
from belief_lab.studies.tracking.texts import Texts

FEWEST_TEST_GROUPS = 3
TEXT_CONTEXT, SPAN_CONTEXT, CHAT_CONTEXT = 64, 256, 512
"""Unless data.context is set."""
TAKE_MORE = "Raise data.tokens or data.documents, to take more."


@dataclass(frozen=True)
class LabelledTexts:
    """The passages that were taken, unpadded. Each list has an entry for each."""

    openings: list[int]
    tokens: list[list[int]]
    labels: list[list[int]]
    turns: list[list[int]] | None
    split: list[int]
    group: list[int]


class LabelledSource(BeliefSource):
    """The user's texts. Their belief is unknown, so the label stands in for it."""

    def prepare(self) -> None:
        framer, path = Framer(self.tokenizer), self.config.data.path
        file = read_labelled(self.config.data, framer.markers)
        self.lines += file.notes
        self.file, self.has_spans = path and Path(path).name, file.spans is not None
        if not self.has_spans:
            _check_counts(file.labels, file.names, "Add texts, or remove the label's rows.")
        chats = sum(bool(framer.markers.contents(text)) for text in file.texts)
        require(
            chats in (0, len(file.texts)),
            f"{path} has {chats:,} chat(s) among {len(file.texts):,} texts. A probe could tell"
            " them apart by the template alone, so give all as chats, or none.",
        )
        plain_context = SPAN_CONTEXT if self.has_spans else TEXT_CONTEXT
        self.use_context(CHAT_CONTEXT if chats else plain_context)

        taken = self._take(file, framer)
        numbers = np.array([passage.text for passage in taken], int)
        if not self.has_spans:
            _check_counts(file.labels[numbers], file.names, TAKE_MORE)
        require(len(taken) >= FEWEST_TEXTS, f"Only {len(taken)} text(s) are taken. {TAKE_MORE}")
        # Texts that differ only after the cut are copies to the model.
        copies = near_copies([_own_tokens(passage) for passage in taken], "texts")
        groups = join(file.groups.take(numbers), copies)
        split, is_probed = self._split(file, taken, groups)
        renumbered = np.r_[np.where(is_probed, is_probed.cumsum() - 1, UNLABELLED), UNLABELLED]
        self.texts = LabelledTexts(
            openings=[passage.opening for passage in taken],
            tokens=[passage.tokens.tolist() for passage in taken],
            labels=[renumbered[passage.labels].tolist() for passage in taken],
            turns=[each.turns.tolist() for each in taken if each.turns is not None] or None,
            split=split.tolist(),
            group=groups.ids.tolist(),
        )
        self.states = [name for name, kept in zip(file.names, is_probed, strict=True) if kept]
        self.groups, self.roles = groups.describe("texts"), _roles(taken)
        self.count, self.tokens = len(taken), sum(map(len, self.texts.tokens))
        self.length = max(map(len, self.texts.tokens))
        self.lines.append(self._label_counts())
        self.untested = dict.fromkeys(("predicts", "specific"), "labels give no exact prediction")

    def make(self, run: Run) -> TextsAndModel:
        assert self.model
        return TextsAndModel(run.stage(keep_texts, texts=self.texts), self.model)

    def _take(self, file: LabelledFile, framer: Framer) -> list[Passage]:
        data, rng = self.config.data, np.random.default_rng(derive_seed(self.config.seed, "texts"))
        most_tokens = MAX_TOKENS if data.documents else data.tokens
        taken: list[Passage] = []
        total = 0
        for passage in passages(file, framer, self.length, rng):
            if len(taken) == data.documents or total + len(passage.tokens) > most_tokens:
                break
            taken.append(passage)
            total += len(passage.tokens)
        else:
            self.limited_by = None
        partial = sum(not passage.is_whole for passage in taken)
        self.lines.append(
            f"Taking {len(taken):,} texts, with {total:,} tokens; {partial:,} are cut from longer"
            f" ones, at {self.length} tokens (see data.context)."
        )
        return taken

    def _split(
        self, file: LabelledFile, taken: list[Passage], groups: Groups
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each passage's split, and which labels are common enough to be probed.

        Groups are dealt label by label, unless they each hold so many that they need no such care.
        """
        holds = np.zeros((len(taken), len(file.names)), bool)
        for row, passage in enumerate(taken):
            holds[row, passage.labels[passage.labels != UNLABELLED]] = True

        def in_every_split(split: np.ndarray) -> np.ndarray:
            return np.all([holds[split == part].any(0) for part in Split], axis=0)

        seed = derive_seed(self.config.seed, "split")
        strata = file.labels[[passage.text for passage in taken]]
        split = max(
            split_groups(groups, seed, strata=strata),
            split_groups(groups, seed),
            key=lambda split: in_every_split(split).sum(),
        )
        is_probed = in_every_split(split) & (holds.sum(0) >= FEWEST_TEXTS)
        more = TAKE_MORE if self.limited_by else "Add texts of other sources."
        fix = " ".join([*groups.notes, more, "Or check --data.group_column."])
        tested = len(set(groups.ids[split == Split.TEST]))
        if is_probed.sum() < (2 if self.has_spans else len(file.names)):
            label = int(np.argmin(is_probed))
            raise UserError(
                f"The label {file.names[label]!r} has {len(set(groups.ids[holds[:, label]]))}"
                f" independent group(s) in {holds[:, label].sum()} text(s), too few to fit, select"
                f" and test on. {fix}"
            )
        require(
            groups.count >= FEWEST_TEXTS and tested >= FEWEST_TEST_GROUPS,
            f"The texts form {groups.count} groups, with {tested} to test on; an interval needs"
            f" {FEWEST_TEXTS}, with {FEWEST_TEST_GROUPS}. {fix}",
        )
        if rare := [name for name, kept in zip(file.names, is_probed, strict=True) if not kept]:
            self.lines.append(
                f"Not probed, as they lie in too few of these texts: {', '.join(rare)}. {more}"
            )
        return split, is_probed

    def _label_counts(self) -> str:
        if self.has_spans:
            heading, counts = "Labels, with their tokens", Counter[int]()
            for labels in self.texts.labels:
                counts.update(labels)
        else:
            heading, counts = "Labels", Counter(map(max, self.texts.labels))
        listed = ", ".join(f"{name} ({counts[n]:,})" for n, name in enumerate(self.states))
        return f"{heading}: {listed}."


@stage("labelled_texts", seeded=False)
def keep_texts(job: Job, out: Texts, *, texts: LabelledTexts) -> None:
    lengths = np.array([len(tokens) for tokens in texts.tokens])
    is_real = np.arange(lengths.max()) < lengths[:, None]

    def padded(rows: list[list[int]], filling: int) -> np.ndarray:
        values = np.full(is_real.shape, filling, np.int32)
        values[is_real] = np.concatenate(rows)
        return values

    tokens = padded(texts.tokens, 0)
    documents = Documents(
        tokens=tokens,
        symbols=tokens,
        lengths=lengths,
        split=np.array(texts.split, np.int8),
        group=np.array(texts.group),
        states=padded(texts.labels, UNLABELLED),
        openings=np.array(texts.openings),
        turns=padded(texts.turns, 0) if texts.turns else None,
    )
    out.shard(0).write(documents)


def _own_tokens(passage: Passage) -> np.ndarray:
    """A chat's tokens without its template and system prompt, which unrelated chats share."""
    if passage.turns is None:
        return passage.tokens
    spoken = [turn for turn, role in passage.roles.items() if role != "system"]
    return passage.tokens[np.isin(passage.turns, spoken)]


def _roles(taken: list[Passage]) -> dict[int, str]:
    """Who speaks in each turn."""
    roles = defaultdict(set)
    for passage in taken:
        for turn, role in passage.roles.items():
            roles[turn].add(role)
    return {turn: " or ".join(sorted(own)) for turn, own in roles.items()}


def _check_counts(labels: np.ndarray, names: list[str], fix: str) -> None:
    counts = np.bincount(labels, minlength=len(names))
    require(
        counts.min() >= FEWEST_TEXTS,
        f"The label {names[counts.argmin()]!r} has {counts.min()} text(s), and needs {FEWEST_TEXTS}"
        f" or more. {fix}",
    )
