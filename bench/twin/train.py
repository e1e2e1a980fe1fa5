"""Trains the PyTorch twin and scores it with PySODMetrics: the accuracy that Fovea has to reach.

    python train.py pasnet DATA --option backbone=pvt_v2_b0 --backbone-weights none \\
        --size 128 --batch 6 --epochs 10 --lr 5e-4 --lr-step 8
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

import numpy as np
import py_sod_metrics
import torch
import torch.nn.functional as F
from networks import NETWORKS
from recipe import augment, normalise, option, read_set
from safetensors.torch import load_file
from torch import Tensor

RECIPES = {"pasnet": {"batch": 6, "epochs": 40, "lr_step": 30}, "paanet": {"batch": 8, "epochs": 10, "lr_step": 7}}


@torch.no_grad()
def score(net: torch.nn.Module, planes: Tensor, masks: list[np.ndarray]) -> dict[str, float]:
    """Logits are resized to the mask's own size, then squashed and rounded to 8 bits."""
    net.eval()
    mae, sm, fm = py_sod_metrics.MAE(), py_sod_metrics.Smeasure(), py_sod_metrics.Fmeasure()
    logits = torch.cat([net(normalise(batch[:, :3] / 255))[0] for batch in planes.split(20)])
    for logit, mask in zip(logits, masks, strict=True):
        saliency = F.interpolate(logit[None], mask.shape, mode="bilinear", align_corners=False).sigmoid()
        for metric in (mae, sm, fm):
            metric.step((saliency[0, 0] * 255).round().byte().cpu().numpy(), mask)
    results = mae.get_results() | sm.get_results() | {"max_f": fm.get_results()["fm"]["curve"].max()}
    return {name: round(float(value), 4) for name, value in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("data", type=Path, help="holds DUTS-TR and DUTS-TE")
    parser.add_argument("--option", type=option, action="append", default=[], help="constructor argument, name=value")
    parser.add_argument("--backbone-weights", required=True, help="a timm safetensors file, or none")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--batch", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--lr", type=float, default=1e-4)
    parser.add_argument("--lr-step", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--bf16", action="store_true")
    parser.set_defaults(**RECIPES[parser.parse_args().network])
    args = parser.parse_args()

    torch.manual_seed(args.seed)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    net = NETWORKS[args.network](**dict(args.option)).to(device)
    if args.backbone_weights != "none":
        weights = load_file(args.backbone_weights)
        net.backbone.load_state_dict({name: weights[name] for name in net.backbone.state_dict()})
    training = read_set(args.data / "DUTS-TR", args.size)[0].to(device)
    adam = torch.optim.Adam([p for p in net.parameters() if p.requires_grad], args.lr, weight_decay=5e-4, fused=True)
    schedule = torch.optim.lr_scheduler.StepLR(adam, args.lr_step, gamma=0.1)

    net.train()
    losses = []
    for _ in range(args.epochs):
        steps = len(training) // args.batch
        total = torch.zeros((), device=device)
        for batch in torch.randperm(len(training))[: steps * args.batch].view(steps, -1):
            image, mask = augment(training[batch] / 255)
            with torch.autocast(device, torch.bfloat16, enabled=args.bf16):
                logits = net(image)
            loss = net.loss(logits, mask)
            adam.zero_grad()
            loss.backward()
            adam.step()
            total += loss.detach()
        schedule.step()
        losses.append(round(total.item() / steps, 3))
    planes, masks = read_set(args.data / "DUTS-TE", args.size)
    run = {"network": args.network, **dict(args.option), "size": args.size, "seed": args.seed, "bf16": args.bf16}
    print(json.dumps(run | score(net, planes.to(device), masks) | {"epoch_losses": losses}))


if __name__ == "__main__":
    main()
