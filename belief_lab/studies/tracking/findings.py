"""What a tracking run showed and did not show, in plain sentences."""

import re
from pathlib import Path
from typing import Any

from belief_lab.datamodules.tables import BUNDLED_NOTE
from belief_lab.report.claims import status
from belief_lab.report.findings import Findings, Point
from belief_lab.report.numbers import counted, significant
from belief_lab.report.tables import Table
from belief_lab.stats.claims import Claim
from belief_lab.studies.tracking.maths.alternatives import ANY_PROCESS
from belief_lab.studies.tracking.maths.breakdowns import TurnAccuracy
from belief_lab.studies.tracking.maths.claims import Estimate
from belief_lab.studies.tracking.maths.observers import Observers
from belief_lab.studies.tracking.results import LabelScores, Posterior, Results
from belief_lab.studies.tracking.tables import claim_rows, parameters, rival_scores, shown_claims

FEW_GROUPS = 10
EXPLAINS_MOST = 0.9
TOLD_TURNS = 8
"""The turns that the text lists. The table has all."""


def findings(results: Results) -> Findings:
    model = Path(results.model).name if results.model else "the toy transformer"
    points = [_claim_point(results, row.name, row.claim) for row in shown_claims(results)]
    if results.observers:
        points.append(Point("Observers", _observers(results.observers)))
    if results.posterior:
        points.append(Point("Posterior", _posterior(results.posterior)))
    if results.labels:
        points.append(Point("Accuracy", _accuracy(results.labels, results.best.site)))
    if results.labels and results.labels.by_turn:
        points.append(Point("By turn", _turns(results.labels)))
    if results.toy:
        points.append(Point("Joined", _joined(results)))
    groups = counted(results.data.test_groups, "test group")
    intervals = f"Brackets are 95% intervals over {groups}."
    points.append(Point("Groups", " ".join([*results.data.groups, intervals])))
    points.append(Point("Next", _next(results)))
    return Findings(
        title=f"Does {model} track the {'label' if results.labels else 'belief'}?",
        studied=f"This run studies {model} on {_texts(results)}.",
        answer=_answer(results),
        points=[Point(each.topic, re.sub(r"(?<=[ (])-(?=\d)", "−", each.text)) for each in points],
        warnings=[note for note in results.data.notes if note == BUNDLED_NOTE],
    )


def headlines(results: Results) -> Table:
    row: dict[str, Any] = {"best site": results.best.site, "R²": results.best.r2}
    row |= {f"R², {title}": r2 for title, r2 in rival_scores(results).items()}
    for each in claim_rows(results):
        row |= {each.name: each.claim.passed, f"{each.name}, effect": each.claim.effect}
    if results.behaviour:
        row |= {"KL": results.behaviour.kl, "KL, order 1": results.behaviour.kl_order_1}
    if results.observers:
        row["bayes explains"] = results.observers.bayes.explained
        row["leaky explains"] = results.observers.leaky.explained
    return Table(None, [row])


def _texts(results: Results) -> str:
    data = results.data
    if results.source == "process":
        process = data.notes[0].removeprefix("Process: ").rpartition(", with")[0]
        return f"{data.documents:,} texts of the process {process}"
    if results.source == "prompts":
        return f"{data.documents:,} texts, each written after one of {len(results.states)} prompts"
    origin = f" of {data.file}" if data.file else ""
    return f"{data.documents:,} texts{origin}, with {len(results.states)} labels"


def _within(found: Estimate | Claim, form: str = ".0%") -> str:
    assert found.interval
    low, high = found.interval
    form = form.replace(".", "z.")  # no −0%
    return f"{found.effect:{form}} ({low:{form}} to {high:{form}})"


