"""The spectrum study: rated sentences → representations → probes → tests → transfer → steering."""

from dataclasses import dataclass, replace

import numpy as np

from belief_lab.language.sentences import OUTPUT, Encoder, plain_text
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.stages import Source
from belief_lab.stats.arrays import Matrix
from belief_lab.stats.claims import Claim
from belief_lab.studies.spectrum import vectors as stored
from belief_lab.studies.spectrum.comparing import compare, settle_claims
from belief_lab.studies.spectrum.files import OtherFile, read_files
from belief_lab.studies.spectrum.findings import findings
from belief_lab.studies.spectrum.linear import compare_layers, fit_final_probe, probe_linearly
from belief_lab.studies.spectrum.maths.layers import Sweep
from belief_lab.studies.spectrum.maths.transfer import agreement
from belief_lab.studies.spectrum.mlps import probe_with_mlps, with_mlps
from belief_lab.studies.spectrum.outputs import OUTPUTS, ProbeStages, write_outputs
from belief_lab.studies.spectrum.pictures import draw_maps, log_projector
from belief_lab.studies.spectrum.planning import encoder_of, plan
from belief_lab.studies.spectrum.rated import Rated
from belief_lab.studies.spectrum.results import (
    Erased,
    ModelReading,
    Protocol,
    RatedData,
    RepresentationResult,
    Results,
    Transfer,
)
from belief_lab.studies.spectrum.settings import TFIDF, VECTORS, SpectrumConfig
from belief_lab.studies.spectrum.steering import Steered, judge_texts, write_pushed
from belief_lab.studies.spectrum.tables import headlines
from belief_lab.studies.spectrum.vectors import Embedding, Splits, Vectors

__all__ = ["OUTPUTS", "findings", "headlines", "plan", "run"]


def run(config: SpectrumConfig, run: Run) -> Results:
    rated, others = read_files(config)
    splits = run.stage(stored.split_rows, labels=rated.labels, settings=config.splits)
    encoders = {name: encoder_of(name, model) for name, model in config.models.items()}
    study = _Study(config, run, rated, splits, encoders)
    probed = {name: study.probe(name, *each) for name, each in study.represent().items()}
    found = {name: study.transfer(name, stages, others) for name, stages in probed.items()}
    steered = {name: study.steer(name, judge, probed) for name, judge in config.judges.items()}
    for name, each in steered.items():
        claims = found[name].claims | {"steers": each.result.curve.claim()}
        found[name] = replace(found[name], steering=each.result, claims=claims)
    found, differences = compare(found, *splits.read())
    data = RatedData(
        file=config.data.path,
        bundled=rated.bundled,
        notes=rated.notes + [other.describe() for other in others],
        repeated=rated.repeated,
        skipped_rows=rated.skipped,
        tier_sizes=np.bincount(rated.labels.tier),
        grouped=rated.grouped,
        groups=rated.groups.describe(),
    )
    results = Results(
        n_rows=len(rated.rows),
        tiers=rated.tiers,
        data=data,
        protocol=Protocol(config.splits, config.probes, config.mlp),
        representations=settle_claims(found),
        comparisons=differences,
    )
    write_outputs(run.outbox, results, rated, splits, probed, steered)
    return results


