"""The tracking study: texts with a known belief → every layer → probes, rivals and five claims."""

from dataclasses import replace

import numpy as np

from belief_lab.language.models import ModelSource
from belief_lab.runs.folder import Run
from belief_lab.studies.tracking import probes
from belief_lab.studies.tracking.findings import headlines, summary
from belief_lab.studies.tracking.maths.behaviour import behaviour, divergence
from belief_lab.studies.tracking.maths.claims import Claim, beyond_rivals, held_out_r2, r2_gain
from belief_lab.studies.tracking.maths.documents import Rows
from belief_lab.studies.tracking.maths.states import as_probabilities, graded_r, score_guesser
from belief_lab.studies.tracking.outputs import OUTPUTS, example, write_outputs
from belief_lab.studies.tracking.patching import assess_use
from belief_lab.studies.tracking.planning import open_source, plan
from belief_lab.studies.tracking.probes import Probed
from belief_lab.studies.tracking.reading import Stream, read_streams, untrain
from belief_lab.studies.tracking.results import (
    Checkpoint,
    Claims,
    Data,
    Joined,
    Labels,
    Layer,
    Posterior,
    Results,
    Rivals,
)
from belief_lab.studies.tracking.settings import TrackingConfig
from belief_lab.studies.tracking.sources import Source
from belief_lab.studies.tracking.texts import Texts

__all__ = ["OUTPUTS", "headlines", "plan", "run", "summary"]


def run(config: TrackingConfig, run: Run) -> Results:
    source, margin, rng = open_source(config), config.margin, run.job.rng
    made = source.make(run)
    subject = _probe(run, source, made.texts, made.model)
    untrained = _probe(
        run, source, made.texts, run.stage(untrain, source=made.model).model, "untrained/", subject
    )
    stream, rows, site = subject.stream, subject.stream.rows(), subject.best_site()
    read, by_chance = subject.values(site), untrained.values(untrained.best_site())
    rivals = run.stage(probes.fit_rivals, stream=stream, process=source.process).values.read()
    joined = _join(run, source, subject)

    decodable = Claim.of(r2_gain(read, None, rows, rng("decodable")), margin)
    beyond, contest = beyond_rivals(read, by_chance, rivals, rows, margin, rng("beyond"))
    behaved, predicts = None, Claim(reason=source.untested.get("predicts"))
    if source.process and not predicts.reason:
        outside = float(stream.column("outside")[rows.is_test].mean().clip(0))
        behaved, predicts = behaviour(
            stream.column("predicted"), outside, source.process, rows, margin, rng("kl")
        )
    patching, used = None, Claim(reason=source.untested.get("used"))
    if not used.reason:
        patching, used = assess_use(
            run, source, made.model, subject, beyond_rivals=beyond, predicts=predicts
        )
    observers, specificity = None, None
    specific = Claim(reason=source.untested.get("specific") or predicts.reason)
    if source.process:
        fitted = run.stage(probes.observe, stream=stream, components=config.process.components)
        observers = fitted.observers.read()
        if not specific.reason:
            specificity = fitted.specificity.read()
            specific = Claim.of(specificity.advantage, margin)

    layers = {
        s: Layer(s, *(held_out_r2(p.values(s), rows) for p in (subject, untrained)))
        for s in source.sites
    }
    scores = {name: held_out_r2(values, rows) for name, values in rivals.items()}
    next_token = rivals.get("next_token")
    results = Results(
        config.kind,
        config.model.name,
        source.states,
        margin,
        _data(source, stream, rows),
        Claims(decodable, beyond, used, predicts, specific),
        list(layers.values()),
        layers[site],
        Joined(
            held_out_r2(joined, rows),
            len(layers) * source.sizes.width > config.probes.joined_width,
            r2_gain(joined, read, rows, rng("joined")),
            None if next_token is None else r2_gain(joined, next_token, rows, rng("joined")),
        ),
        Rivals(**scores, untrained_model=held_out_r2(by_chance, rows)),
        contest,
        example(source, made.texts.read(), rows, read),
        patching,
        behaved,
        observers,
        specificity,
    )
    if source.process:
        wrong = run.stage(
            probes.probe_wrong_beliefs, stream=stream, site=site, process=source.process
        )
        results = replace(results, wrong_beliefs=wrong.r2.read())
    elif source.writer:
        exact = score_guesser(rows.belief, rows, rng("states"))
        graded = graded_r(read, rows), graded_r(rivals["bag_of_words"], rows)
        results = replace(results, posterior=Posterior(exact, *graded))
    else:
        results = replace(
            results, labels=_labels(subject, rivals["bag_of_words"], rows, rng("labels"))
        )
    if made.toy:
        history = []
        for step in source.checkpoints:
            earlier = _probe(run, source, made.texts, made.toy.at(step).model, f"step_{step}/")
            history.append(_checkpoint(step, earlier, _join(run, source, earlier, f"step_{step}/")))
        history.append(_checkpoint(config.transformer.steps, subject, joined))
        results = replace(results, toy=made.toy.scores.read(), training=history)
    write_outputs(run, source, results, rows, subject.readouts.at(site).read())
    return results


def _probe(
    run: Run,
    source: Source,
    texts: Texts,
    model: ModelSource,
    prefix: str = "",
    like: Probed | None = None,
) -> Probed:
    """A model that is read `like` another is only its rival, whose predictions are not needed."""
    reading = run.stage(
        read_streams.named(f"{prefix}streams"),
        source=replace(model, gpus=source.config.model.gpus),
        texts=texts,
        sites=source.sites,
        rows=source.config.probes.rows,
        alphabet=None if like else source.alphabet,
    )
    stream = Stream(texts, reading, source.sites, like.stream.reading if like else reading)
    return Probed(
        stream, run.stage(probes.probe_sites.named(f"{prefix}site_probes"), stream=stream)
    )


def _join(run: Run, source: Source, probed: Probed, prefix: str = "") -> np.ndarray:
    recipe = probes.probe_jointly.named(f"{prefix}joined_probe")
    return run.stage(recipe, probed=probed, width=source.config.probes.joined_width).values.read()


def _data(source: Source, stream: Stream, rows: Rows) -> Data:
    tested = (len(np.unique(ids[rows.is_test])) for ids in (rows.document, rows.group))
    sinks = int((~stream.reading.ordinary()).sum())
    return Data(
        documents=source.count,
        test_documents=next(tested),
        test_groups=next(tested),
        rows=len(rows),
        sinks=sinks,
        notes=source.lines,
        groups=source.groups,
        limited_by=source.limited_by,
    )


def _labels(subject: Probed, bag: np.ndarray, rows: Rows, rng: np.random.Generator) -> Labels:
    test = rows[rows.is_test]
    *sites, words = (
        score_guesser(as_probabilities(values, rows)[rows.is_test], test, rng)
        for values in (*map(subject.values, subject.stream.sites), bag)
    )
    return Labels(
        test.belief.mean(0).max(), dict(zip(subject.stream.sites, sites, strict=True)), words
    )


def _checkpoint(step: int, probed: Probed, joined: np.ndarray) -> Checkpoint:
    rows, best = probed.stream.rows(), probed.best_site()
    by_site = {site: held_out_r2(probed.values(site), rows) for site in probed.stream.sites}
    kl = divergence(probed.stream.column("predicted"), rows)[rows.is_test].mean()
    return Checkpoint(step, best, by_site[best], held_out_r2(joined, rows), kl, by_site)
