"""What a tracking run showed and did not show, in plain sentences."""

import re
from typing import Any

from belief_lab.studies.tracking.maths.alternatives import ANY_PROCESS
from belief_lab.studies.tracking.tables import RIVALS, Results, parameters

FEW_GROUPS = 10
EXPLAINS_MOST = 0.9


def summary(results: Results) -> list[str]:
    claims = results["claims"]
    lines = [_meaning(results)]
    for name, claim in claims.items():
        if claim["reason"]:
            lines.append(f"{name}: {status(claim)}, as {claim['reason']}.")
        else:
            lines.append(f"{name}: {status(claim)}. {TELLERS[name](results, claim)}")
    extras = {"observers": _observers, "posterior": _posterior, "labels": _labels, "toy": _joined}
    lines += [tell(results) for key, tell in extras.items() if results[key]]
    lines += results["data"].get("groups", [])
    return [re.sub(r"(?<=[ (])-(?=\d)", "−", line) for line in (*lines, _next(results))]


def headlines(results: Results) -> list[dict[str, Any]]:
    row = {"best site": results["best"]["site"], "R²": results["best"]["r2"]}
    row |= {f"R², {RIVALS[name]}": r2 for name, r2 in results["rivals"].items()}
    for name, claim in results["claims"].items():
        row |= {name: claim["passed"], f"{name}, effect": claim["effect"]}
    if found := results["behaviour"]:
        row |= {"KL": found["kl"], "KL, order 1": found["kl_order_1"]}
    if found := results["observers"]:
        row |= {f"{name} explains": found[name]["explained"] for name in ("bayes", "leaky")}
    return [row]


def status(claim: dict[str, Any]) -> str:
    return {True: "shown", False: "not shown", None: "not tested"}[claim["passed"]]


def _within(found: dict[str, Any], form: str = ".0%") -> str:
    low, high = found["interval"]
    form = form.replace(".", "z.")  # no −0%
    return f"{found['effect']:{form}} ({low:{form}} to {high:{form}})"


def _meaning(results: Results) -> str:
    passed = {name: claim["passed"] for name, claim in results["claims"].items()}
    used, predicts, specific = passed["used"], passed["predicts"], passed.get("specific")
    what = "label" if results["labels"] else "belief"
    if not passed["decodable"]:
        return f"The {what} was not shown to be linearly readable from this model."
    if not passed["beyond_rivals"]:
        return (
            f"The {what} can be read from this model, but not clearly better than without its"
            " training, so the reading does not show that the model tracks it."
        )
    if results["source"] == "process" and not specific:
        what = "belief, or a related one,"
    held = f"This model holds the {what} in a linear form, beyond what its rivals give"
    if used is not None:
        held += ", and its output follows it" if used else ", but was not shown to use it"
    if used and results["patching"]["is_final"]:
        held += " when edited after the last block"
    if specific:
        held += ". This process fits it better than the alternatives do"
    elif specific is False:
        held += ". This process was not shown to fit it better than the alternatives do"
    if predicts is None:
        return f"{held}."
    if predicts:
        return f"{held}. It predicts better than anything that sees only the last token."
    worse = results["claims"]["predicts"]["interval"][1] < 0
    return (
        f"{held}. It {'predicts worse' if worse else 'was not shown to predict better'} than a"
        " table that sees only the last token: a readable belief does not make it a good Bayesian."
    )


def _decodable(results: Results, claim: dict[str, Any]) -> str:
    return (
        f"A linear probe at {results['best']['site']}, the best site on select texts, has R²"
        f" {_within(claim, '.2f')} on test texts."
    )


def _beyond(results: Results, claim: dict[str, Any]) -> str:
    name, rivals = results["contest"]["rival"], results["rivals"]
    return (
        f"The stream removes {_within(claim)} of the error left by the {RIVALS[name]} (R²"
        f" {rivals[name]:.2f}) and the untrained model ({rivals['untrained_model']:.2f})."
    )


def _used(results: Results, claim: dict[str, Any]) -> str:
    found = results["patching"]
    widest = found["windows"][-1]
    where = "position" if found["is_final"] else f"{widest['positions']} position(s)"
    text = (
        f"Given another text's belief at its last {where}, at {found['site']}, the output moves"
        f" {_within(widest['moved'])} as far as Bayes' rule would, on average. Trial by trial, that"
        f" closes {_within(claim)} of the squared gap to Bayes' output along that move; one random"
        f" direction in twenty closes {found['chance']:.0%}."
    )
    if claim["passed"] and claim["effect"] <= found["chance"]:
        text += " It is no luck, since the unedited output follows the belief too."
    if found["is_final"]:
        text += " No block follows that site, so the unembedding alone reads the edit."
    return text


