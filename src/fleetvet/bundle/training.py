"""The built-in training run: a decoder-only transformer with AdamW, in mixed precision.

It has no expected outputs. Its tensors depend on the seed alone, so like devices must give the same bits.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

STEPS = 8
_RATE, _DECAY, _BETAS, _EPSILON = 1e-3, 0.1, (0.9, 0.95), 1e-8
_POOL = 1_000_003  # weights repeat this many random values; a prime, so that no two rows are equal

Named = tuple[str, torch.Tensor]


class Size(NamedTuple):
    blocks: int
    width: int
    heads: int
    vocabulary: int
    sequences: int
    length: int

    def shapes(self) -> dict[str, tuple[int, ...]]:
        width = self.width
        block = {"attention norm": (width,), "qkv": (3 * width, width), "projection": (width, width)}
        block |= {"mlp norm": (width,), "up": (4 * width, width), "down": (width, 4 * width)}
        of_blocks = {f"block {number} {name}": block[name] for number in range(self.blocks) for name in block}
        return {
            "embedding": (self.vocabulary, width),
            **of_blocks,
            "last norm": (width,),
            "head": (self.vocabulary, width),
        }

    @property
    def bytes_needed(self) -> int:
        """An upper estimate: 20 bytes a weight, and the activations with their gradients."""
        weights = sum(map(math.prod, self.shapes().values()))
        return 20 * weights + self.sequences * self.length * (64 * self.width * self.blocks + 24 * self.vocabulary)


# The largest first. That has 218 million weights, and a step of it is 11 TFLOP.
GPU_SIZES = (Size(4, 2048, 16, 4096, 4, 2048), Size(2, 1024, 8, 2048, 2, 1024))
CPU_SIZES = (Size(2, 64, 2, 128, 2, 32),)


class Training:
    def __init__(self, size: Size, seed: int, place: torch.device, dtype: torch.dtype) -> None:
        self.size, self.place, self.dtype, self.steps_done = size, place, dtype, 0
        # Whole numbers from numpy are the same on every host. torch's random floats depend on the CPU.
        self.random = np.random.default_rng(seed)
        pool = torch.from_numpy(self.random.integers(-(1 << 23), 1 << 23, _POOL)).to(place).float().mul_(2.0**-28)
        self.weights = {}
        for name, shape in size.shapes().items():
            places = torch.arange(math.prod(shape), device=place).add_(int(self.random.integers(_POOL))) % _POOL
            self.weights[name] = pool[places].view(shape).add_(int(name.endswith("norm")))
        self.moments = {name: (torch.zeros_like(one), torch.zeros_like(one)) for name, one in self.weights.items()}

    def step(self) -> Iterator[Named]:
        """Train on a new batch, and give the step's tensors in the order in which they were computed."""
        size = self.size
        text = torch.from_numpy(self.random.integers(size.vocabulary, size=(size.sequences, size.length + 1)))
        with torch.enable_grad():
            trail = self._forward(text.to(self.place))
        yield from ((name, tensor.detach()) for name, tensor in trail.items() if name not in self.weights)
        loss = trail.pop("loss")
        backwards = list(trail)[::-1]
        gradients = dict(zip(backwards, torch.autograd.grad(loss, [trail[name] for name in backwards]), strict=True))
        yield from ((f"gradient of {name}", gradient) for name, gradient in gradients.items())
        self.steps_done += 1
        for name in self.weights:
            yield f"updated {name}", self._update(name, gradients[name].float())

    def _forward(self, text: torch.Tensor) -> dict[str, torch.Tensor]:
        """The weights as they were used, and the outputs of the layers, up to the loss."""
        trail: dict[str, torch.Tensor] = {}

        def weight(name: str) -> torch.Tensor:
            return trail.setdefault(name, self.weights[name].to(self.dtype).requires_grad_())

        def layer(tokens: torch.Tensor, norm: str, linear: str) -> torch.Tensor:
            return functional.linear(functional.layer_norm(tokens, tokens.shape[2:], weight(norm)), weight(linear))

        tokens = trail["embedded tokens"] = functional.embedding(text[:, :-1], weight("embedding"))
        for block in (f"block {number}" for number in range(self.size.blocks)):
            joined = layer(tokens, f"{block} attention norm", f"{block} qkv")
            query, key, value = torch.unflatten(joined, 2, (3, self.size.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
            heads = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            attended = trail[f"{block} attention"] = heads.transpose(1, 2).flatten(2)
            tokens = tokens + functional.linear(attended, weight(f"{block} projection"))
            hidden = functional.gelu(layer(tokens, f"{block} mlp norm", f"{block} up"))
            tokens = trail[f"{block} output"] = tokens + functional.linear(hidden, weight(f"{block} down"))
        logits = trail["logits"] = layer(tokens, "last norm", "head")
        # Not cross_entropy, which torch lists as not deterministic on CUDA.
        trail["loss"] = -logits.float().log_softmax(2).gather(2, text[:, 1:, None]).mean()
        return trail

    def _update(self, name: str, gradient: torch.Tensor) -> torch.Tensor:
        """AdamW. torch.optim imports torch's compiler, which takes longer than all of a CPU's training."""
        (mean, square), (first, second) = self.moments[name], _BETAS
        mean.lerp_(gradient, 1 - first)
        square.mul_(second).addcmul_(gradient, gradient, value=1 - second)
        spread = (square / (1 - second**self.steps_done)).sqrt_().add_(_EPSILON)
        decayed = self.weights[name].mul_(1 - _RATE * _DECAY)
        return decayed.addcdiv_(mean, spread, value=-_RATE / (1 - first**self.steps_done))
