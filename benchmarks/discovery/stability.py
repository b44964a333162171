"""Are the atlas's leading states found again in other texts, and do they differ from each other?

Two atlases are made from disjoint groups of a corpus, and both read a third set of groups. Two
states are the same if their leading canonical correlation there is over 0.7.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.linalg import orth

from belief_lab.errors import UserError
from belief_lab.language.models import load_tokenizer, model_source
from belief_lab.runs.store import write_json
from benchmarks.discovery.atlases import find_atlas, read_states
from benchmarks.discovery.command import chosen_corpora, common_parser
from benchmarks.discovery.passages import Corpus, Passage, split_groups
from benchmarks.discovery.samples import take_texts

LEADING, SAME = 20, 0.7
THIRD_PER_GIVEN = 0.2


@dataclass(frozen=True)
class Agreement:
    """How one atlas's leading states compare with all of the other's, and with each other."""

    states: int
    best_correlations: dict[str, float]
    """For each leading state, with any state of the other atlas."""
    found_in_both: float | None
    """The share of those that are over 0.7, or None for an atlas with no state."""
    largest_within: float | None


def agreement(own: Mapping[str, np.ndarray], other: Mapping[str, np.ndarray]) -> Agreement:
    """From each atlas's states in its order, as (rows, dimensions) on the same rows."""
    leading = {name: _basis(own[name]) for name in list(own)[:LEADING]}
    others = [_basis(values) for values in other.values()]
    best = {
        name: max((_correlation(basis, theirs) for theirs in others), default=0.0)
        for name, basis in leading.items()
    }
    within = [_correlation(*pair) for pair in combinations(leading.values(), 2)]
    return Agreement(
        states=len(own),
        best_correlations=best,
        found_in_both=float(np.mean([r > SAME for r in best.values()])) if best else None,
        largest_within=max(within, default=None),
    )


def _basis(values: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the centred columns, without directions that are only rounding."""
    return orth(values - values.mean(0, dtype=float), rcond=1e-5)


def _correlation(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.linalg.svd(first.T @ second, compute_uv=False).max(initial=0))


def compare_halves(model: str, corpus: Corpus, tokens: int) -> list[Agreement]:
    """Each half's agreement with the other. Each has so many tokens."""
    tokenizer = load_tokenizer(model_source(model))
    groups: dict[str, list[Passage]] = {}
    for passage in corpus.given:
        groups.setdefault(passage.group, []).append(passage)
    parts = split_groups([groups[name] for name in sorted(groups)], share=0.5)
    halves = [take_texts(part, tokenizer, tokens) for part in parts]
    third = take_texts(corpus.scored, tokenizer, round(THIRD_PER_GIVEN * tokens))
    atlases = (find_atlas(model, half) for half in halves)
    first, second = (read_states(atlas, atlas.states, third) for atlas in atlases)
    return [agreement(first, second), agreement(second, first)]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = common_parser("benchmarks.discovery.stability", __doc__)
    options = parser.parse_args(arguments)
    file = options.json or Path("build", "discovery_stability.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, dict[str, list[dict]]] = {model: {} for model in options.models}
    try:
        for name, corpus in chosen_corpora("design", options.books, options.corpora).items():
            for model in options.models:
                halves = compare_halves(model, corpus, options.tokens)
                for number, half in enumerate(halves, start=1):
                    print(f"{model} on {name}, half {number}: {_summary(half)}", flush=True)
                results[model][name] = [asdict(half) for half in halves]
                write_json(file, {"tokens": options.tokens, "models": results})
    except UserError as error:
        parser.error(str(error))


def _summary(half: Agreement) -> str:
    if half.found_in_both is None:
        return "no state passed."
    leading = len(half.best_correlations)
    text = f"{half.states} states; {half.found_in_both:.0%} of the leading {leading} are in both"
    if half.largest_within is None:
        return f"{text}."
    return f"{text}, and the largest correlation among them is {half.largest_within:.2f}."


if __name__ == "__main__":
    main()
