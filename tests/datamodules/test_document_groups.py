import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from belief_lab.datamodules import document_groups
from belief_lab.datamodules.corpus import Document
from belief_lab.datamodules.document_groups import group_documents
from belief_lab.errors import UserError
from belief_lab.stats import copies
from belief_lab.stats.splits import Split


def words(seed, count=60):
    return " ".join(map(str, np.random.default_rng(seed).integers(5000, size=count)))


def records_of(sizes):
    return [
        Document(words([record, place]), str(record), place)
        for record, size in enumerate(sizes)
        for place in range(size)
    ]


def grouped(documents, group_column=None):
    """The grouping of the documents in random order, and those of them that it keeps."""
    drawn = [documents[n] for n in np.random.default_rng(0).permutation(len(documents))]
    found = group_documents(drawn, len(drawn), group_column, seed=0)
    assert len(set(zip(found.groups.ids, found.splits, strict=True))) == found.groups.count
    return found, [each for each, is_kept in zip(drawn, found.kept, strict=True) if is_kept]


def members(found, documents):
    return [
        [documents[n] for n in np.flatnonzero(found.groups.ids == group)]
        for group in range(found.groups.count)
    ]


def test_the_pieces_of_a_record_are_one_group():
    found, documents = grouped(records_of([1, 2, 5] * 40))
    assert found.groups.count == 120 and len(documents) == 320
    assert all(len({each.record for each in own}) == 1 for own in members(found, documents))
    assert "covers new groups" in found.groups.notes[-1]


def test_a_few_long_records_are_cut_into_enough_stretches():
    found, _ = grouped(records_of([100, 150, 200, 150]))
    assert found.groups.sizes.min() >= 3
    assert len(set(found.groups.ids[found.splits == Split.TEST])) >= 40
    assert "unbroken stretches" in found.groups.notes[0] and "not new" in found.groups.notes[-1]


@settings(max_examples=15)
@given(st.lists(st.integers(1, 120), min_size=3, max_size=6))
def test_a_stretch_is_an_unbroken_run_of_one_record(sizes):
    found, documents = grouped(records_of(sizes))
    assert len(documents) == sum(sizes) and set(found.splits) == set(Split)
    for own in members(found, documents):
        assert len({each.record for each in own}) == 1
        assert np.ptp([each.place for each in own]) == len(own) - 1


def test_one_huge_record_is_cut_and_its_small_neighbours_are_not():
    found, documents = grouped(records_of([500] + [2] * 110))
    assert found.groups.sizes.max() <= 6
    small = [own for own in members(found, documents) if own[0].record != "0"]
    assert [len(own) for own in small] == [2] * 110


def test_given_groups_are_never_cut():
    assert grouped(records_of([50] * 5), "author")[0].groups.count == 5
    with pytest.raises(UserError, match=r"form 2 group.*data.group_column"):
        grouped(records_of([50] * 2), "author")


@pytest.mark.parametrize("in_one_file", [False, True])
def test_near_copies_of_twelve_texts_are_twelve_groups(in_one_file):
    texts = [f"{words(n % 12)} {n}" for n in range(600)]
    documents = [Document(text, "0" if in_one_file else str(n), n) for n, text in enumerate(texts)]
    found, kept = grouped(documents)
    assert found.groups.count == 12 and len(kept) == 600


def test_a_shared_licence_does_not_chain_files_but_a_copied_file_joins_its_original():
    documents = records_of([3] * 120)
    documents += [Document(f"{each.text} 1", "copy", each.place) for each in documents[:3]]
    documents += [Document(f"{words(999)} {n}", str(n), 3) for n in range(120)]
    found, kept = grouped(documents)
    assert found.groups.count == 120 and (~found.kept).sum() == 119
    assert {"0", "copy"} in [{each.record for each in own} for own in members(found, kept)]


@pytest.mark.parametrize("length", [60, 600])
def test_beyond_its_budget_grouping_needs_3_kb_for_a_document_of_any_length(length, monkeypatch):
    monkeypatch.setattr(document_groups, "COMPARED_CHARACTERS", 40_000)
    monkeypatch.setattr(copies, "CHUNK", 10_000)

    def peak(count):
        documents = (Document(words(n, length), str(n), 0) for n in range(count))
        tracemalloc.start()
        group_documents(documents, count, None, seed=0)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    few = peak(300)
    assert peak(900) - few < 600 * 3000
