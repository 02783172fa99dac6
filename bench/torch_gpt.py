"""The GPT-2 presets in plain PyTorch, with its fused attention and transformers' weight names."""

import json
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_models import decay_groups


@dataclass(frozen=True)
class Sizes:
    layers: int
    heads: int
    width: int
    context: int
    vocabulary: int


PRESETS = {"gpt-mini": Sizes(6, 6, 384, 256, 256), "gpt2": Sizes(12, 12, 768, 1024, 50257)}


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.ln_1 = nn.LayerNorm(width)
        self.ln_2 = nn.LayerNorm(width)
        self.attn = nn.ModuleDict(
            {"c_attn": nn.Linear(width, 3 * width), "c_proj": nn.Linear(width, width)}
        )
        self.mlp = nn.ModuleDict(
            {"c_fc": nn.Linear(width, 4 * width), "c_proj": nn.Linear(4 * width, width)}
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.attn["c_attn"](self.ln_1(x)).chunk(3, dim=-1)
        q, k, v = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attn["c_proj"](y.transpose(1, 2).flatten(2))
        y = functional.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")
        x = x + self.mlp["c_proj"](y)
        return x


class Gpt(nn.Module):
    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.wte = nn.Embedding(sizes.vocabulary, sizes.width)
        self.wpe = nn.Embedding(sizes.context, sizes.width)
        self.h = nn.Sequential(*(Block(sizes.width, sizes.heads) for _ in range(sizes.layers)))
        self.ln_f = nn.LayerNorm(sizes.width)
        # PyTorch's default embeddings are large enough to saturate the softmax, whose denormals
        # would then slow PyTorch down unfairly.
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, samples: Tensor) -> Tensor:
        """The mean loss of samples [batch, seq + 1]."""
        x = self.wte(samples[:, :-1]) + self.wpe.weight[: samples.shape[1] - 1]
        logits = functional.linear(self.ln_f(self.h(x)), self.wte.weight)
        return functional.cross_entropy(logits.flatten(0, 1), samples[:, 1:].flatten())

    def load_saved(self, tensors: dict[str, Tensor]) -> None:
        """Takes a saved GPT-2, whose linear layers are stored as [in, out]."""
        self.load_state_dict(
            {
                name.removeprefix("transformer."): value.t() if ".c_" in name else value
                for name, value in tensors.items()
            }
        )


class Llama(nn.Module):
    def __init__(self, path: str) -> None:
        """Takes a model's folder, or a config.json for fresh weights."""
        super().__init__()
        # Importing transformers takes seconds and memory, which other models should not pay for.
        from transformers import LlamaConfig, LlamaForCausalLM

        if Path(path).is_dir():
            self.body = LlamaForCausalLM.from_pretrained(path, dtype=torch.float32).train()
        else:
            self.body = LlamaForCausalLM(LlamaConfig.from_json_file(path))

    def forward(self, samples: Tensor) -> Tensor:
        logits = self.body(samples[:, :-1], use_cache=False).logits
        return functional.cross_entropy(logits.flatten(0, 1), samples[:, 1:].flatten())


def make_transformer(name: str) -> tuple[nn.Module, int]:
    """A preset, a Llama's folder or the model of a config.json, and the size of its vocabulary."""
    if name in PRESETS:
        return Gpt(PRESETS[name]), PRESETS[name].vocabulary
    path = Path(name)
    config = json.loads((path / "config.json" if path.is_dir() else path).read_text())
    if config["model_type"] == "llama":
        return Llama(name), config["vocab_size"]
    keys = ["n_layer", "n_head", "n_embd", "n_positions", "vocab_size"]
    return Gpt(Sizes(*(config[key] for key in keys))), config["vocab_size"]


def add_adapters(model: nn.Module, rank: int) -> None:
    """Freezes a model of transformers, and gives each linear layer but the head PEFT's adapter."""
    from peft import LoraConfig, get_peft_model

    if not isinstance(model, Llama):
        raise SystemExit("--lora is for a Llama")
    config = LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear")
    # This changes the model in place. The wrapper that it returns would only pass the calls on.
    get_peft_model(model.body, config)


class Trainer:
    """Steps with tilegrad's defaults for a transformer."""

    def __init__(
        self, model: nn.Module, dtype: str, lr: float = 3e-4, compiled: bool = False
    ) -> None:
        self.model = torch.compile(model) if compiled else model
        self.is_bf16 = dtype == "bf16"
        self.trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = torch.optim.AdamW(decay_groups(model, 0.01), lr=lr, fused=True)

    def step(self, samples: Tensor) -> float:
        self.optimizer.zero_grad()
        with torch.autocast(samples.device.type, torch.bfloat16, enabled=self.is_bf16):
            loss = self.model(samples)
        loss.backward()
        nn.utils.clip_grad_norm_(self.trained, 1.0)
        self.optimizer.step()
        return float(loss.item())
