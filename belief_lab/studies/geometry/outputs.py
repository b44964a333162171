"""What a finished geometry run keeps beside results.json: tables, candidates and figure data."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from belief_lab.runs.results import dumped
from belief_lab.runs.store import write_arrays, write_csv, write_json
from belief_lab.studies.geometry.assessment import Tests
from belief_lab.studies.geometry.examples import Contexts
from belief_lab.studies.geometry.results import Ranked, Tried
from belief_lab.studies.geometry.targets import Targets, Tested

OUTPUTS = ("candidates.csv", "search.csv", "figures.json", "truth.safetensors")


def write_outputs(
    folder: Path,
    tried: list[Tried],
    searched: list[Ranked],
    tested: Tested,
    targets: Targets,
    tests: Tests,
    contexts: Contexts | None,
) -> None:
    for name in tested.ids:
        fitted = replace(tested.fitted(name), target_tokens=targets.file(name).read().tokens)
        write_arrays(folder / "candidates" / f"{name}.safetensors", fitted.arrays())
    table = [_flat(dumped(each)) for each in searched]
    drawings = {name: drawing for name in tested.ids if (drawing := tests.file(name).read()[1])}
    shown = {name: contexts.file(name).read() for name in tested.ids} if contexts else {}
    figures = {"drawings": drawings, "contexts": shown, "search": table}
    write_json(folder / "figures.json", figures, indent=None)
    write_csv(folder / "candidates.csv", [_flat(dumped(each)) for each in tried])
    if table:
        write_csv(folder / "search.csv", table)


def _flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Single values under dotted names; lists are left to results.json."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{name}.")
        elif not isinstance(value, list | tuple):
            flat[prefix + name] = value
    return flat
