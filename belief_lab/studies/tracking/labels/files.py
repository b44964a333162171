"""The user's labelled texts: a label for each text, spans of characters, or a tag for each word."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from belief_lab.datamodules.columns import NONE
from belief_lab.datamodules.tables import BUNDLED, BUNDLED_NOTE, DataTable, listed_rows, read_table
from belief_lab.errors import UserError, require
from belief_lab.language.conversations import Chat, Markers, as_chat, parse_chat, parse_list
from belief_lab.language.span_offsets import check_counting
from belief_lab.language.spans import Span, as_spans, plain_ends
from belief_lab.stats.groups import Groups
from belief_lab.studies.tracking.labels.conll import is_conll, read_conll
from belief_lab.studies.tracking.labels.names import in_order, label_names, members
from belief_lab.studies.tracking.labels.tags import chunk_labels, tagged_text
from belief_lab.studies.tracking.settings import TextSettings

KINDS = ("spans", "label", "tags")
"""The roles that can hold the labels. Unless the user names one, it is the first that is there."""
_SPANS = re.compile(r"\[\s*[\[({]")


@dataclass(frozen=True)
class LabelledFile:
    texts: list[str | Chat]
    rows: list[int]
    """Each text's number in the file."""
    names: list[str]
    labels: np.ndarray
    """Each text's place among the names. Of a text with spans, it is that of its rarest label."""
    groups: Groups
    notes: list[str]
    spans: list[list[Span]] | None = None
    outside: str | None = None
    """The label of text in no span, if it has one."""
    telling_turns: list[int] | None = None
    """For each chat, the message that first tells its label."""


def read_labelled(data: TextSettings, markers: Markers) -> LabelledFile:
    """`markers` tell the turns of a chat that is already templated."""
    path = BUNDLED if data.path is None else Path(data.path).expanduser()
    require(path.is_file(), f"data.path is {path}, which is not a file; name a table of texts.")
    try:
        table, notes = _open(path, data)
        if "label" in table.columns:
            found = _with_labels(table, data, markers)
        else:
            found = _with_spans(table, data, markers)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    notes = [f"Read {len(found.texts):,} texts.", *notes, *found.notes]
    if skipped := sorted(set(table.numbers) - set(found.rows)):
        notes.append(
            f"Skipped {len(skipped):,} with an empty cell or no label (see data.missing_labels):"
            f" {listed_rows(skipped)}."
        )
    return replace(found, notes=[BUNDLED_NOTE, *notes] if path == BUNDLED else notes)


def _open(path: Path, data: TextSettings) -> tuple[DataTable, list[str]]:
    """The table, with just one of the `KINDS` among its roles."""
    if is_conll(path, data.encoding):
        tags = data.label_column if data.tags_column is None else data.tags_column
        table, note = read_conll(path, words=data.text_column, tags=tags, encoding=data.encoding)
        if str(data.group_column).lower() == NONE:
            return replace(table, declined={"group"}), [note]
        require(data.group_column is None, "A CoNLL file has no column for data.group_column.")
        return table, [note]
    kinds = {"label": data.label_column, "spans": data.spans_column, "tags": data.tags_column}
    if data.spans_column == "spans":  # the default, which a table may lack
        kinds["spans"] = None
    named = {kind: name for kind, name in kinds.items() if name not in (None, NONE)}
    require(len(named) < 2, "Set only one of data.label_column, spans_column and tags_column.")
    roles = {"text": data.text_column, **(named or kinds), "group": data.group_column}
    if data.turn_column is not None:
        roles["turn"] = data.turn_column
    table = read_table(path, roles, sheet=data.sheet, quoted=data.quoted, encoding=data.encoding)
    table.require_any("labels", *kinds)
    present = [kind for kind in KINDS if kind in table.columns]
    columns = {role: n for role, n in table.columns.items() if role not in present[1:]}
    table = replace(table, columns=columns)
    require(
        "turn" not in columns or "label" in columns,
        "data.turn_column is for chats with one label each. A span has a `turn` of its own.",
    )
    return table, table.notes()


def _filled(table: DataTable, roles: list[str]) -> DataTable:
    """The rows with a value for each of these roles."""
    columns = [table.columns[role] for role in roles]
    filled = table.take(row for row in table.rows if all(row.cells[n] for n in columns))
    require(filled.rows, f"It has no row with a value for each of {', '.join(roles)}.")
    return filled


def _with_labels(table: DataTable, data: TextSettings, markers: Markers) -> LabelledFile:
    table, column = _filled(table, list(table.columns)), table.columns["label"]
    require(
        not any(map(_SPANS.match, table.cells("label"))),
        f"The column {table.title(column)} holds spans; name it with --data.spans_column.",
    )
    name_of = label_names(table.cells("label"), data.missing_labels)
    names = in_order(name_of.values(), "data.label_column")
    table = table.take(row for row in table.rows if name_of[row.cells[column]])
    number_of = {cell: names.index(name) for cell, name in name_of.items() if name}
    labels = np.array([number_of[cell] for cell in table.cells("label")])
    texts, notes, turns = table.texts(), [], None
    if any(map(members, name_of)):
        notes.append("The labels are lists, and each set of them counts as one label.")
    if "turn" in table.columns:
        cells = zip(table.cells("turn"), texts, table.numbers, strict=True)
        turns = [_turn(cell, len(markers.contents(text)), row) for cell, text, row in cells]
    groups = table.groups(list(map(markers.dialogue, texts)), labels, categorical=True)
    return LabelledFile(texts, table.numbers, names, labels, groups, notes, telling_turns=turns)


