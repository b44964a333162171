"""A spectrum run's findings in sentences, and as one row for each representation."""

from pathlib import PurePath
from typing import Any

Found = dict[str, Any]
PROBES = {
    "ridge": ("r2", "mse"),
    "mlp_regressor": ("r2", "mse"),
    "logistic": ("accuracy", "f1"),
    "mlp_classifier": ("accuracy", "f1"),
}
LEVEL = 0.05


def headlines(results: Found) -> list[Found]:
    rows = []
    for name, found in results["representations"].items():
        row = {"representation": name}
        for probe, figures in PROBES.items():
            for key in (figure + suffix for figure in figures for suffix in ("", "_sd")):
                row[f"{probe}_{key}"] = found[probe].get(key)
        row |= {key: found["permutation"][key] for key in ("score_p", "tier_p")}
        row["ablated_ridge_r2"] = found["ablation"]["ridge_r2"]
        gain = found.get("gain_over_tfidf", {}).get("ridge_r2", {})
        row |= {f"ridge_gain_over_tfidf_{key}": gain.get(key) for key in ("mean", "low", "high")}
        row |= {
            "ridge_alpha": found["ridge"].get("alpha"),
            "logistic_c": found["logistic"].get("c"),
        }
        row["tier_order_p"] = found.get("tier_order", {}).get("p")
        for number, entry in enumerate(found.get("transfer", []), 1):
            row[f"transfer_{number}_r"] = entry["r"]
        if steering := found.get("steering"):
            keys = ("steering_effect", "steering_low", "steering_high")
            row |= zip(keys, (steering["effect"], *steering["interval"]), strict=True)
        rows.append(row)
    return rows


def summary(results: Found) -> list[str]:
    data = "model-written and model-labelled sentences" if results["data"]["bundled"] else "rows"
    size = (
        f"{results['n_rows']:,} {data} in {len(results['tiers'])} tiers; figures are held-out means"
        f" over {results['protocol']['splits']['count']} splits."
    )
    lines = [" ".join([size, *_groups(results)])]
    for name, found in results["representations"].items():
        lines.append(f"{name}: {' '.join(_sentences(found))}")
    return lines


def opening(results: Found) -> dict[str, str]:
    """The report's first sentences, by the question that they answer."""
    found = results["representations"]
    read = [name for name in found if _is_read(found[name], len(found))]
    best = max(read or found, key=lambda name: found[name]["ridge"]["r2"])
    each = found[best]
    figure = f"R² {each['ridge']['r2']:.2f} ({_evidence(each['permutation'], 'score')})"
    if not read and not _could_pass(each["permutation"]):
        return {
            "Found": f"Nothing was tested well enough to say. The best is {best}, with {figure}.",
            "What it means": "Without enough shuffles of the labels, this R² cannot be told from"
            " chance.",
            "What to run next": "Test against shuffled labels with --probes.permutations 200.",
        }
    if not read:
        return {
            "Found": "No representation was shown to hold the score. The nearest miss is"
            f" {best}, with {figure}.",
            "What it means": "A linear probe does not read this score from these rows. A weak or"
            " curved signal could still be there.",
            "How sure": " ".join(_doubts(results)),
            "What to run next": "More rows, another model, or a layer sweep.",
        }
    steered = [
        _steering(name, found[name]["steering"]) for name in found if found[name].get("steering")
    ]
    ordered = [f"In {best}, {line[0].lower()}{line[1:]}" for line in _order(each)]
    meaning = steered or ["That the score can be read does not show that a model uses it."]
    return {
        "Found": " ".join(
            [f"A linear probe reads the score from {best} with {figure}.", *_rivals(results, best)]
        ),
        "What it means": " ".join([*ordered, *_transfers(each), *meaning]),
        "How sure": " ".join(_doubts(results)),
        "What to run next": " ".join(_next(results, each, bool(steered))),
    }


def _could_pass(test: Found) -> bool:
    return test["score_p"] is not None and test["floor"] <= LEVEL


def _level(test: Found, tried: int) -> float:
    """Bonferroni's level for so many representations, or the least that the shuffles allow."""
    return min(LEVEL, max(LEVEL / tried, test["floor"]))


def _is_read(found: Found, tried: int) -> bool:
    test = found["permutation"]
    return _could_pass(test) and found["ridge"]["r2"] > 0 and test["score_p"] <= _level(test, tried)


def _groups(results: Found) -> list[str]:
    return results["data"].get("groups", [])


