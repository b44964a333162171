"""A geometry run's findings in plain sentences, and as a row of a sweep's comparison."""

from collections.abc import Iterator, Sequence
from pathlib import PurePath

from belief_lab.report.corners import as_words
from belief_lab.report.findings import Findings, Point
from belief_lab.report.numbers import LEAST_P, counted, number, significant
from belief_lab.report.tables import Table
from belief_lab.studies.geometry.methods import METHODS
from belief_lab.studies.geometry.report.leading import (
    MOSTLY_TOKEN,
    best_matches,
    candidates,
    finds,
    leading,
    nulls,
    token_share,
)
from belief_lab.studies.geometry.results import CandidateResult, EarlierResult, Results
from belief_lab.studies.geometry.updating import NO_TOKENS, UNORDERED

WORDS = 3
BELIEF_LIKE = "a state that the model carries forward, updates with each token and uses"


def findings(results: Results) -> Findings:
    background, lead = results.background, leading(results)
    points: list[Point] = []
    if background.confirms:
        answer = " ".join(_confirmed(entry, results) for entry in results.candidates)
        points += _then_and_now(results)
    elif background.subject.kind == "arrays":
        answer, points = _of_one_cluster(lead), [_shape(lead)]
    elif finds(results):
        answer = _found(results)
    else:
        tested = counted(len(candidates(results)), "tested candidate")
        answer = f"Nothing belief-like was found among {tested}."
        points.append(Point("Nearest miss", f"{lead.id}. {lead.verdict.reason}"))
    if lead.verdict.belief_like and (described := " ".join(_description(lead))):
        points.append(Point(f"What {lead.id} is", described))
    if how_sure := " ".join(_how_sure(results)):
        points.append(Point("How sure", how_sure))
    points += [*_against_truth(results), Point("Next", _next_step(results, lead))]
    kind = "Confirmation" if background.confirms else "Belief geometry"
    return Findings(
        title=f"{kind} in {_model(results)}",
        studied=_studied(results),
        answer=answer,
        points=points,
        warnings=background.sae.warnings if background.sae else (),
    )


def headlines(results: Results) -> Table:
    row: dict[str, object] = {}
    for name, entries in (("candidates", candidates(results)), ("nulls", nulls(results))):
        row |= {
            name: len(entries),
            f"{name} passing the published test": sum(
                bool(entry.measured.published.passed) for entry in entries
            ),
            f"{name} belief-like": sum(bool(entry.verdict.belief_like) for entry in entries),
        }
    row["found"] = "; ".join(f"{e.id} K={e.ranked.n_vertices}" for e in finds(results)) or "none"
    if sae := results.background.sae:
        row |= {"SAE variance explained": sae.variance_explained, "SAE L0": sae.l0}
    for title, r2 in _recovered(results).items():
        row[f"recovery R², {title}"] = r2
    return Table(None, [row])


def _model(results: Results) -> str:
    subject = results.background.subject
    unnamed = {"process": "a toy transformer", "arrays": "a given cluster"}
    return unnamed.get(subject.kind) or PurePath(str(subject.name)).name


def _studied(results: Results) -> str:
    subject = results.background.subject
    counts, model = subject.counts, subject.name or _model(results).capitalize()
    site = f" at {subject.site}" if subject.site else ""
    size = counted(counts.tokens, "row" if subject.kind == "arrays" else "token")
    if counts.sampled:
        return f"{model}{site}, on {size} that it wrote itself, since no corpus was given."
    return f"{model}{site}, on {size}{f' of {subject.data}' if subject.data else ''}."


def _found(results: Results) -> str:
    found, tested = finds(results), counted(len(candidates(results)), "tested candidate")
    names = []
    for whole in (entry for entry in found if not entry.part_of):
        parts = [entry.id for entry in found if entry.part_of == whole.id]
        names.append(f"{whole.id} (which holds {_listed(parts)})" if parts else whole.id)
    states = counted(len(names), "belief-like state")
    return (
        f"{states} {'was' if len(names) == 1 else 'were'} found among {tested}: {_listed(names)}."
        f" {'It' if len(names) == 1 else 'Each'} is {BELIEF_LIKE}."
    )


def _of_one_cluster(entry: CandidateResult) -> str:
    verdict = entry.verdict
    if verdict.belief_like is None:
        return f"The cluster has no verdict: {verdict.reason.removeprefix('No verdict: ')}"
    return f"The cluster is {'' if verdict.belief_like else 'not '}belief-like. {verdict.reason}"


def _shape(entry: CandidateResult) -> Point:
    words = {True: "is", False: "was not shown to be", None: "has too little data to be called"}
    vertices = entry.ranked.n_vertices
    return Point("Shape", f"With {vertices} vertices, it {words[entry.verdict.mixture]} a mixture.")


def _confirmed(entry: CandidateResult, results: Results) -> str:
    verdict, earlier = entry.verdict, (results.earlier or {}).get(entry.id)
    if verdict.belief_like and earlier and not earlier.belief_like:
        return f"{entry.id} is belief-like on the new data, though the first run did not show it."
    if verdict.belief_like:
        return f"{entry.id} is confirmed: on new data, every claim holds again."
    if verdict.belief_like is None:
        why = verdict.reason.removeprefix("No verdict: ")
        return f"{entry.id} is neither confirmed nor ruled out: {why}"
    return f"{entry.id} is not confirmed. {verdict.reason}"


