"""One config over several settings: shared stages, and one table that compares the runs."""

import re
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from belief_lab.errors import require
from belief_lab.runs import console
from belief_lab.runs.outputs import COMPARISON, check_free, empty_outbox, publish
from belief_lab.runs.store import digest, write_csv, write_text
from belief_lab.settings.common import Config
from belief_lab.settings.parse import override

MAX_RUNS = 1000
TABLE = "comparison.csv"


def members(config: Config) -> dict[str, Config]:
    """Each run of a sweep by its label. A config with no sweep is its own only member."""
    if not config.sweep:
        return {"": config}
    count = prod(map(len, config.sweep.values()))
    require(count <= MAX_RUNS, f"The sweep has {count:,} runs; the limit is {MAX_RUNS:,}.")
    fixed = {"pipeline", "output_dir", "cache_dir", "sweep"} & set(config.sweep)
    require(not fixed, f"A sweep cannot vary {', '.join(sorted(fixed))}.")
    root = Path(config.output_dir or ".")
    shared = replace(config, sweep={}, cache_dir=config.cache_dir or str(root / "stages"))
    runs = {}
    for values in product(*config.sweep.values()):
        changes = dict(zip(config.sweep, values, strict=True))
        label = ", ".join(f"{name}={value}" for name, value in changes.items())
        runs[label] = override(shared, changes | {"output_dir": root / _folder_name(label)})
    require(
        len({run.output_dir for run in runs.values()}) == count,
        "Two runs of the sweep would share a folder; remove the repeated value.",
    )
    return runs


def check_comparison(config: Config) -> None:
    if config.sweep:
        check_free(config.folder, [COMPARISON, TABLE], COMPARISON)


def compare(config: Config, headlines: dict[str, list[dict[str, Any]]]) -> None:
    from belief_lab.report.page import render

    outbox = empty_outbox(config.folder)
    rows = [{"run": label} | row for label, table in headlines.items() for row in table]
    links = {label: f"{_folder_name(label)}/report.html" for label in headlines}
    write_csv(outbox / TABLE, rows)
    write_text(outbox / COMPARISON, render("sweep.html", title="Sweep", rows=rows, links=links))
    publish(outbox, config.folder, digest(outbox / TABLE), COMPARISON)
    console.say(f"Comparison: {config.folder / COMPARISON}")


def _folder_name(label: str) -> str:
    return re.sub(r"[^\w.=-]+", "_", label)[-200:]