def _rivals(results: Found, best: str) -> list[str]:
    clear: dict[bool, list[str]] = {True: [], False: []}
    for pair in results.get("comparisons", []):
        if best in (pair["a"], pair["b"]):
            other, (low, high) = pair["b" if pair["a"] == best else "a"], pair["interval"]
            r2 = results["representations"][other]["ridge"]["r2"]
            clear[low > 0 if pair["a"] == best else high < 0].append(f"{other} ({r2:.2f})")
    words = {True: "That is clearly above", False: "It is not clearly above"}
    return [f"{words[above]} {' and '.join(names)}." for above, names in clear.items() if names]


def _doubts(results: Found) -> list[str]:
    lines = [
        f"Every figure is from rows that its probe did not see, over"
        f" {results['protocol']['splits']['count']} splits of {results['n_rows']:,} rows."
    ]
    lines += _groups(results)
    if (tried := len(results["representations"])) > 1:
        level = _level(next(iter(results["representations"].values()))["permutation"], tried)
        lines.append(f"With {tried} representations tried, a finding needs p ≤ {level:.2g}.")
    if results["protocol"]["probes"]["alpha"] != "auto":
        lines.append("Ridge's penalty was fixed, which can badly underrate a residual stream.")
    return lines


def _next(results: Found, best: Found, steered: bool) -> list[str]:
    steerable = any(each.get("site") for each in results["representations"].values())
    steps = {
        "Try the probes on another rated file with --data.transfer.": not best.get("transfer"),
        "Ask whether the model uses it with --steering.enabled true.": steerable and not steered,
    }
    return [step for step in steps if steps[step]] or ["Repeat it with another model and --seed."]


def _sentences(found: Found) -> list[str]:
    r2, test = found["ridge"]["r2"], found["permutation"]
    lines: list[str] = [
        f"A linear probe reads the score with R² {r2:.2f} ({_evidence(test, 'score')}) and the"
        f" tier with F1 {found['logistic']['f1']:.2f} ({_evidence(test, 'tier')})."
    ]
    if r2 <= 0:
        return [*lines, "That R² is no better than guessing the mean."]
    if gain := found.get("gain_over_tfidf", {}).get("ridge_r2"):
        ends = [gain["low"], gain["high"]]
        verdict = "above" if ends[0] > 0 else "below" if ends[1] < 0 else "not clear of"
        lines.append(f"Its R² is {verdict} TF-IDF's ({gain['mean']:+.2f}, {_span(ends)}).")
    if not _could_pass(test) or test["score_p"] <= LEVEL:
        lines += _order(found)
    lines += _transfers(found)
    if found.get("steering"):
        lines.append(_steering("it", found["steering"]))
    for kind, splits in (found.get("mlp_failures") or {}).items():
        if splits:
            lines.append(f"The MLP {kind} learned next to nothing on {len(splits)} split(s).")
    return lines


def _order(found: Found) -> list[str]:
    test = found.get("tier_order", {})
    if test.get("p") is None:
        return []
    if test["floor"] > LEVEL:
        return [f"With so few tiers, no order can give p below {test['floor']:.2g}."]
    verdict = "lie" if test["p"] <= LEVEL else "were not shown to lie"
    return [f"The tiers {verdict} in their order from low to high (p = {test['p']:.2g})."]


def _transfers(found: Found) -> list[str]:
    return [
        f"On {PurePath(entry['file']).name} the frozen probe has r = {entry['r']:.2f}"
        + (f" ({_span(entry['interval'], sign='')})." if entry["interval"] else ".")
        for entry in found.get("transfer", [])
    ]


def _steering(name: str, curve: Found) -> str:
    low, high = curve["interval"]
    verdict = (
        "moves its text with the dose"
        if low > 0
        else "moves its text against the dose"
        if high < 0
        else "was not shown to move its text"
    )
    return (
        f"Steering {name} {verdict}: from the lowest dose to the highest, {curve['effect']:+.2f}"
        f" standard deviations of the ratings beyond random directions ({_span([low, high])})."
    )


def _span(ends: list[float], sign: str = "+") -> str:
    low, high = ends
    return f"95% interval {low:{sign}.2f} to {high:{sign}.2f}"


def _evidence(test: Found, target: str) -> str:
    p = test[f"{target}_p"]
    if p is None:
        return f"not tested: {test[f'{target}_reason']}"
    if p <= test["floor"]:
        return f"p = {p:.2g}, the least that {len(test[f'{target}_null'])} shuffles allow"
    return f"p = {p:.2g}" + (", which shuffled labels can match" if p > LEVEL else "")
