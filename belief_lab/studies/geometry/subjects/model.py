"""What a toy and a language model have in common: a residual stream that can be read."""

from dataclasses import dataclass, field

from belief_lab.datamodules.rows import Rows, Tokens
from belief_lab.language.models import ModelSource
from belief_lab.runs.folder import Run
from belief_lab.studies.geometry.methods import propose
from belief_lab.studies.geometry.results import About, Background
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.stages.confirmation import Earlier
from belief_lab.studies.geometry.stages.dictionary import read_rows, read_stream, reread_rows
from belief_lab.studies.geometry.stages.examples import Excerpts, find_contexts
from belief_lab.studies.geometry.stages.proposals import CandidatePool
from belief_lab.studies.geometry.stages.swaps import SwapClaims, swap_states
from belief_lab.studies.geometry.stages.targets import (
    Shortlist,
    Targets,
    compute_targets,
    read_outputs,
)
from belief_lab.studies.geometry.stages.updating import (
    Embeddings,
    Updates,
    assess_candidates,
    embed_tokens,
)


@dataclass
class ModelSubject:
    config: GeometryConfig
    source: ModelSource = field(init=False)
    """Set once the model is trained or found."""
    embeddings: Embeddings = field(init=False)

    def search(self, run: Run, tokens: Tokens) -> tuple[CandidatePool, Background]:
        config = self.config
        if not config.needs_sae:
            rows = read_stream(run, self.source, tokens, config.model.hook)
            return propose(config, run, self.source, rows, None), Background(self._about(tokens))
        found = read_rows(run, self.source, tokens, config)
        background = Background(self._about(tokens), sae=found.health)
        return propose(config, run, self.source, found.rows, found.sae), background

    def frozen(self, run: Run, tokens: Tokens, earlier: Earlier) -> tuple[Rows, Background]:
        config = self.config
        if sae := earlier.run.sae():
            rows = reread_rows(run, self.source, tokens, config, sae)
        else:
            rows = read_stream(run, self.source, tokens, config.model.hook)
        return rows, Background(self._about(tokens), confirms=config.confirm.run)

    def targets(self, run: Run, tested: Shortlist) -> Targets:
        source, site = self.source, self.config.model.hook
        outputs = run.stage(read_outputs, source=source, site=site, tested=tested)
        return run.stage(compute_targets, source=source, outputs=outputs, tested=tested)

    def updating(self, run: Run, tested: Shortlist, targets: Targets) -> tuple[Updates, SwapClaims]:
        source, site, verdict = self.source, self.config.model.hook, self.config.verdict
        self.embeddings = run.stage(embed_tokens, source=source, tokens=tested.rows.tokens)
        updates = run.stage(
            assess_candidates,
            tested=tested,
            targets=targets,
            embeddings=self.embeddings,
            verdict=verdict,
        )
        return updates, run.stage(
            swap_states, source=source, site=site, tested=tested, updates=updates, verdict=verdict
        )

    def contexts(self, run: Run, tested: Shortlist, targets: Targets) -> dict[str, Excerpts]:
        found = run.stage(find_contexts, source=self.source, tested=tested, targets=targets)
        return {name: found.file(name).read() for name in tested.ids}

    def _about(self, tokens: Tokens) -> About:
        config, data = self.config, self.config.data.path or self.config.data.dataset
        if config.subject == "process":
            data = ", ".join(config.process.build().components)
        return About(
            kind=config.subject,
            counts=tokens.summary.read(),
            name=config.model.name,
            fingerprint=self.source.fingerprint,
            site=config.model.site,
            data=data,
        )
