"""What a finished geometry run keeps beside results.json: tables, candidates and figure data."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from belief_lab.pipelines.geometry.ranking import Entry
from belief_lab.pipelines.geometry.targets import Tested, with_targets
from belief_lab.runs.stages import Stage
from belief_lab.runs.store import write_arrays, write_csv, write_json


def write_outputs(
    folder: Path,
    entries: list[Entry],
    searched: list[Entry],
    tested: Tested,
    targets: Stage,
    recovery: Stage | None,
) -> None:
    """Bulky parts move out of `entries`, into the files that the report draws from."""
    drawings, contexts = {}, {}
    for entry in entries:
        name = entry["id"]
        fitted = with_targets(tested, targets, name)
        write_arrays(folder / "candidates" / f"{name}.safetensors", fitted.arrays())
        splits = {s: entry["published"][s].pop("by_target") for s in ("near_vertex", "interior")}
        if drawing := entry.pop("drawing", None):
            drawings[name] = drawing | {"by_target": splits}
        if "contexts" in entry:
            contexts[name] = entry.pop("contexts")
    table = [_flat(entry) for entry in searched]
    figures = {"drawings": drawings, "contexts": contexts, "search": table}
    write_json(folder / "figures.json", figures, indent=None)
    write_csv(folder / "candidates.csv", [_flat(entry) for entry in entries])
    if table:
        write_csv(folder / "search.csv", table)
    if recovery:
        shutil.copyfile(recovery.path / "drawings.safetensors", folder / "truth.safetensors")


def _flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Single values under dotted names; lists are left to results.json."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{name}.")
        elif not isinstance(value, list | tuple):
            flat[prefix + name] = value
    return flat
