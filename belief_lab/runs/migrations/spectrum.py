"""The steps that bring a spectrum run's results up to date."""

from belief_lab.runs.migrations.claims import Stored


def _to_format_2(results: Stored) -> None:
    pass


def _to_format_3(results: Stored) -> None:
    pass


STEPS = {1: _to_format_2, 2: _to_format_3}
