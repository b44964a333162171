"""How often related rows make a finding out of noise: `python -m benchmarks.leaks`.

In a leaky table the words say nothing of the rating, but related rows have like words and like
ratings. A clean table has independent rows, and one word in each follows its rating. Every table
gets the groups that a run would give it, and then the claim `decodable` for averaged random word
vectors. The permutation test has the label-free penalty that a run gives TF-IDF, which is quick.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.signal import lfilter

from belief_lab.errors import UserError
from belief_lab.stats.groups import Groups
from belief_lab.stats.leaks import table_groups
from belief_lab.studies.spectrum.maths.claims import PERMUTATION_LEVEL, decodable
from belief_lab.studies.spectrum.maths.holdouts import Ratings, make_holdouts
from belief_lab.studies.spectrum.maths.linear import fit_ridge
from belief_lab.studies.spectrum.maths.permutation import ridge_statistics, shuffle_test, shuffles
from belief_lab.studies.spectrum.maths.probing import tuned_splits
from belief_lab.studies.spectrum.maths.scaling import dense_features

ROWS, COMMON_WORDS, WIDTH, SPLITS, PERMUTATIONS = 240, 200, 32, 5, 39
Rng = np.random.Generator


@dataclass(frozen=True)
class NoiseTable:
    words: np.ndarray
    """(rows, words): ids."""
    score: np.ndarray
    columns: dict[str, np.ndarray] = field(default_factory=dict)

    def take(self, rows: np.ndarray) -> "NoiseTable":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return NoiseTable(self.words[rows], self.score[rows], columns)

    def groups(self) -> Groups:
        texts = [" ".join(map(str, row)) for row in self.words.tolist()]
        columns = {name: list(map(str, values)) for name, values in self.columns.items()}
        return table_groups(texts, self.score, categorical=False, columns=columns)


def _words(own: np.ndarray, rng: Rng) -> np.ndarray:
    """Six common words and each row's own, in any order."""
    common = rng.integers(COMMON_WORDS, size=(ROWS, 6))
    return rng.permuted(np.c_[common, COMMON_WORDS + own], axis=1)


def _with_noise(shared: np.ndarray, rng: Rng) -> np.ndarray:
    """What related rows share makes from 5% to 95% of the rating's variance."""
    share = rng.uniform(0.05, 0.95)
    return np.sqrt(share) * shared / shared.std() + np.sqrt(1 - share) * rng.normal(size=ROWS)


def _by_source(source: np.ndarray, rng: Rng) -> NoiseTable:
    words = _words(4 * source[:, None] + rng.integers(4, size=(ROWS, 3)), rng)
    return NoiseTable(words, _with_noise(rng.normal(size=ROWS)[source], rng))


def _drifting(shared: np.ndarray, rng: Rng) -> NoiseTable:
    """A word stays in use for 12 to 180 rows."""
    pace = rng.choice([2, 4, 10, 30])
    own = np.arange(ROWS)[:, None] // pace + rng.integers(6, size=(ROWS, 4))
    return NoiseTable(_words(own, rng), _with_noise(shared, rng))


def author_column(rng: Rng) -> NoiseTable:
    author = rng.integers(rng.choice([4, 12, 20, 60]), size=ROWS)
    return replace(_by_source(author, rng), columns={"by": np.char.add("a", author.astype(str))})


def near_copies(rng: Rng) -> NoiseTable:
    """Each copy has one of its twelve words changed."""
    original = rng.integers(rng.choice([12, 40, 120]), size=ROWS)
    words = rng.integers(1000, size=(ROWS, 12))[original]
    words[np.arange(ROWS), rng.integers(12, size=ROWS)] = rng.integers(1000, size=ROWS)
    return NoiseTable(words, _with_noise(rng.normal(size=ROWS)[original], rng))


def unnamed_documents(rng: Rng) -> NoiseTable:
    return _by_source(np.sort(rng.integers(rng.choice([12, 24, 60]), size=ROWS)), rng)


