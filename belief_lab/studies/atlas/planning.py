"""Check the model and the corpus, and estimate an atlas's memory, before any work."""

from pathlib import Path

from belief_lab.datamodules.survey import survey
from belief_lab.errors import UserError, require
from belief_lab.language.hub import UnreachableError
from belief_lab.language.loaded import FINAL
from belief_lab.language.models import model_source
from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.language.sizes import Sizes, read_sizes
from belief_lab.language.wiring import trial_tokens
from belief_lab.runs.durations import Work
from belief_lab.runs.limits import GB, Plan
from belief_lab.steps.costs import LIBRARIES, plan_model, value_bytes
from belief_lab.studies.atlas.atlas import unbound_atlas
from belief_lab.studies.atlas.settings import AtlasConfig
from belief_lab.studies.atlas.text import LEAST_TOKENS

GATED = {
    "google/gemma-2-9b": Sizes(3584, 9_241_705_984, 42, 8192, 256_000, 16, 172_032),
    "google/gemma-2-9b-it": Sizes(3584, 9_241_705_984, 42, 8192, 256_000, 16, 172_032),
}
"""Published sizes, for a plan on a machine that cannot fetch these models' configs."""
SEARCHED_SHARE = 0.7
SEARCH_BYTES = 16_000
"""For each token of the search, beside its streams."""
TRACED_VALUES = 512 * 30
"""The backward pass keeps about so many values for each block and unit of width."""
NOT_CAUSAL = "is not a causal language model, so it keeps no state along a text; name one that is."


def plan(config: AtlasConfig) -> Plan:
    data = config.data
    if data.path or data.dataset:
        lines, tokens = survey(data)
    else:
        lines = [f"No corpus is given, so {data.tokens:,} tokens of Python's own library are read."]
        tokens = data.tokens
    require(
        tokens >= LEAST_TOKENS,
        f"There are at most {tokens:,} tokens to read, and an atlas needs {LEAST_TOKENS:,} or more;"
        " 60,000 serve well. Give more text, or raise data.tokens.",
    )
    cost = plan_for_model(config)
    if config.confirm.run:
        lines.append(_check_confirmation(config))
    return Plan(lines, 0, 0).then(cost)


def plan_for_model(config: AtlasConfig) -> Plan:
    name = config.model.name
    require(name, "model.name is unset; name a hub model or a folder.")
    sizes, is_published = _sizes(str(name))
    require(sizes.is_decoder, f"{name} {NOT_CAUSAL}")
    layers, width = sizes.layers or 1, sizes.width
    sites = len(config.model.hooks(layers))
    require(
        sizes.context is None or config.data.context <= sizes.context,
        f"data.context is {config.data.context}; the model reads {sizes.context} tokens at most.",
    )
    streams, search = _held(config, sites, width)
    traced = TRACED_VALUES * value_bytes(config.trainer) * layers * width / config.model.gpus
    line = (
        f"Model: about {sizes.parameters / 1e6:,.1f} million weights, width {width:,}, read at"
        f" {sites} sites in one pass. The search holds {streams / GB:.1f} GB of activations."
    )
    if is_published:
        line += " Its config could not be fetched, so these are its published sizes."
    reading = plan_model(
        sizes,
        config.trainer,
        config.data.context,
        config.model.gpus,
        beside=traced,
        host=streams + search,
    )
    return Plan([line], 0, streams, work=_work(config, sizes, sites)).then(reading)


def _work(config: AtlasConfig, sizes: Sizes, sites: int) -> dict[str, Work]:
    """The verdict reads the test text, and passes forward and backward over the swapped tokens."""
    tokens, passing = config.data.tokens, sizes.operations(sizes.blocks)
    searched = min(config.search.tokens, SEARCHED_SHARE * tokens)
    tested = min(config.search.test_tokens, (1 - SEARCHED_SHARE) * tokens)
    swapped = min(config.verdict.swapped_tokens, tested)
    read, regressions = tested + 3 * swapped, 4 * sites * searched * sizes.width**2
    verdict = Work(
        model=read * passing, training=3 * swapped * sizes.logit_operations, host=1e-3 * tested
    )
    if config.confirm.run:
        return {"atlas_confirmation": verdict}
    return {
        "atlas_streams": Work(model=searched * passing),
        "atlas_search": Work(training=regressions, host=1e-3 * searched, threads=2),
        "atlas_refining": Work(model=(tokens - searched - tested) * passing),
        "atlas_verdict": verdict,
    }


def check_model(model: Model, sites: list[Site]) -> None:
    """Refuse what only the loaded model shows: a missing site, or no output layer."""
    require(model.is_causal, f"The model {NOT_CAUSAL}")
    model.logits(model.read(trial_tokens(model), [*sites, FINAL])[-1][0])


def check_room(model: Model, config: AtlasConfig) -> None:
    """Refuse a search that the memory cannot hold beside a model that is loaded already."""
    held = _held(config, len(config.model.hooks(model.layers)), model.width)
    Plan([], LIBRARIES + sum(held), 0).check_memory("cpu")


def _held(config: AtlasConfig, sites: int, width: int) -> tuple[float, float]:
    """The bytes of the sample's streams, and of the search's own arrays."""
    rows = min(config.search.tokens, SEARCHED_SHARE * config.data.tokens)
    return 2 * (sites + 1) * rows * width, rows * max(SEARCH_BYTES, 16 * width)


def _sizes(name: str) -> tuple[Sizes, bool]:
    try:
        return read_sizes(name), False
    except UnreachableError:
        if name not in GATED:
            raise
        return GATED[name], True


def _check_confirmation(config: AtlasConfig) -> str:
    folder = Path(str(config.confirm.run)).expanduser()
    earlier = unbound_atlas(folder)
    require(
        folder.resolve() != config.folder.resolve(),
        "A confirmation needs a folder of its own; set --output_dir.",
    )
    require(earlier.states, f"No state passed in {folder}, so there is nothing to confirm.")
    before = earlier.header.identity.name
    require(
        not before or _is_same(before, str(config.model.name)),
        f"confirm.run is an atlas of {before}; set model.name to that.",
    )
    return f"The {len(earlier.states)} states that passed before are tested again, frozen."


def _is_same(earlier: str, now: str) -> bool:
    """Where the earlier model is no longer to be had, the loaded one's trial decides."""
    try:
        before = model_source(earlier)
    except UserError:
        return True
    after = model_source(now)
    if bool(before.stamps) != bool(after.stamps):  # one is a folder, and the other on the hub
        return read_sizes(earlier) == read_sizes(now)
    return before.fingerprint == after.fingerprint
