"""Find a YAML config and read it, with those that it builds on."""

from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from belief_lab.errors import UserError, require

MAX_BYTES = 1_000_000
MAX_DEPTH = 20


def packaged() -> dict[str, Path]:
    folder = Path(str(files("belief_lab.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def locate(name: str, beside: Path = Path()) -> Path:
    """A path first, then a packaged name."""
    if (path := beside / Path(name).expanduser()).is_file():
        return path
    names = packaged()
    if name in names:
        return names[name]
    raise UserError(
        f"No config file or packaged config is called {name!r}.{suggest(name, list(names))}"
        f" Packaged configs: {', '.join(names)}."
    )


def suggest(name: str, known: list[str]) -> str:
    nearest = get_close_matches(name, known, n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def read_settings(path: Path, depth: int = 0) -> dict[str, Any]:
    """The settings of a file, laid over those of the config that its `base` names."""
    require(depth < MAX_DEPTH, f"{path}: its `base` configs lead back to it.")
    require(path.stat().st_size <= MAX_BYTES, f"{path} is over 1 MB, too large for a config.")
    settings = parse_yaml(path.read_bytes(), str(path)) or {}
    require(isinstance(settings, dict), f"{path} must hold settings, as `name: value` lines.")
    base = settings.pop("base", None)
    if base is None:
        return settings
    return merge(read_settings(locate(str(base), path.parent), depth + 1), settings)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Safe YAML of bounded size: deep nesting and aliases are refused before they expand."""
    try:
        depth = 0
        for event in yaml.parse(text, yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            require(depth <= MAX_DEPTH, f"{source} is nested more than {MAX_DEPTH} deep.")
            require(
                not isinstance(event, yaml.AliasEvent),
                f"{source} uses a YAML alias; write the value out, or use `base`.",
            )
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        return root and loader.construct_document(_as_meant(root, source))
    except yaml.YAMLError as error:
        raise UserError(f"{source} is not valid YAML: {' '.join(str(error).split())}") from None


def _as_meant(node: yaml.Node, source: str, word: bool = False, sweep: bool = False) -> yaml.Node:
    """YAML keeps the last of two equal keys, and reads the words `no` and `yes` as booleans.

    No setting but a sweep lists booleans, and none has them as keys, so there they stay words.
    """
    if isinstance(node, yaml.MappingNode):
        seen = set()
        for key, value in node.value:
            name, line = str(_as_meant(key, source, True).value), key.start_mark.line + 1
            require(name not in seen, f"{source}, line {line}, repeats `{name}`; join the two.")
            seen.add(name)
            _as_meant(value, source, sweep=sweep or name == "sweep")
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            _as_meant(item, source, not sweep)
    elif word and node.tag.endswith(":bool"):
        node.tag = "tag:yaml.org,2002:str"
    return node


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Sections merge field by field; lists, values and sweeps are replaced."""
    merged = dict(base)
    for name, value in changes.items():
        both = isinstance(value, dict) and isinstance(base.get(name), dict) and name != "sweep"
        merged[name] = merge(base[name], value) if both else value
    return merged
