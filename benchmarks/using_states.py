"""Put an atlas's states to work: hold them, trace them, compare them and match them to labels.

    python -m benchmarks.using_states hold ATLAS --books BOOKS
    python -m benchmarks.using_states compare ATLAS --books BOOKS --other ATLAS
    python -m benchmarks.using_states comments ATLAS

BOOKS is a folder of .txt books. `hold` takes the states that `find` gives for "she" and for "was",
as a user would. `compare` needs two models of one shape. `comments` reads modules of Python's own
library.
"""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, product
from pathlib import Path

import numpy as np
import torch

from belief_lab import Atlas, State, compare_states, open_atlas
from belief_lab.language.edits import Edit
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.language.tokens import opened
from belief_lab.report.states import StateView
from belief_lab.stats.directions import random_control
from benchmarks.discovery import design
from benchmarks.discovery.passages import Passage

PASSAGES, CHARACTERS, LOSS_TEXTS, LENGTH = 140, 450, 16, 80
ABLATED, RANDOM_SETS, LEADING = 5, 5, 20

PEOPLE = "doctor teacher stranger writer neighbour student officer singer traveller clerk"
DEEDS = (
    "opened the door, looked around, and then",
    "read the letter twice and said that",
    "was late for the meeting, because",
    "sat down by the window, where",
    "paid for the ticket before",
    "walked home in the rain, although",
    "put the book on the table. After a while",
    "did not answer at first, for",
    "left the station at noon, and soon",
    "smiled at the question, as if",
)
THINGS = "house garden school bridge market hotel church library shop museum"
PLACES = (
    "at the end of the street",
    "near the old harbour",
    "on the far side of the hill",
    "in the middle of the town",
    "behind the railway station",
    "by the river",
    "across the road from the park",
    "on the northern edge of the village",
    "next to the post office",
    "between the two lakes",
)


@dataclass(frozen=True)
class Contrast:
    """The word that each end of a state calls for, and prompts that allow both."""

    words: tuple[str, str]
    prompts: list[str]


CONTRASTS = [
    Contrast((" he", " she"), [f"The {a} {b}" for a, b in product(PEOPLE.split(), DEEDS)]),
    Contrast((" is", " was"), [f"The {a} {b}" for a, b in product(THINGS.split(), PLACES)]),
]


def spans_of(labels: np.ndarray, names: dict[int, str]) -> list[tuple[int, int, str]]:
    spans, start = [], 0
    for value, run in groupby(labels.tolist()):
        end = start + len(list(run))
        if value in names:
            spans.append((start, end, names[value]))
        start = end
    return spans


