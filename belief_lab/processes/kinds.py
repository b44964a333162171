"""From components as a config gives them, such as {kind: mess3, x: 0.05, a: 0.85}, to a process."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from inspect import signature
from typing import Any

from pydantic import ValidationError, validate_call

from belief_lab.errors import UserError, require
from belief_lab.processes import hmm
from belief_lab.processes.filtering import Hmm, from_matrices, generalised, mix
from belief_lab.processes.product import Process

MAX_VOCABULARY = 8192
Component = Mapping[str, Any]


def mixture(components: list[dict[str, Any]], weights: list[float] | None = None) -> Hmm:
    return mix([build_component(each) for each in components], weights)


KINDS: dict[str, Callable[..., Hmm]] = {
    "mess3": hmm.mess3,
    "bloch": hmm.bloch_walk,
    "markov": hmm.markov_chain,
    "wing": hmm.wing,
    "strata": hmm.strata,
    "arch": hmm.arch,
    "rrxor": hmm.rrxor,
    "zero_one_random": hmm.zero_one_random,
    "even": hmm.even,
    "golden_mean": hmm.golden_mean,
    "sns": hmm.simple_nonunifilar_source,
    "coin": hmm.coin,
    "mixture": mixture,
    "hmm": from_matrices,
    "ghmm": generalised,
}
"""What a config can name. A function's signature gives the kind's parameters and their types."""
_VALIDATED = {kind: validate_call(build) for kind, build in KINDS.items()}


def parameters_of(component: Component) -> tuple[str, dict[str, Any]]:
    """Its kind, and its parameters with their defaults. Format 1 stored other kinds' as nulls."""
    require(isinstance(component, Mapping), "A component is a mapping, like {kind: wing}.")
    given = {name: value for name, value in component.items() if value is not None}
    kind = given.pop("kind", None)
    require(str(kind) in KINDS, f"A component's kind is {kind!r}; name one of {', '.join(KINDS)}.")
    try:
        bound = signature(KINDS[kind]).bind(**given)
    except TypeError:
        takes, got = " and ".join(signature(KINDS[kind]).parameters), ", ".join(given) or "nothing"
        raise UserError(f"A {kind} component takes {takes}; it was given {got}.") from None
    bound.apply_defaults()
    return kind, bound.arguments


def build_component(component: Component) -> Hmm:
    kind, parameters = parameters_of(component)
    try:
        return _VALIDATED[kind](**parameters)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"A {kind} component's {first['loc'][0]}: {first['msg']}.") from None


def names_of(components: Sequence[Component]) -> list[str]:
    """By kind and order: mess3_0, mess3_1, bloch_0."""
    seen: Counter[str] = Counter()
    names = []
    for kind, _ in map(parameters_of, components):
        names.append(f"{kind}_{seen[kind]}")
        seen[kind] += 1
    return names


def build_process(components: Sequence[Component]) -> Process:
    process = Process(
        dict(zip(names_of(components), map(build_component, components), strict=True))
    )
    require(
        process.vocabulary <= MAX_VOCABULARY,
        f"process.components multiply to {process.vocabulary:,} tokens; the limit is"
        f" {MAX_VOCABULARY:,}.",
    )
    return process
