"""What a finished geometry run holds: its config, candidates, model, SAE and rows."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from belief_lab.datamodules.rows import Activations, Rows, Tokens
from belief_lab.errors import require
from belief_lab.language.models import ModelSource, model_source
from belief_lab.language.saes import Sae
from belief_lab.runs.files import checksum
from belief_lab.runs.folder import read_results
from belief_lab.runs.outputs import CONFIG, relocated, written_in
from belief_lab.runs.results import restored
from belief_lab.runs.stages import R, damaged_files
from belief_lab.runs.store import read_arrays
from belief_lab.settings.files import parse_yaml
from belief_lab.settings.parse import build_config
from belief_lab.steps.toy import Toy
from belief_lab.studies.geometry.results import CandidateResult
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.simplices import Fitted


@dataclass(frozen=True)
class StoredRun:
    folder: Path
    results: dict[str, Any]

    @classmethod
    def open(cls, folder: str | Path) -> "StoredRun":
        """A run on a model."""
        results = read_results(path := Path(folder).expanduser().resolve())
        require(
            results["pipeline"] == "geometry" and results["subject"]["kind"] != "arrays",
            f"{path} is not a geometry run on a model; name the folder of one.",
        )
        return cls(path, results)

    @cached_property
    def config(self) -> GeometryConfig:
        """The one that made the results, whatever has been done to its file since."""
        file = self.folder / CONFIG
        made = parse_yaml(written_in(self.folder).config or file.read_bytes(), str(file))
        return build_config(GeometryConfig, relocated(file, made), [])

    def stage(self, label: str, handle: type[R]) -> R:
        """A confirmation has the model and SAE of the run that it confirms."""
        if label not in self.results["stages"]:
            return StoredRun.open(self.results["confirms"]).stage(label, handle)
        cache = Path(self.config.cache_dir or self.folder / "stages").expanduser().resolve()
        path = cache / self.results["stages"][label]["path"]
        require(
            not damaged_files(path),
            f"The earlier run's {label} in {path} is missing or damaged; run its command again.",
        )
        return handle.open(path)

    def result(self, name: str) -> CandidateResult:
        return restored(CandidateResult, self.entry(name))

    def fitted(self, name: str) -> Fitted:
        return Fitted.of(read_arrays(self.candidate_file(name)))

    def entry(self, name: str) -> dict[str, Any]:
        """A candidate's part of `results.json`."""
        known = {entry["id"]: entry for entry in self.results["candidates"]}
        require(name in known, f"This run has no candidate {name!r}; it has {', '.join(known)}.")
        return known[name]

    def candidate_file(self, name: str) -> Path:
        path = self.folder / "candidates" / f"{self.entry(name)['id']}.safetensors"
        known = written_in(self.folder).checksums.get(f"candidates/{path.name}")
        intact = path.is_file() and known in (None, checksum(path))  # format 1 has no checksums
        require(intact, f"{path} is missing or damaged; run the earlier command again.")
        return path

    def source(self) -> ModelSource:
        """The very weights that the run studied."""
        subject = self.results["subject"]
        if subject["kind"] == "process":
            return self.stage("transformer", Toy).model
        if not Path(subject["name"]).expanduser().is_dir() and len(subject["fingerprint"]) < 64:
            return ModelSource(subject["name"], subject["fingerprint"], gpus=self.config.model.gpus)
        source = model_source(subject["name"], self.config.model.gpus)
        require(
            source.fingerprint == subject["fingerprint"],
            f"The model in {subject['name']} has changed since {self.folder} studied it.",
        )
        return source

    def sae(self) -> Sae | None:
        """None if the run asked for no clusters, and so trained none."""
        if "confirms" in self.results:
            return StoredRun.open(self.results["confirms"]).sae()
        return self.stage("sae", Sae) if "sae" in self.results["stages"] else None

    def rows(self) -> Rows:
        labels = self.results["stages"]
        tokens = next(label for label in ("new_tokens", "tokens", "sequences") if label in labels)
        latents = self.stage("latents", Activations) if "latents" in labels else None
        return Rows(self.stage(tokens, Tokens), self.stage("activations", Activations), latents)