def _answer(results: Results) -> str:
    claims, what = results.claims, "label" if results.labels else "belief"
    if not claims.decodable.passed:
        return f"The {what} was not shown to be linearly readable from this model."
    if not claims.beyond_rivals.passed:
        read = f"The {what} can be read from this model, but not clearly better than by its rivals"
        if claims.used.passed:
            return f"{read}. The model does use it: its output follows an edit."
        return f"{read}, so the reading does not show that the model tracks it."
    if results.source == "process" and not claims.specific.passed:
        what = "belief, or a related one,"
    held = f"This model holds the {what} in a linear form, beyond what its rivals give"
    patching = results.patching or results.label_patching
    if claims.used.passed and patching:
        held += ", and its output follows it"
        if patching.is_final:
            held += " when edited after the last block"
    elif claims.used.passed is False:
        held += ", but was not shown to use it"
    if claims.specific.passed:
        held += ". This process fits it better than the alternatives do"
    elif claims.specific.passed is False:
        held += ". This process was not shown to fit it better than the alternatives do"
    if not claims.predicts.interval:
        return f"{held}."
    if claims.predicts.passed:
        return f"{held}. It predicts better than anything that sees only the last token."
    is_worse = claims.predicts.interval[1] < 0
    return (
        f"{held}. It {'predicts worse' if is_worse else 'was not shown to predict better'} than a"
        " table that sees only the last token: a readable belief does not make it a good Bayesian."
    )


def _claim_point(results: Results, name: str, claim: Claim) -> Point:
    if claim.reason:
        return Point(name, f"{status(claim)}, as {claim.reason}.")
    describe = {
        "decodable": _decodable,
        "beyond_rivals": _beyond,
        "used": _label_used if results.labels else _belief_used,
        "predicts": _predicts,
        "specific": _specific,
    }[name]
    return Point(name, f"{status(claim)}. {describe(results, claim)}")


def _decodable(results: Results, claim: Claim) -> str:
    return (
        f"A linear probe at {results.best.site}, the best site on select texts, has R²"
        f" {_within(claim, '.2f')} on test texts."
    )


def _beyond(results: Results, claim: Claim) -> str:
    ranked = sorted(rival_scores(results).items(), key=lambda rival: -rival[1])
    listed = ", ".join(f"{title} {r2:z.2f}" for title, r2 in ranked)
    return (
        f"The stream removes {_within(claim)} of the error that the strongest rival leaves. The"
        f" rivals' R²: {listed}."
    )


def _belief_used(results: Results, claim: Claim) -> str:
    found = results.patching
    assert found and claim.effect is not None
    widest = found.windows[-1]
    where = "position" if found.is_final else counted(widest.positions, "position")
    text = (
        f"Given another text's belief at its last {where}, at {found.site}, the output moves"
        f" {_within(widest.moved)} as far as Bayes' rule would, on average. Trial by trial, that"
        f" closes {_within(claim)} of the squared gap to Bayes' output along that move; one random"
        f" direction in twenty closes {found.chance:z.0%}."
    )
    if claim.passed and claim.effect <= found.chance:
        text += " It is no luck, since the unedited output follows the belief too."
    if found.is_final:
        text += " No block follows that site, so the unembedding alone reads the edit."
    return text


def _label_used(results: Results, claim: Claim) -> str:
    found = results.label_patching
    assert found and claim.interval
    low, high = map(significant, claim.interval)
    return (
        f"Patched at {found.site} from a text with another label, the label's directions raise the"
        f" next token's loss by {significant(found.other_label.effect)} nats. A patch from the same"
        f" label raises it by {significant(found.same_label.effect)}, and one along random"
        f" directions by {significant(found.random.effect)}. The excess is"
        f" {significant(claim.effect)} ({low} to {high})."
    )


def _predicts(results: Results, claim: Claim) -> str:
    found = results.behaviour
    assert found
    text = (
        f"Its KL from the exact prediction is {found.kl:.3g} nats, against"
        f" {found.kl_order_1:.3g} from the last token alone and {found.kl_order_0:.3g} from none."
    )
    if found.outside_alphabet > 0.0005:
        text += f" It gives {found.outside_alphabet:.1%} to tokens outside the alphabet."
    return text


