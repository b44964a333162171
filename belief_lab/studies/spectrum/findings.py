"""A spectrum run's findings in sentences."""

from pathlib import PurePath

from belief_lab.report.claims import ClaimRow
from belief_lab.report.findings import Findings, Point
from belief_lab.report.numbers import counted, number, span
from belief_lab.stats.claims import Claim
from belief_lab.studies.spectrum.maths.probing import Permutation
from belief_lab.studies.spectrum.names import display_names
from belief_lab.studies.spectrum.results import RepresentationResult, Results

SAYS = {
    "decodable": "a linear probe reads the score (R²)",
    "ordered": "the tiers lie in their order (a correlation, tested against other orders)",
    "beyond_tfidf": "it does better than counting words (gain in R²)",
    "steers": "pushing the model moves its text (standard deviations of the ratings)",
}
BUNDLED_WARNING = (
    "These are the bundled sentences, model-written and model-labelled. They show the tool and are"
    " evidence of nothing. Give rated sentences of your own with --data.path."
)


def findings(results: Results) -> Findings:
    names, found = display_names(results), results.representations
    points = [Point(names[key], " ".join(_sentences(each))) for key, each in found.items()]
    if results.data.groups:
        points.append(Point("Groups", " ".join(results.data.groups)))
    points.append(Point("Next", _next_step(results)))
    return Findings(
        title="Spectrum probing: can the rating be read?",
        studied=_studied(results),
        answer=_answer(results),
        points=points,
        warnings=[BUNDLED_WARNING] if results.data.bundled else [],
    )


def leading_key(results: Results) -> str:
    """The representation of highest R², among those that were shown to hold the score if any."""
    found = results.representations
    shown = [key for key, each in found.items() if each.claims["decodable"].passed]
    return max(shown or found, key=lambda key: found[key].ridge.r2)


def claim_rows(each: RepresentationResult) -> list[ClaimRow]:
    says = SAYS | {
        f"transfers_{n}": f"the frozen probe reads {PurePath(transfer.file).name} (r)"
        for n, transfer in enumerate(each.transfer, 1)
    }
    return [
        ClaimRow(name, claim, says[name], margin=None if name == "ordered" else 0)
        for name, claim in each.claims.items()
    ]


def _studied(results: Results) -> str:
    data = results.data
    rows = "model-written and model-labelled sentences" if data.bundled else "rows"
    source = f" of {PurePath(data.file).name}" if data.file else ""
    return (
        f"Probes of {_listed(list(display_names(results).values()))} on {results.n_rows:,}"
        f" {rows}{source}, in {len(results.tiers)} tiers. Figures are held-out means over"
        f" {results.protocol.splits.count} splits."
    )


def _answer(results: Results) -> str:
    key = leading_key(results)
    name, claim = display_names(results)[key], results.representations[key].claims["decodable"]
    figure = f"R² {_estimate(claim)}"
    if claim.passed:
        return " ".join(
            [f"A linear probe reads the score from {name} with {figure}.", *_rivals(results, key)]
        )
    if claim.passed is None:
        return (
            f"Nothing was tested against enough shuffled ratings to say. The best is {name}, with"
            f" {figure}."
        )
    return (
        f"No representation was shown to hold the score. The nearest miss is {name}, with"
        f" {figure}. A weak or curved signal could still be there."
    )


def _rivals(results: Results, best: str) -> list[str]:
    names = display_names(results)
    beaten: list[str] = []
    level: list[str] = []
    for pair in results.comparisons:
        if best in (pair.a, pair.b):
            other, (low, high) = pair.b if pair.a == best else pair.a, pair.interval
            is_beaten = low > 0 if pair.a == best else high < 0
            (beaten if is_beaten else level).append(names[other])
    sentences = [f"That is clearly above {_listed(beaten)}."] if beaten else []
    if level:
        sentences.append(f"It is not clearly above {_listed(level)}.")
    return sentences


def _sentences(each: RepresentationResult) -> list[str]:
    claims, decodable = each.claims, each.claims["decodable"]
    verb = {
        True: "reads the score, with",
        False: "was not shown to read the score:",
        None: "has, with no verdict,",
    }[decodable.passed]
    lines = [
        f"A linear probe {verb} R² {_estimate(decodable)}; {_shuffles(each.permutation)}.",
        f"For the tier, F1 is {each.logistic.f1:.2f}.",
    ]
    if decodable.passed is False:
        if decodable.reason:
            lines.append(f"The claim fails: {decodable.reason}.")
    else:
        lines += _order(claims["ordered"])
        if gain := claims.get("beyond_tfidf"):
            verdict = "beats" if gain.passed else "was not shown to beat"
            lines.append(f"It {verdict} TF-IDF: the gain in R² is {_estimate(gain)}.")
    for n, transfer in enumerate(each.transfer, 1):
        r = _estimate(claims[f"transfers_{n}"])
        lines.append(f"On {PurePath(transfer.file).name} the frozen probe has r = {r}.")
    if steers := claims.get("steers"):
        lines.append(_steering(steers))
    return lines


def _shuffles(test: Permutation) -> str:
    if test.score_p is None:
        return f"not tested against shuffled ratings, as {test.score_reason}"
    return f"p = {test.score_p:.2g} against {counted(len(test.score_null), 'shuffle')}"


def _order(claim: Claim) -> list[str]:
    if claim.p is None:
        return []
    if claim.passed is None:
        return [f"The tiers' order has no verdict: {claim.reason}."]
    verdict = "lie" if claim.passed else "were not shown to lie"
    return [f"The tiers {verdict} in their order from low to high (p = {claim.p:.2g})."]


def _steering(claim: Claim) -> str:
    if claim.reason:
        return f"Steering shows nothing, as {claim.reason}."
    if claim.passed:
        verdict = "moves its text with the dose"
    elif claim.interval and claim.interval[1] < 0:
        verdict = "moves its text against the dose"
    else:
        verdict = "was not shown to move its text"
    return (
        f"Steering {verdict}, beyond random directions. From the lowest dose to the highest, the"
        f" rating rises by {_estimate(claim)} standard deviations."
    )


def _next_step(results: Results) -> str:
    found = results.representations
    best = found[leading_key(results)]
    if best.claims["decodable"].passed is None:
        return "Test against shuffled ratings with --probes.permutations 200."
    if not best.claims["decodable"].passed:
        return "Try more rows, another model, or a layer sweep."
    steps = []
    if not best.transfer:
        steps.append("Try the probes on another rated file with --data.transfer.")
    can_be_steered = any(each.reading and each.reading.site for each in found.values())
    if can_be_steered and not any(each.steering for each in found.values()):
        steps.append("Ask whether the model uses the score with --steering.enabled true.")
    return " ".join(steps) or "Repeat it with another model and --seed."


def _estimate(claim: Claim) -> str:
    effect = number(claim.effect, 2)
    return f"{effect} ({span(claim.interval, 2)})" if claim.interval else effect


def _listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
