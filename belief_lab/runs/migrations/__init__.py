"""Bring the results of an earlier release to today's format. The stored files stay as they are.

| Format | Stored by |
| --- | --- |
| 1 | The first release, whose `belief_like` tested only a candidate's shape |
| 2 | The release that added the test of updating and the tracking study. Its files say 1. |
| 3 | Today's code, in which every claim is a `Claim` |

Each study has a module here, whose `STEPS` take its results from one format to the next, in place.
A step works on plain data and imports no study, so that it goes on meaning what it meant.
"""

from typing import Any

from belief_lab.runs.migrations import geometry, spectrum, tracking

FORMAT_VERSION = 3
STEPS = {"geometry": geometry.STEPS, "spectrum": spectrum.STEPS, "tracking": tracking.STEPS}
REMOVED_SETTINGS = {"geometry": [("slow", "layer_tokens")]}
"""By study, each as its section and name."""


def migrated(results: dict[str, Any]) -> dict[str, Any]:
    """Results of an earlier format also gain `migrated_from`, the number of that format."""
    stored = _format_of(results)
    if stored == FORMAT_VERSION:
        return results
    for version in range(stored, FORMAT_VERSION):
        STEPS[results["pipeline"]][version](results)
    return results | {"format_version": FORMAT_VERSION, "migrated_from": stored}


def migrated_config(settings: dict[str, Any]) -> dict[str, Any]:
    """A run's own config names every setting of its release, so those that are gone are dropped."""
    kept = dict(settings)
    for section, name in REMOVED_SETTINGS.get(str(settings.get("pipeline")), []):
        if isinstance(kept.get(section), dict):
            kept[section] = {key: value for key, value in kept[section].items() if key != name}
    return kept


def _format_of(results: dict[str, Any]) -> int:
    is_second_release = "device" in results
    return 2 if results["format_version"] == 1 and is_second_release else results["format_version"]
