"""Near copies: sequences that lie far closer to each other than to the rest.

A sequence is the set of its n-grams, and the distance of two is the share of their n-grams that
they do not have in common (1 − Dice). MinHash proposes the pairs to measure, so the time is linear.
Close pairs link sequences into families. A family is a set of copies if its members lie close to
one of them, the others lie far away, and it is no template. Any other family is tried again with
shorter links, so copies do not chain.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import regex
from scipy import sparse

from belief_lab.stats.groups import Groups, linked, number_keys
from belief_lab.stats.resampling import group_sums

LINKS = 0.6 / 2 ** np.arange(7)
"""The longest distance that links two sequences, in each round."""
ISOLATION = 4
"""The odds d / (1 − d) of the distance to the rest, over those of the distance within a family."""
BANDS = 32
"""A pair at distance 0.5 is proposed with probability 1 − (8/9)^32, or 98%."""
LARGE_FAMILY = 8
STRAY = 0.75
"""A few of many copies are changed more than the rest. They join from this far, and link none."""
TEMPLATE_SLOTS = 0.05
"""A template is a large family whose slots hold this share of its members' n-grams, or more."""
WORD = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{S}]|[-−]?\d+|[\p{L}\p{M}]+")
"""Scripts without spaces are read by the character. Punctuation is left out."""
MIXER = np.uint64(0x9E3779B97F4A7C15)
SKETCH_WIDTH = 128
VECTOR_LINK = 0.45
"""Between unit vectors: a cosine of 0.9."""
CHUNK = 5_000_000
"""N-grams that are compared at once."""

Sequences = Sequence[str] | Sequence[np.ndarray] | Sequence[Sequence[int]] | np.ndarray


@dataclass(frozen=True)
class Families:
    copies: Groups
    templates: Groups
    """Sequences that differ only in the same few places, such as "I feel ___ today"."""


def near_copies(sequences: Sequences, unit: str = "texts") -> Groups:
    """Repeats and near copies among texts, or among unpadded arrays of token ids."""
    return find_families(sequences, unit).copies


def find_families(sequences: Sequences, unit: str = "texts") -> Families:
    tokens = _tokens(sequences)
    content = number_keys(each.tobytes() for each in tokens)
    distinct = [tokens[row] for row in np.unique(content, return_index=True)[1]]
    copy, template = _families(_ngrams(distinct)) if len(distinct) > 1 else (content, content)
    return Families(noted_copies(copy[content], unit), Groups.of(template[content]))


def noted_copies(keys: np.ndarray, unit: str) -> Groups:
    """The groups of copies, with the sentence that counts them if there are any."""
    groups = Groups.of(keys)
    sizes = groups.sizes[groups.sizes > 1]
    if not len(sizes):
        return groups
    note = f"Repeats and near copies stay together: {sizes.sum():,} {unit} are versions of"
    return Groups(groups.ids, (f"{note} {len(sizes):,}.",))


def words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).casefold()
    return WORD.findall(text) or text.split()


def sketch(x: np.ndarray | sparse.csr_array) -> np.ndarray:
    """Rows less their mean, at length 1. Wide ones are first projected at random."""
    if sparse.issparse(x) or x.shape[1] > SKETCH_WIDTH:
        x = x @ np.random.default_rng(0).normal(size=(x.shape[1], SKETCH_WIDTH)).astype(x.dtype)
    centred = x - x.mean(axis=0, dtype=float)
    centred /= np.abs(centred).max() or 1
    return centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-30)


def close_vectors(points: np.ndarray) -> Groups:
    """Tight clumps of unit rows that lie far from all others."""
    from sklearn.neighbors import NearestNeighbors

    rows = len(points)
    if rows < 2:
        return Groups(np.arange(rows))
    distance, second = NearestNeighbors(n_neighbors=min(10, rows - 1)).fit(points).kneighbors()
    first = np.broadcast_to(np.arange(rows)[:, None], second.shape)
    close = distance <= VECTOR_LINK
    family = linked(rows, first[close], second[close])
    outside = _nearest_outside(family, first.ravel(), second.ravel(), distance.ravel(), np.inf)
    centres = group_sums(points, family) / np.bincount(family)[:, None]
    radius = np.zeros(rows)
    np.maximum.at(radius, family, np.linalg.norm(points - centres[family], axis=1))
    is_clump = (radius <= VECTOR_LINK) & (outside >= 3 * radius)
    return Groups.of(np.where(is_clump[family], family, rows + np.arange(rows)))


def _nearest_outside(
    family: np.ndarray, first: np.ndarray, second: np.ndarray, distance: np.ndarray, far: float
) -> np.ndarray:
    """For each family, the shortest measured distance to a row outside it, or else `far`."""
    outside, across = np.full(len(family), far), family[first] != family[second]
    for end in (first, second):
        np.minimum.at(outside, family[end[across]], distance[across])
    return outside


def _is_isolated(within: float, outside: float) -> bool:
    """Whether a family's own distance is far below that to the nearest other sequence."""
    return outside * (1 - within) >= ISOLATION * within * (1 - outside)


def _tokens(sequences: Sequences) -> list[np.ndarray]:
    vocabulary: dict[str, int] = {}
    tokens = []
    for sequence in sequences:
        if isinstance(sequence, str):
            ids = [vocabulary.setdefault(word, len(vocabulary)) for word in words(sequence)]
            tokens.append(np.array(ids, np.int64))
        else:
            tokens.append(np.asarray(sequence, np.int64))
    return tokens