def _specific(results: Results, claim: Claim) -> str:
    found = results.specificity
    assert found
    best = next(each for each in found.alternatives if each.name != ANY_PROCESS)
    name = f"{best.name} ({parameters(best.parameters, most=6)})" if best.parameters else best.name
    text = (
        f"The hypothesis misses the model's predictions by {found.error:.3g}, in units of what"
        f" earlier tokens add to the last. The best fitted alternative, {name}, misses them by"
        f" {best.error:.3g}"
    )
    if best is not (nearest := found.alternatives[0]):
        text += f", and the nearest of all other processes by {nearest.error:.3g}"
    return f"{text}. The advantage of the hypothesis is {_within(claim)}."


def _observers(found: Observers) -> str:
    if found.bayes_over_leaky.interval[0] <= 0:
        verdict = "so they are not shown to be Bayesian"
    elif found.bayes.explained < EXPLAINS_MOST:
        verdict = "so Bayes is the nearer, and leaves much unexplained"
    else:
        verdict = "so they are close to a Bayesian's"
        if found.bayes.parameters:
            verdict += f" with {parameters(found.bayes.parameters, most=6)}"
    return (
        f"Bayes' filter with free parameters explains {max(0, found.bayes.explained):.2f} of the"
        f" variance of its predictions, and a leaky counter {max(0, found.leaky.explained):.2f},"
        f" {verdict}."
    )


def _posterior(found: Posterior) -> str:
    first, last = found.exact.by_position[0], found.exact.by_position[-1]
    text = (
        f"The exact belief in the true state goes from {first.true_state:.2f} to"
        f" {last.true_state:.2f} along a text, with a calibration error of"
        f" {found.exact.calibration_error:.3f}."
    )
    if found.graded_r is not None and found.graded_r_bag_of_words is not None:
        text += (
            " Among rows of one state and position, the probe follows it with r ="
            f" {found.graded_r:.2f}, and the bag of words with {found.graded_r_bag_of_words:.2f}."
        )
    return text


def _accuracy(found: LabelScores, site: str) -> str:
    best = found.sites[site]
    text = (
        f"The probe gives the right label at {best.overall.accuracy:.0%} of positions, the bag of"
        f" words at {found.bag_of_words.overall.accuracy:.0%}, and the commonest label at"
        f" {found.commonest:.0%}."
    )
    if best.rise and not found.has_spans:
        rise = _within(best.rise, "+.0%")
        text += f" From a text's first quarter to its last, its accuracy changes by {rise}."
    return text


def _turns(found: LabelScores) -> str:
    def described(at: TurnAccuracy) -> str:
        return (
            f"turn {at.turn}, {at.probe.effect:.0%} ({max(at.rivals.values()):.0%},"
            f" {at.commonest:.0%})"
        )

    nearest = sorted(found.by_turn, key=lambda at: abs(at.turn))[:TOLD_TURNS]
    listed = "; ".join(described(at) for at in sorted(nearest, key=lambda at: at.turn))
    zero = "tells the label" if found.turns_from_telling else "opens the chat"
    return (
        f"The probe's accuracy, with that of the best rival and of chance: {listed}. Turn 0 is the"
        f" message that {zero}."
    )


def _joined(results: Results) -> str:
    return (
        f"All sites joined give R² {results.joined.r2:.3f}, which differs from the best single site"
        f" by {_within(results.joined.over_best, '+.3f')}."
    )


def _next(results: Results) -> str:
    claims, setting = results.claims, results.data.limited_by
    unsettled = []
    for row in claim_rows(results):
        low, high = row.claim.interval or (0, 0)
        if row.claim.passed is False and low <= (row.margin or 0) < high:
            unsettled.append(row.name)
    if unsettled == ["used"]:
        patching, swaps = results.patching, results.label_patching
        has_more_to_patch = swaps.texts < results.data.test_documents if swaps else bool(patching)
        setting = "patching.trials" if has_more_to_patch else setting
    if unsettled or results.data.test_groups < FEW_GROUPS:
        more = f"Raise --{setting}" if setting else "Add independent texts to the table"
        return f"{more} to settle {' and '.join(unsettled) or 'the claims'}."
    if claims.beyond_rivals.passed and claims.used.passed is False:
        return "Try another --patching.site."
    return "Repeat with another --seed, or another model."
