"""The spectrum study: rated sentences → representations → probes → tests → transfer → steering."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from belief_lab.language.sentences import OUTPUT, Encoder
from belief_lab.language.sites import Site
from belief_lab.runs import console
from belief_lab.runs.folder import Run
from belief_lab.runs.results import dumped
from belief_lab.runs.stages import Source
from belief_lab.studies.spectrum import vectors as stored
from belief_lab.studies.spectrum.files import OtherFile, read_files
from belief_lab.studies.spectrum.findings import headlines, summary
from belief_lab.studies.spectrum.linear import compare_layers, fit_final_probe, probe_linearly
from belief_lab.studies.spectrum.maths.holdouts import Matrix
from belief_lab.studies.spectrum.maths.metrics import Gain, paired_gain
from belief_lab.studies.spectrum.maths.transfer import agreement
from belief_lab.studies.spectrum.mlps import probe_with_mlps, with_mlps
from belief_lab.studies.spectrum.outputs import OUTPUTS, Probed, write_outputs
from belief_lab.studies.spectrum.pictures import draw_maps, log_projector
from belief_lab.studies.spectrum.planning import encoder_of, plan
from belief_lab.studies.spectrum.rated import Rated
from belief_lab.studies.spectrum.results import (
    Comparison,
    Data,
    Erased,
    Probing,
    Protocol,
    Reading,
    Results,
    Transfer,
)
from belief_lab.studies.spectrum.settings import TFIDF, VECTORS, SpectrumConfig
from belief_lab.studies.spectrum.steering import Steered, judge_writing, write_pushed
from belief_lab.studies.spectrum.vectors import Embedding, Splits, Vectors

__all__ = ["OUTPUTS", "headlines", "plan", "run", "summary"]


def run(config: SpectrumConfig, run: Run) -> Results:
    rated, others = read_files(config)
    splits = run.stage(stored.split_rows, labels=rated.labels, settings=config.splits)
    encoders = {name: encoder_of(name, model) for name, model in config.models.items()}
    study = _Study(config, run, rated, splits, encoders)
    probed = {name: study.probe(name, *each) for name, each in study.represent().items()}
    steered = {name: study.steer(name, judge, probed) for name, judge in config.judges.items()}
    found = {
        name: replace(
            each.found,
            transfer=[study.transfer(name, each, n, other) for n, other in enumerate(others, 1)],
            steering=steered[name].found if name in steered else None,
        )
        for name, each in probed.items()
    }
    for name in found.keys() - {TFIDF} if TFIDF in found else ():
        gains = _gains(found[name], found[TFIDF], splits)
        found[name] = replace(found[name], gain_over_tfidf=gains)
    comparisons = []
    for a, b in combinations(found, 2):
        gain = _gains(found[a], found[b], splits)["ridge_r2"]
        comparisons.append(Comparison(a, b, gain.mean, (gain.low, gain.high)))
    sizes = np.bincount(rated.labels.tier)
    notes = rated.notes + [other.describe() for other in others]
    data = Data(
        bundled=rated.bundled,
        notes=notes,
        repeated=rated.repeated,
        skipped_rows=rated.skipped,
        tier_sizes=sizes,
        grouped=rated.grouped,
        groups=rated.groups.describe(),
    )
    protocol = Protocol(config.splits, config.probes, config.mlp)
    results = Results(len(rated.rows), rated.tiers, data, protocol, found, comparisons)
    write_outputs(run.outbox, dumped(results), rated, splits, probed, steered)
    return results


@dataclass(frozen=True)
class _Study:
    config: SpectrumConfig
    run: Run
    rated: Rated
    splits: Splits
    encoders: dict[str, Encoder]

    def represent(self) -> dict[str, tuple[Vectors, Reading | None]]:
        """Each representation's vectors, and what is known of it before it is probed."""
        config, run, texts = self.config, self.run, self.rated.texts
        probes = config.probes
        if texts is None:
            file = Source.of(str(config.data.path))
            own = run.stage(stored.keep_vectors, file=file, rows=self.rated.rows)
            return {VECTORS: (Vectors(own, VECTORS, probes.centres), None)}
        sentences = run.stage(stored.keep_sentences, texts=texts)
        found: dict[str, tuple[Vectors, Reading | None]] = {}
        for name, encoder in self.encoders.items():
            model, source = config.models[name], encoder.source
            embedding = self._embed(f"{name}/embedding", sentences, encoder)
            sweep = None
            if model.layer_sweep:
                sweep = run.stage(
                    compare_layers.named(f"{name}/layer_sweep"),
                    embedding=embedding,
                    sites=[str(site) for site in encoder.sites],
                    splits=self.splits,
                    settings=config.layers,
                    parts=config.splits.parts,
                    alpha=probes.alpha,
                    c=probes.c,
                    centre=probes.centres,
                ).sweep.read()
            reading = Reading(
                model=source.location,
                revision=source.fingerprint,
                site=model.site,
                pooling=model.pooling if model.site else None,
                max_tokens=config.embedding.max_tokens,
                start_token=model.start_token if model.site else None,
                prompt=model.prompt,
                chat=model.chat,
                truncated=int(embedding.rows("truncated").sum()),
                layer_sweep=sweep,
            )
            found[name] = Vectors(embedding, model.site or OUTPUT, probes.centres), reading
        return found | ({TFIDF: (Vectors(sentences), None)} if config.tfidf else {})

    def probe(self, name: str, vectors: Vectors, reading: Reading | None) -> Probed:
        config, run, rated, splits = self.config, self.run, self.rated, self.splits
        testing = probe_linearly.named(f"{name}/linear_probes")
        linear = run.stage(testing, vectors=vectors, splits=splits, settings=config.probes)
        own, leace = linear.findings.read()
        keeping, alpha, c = (
            fit_final_probe.named(f"{name}/final_probe"),
            own.ridge.alpha,
            own.logistic.c,
        )
        final = run.stage(keeping, vectors=vectors, splits=splits, alpha=alpha, c=c)
        tests = own.locality, own.permutation, Erased(own.ablation), Erased(leace), own.tier_order
        terms = final.kind.read() if name == TFIDF else None
        found, mlps, maps = Probing(reading, own.ridge, own.logistic, *tests, terms), None, None
        if config.mlp.enabled:
            training, alphas = (
                probe_with_mlps.named(f"{name}/mlp_probes"),
                own.ridge.alpha_by_split.tolist(),
            )
            mlps = run.stage(
                training, vectors=vectors, splits=splits, settings=config.mlp, alphas=alphas
            )
            found = with_mlps(found, mlps, splits)
        if config.umap.enabled:
            maps = run.stage(draw_maps.named(f"{name}/umap"), vectors=vectors, settings=config.umap)
        if name != TFIDF:
            names = rated.texts or [f"row {row}" for row in rated.rows]
            logging = log_projector.named(f"{name}/projector")
            run.stage(
                logging, vectors=vectors, splits=splits, names=names, tiers=rated.tiers, tag=name
            )
        return Probed(found, vectors, linear, final, mlps, maps)

    def transfer(self, name: str, probed: Probed, number: int, other: OtherFile) -> Transfer:
        rated, unseen = other.rated, other.unseen
        if rated.vectors is None:
            predicted = self._rate(name, probed, rated.texts or [], f"transfer_{number}")
        else:
            predicted = probed.final.probe.read().score(rated.vectors)
        rng = self.run.job.rng("transfer")
        found = agreement(
            predicted[unseen], self.rated.labels.score, rated.labels.take(unseen), rng
        )
        return Transfer(other.path, found, len(unseen), len(rated.rows) - len(unseen))

    def steer(self, name: str, judge: str, probed: dict[str, Probed]) -> Steered:
        config, vectors = self.config, probed[name].vectors
        spread = float(self.rated.labels.score.std())
        step = probed[name].final.probe.read().push(vectors.stage.rows(str(vectors.site)), spread)
        writing = self.run.stage(
            write_pushed.named(f"{name}/steering"),
            sentences=self.run.stage(
                stored.keep_sentences.named(f"{name}/prompts"), texts=self.rated.texts or []
            ),
            encoder=self._at_site(name),
            step=step.tolist(),
            sizes=config.embedding,
            settings=config.steering,
        )

        def rate(texts: list[str]) -> np.ndarray:
            return self._rate(judge, probed[judge], texts, f"judging_{name}")

        return judge_writing(writing, config.steering, judge, rate, spread, step)

    def _rate(self, name: str, probed: Probed, texts: list[str], purpose: str) -> np.ndarray:
        """The scores that a representation's frozen probe gives to other texts."""
        x: Matrix
        if name == TFIDF:
            x = probed.final.lexicon().vectors(texts)
        else:
            sentences = self.run.stage(
                stored.keep_sentences.named(f"{purpose}/sentences"), texts=texts
            )
            embedding = self._embed(f"{name}/{purpose}", sentences, self._at_site(name))
            x = embedding.rows(str(probed.vectors.site))
        return probed.final.probe.read().score(x)

    def _at_site(self, name: str) -> Encoder:
        """Without the other sites of a layer sweep."""
        site = self.config.models[name].site
        return replace(self.encoders[name], sites=(Site.parse(site),) if site else ())

    def _embed(self, label: str, sentences: Embedding, encoder: Encoder) -> Embedding:
        recipe, sizes = stored.embed.named(label), self.config.embedding
        embedding = self.run.stage(recipe, sentences=sentences, encoder=encoder, settings=sizes)
        truncated = embedding.rows("truncated")
        what = label.removesuffix("/embedding")
        console.say(f"{what}: {truncated.sum():,} of {len(truncated):,} sentences truncated")
        return embedding


def _gains(ours: Probing, baseline: Probing, splits: Splits) -> dict[str, Gain]:
    arrays = splits.file.read()
    held_out, groups = arrays["held_out"].mean(), len(np.unique(arrays["block"]))
    figures = {"ridge": "r2", "logistic": "f1", "mlp_regressor": "r2", "mlp_classifier": "f1"}
    return {
        f"{probe}_{figure}": paired_gain(
            getattr(getattr(ours, probe), f"{figure}_by_split"),
            getattr(getattr(baseline, probe), f"{figure}_by_split"),
            held_out / (1 - held_out),
            groups=groups,
        )
        for probe, figure in figures.items()
        if getattr(getattr(ours, probe), figure) is not None
    }
