"""Put a run's outputs in its folder. Earlier ones go to `history/`; no other file is replaced."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from belief_lab.errors import require
from belief_lab.runs import console
from belief_lab.runs.files import as_json, checksum
from belief_lab.runs.migrations import migrated_config
from belief_lab.runs.store import digest, read_json, write_text

OWN = ".belief_lab"
"""A hidden folder, which marks a run folder or a cache."""
RESULTS, CONFIG, HISTORY, COMPARISON = "results.json", "config.yaml", "history", "comparison.html"


@dataclass(frozen=True)
class Published:
    """The outputs that were last put in a folder."""

    checksums: dict[str, str | None] = field(default_factory=dict)
    findings: str = ""
    """A hash that is equal for two runs that found the same with the same settings."""
    config: str | None = None
    """The config.yaml that made them."""


def written_in(folder: Path, main: str = RESULTS) -> Published:
    """Those of a run or, if the `main` file is the comparison, of a sweep."""
    try:
        return as_json(Published).at(folder / OWN, f"{Path(main).stem}.outputs").read()
    except (OSError, ValueError):
        return _in_format_1(folder, main)


def _in_format_1(folder: Path, main: str) -> Published:
    """There only the main file tells what is ours, and a later time what has been edited since."""
    try:
        if main == COMPARISON:
            ours = "· belief_lab</title>" in (folder / main).read_text("utf-8")
            return Published(dict.fromkeys([main, "comparison.csv"] if ours else []))
        results, config = read_json(folder / main), folder / CONFIG
        names = [n for n in results["files"] if ".." not in n and not Path(n).is_absolute()]
        edited = not config.exists() or config.stat().st_mtime > (folder / main).stat().st_mtime + 2
        made = None if edited else config.read_text("utf-8")
        return Published(dict.fromkeys([*names, main]), results["pipeline"], made)
    except (OSError, ValueError, KeyError, TypeError):
        return Published()


def is_output(file: Path, root: Path) -> bool:
    """Whether a run wrote this file, which lies below a user's folder `root`."""
    first, *_ = parts = file.relative_to(root).parts
    if (root / OWN).is_dir() and (
        first in (HISTORY, "stages", "tensorboard") or "/".join(parts) in written_in(root).checksums
    ):
        return True
    return any((root.joinpath(*parts[:depth]) / OWN).is_dir() for depth in range(1, len(parts)))


def check_free(folder: Path, patterns: Iterable[str], main: str = RESULTS) -> None:
    ours = written_in(folder, main).checksums
    found = [file.relative_to(folder).as_posix() for name in patterns for file in folder.glob(name)]
    foreign = [name for name in found if name not in ours]
    require(
        not foreign,
        f"{folder} holds {', '.join(foreign[:5])}, which belief_lab did not write and this run"
        " would replace. Choose another --output_dir.",
    )


def publish(outbox: Path, folder: Path, findings: str, main: str = RESULTS) -> None:
    """Move the outbox's files into the folder, the main one last."""
    names = sorted(listed(outbox), key=lambda name: name == main)
    check_free(folder, names, main)
    earlier = written_in(folder, main)
    present = [name for name in earlier.checksums if (folder / name).is_file()]
    edited = any(checksum(folder / name) != earlier.checksums[name] for name in present)
    if present and (edited or earlier.findings != findings):
        _archive(folder, present, earlier.config)
    config = (outbox / CONFIG).read_text("utf-8") if CONFIG in names else None
    written = Published({name: checksum(outbox / name) for name in names}, findings, config)
    as_json(Published).at(folder / OWN, f"{Path(main).stem}.outputs").write(written)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (outbox / name).replace(folder / name)
    shutil.rmtree(outbox)


def _archive(folder: Path, names: list[str], config: str | None) -> None:
    archive = folder / HISTORY / digest(*(folder / name for name in names))[:12]
    for name in names:
        edited = name == CONFIG and (folder / name).read_bytes() != (config or "").encode()
        (archive / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(folder / name, archive / ("config.edited.yaml" if edited else name))
    if config:
        write_text(archive / CONFIG, config)
    for name in names:
        (folder / name).unlink()
    console.say(f"Earlier results moved to {archive}")


def empty_outbox(folder: Path) -> Path:
    shutil.rmtree(folder / OWN / "outbox", ignore_errors=True)
    (folder / OWN / "outbox").mkdir(parents=True)
    return folder / OWN / "outbox"


def listed(folder: Path) -> list[str]:
    return sorted(f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file())


def relocated(file: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """A run's own config writes where that run now is, unless its output_dir has been edited."""
    if file.name == CONFIG and (file.parent / RESULTS).is_file():
        settings = migrated_config(settings)
    here, was, cache = file.parent, settings.get("output_dir"), settings.get("cache_dir")
    made = written_in(here).config if file.name == CONFIG else None
    if not made or yaml.safe_load(made)["output_dir"] != was or here.parent.name == HISTORY:
        return settings
    if here.resolve() == (was := Path(was or ".")).expanduser().resolve():
        return settings
    for old, new in ((was, here), (was.parent, here.resolve().parent)):  # its own, or its sweep's
        if cache and Path(cache) == old / "stages" and (new / "stages").is_dir():
            cache = str(new / "stages")
    return settings | {"output_dir": str(here), "cache_dir": cache}
