"""Turn a recipe and its overrides into a checked config."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, is_dataclass, replace
from pathlib import Path
from typing import Any, get_type_hints

import yaml
from jsonargparse import ArgumentError, ArgumentParser, set_parsing_settings
from pydantic import TypeAdapter, ValidationError

from belief_lab.errors import UserError, require
from belief_lab.settings.common import Config
from belief_lab.settings.recipes import locate, parse_yaml, read_recipe, suggest

set_parsing_settings(docstring_parse_attribute_docstrings=True)


def schema(pipeline: object) -> type[Config]:
    if pipeline == "spectrum":
        from belief_lab.settings.spectrum import SpectrumConfig

        return SpectrumConfig
    require(pipeline == "geometry", f"pipeline is {pipeline!r}; set it to geometry or spectrum.")
    from belief_lab.settings.geometry import GeometryConfig

    return GeometryConfig


def settings_parser(kind: type[Config]) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False, add_help=False, usage="", allow_abbrev=False)
    parser.add_class_arguments(kind)
    return parser


def load_config(name: str | Path, arguments: Sequence[str] = ()) -> Config:
    """The config that a path or packaged name gives, under `--a.b VALUE` arguments."""
    path = locate(str(name))
    recipe = read_recipe(path)
    config = _build(schema(recipe.get("pipeline", "geometry")), recipe, arguments)
    require(
        config.pipeline == recipe.get("pipeline", "geometry"),
        "pipeline comes from the config file; name a config of the other pipeline.",
    )
    return replace(config, output_dir=config.output_dir or str(Path("checkpoints", path.stem)))


def as_arguments(overrides: Mapping[str, Any]) -> list[str]:
    """Dotted settings, as the command line would give them."""
    return [
        f"--{name}={value if isinstance(value, str | Path) else json.dumps(value, default=str)}"
        for name, value in overrides.items()
    ]


def override(config: Config, overrides: Mapping[str, Any]) -> Config:
    return _build(type(config), as_dict(config), as_arguments(overrides))


def as_dict(config: Config) -> dict[str, Any]:
    return json.loads(json.dumps(asdict(config)))


def as_yaml(config: Config) -> str:
    return yaml.safe_dump(as_dict(config), sort_keys=False, allow_unicode=True)


def _build(kind: type[Config], recipe: dict[str, Any], arguments: Sequence[str]) -> Config:
    known = _names(kind)
    _check_names(recipe, known)
    for argument in arguments:
        option, _, value = argument.partition("=")
        if option.startswith("--"):
            _check_name(option[2:].rstrip("+"), known, "--")
        if (text := value or argument).lstrip()[:1] in ("[", "{") and len(text) > 40:
            parse_yaml(text, "An option's value")
    try:
        parser = settings_parser(kind)
        parsed = parser.parse_args(list(arguments), namespace=parser.parse_object(recipe))
        return TypeAdapter(kind).validate_python(parsed.as_dict())
    except ArgumentError as error:
        raise UserError(_shorten(str(error))) from None
    except ValidationError as error:
        first = error.errors()[0]
        if isinstance(cause := first.get("ctx", {}).get("error"), UserError):
            raise cause from None
        raise UserError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def _names(kind: type, prefix: str = "") -> dict[str, bool]:
    """Every dotted name, and whether it is a section."""
    names = {}
    hints = get_type_hints(kind)
    for field in fields(kind):
        names[prefix + field.name] = is_dataclass(hints[field.name])
        if names[prefix + field.name]:
            names |= _names(hints[field.name], f"{prefix}{field.name}.")
    return names


def _check_names(recipe: dict[str, Any], known: dict[str, bool], prefix: str = "") -> None:
    for name, value in recipe.items():
        _check_name(f"{prefix}{name}", known, "")
        if known.get(f"{prefix}{name}") and isinstance(value, dict):
            _check_names(value, known, f"{prefix}{name}.")


def _check_name(name: str, known: dict[str, bool], dashes: str) -> None:
    if name in known or any(name.startswith(f"{k}.") for k in known if not known[k]):
        return
    same_field = [k for k in known if k.rpartition(".")[2] == name]
    flags = ["config", "dry_run", "print_config", "help"] if dashes else []
    hint = (
        f" Did you mean {dashes}{same_field[0]}?"
        if same_field
        else suggest(dashes + name, [dashes + k for k in (*known, *flags)])
    )
    raise UserError(f"There is no setting {dashes}{name}.{hint}")


def _shorten(message: str) -> str:
    text = " ".join(message.replace("Parser key", "Setting").split())
    return text if len(text) < 400 else text[:400] + " …"
