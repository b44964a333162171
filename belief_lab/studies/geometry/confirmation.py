"""An earlier run's candidates, frozen, for testing on other data."""

import shutil
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from belief_lab.datamodules.rows import Tokens
from belief_lab.errors import require
from belief_lab.runs.files import adapter, checksum
from belief_lab.runs.folder import read_results
from belief_lab.runs.outputs import CONFIG, relocated, written_in
from belief_lab.runs.stages import Job, R, Source, damaged_files, stage
from belief_lab.settings.files import parse_yaml
from belief_lab.settings.parse import build_config
from belief_lab.studies.geometry.results import Proposal, Ranked
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.simplices import Fits

MOST_SHARED = 0.05


@dataclass(frozen=True)
class Earlier:
    folder: Path
    cache: Path
    results: dict[str, Any]
    candidates: list[Ranked]
    """The candidates to confirm."""

    @classmethod
    def open(cls, config: GeometryConfig) -> Self:
        """Refuse a config that differs from the earlier one in what must stay frozen."""
        folder = Path(config.confirm.run or "").expanduser().resolve()
        results = read_results(folder)
        require(
            results["pipeline"] == "geometry"
            and "arrays" != results["subject"]["kind"] == config.subject,
            f"confirm.run must be a run on the same model; start from {folder}/config.yaml.",
        )
        before = config_of(folder)
        require(not before.confirm.run, "confirm.run is itself a confirmation; name the first run.")
        require(
            folder != config.folder.resolve(),
            "A confirmation needs a folder of its own; set --output_dir.",
        )
        require(
            (before.model.site, before.process.kinds) == (config.model.site, config.process.kinds),
            f"The site and process must be the earlier run's; start from {folder}/config.yaml.",
        )
        require(
            config.subject == "language" or config.seed != before.seed,
            "The same seed would draw the same sequences; confirm with another --seed.",
        )
        known = {entry["id"]: entry for entry in results["candidates"]}
        found = [name for name, e in known.items() if e["belief_like"] and not e["is_null"]]
        ids = list(dict.fromkeys(config.confirm.candidates)) or found
        require(
            ids and set(ids) <= set(known),
            f"Set confirm.candidates to some of that run's ids: {', '.join(known)}.",
        )
        cache = Path(before.cache_dir or folder / "stages").expanduser().resolve()
        return cls(folder, cache, results, [_ranked(known[name]) for name in ids])

    def stored(self, label: str, handle: type[R]) -> R:
        path = self.cache / self.results["stages"][label]["path"]
        require(
            not damaged_files(path),
            f"The earlier run's {label} in {path} is missing or damaged; run its command again.",
        )
        return handle.open(path)

    def files(self) -> dict[str, Source]:
        ids = [each.proposal.id for each in self.candidates]
        paths = {name: self.folder / "candidates" / f"{name}.safetensors" for name in ids}
        written = written_in(self.folder).checksums
        for path in paths.values():
            known = written.get(f"candidates/{path.name}")  # format 1 has no checksums
            intact = path.is_file() and known in (None, checksum(path))
            require(intact, f"{path} is missing or damaged; run the earlier command again.")
        return {name: Source.of(path) for name, path in paths.items()}

    def check_new_text(self, source: Source, tokens: Tokens) -> None:
        require(
            source.fingerprint == self.results["subject"]["fingerprint"],
            f"model.name is not the model, or not the revision, that {self.folder} studied.",
        )
        new = _chunk_hashes(tokens)
        shared = len(new & _chunk_hashes(self.stored("tokens", Tokens))) / len(new)
        require(
            shared <= MOST_SHARED,
            f"{shared:.0%} of this text was in the earlier run; confirm on another corpus.",
        )


def config_of(folder: Path) -> GeometryConfig:
    """The config that made a run's results, whatever has been done to its file since."""
    file = folder / CONFIG
    made = parse_yaml(written_in(folder).config or file.read_bytes(), str(file))
    return build_config(GeometryConfig, relocated(file, made), [])


def _ranked(entry: dict[str, Any]) -> Ranked:
    proposal = adapter(Proposal).validate_python(entry)
    return Ranked(proposal, entry["n_vertices"], None, entry["rank"], entry["passed_filter"])


@stage("frozen", seeded=False)
def copy_candidates(job: Job, out: Fits, *, files: dict[str, Source]) -> None:
    for name, file in files.items():
        shutil.copyfile(file.location, out.file(name).path)


def _chunk_hashes(tokens: Tokens) -> set[bytes]:
    shards = (tokens.chunks(shard).read() for shard in tokens.shards)
    rows = (row for chunks in shards for row in zip(chunks.tokens, chunks.length, strict=True))
    return {sha256(ids[:length].tobytes()).digest() for ids, length in rows}
