"""Read and check the data, and estimate a run's cost, before any model loads."""

from pathlib import Path

from belief_lab.datamodules.rated import read_rated
from belief_lab.errors import UserError
from belief_lab.language.models import config_file
from belief_lab.language.sites import Site
from belief_lab.language.sizes import read_sizes
from belief_lab.probing.holdouts import check_holdouts
from belief_lab.runs.limits import GB, Plan
from belief_lab.studies.spectrum.settings import TFIDF, VECTORS, Representation, SpectrumConfig
from belief_lab.studies.spectrum.vectors import draw_splits

LIBRARIES = 1.5 * GB


def sites_of(name: str, representation: Representation) -> tuple[Site, ...]:
    """The sites that are read: the probed one and, for a sweep, the same hook of every block."""
    if representation.site is None:
        return ()
    site, layers = Site.parse(representation.site), read_sizes(representation.model).layers
    site.check(layers, f"representations.{name}.site")
    blocks = range(layers or 0) if representation.layer_sweep else [site.block]
    return tuple(Site(block, site.place) for block in blocks)


def plan(config: SpectrumConfig) -> Plan:
    rated = read_rated(config.data)
    holdouts = draw_splits(rated.labels.block, config.splits, config.seed)
    check_holdouts(rated.labels, holdouts, rated.tiers)
    names = [VECTORS] if config.has_vectors else [*config.models, *[TFIDF] * config.tfidf]
    lines = [
        *rated.describe(),
        f"Probing {', '.join(names)} on {config.splits.count} splits, with"
        f" {config.probes.permutations} permutations.",
    ]
    widths = [0 if rated.vectors is None else rated.vectors.shape[1]]
    stored, parameters = widths[0], 0
    for name, representation in config.models.items():
        try:
            shape = read_sizes(representation.model)
        except UserError:
            if Path(representation.model).expanduser().exists():
                config_file(representation.model)
                sites_of(name, representation)
            lines.append(f"The size of {representation.model} was not found, and is left out.")
            continue
        widths.append(shape.width)
        stored += shape.width * max(1, len(sites_of(name, representation)))
        parameters = max(parameters, shape.parameters)
    rows, width = len(rated.rows), max(widths)
    probing = 64 * rows * width + 64 * width**2 + 80 * rows * config.probes.permutations
    swept = any(model.layer_sweep for model in config.models.values())
    probing += swept * 40 * min(rows, config.layers.max_rows) ** 2
    weights = (4 if config.trainer.accelerator in ("auto", "cpu") else 2) * parameters
    return Plan(
        lines,
        memory=config.trainer.devices * (LIBRARIES + max(weights, probing)),
        disk=4 * rows * stored + len(names) * (0.05 * GB + 200 * rows * config.splits.count),
        gpu_memory=2 * parameters + GB if parameters else None,
    )
