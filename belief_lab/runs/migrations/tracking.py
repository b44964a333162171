"""The steps that bring a tracking run's results up to date."""

from belief_lab.runs.migrations.claims import Stored, as_claim


def _to_format_3(results: Stored) -> None:
    claims = results["claims"] | {
        "specific": {"reason": "the release that made this run had no such test"}
    }
    results["claims"] = {name: as_claim(claim) for name, claim in claims.items()}
    results["rivals"] |= dict.fromkeys(("position", "position_and_tokens", "window"))
    data = results["data"]
    every_row = f"Read {data['documents']:,} rows"
    took_every_row = any(note.startswith(every_row) for note in data["notes"])
    data |= {"groups": [], "limited_by": None if took_every_row else "data.tokens", "file": None}
    results |= dict.fromkeys(("specificity", "label_patching"))
    if results["labels"]:
        results["labels"] |= {
            "has_spans": False,
            "by_label": [],
            "by_turn": [],
            "turns_from_telling": False,
        }


STEPS = {2: _to_format_3}
