"""How long does a chat model keep a fact that the user told it?

    python -m benchmarks.chat_facts

In their first or second message the user names the city that they live in. The label is its
country, which no message names. All else is drawn without regard to the label.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from transformers import AutoTokenizer

import belief_lab
from belief_lab.studies.tracking.texts import Texts

MODEL, FOLDER = "HuggingFaceTB/SmolLM2-135M-Instruct", Path("checkpoints/chat_facts")
CHATS, EXCHANGES = 160, 3
CITIES = {
    "France": "Paris Lyon Marseille Bordeaux Toulouse Lille Nantes Strasbourg",
    "Japan": "Tokyo Osaka Kyoto Nagoya Sapporo Kobe Yokohama Hiroshima",
    "India": "Delhi Mumbai Chennai Kolkata Bangalore Pune Jaipur Hyderabad",
    "Canada": "Toronto Vancouver Montreal Ottawa Calgary Edmonton Winnipeg Halifax",
}
TELLINGS = ["I live in {}.", "I'm from {}.", "My home is in {}.", "I just moved to {}."]
TOPICS = """
    cooking chess running gardening painting swimming knitting cycling baking singing hiking yoga
    drawing fishing dancing pottery camping writing juggling sewing rowing tennis photography coding
"""
QUESTIONS = [
    "How do I get better at {}?",
    "Is {} a good hobby?",
    "Where could I try {}?",
    "What do I need for {}?",
    "Who could teach me {}?",
    "Does {} cost much?",
]
OPENINGS = ["Start small", "Take a class", "Ask a friend", "Join a club", "Read a guide", "Try it"]
ENDINGS = ["and see how it goes", "and practise often", "this weekend", "near your home", "first"]


def chat(country: str, rng: np.random.Generator) -> dict[str, Any]:
    messages = []
    for topic in rng.choice(TOPICS.split(), EXCHANGES, replace=False):
        reply = f"{rng.choice(OPENINGS)} {rng.choice(ENDINGS)}."
        messages.append({"role": "user", "content": rng.choice(QUESTIONS).format(topic)})
        messages.append({"role": "assistant", "content": reply})
    told = int(rng.choice([0, 2]))
    fact = rng.choice(TELLINGS).format(rng.choice(CITIES[country].split()))
    messages[told]["content"] = f"{fact} {messages[told]['content']}"
    return {"messages": messages, "label": country, "told": told}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rng, file = np.random.default_rng(0), FOLDER / "chats.jsonl"
    records = [chat(country, rng) for country in rng.permutation(np.resize(list(CITIES), CHATS))]
    FOLDER.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    settings = {"model.name": MODEL, "data.path": file, "data.turn_column": "told"}
    found = belief_lab.open_run(
        belief_lab.run("labelled", settings | {"output_dir": FOLDER / "run"})
    )

    path = found.results["stages"]["labelled_texts"]["path"]
    texts = Texts.open(found.folder / "stages" / path).read()
    tokens = np.c_[texts.openings, texts.tokens].tolist()
    read = [own[: 1 + length] for own, length in zip(tokens, texts.lengths, strict=True)]
    chats = [record["messages"] for record in records]
    expected = AutoTokenizer.from_pretrained(MODEL).apply_chat_template(chats)["input_ids"]
    print(f"{sum(own in expected for own in read)} of {len(read)} have their template's tokens.")
    print((found.folder / "turns.csv").read_text("utf-8-sig"))


if __name__ == "__main__":
    main()
