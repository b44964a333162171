"""Tiny random models and text, made offline. Each `save_*` returns the folder it wrote."""

import json
from pathlib import Path

import numpy as np

WIDTH = 32
LAYERS = 3
CONTEXT = 128
VOCABULARY = 400
WORDS = (
    "the a my her old young quiet bright river garden house letter window horse doctor sister"
    " walks reads sees keeps finds leaves opens near under beside before slowly often never and"
    " but while winter morning island species mind feeling question answer"
)


def tiny_documents(count, seed=0, words=(8, 40)):
    """Distinct strings of random words."""
    rng = np.random.default_rng(seed)
    choices = WORDS.split()
    return [" ".join(rng.choice(choices, rng.integers(*words))) + "." for _ in range(count)]


def tiny_tokenizer(**special):
    """Byte-level BPE, so that any text has tokens."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=list(dict.fromkeys(special.values())),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(tiny_documents(200), trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


def _save(folder, kind, tokenizer, seed, **settings):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    special = {
        f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")
    }
    config = AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), initializer_range=0.2, **special, **settings
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(config)
        for parameter in model.parameters():
            if parameter.ndim == 1:  # norms and biases start as no-ops, which would hide faults
                parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


def _rotary_sizes(width, layers):
    return {
        "hidden_size": width,
        "intermediate_size": 2 * width,
        "num_hidden_layers": layers,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": CONTEXT,
    }


def save_gpt2(folder, width=WIDTH, layers=LAYERS, seed=0):
    """One token is BOS and EOS, and there is no pad, as in GPT-2."""
    tokenizer = tiny_tokenizer(bos_token="<|endoftext|>", eos_token="<|endoftext|>")
    sizes = {"n_embd": width, "n_layer": layers, "n_head": 4, "n_positions": CONTEXT}
    return _save(folder, "gpt2", tokenizer, seed, **sizes)


def save_gemma2(folder, width=WIDTH, layers=LAYERS, seed=0):
    """The caps and the sliding window are small enough to matter."""
    tokenizer = tiny_tokenizer(pad_token="<pad>", eos_token="<eos>", bos_token="<bos>")
    return _save(
        folder,
        "gemma2",
        tokenizer,
        seed,
        **_rotary_sizes(width, layers),
        head_dim=width // 4,
        query_pre_attn_scalar=width // 4,
        sliding_window=12,
        attn_logit_softcapping=2.0,
        final_logit_softcapping=3.0,
    )


def save_qwen2(folder, width=WIDTH, layers=LAYERS, seed=0):
    """No BOS, as in Qwen2."""
    tokenizer = tiny_tokenizer(eos_token="<|endoftext|>", pad_token="<|endoftext|>")
    tokenizer.chat_template = (
        "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    return _save(folder, "qwen2", tokenizer, seed, **_rotary_sizes(width, layers))


def save_multimodal_gemma3(folder, width=WIDTH, layers=LAYERS, seed=0):
    """With a vision tower, as from Gemma-3 4B upwards, and no image processor."""
    tokenizer = tiny_tokenizer(pad_token="<pad>", eos_token="<eos>", bos_token="<bos>")
    text = _rotary_sizes(width, layers) | {"head_dim": width // 4, "sliding_window": 12}
    text |= {"vocab_size": len(tokenizer), "initializer_range": 0.2}
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    vision |= {"num_attention_heads": 2, "image_size": 8, "patch_size": 4}
    parts = {"text_config": text, "vision_config": vision, "mm_tokens_per_image": 4}
    return _save(folder, "gemma3", tokenizer, seed, **parts)


_ROTARY = _rotary_sizes(WIDTH, LAYERS) | {"head_dim": WIDTH // 4}
_SIZES = {key: _ROTARY[key] for key in ("hidden_size", "num_hidden_layers", "num_attention_heads")}
_OPT = _SIZES | {"ffn_dim": 2 * WIDTH, "max_position_embeddings": CONTEXT, "init_std": 0.2}
_LINEAR = {f"linear_{part}_head_dim": 8 for part in ("key", "value")}
_LINEAR |= {f"linear_num_{part}_heads": 2 for part in ("key", "value")}
_LINEAR |= {"layer_types": ["linear_attention", "full_attention", "linear_attention"]}
_SHARED = {"num_kv_shared_layers": 1, "layer_types": ["full_attention"] * LAYERS}
_SHARED |= {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": VOCABULARY}
_NEO = {"hidden_size": WIDTH, "num_layers": 2, "num_heads": 4, "window_size": 12}
_NEO |= {"attention_types": [[["global", "local"], 1]], "max_position_embeddings": CONTEXT}
_ROPE = {"rope_type": "longrope", "rope_theta": 1e4, "original_max_position_embeddings": 20}
_ROPE |= {"short_factor": [1.0] * 4, "long_factor": [1.5, 4.0, 16.0, 40.0]}
_LONG_ROPE = {"original_max_position_embeddings": 20, "rope_parameters": _ROPE}
WIRINGS = {
    "gemma3": ("gemma3_text", _ROTARY | {"sliding_window": 12, "sliding_window_pattern": 2}),
    "gemma4": ("gemma4_text", _ROTARY | _SHARED | {"global_head_dim": 8}),
    "qwen3.5": ("qwen3_5_text", _ROTARY | _LINEAR | {"head_dim": 32}),
    "pythia": ("gpt_neox", _SIZES | {"intermediate_size": 2 * WIDTH}),
    "olmo2": ("olmo2", _ROTARY),
    "opt": ("opt", _OPT),
    "opt350": ("opt", _OPT | {"do_layer_norm_before": False, "word_embed_proj_dim": WIDTH // 2}),
    "bloom": ("bloom", _SIZES),
    "mamba": ("mamba", {"hidden_size": WIDTH, "num_hidden_layers": LAYERS, "state_size": 4}),
    "rwkv": ("rwkv", {"hidden_size": WIDTH, "num_hidden_layers": LAYERS}),
    "longrope": ("phi3", _rotary_sizes(WIDTH, LAYERS) | _LONG_ROPE),
    "mistral": ("mistral", _ROTARY | {"sliding_window": 12}),
    "gpt_neo": ("gpt_neo", _NEO),
}


def save_wiring(folder, name):
    if name not in WIRINGS:
        return globals()[f"save_{name}"](folder)
    kind, settings = WIRINGS[name]
    tokenizer = tiny_tokenizer(pad_token="<pad>", eos_token="<eos>", bos_token="<bos>")
    return _save(folder, kind, tokenizer, 0, **settings)


def save_native(folder, width=WIDTH, layers=LAYERS, seed=0):
    """A model of a known process, with 9 tokens and a context of 16."""
    from safetensors.torch import save_file
    from transformer_lens.config import TransformerBridgeConfig
    from transformer_lens.model_bridge import TransformerBridge

    config = {"d_model": width, "d_head": width // 4, "n_heads": 4, "n_layers": layers}
    config |= {"n_ctx": 16, "d_vocab": 9, "d_mlp": 2 * width, "act_fn": "relu"}
    bridge = TransformerBridge.boot_native(TransformerBridgeConfig(**config, seed=seed))
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "bridge.json").write_text(json.dumps(config))
    weights = {name: value.contiguous().clone() for name, value in bridge.state_dict().items()}
    save_file(weights, folder / "bridge.safetensors")
    return folder


def save_gemma_scope(folder, width=WIDTH, latents=64, seed=0, threshold=4.0):
    """A random JumpReLU SAE as `params.npz`, in GemmaScope's layout."""
    rng = np.random.default_rng(seed)
    decoder = rng.normal(size=(latents, width))
    decoder /= np.linalg.norm(decoder, axis=1, keepdims=True)
    parameters = {
        "W_enc": decoder.T + 0.05 * rng.normal(size=(width, latents)),
        "W_dec": decoder,
        "b_enc": 0.1 * rng.normal(size=latents),
        "b_dec": rng.normal(size=width),
        "threshold": threshold * rng.uniform(0.5, 1.5, size=latents),
    }
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / "params.npz", **{k: v.astype(np.float32) for k, v in parameters.items()})
    return folder
