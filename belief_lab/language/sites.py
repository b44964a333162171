"""A place in the residual stream."""

import re
from dataclasses import dataclass
from typing import Self

from belief_lab.errors import UserError, require


@dataclass(frozen=True)
class Site:
    block: int
    place: str = "post"
    """Before the block (pre), between its attention and its MLP (mid), or after it (post)."""

    @classmethod
    def parse(cls, name: str, setting: str = "The site") -> Self:
        if found := re.fullmatch(r"blocks\.(\d+)\.hook_resid_(pre|mid|post)", name):
            return cls(int(found[1]), found[2])
        raise UserError(
            f"{setting} is {name!r}; name a residual hook, like blocks.6.hook_resid_post."
        )

    def __str__(self) -> str:
        return f"blocks.{self.block}.hook_resid_{self.place}"

    @property
    def depth(self) -> float:
        """The blocks before it. Two sites of one depth are one place."""
        return self.block + {"pre": 0, "mid": 0.5, "post": 1}[self.place]

    def check(self, layers: int | None, setting: str = "model.site") -> None:
        require(
            layers is None or self.block < layers,
            f"{setting} is {self}, and the model has {layers} blocks, counted from 0.",
        )