def sorted_documents(rng: Rng) -> NoiseTable:
    """Each document has one of a few ratings, and the file is sorted by it."""
    documents, ratings = rng.choice([12, 24, 60]), rng.choice([2, 3])
    document = np.sort(rng.integers(documents, size=ROWS))
    return replace(_by_source(document, rng), score=document * ratings // documents * 1.0)


def passing_moods(rng: Rng) -> NoiseTable:
    return _drifting(lfilter([1], [1, -rng.uniform(0.5, 0.95)], rng.normal(size=ROWS)), rng)


def random_walk(rng: Rng) -> NoiseTable:
    return _drifting(rng.normal(size=ROWS).cumsum(), rng)


def independent_rows(rng: Rng) -> NoiseTable:
    """Its other columns are unrelated to the rating, recode it, or measure something like it."""
    meaning = rng.integers(8, size=ROWS)
    score = meaning / meaning.std() + 1.5 * rng.normal(size=ROWS)
    columns = {
        "author": rng.integers(20, size=ROWS),
        "split": rng.choice(["train", "dev", "test"], size=ROWS),
        "polarity": np.where(score > np.median(score), "good", "bad"),
        "arousal": (score / 2 + rng.normal(size=ROWS)).round().astype(int),
    }
    return NoiseTable(_words(np.c_[meaning], rng), score, columns)


def sorted_rows(rng: Rng) -> NoiseTable:
    """By rating, by rounded rating, or in two sorted halves. Half are rated on a short scale."""
    table = independent_rows(rng)
    if rng.random() < 0.5:
        stars = (table.score / 2).round().clip(0, 2)
        polarity = np.where(stars > 0, "good", "bad")
        table = replace(table, score=stars, columns=table.columns | {"polarity": polarity})
    keys = [table.score, table.score.round(), table.score + 100 * (np.arange(ROWS) % 2)]
    return table.take(np.argsort(keys[rng.integers(len(keys))], kind="stable"))


def one_template(rng: Rng) -> NoiseTable:
    table = independent_rows(rng)
    words = np.tile(np.arange(10), (ROWS, 1))
    words[:, 2], words[:, 6] = table.words.max(axis=1), rng.integers(10, COMMON_WORDS, size=ROWS)
    return replace(table, words=words)


LEAKY = (
    author_column,
    near_copies,
    unnamed_documents,
    sorted_documents,
    passing_moods,
    random_walk,
)
CLEAN = (independent_rows, sorted_rows, one_template)


def probed(table: NoiseTable, groups: Groups, rng: Rng) -> tuple[bool, bool]:
    """Whether the permutation test rejects, and whether the claim `decodable` passes."""
    x = rng.normal(size=(table.words.max() + 1, WIDTH))[table.words].mean(axis=1)
    labels = Ratings(table.score, np.zeros(ROWS, int), groups.ids)
    holdouts = make_holdouts(labels.group, SPLITS, 5, rng)
    scores = table.score[np.c_[np.arange(ROWS), shuffles(labels.group, PERMUTATIONS, rng)]]
    splits = list(tuned_splits(dense_features(x, centre=True), labels, holdouts, rng))
    r2 = [
        ridge_statistics(tuner, vectors, holdout, scores, tuner.label_free)
        for tuner, vectors, holdout in splits
    ]
    p = shuffle_test(scores, np.mean(r2, axis=0)).p
    if p is None or p > PERMUTATION_LEVEL:
        return False, False
    if any(np.ptp(table.score[holdout.test]) == 0 for holdout in holdouts):
        return True, False  # R² is undefined, and a run refuses such splits
    predictions = []
    for tuner, vectors, holdout in splits:
        known = table.score[holdout.train]
        ridge = fit_ridge(vectors[holdout.train], known, tuner.alpha(known))
        predictions.append(ridge(vectors[holdout.test]))
    least_p = 1 / (1 + PERMUTATIONS)
    claim = decodable(labels, holdouts, predictions, shuffled_p=p, least_p=least_p, rng=rng)
    return True, bool(claim.passed)


def outcomes(
    kind: Callable[[Rng], NoiseTable], tables: int, compared: int, seed: int
) -> Counter[str]:
    """The first `compared` tables are also probed without groups. No other clean one is probed."""
    counts: Counter[str] = Counter()
    for number in range(tables):
        rng = np.random.default_rng([seed, number, *kind.__name__.encode()])
        table, probing_seed = kind(rng), rng.integers(2**32)
        if number < compared:
            alone = Groups(np.arange(ROWS))
            counts["ungrouped"] += probed(table, alone, np.random.default_rng(probing_seed))[1]
        try:
            groups = table.groups()
        except UserError:
            counts["stopped"] += 1
            continue
        if kind in LEAKY or number < compared:
            rejects, passes = probed(table, groups, np.random.default_rng(probing_seed))
            counts.update(rejected=int(rejects), found=int(passes))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=1000)
    parser.add_argument("--compared", type=int, default=50, help="tables also run without groups")
    parser.add_argument("--seed", type=int, default=0, help="seed 1 was used in design")
    options = parser.parse_args()
    tables, compared = options.tables, min(options.compared, options.tables)
    for kind in (*LEAKY, *CLEAN):
        counts = outcomes(kind, tables, compared, options.seed)
        print(
            f"{kind.__name__}: {counts['stopped']} of {tables} stopped; of"
            f" {tables if kind in LEAKY else compared}, {counts['found']} are findings and"
            f" {counts['rejected']} have p ≤ 0.05; without groups, {counts['ungrouped']} of"
            f" {compared} are findings",
            flush=True,
        )


if __name__ == "__main__":
    main()