def _predicts(results: Results, claim: dict[str, Any]) -> str:
    found = results["behaviour"]
    text = (
        f"Its KL from the exact prediction is {found['kl']:.3g} nats, against"
        f" {found['kl_order_1']:.3g} from the last token alone and {found['kl_order_0']:.3g} from"
        " none."
    )
    if found["outside_alphabet"] > 0.0005:
        text += f" It gives {found['outside_alphabet']:.1%} to tokens outside the alphabet."
    return text


def _specific(results: Results, claim: dict[str, Any]) -> str:
    found = results["specificity"]
    best = next(each for each in found["alternatives"] if each["name"] != ANY_PROCESS)
    name = best["name"]
    if best["parameters"]:
        name += f" ({parameters(best, most=6)})"
    text = (
        f"The hypothesis misses the model's predictions by {found['error']:.3g}, in units of what"
        f" earlier tokens add to the last. The best fitted alternative, {name}, misses them by"
        f" {best['error']:.3g}"
    )
    if best is not (nearest := found["alternatives"][0]):
        text += f", and the nearest of all other processes by {nearest['error']:.3g}"
    return f"{text}. The advantage of the hypothesis is {_within(claim)}."


def _observers(results: Results) -> str:
    found = results["observers"]
    bayes, leaky = found["bayes"], found["leaky"]
    if found["bayes_over_leaky"]["interval"][0] <= 0:
        verdict = "so they are not shown to be Bayesian"
    elif bayes["explained"] < EXPLAINS_MOST:
        verdict = "so Bayes is the nearer, and leaves much unexplained"
    else:
        verdict = "so they are close to a Bayesian's"
        if bayes["parameters"]:
            verdict += f" with {parameters(bayes, most=6)}"
    return (
        f"Bayes' filter with free parameters explains {max(0, bayes['explained']):.2f} of the"
        f" variance of its predictions, and a leaky counter {max(0, leaky['explained']):.2f},"
        f" {verdict}."
    )


def _posterior(results: Results) -> str:
    found, exact = results["posterior"], results["posterior"]["exact"]
    first, last = (exact["by_position"][n]["true_state"] for n in (0, -1))
    text = (
        f"The exact belief in the true state goes from {first:.2f} to {last:.2f} along a text, with"
        f" a calibration error of {exact['calibration_error']:.3f}."
    )
    if None not in (found["graded_r"], found["graded_r_bag_of_words"]):
        text += (
            f" Among rows of one state and position, the probe follows it with r ="
            f" {found['graded_r']:.2f}, and the bag of words with"
            f" {found['graded_r_bag_of_words']:.2f}."
        )
    return text


def _labels(results: Results) -> str:
    found = results["labels"]
    best = found["sites"][results["best"]["site"]]
    text = (
        f"The probe gives the right label at {best['overall']['accuracy']:.0%} of positions, the"
        f" bag of words at {found['bag_of_words']['overall']['accuracy']:.0%}, and the commonest"
        f" label at {found['commonest']:.0%}."
    )
    if best["rise"]:
        rise = _within(best["rise"], "+.0%")
        text += f" From a text's first quarter to its last, its accuracy changes by {rise}."
    return text


def _joined(results: Results) -> str:
    found = results["joined"]
    return (
        f"All sites joined give R² {found['r2']:.3f}, which differs from the best single site by"
        f" {_within(found['over_best'], '+.3f')}."
    )


def _next(results: Results) -> str:
    claims, groups = results["claims"], results["data"]["test_groups"]
    sure = f"Brackets are 95% intervals over {groups:,} independent test texts or groups."
    near = [
        n
        for n, c in claims.items()
        if c["passed"] is False and c["interval"][0] <= results["margin"] < c["interval"][1]
    ]
    if near or groups < FEW_GROUPS:
        setting = results["data"].get("limited_by", "data.tokens")
        more = f"raise --{setting}" if setting else "add independent texts to the table"
        return f"{sure} Next, {more} to settle {' and '.join(near) or 'them'}."
    if claims["beyond_rivals"]["passed"] and claims["used"]["passed"] is False:
        return f"{sure} Next, try another --patching.site."
    return f"{sure} Next, repeat with another --seed, or another model."


TELLERS = {
    "decodable": _decodable,
    "beyond_rivals": _beyond,
    "used": _used,
    "predicts": _predicts,
    "specific": _specific,
}
