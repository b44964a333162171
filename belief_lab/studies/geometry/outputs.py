"""What a finished geometry run keeps beside results.json: tables, candidates and figure data."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from belief_lab.report.tables import write_tables
from belief_lab.runs.results import dumped
from belief_lab.runs.store import write_arrays, write_json
from belief_lab.studies.geometry.report.tables import NAMES, tables
from belief_lab.studies.geometry.results import Ranked, Results
from belief_lab.studies.geometry.stages.assessment import Drawing, Tests
from belief_lab.studies.geometry.stages.examples import Excerpts
from belief_lab.studies.geometry.stages.meaning import Illustration
from belief_lab.studies.geometry.stages.targets import Shortlist, Targets

FIGURE_DATA, TRUTH = "figures.json", "truth.safetensors"
OUTPUTS = (*(f"{name}.csv" for name in NAMES), FIGURE_DATA, TRUTH)


@dataclass(frozen=True)
class Examples:
    """The text that a report shows, by candidate."""

    contexts: dict[str, Excerpts] = field(default_factory=dict)
    illustrations: dict[str, Illustration] = field(default_factory=dict)


@dataclass(frozen=True)
class FigureData:
    """What the page draws, beyond the results."""

    drawings: dict[str, Drawing]
    contexts: dict[str, Excerpts]
    illustrations: dict[str, Illustration]
    search: list[Ranked]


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
    drawings = {name: drawing for name in tested.ids if (drawing := tests.file(name).read()[1])}
    figure_data = FigureData(drawings, examples.contexts, examples.illustrations, searched)
    write_json(folder / FIGURE_DATA, dumped(figure_data), indent=None)
    write_tables(folder, tables(results, searched).values())