@dataclass(frozen=True)
class _Study:
    config: SpectrumConfig
    run: Run
    rated: Rated
    splits: Splits
    encoders: dict[str, Encoder]

    def represent(self) -> dict[str, tuple[Vectors, ModelReading | None]]:
        """Each representation's vectors, and what is known of it before it is probed."""
        config, run, centres = self.config, self.run, self.config.probes.centres
        if self.rated.texts is None:
            file = Source.of(str(config.data.path))
            given = run.stage(stored.keep_vectors, file=file, rows=self.rated.rows)
            return {VECTORS: (Vectors(given, VECTORS, centres), None)}
        sentences = run.stage(stored.keep_sentences, texts=self.rated.texts)
        found: dict[str, tuple[Vectors, ModelReading | None]] = {}
        for name, encoder in self.encoders.items():
            model = config.models[name]
            embedding = self._embed(f"{name}/embedding", sentences, encoder)
            reading = ModelReading(
                model=encoder.source.location,
                revision=encoder.source.fingerprint,
                site=model.site,
                pooling=model.pooling if model.site else None,
                max_tokens=config.embedding.max_tokens,
                start_token=model.start_token if model.site else None,
                prompt=model.prompt,
                chat=model.chat,
                truncated=int(embedding.rows("truncated").sum()),
                layer_sweep=self._sweep(name, embedding) if model.layer_sweep else None,
            )
            found[name] = Vectors(embedding, model.site or OUTPUT, centres), reading
        if config.tfidf:
            found[TFIDF] = Vectors(sentences), None
        return found

    def probe(self, name: str, vectors: Vectors, reading: ModelReading | None) -> ProbeStages:
        config, run, rated, splits = self.config, self.run, self.rated, self.splits
        linear = run.stage(
            probe_linearly.named(f"{name}/linear_probes"),
            vectors=vectors,
            splits=splits,
            settings=config.probes,
        )
        scores, leace = linear.results.read()
        final = run.stage(
            fit_final_probe.named(f"{name}/final_probe"),
            vectors=vectors,
            splits=splits,
            alpha=scores.ridge.alpha,
            c=scores.logistic.c,
        )
        result = RepresentationResult(
            reading=reading,
            claims=scores.claims,
            ridge=scores.ridge,
            logistic=scores.logistic,
            locality=scores.locality,
            permutation=scores.permutation,
            ablation=Erased(scores.ablation),
            leace=Erased(leace),
            tier_order=scores.tier_order,
            terms=final.kind.read() if name == TFIDF else None,
        )
        mlps = maps = None
        if config.mlp.enabled:
            mlps = run.stage(
                probe_with_mlps.named(f"{name}/mlp_probes"),
                vectors=vectors,
                splits=splits,
                settings=config.mlp,
                alphas=scores.ridge.alpha_by_split.tolist(),
            )
            result = with_mlps(result, mlps, splits)
        if config.umap.enabled:
            maps = run.stage(draw_maps.named(f"{name}/umap"), vectors=vectors, settings=config.umap)
        if name != TFIDF:
            run.stage(
                log_projector.named(f"{name}/projector"),
                vectors=vectors,
                splits=splits,
                names=rated.captions(),
                tiers=rated.tiers,
                tag=name,
            )
        return ProbeStages(
            result=result, vectors=vectors, linear=linear, final=final, mlps=mlps, maps=maps
        )

    def transfer(
        self, name: str, probed: ProbeStages, others: list[OtherFile]
    ) -> RepresentationResult:
        """The representation's result, with that of its frozen probe on each other file."""
        transfers, claims = [], dict(probed.result.claims)
        for number, other in enumerate(others, 1):
            rated, unseen = other.rated, other.unseen
            if rated.vectors is None:
                predicted = self._rate(name, probed, rated.texts or [], f"transfer_{number}")
            else:
                predicted = probed.final.probe.read().score(rated.vectors)
            labels, rng = rated.labels.take(unseen), self.run.job.rng("transfer")
            found = agreement(predicted[unseen], self.rated.labels.score, labels, rng)
            shared = len(rated.rows) - len(unseen)
            transfers.append(Transfer(other.path, found, n_rows=len(unseen), shared_rows=shared))
            if found.interval is None:
                claim = Claim(effect=found.r, reason="that file has too few groups")
            else:
                claim = Claim.of(found.r, found.interval, len(np.unique(labels.group)), margin=0)
            claims[f"transfers_{number}"] = claim
        return replace(probed.result, transfer=transfers, claims=claims)

    def steer(self, name: str, judge: str, probed: dict[str, ProbeStages]) -> Steered:
        config, vectors = self.config, probed[name].vectors
        spread = float(self.rated.labels.score.std())
        step = probed[name].final.probe.read().push(vectors.stage.rows(str(vectors.site)), spread)
        prompts = stored.keep_sentences.named(f"{name}/prompts")
        pushed = self.run.stage(
            write_pushed.named(f"{name}/steering"),
            sentences=self.run.stage(prompts, texts=self.rated.texts or []),
            encoder=self._at_site(name),
            step=step.tolist(),
            sizes=config.embedding,
            settings=config.steering,
        )

        def rate(texts: list[str]) -> np.ndarray:
            return self._rate(judge, probed[judge], texts, f"judging_{name}")

        return judge_texts(
            pushed, config.steering, judge=judge, rate=rate, spread=spread, step=step
        )

    def _sweep(self, name: str, embedding: Embedding) -> Sweep:
        config = self.config
        return self.run.stage(
            compare_layers.named(f"{name}/layer_sweep"),
            embedding=embedding,
            sites=[str(site) for site in self.encoders[name].sites],
            splits=self.splits,
            settings=config.layers,
            parts=config.splits.parts,
            alpha=config.probes.alpha,
            c=config.probes.c,
            centre=config.probes.centres,
        ).sweep.read()

    def _rate(self, name: str, probed: ProbeStages, texts: list[str], purpose: str) -> np.ndarray:
        """The scores that a representation's frozen probe gives to other texts."""
        x: Matrix
        if name == TFIDF:
            x = probed.final.lexicon().vectors(list(map(plain_text, texts)))
        else:
            sentences = self.run.stage(
                stored.keep_sentences.named(f"{purpose}/sentences"), texts=texts
            )
            embedding = self._embed(f"{name}/{purpose}", sentences, self._at_site(name))
            x = embedding.rows(str(probed.vectors.site))
        return probed.final.probe.read().score(x)

    def _at_site(self, name: str) -> Encoder:
        """The encoder without the other sites of a layer sweep."""
        site = self.config.models[name].site
        return replace(self.encoders[name], sites=(Site.parse(site),) if site else ())

    def _embed(self, label: str, sentences: Embedding, encoder: Encoder) -> Embedding:
        recipe, sizes = stored.embed.named(label), self.config.embedding
        embedding = self.run.stage(recipe, sentences=sentences, encoder=encoder, settings=sizes)
        truncated = embedding.rows("truncated")
        what = label.removesuffix("/embedding")
        console.say(f"{what}: {truncated.sum():,} of {len(truncated):,} sentences truncated")
        return embedding
