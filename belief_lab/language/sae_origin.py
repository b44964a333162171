"""What an SAE says it was made for, and whether that is the run's model and site."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from belief_lab.errors import require
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Source

ALIASES = {"gpt2-small": "gpt2", "mistral-7b": "mistral-7b-v0.1"}


@dataclass(frozen=True)
class SaeOrigin:
    """None where the SAE does not say."""

    width: int | None = None
    latents: int | None = None
    site: str | None = None
    model: str | None = None
    model_fingerprint: str | None = None

    @classmethod
    def of(cls, config: dict[str, Any]) -> Self:
        stated = flat(config)
        return cls(
            int(stated["d_in"]),
            int(stated["d_sae"]),
            stated.get("hook_name") or stated.get("hook_point"),
            stated.get("model_name"),
            stated.get("model_fingerprint"),
        )

    @property
    def depth(self) -> float | None:
        """Of a residual hook, under any of the names that SAEs give it."""
        hook = self.site or ""
        if found := re.fullmatch(r"blocks\.(\d+)\.hook_(?:resid_(pre|mid|post)|(in|out))", hook):
            return Site(int(found[1]), found[2] or {"in": "pre", "out": "post"}[found[3]]).depth
        if found := re.fullmatch(r"(?:\w+\.)*(?:layers|h)\.(\d+)(?:\.output)?", hook):
            return Site(int(found[1])).depth
        if hook == "hook_embed" and _short_name(self.model or "").startswith("gemma"):
            return 0  # Gemma adds no position vector to it
        return None

    def check(self, source: Source, site: Site, width: int, copy_of: str | None = None) -> None:
        require(
            self.site is None or self.depth is not None,
            f"The SAE was made for {self.site}, which is not the residual stream. Name another.",
        )
        require(
            self.width in (None, width),
            f"The SAE reads vectors of width {self.width}, and the model's have {width}."
            " Name an SAE made for this model.",
        )
        require(
            self.site is None or self.depth == site.depth,
            f"The SAE was made for {self.site}, and model.site is {site}. Make them agree.",
        )
        hint = " If this is a copy of it, set model.copy_of to its name."
        require(
            self._is_for(source, copy_of),
            f"The SAE was made for the model {self.model}, not {source.location}."
            + (hint if Path(source.location).is_dir() else " Name an SAE made for this model."),
        )

    def _is_for(self, source: Source, copy_of: str | None) -> bool:
        if self.model is None or self.model_fingerprint == source.fingerprint:
            return True
        if self.model_fingerprint and Path(self.model).is_absolute() and not copy_of:
            return False  # trained here on a folder, whose content was different
        return _short_name(self.model) == _short_name(copy_of or source.location)


def flat(config: dict[str, Any]) -> dict[str, Any]:
    """A sae-lens config with its metadata at the top level, where it stood before version 6."""
    return config | (config.get("metadata") or {})


def _short_name(model: str) -> str:
    name = model.rstrip("/").rpartition("/")[2].lower().removeprefix("meta-")
    return ALIASES.get(name, name)
