"""Read and check the data, and estimate a run's cost, before any model loads."""

from dataclasses import dataclass
from pathlib import Path

from belief_lab.datamodules.rated import read_rated
from belief_lab.errors import UserError, require
from belief_lab.language.models import config_file
from belief_lab.pipelines.spectrum.vectors import draw_splits
from belief_lab.probing.holdouts import check_holdouts
from belief_lab.runs.limits import GB, Plan
from belief_lab.runs.store import read_json
from belief_lab.settings.spectrum import TFIDF, VECTORS, Representation, SpectrumConfig

LIBRARIES = 1.5 * GB


@dataclass(frozen=True)
class Shape:
    width: int
    layers: int
    parameters: int
    """Roughly: the embedding, attention and a gated MLP."""


def model_shape(name: str) -> Shape:
    try:
        config = read_json(config_file(name))
    except ValueError as error:
        raise UserError(f"The config of {name} cannot be read: {error}") from None
    config = config.get("text_config", config) if isinstance(config, dict) else {}

    def first(*names: str, default: int) -> int:
        return next((config[name] for name in names if isinstance(config.get(name), int)), default)

    width = first("hidden_size", "n_embd", "d_model", "dim", default=1024)
    layers = first("num_hidden_layers", "n_layer", "n_layers", "num_layers", default=0)
    block = width * (4 * width + 3 * first("intermediate_size", default=3 * width))
    return Shape(width, layers, first("vocab_size", default=50_000) * width + layers * block)


def sites_of(name: str, representation: Representation, layers: int) -> list[str]:
    """The sites that are read: the probed one and, for a sweep, the same hook of every block."""
    if representation.site is None:
        return []
    _, block, hook = representation.site.split(".")
    require(
        int(block) < layers or not (layers or representation.layer_sweep),
        f"representations.{name}.site is {representation.site}, but the model has {layers} blocks,"
        " counted from 0.",
    )
    blocks = range(layers) if representation.layer_sweep else [int(block)]
    return [f"blocks.{n}.{hook}" for n in blocks]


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
            shape = model_shape(representation.model)
        except UserError:
            if Path(representation.model).expanduser().exists():
                raise
            lines.append(f"{representation.model} was not found, and is left out of the estimate.")
            continue
        widths.append(shape.width)
        stored += shape.width * max(1, len(sites_of(name, representation, shape.layers)))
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
