"""An earlier run's candidates, frozen, for testing on other data."""

import shutil
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any, Self

from belief_lab.datamodules.rows import count_shards, shard_file
from belief_lab.errors import require
from belief_lab.runs.folder import read_results
from belief_lab.runs.stages import MANIFEST, Job, Source, Stage, stage
from belief_lab.runs.store import digest, read_arrays
from belief_lab.settings.geometry import GeometryConfig
from belief_lab.settings.parse import load_config

MOST_SHARED = 0.05
KEPT = ("id", "method", "is_null", "n_features", "n_vertices", "passed_filter", "rank")


@dataclass(frozen=True)
class Earlier:
    folder: Path
    cache: Path
    results: dict[str, Any]
    entries: list[dict[str, Any]]
    """The candidates to confirm."""

    @classmethod
    def open(cls, config: GeometryConfig) -> Self:
        """Refuse a config that differs from the earlier one in what must stay frozen."""
        folder = Path(config.confirm.run or "").expanduser().resolve()
        results = read_results(folder)
        before = load_config(folder / "config.yaml")
        require(
            isinstance(before, GeometryConfig) and "arrays" != before.subject == config.subject,
            f"confirm.run must be a run on the same model; start from {folder}/config.yaml.",
        )
        assert isinstance(before, GeometryConfig)
        require(not before.confirm.run, "confirm.run is itself a confirmation; name the first run.")
        require(
            folder != Path(config.output_dir or ".").expanduser().resolve(),
            "A confirmation needs a folder of its own; set --output_dir.",
        )
        require(
            (before.model.site, before.process) == (config.model.site, config.process),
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
        entries = [{key: known[name][key] for key in KEPT} for name in ids]
        cache = Path(before.cache_dir or folder / "stages").expanduser().resolve()
        return cls(folder, cache, results, entries)

    def stored(self, label: str) -> Source:
        path = self.cache / self.results["stages"][label]["path"]
        require((path / MANIFEST).is_file(), f"The earlier run's {label} is missing from {path}.")
        return Source(str(path), path.name)

    def files(self) -> dict[str, Source]:
        paths = {
            e["id"]: self.folder / "candidates" / f"{e['id']}.safetensors" for e in self.entries
        }
        for path in paths.values():
            require(path.is_file(), f"{path} is missing; run the earlier command again.")
        return {name: Source(str(path), digest(path)) for name, path in paths.items()}

    def check_new_text(self, source: Source, tokens: Stage) -> None:
        require(
            source.fingerprint == self.results["subject"]["fingerprint"],
            f"model.name is not the model, or not the revision, that {self.folder} studied.",
        )
        new = _chunk_hashes(tokens.path)
        shared = len(new & _chunk_hashes(Path(self.stored("tokens").location))) / len(new)
        require(
            shared <= MOST_SHARED,
            f"{shared:.0%} of this text was in the earlier run; confirm on another corpus.",
        )


@stage("frozen", version=1, seeded=False)
def copy_candidates(job: Job, *, files: dict[str, Source]) -> None:
    for name, file in files.items():
        shutil.copyfile(file.location, job.path / f"{name}.safetensors")


def _chunk_hashes(folder: Path) -> set[bytes]:
    hashes = set()
    for shard in range(count_shards(folder, "chunks")):
        chunks = read_arrays(shard_file(folder, "chunks", shard))
        for tokens, length in zip(chunks["tokens"], chunks["length"], strict=True):
            hashes.add(sha256(tokens[:length].tobytes()).digest())
    return hashes
