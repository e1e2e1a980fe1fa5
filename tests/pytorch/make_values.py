"""Stores what PyTorch gives for the op table, the optimisers, the augmentation and the twin's networks.

    python tests/pytorch/make_values.py build/tests/test_ops

Inputs come from a hash that Fovea shares, so only summaries of the results are stored.
"""

from __future__ import annotations

import ast
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor

sys.path.insert(0, str(Path(__file__).parents[2] / "bench" / "twin"))
from networks import NETWORKS, Contrast, boundary  # noqa: E402
from recipe import augment  # noqa: E402

Results = Iterator[tuple[str, Tensor]]
SAMPLES = 24


def random_bits(key: np.ndarray, counter: np.ndarray) -> np.ndarray:
    z = key + (counter + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


def noise(seed: int, shape: Sequence[int], low: float = -1, high: float = 1, draw: int = 0) -> Tensor:
    key = random_bits(np.array([seed], np.uint64), np.array([draw], np.uint64))
    bits = random_bits(key, np.arange(int(np.prod(shape)), dtype=np.uint64)) >> np.uint64(41)
    return torch.from_numpy(low + (high - low) * ((bits + 0.5) / 2**23)).view(tuple(shape))


def summary(x: Tensor) -> Tensor:
    """As error_against_pytorch in tests/support/noise.cpp reads it."""
    values = x.detach().double().flatten()
    count, samples = len(values), min(len(values), SAMPLES)
    total = values @ torch.arange(count, dtype=torch.float64).cos() / (count + 1) ** 0.5
    return torch.cat([values[torch.arange(samples) * (count - 1) // max(samples - 1, 1)], total[None]])


def first(x: Tensor) -> Tensor:
    return x.permute(0, 3, 1, 2)


def last(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def attention(q: Tensor, k: Tensor, v: Tensor, heads: int, mask: Tensor | None = None) -> Tensor:
    parts = (x.reshape(len(x), -1, heads, x.shape[-1] // heads).transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(*parts, attn_mask=mask).transpose(1, 2).reshape(q.shape)


def masked_attention(q: Tensor, k: Tensor, v: Tensor, bias: Tensor, heads: int, hidden: int) -> Tensor:
    return attention(q, k, v, heads, bias + torch.full_like(bias, -torch.inf).triu(hidden))


def integers(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
    a, b = a.int(), b.int()
    digit = (a * b - 3) % 7 + a // -9000 + (a < b) + (torch.maximum(-a, b) == b)
    return x * digit + (a / 4096).floor() / 8 + (b * 0.5 > 9000.25)


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis %= x.ndim
    return x.index_select(axis, indices.long().flatten()).view(*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])


def histogram(x: Tensor, bins: Tensor) -> Tensor:
    counts = bins.long().bincount(minlength=len(x))
    return x * (counts.cumsum(0) - counts.max() + torch.arange(20, -1, -3))


def pad(x: Tensor, axis: int, before: int, after: int, mode: int) -> Tensor:
    name, value = [("constant", 0.5), ("reflect", None), ("replicate", None), ("circular", None)][mode]
    return F.pad(x.transpose(axis, -1), (before, after, 0, 0), name, value).transpose(axis, -1)


def cross_entropy(logits: Tensor, labels: Tensor, ignored: int = -100) -> Tensor:
    return F.cross_entropy(logits.flatten(0, -2), labels.long().flatten(), ignore_index=ignored)


def contrast_operator(x: Tensor, x_taps: Tensor, y_taps: Tensor) -> Tensor:
    taps = {"x_taps": first(x_taps), "y_taps": first(y_taps)}
    return last(torch.func.functional_call(Contrast(x.shape[3]), taps, first(x)))


def conv2d_epilogue(x: Tensor, w: Tensor, b: Tensor, residual: Tensor, slope: Tensor, activation: int) -> Tensor:
    y = F.conv2d(first(x), first(w), b, padding=1) + first(residual)
    return last([F.gelu(y), F.relu(y).square(), F.prelu(y, slope).square()][activation])


def affine_warp(x: Tensor, matrices: Tensor) -> Tensor:
    grid = F.affine_grid(matrices, list(first(x).shape), align_corners=False)
    return last(F.grid_sample(first(x), grid, align_corners=False))


def random_uniform(x: Tensor) -> Tensor:
    a, b = (torch.stack([noise(key, x.shape[1:], 0, 1, draw) for key in (11, 12, 13)]) for draw in (0, 1))
    return x * a + b


# Each takes a case's inputs, then its settings. Any other op is torch's function of the same name.
OPS: dict[str, Callable[..., Tensor]] = {
    "negate": torch.neg,
    "softplus": lambda x: F.softplus(x, threshold=100),
    "gelu": F.gelu,
    "silu": F.silu,
    "leaky_relu": lambda x: F.leaky_relu(x, 0.2),
    "integers": integers,
    "widen": torch.clone,
    "clamp": lambda x: x.clamp(-1, 2),
    "is_finite": lambda x: (1 / x.relu()).isfinite() + 2 * (-x - 1).sqrt().isfinite(),
    "less_equal": lambda a, b: a.floor() <= b.floor(),
    "equal": lambda a, b: a.floor() == b.floor(),
    "where": lambda c, a, b: torch.where(c > 0, a, b),
    "prelu": lambda x, slope: last(F.prelu(first(x), slope)),
    "sum": lambda x, *axes: x.sum(axes),
    "amax": lambda x, *axes: x.amax(axes, keepdim=True),
    "mean": lambda x, *axes: x.mean(axes),
    "amin": lambda x, *axes: x.amin(axes),
    "var": lambda x, *axes: x.var(axes),
    "argmax_and_argmin": lambda x, axis: x.floor().argmax(axis) - 2 * (x < 1).int().argmin(axis),
    "softmax": lambda x, axis=-1: x.softmax(axis),
    "take": take,
    "gather": lambda x, indices, axis: x.take_along_dim(indices.long(), axis),
    "scatter_add": lambda x, values, indices, axis: x.scatter_add(axis, indices.long().expand_as(values), values),
    "histogram": histogram,
    "one_hot": lambda x, indices: x * F.one_hot(indices.long(), 5),
    "cross_entropy": cross_entropy,
    "soft_cross_entropy": F.cross_entropy,
    "mse_loss": F.mse_loss,
    "flip": lambda x, axis: x.flip(axis) + 2 * x,
    "pad": pad,
    "pixel_shuffle": lambda x, factor: last(F.pixel_shuffle(first(x), factor)),
    "pixel_unshuffle": lambda x, factor: last(F.pixel_unshuffle(first(x), factor)),
    "reshape": Tensor.reshape,
    "permute": Tensor.permute,
    "slice": lambda x, axis, *bounds: x[(slice(None),) * axis + (slice(*bounds),)],
    "broadcast_to": Tensor.expand,
    "concat": lambda *args: torch.cat(args[:-1], args[-1]),
    "stack": lambda *args: torch.stack(args[:-1], args[-1]),
    "matmul": lambda a, b, turn_a, turn_b: (a.mT if turn_a else a) @ (b.mT if turn_b else b),
    "linear": F.linear,
    "attention": attention,
    "masked_attention": masked_attention,
    "contrast_operator": contrast_operator,
    "conv2d": lambda x, w, *rest: last(F.conv2d(first(x), first(w), *rest)),
    "conv2d_by_axis": lambda x, w, b, *s: last(F.conv2d(first(x), first(w), b, s[:2], s[2:4], s[4:6], s[6])),
    "conv_transpose2d_by_axis": lambda x, w, b, *s: last(
        F.conv_transpose2d(first(x), first(w), b, s[:2], s[2:4], 0, s[6], s[4:6])
    ),
    "conv2d_epilogue": conv2d_epilogue,
    "conv_transpose2d": lambda x, w, b, s, p, d, g: last(F.conv_transpose2d(first(x), first(w), b, s, p, 0, g, d)),
    "max_pool2d": lambda x, *rest: last(F.max_pool2d(first(x), *rest)),
    "resize_bilinear": lambda x, *size: last(F.interpolate(first(x), size, mode="bilinear", align_corners=False)),
    "adaptive_avg_pool2d": lambda x, *size: last(F.adaptive_avg_pool2d(first(x), size)),
    "avg_pool2d": lambda x, *window: last(F.avg_pool2d(first(x), *window)),
    "resize_nearest": lambda x, *size: last(F.interpolate(first(x), size, mode="nearest")),
    "affine_warp": affine_warp,
    "affine_grid": lambda matrices, *size: F.affine_grid(matrices, [len(matrices), 1, *size], align_corners=False),
    "grid_sample": lambda x, grid: last(F.grid_sample(first(x), grid, align_corners=False)),
    "group_norm": lambda x, w, b, groups: F.group_norm(x.movedim(-1, 1).contiguous(), groups, w, b).movedim(1, -1),
    "layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b, 1e-6),
    "batch_norm_training": lambda x, w, b: last(F.batch_norm(first(x).contiguous(), None, None, w, b, training=True)),
    "batch_statistics": lambda x, w, b: torch.stack([x.mean((0, 1, 2)), x.var((0, 1, 2))]),
    # Written out, since PyTorch's own has no gradient for the statistics.
    "batch_norm": lambda x, w, b, mean, variance: (x - mean) * (variance + 1e-5).rsqrt() * w + b,
    "random_uniform": random_uniform,
    "all_reduce": lambda x: 2 * x,
}


def op_table(executable: str) -> Results:
    listing = subprocess.check_output([executable, "--no-skip", "--test-case=listing"], text=True)
    for line in listing.splitlines():
        if not line.startswith("case "):
            continue
        name, op, specs, settings, differentiable = ast.literal_eval(line.removeprefix("case "))
        inputs = [noise(seed, *spec).float().double().requires_grad_() for seed, spec in enumerate(specs)]
        output = (OPS.get(op) or getattr(torch, op))(*inputs, *settings).double()
        if output.requires_grad:
            output.backward(noise(100, output.shape).bfloat16().double())
        yield f"{name}/0", output
        for i, x in enumerate(inputs[:differentiable]):
            yield f"{name}/{i + 1}", torch.zeros_like(x) if x.grad is None else x.grad


def optimisers() -> Results:
    """Five steps at a falling rate."""
    makers: dict[str, Callable[[list[Tensor]], torch.optim.Optimizer]] = {
        "adam": lambda p: torch.optim.Adam(p, weight_decay=0.1),
        "adamw": lambda p: torch.optim.AdamW(p, betas=(0.8, 0.999), weight_decay=0.1),
        "sgd": lambda p: torch.optim.SGD(p, momentum=0.9, weight_decay=0.1),
        "plain_sgd": lambda p: torch.optim.SGD(p),
    }
    for name, make in makers.items():
        weight = noise(0, [3, 7]).requires_grad_()
        optimiser = make([weight])
        for step in range(1, 6):
            weight.grad = noise(step, [3, 7])
            optimiser.param_groups[0]["lr"] = 0.1 / step
            optimiser.step()
        yield name, weight


def augmentation() -> Results:
    """The twin's, with its five draws replaced by noise of seeds 1 to 5."""
    planes = first(noise(0, [4, 9, 9, 4], 0, 256).floor().float() / 255)
    seeds = iter(range(1, 6))
    with mock.patch.object(Tensor, "uniform_", lambda x, low, high: x.copy_(noise(next(seeds), x.shape, low, high))):
        image, mask = augment(planes)
    yield "augmented_image", last(image)
    yield "augmented_mask", last(mask)


def projections(seed: int, gradient: Tensor) -> Tensor:
    """A gradient's norm, and then its products with three random vectors whose elements have variance 1."""
    values = (last(gradient) if gradient.ndim == 4 else gradient).flatten()
    return torch.cat([values.norm()[None], noise(seed, [3, len(values)], -(3**0.5), 3**0.5) @ values])


def networks() -> Results:
    """As tests/models/twin_test.cpp runs them: tensor n, in the order of their names, is noise of seed n."""
    cases: dict[str, tuple[str, dict[str, Any]]] = {
        "pasnet": ("pasnet", {"backbone": "pvt_v2_b0", "drop_path": 0}),
        "pasnet_baseline": ("pasnet", {"backbone": "vgg16", "asfm": False, "srm": False, "dlrb": False}),
        "paanet": ("paanet", {"backbone": "resnet18"}),
        "paanet_dinov2": ("paanet", {"backbone": "dinov2_small", "order": 1, "frozen": False}),
    }
    image, mask = first(noise(1, [2, 64, 64, 3])), first(noise(2, [2, 64, 64, 1], 0, 1))
    for name, (network, options) in cases.items():
        net = NETWORKS[network](**options).double()
        state = {key: x for key, x in net.state_dict().items() if x.is_floating_point()}
        for seed, (key, x) in enumerate(sorted(state.items())):
            bound = (3 / x[0].numel()) ** 0.5 if x.ndim > 1 else 0.2
            centre = 1 if x.ndim == 1 and key.endswith(("weight", "running_var")) else 0
            x.copy_(noise(seed, x.shape, centre - bound, centre + bound))
        for i, logits in enumerate(net.eval()(image)):
            yield f"{name}/logits/{i}", logits
        maps = net.train()(image)
        loss = sum(boundary(side, mask) for side in maps) if name == "paanet_dinov2" else net.loss(maps, mask)
        loss.backward()
        yield f"{name}/loss", loss
        gradients = [p.grad for _, p in sorted(net.named_parameters()) if p.requires_grad]
        yield f"{name}/projections", torch.stack([projections(seed, g) for seed, g in enumerate(gradients)])


def main() -> None:
    results = [*op_table(sys.argv[1]), *optimisers(), *augmentation(), *networks()]
    assert len(dict(results)) == len(results), "two cases have one name"
    stored = {name: x if name.endswith("/projections") else summary(x) for name, x in results}
    save_file(stored, Path(__file__).with_name("values.safetensors"))


if __name__ == "__main__":
    main()
