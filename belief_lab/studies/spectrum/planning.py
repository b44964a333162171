"""Read and check the data, and estimate a run's cost, before any model loads."""

from dataclasses import replace
from functools import reduce
from pathlib import Path

from belief_lab.errors import UserError, require
from belief_lab.language.framing import Framing
from belief_lab.language.models import config_file, load_tokenizer, model_source
from belief_lab.language.sentences import Encoder, plain_text
from belief_lab.language.sites import Site
from belief_lab.language.sizes import Sizes, read_sizes
from belief_lab.runs.durations import CORE_OPERATIONS, Work
from belief_lab.runs.limits import GB, Plan
from belief_lab.runs.store import read_json
from belief_lab.steps.costs import plan_model, plan_work
from belief_lab.studies.spectrum.files import read_files
from belief_lab.studies.spectrum.maths.holdouts import check_holdouts
from belief_lab.studies.spectrum.maths.lexical import choose_terms, fit_lexicon
from belief_lab.studies.spectrum.settings import Representation, SpectrumConfig
from belief_lab.studies.spectrum.steering import LOSS_SENTENCES
from belief_lab.studies.spectrum.vectors import draw_splits

WRITERS = ("CausalLM", "LMHeadModel", "ConditionalGeneration")
SMALL_FILE = 2000
"""Rows. Only in a smaller file can one split have TF-IDF terms and another none."""


def sites_of(name: str, representation: Representation) -> tuple[Site, ...]:
    """The sites that are read: the probed one and, for a sweep, the same hook of every block."""
    if representation.site is None:
        return ()
    site, layers = Site.parse(representation.site), read_sizes(representation.model).layers
    site.check(layers, f"representations.{name}.site")
    blocks = range(layers or 0) if representation.layer_sweep else [site.block]
    return tuple(Site(block, site.place) for block in blocks)


def encoder_of(name: str, model: Representation) -> Encoder:
    framing = Framing(model.start_token, model.prompt, model.chat)
    return Encoder(
        model_source(model.model, model.gpus), sites_of(name, model), model.pooling, framing
    )


def plan(config: SpectrumConfig) -> Plan:
    rated, others = read_files(config)
    holdouts = draw_splits(rated.labels.group, config.splits, config.seed)
    check_holdouts(rated.labels, holdouts, rated.tiers)
    names, lines = config.names, rated.describe()
    models = {name: f"{name} ({each.model})" for name, each in config.models.items()}
    if rated.texts and config.tfidf:
        texts = list(map(plain_text, rated.texts))
        kind = choose_terms(texts)
        for holdout in holdouts[: 1 + SMALL_FILE // len(texts)]:
            fit_lexicon([texts[n] for n in holdout.train], kind)
        if kind != "words":
            lines.append("TF-IDF counts runs of characters, since few texts share a word.")
    lines += [other.describe() for other in others]
    lines.append(
        f"Probing {', '.join(models.get(name, name) for name in names)} on"
        f" {config.splits.count} splits, with {config.probes.permutations} permutations."
    )
    lines += [f"Steering {name}, with {judge} as judge." for name, judge in config.judges.items()]
    widths = [0 if rated.vectors is None else rated.vectors.shape[1]]
    stored, readings = widths[0], []
    work: dict[str, Work] = {}
    for name, representation in config.models.items():
        try:
            shape = read_sizes(representation.model)
        except UserError:
            if Path(representation.model).expanduser().exists():
                config_file(representation.model)
                sites_of(name, representation)
            lines.append(f"The size of {representation.model} was not found, and is left out.")
            continue
        _check_reading(name, representation, config, rated.has_chats)
        widths.append(shape.width)
        stored += shape.width * max(1, len(sites_of(name, representation)))
        context = min(config.embedding.max_tokens, shape.context or config.embedding.max_tokens)
        readings.append(plan_model(shape, config.trainer, context, representation.gpus))
        work |= _model_work(config, name, shape, sum(map(len, rated.texts or ())))
    rows, width = len(rated.rows), max(widths)
    probing = (
        64 * rows * width + 64 * min(rows, width) ** 2 + 80 * rows * config.probes.permutations
    )
    if any(model.layer_sweep for model in config.models.values()):
        probing += 40 * min(rows, config.layers.max_rows) ** 2
    if config.mlp.enabled:
        probing += 24 * width * config.mlp.hidden[0]
    disk: float = 4 * (rows + sum(len(other.rated.rows) for other in others)) * stored
    disk += len(names) * (0.05 * GB + 200 * rows * config.splits.count)
    work |= _probing_work(config, rows, width)
    plan = plan_work(config.trainer, device=0, host=probing)
    plan = replace(plan, lines=lines, disk=disk, work=work)
    return reduce(Plan.then, readings, plan)


def _model_work(
    config: SpectrumConfig, name: str, sizes: Sizes, characters: int
) -> dict[str, Work]:
    passing, steering = sizes.operations(sizes.blocks), config.steering
    stages = {f"{name}/embedding": Work(model=characters / 3 * passing)}
    if name in config.judges:
        pushes = 2 * (len(steering.doses) + steering.directions) + 1
        written = pushes * steering.prompts * steering.tokens
        scored = pushes * LOSS_SENTENCES * steering.tokens
        stages[f"{name}/steering"] = Work(
            model=(written + scored) * (passing + sizes.logit_operations),
            calls=written / steering.batch_size * sizes.blocks,
        )
    return stages


def _probing_work(config: SpectrumConfig, rows: int, width: int) -> dict[str, Work]:
    """Of all representations together. An MLP stops after about 30 epochs."""
    fits, side = len(config.names) * config.splits.count, min(rows, width)
    linear = fits * (10 * rows * width * side + 200 * rows * side * config.probes.permutations)
    stages = {"linear probes": Work(host=linear / CORE_OPERATIONS, threads=2)}
    if config.mlp.enabled:
        stages["mlp probes"] = Work(
            training=2 * fits * 30 * rows * 12 * width * config.mlp.hidden[0]
        )
    if config.umap.enabled:
        stages["umap"] = Work(host=30 + 5e-3 * rows * len(config.names))
    return stages


def _check_reading(
    name: str, model: Representation, config: SpectrumConfig, has_chats: bool
) -> None:
    if model.chat:
        Framing(chat=True).around(load_tokenizer(model_source(model.model)))
    if has_chats and model.site:
        require(
            load_tokenizer(model_source(model.model)).chat_template,
            f"The texts are lists of messages, and {model.model} has no chat template. Name an"
            f" instruction-tuned model in representations.{name}.model, or drop it.",
        )
    if name in config.judges:
        classes = read_json(config_file(model.model)).get("architectures") or []
        require(
            all(kind.endswith(WRITERS) for kind in classes),
            f"{model.model} is a {' or '.join(classes)}, which does not write text and so cannot be"
            f" steered. Drop representations.{name}, or set --steering.enabled false.",
        )
