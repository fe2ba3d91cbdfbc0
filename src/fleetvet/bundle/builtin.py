"""Small models made from a seed. Their expected outputs come from the host, in float64 or int64."""

import copy
from collections.abc import Callable, Iterator

import torch
from torch import nn
from torch.nn import functional

from fleetvet.bundle.archive import Tolerance
from fleetvet.bundle.compare import CaseResult, Expected, judge_case
from fleetvet.bundle.make import Case, make_bundle
from fleetvet.bundle.native import Bundle

CASES = 3
TOLERANCE = Tolerance(rtol=1e-4, atol=1e-4)


class TransformerBlock(nn.Module):
    WIDTH, HEADS = 128, 4

    def __init__(self) -> None:
        super().__init__()
        width = self.WIDTH
        self.to_qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.from_heads = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        query, key, value = self.to_qkv(tokens).unflatten(2, (3, self.HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        # Joined by cat: which views are possible depends on the device's attention kernel, and export fixes views.
        tokens = tokens + self.from_heads(torch.cat(attended.unbind(1), dim=2))
        mixed: torch.Tensor = tokens + self.mlp(tokens)
        return mixed


class ConvNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1),
            nn.GroupNorm(4, 16),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 16, 3, padding=1, groups=16),
            nn.Conv2d(16, 32, 3, stride=2),
            nn.BatchNorm2d(32),
            nn.SiLU(),
        )
        self.head = nn.Linear(32, 10)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.features(images)
        return self.head(features.mean((2, 3))), features  # the mean alone would hide one wrong element


class Int32Model(nn.Module):
    """No matmul, because CUDA has none for int32. Nothing overflows, so int64 gives the same numbers."""

    table: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("table", torch.randint(-(1 << 14), 1 << 14, (256,), dtype=torch.int32))

    def forward(self, numbers: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        mixed = (numbers * self.table[numbers & 255] + 12345) ^ (numbers >> 3)
        sums = (mixed % 65521).cumsum(1, dtype=numbers.dtype)
        return mixed, sums, torch.div(mixed, 7, rounding_mode="floor").sort(1).values


MODELS: dict[str, tuple[Callable[[], nn.Module], Callable[[], torch.Tensor]]] = {
    "transformer": (TransformerBlock, lambda: torch.randn(2, 48, TransformerBlock.WIDTH)),
    "convnet": (ConvNet, lambda: torch.randn(4, 3, 32, 32)),
    "int32": (Int32Model, lambda: torch.randint(-(1 << 15), 1 << 15, (32, 256), dtype=torch.int32)),
}


def builtin_bundle(name: str, seed: int) -> Bundle:
    model, cases = _model_and_cases(name, seed)
    return make_bundle(model, {"forward": cases}, TOLERANCE)


def run_builtin(name: str, seed: int, device: str) -> Iterator[CaseResult]:
    """Run in eager mode: exporting would take longer than all the rest of a quick verification."""
    model, cases = _model_and_cases(name, seed)
    model.to(device)
    for number, case in enumerate(cases):
        expected = [Expected("", value, TOLERANCE) for value in case.expected]
        yield judge_case("forward", number, expected, _outputs(model, case.inputs.to(device)))


def _model_and_cases(name: str, seed: int) -> tuple[nn.Module, list[Case]]:
    make_model, make_input = MODELS[name]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        model, inputs = make_model().eval(), [make_input() for _ in range(CASES)]
    wide_model, cases = copy.deepcopy(model).double(), []
    for narrow in inputs:
        wide = narrow.double() if narrow.is_floating_point() else narrow.long()
        cases.append(Case(narrow, [output.to(narrow.dtype) for output in _outputs(wide_model, wide)]))
    return model, cases


def _outputs(model: nn.Module, argument: torch.Tensor) -> tuple[torch.Tensor, ...]:
    with torch.no_grad():
        outputs = model(argument)
    return outputs if isinstance(outputs, tuple) else (outputs,)
