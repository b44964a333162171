"""sae-lens's list of published SAEs. It is read as a file, because sae-lens imports slowly."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

import yaml

from belief_lab.errors import require
from belief_lab.language.sae_origin import SaeOrigin

OTHER_SITES = r"[-_](mlp|att|attn|hook-z|lxa|lxm|transcoders|clt)([-_]|$)"
MODELS = {"gemma-scope-9b-it-res": "gemma-2-9b-it"}
"""The list names the base model for this release."""


@dataclass(frozen=True)
class Entry:
    """What the list knows of one SAE, some of which its own files leave out."""

    release: str
    id: str
    repository: str
    path: str
    model: str
    overrides: dict[str, Any]
    scale: float | None
    """By which its inputs were multiplied in training."""
    neuronpedia: str | None

    @property
    def origin(self) -> SaeOrigin:
        """As far as its name tells."""
        hook = re.match(r"blocks\.\d+\.hook_resid_(pre|mid|post)", self.id)
        layer = re.search(r"layer_?(\d+)|^l(\d+)r", self.id)
        site = hook[0] if hook else layer and f"blocks.{layer[1] or layer[2]}.hook_resid_post"
        return SaeOrigin(site=site, model=self.model)


def named(release: str, sae_id: str) -> Entry | None:
    """None for a hub repository that is not a listed release."""
    if "/" in release:
        return next((e for e in _stored_in(release) if e.path == sae_id), None)
    require(
        release in _releases(),
        f"sae.release and sae.id name no SAE: sae-lens lists no release {release!r}."
        f"{_nearest(release, _releases())} A hub repository, owner/name, also works.",
    )
    require(
        not re.search(OTHER_SITES, release),
        f"The SAEs of {release} do not read the residual stream. Name a release that does.",
    )
    listed = {entry.id: entry for entry in entries(release)}
    require(
        sae_id in listed,
        f"sae.release and sae.id name no SAE: {release} has no id {sae_id!r}."
        + _nearest(sae_id, listed),
    )
    entry = listed[sae_id]
    twins = (e.neuronpedia for e in _stored_in(entry.repository) if e.path == entry.path)
    return replace(entry, neuronpedia=entry.neuronpedia or next(twins))


def downloaded_to(folder: Path) -> Entry | None:
    """The SAE in a folder that kept its repository's name, as `hf download` and git do."""
    names = {part.rpartition("--")[2].lower() for part in folder.parts}
    for repository in sorted({listed["repo_id"] for listed in _releases().values()}):
        if repository.rpartition("/")[2].lower() in names:
            for entry in _stored_in(repository):
                if folder.as_posix().endswith(f"/{entry.path}"):
                    return entry
    return None


def latent_page(neuronpedia: str | None, latent: int) -> str | None:
    """A latent's address on Neuronpedia, from the `neuronpedia` of a run's `sae` results."""
    return f"https://neuronpedia.org/{quote(neuronpedia)}/{int(latent)}" if neuronpedia else None


@cache
def entries(release: str) -> list[Entry]:
    listed = _releases()[release]
    model, overrides = MODELS.get(release, listed["model"]), listed.get("config_overrides") or {}
    return [
        Entry(
            release=release,
            id=sae["id"],
            repository=listed["repo_id"],
            path=str(sae["path"]),
            model=model,
            overrides=overrides,
            scale=sae.get("norm_scaling_factor"),
            neuronpedia=sae.get("neuronpedia"),
        )
        for sae in listed["saes"]
    ]


def _stored_in(repository: str) -> Iterator[Entry]:
    """One file may be listed under several releases. Those with a page come first."""
    releases = [name for name, listed in _releases().items() if listed["repo_id"] == repository]
    found = [entry for release in releases for entry in entries(release)]
    return iter(sorted(found, key=lambda entry: not entry.neuronpedia))


@cache
def _releases() -> dict[str, dict[str, Any]]:
    package = Path(str(getattr(find_spec("sae_lens"), "origin", None))).parent
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return yaml.load((package / "pretrained_saes.yaml").read_bytes(), loader)


def _nearest(name: str, known: Iterable[str]) -> str:
    return f" The nearest are {', '.join(get_close_matches(name, list(known), cutoff=0))}."
