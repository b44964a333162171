"""A pretrained language model, reading a corpus."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

from belief_lab.datamodules.folders import corpus_files
from belief_lab.datamodules.rows import Rows, Tokens
from belief_lab.language.models import model_source
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.limits import Plan
from belief_lab.settings.steering import SteeringSettings
from belief_lab.steps.corpus import corpus_tokens
from belief_lab.steps.costs import model_sizes, plan_language
from belief_lab.studies.geometry.outputs import Examples
from belief_lab.studies.geometry.planning import with_analysis
from belief_lab.studies.geometry.results import Background, CandidateResult, Meaning
from belief_lab.studies.geometry.stages.confirmation import Earlier, leave_out_seen, seen_groups
from belief_lab.studies.geometry.stages.examples import gather_prompts
from belief_lab.studies.geometry.stages.meaning import Illustration, interpret
from belief_lab.studies.geometry.stages.proposals import CandidatePool
from belief_lab.studies.geometry.stages.targets import Shortlist, Targets
from belief_lab.studies.geometry.steering.continuations import SteeringInputs
from belief_lab.studies.geometry.steering.text import label_vertices, steer_text
from belief_lab.studies.geometry.subjects.model import ModelSubject


class TextModel(ModelSubject):
    def plan(self) -> Plan:
        config = self.config
        base = plan_language(config)
        return with_analysis(base, config, model_sizes(config.model)[0].width)

    def propose(self, run: Run) -> tuple[CandidatePool, Background]:
        return self.search(run, self._tokens(run))

    def reread(self, run: Run, earlier: Earlier) -> tuple[Rows, Background]:
        tokens, before = self._tokens(run), earlier.run.stage("tokens", Tokens)
        if seen := seen_groups(tokens, before):
            tokens = run.stage(leave_out_seen, tokens=tokens, earlier=before)
            console.say(f"Left out: {len(seen):,} groups with text that the earlier run drew.")
        return self.frozen(run, tokens, earlier)

    def examine(
        self, run: Run, tested: Shortlist, targets: Targets, results: list[CandidateResult]
    ) -> tuple[list[CandidateResult], Examples]:
        config, contexts = self.config, self.contexts(run, tested, targets)
        meanings = self._meanings(
            run, tested, [t.id for t in results if not t.ranked.proposal.is_null]
        )
        prompts = run.stage(gather_prompts, tested=tested)
        labels = label_vertices(run, self.source, prompts, tested.ids, config.labels, config.judge)
        steering, examples = config.steering, config.judge.examples
        writing = SteeringInputs(self.source, config.model.hook, prompts, steering, examples)
        moved = steer_text(run, writing, _to_steer(results, steering), config.judge)
        results = [
            replace(
                each,
                steering=moved.get(each.id, each.steering),
                labels=labels.get(each.id),
                meaning=meanings[each.id][0] if each.id in meanings else None,
            )
            for each in results
        ]
        return results, Examples(contexts, {name: each[1] for name, each in meanings.items()})

    def _meanings(
        self, run: Run, tested: Shortlist, ids: list[str]
    ) -> dict[str, tuple[Meaning, Illustration]]:
        data = self.config.data
        root = Path(data.path or "").expanduser()
        is_folder = data.path and root.is_dir()
        names = corpus_files(root, data.text_field, data.split).names if is_folder else []
        found = run.stage(
            interpret,
            source=self.source,
            site=self.config.model.hook,
            tested=tested,
            ids=ids,
            embeddings=self.embeddings,
            files=names,
        )
        return {name: each for name in ids if (each := found.file(name).read())}

    def _tokens(self, run: Run) -> Tokens:
        self.source = model_source(str(self.config.model.name), self.config.model.gpus)
        return corpus_tokens(run, self.source, self.config.data)


def _to_steer(results: list[CandidateResult], settings: SteeringSettings) -> list[str]:
    """Each method's leading candidates and nulls, with those that are belief-like first."""
    taken: Counter[tuple[str, bool]] = Counter()
    ids = []
    for each in sorted(results, key=lambda t: (not t.verdict.belief_like, t.ranked.rank or 0)):
        proposal = each.ranked.proposal
        taken[family := (proposal.method, proposal.is_null)] += 1
        if taken[family] <= (settings.nulls if proposal.is_null else settings.candidates):
            ids.append(each.id)
    return ids if settings.enabled else []
