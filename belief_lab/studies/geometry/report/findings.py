"""A geometry run's findings in plain sentences, and as a row of a comparison table."""

from typing import Any

from belief_lab.studies.geometry.methods import METHODS
from belief_lab.studies.geometry.updating import NO_TOKENS, UNORDERED

Entry = dict[str, Any]
TITLES = {name: method.title for name, method in METHODS.items()}
WORDS, DRAWN = 3, 4


def families(results: Entry) -> tuple[list[Entry], list[Entry]]:
    """The tested candidates, and the tested nulls. Format 1 tested only their shape."""
    older: Entry = {"dynamics": {}, "memory": None}
    entries = [
        older | {"mixture": e["belief_like"], "mixture_reason": e["reason"]} | e
        for e in results["candidates"]
    ]
    return [e for e in entries if not e["is_null"]], [e for e in entries if e["is_null"]]


def lead(results: Entry) -> Entry:
    """The belief-like candidate that helps most, if possible one that can be drawn whole.

    Where there is none, the nearest miss.
    """

    def merit(entry: Entry) -> tuple[bool, int, bool, float]:
        claims = {n: c for n, c in entry["dynamics"].items() if c["effect"] is not None}
        effect = claims.get("helps") or claims.get("carried") or {"effect": 0}
        passes = sum(bool(c["passed"]) for c in (claims or entry["controls"]).values())
        return bool(entry["belief_like"]), passes, entry["n_vertices"] <= DRAWN, effect["effect"]

    real, nulls = families(results)
    return max(real or nulls, key=merit)


def matches(recovery: Entry) -> dict[str, Entry]:
    """For each true component, the best of the methods' one-to-one matches."""
    found = [c for method in TITLES if recovery.get(method) for c in recovery[method]["components"]]
    return {
        name: max((c for c in found if c["name"] == name), key=lambda c: c["r2"] or 0)
        for name in recovery["by_component"]
    }


def promoted(vertex: Entry) -> list[str]:
    """Two tokens that differ only in a leading space are one word."""
    return list(dict.fromkeys(token.strip() for token in vertex["promotes"]))


def title(results: Entry) -> str:
    subject = results["subject"]
    studied = {"process": "a toy transformer", "arrays": "a given cluster"}
    what = "Confirmation" if "confirms" in results else "Belief geometry"
    return f"{what} in {studied.get(subject['kind']) or subject['name']}"


def summary(results: Entry) -> list[str]:
    (real, nulls), best = families(results), lead(results)
    lines = _one(best) if results["subject"]["kind"] == "arrays" else _many(real, nulls, best)
    if not best["dynamics"]:
        lines.append("This run is from before the test of updating: it tested only shape.")
    if best["belief_like"] and "meaning" in best:
        lines.append(_meaning(best))
    if recovery := results.get("recovery"):
        lines += _recovery(recovery, results["model"], real)
    if grouping := results["subject"].get("grouping"):
        lines.append(" ".join(grouping))
    if results["subject"].get("sampled"):
        lines.append("No corpus was given, so the text was sampled from the model itself.")
    return [*lines, _next_step(results, best)]


def headlines(results: Entry) -> list[Entry]:
    real, nulls = families(results)
    row: Entry = {}
    for name, entries in (("candidates", real), ("nulls", nulls)):
        row |= {
            name: len(entries),
            f"{name} passing the published test": sum(
                bool(e["published"]["passed"]) for e in entries
            ),
            f"{name} belief-like": len(_believed(entries)),
        }
    row["found"] = "; ".join(f"{e['id']} K={e['n_vertices']}" for e in _believed(real)) or "none"
    if sae := results.get("sae"):
        row |= {"SAE variance explained": sae["variance_explained"], "SAE L0": sae["l0"]}
    for method, name in TITLES.items():
        if scored := results.get("recovery", {}).get(method):
            row[f"recovery R², {name}"] = scored["mean_r2"]
    return [row]


def _one(entry: Entry) -> list[str]:
    answer = {True: "is belief-like.", False: "is not belief-like.", None: "has no verdict:"}
    reason = entry["reason"].removeprefix("No verdict: ")
    shape = {True: "is", False: "was not shown to be", None: "has too little data to be called"}
    return [
        f"The cluster {answer[entry['belief_like']]} {reason}",
        f"Its shape, with {entry['n_vertices']} vertices, {shape[entry['mixture']]} a mixture.",
    ]


