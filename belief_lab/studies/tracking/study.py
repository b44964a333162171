"""The tracking study: texts with a known belief → every layer → probes, rivals and five claims."""

from dataclasses import replace

import numpy as np

from belief_lab.language.models import ModelSource
from belief_lab.runs.folder import Run
from belief_lab.stats.claims import Claim
from belief_lab.studies.tracking import probes
from belief_lab.studies.tracking.findings import findings, headlines
from belief_lab.studies.tracking.labels.patching import assess_label_use
from belief_lab.studies.tracking.maths.behaviour import behaviour, divergence
from belief_lab.studies.tracking.maths.breakdowns import by_label, by_turn
from belief_lab.studies.tracking.maths.claims import beyond_rivals, held_out_r2, r2_gain
from belief_lab.studies.tracking.maths.documents import ProbedRows
from belief_lab.studies.tracking.maths.states import (
    ClassifierScores,
    as_probabilities,
    graded_r,
    score_classifier,
)
from belief_lab.studies.tracking.outputs import OUTPUTS, example, write_outputs
from belief_lab.studies.tracking.patching import assess_use
from belief_lab.studies.tracking.planning import open_source, plan
from belief_lab.studies.tracking.probes import ProbedStream
from belief_lab.studies.tracking.reading import Stream, read_streams, untrain
from belief_lab.studies.tracking.results import (
    Checkpoint,
    JoinedProbe,
    LabelScores,
    Layer,
    Posterior,
    Results,
    Rivals,
    TextCounts,
    TrackingClaims,
)
from belief_lab.studies.tracking.settings import TrackingConfig
from belief_lab.studies.tracking.sources import BeliefSource
from belief_lab.studies.tracking.texts import Texts

__all__ = ["OUTPUTS", "findings", "headlines", "plan", "run"]


def run(config: TrackingConfig, run: Run) -> Results:
    source = open_source(config)
    made = source.make(run)
    subject = _probe(run, source, made.texts, made.model)
    untrained_model = run.stage(untrain, source=made.model).model
    untrained = _probe(run, source, made.texts, untrained_model, "untrained/", like=subject)
    stream, rows = subject.stream, subject.stream.rows()
    rivals = run.stage(probes.fit_rivals, stream=stream, process=source.process).values.read()
    joined = _join(run, source, subject)

    results = _read_and_compare(run, source, subject, untrained, rivals, joined)
    if source.process:
        results = _test_predictions(run, source, stream, results)
    elif source.writer:
        results = replace(results, posterior=_posterior(run, subject, rivals))
    else:
        rivals |= {"untrained_model": untrained.values(untrained.best_site())}
        results = replace(results, labels=_label_scores(run, source, subject, rivals))
    results = _test_use(run, source, made.model, subject, untrained, results)
    if made.toy:
        history = []
        for step in source.checkpoints:
            earlier = _probe(run, source, made.texts, made.toy.at(step).model, f"step_{step}/")
            history.append(_checkpoint(step, earlier, _join(run, source, earlier, f"step_{step}/")))
        history.append(_checkpoint(config.transformer.steps, subject, joined))
        results = replace(results, toy=made.toy.scores.read(), training=history)
    write_outputs(run, source, results, rows, subject.readouts.at(results.best.site).read())
    return results


def _read_and_compare(
    run: Run,
    source: BeliefSource,
    subject: ProbedStream,
    untrained: ProbedStream,
    rivals: dict[str, np.ndarray],
    joined: np.ndarray,
) -> Results:
    """The results as far as the claims `decodable` and `beyond_rivals`."""
    config, rng, rows, site = source.config, run.job.rng, subject.stream.rows(), subject.best_site()
    read, by_chance = subject.values(site), untrained.values(untrained.best_site())
    beyond, contest = beyond_rivals(read, by_chance, rivals, rows, config.margin, rng("beyond"))
    claims = TrackingClaims(
        decodable=r2_gain(read, None, rows, rng("decodable")).claim(
            rows.test_groups, config.margin
        ),
        beyond_rivals=beyond,
        used=Claim(reason="patching.trials is 0"),
        predicts=Claim(reason=source.untested.get("predicts")),
        specific=Claim(reason=source.untested.get("specific")),
    )
    layers = {
        s: Layer(s, held_out_r2(subject.values(s), rows), held_out_r2(untrained.values(s), rows))
        for s in source.sites
    }
    scores = {name: held_out_r2(values, rows) for name, values in rivals.items()}
    over_next_token = None
    if "next_token" in rivals:
        over_next_token = r2_gain(joined, rivals["next_token"], rows, rng("joined"))
    return Results(
        source=config.kind,
        model=config.model.name,
        states=source.states,
        margin=config.margin,
        data=_counts(source, subject.stream, rows),
        claims=claims,
        layers=list(layers.values()),
        best=layers[site],
        joined=JoinedProbe(
            r2=held_out_r2(joined, rows),
            narrowed=len(layers) * source.sizes.width > config.probes.joined_width,
            over_best=r2_gain(joined, read, rows, rng("joined")),
            over_next_token=over_next_token,
        ),
        rivals=Rivals(**scores, untrained_model=held_out_r2(by_chance, rows)),
        contest=contest,
        example=example(source, subject.stream.texts.read(), rows, read),
    )