def _turn(cell: str, messages: int, row: int) -> int:
    number = cell.removesuffix(".0")
    require(
        number.isdecimal() and int(number) < messages,
        f"Row {row} has {cell[:20]!r} in data.turn_column, and {messages} message(s). Give the"
        " number of one, counted from 0.",
    )
    return int(number)


def _with_spans(table: DataTable, data: TextSettings, markers: Markers) -> LabelledFile:
    """A text with no spans lies wholly outside them. One with no tags is skipped."""
    kind = "spans" if "spans" in table.columns else "tags"
    table = _filled(table, [role for role in table.columns if role != "spans"])
    texts, spans = _texts_and_spans(table, markers)
    spans = _named(spans, data, is_tagged=kind == "tags")
    outside = data.outside_label if kind == "spans" else None
    sizes = [_characters(*pair, markers, outside) for pair in zip(texts, spans, strict=True)]
    names = in_order({name for own in sizes for name in own}, f"data.{kind}_column")
    kept = [number for number, own in enumerate(sizes) if own]
    table = table.take(table.rows[n] for n in kept)
    texts, spans = [texts[n] for n in kept], [spans[n] for n in kept]
    sizes = [sizes[n] for n in kept]

    holders = Counter(name for own in sizes for name in own)
    rarest = np.array([names.index(min(own, key=lambda n: (holders[n], n))) for own in sizes])
    groups = table.groups(
        list(map(markers.dialogue, texts)), _mixture(sizes, names), categorical=False
    )
    if kind == "tags":
        notes = []
    elif outside is None:
        notes = ["Text outside every span has no label, and is not probed."]
    elif outside in names:
        notes = [f"Text outside every span has the label {outside!r} (see data.outside_label)."]
    else:
        notes, outside = ["The spans cover all the text."], None
    return LabelledFile(texts, table.numbers, names, rarest, groups, notes, spans, outside)


def _texts_and_spans(
    table: DataTable, markers: Markers
) -> tuple[list[str | Chat], list[list[Span]]]:
    places, values = [f"Row {row}" for row in table.numbers], table.values("text")
    if "tags" in table.columns:
        pairs = list(map(tagged_text, values, table.values("tags"), places))
    else:
        rows = zip(values, table.values("spans"), places, strict=True)
        pairs = [_spanned_text(text, spans, markers, place) for text, spans, place in rows]
        check_counting(
            (place, str(text), plain_ends(spans))
            for place, (text, spans) in zip(places, pairs, strict=True)
        )
    return [text for text, _ in pairs], [spans for _, spans in pairs]


def _spanned_text(
    value: Any, spans: Any, markers: Markers, place: str
) -> tuple[str | Chat, list[Span]]:
    """The text stays exactly as the file holds it, since spans count its characters."""
    text: str | Chat
    if isinstance(value, list):
        text = as_chat(value, place)
    else:
        text = parse_chat(str(value), place) or str(value)
    if isinstance(spans, str) and (listed := parse_list(spans)) is not None:
        spans = listed
    plain = text if isinstance(text, str) else None
    return text, as_spans(spans, plain, markers.contents(text), place)


def _named(spans: list[list[Span]], data: TextSettings, is_tagged: bool) -> list[list[Span]]:
    """Each span under its label's one name. A missing label becomes empty, which is none."""
    cells = [span.label for own in spans for span in own]
    label_of = chunk_labels(cells, data.outside_label) if is_tagged else {c: c for c in cells}
    name_of = label_names((label_of[cell] for cell in cells), data.missing_labels)
    renamed = {cell: name_of[label] or "" for cell, label in label_of.items() if label in name_of}
    return [[replace(span, label=renamed[span.label]) for span in own] for own in spans]


def _characters(
    text: str | Chat, spans: list[Span], markers: Markers, outside: str | None
) -> Counter[str]:
    """How many characters of a text have each label, spaces aside."""
    contents, counts = markers.contents(text), Counter[str]()
    for span in spans:
        within = str(text) if span.turn is None else contents[span.turn]
        counts[span.label] += _visible(within[span.start : span.end])
    if outside:
        counts[outside] += sum(map(_visible, contents or [str(text)])) - counts.total()
    del counts[""]
    return +counts


def _visible(text: str) -> int:
    return len("".join(text.split()))


def _mixture(sizes: list[Counter[str]], names: list[str]) -> np.ndarray:
    """Each text's shares of the labels, along the axis on which they vary most.

    Recognising a text's source can tell a probe no more than those shares.
    """
    column = {name: number for number, name in enumerate(names)}
    cells = [
        (n / own.total(), row, column[k]) for row, own in enumerate(sizes) for k, n in own.items()
    ]
    values, rows, columns = zip(*cells, strict=True)
    shares = sparse.csr_array((values, (rows, columns)), (len(sizes), len(names)))
    mean = shares.mean(0)
    covariance = (shares.T @ shares).toarray() / len(sizes) - np.outer(mean, mean)
    return (shares @ np.linalg.eigh(covariance)[1][:, -1]).round(9)
