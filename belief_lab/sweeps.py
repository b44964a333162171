"""One config over several settings: shared stages, and one table that compares the runs."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any
from urllib.parse import quote

from belief_lab.errors import require
from belief_lab.report.tables import Column, Table, write_tables
from belief_lab.runs import console
from belief_lab.runs.outputs import COMPARISON, check_free, empty_outbox, publish
from belief_lab.runs.store import digest, write_text
from belief_lab.settings.common import Config
from belief_lab.settings.parse import override
from belief_lab.studies import findings_of, headlines_of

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
    every = [dict(zip(config.sweep, each, strict=True)) for each in product(*config.sweep.values())]
    runs = {", ".join(f"{name}={value}" for name, value in run.items()): run for run in every}
    require(len(runs) == count, "Two runs of the sweep are the same; remove the repeated value.")
    return {
        label: override(shared, runs[label] | {"output_dir": root / folder})
        for label, folder in _folders(runs).items()
    }


def check_comparison(config: Config) -> None:
    if config.sweep:
        check_free(config.folder, [COMPARISON, TABLE], COMPARISON)


def compare(config: Config, finished: dict[str, dict[str, Any]]) -> None:
    """Write the comparison of the runs, from each one's results by its label."""
    from belief_lab.report.page import render

    outbox = empty_outbox(config.folder)
    links = {label: quote(f"{folder}/report.html") for label, folder in _folders(finished).items()}
    findings = {label: findings_of(results) for label, results in finished.items()}
    headlines = {label: headlines_of(results) for label, results in finished.items()}
    rows = [{"run": label, **row} for label, table in headlines.items() for row in table.rows]
    columns = {column.key: column for table in headlines.values() for column in table.shown}
    run = Column("run", link=lambda row: links[row["run"]])
    table = Table(Path(TABLE).stem, rows, [run, *columns.values()])
    write_tables(outbox, [table])
    title = f"A sweep over {', '.join(config.sweep)}"
    page = render("sweep.html", title=title, table=table, findings=findings, links=links)
    write_text(outbox / COMPARISON, page)
    publish(outbox, config.folder, digest(outbox / TABLE), COMPARISON)
    console.say(f"Comparison: {config.folder / COMPARISON}")


def _folders(labels: Iterable[str]) -> dict[str, str]:
    """They are numbered where long lists, once cut short, would give two runs one name."""
    names = {label: re.sub(r"[^\w.=-]+", "_", label)[-200:] for label in labels}
    if len(set(names.values())) == len(names):
        return names
    return {label: f"{number}_{name}" for number, (label, name) in enumerate(names.items(), 1)}
