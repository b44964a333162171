"""The sources of beliefs. Each checks its input when made, before any model loads."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from belief_lab.errors import require
from belief_lab.language import models
from belief_lab.language.conversations import Chat, as_chat, templated
from belief_lab.language.models import ModelSource, load_tokenizer, model_source
from belief_lab.language.sites import Site
from belief_lab.language.sizes import Sizes, read_sizes
from belief_lab.language.tokens import opened
from belief_lab.language.whole_texts import Framer
from belief_lab.processes.kinds import build_process
from belief_lab.processes.product import Process
from belief_lab.runs.folder import Run
from belief_lab.runs.store import read_json
from belief_lab.steps.toy import Toy, train_transformer
from belief_lab.studies.tracking.maths.documents import DEAL
from belief_lab.studies.tracking.settings import MAX_TOKENS, TrackingConfig
from belief_lab.studies.tracking.texts import Texts, Writer, sample_texts, write_texts

FEWEST_TEXTS = len(DEAL)
CHECKPOINT_RATIO = 2.5
CONTEXT = 320
"""Of texts that are made here, unless data.context is set."""


@dataclass(frozen=True)
class TextsAndModel:
    """What a source's stages make."""

    texts: Texts
    model: ModelSource
    toy: Toy | None = None


@dataclass
class BeliefSource:
    """What is known of the model and its texts before any work."""

    config: TrackingConfig
    lines: list[str] = field(default_factory=list)
    states: list[str] = field(default_factory=list)
    process: Process | None = None
    alphabet: list[int] | None = None
    """The model's tokens for the process's."""
    writer: Writer | None = None
    untested: dict[str, str] = field(default_factory=dict)
    """Claims that this source cannot support, each with the reason."""
    checkpoints: list[int] = field(default_factory=list)
    file: str | None = None
    """The name of the user's file."""
    has_spans: bool = False
    """Whether a label can change along a text."""
    roles: dict[int, str] = field(default_factory=dict)
    """In chats, who speaks in each turn."""

    def __post_init__(self) -> None:
        config, net = self.config, self.config.transformer
        self.model = (
            model_source(config.model.name, config.model.gpus) if config.model.name else None
        )
        self.tokenizer: Any = self.model and load_tokenizer(self.model)
        toy = Sizes(
            net.width, net.layers * net.width * (4 * net.width + 2 * net.mlp_width), net.layers
        )
        self.sizes = read_sizes(self.model.location) if self.model else toy
        require(
            self.tokenizer is not None or config.kind == "process",
            f"{config.model.name} is a toy, which reads no text; name a language model.",
        )
        self.use_context(CONTEXT)
        self.count = config.data.documents or config.data.tokens // self.context
        self.tokens = self.count * self.length
        self.groups = ["Each text is drawn independently, so each is a group of its own."]
        self.limited_by: str | None = "data.documents" if config.data.documents else "data.tokens"
        self.sites = self._sites()
        self.prepare()

    def prepare(self) -> None:
        raise NotImplementedError

    def make(self, run: Run) -> TextsAndModel:
        raise NotImplementedError

    def use_context(self, usual: int) -> None:
        """Set the tokens of a text with its start token, `context`, and without it, `length`."""
        given, most = self.config.data.context, self.sizes.context
        self.context = given or min(usual, most or usual)
        require(
            most is None or self.context <= most,
            f"data.context is {given}, and the model reads {most} at most.",
        )
        self.length = self.context if self.tokenizer is None else self.context - 1

    def is_final(self, site: str) -> bool:
        """Whether no block follows a site."""
        return Site.parse(site).depth == self.sizes.layers

    def check_amount(self) -> None:
        require(
            self.count >= FEWEST_TEXTS and self.tokens <= MAX_TOKENS,
            f"The settings give {self.count:,} text(s) of {self.length:,} tokens. Set"
            f" data.documents or data.tokens to give {FEWEST_TEXTS} or more, and {MAX_TOKENS:,}"
            " tokens at most.",
        )
        self.lines.append(f"{self.count:,} texts of {self.length:,} tokens.")

    def _sites(self) -> list[str]:
        named = [Site.parse(name) for name in dict.fromkeys(self.config.model.sites)]
        for site in named:
            site.check(self.sizes.layers, "An entry of model.sites")
        sites = named or [Site(block) for block in range(self.sizes.layers or 0)]
        names = [str(site) for site in sorted(sites, key=lambda site: (site.depth, site.block))]
        require(
            self.config.patching.site in (None, *names),
            f"patching.site is {self.config.patching.site!r}; name a site that is probed, from"
            f" {names[0]} to {names[-1]}.",
        )
        return names