def _test_predictions(run: Run, source: BeliefSource, stream: Stream, results: Results) -> Results:
    """Add the claims `predicts` and `specific`, which need a process's exact predictions."""
    process, rows, margin = source.process, stream.rows(), results.margin
    assert process
    outside = float(stream.column("outside")[rows.is_test].mean().clip(0))
    predicted, rng = stream.column("predicted"), run.job.rng("kl")
    behaved, predicts = behaviour(predicted, outside, process, rows, margin, rng)
    fitted = run.stage(probes.observe, stream=stream, components=source.config.process.components)
    specificity, specific = None, Claim(reason=predicts.reason)
    if predicts.passed is not None:
        specificity = fitted.specificity.read()
        specific = specificity.advantage.claim(rows.test_groups, margin)
    site = results.best.site
    wrong = run.stage(probes.probe_wrong_beliefs, stream=stream, site=site, process=process)
    return replace(
        results,
        claims=replace(results.claims, predicts=predicts, specific=specific),
        behaviour=behaved,
        observers=fitted.observers.read(),
        specificity=specificity,
        wrong_beliefs=wrong.r2.read(),
    )


def _test_use(
    run: Run,
    source: BeliefSource,
    model: ModelSource,
    subject: ProbedStream,
    untrained: ProbedStream,
    results: Results,
) -> Results:
    """Add the claim `used`. By default it is tested at the best site that a block still reads."""
    settings, claims = source.config.patching, results.claims
    if not settings.trials:
        return results
    site = settings.site or subject.best_site([s for s in source.sites if not source.is_final(s)])
    if results.labels:
        rows, by_chance = subject.stream.rows(), untrained.values(untrained.best_site())
        gain = r2_gain(subject.values(site), by_chance, rows, run.job.rng("untrained"))
        swaps, used = assess_label_use(
            run,
            source,
            model,
            subject,
            site=site,
            beyond_rivals=claims.beyond_rivals,
            beyond_untrained=gain.claim(rows.test_groups, results.margin),
        )
        return replace(results, label_patching=swaps, claims=replace(claims, used=used))
    patching, used = assess_use(
        run,
        source,
        model,
        subject,
        site=site,
        beyond_rivals=claims.beyond_rivals,
        predicts=claims.predicts,
    )
    return replace(results, patching=patching, claims=replace(claims, used=used))


def _probe(
    run: Run,
    source: BeliefSource,
    texts: Texts,
    model: ModelSource,
    prefix: str = "",
    like: ProbedStream | None = None,
) -> ProbedStream:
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
    return ProbedStream(
        stream, run.stage(probes.probe_sites.named(f"{prefix}site_probes"), stream=stream)
    )


def _join(run: Run, source: BeliefSource, probed: ProbedStream, prefix: str = "") -> np.ndarray:
    recipe = probes.probe_jointly.named(f"{prefix}joined_probe")
    return run.stage(recipe, probed=probed, width=source.config.probes.joined_width).values.read()


def _counts(source: BeliefSource, stream: Stream, rows: ProbedRows) -> TextCounts:
    return TextCounts(
        documents=source.count,
        test_documents=len(np.unique(rows.document[rows.is_test])),
        test_groups=rows.test_groups,
        rows=len(rows),
        sinks=int((~stream.reading.ordinary()).sum()),
        notes=source.lines,
        groups=source.groups,
        limited_by=source.limited_by,
        file=source.file,
    )


def _posterior(run: Run, subject: ProbedStream, rivals: dict[str, np.ndarray]) -> Posterior:
    rows = subject.stream.rows()
    return Posterior(
        exact=score_classifier(rows.belief, rows, run.job.rng("states")),
        graded_r=graded_r(subject.values(subject.best_site()), rows),
        graded_r_bag_of_words=graded_r(rivals["bag_of_words"], rows),
    )


def _label_scores(
    run: Run, source: BeliefSource, subject: ProbedStream, rivals: dict[str, np.ndarray]
) -> LabelScores:
    rows, rng = subject.stream.rows(), run.job.rng("labels")
    test, read = rows[rows.is_test], subject.values(subject.best_site())

    def scores(values: np.ndarray) -> ClassifierScores:
        return score_classifier(as_probabilities(values, rows)[rows.is_test], test, rng)

    return LabelScores(
        commonest=test.belief.mean(0).max(),
        sites={site: scores(subject.values(site)) for site in source.sites},
        bag_of_words=scores(rivals["bag_of_words"]),
        has_spans=source.has_spans,
        by_label=by_label(read, rivals, rows, source.states),
        by_turn=by_turn(read, rivals, rows, source.roles, rng) if source.roles else [],
        turns_from_telling=source.config.data.turn_column is not None,
    )


def _checkpoint(step: int, probed: ProbedStream, joined: np.ndarray) -> Checkpoint:
    rows, best = probed.stream.rows(), probed.best_site()
    by_site = {site: held_out_r2(probed.values(site), rows) for site in probed.stream.sites}
    return Checkpoint(
        step=step,
        site=best,
        r2=by_site[best],
        joined_r2=held_out_r2(joined, rows),
        kl=divergence(probed.stream.column("predicted"), rows)[rows.is_test].mean(),
        by_site=by_site,
    )
