"""A pretrained language model, reading a corpus."""

from dataclasses import replace

from belief_lab.datamodules.rows import Rows, Tokens
from belief_lab.language.models import model_source
from belief_lab.runs.folder import Run
from belief_lab.runs.limits import Plan
from belief_lab.steps.continuations import Writing
from belief_lab.steps.corpus import corpus_tokens
from belief_lab.steps.costs import model_sizes, plan_language
from belief_lab.studies.geometry.confirmation import Earlier
from belief_lab.studies.geometry.examples import Contexts, find_contexts, gather_prompts
from belief_lab.studies.geometry.planning import with_analysis
from belief_lab.studies.geometry.proposals import Proposals
from belief_lab.studies.geometry.results import Background, Tried
from belief_lab.studies.geometry.subjects.model import ModelSubject
from belief_lab.studies.geometry.targets import Targets, Tested
from belief_lab.studies.geometry.text_steering import label_vertices, steer_text


class TextModel(ModelSubject):
    def plan(self) -> Plan:
        config = self.config
        base = plan_language(config)
        return with_analysis(base, config, model_sizes(config.model)[0].width)

    def propose(self, run: Run) -> tuple[Proposals, Background]:
        return self.search(run, self._tokens(run))

    def reread(self, run: Run, earlier: Earlier) -> tuple[Rows, Background]:
        tokens = self._tokens(run)
        earlier.check_new_text(self.source, tokens)
        return self.frozen(run, tokens, earlier)

    def examine(
        self, run: Run, tested: Tested, targets: Targets, tried: list[Tried]
    ) -> tuple[list[Tried], Contexts]:
        config, steering = self.config, self.config.steering
        contexts = run.stage(find_contexts, source=self.source, tested=tested, targets=targets)
        prompts = run.stage(gather_prompts, tested=tested)
        labels = label_vertices(run, self.source, prompts, tested.ids, config.labels, config.judge)
        by_rank = [t.ranked.proposal for t in sorted(tried, key=lambda t: t.ranked.rank or 0)]
        ids = [p.id for p in by_rank if not p.is_null][: steering.candidates]
        ids += [p.id for p in by_rank if p.is_null][: steering.nulls]
        writing = Writing(self.source, config.model.hook, prompts, steering, config.judge.examples)
        moved = steer_text(run, writing, ids if steering.enabled else [], config.judge)
        tried = [replace(t, steering=moved.get(t.id, t.steering)) for t in tried]
        return [replace(t, labels=labels.get(t.id)) for t in tried], contexts

    def _tokens(self, run: Run) -> Tokens:
        self.source = model_source(str(self.config.model.name), self.config.model.gpus)
        return corpus_tokens(run, self.source, self.config.data)
