"""The steps that bring a tracking run's results up to date."""

from belief_lab.runs.migrations.claims import Stored


def _to_format_3(results: Stored) -> None:
    pass


STEPS = {2: _to_format_3}