def _ngrams(tokens: list[np.ndarray]) -> sparse.csr_array:
    """Which hashed n-grams each sequence holds. Small alphabets get longer n-grams."""
    lengths = np.array([len(each) for each in tokens])
    shares = np.unique(np.concatenate(tokens), return_counts=True)[1] / lengths.sum()
    same_token = min(np.square(shares).sum(), 0.9)
    # Two unrelated sequences should share under a tenth of their n-grams by chance.
    n = int(np.clip(np.ceil(np.log(0.1 / lengths.mean()) / np.log(same_token)), 2, 16))
    edge = np.full(n - 1, -1)
    padded = np.concatenate([edge, *(part for each in tokens for part in (each, edge))])
    count = len(padded) - n + 1
    hashes = np.full(count, MIXER)  # a hash of 0 would be the least under every multiplier
    for offset in range(n):
        hashes = (hashes + padded[offset : offset + count].view(np.uint64)) * MIXER
        hashes ^= hashes >> np.uint64(29)
    starts = np.r_[0, np.cumsum(lengths + n - 1)]
    columns = (hashes >> np.uint64(24)).astype(np.int64)
    grams = sparse.csr_array((np.ones(count, bool), columns, starts), (len(tokens), 2**40))
    grams.sum_duplicates()
    return grams


def _proposed_pairs(grams: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Sorted by three MinHashes, each sequence is paired with the next if two of them agree."""
    rows, hashes = grams.shape[0], grams.indices.astype(np.uint64)
    multipliers = np.random.default_rng(0).integers(2**63, size=(BANDS, 2), dtype=np.uint64) * 2 + 1
    pairs, third = [], np.zeros(rows, np.uint64)
    for band in multipliers:
        first, second = (np.minimum.reduceat(hashes * each, grams.indptr[:-1]) for each in band)
        key = first * MIXER + second
        order = np.lexsort((third, key))
        agree = np.diff(key[order]) == 0
        pairs.append(order[:-1][agree] * rows + order[1:][agree])
        third = first
    return np.divmod(np.unique(np.concatenate(pairs)), rows)


def _distances(grams: sparse.csr_array, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    sizes = np.diff(grams.indptr)
    totals = sizes[first] + sizes[second]
    shared = np.zeros(len(first))
    for part in np.array_split(np.arange(len(first)), 1 + totals.sum() // CHUNK):
        shared[part] = np.diff(grams[first[part]].multiply(grams[second[part]]).indptr)
    return 1 - 2 * shared / totals


def _families(grams: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct sequence, the first of its copies and the first of its template."""
    rows = grams.shape[0]
    first, second = _proposed_pairs(grams)
    distance = _distances(grams, first, second)
    copy, template, settled = np.arange(rows), np.arange(rows), np.zeros(rows, bool)
    for longest in LINKS:
        close = (distance <= longest) & ~settled[first]
        family = linked(rows, first[close], second[close])
        outside = _nearest_outside(family, first, second, distance, 1.0)
        related = np.flatnonzero(np.bincount(family)[family] > 1)
        if not len(related):
            break
        related = related[np.argsort(family[related], kind="stable")]
        for members in np.split(related, np.flatnonzero(np.diff(family[related])) + 1):
            from_centre, slots = _shape(grams, members)
            is_tight = np.quantile(from_centre, 0.9) <= LINKS[0]
            if not is_tight or not _is_isolated(
                np.median(from_centre), outside[family[members[0]]]
            ):
                continue
            has_slots = slots >= TEMPLATE_SLOTS or (slots > 0 and len(members) > rows / 2)
            if len(members) >= LARGE_FAMILY and has_slots:
                template[members] = template[members].min()
            else:
                copy[members], settled[members] = members[0], True
    in_large_family = np.bincount(copy)[copy] >= LARGE_FAMILY
    for stray, member in ((first, second), (second, first)):
        joins = ~settled[stray] & in_large_family[member] & (distance <= STRAY)
        copy[stray[joins]] = copy[member[joins]]
    return copy, template


def _shape(grams: sparse.csr_array, members: np.ndarray) -> tuple[np.ndarray, float]:
    """The others' distances from the most typical member, and the share of a member in slots.

    Copies differ here and there, so at every place most of them agree. A template's members all
    differ in the same places, so the n-grams that most of them hold do not make a whole sequence.
    Chance leaves small gaps among noisy copies too, so those count only beside a fixed frame.
    """
    sets = [grams.indices[grams.indptr[row] : grams.indptr[row + 1]] for row in members]
    sizes = np.array([len(each) for each in sets])
    owner = np.repeat(np.arange(len(members)), sizes)
    _, gram, holders = np.unique(np.concatenate(sets), return_inverse=True, return_counts=True)
    centre = (np.bincount(owner, holders[gram]) / (sizes + sizes.mean())).argmax()
    shared = np.bincount(owner, np.isin(gram, gram[owner == centre]))
    from_centre = np.delete(1 - 2 * shared / (sizes + sizes[centre]), centre)
    shares = holders / len(members)
    slots = float(1 - np.interp(shares, [0.25, 0.65], [0, 1]).sum() / np.median(sizes))
    has_frame = np.count_nonzero(shares >= 0.95) >= np.count_nonzero(shares > 0.5) / 2
    return from_centre, slots if has_frame or slots >= 3 * TEMPLATE_SLOTS else 0.0
