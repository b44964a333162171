"""The tables of a tracking run, for its page and its CSV files."""

from typing import Any

Results = dict[str, Any]
Table = list[dict[str, Any]]
RIVALS = {
    "token": "current token",
    "position": "position",
    "linear_filter": "linear filter",
    "bag_of_words": "bag of words",
    "position_and_tokens": "position and tokens",
    "next_token": "exact next-token distribution",
    "untrained_model": "untrained model",
}
OBSERVERS = {
    "bayes": "Bayes' filter, parameters fitted",
    "hypothesis": "Bayes' filter, true parameters",
    "leaky": "leaky counter",
}


def tables(results: Results) -> dict[str, Table]:
    """Those that this run has."""
    return {name: rows for name, table in TABLES.items() if (rows := table(results))}


def parameters(fit: dict[str, Any], most: int | None = None) -> str:
    return ", ".join(f"{n} = {v:.3f}" for n, v in list(fit["parameters"].items())[:most])


def _estimate(found: dict[str, Any], name: str) -> dict[str, Any]:
    low, high = found["interval"] or (None, None)
    return {name: found["effect"], f"{name}_low": low, f"{name}_high": high}


def _claims(results: Results) -> Table:
    return [
        {
            "claim": name,
            "passed": claim["passed"],
            **_estimate(claim, "effect"),
            "reason": claim["reason"],
        }
        for name, claim in results["claims"].items()
    ]


def _readings(results: Results) -> Table:
    own = {
        f"best site, {results['best']['site']}": results["best"]["r2"],
        "all sites joined": results["joined"]["r2"],
    }
    rivals = {f"rival: {RIVALS[name]}": r2 for name, r2 in results["rivals"].items()}
    wrong = {
        f"best site, for a wrong process: {name.replace('_', ' ')}": r2
        for name, r2 in (results["wrong_beliefs"] or {}).items()
    }
    return [
        {"reading": name, "r2": r2} for name, r2 in (own | rivals | wrong).items() if r2 is not None
    ]


def _patching(results: Results) -> Table:
    return [
        {
            "positions": window["positions"],
            **_estimate(window["moved"], "moved"),
            **_estimate(window["random"], "random"),
            "closed": window["closed"]["effect"],
            "right_sign": window["right_sign"],
        }
        for window in (results["patching"] or {}).get("windows", [])
    ]


def _observers(results: Results) -> Table:
    found = results["observers"]
    return [
        {
            "observer": title,
            "explained": found[name]["explained"],
            "parameters": parameters(found[name]),
        }
        for name, title in (OBSERVERS if found else {}).items()
    ]


def _alternatives(results: Results) -> Table:
    if not (found := results.get("specificity")):
        return []
    own = {"name": "the hypothesis", "distance": 0.0, "error": found["error"], "parameters": {}}
    return [
        {
            "predictor": each["name"],
            "error": each["error"],
            "distance": each["distance"],
            "parameters": parameters(each),
        }
        for each in (own, *found["alternatives"])
    ]


def guessers(results: Results, every_site: bool = False) -> dict[str, Any]:
    """Whatever gives probabilities to the states or labels, by name."""
    if results["posterior"]:
        return {"exact belief": results["posterior"]["exact"]}
    if not (labels := results["labels"]):
        return {}
    sites = {n: g for n, g in labels["sites"].items() if every_site or n == results["best"]["site"]}
    return sites | {"bag of words": labels["bag_of_words"]}


def _accuracy(results: Results) -> Table:
    return [
        {"reader": name}
        | {key: value for key, value in each["overall"].items() if key != "position"}
        | {"calibration_error": each["calibration_error"]}
        for name, each in guessers(results, every_site=True).items()
    ]


def _by_guesser(results: Results, key: str) -> Table:
    found = guessers(results, every_site=True).items()
    return [{"reader": name} | row for name, each in found for row in each[key]]


def _training(results: Results) -> Table:
    return [
        {key: value for key, value in step.items() if key != "by_site"} | step["by_site"]
        for step in results["training"] or []
    ]


def _example(results: Results) -> Table:
    shown = results["example"]
    return [
        {"position": position, "token": shown["tokens"][row]}
        | {
            f"{view} {name}": shown[view][row][n]
            for view in ("true", "read")
            for n, name in enumerate(results["states"])
        }
        for row, position in enumerate(shown["positions"])
    ]


TABLES = {
    "claims": _claims,
    "readings": _readings,
    "layers": lambda results: results["layers"],
    "patching": _patching,
    "kl_by_position": lambda results: (results["behaviour"] or {}).get("by_position"),
    "observers": _observers,
    "alternatives": _alternatives,
    "accuracy": _accuracy,
    "accuracy_by_position": lambda results: _by_guesser(results, "by_position"),
    "calibration": lambda results: _by_guesser(results, "calibration"),
    "training": _training,
    "example": _example,
}
