"""What a toy and a language model have in common: a residual stream that can be read."""

from dataclasses import dataclass, field

from belief_lab.datamodules.rows import Rows, Tokens
from belief_lab.language.models import ModelSource
from belief_lab.language.saes import Sae
from belief_lab.runs.folder import Run
from belief_lab.steps.dictionary import read_rows, reread_rows
from belief_lab.studies.geometry.confirmation import Earlier
from belief_lab.studies.geometry.methods import propose
from belief_lab.studies.geometry.proposals import Proposals
from belief_lab.studies.geometry.results import About, Background
from belief_lab.studies.geometry.settings import GeometryConfig
from belief_lab.studies.geometry.targets import Targets, Tested, compute_targets, read_outputs


@dataclass
class ModelSubject:
    config: GeometryConfig
    source: ModelSource = field(init=False)
    """Set once the model is trained or found."""

    def search(self, run: Run, tokens: Tokens) -> tuple[Proposals, Background]:
        config = self.config
        found = read_rows(run, self.source, tokens, config)
        background = Background(self._about(tokens), sae=found.health)
        return propose(config, run, found.rows, found.sae), background

    def frozen(self, run: Run, tokens: Tokens, earlier: Earlier) -> tuple[Rows, Background]:
        config, sae = self.config, earlier.stored("sae", Sae)
        rows = reread_rows(run, self.source, tokens, config, sae)
        return rows, Background(self._about(tokens), confirms=config.confirm.run)

    def targets(self, run: Run, tested: Tested) -> Targets:
        source, site = self.source, self.config.model.hook
        outputs = run.stage(read_outputs, source=source, site=site, tested=tested)
        return run.stage(compute_targets, source=source, outputs=outputs, tested=tested)

    def _about(self, tokens: Tokens) -> About:
        model, counts = self.config.model, tokens.summary.read()
        return About(self.config.subject, counts, model.name, self.source.fingerprint, model.site)
