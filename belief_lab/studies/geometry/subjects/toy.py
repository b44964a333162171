"""A toy transformer, trained here on a process whose beliefs are known."""

import shutil
from dataclasses import replace

from belief_lab.datamodules.rows import Rows, Tokens
from belief_lab.errors import require
from belief_lab.runs.folder import Run
from belief_lab.runs.limits import GB, Plan
from belief_lab.steps.corpus import Chunking
from belief_lab.steps.toy import SCORED_SEQUENCES, train_transformer
from belief_lab.studies.geometry.methods import METHODS
from belief_lab.studies.geometry.outputs import Examples
from belief_lab.studies.geometry.planning import with_analysis
from belief_lab.studies.geometry.results import Background, CandidateResult, Recoveries
from belief_lab.studies.geometry.stages.confirmation import Earlier
from belief_lab.studies.geometry.stages.dictionary import read_rows
from belief_lab.studies.geometry.stages.proposals import CandidatePool, cluster_latents
from belief_lab.studies.geometry.stages.targets import Shortlist, Targets
from belief_lab.studies.geometry.stages.toy import initialise_transformer, sample_sequences
from belief_lab.studies.geometry.stages.truth import score_alignment, score_recovery
from belief_lab.studies.geometry.steering.toy import steer_process
from belief_lab.studies.geometry.subjects.model import ModelSubject


class ToyModel(ModelSubject):
    def plan(self) -> Plan:
        config = self.config
        process, net, data = config.process.build(), config.transformer, config.data
        sequences = data.tokens // data.context
        config.model.hook.check(net.layers)
        require(
            sequences >= 20,
            f"data.tokens gives {sequences} sequences; raise it to give 20 or more.",
        )
        require(
            net.batch_size >= config.trainer.devices * config.trainer.num_nodes,
            f"transformer.batch_size is {net.batch_size}; give each device a sequence or more.",
        )
        block = net.width * (4 * net.width + 2 * net.mlp_width)
        weights = net.layers * block + net.width * (2 * process.vocabulary + data.context)
        per_token = net.layers * (16 * net.width + 2 * net.mlp_width + 3 * net.heads * data.context)
        batch = max(net.batch_size, SCORED_SEQUENCES) * data.context
        line = (
            f"Process: {', '.join(process.components)}, with {process.vocabulary:,} tokens;"
            f" {sequences:,} sequences of {data.context} are analysed."
        )
        sae = 48 * net.width * config.sae.width + 24 * config.sae.batch_size * config.sae.width
        base = Plan(
            [line],
            memory=1.5 * GB + 20 * weights + 4 * batch * (per_token + 8 * process.vocabulary) + sae,
            disk=2 * data.tokens * (4 * net.width + 8 * config.sae.k + 48) + 24 * weights + sae,
        )
        return with_analysis(base, config, net.width)

    def propose(self, run: Run) -> tuple[CandidatePool, Background]:
        config, process = self.config, self.config.process.build()
        net, context = config.transformer, config.data.context
        trained = run.stage(train_transformer, process=process, settings=net, context=context)
        self.source, tokens, chance = trained.model, self._tokens(run), None
        proposals, background = self.search(run, tokens)
        if config.clustering.clusters:
            new = run.stage(initialise_transformer, process=process, settings=net, context=context)
            found = read_rows(run, new.model, tokens, config, "untrained_")
            recipe, clustering = cluster_latents.named("untrained_k_subspaces"), config.clustering
            clusters = run.stage(recipe, rows=found.rows, sae=found.sae, settings=clustering)
            chance = CandidatePool(found.rows, found.sae, [clusters])
        scored = run.stage(score_recovery, process=process, proposals=proposals, untrained=chance)
        shutil.copyfile(scored.drawings.path, run.outbox / "truth.safetensors")
        methods, baselines, by_component = scored.recovery.read()
        recovery = Recoveries(dict.fromkeys(METHODS) | methods, baselines, by_component)
        return proposals, replace(background, model=trained.scores.read(), recovery=recovery)

    def reread(self, run: Run, earlier: Earlier) -> tuple[Rows, Background]:
        self.source = earlier.run.source()
        return self.frozen(run, self._tokens(run), earlier)

    def examine(
        self, run: Run, tested: Shortlist, targets: Targets, results: list[CandidateResult]
    ) -> tuple[list[CandidateResult], Examples]:
        config, contexts = self.config, self.contexts(run, tested, targets)
        alignment = run.stage(score_alignment, process=config.process.build(), tested=tested)
        results = [replace(each, truth=alignment.file.read().get(each.id)) for each in results]
        if config.steering.enabled:
            moves = run.stage(
                steer_process,
                source=self.source,
                site=config.model.hook,
                process=config.process.build(),
                tested=tested,
                alignment=alignment,
                prompts=config.steering.prompts,
            )
            results = [replace(each, steering=moves.file(each.id).read()) for each in results]
        return results, Examples(contexts)

    def _tokens(self, run: Run) -> Tokens:
        process, chunking = self.config.process.build(), Chunking.of(self.config.data)
        return run.stage(sample_sequences, process=process, chunking=chunking)
