"""The user's labelled texts as a source: sampled, tokenised and split before any work."""

import numpy as np

from belief_lab.datamodules.labelled import Labelled, read_labelled
from belief_lab.errors import UserError, require
from belief_lab.language.whole_texts import Framer
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import derive_seed
from belief_lab.settings.sentences import RatedDataSettings
from belief_lab.stats.copies import near_copies
from belief_lab.stats.groups import Groups, join
from belief_lab.stats.splits import Split, split_groups
from belief_lab.studies.tracking.settings import MAX_TOKENS
from belief_lab.studies.tracking.sources import FEWEST_TEXTS, Material, Source
from belief_lab.studies.tracking.texts import LabelledTexts, keep_texts

FEWEST_TEST_GROUPS = 3


class LabelledSource(Source):
    """The user's texts. Their belief is unknown, so the label stands in for it."""

    def prepare(self) -> None:
        data = self.config.data
        columns = RatedDataSettings(
            data.path,
            text_column=data.text_column,
            tier_column=data.label_column,
            group_column=data.group_column,
            sheet=data.sheet,
            quoted=data.quoted,
            encoding=data.encoding,
        )
        table = read_labelled(columns, missing=data.missing_labels)
        _check_counts(table.labels, table.names, "Add texts, or remove the label's rows.")
        self.lines += table.notes
        rows, tokens = self._sample(table)
        labels = table.labels[rows]
        _check_counts(labels, table.names, "Raise data.tokens or data.documents, to take more.")
        # Texts that differ only after the cut are copies to the model.
        groups = join(table.groups.take(rows), near_copies(list(map(np.array, tokens)), "texts"))
        split = _split(groups, labels, table.names, derive_seed(self.config.seed, "split"))
        self.texts = LabelledTexts(tokens, labels.tolist(), split.tolist(), groups.ids.tolist())
        self.states, self.groups = table.names, groups.describe("texts")
        self.count, self.tokens = len(tokens), sum(map(len, tokens))
        self.length = max(map(len, tokens))
        counts = zip(table.names, np.bincount(labels), strict=True)
        self.lines.append(f"Labels: {', '.join(f'{name} ({n:,})' for name, n in counts)}.")
        self.untested = dict.fromkeys(
            ("used", "predicts", "specific"), "labels give no exact prediction"
        )

    def make(self, run: Run) -> Material:
        assert self.model
        return Material(run.stage(keep_texts, texts=self.texts), self.model)

    def _sample(self, table: Labelled) -> tuple[np.ndarray, list[list[int]]]:
        """Texts of each label in turn, at random, until there are enough: their rows and tokens."""
        data, rng = self.config.data, np.random.default_rng(derive_seed(self.config.seed, "texts"))
        order = rng.permutation(len(table.texts))
        turn = np.empty(len(order), int)
        for label in range(len(table.names)):
            own = table.labels[order] == label
            turn[own] = np.arange(own.sum())
        order = order[np.argsort(turn, kind="stable")]
        most_tokens = MAX_TOKENS if data.documents else data.tokens
        taken: dict[int, list[int]] = {}
        total = cut = 0
        framer = Framer(self.tokenizer)
        for row in order.tolist():
            ids = framer.tokens(table.texts[row])
            if ids[0] == framer.start:  # every text is given one as it is read
                ids = ids[1:]
            kept = ids[: self.length]
            if len(taken) == data.documents or total + len(kept) > most_tokens:
                break
            if kept:
                taken[row] = kept
                total += len(kept)
                cut += len(kept) < len(ids)
        else:
            self.limited_by = None
        self.lines.append(
            f"Taking {len(taken):,} texts, with {total:,} tokens; {cut:,} are cut at"
            f" {self.length} tokens."
        )
        return np.array(list(taken), int), list(taken.values())


def _check_counts(labels: np.ndarray, names: list[str], fix: str) -> None:
    counts = np.bincount(labels, minlength=len(names))
    require(
        counts.min() >= FEWEST_TEXTS,
        f"The label {names[counts.argmin()]!r} has {counts.min()} text(s), and needs {FEWEST_TEXTS}"
        f" or more. {fix}",
    )


def _split(groups: Groups, labels: np.ndarray, names: list[str], seed: int) -> np.ndarray:
    """Groups are dealt label by label. Groups that each hold several labels need no such care."""

    def lacking(split: np.ndarray) -> list[int]:
        return [n for n in range(len(names)) if set(split[labels == n]) != set(Split)]

    split = min(
        split_groups(groups, seed, strata=labels),
        split_groups(groups, seed),
        key=lambda split: len(lacking(split)),
    )
    fix = " ".join([*groups.notes, "Add texts of other sources, or check --data.group_column."])
    for label in lacking(split):
        raise UserError(
            f"The label {names[label]!r} has {len(set(groups.ids[labels == label]))} independent"
            f" group(s), too few to fit, select and test on. {fix}"
        )
    tested = len(set(groups.ids[split == Split.TEST]))
    require(
        groups.count >= FEWEST_TEXTS and tested >= FEWEST_TEST_GROUPS,
        f"The texts form {groups.count} groups, with {tested} to test on; an interval needs"
        f" {FEWEST_TEXTS}, with {FEWEST_TEST_GROUPS}. {fix}",
    )
    return split
