"""Attention sinks: tokens whose stream is so long that no state can be read or set in it."""

from belief_lab.language.loaded import LoadedModel
from belief_lab.language.sites import Site
from belief_lab.language.wiring import trial_text

LONGER = 4
"""Ordinary tokens are up to about 1.5 times as long as the trial's, and sinks 4.5 to 100 times."""


def sink_norm(model: LoadedModel, site: Site) -> float:
    """The length above which a row is a sink. It does not depend on the text or the batch."""
    return LONGER * model.tried(_usual_norm, site)


def _usual_norm(model: LoadedModel, site: Site) -> float:
    [stream] = model.read(trial_text(model.vocabulary)[:, : model.context], [site])
    return float(stream[0, 1:].norm(dim=1).median())
