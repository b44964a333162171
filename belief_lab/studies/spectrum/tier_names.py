"""The tiers that a file names, in their order from low to high."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import yaml

from belief_lab.datamodules.numbers import as_number, is_number
from belief_lab.datamodules.tables import label_key
from belief_lab.errors import UserError, require
from belief_lab.stats.groups import number_keys
from belief_lab.studies.spectrum.maths.holdouts import MAX_TIERS

NUMBERED = re.compile(r"(\D*?)((?:(?<![^\W_])[-−+])?\d+(?:\.\d+)?)(\D*)")
"""A dash after a letter, as in `level-2`, is a hyphen; elsewhere it is a minus."""
Key = str | float


@dataclass(frozen=True)
class OrderedTiers:
    ranks: np.ndarray
    """(rows,), from 0."""
    names: list[str]
    """As they are most often spelt."""
    note: str


def listed_tiers(setting: str | Sequence | None) -> list[str]:
    """The names in `data.tier_order`."""
    if isinstance(setting, str):
        try:  # BaseLoader keeps `no` and `1` as they are written
            setting = yaml.load(f"[{setting.strip().strip('[]')}]", yaml.BaseLoader)
        except yaml.YAMLError:
            setting = str(setting).split(",")
    return [str(name).strip() for name in setting or ()]


def order_tiers(
    cells: list[str], rows: list[int], score: np.ndarray | None, listed: list[str]
) -> OrderedTiers:
    """By the user's list, else by their numbers, else by mean score; never by the alphabet."""
    keys = [_key(cell) for cell in cells]
    names: dict[Key, str] = {}
    for cell, _ in Counter(cells).most_common():
        names.setdefault(_key(cell), cell)
    require(
        len(names) <= MAX_TIERS,
        f"It has {len(names):,} tiers; the limit is {MAX_TIERS}. Check --data.tier_column, or set"
        " it to none to bin the scores.",
    )
    if listed:
        order, how = list(dict.fromkeys(map(_key, listed))), "as given"
        for key, row in zip(keys, rows, strict=True):
            require(key in order, f"Row {row} has the tier {names[key]!r}; add it to tier_order.")
        unused = [str(key) for key in order if key not in names]
        require(not unused, f"No row has the tier {', '.join(unused)}; drop it from tier_order.")
    elif all(isinstance(key, float) for key in names):
        order, how = sorted(names), "by their numbers"
    elif score is None and (numbered := _by_number_within(list(names))):
        order, how = numbered, "by the numbers in their names"
    else:
        order, how = _by_mean_score(keys, score, ", ".join(names.values())), "by their mean score"
    return OrderedTiers(
        ranks=np.array([order.index(key) for key in keys]),
        names=[names[key] for key in order],
        note=f"Tiers are ordered {how}.",
    )


def _key(name: str) -> Key:
    return as_number(name) if is_number(name) else label_key(name)


def _by_mean_score(keys: list[Key], score: np.ndarray | None, names: str) -> list[Key]:
    unknown = f"The order of the tiers ({names}) is not known"
    fix = "List them from low to high, like --data.tier_order low,mid,high."
    if score is None:
        raise UserError(f"{unknown}, as there are no scores. {fix}")
    index = number_keys(keys)
    means = np.bincount(index, score) / np.bincount(index)
    require(len(set(means)) == len(means), f"{unknown}: two have the same mean score. {fix}")
    seen = list(dict.fromkeys(keys))
    return [seen[n] for n in np.argsort(means)]


def _by_number_within(keys: list[Key]) -> list[Key] | None:
    """Names that differ in one number alone, like `__label__1` or `2 stars`, in its order."""
    found = [NUMBERED.fullmatch(str(key)) for key in keys]
    parts = [(match[1], as_number(match[2]), match[3]) for match in found if match]
    frames = {(before, after.removesuffix("s")) for before, _, after in parts}
    numbers = [number for _, number, _ in parts]
    if len(frames) != 1 or len(set(numbers)) != len(keys):
        return None
    return [keys[n] for n in np.argsort(numbers)]