def _many(real: list[Entry], nulls: list[Entry], best: Entry) -> list[str]:
    if found := [entry["id"] for entry in _believed(real)]:
        first = (
            f"{len(found)} of {len(real)} tested candidates {'are' if found[1:] else 'is'}"
            " belief-like, that is, a state that the model carries forward, updates with each token"
            f" and uses: {', '.join(found)}."
        )
    else:
        first = (
            f"None of the {len(real)} tested candidates was shown to be belief-like. The nearest"
            f" miss is {best['id']}. {best['reason']}"
        )
    sure = []
    if found:
        largest = max(entry["p_holm"] for entry in _believed(real))
        sure.append(f"Allowing for the number tested, p is {largest:.2g} or less.")
    if len(nested := [name for name in found if name.startswith("slow_1_")]) > 1:
        first += f" The {len(nested)} that start with slow_1 overlap, and are one finding."
    if undecided := sum(entry["belief_like"] is None for entry in real):
        sure.append(f"For {undecided} of the candidates, the data could not decide.")
    if nulls:
        passed = len(_believed(nulls)) or "none"
        sure.append(
            f"Of {len(nulls)} nulls, which are made at random, {passed} came out belief-like."
        )
        failed = [e["dynamics"].get("carried", {}).get("passed") for e in nulls].count(False)
        if found and failed:
            sure.append(f"{failed} of the nulls were not shown to be carried forward.")
    return [first, *filter(None, [" ".join(sure)])]


def _meaning(entry: Entry) -> str:
    meaning, memory = entry["meaning"], entry["memory"]
    words = [", ".join(f"“{w}”" for w in promoted(v)[:WORDS]) for v in meaning["vertices"]]
    said = [f"A push toward each corner of {entry['id']} promotes {'; or '.join(words)}."]
    if meaning["source_r2"] is not None:
        said.append(f"It tells which file is being read with R² {meaning['source_r2']:.2f}.")
    if memory["half_life"]:
        said.append(f"Its correlation with itself halves within {memory['half_life']} tokens.")
    else:
        said.append(
            f"Its correlation with itself has not halved after {memory['lags'][-1]} tokens."
        )
    if entry["mixture"] is False and entry["n_vertices"] > 2:
        said.append("Its shape was not shown to be a simplex, so those corners are only extremes.")
    return " ".join(said)


def _recovery(recovery: Entry, model: Entry, real: list[Entry]) -> list[str]:
    believed, matched = {entry["id"] for entry in _believed(real)}, matches(recovery)
    missed = [name for name, match in matched.items() if match["candidate"] not in believed]
    scores = [
        f"{recovery[m]['mean_r2']:.2f} by {name}" for m, name in TITLES.items() if recovery.get(m)
    ]
    baselines = recovery["baselines"]
    chance = baselines["random_partition"]
    return [
        f"Here the truth is known. Of the process's {len(matched)} parts,"
        f" {len(matched) - len(missed)} are matched by a belief-like candidate, and "
        + (f"{len(missed)} are not: {', '.join(missed)}." if missed else "none is missed."),
        f"Their states are recovered with held-out R² {' and '.join(scores)}. "
        + ("" if chance is None else f"Clusters made at random give {chance:.2f}. ")
        + f"The current token alone gives {baselines['current_token']:.2f}, and the whole residual"
        f" stream {baselines['full_residual']:.2f}. The transformer is within"
        f" {model['kl_to_optimal']:.3f} nats of the best possible predictor.",
    ]


def _next_step(results: Entry, best: Entry) -> str:
    if "confirms" in results:
        return f"The candidates come frozen from {results['confirms']}; the data is new."
    if UNORDERED in best["reason"] or NO_TOKENS in best["reason"]:
        return "Next: give each row's token and position."
    if best["belief_like"] is None:
        return "Next: give it more documents."
    if not best["belief_like"]:
        return "Next: try another layer or more text. A weak or seldom active state can be missed."
    how = "" if results["subject"]["kind"] == "arrays" else " with --confirm.run"
    return (
        f"This does not prove that the update is Bayes' rule. Next: test it on other data{how},"
        " or put a hypothesis about it to the tracking study."
    )


def _believed(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if entry["belief_like"]]
