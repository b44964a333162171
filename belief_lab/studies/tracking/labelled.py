"""The user's labelled texts as a source: sampled, tokenised and split before any work."""

import numpy as np

from belief_lab.datamodules.labelled import Labelled, read_labelled
from belief_lab.errors import require
from belief_lab.probing.holdouts import link_blocks, number_keys
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import derive_seed
from belief_lab.settings.sentences import RatedDataSettings
from belief_lab.stats.splits import Split
from belief_lab.studies.tracking.settings import MAX_STATES, MAX_TOKENS
from belief_lab.studies.tracking.sources import FEWEST_TEXTS, Material, Source
from belief_lab.studies.tracking.texts import keep_texts
from belief_lab.tracking.documents import Documents, deal


class LabelledSource(Source):
    """The user's texts. Their belief is unknown, so the label stands in for it."""

    def prepare(self) -> None:
        data = self.config.data
        table = read_labelled(
            RatedDataSettings(
                data.path,
                text_column=data.text_column,
                tier_column=data.label_column,
                group_column=data.group_column,
                sheet=data.sheet,
                quoted=data.quoted,
                encoding=data.encoding,
            )
        )
        require(
            2 <= len(table.names) <= MAX_STATES,
            f"The table has {len(table.names):,} label(s), such as {table.names[0][:40]!r}; it"
            " needs"
            f" 2 to {MAX_STATES}. Check data.label_column.",
        )
        _check_counts(table.labels, table.names, "Add texts, or remove the label's rows.")
        self.documents, self.states = self._sample(table), table.names
        self.count, self.tokens = len(self.documents.lengths), int(self.documents.lengths.sum())
        self.untested = dict.fromkeys(
            ("used", "predicts", "specific"), "labels give no exact prediction"
        )

    def make(self, run: Run) -> Material:
        assert self.model
        return Material(run.stage(keep_texts, documents=self.documents), self.model)

    def _sample(self, table: Labelled) -> Documents:
        """Texts of each label in turn, at random, until there are enough."""
        data, rng = self.config.data, np.random.default_rng(derive_seed(self.config.seed, "texts"))
        order = rng.permutation(len(table.texts))
        turn = np.empty(len(order), int)
        for label in range(len(table.names)):
            own = table.labels[order] == label
            turn[own] = np.arange(own.sum())
        order = order[np.argsort(turn, kind="stable")][: data.documents or data.tokens]
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        whole = self.tokenizer([table.texts[n] for n in order], **options)["input_ids"]
        lengths = np.array([min(len(ids), self.length) for ids in whole])
        taken = (lengths > 0) & (
            lengths.cumsum() <= (MAX_TOKENS if data.documents else data.tokens)
        )
        order, lengths, ids = (
            order[taken],
            lengths[taken],
            [whole[n] for n in np.flatnonzero(taken)],
        )
        labels = table.labels[order]
        _check_counts(labels, table.names, "Raise data.tokens or data.documents, to take more.")
        content = number_keys([tuple(each[: self.length]) for each in ids])
        groups = link_blocks(
            content, None if table.groups is None else number_keys(table.groups[order].tolist())
        )
        split = _split(groups, labels, table.names)
        tokens = np.zeros((len(ids), lengths.max()), np.int64)
        for row, each, length in zip(tokens, ids, lengths, strict=True):
            row[:length] = each[:length]
        states = np.repeat(labels[:, None], tokens.shape[1], 1)
        counts = ", ".join(
            f"{name} ({n:,})" for name, n in zip(table.names, np.bincount(labels), strict=True)
        )
        cut = sum(len(each) > self.length for each in ids)
        self.lines += [
            *table.notes,
            f"Taking {len(ids):,} texts in {groups.max() + 1:,} independent groups, with"
            f" {lengths.sum():,} tokens; {cut:,} are cut at {self.length} tokens.",
            f"Labels: {counts}.",
        ]
        one_hot = np.eye(len(table.names), dtype=np.uint8)[states]
        return Documents(tokens, tokens, lengths, split, groups, one_hot, states)


def _check_counts(labels: np.ndarray, names: list[str], fix: str) -> None:
    counts = np.bincount(labels, minlength=len(names))
    require(
        counts.min() >= FEWEST_TEXTS,
        f"The label {names[counts.argmin()]!r} has {counts.min()} text(s), and needs {FEWEST_TEXTS}"
        f" or more. {fix}",
    )


def _split(groups: np.ndarray, labels: np.ndarray, names: list[str]) -> np.ndarray:
    """Groups are dealt label by label, each under its first text's, so every split has each."""
    firsts = np.unique(groups, return_index=True)[1]
    split = deal(np.argsort(np.argsort(labels[firsts], kind="stable")))[groups]
    for label, name in enumerate(names):
        require(
            set(split[labels == label]) == set(Split),
            f"The label {name!r} has {len(set(groups[labels == label]))} independent group(s),"
            " too few to fit, select and test on. Repeated texts are one group; check"
            " data.group_column.",
        )
    require(
        len(firsts) >= FEWEST_TEXTS,
        f"The texts form {len(firsts)} groups, and an interval needs {FEWEST_TEXTS}; use finer"
        " ones.",
    )
    return split
