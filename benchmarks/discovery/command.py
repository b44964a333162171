"""Score methods of blind discovery against probes for known states.

Each method gets the same texts without labels, and returns at most 50 states, of which at most 8
dimensions are read. Each known state is matched to one of them on those texts, and scored on other
groups. Recall is the match's R² over that of a probe of the best layer, averaged over the known
states whose probe reaches 0.25. Methods other than the atlas read the layer at two thirds of the
depth. The sealed half is for one run, once a method's design is fixed.
"""

import argparse
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from belief_lab.errors import UserError, require
from benchmarks.discovery.passages import Corpus

METHODS = ("atlas", "pca", "slow", "sae", "k_subspaces")
COLUMN = 13


def common_parser(program: str, description: str | None) -> argparse.ArgumentParser:
    """The options that choose models and texts."""
    parser = argparse.ArgumentParser(prog=f"python -m {program}", description=description)
    parser.add_argument("--models", nargs="+", required=True, help="hub names or folders")
    parser.add_argument("--books", type=Path, metavar="FOLDER", help=".txt books, for prose")
    parser.add_argument("--corpora", nargs="+", help="only these corpora")
    parser.add_argument("--tokens", type=int, default=60_000, help="given to each method")
    parser.add_argument("--json", type=Path, metavar="FILE", help="where the results are written")
    return parser


def chosen_corpora(half: str, books: Path | None, names: Sequence[str] | None) -> dict[str, Corpus]:
    builders: dict[str, Callable[[], Corpus]]
    if half == "sealed":
        from benchmarks.discovery import sealed

        builders = sealed.corpora()
    else:
        from benchmarks.discovery import design

        builders = design.corpora(books)
        if books is None and not names:
            print("Prose is left out, because --books names no folder.")
    for name in names or ():
        require(books or name != "prose", "Prose needs --books, a folder of .txt books.")
        require(name in builders, f"The {half} half has no corpus {name}.")
    return {name: builders[name]() for name in names or builders}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = common_parser("benchmarks.discovery", __doc__)
    parser.add_argument("--half", choices=("design", "sealed"), required=True)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--cache", type=Path, metavar="FOLDER", help="keeps activations and rivals")
    options = parser.parse_args(arguments)
    try:
        _run(options)
    except UserError as error:
        parser.error(str(error))


def _run(options: argparse.Namespace) -> None:
    from belief_lab.runs.store import write_json
    from benchmarks.discovery.trials import run_trial

    corpora = chosen_corpora(options.half, options.books, options.corpora)
    file = options.json or Path("build", f"discovery_{options.half}.json")
    file.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {}
    for model in options.models:
        trials = {}
        for name, corpus in corpora.items():
            trials[name] = run_trial(
                model, corpus, methods=options.methods, tokens=options.tokens, cache=options.cache
            )
            _print_trial(f"{model} on {name}", trials[name])
            recalls = _recalls(list(trials.values()))
            results[model] = {"recall": recalls, "corpora": trials}
            write_json(file, {"half": options.half, "models": results})
        print(f"\n{model} on all corpora\n{_line('', ['', '', *recalls])}")
        print(_line("recall", ["", "", *recalls.values()]), flush=True)
    print(f"\nThe results are in {file}.")


def _recalls(trials: Sequence[Mapping[str, Any]]) -> dict[str, float | None]:
    """Each method's recall, in which every known state of the trials counts alike."""
    from benchmarks.discovery.scoring import recall

    return {
        method: recall(
            (trial["methods"][method]["matches"][state]["r2"], probe["r2"])
            for trial in trials
            for state, probe in trial["probes"].items()
        )
        for method in trials[0]["methods"]
    }


def _print_trial(title: str, trial: Mapping[str, Any]) -> None:
    from benchmarks.discovery.scoring import LEAST_PROBE

    methods = trial["methods"]
    print(f"\n{title}: R² on {trial['tokens']['scored']:,} held-out tokens")
    print(_line("state", ["token", "probe", *methods]))
    for state, probe in trial["probes"].items():
        found = [method["matches"][state]["r2"] for method in methods.values()]
        note = "" if probe["r2"] >= LEAST_PROBE else "  (not counted)"
        print(_line(state, [trial["current_token"][state], probe["r2"], *found]) + note)
    print(_line("states found", ["", "", *(str(own["states"]) for own in methods.values())]))
    print(_line("recall", ["", "", *_recalls([trial]).values()]), flush=True)


def _line(name: str, cells: Sequence[str | float | None]) -> str:
    texts = [f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells]
    return f"{name:<18}" + "".join(text.rjust(COLUMN) for text in texts)
