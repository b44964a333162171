"""Turn a file's settings and their overrides into a checked config."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import yaml
from jsonargparse import ArgumentError, ArgumentParser, set_parsing_settings
from pydantic import TypeAdapter

from belief_lab.errors import UserError
from belief_lab.settings.common import Config, explained
from belief_lab.settings.files import parse_yaml, suggest

C = TypeVar("C", bound=Config)
set_parsing_settings(docstring_parse_attribute_docstrings=True)


def settings_parser(kind: type[Config]) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False, add_help=False, usage="", allow_abbrev=False)
    parser.add_class_arguments(kind)
    return parser


def as_arguments(overrides: Mapping[str, Any]) -> list[str]:
    """Dotted settings, as the command line would give them."""
    return [
        f"--{name}={value if isinstance(value, str | Path) else json.dumps(value, default=str)}"
        for name, value in overrides.items()
    ]


def override(config: Config, overrides: Mapping[str, Any]) -> Config:
    return build_config(type(config), as_dict(config), as_arguments(overrides))


def as_dict(config: Config) -> dict[str, Any]:
    return json.loads(json.dumps(asdict(config)))


def as_yaml(config: Config) -> str:
    return yaml.safe_dump(as_dict(config), sort_keys=False, allow_unicode=True)


def build_config(kind: type[C], settings: dict[str, Any], arguments: Sequence[str]) -> C:
    known = _names(kind)
    _check_names(settings, known)
    for argument in arguments:
        option, _, value = argument.partition("=")
        if option.startswith("--"):
            _check_name(option[2:].rstrip("+"), known, "--")
        if (text := value or argument).lstrip()[:1] in ("[", "{") and len(text) > 40:
            parse_yaml(text, "An option's value")
    try:
        parser = settings_parser(kind)
        parsed = parser.parse_args(list(arguments), namespace=parser.parse_object(settings))
    except ArgumentError as error:
        raise UserError(_shorten(str(error))) from None
    with explained():
        return TypeAdapter(kind).validate_python(parsed.as_dict())


def _names(kind: type, prefix: str = "") -> dict[str, bool]:
    """Every dotted name, and whether it is a section."""
    names = {}
    hints = get_type_hints(kind)
    for field in fields(kind):
        names[prefix + field.name] = is_dataclass(hints[field.name])
        if names[prefix + field.name]:
            names |= _names(hints[field.name], f"{prefix}{field.name}.")
    return names


def _check_names(settings: dict[str, Any], known: dict[str, bool], prefix: str = "") -> None:
    for name, value in settings.items():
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