class ProcessSource(BeliefSource):
    """A process: spelt in a pretrained model's words, or given as it is to a toy."""

    def prepare(self) -> None:
        config, self.process = self.config, self.config.process.build()
        parts, size = self.process.components, self.process.vocabulary
        for name, hmm in parts.items():
            prefix = f"{name} " if len(parts) > 1 else ""
            noun = "state" if hmm.is_simplex else "coordinate"
            self.states += [f"{prefix}{noun} {n}" for n in range(len(hmm.start))]
        self.alphabet = list(range(size))
        self.lines.append(f"Process: {', '.join(parts)}, with {size} tokens.")
        self.lines += [f"{name}: {why}." for name, why in self.process.unscored.items()]
        if self.tokenizer is not None:
            self.alphabet = _spell(self.tokenizer, list(map(str, config.data.words)), size)
            self.lines.append(f"Spelt as {', '.join(map(repr, config.data.words[:size]))}.")
        elif self.model:
            known = read_json(Path(self.model.location, models.NATIVE_CONFIG))["d_vocab"]
            require(known == size, f"The toy {config.model.name} knows {known} tokens, not {size}.")
        else:
            net, count = config.transformer, config.training.checkpoints
            require(
                net.batch_size >= config.trainer.devices * config.trainer.num_nodes,
                f"transformer.batch_size is {net.batch_size}; give each device a sequence or more.",
            )
            later = {int(net.steps / CHECKPOINT_RATIO**n) for n in range(1, count)}
            self.checkpoints = sorted(({0} | later) - {net.steps}) if count else []
        self.check_amount()

    def make(self, run: Run) -> TextsAndModel:
        assert self.process and self.alphabet
        config, other = self.config, self.config.training.components
        texts = run.stage(
            sample_texts,
            process=self.process,
            spelling=self.alphabet,
            count=self.count,
            length=self.length,
        )
        if self.model:
            return TextsAndModel(texts, self.model)
        toy = run.stage(
            train_transformer,
            process=build_process(other) if other else self.process,
            settings=config.transformer,
            context=self.length,
            kept_steps=self.checkpoints,
        )
        return TextsAndModel(texts, toy.model, toy)


class PromptSource(BeliefSource):
    """Natural text, written after a hidden choice among prompts."""

    def prepare(self) -> None:
        settings, gpus = self.config.prompts, self.config.model.gpus
        writer = model_source(settings.writer, gpus) if settings.writer else self.model
        assert writer
        tokenizer = load_tokenizer(writer)
        require(
            tokenizer is not None and tokenizer.get_vocab() == self.tokenizer.get_vocab(),
            f"prompts.writer, {settings.writer}, has another tokenizer than"
            f" {self.config.model.name}. The belief is updated token by token, so name a writer"
            " with the same one.",
        )
        prompts: list[list[int]] = []
        names = list(settings.states)
        for name, text in settings.states.items():
            prompt = _prompt_tokens(tokenizer, text, name)
            same = names[prompts.index(prompt)] if prompt in prompts else None
            require(
                same is None,
                f"The prompts of {same!r} and {name!r} are the same tokens, so no text could tell"
                " them apart. Change one in prompts.states.",
            )
            prompts.append(prompt)
        longest, limit = max(map(len, prompts)), read_sizes(writer.location).context
        require(
            limit is None or longest + self.length <= limit,
            f"A prompt of {longest} tokens and a text of {self.length} exceed the {limit} that the"
            " writer reads. Shorten the prompt, or lower data.context.",
        )
        self.states, self.writer = names, Writer(writer, prompts, settings.stay)
        self.untested["predicts"] = (
            "the exact prediction needs the prompts' own words, which the model never sees"
        )
        self.untested["specific"] = "alternatives are told apart by that exact prediction"
        self.lines.append(f"Hidden states: {', '.join(names)}.")
        self.check_amount()

    def make(self, run: Run) -> TextsAndModel:
        assert self.model and self.writer
        texts = run.stage(write_texts, writer=self.writer, count=self.count, length=self.length)
        return TextsAndModel(texts, self.model)


def _prompt_tokens(tokenizer: Any, prompt: str | Chat, name: str) -> list[int]:
    """A chat has the tokens of its template, and any other prompt one start token."""
    framer = Framer(tokenizer)
    if isinstance(prompt, str):
        return (
            framer.tokens(prompt) if framer.markers.is_chat(prompt) else opened(tokenizer, prompt)
        )
    text = templated(tokenizer, as_chat(prompt, f"The prompt of {name!r}"), opens_reply=True)
    return tokenizer.encode(text, add_special_tokens=False)


def _spell(tokenizer: Any, words: list[str], size: int) -> list[int]:
    """Each word as it is tokenised in running text, where a space comes before it."""
    require(len(words) >= size, f"The process has {size} tokens; list as many data.words.")
    lead, spelling = tokenizer.encode("a", add_special_tokens=False), []
    for word in words[:size]:
        text = word if word[:1].isspace() else f" {word}"
        ids = tokenizer.encode(f"a{text}", add_special_tokens=False)[len(lead) :]
        require(
            word and len(ids) == 1 and ids[0] not in tokenizer.all_special_ids,
            f"{text!r} is not one token of this model, but {[tokenizer.decode([n]) for n in ids]}."
            " Put another in data.words.",
        )
        require(ids[0] not in spelling, f"data.words gives the token {text!r} twice; change one.")
        spelling += ids
    return spelling
