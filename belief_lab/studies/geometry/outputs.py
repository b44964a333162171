"""What a finished geometry run keeps beside results.json: tables, candidates and figure data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from belief_lab.runs.results import dumped
from belief_lab.runs.store import write_arrays, write_csv, write_json
from belief_lab.studies.geometry.results import Ranked, Results
from belief_lab.studies.geometry.stages.assessment import Tests
from belief_lab.studies.geometry.stages.examples import Excerpts
from belief_lab.studies.geometry.stages.meaning import Illustration
from belief_lab.studies.geometry.stages.targets import Shortlist, Targets

TABLES = ("candidates", "search", "steering", "vertices", "sources", "recovery", "slow_layers")
OUTPUTS = (*(f"{name}.csv" for name in TABLES), "figures.json", "truth.safetensors")


@dataclass(frozen=True)
class Examples:
    """The text that a report shows, by candidate."""

    contexts: dict[str, Excerpts] = field(default_factory=dict)
    illustrations: dict[str, Illustration] = field(default_factory=dict)


def write_outputs(
    folder: Path,
    results: Results,
    searched: list[Ranked],
    tested: Shortlist,
    targets: Targets,
    tests: Tests,
    examples: Examples,
) -> None:
    for name in tested.ids:
        fitted = replace(tested.fitted(name), target_tokens=targets.file(name).read().tokens)
        write_arrays(folder / "candidates" / f"{name}.safetensors", fitted.arrays())
    table = [_flat(dumped(each)) for each in searched]
    drawings = {name: drawing for name in tested.ids if (drawing := tests.file(name).read()[1])}
    figures = {"drawings": drawings, **vars(examples), "search": table}
    write_json(folder / "figures.json", figures, indent=None)
    tables = _tables(dumped(results)) | {"search": table}
    for name in (name for name in TABLES if tables[name]):
        write_csv(folder / f"{name}.csv", tables[name])


def _tables(results: dict[str, Any]) -> dict[str, list[dict[str, Any]]]:
    tables: dict[str, list[dict[str, Any]]] = {name: [] for name in TABLES}
    for entry in results["candidates"]:
        own, meaning = {"id": entry["id"]}, entry.get("meaning", {})
        tables["candidates"].append(_flat(entry))
        tables["steering"] += [own | cell for cell in entry["steering"].get("grid", [])]
        for vertex, lists in enumerate(meaning.get("vertices", [])):
            words = {kind: "|".join(tokens) for kind, tokens in lists.items()}
            tables["vertices"].append(own | {"vertex": vertex} | words)
        for place in meaning.get("sources", []):
            tables["sources"].append(own | _flat(place) | _numbered("weight_", place["weights"]))
    for method, found in results.get("recovery", {}).items():
        tables["recovery"] += [{"method": method} | c for c in (found or {}).get("components", [])]
    for layer in results.get("slow_layers", []):
        tables["slow_layers"].append(
            _flat(layer) | _numbered("direction_", layer["autocorrelation"])
        )
    return tables


def _numbered(prefix: str, values: list[float]) -> dict[str, float]:
    return {f"{prefix}{n}": value for n, value in enumerate(values)}


def _flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Single values under dotted names; lists are left to results.json."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{name}.")
        elif name == "interval":
            flat[f"{prefix}low"], flat[f"{prefix}high"] = value or (None, None)
        elif not isinstance(value, list | tuple):
            flat[prefix + name] = value
    return flat