def chunks_of(model: Model, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """The texts padded on the right, and their lengths."""
    tokens = [opened(model.tokenizer, text) for text in texts]
    lengths = np.array([len(own) for own in tokens])
    return np.array([np.pad(own, (0, lengths.max() - len(own))) for own in tokens]), lengths


def steer(state: State, contrast: Contrast, ends: Sequence[str], texts: np.ndarray) -> None:
    """The control adds a random direction, with the hold's norm at every position."""
    model, site = state.reader, Site.parse(state.site)
    chunks, lengths = chunks_of(model, contrast.prompts)
    is_last = np.arange(chunks.shape[1]) == lengths[:, None] - 1
    words = np.array(
        [model.tokenizer.encode(w, add_special_tokens=False)[0] for w in contrast.words]
    )

    def log_odds(edit: Edit | None = None) -> np.ndarray:
        return np.diff(np.log(model.probabilities(chunks, is_last, edit, columns=words)))[:, 0]

    def loss() -> float:
        return model.losses(texts, np.tile(np.arange(LENGTH) < LENGTH - 1, (len(texts), 1))).mean()

    free, free_loss, [stream] = log_odds(), loss(), model.read(chunks, [site])
    at_last = state.values(stream.cpu().numpy()[is_last]).mean(0)
    print(f"  the prompts leave it at {at_last.astype(float).round(1)}")
    moves, chances = [], []
    for end, word, sign in zip(ends, contrast.words, (-1, 1), strict=True):
        with state.set(end):
            moved, rise, [held] = sign * (log_odds() - free), loss(), model.read(chunks, [site])
        edit = Edit(site, (held - stream).cpu().numpy(), np.ones(chunks.shape, bool))
        by_chance = np.abs(log_odds(edit.random_control(np.random.default_rng(0))) - free)
        moves.append(moved)
        chances.append(by_chance)
        print(
            f"  held at {end.strip()!r}, toward{word}: right way in {(moved > 0).mean():.0%},"
            f" log-odds {moved.mean():+.2f}; random ±{by_chance.mean():.2f}, beaten in"
            f" {(moved > by_chance).mean():.0%}; loss {rise - free_loss:+.3f} nats"
        )
    gap, by_chance = np.sum(moves, 0), np.sum(chances, 0)
    print(
        f"  from one end to the other: right way in {(gap > 0).mean():.0%}, log-odds"
        f" {gap.mean():+.2f}; both controls together are beaten in {(gap > by_chance).mean():.0%}"
    )
    with state.set("mean"):
        print(f"  erased: loss {loss() - free_loss:+.3f} nats, from {free_loss:.2f}")


def check_generation(state: State, end: str, prompts: list[str]) -> None:
    def logits(texts: list[str] | str, **options: bool) -> torch.Tensor:
        options |= {"do_sample": False, "stop_at_eos": False, "verbose": False}
        found = bridge.generate(texts, 4, output_logits=True, **options).logits
        return torch.stack(found, 1).log_softmax(2)

    bridge = state.reader.given
    before = logits(prompts[0])
    with state.set(end):
        padded = logits(prompts)
        others = logits(prompts, use_past_kv_cache=False), torch.cat([*map(logits, prompts)])
    most = max(float((padded - other).abs().max()) for other in others)
    print(
        f"  cached, uncached and padded log-probabilities differ by {most:.0e};"
        f" exactly as before afterwards: {before.equal(logits(prompts[0]))}"
    )


def at_their_mean(activations: torch.Tensor, head: int | None) -> torch.Tensor:
    """A head or a whole MLP gives its mean output at every token but the first."""
    changed = activations.clone()
    own = changed[:, 1:] if head is None else changed[:, 1:, head]
    own[:] = own.mean((0, 1))
    return changed


def left_without(state: State, parts: Sequence[str], texts: np.ndarray, whole: np.ndarray) -> float:
    """The slope of the state, with some parts ablated, on the state as it was."""
    model = state.reader
    with ExitStack() as stack:
        for part in parts:
            block, _, head = part.removeprefix("L").removesuffix("MLP").partition("H")
            hook = f"blocks.{block}.{'attn.hook_z' if head else 'hook_mlp_out'}"
            ablate = partial(at_their_mean, head=int(head) if head else None)
            stack.enter_context(model.editing(hook, ablate))
        values = centred_values(state, texts)
    return float(np.vdot(values, whole) / np.vdot(whole, whole))


def centred_values(state: State, texts: np.ndarray) -> np.ndarray:
    values = state.values(state.reader.read(texts, [state.site])[0][:, 1:].cpu().numpy())
    return values - values.mean((0, 1))


def trace(state: State, texts: list[str], others: np.ndarray) -> None:
    """The writers are found on some texts, and ablated on others."""
    writers, rng = state.writers(texts), np.random.default_rng(0)
    missed = np.abs(sum(writers.contributions.values()) - writers.values).max()
    print(f"  the parts add up within {missed:.0e}; over {writers.switches} switches:")
    print(writers.table.head(8).round(2).to_string(index=False))
    parts = [part for part in writers.table.part if part.startswith("L")]
    leading, rest, whole = parts[:ABLATED], parts[ABLATED:], centred_values(state, others)
    mlps = sum(part.endswith("MLP") for part in leading)
    pools = [[part for part in rest if part.endswith("MLP") == is_mlp] for is_mlp in (True, False)]
    drawn = [
        [*rng.permutation(pools[0])[:mlps], *rng.permutation(pools[1])[: ABLATED - mlps]]
        for _ in range(RANDOM_SETS)
    ]
    first, second, *random = (
        1 - left_without(state, own, others, whole) for own in (leading, rest[:ABLATED], *drawn)
    )
    print(f"  ablating the leading {ABLATED} removes {first:.0%}, and the next {second:.0%}")
    for own, removed in zip(drawn, random, strict=True):
        print(f"    others of the same kinds, {' '.join(own)}: {removed:.0%}")


def hold(atlas: Atlas, passages: list[Passage]) -> None:
    chunks, lengths = chunks_of(atlas.reader, [own.text for own in passages[::-1]])
    others = chunks[lengths >= LENGTH][:LOSS_TEXTS, :LENGTH]
    for contrast in CONTRASTS:
        state = atlas.find(contrast.words[1])
        print(f"\n{state.id}: {StateView(state).sentence}")
        listed = {token for corner in state.corners for token in corner.tokens}
        ends = [word if word in listed else "off" for word in contrast.words]
        steer(state, contrast, ends, others)
        check_generation(state, ends[1], contrast.prompts[:2])
        trace(state, [own.text for own in passages[: 2 * LOSS_TEXTS]], others)


def compare(a: Atlas, b: Atlas, texts: list[str]) -> None:
    found, rng = compare_states(a, b, texts), np.random.default_rng(0)
    print(f"{found.tokens:,} tokens; {sum(pair.same for pair in found.pairs)} pairs are the same")
    for name, own, other, only in (("first", a, b, found.only_a), ("second", b, a, found.only_b)):
        alone = [state for state in own.states[:LEADING] if state.id in only]
        same = {pair.a if own is a else pair.b for pair in found.pairs if pair.same}
        leading = {state.id for state in own.states[:LEADING]}
        print(
            f"\nThe {name} has {len(own.states)} states, {len(only)} of them alone. Of its leading"
            f" {len(leading)}, it shares {len(leading) - len(alone)}, {len(leading & same)} whole."
        )
        carried_over = compare_states(
            Atlas(alone, own.header, own.reader), Atlas(alone, own.header, other.reader), texts[:40]
        )
        along_itself = {pair.a: pair.r for pair in carried_over.pairs if pair.a == pair.b}
        for state in alone:
            r = along_itself.get(state.id, np.nan)
            print(f"  {state.id} (its directions in the other model: r {r:.2f})", end=" ")
            print(StateView(state).sentence)
    turned = [
        replace(state, read_directions=random_control(state.read_directions, rng))
        for state in b.states
    ]
    pairs = compare_states(a, Atlas(turned, b.header, b.reader), texts).pairs
    overlap = sum(pair.overlap for pair in pairs)
    print(f"\nWith random directions, {overlap} of {len(pairs)} overlap; r ≤ {pairs[0].r:.2f}")


def comments(atlas: Atlas) -> None:
    passages = [own.cut(0, CHARACTERS) for own in design.python_library().given[:PASSAGES]]
    spans = [spans_of(own.labels["comment"], {1: "comment"}) for own in passages]
    table = atlas.match(
        [own.text for own in passages], spans, groups=[own.group for own in passages]
    )
    print(table.round(2).to_string(index=False))
    print(StateView(atlas[table.state[0]]).sentence)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.using_states", description=__doc__)
    parser.add_argument("job", choices=["hold", "compare", "comments"])
    parser.add_argument("atlas", type=Path, help="an atlas run's folder, or a saved atlas's")
    parser.add_argument("--books", type=Path, help="a folder of .txt books")
    parser.add_argument("--other", type=Path, help="the atlas to compare it with")
    options = parser.parse_args()
    if options.job == "comments":
        comments(open_atlas(options.atlas))
        return
    if not options.books or (options.job == "compare" and not options.other):
        parser.error("hold needs --books, and compare needs --books and --other")
    passages = [own.cut(0, CHARACTERS) for own in design.prose(options.books).given[:PASSAGES]]
    if options.job == "hold":
        hold(open_atlas(options.atlas), passages)
    else:
        texts = [own.text for own in passages[: PASSAGES // 2]]
        compare(open_atlas(options.atlas), open_atlas(options.other), texts)


if __name__ == "__main__":
    main()