def _then_and_now(results: Results) -> Iterator[Point]:
    frozen = f"The candidates come frozen from {results.background.confirms}; the data is new."
    yield Point("First run", frozen)
    for entry in results.candidates:
        if results.earlier and (changes := _changes(results.earlier[entry.id], entry)):
            yield Point(f"{entry.id}, then and now", f"{'; '.join(changes)}.")


def _changes(earlier: EarlierResult, entry: CandidateResult) -> list[str]:
    return [
        f"{name} {significant(then.effect)} → {significant(entry.dynamics[name].effect)}"
        for name, then in earlier.dynamics.items()
        if then.effect is not None and name in entry.dynamics
    ]


def _description(entry: CandidateResult) -> Iterator[str]:
    meaning, memory, share = entry.meaning, entry.memory, token_share(entry)
    if entry.part_of:
        yield f"It is a part of {entry.part_of}."
    if meaning:
        promoted = [as_words(vertex.promotes)[:WORDS] for vertex in meaning.vertices]
        quoted = [", ".join(f"“{word}”" for word in words) for words in promoted]
        yield f"A push toward each corner promotes {'; or '.join(quoted)}."
        if entry.verdict.mixture is False and len(promoted) > 2:
            yield "Its shape was not shown to be a simplex, so those corners are only extremes."
    if meaning and meaning.source_r2 is not None:
        yield f"It tells which file is being read with R² {number(meaning.source_r2, 2)}."
    if share is not None and share > MOSTLY_TOKEN:
        yield f"The current token alone explains most of it, {share:.0%}."
    elif share is not None:
        yield f"The current token alone explains {max(0, share):.0%} of it."
    if memory and memory.half_life:
        yield f"Its correlation with itself halves within {counted(memory.half_life, 'token')}."
    elif memory and memory.lags:
        longest = counted(memory.lags[-1], "token")
        yield f"Its correlation with itself has not halved after {longest}."


def _how_sure(results: Results) -> Iterator[str]:
    real, random = candidates(results), nulls(results)
    if p_values := [e.verdict.p_holm for e in finds(results) if e.verdict.p_holm is not None]:
        largest = significant(max(*p_values, LEAST_P))
        yield f"Allowing for the number tested, p is {largest} or less."
    undecided = sum(entry.verdict.belief_like is None for entry in real)
    if undecided and len(real) > 1:
        yield f"For {undecided} of the {len(real)} candidates there is no verdict."
    if random:
        passed = sum(bool(entry.verdict.belief_like) for entry in random) or "none"
        yield f"Of {counted(len(random), 'null')}, made at random, {passed} came out belief-like."
    yield from results.background.subject.counts.grouping or ()


def _recovered(results: Results) -> dict[str, float]:
    """The mean R² of the true beliefs, by the title of each method that ran."""
    recovery = results.background.recovery
    methods = recovery.methods if recovery else {}
    return {METHODS[name].title: scored.mean_r2 for name, scored in methods.items() if scored}


def _against_truth(results: Results) -> Iterator[Point]:
    recovery, model = results.background.recovery, results.background.model
    if not recovery or not model:
        return
    found, matches = {entry.id for entry in finds(results)}, best_matches(recovery)
    missed = [name for name, match in matches.items() if match.candidate not in found]
    matched = f"{len(matches) - len(missed)} of the process's {counted(len(matches), 'part')}"
    missing = f" Missed: {_listed(missed)}." if missed else ""
    yield Point("Against the truth", f"Belief-like candidates match {matched}.{missing}")
    scores = [f"{number(r2, 2)} by {title}" for title, r2 in _recovered(results).items()]
    baselines = recovery.baselines
    sentences = [f"The true beliefs are recovered with held-out R² {_listed(scores)}."]
    if baselines.random_partition is not None:
        sentences.append(f"Clusters made at random give {number(baselines.random_partition, 2)}.")
    sentences += [
        f"The current token alone gives {number(baselines.current_token, 2)}, and the whole"
        f" residual stream {number(baselines.full_residual, 2)}.",
        f"The transformer is within {number(model.kl_to_optimal)} nats of the best possible"
        " predictor.",
    ]
    yield Point("Recovery", " ".join(sentences))


def _next_step(results: Results, lead: CandidateResult) -> str:
    verdict, background = lead.verdict, results.background
    if not lead.dynamics:
        return "Run its config again, to test updating."
    if UNORDERED in verdict.reason or NO_TOKENS in verdict.reason:
        return "Give each row's token and position."
    if verdict.belief_like is None:
        return "Give it more documents."
    if not verdict.belief_like and background.confirms:
        return "Search this data itself; the first run's state may belong to its own corpus."
    if not verdict.belief_like:
        return "Try another layer or more text, or the atlas, which searches every layer."
    hypothesis = "To ask whether the update is Bayes' rule, put a hypothesis to the tracking study."
    if background.confirms:
        return hypothesis
    how = "" if background.subject.kind == "arrays" else " with --confirm.run"
    return f"Test it on other data{how}. {hypothesis}"


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)
