"""States and atlases that are made by hand, on any small model."""

import numpy as np

from belief_lab.language.sites import Site
from belief_lab.states.identity import Identity
from belief_lab.states.state import Corner, State
from belief_lab.studies.atlas.atlas import FORMAT_VERSION, Atlas, Header
from belief_lab.studies.atlas.results import Data, Overview, Searched

WORDS = [(" he", " the", "#"), (" she", " Mrs", "⟨“ ‘⟩"), (" we", " She", "↵")]


def state_along(model, site, read, name="s1", write=None, offset=None, **known):
    """Its corners are −1 on every axis, and then +1 on each in turn."""
    read = np.atleast_2d(read).astype(np.float32)
    write = read if write is None else write
    places = np.r_[-np.ones((1, len(read))), np.eye(len(read))].tolist()
    corners = [Corner(tuple(place), tokens=WORDS[n % 3]) for n, place in enumerate(places)]
    return State(
        id=name,
        site=str(site),
        read_directions=read,
        write_directions=np.linalg.solve(write @ read.T, write).astype(np.float32),
        offset=np.zeros(len(read), np.float32) if offset is None else offset.astype(np.float32),
        model=model,
        **({"corners": tuple(corners), "off": WORDS[0], "passed": True} | known),
    )


def random_state(model, site=Site(1), dimensions=1, seed=0, **known):  # noqa: B008
    """Of about unit variance. It is written along other directions than it is read."""
    rng = np.random.default_rng(seed)
    read, noise = rng.normal(size=(2, dimensions, model.width))
    [stream] = model.read(rng.integers(model.vocabulary, size=(8, 12)), [site])
    raw = stream[:, 1:].flatten(0, 1).numpy() @ read.T
    read, offset = read / raw.std(0)[:, None], raw.mean(0) / raw.std(0)
    write = read + 0.5 * noise / raw.std(0)[:, None]
    return state_along(model, site, read, f"s{seed + 1}", write, offset, **known)


def atlas_of(model, states, name=None, context=32):
    overview = Overview(
        model=name,
        sites=sorted({state.site for state in states}),
        data=Data(
            name="texts",
            tokens=0,
            test_tokens=0,
            groups=0,
            test_groups=0,
            context=context,
            notes=[],
        ),
        searched=Searched(proposed=len(states), tested=len(states), passed=len(states)),
        coverage=0.0,
        margins={},
        examples=[],
        earlier=None,
    )
    return Atlas(states, Header(FORMAT_VERSION, Identity.of(model, name), overview), model)
