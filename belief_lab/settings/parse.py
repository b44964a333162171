"""Turn a file's settings and their overrides into a checked config."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields, is_dataclass
from functools import partial
from typing import Any, TypeVar, get_origin, get_type_hints

import yaml
from jsonargparse import ArgumentError, ArgumentParser, set_parsing_settings
from pydantic import TypeAdapter

from belief_lab.errors import UserError, require
from belief_lab.settings.common import Config, explained
from belief_lab.settings.corpus import check_name
from belief_lab.settings.files import parse_yaml, suggest

C = TypeVar("C", bound=Config)
FLAGS = ("config", "dry_run", "prepare", "print_config", "help")
PLACES = ("path", "name", "model", "encoder", "writer", "run", "output_dir", "cache_dir")
"""The last words of the settings that name a file, a folder or a hub repository."""


def settings_parser(kind: type[Config], described: bool = False) -> ArgumentParser:
    """Reading each setting's description from the source is slow, so only the help does that."""
    set_parsing_settings(docstring_parse_attribute_docstrings=described)
    parser = ArgumentParser(exit_on_error=False, add_help=False, usage="", allow_abbrev=False)
    parser.add_class_arguments(kind)
    return parser


def as_arguments(overrides: Mapping[str, Any]) -> list[str]:
    """Dotted settings, as the command line would give them."""
    arguments = []
    for name, value in overrides.items():
        plain = json.loads(json.dumps(value, default=partial(_plain, name)))
        arguments.append(f"--{name}={plain if isinstance(plain, str) else json.dumps(plain)}")
    return arguments


def _plain(name: str, value: Any) -> Any:
    """NumPy's, pandas' and torch's values have `tolist`."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    has_a_text_form = type(value).__str__ is not object.__str__  # as a path has
    require(
        has_a_text_form,
        f"{name} was given an object of type {type(value).__name__}. A run stores its settings,"
        " so save a model or data to disk and give the path.",
    )
    return str(value)


def override(config: Config, overrides: Mapping[str, Any]) -> Config:
    return build_config(type(config), as_dict(config), as_arguments(overrides))


def as_dict(config: Config) -> dict[str, Any]:
    return json.loads(json.dumps(asdict(config)))


def as_yaml(config: Config) -> str:
    return yaml.safe_dump(as_dict(config), sort_keys=False, allow_unicode=True)


def build_config(kind: type[C], settings: dict[str, Any], arguments: Sequence[str]) -> C:
    known = _hints(kind)
    options = _options(arguments, known)
    settings = _checked(settings, known, replaced=set(dict(options)))
    try:
        parser = settings_parser(kind)
        given = [f"--{name}={value}" for name, value in options]
        parsed = parser.parse_args(given, namespace=parser.parse_object(settings))
    except ArgumentError as error:
        raise UserError(_shorten(str(error))) from None
    with explained():
        config = TypeAdapter(kind).validate_python(parsed.as_dict())
    for name, value in parsed.items():
        if isinstance(value, str) and name.rpartition(".")[2] in PLACES:
            check_name(name, value, "a file, a folder or a hub repository")
    return config


def _hints(kind: type, prefix: str = "") -> dict[str, Any]:
    """The type of every dotted name."""
    found, hints = {}, get_type_hints(kind)
    for field in fields(kind):
        found[prefix + field.name] = hint = hints[field.name]
        if is_dataclass(hint):
            found |= _hints(hints[field.name], f"{prefix}{field.name}.")
    return found


def _options(arguments: Sequence[str], known: dict[str, Any]) -> list[tuple[str, str]]:
    """Names and values. Of two lists for one name only the later is kept, or they would merge."""
    options: list[tuple[str, str]] = []
    for argument in (words := iter(arguments)):
        require(argument.startswith("--"), f"{argument!r:.80} follows no option like --seed.")
        name, joined, value = argument[2:].partition("=")
        _check_known(name.rstrip("+"), known, "--")
        value = value if joined else next(words, "--")
        require(joined or not value.startswith("--"), f"--{name} needs a value.")
        if value.lstrip()[:1] in ("[", "{") and len(value) > 40:
            parse_yaml(value, "An option's value")
        if get_origin(known.get(name)) is list:
            options = [option for option in options if option[0].rstrip("+") != name]
        options.append((name, _whole(value, known.get(name))))
    return options


def _checked(
    settings: dict[str, Any], known: dict[str, Any], replaced: set[str], prefix: str = ""
) -> dict[str, Any]:
    """Less the lists that options replace: the parser would merge the two, item by item."""
    kept = {}
    for name, value in settings.items():
        _check_known(dotted := f"{prefix}{name}", known, "")
        if is_dataclass(known.get(dotted)) and isinstance(value, dict):
            kept[name] = _checked(value, known, replaced, f"{dotted}.")
        elif not (dotted in replaced and isinstance(value, list)):
            kept[name] = _whole(value, known.get(dotted))
    return kept


def _whole(value: Any, hint: Any) -> Any:
    """A count may be written 1e6."""
    if hint in (int, int | None) and isinstance(value, str | float):
        with suppress(ValueError):
            if not str(value).isdecimal() and float(value).is_integer():
                return int(float(value))
    return value


def _check_known(name: str, known: dict[str, Any], dashes: str) -> None:
    if name in known or any(name.startswith(f"{k}.") for k in known if not is_dataclass(known[k])):
        return
    require(
        name not in FLAGS,
        f"{name} is not a setting but a flag of the command: python -m belief_lab.fit --{name}.",
    )
    same_field = [k for k in known if k.rpartition(".")[2] == name]
    flags = FLAGS if dashes else ()
    hint = (
        f" Did you mean {dashes}{same_field[0]}?"
        if same_field
        else suggest(dashes + name, [dashes + k for k in (*known, *flags)])
    )
    raise UserError(f"There is no setting {dashes}{name}.{hint}")


def _shorten(message: str) -> str:
    text = " ".join(message.replace("Parser key", "Setting").split())
    return text if len(text) < 400 else text[:400] + " …"
