"""An earlier run's candidates, frozen, for testing on other data."""

import shutil
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from belief_lab.datamodules.rows import Chunks, Tokens
from belief_lab.errors import require
from belief_lab.language.models import model_source
from belief_lab.runs.files import adapter
from belief_lab.runs.results import restored
from belief_lab.runs.stages import Job, Source, stage
from belief_lab.stats.splits import Split, assign_splits
from belief_lab.studies.geometry.results import EarlierResult, Proposal, Ranked
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.simplices import Fits
from belief_lab.studies.geometry.stored import StoredRun


@dataclass(frozen=True)
class Earlier:
    run: StoredRun
    candidates: list[Ranked]
    """The candidates to confirm."""
    nulls: list[Ranked]
    """The strongest other null of each of their methods. It is tested again to set their bar."""

    @classmethod
    def open(cls, config: GeometryConfig) -> Self:
        """Refuse a config that differs from the earlier one in what must stay frozen."""
        run = StoredRun.open(config.confirm.run or "")
        before, start = run.config, f"start from {run.folder}/config.yaml"
        require(
            before.subject == config.subject, f"confirm.run must be on the same model; {start}."
        )
        require(not before.confirm.run, "confirm.run is itself a confirmation; name the first run.")
        require(
            run.folder != config.folder.resolve(),
            "A confirmation needs a folder of its own; set --output_dir.",
        )
        require(
            (before.model.site, before.process.kinds) == (config.model.site, config.process.kinds),
            f"The site and process must be the earlier run's; {start}.",
        )
        require(
            config.subject == "language" or config.seed != before.seed,
            "The same seed would draw the same sequences; confirm with another --seed.",
        )
        if config.subject == "language":
            require(
                model_source(str(config.model.name)).fingerprint
                == run.results["subject"]["fingerprint"],
                f"model.name is not the model, or not the revision, that {run.folder} studied.",
            )
        known = {entry["id"]: entry for entry in run.results["candidates"]}
        found = [name for name, e in known.items() if e["belief_like"] and not e["is_null"]]
        ids = list(dict.fromkeys(config.confirm.candidates)) or found
        require(
            ids and set(ids) <= set(known),
            f"Set confirm.candidates to some of that run's ids: {', '.join(known)}.",
        )
        methods = {known[name]["method"] for name in ids}
        others = [e for name, e in known.items() if e["is_null"] and name not in ids]
        strongest = {e["method"]: e for e in sorted(others, key=_carried) if e["method"] in methods}
        nulls = [_ranked(entry) for entry in strongest.values()]
        return cls(run, [_ranked(known[name]) for name in ids], nulls)

    def results(self) -> dict[str, EarlierResult]:
        ids = [each.proposal.id for each in self.candidates]
        return {name: restored(EarlierResult, self.run.entry(name)) for name in ids}

    def files(self) -> dict[str, Source]:
        ids = [each.proposal.id for each in [*self.candidates, *self.nulls]]
        return {name: Source.of(self.run.candidate_file(name)) for name in ids}


def _carried(entry: dict[str, Any]) -> float:
    return entry["dynamics"].get("carried", {}).get("effect") or 0.0


def _ranked(entry: dict[str, Any]) -> Ranked:
    proposal = adapter(Proposal).validate_python(entry)
    return Ranked(
        proposal, entry["n_vertices"], rank=entry["rank"], passed_filter=entry["passed_filter"]
    )


@stage("frozen", seeded=False)
def copy_candidates(job: Job, out: Fits, *, files: dict[str, Source]) -> None:
    for name, file in files.items():
        shutil.copyfile(file.location, out.file(name).path)


def seen_groups(tokens: Tokens, earlier: Tokens) -> set[int]:
    """Those with a document that opens as one of the earlier run's did."""
    size = min(each.chunks(0).read().tokens.shape[1] for each in (tokens, earlier))
    known = {opening for _, opening in earlier.openings(size)}
    return {group for group, opening in tokens.openings(size) if opening in known}


@stage("new_tokens")
def leave_out_seen(job: Job, out: Tokens, *, tokens: Tokens, earlier: Tokens) -> None:
    """The groups that the earlier run did not draw from, numbered and split afresh."""
    summary = tokens.summary.read()
    new = np.setdiff1d(np.arange(summary.documents), list(seen_groups(tokens, earlier)))
    require(
        len(new) >= len(Split),
        f"{1 - len(new) / summary.documents:.0%} of this text was in the earlier run; confirm on"
        " another corpus, or with another --seed or more data.tokens.",
    )
    total = 0
    for chunks in (tokens.chunks(shard).read() for shard in tokens.shards):
        if (kept := np.isin(chunks.document, new)).any():
            own = Chunks(**{n: a[kept] for n, a in vars(chunks).items() if a is not None})
            documents = np.searchsorted(new, own.document)
            splits, total = assign_splits(documents, job.seed), total + (own.length - 1).sum()
            out.chunks(len(out.shards)).write(replace(own, document=documents, split=splits))
    note = f"Of those groups, the {len(new):,} that hold no text of the earlier run are kept."
    grouping = [*(summary.grouping or []), note]
    out.summary.write(replace(summary, tokens=int(total), documents=len(new), grouping=grouping))
