"""PASNet and PAANet in PyTorch: the executable definition of both networks.

Fovea's checkpoints use these tensor names and layouts, so they load here with
``load_state_dict`` and the other way round. Backbones are timm's, unchanged.
Each network returns logits at the input's size, the final map first.
"""

from __future__ import annotations

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

DINOV2 = {"dinov2_small": "vit_small_patch14_dinov2", "dinov2_base": "vit_base_patch14_dinov2"}


def resize(x: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(x, size=like.shape[-2:], mode="bilinear", align_corners=False)


def with_neighbours(maps: list[Tensor], i: int) -> Tensor:
    """Level i joined with the finer level pooled down and the coarser one scaled up."""
    finer = [F.max_pool2d(maps[i - 1], 2)] if i > 0 else []
    coarser = [resize(maps[i + 1], maps[i])] if i + 1 < len(maps) else []
    return torch.cat([*finer, maps[i], *coarser], 1)


def neighbour_width(widths: list[int], i: int) -> int:
    return sum(widths[max(i - 1, 0) : i + 2])


def make_backbone(name: str, drop_path: float = 0.0) -> tuple[nn.Module, list[int]]:
    """A headless timm model and the widths of its feature maps, finest first."""
    if name in DINOV2:
        return timm.create_model(DINOV2[name], num_classes=0), Neck.WIDTHS
    options = {"drop_path_rate": drop_path} if name.startswith("pvt") else {}
    model = timm.create_model(name, num_classes=0, **options)
    if name == "vgg16":
        del model.pre_logits
        return model, [64, 128, 256, 512, 512]
    return model, [level["num_chs"] for level in model.feature_info]


def pyramid(backbone: nn.Module, image: Tensor) -> list[Tensor]:
    """Feature maps down to stride 32: from stride 4 for PVTv2, from stride 2 for the others."""
    if not hasattr(backbone, "features"):  # timm taps VGG before each pooling, not after
        return backbone.forward_intermediates(image, intermediates_only=True)
    maps = []
    for layer in backbone.features:
        image = layer(image)
        if isinstance(layer, nn.MaxPool2d):
            maps.append(image)
    return maps


class ConvBnRelu(nn.Module):
    def __init__(self, cin: int, cout: int, kernel: int = 3, dilation: int = 1, groups: int = 1, stride: int = 1):
        super().__init__()
        self.conv = nn.Conv2d(cin, cout, kernel, stride, dilation * (kernel // 2), dilation, groups, bias=False)
        self.bn = nn.BatchNorm2d(cout)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.bn(self.conv(x)))


class ConvBnPrelu(nn.Module):
    def __init__(self, cin: int, cout: int, kernel: int = 3):
        super().__init__()
        self.conv = nn.Conv2d(cin, cout, kernel, padding=kernel // 2, bias=False)
        self.bn = nn.BatchNorm2d(cout)
        self.act = nn.PReLU(cout)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.bn(self.conv(x)))


# ---------------------------------------------------------------- DINOv2 as a backbone


def bilinear(x: Tensor, height: int, width: int) -> Tensor:
    return F.interpolate(x, size=(height, width), mode="bilinear", align_corners=False)


def vit_taps(vit: nn.Module, image: Tensor) -> Tensor:
    """Every third block's normalised tokens, joined into one map at stride 16."""
    rows, columns = image.shape[2] // 16, image.shape[3] // 16
    patches = vit.patch_embed.proj(bilinear(image, 14 * rows, 14 * columns))
    positions = bilinear(vit.pos_embed[:, 1:].unflatten(1, (37, 37)).permute(0, 3, 1, 2), rows, columns)
    first = (vit.cls_token + vit.pos_embed[:, :1]).expand(len(image), -1, -1)
    x, taps = torch.cat([first, (patches + positions).flatten(2).transpose(1, 2)], 1), []
    for number, block in enumerate(vit.blocks, 1):
        x = block(x)
        if number % 3 == 0:
            taps.append(vit.norm(x)[:, 1:].transpose(1, 2).unflatten(2, (rows, columns)))
    return torch.cat(taps, 1)


class Neck(nn.Module):
    """A pyramid from a plain transformer's one scale, with a small stem for the edges. It is always trained."""

    WIDTHS = [32, 64, 128, 320, 512]

    def __init__(self, vit: nn.Module):
        super().__init__()
        self.stem = nn.ModuleList([ConvBnRelu(3, 32, stride=2), ConvBnRelu(32, 64, stride=2)])
        self.levels = nn.ModuleList(ConvBnRelu(4 * vit.embed_dim, width, 1) for width in self.WIDTHS[1:])

    def forward(self, image: Tensor, taps: Tensor) -> list[Tensor]:
        half = self.stem[0](image)
        quarter = self.stem[1](half)
        at_4, at_8, at_16, at_32 = (level(taps) for level in self.levels)
        eighth = bilinear(at_8, image.shape[2] // 8, image.shape[3] // 8)
        return [half, quarter + resize(at_4, quarter), eighth, at_16, F.max_pool2d(at_32, 2)]


def features(net: PASNet | PAANet, image: Tensor) -> list[Tensor]:
    return pyramid(net.backbone, image) if net.neck is None else net.neck(image, vit_taps(net.backbone, image))


# ---------------------------------------------------------------- PASNet


class ChannelAttention(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.fc1 = nn.Linear(width, width // 16, bias=False)
        self.fc2 = nn.Linear(width // 16, width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.stack([x.mean((2, 3)), x.amax((2, 3))])
        return self.fc2(F.relu(self.fc1(pooled))).sum(0).sigmoid()[:, :, None, None]


class SpatialAttention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)).sigmoid()


class DilatedBranches(nn.ModuleList):
    def __init__(self, width: int):
        super().__init__(ConvBnRelu(width, width, dilation=rate) for rate in (1, 3, 5))

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([branch(x) for branch in self], 1)


class ASFM(nn.Module):
    """Advanced semantic fusion module, equations 1 to 8."""

    def __init__(self, previous_width: int, width: int):
        super().__init__()
        self.current = DilatedBranches(width)
        self.merge = ConvBnRelu(3 * width, width)
        self.channel = ChannelAttention(width)
        self.spatial = SpatialAttention()
        self.foreground = ConvBnRelu(width, width)
        self.background = ConvBnRelu(width, width)
        self.fuse = ConvBnRelu(2 * width, width)
        self.previous = DilatedBranches(previous_width)
        self.previous_spatial = SpatialAttention()

    def forward(self, previous: Tensor, x: Tensor) -> Tensor:
        context = self.merge(self.current(x))
        gated = self.channel(context) * x
        mask = self.spatial(gated)
        both = torch.cat([self.foreground(mask * gated), self.background((1 - mask) * gated)], 1)
        guide = self.previous_spatial(self.previous(F.max_pool2d(previous, 2)))
        return self.fuse(both) + guide * context


class SRM(nn.Module):
    """Self-refinement module, equations 9 to 12."""

    def __init__(self, cin: int, width: int):
        super().__init__()
        self.merge = ConvBnRelu(cin, width)
        self.attention = nn.Conv2d(width, 1, 1)
        self.channel = ChannelAttention(width)
        self.spatial = SpatialAttention()
        self.foreground = ConvBnRelu(width, width)
        self.background = ConvBnRelu(width, width)
        self.fuse = ConvBnRelu(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.merge(x)
        mask = self.attention(x).sigmoid()
        detail = self.spatial(self.channel(x) * x) * x
        return self.fuse(detail + self.foreground(mask * x) + self.background((1 - mask) * x))


class SeparableConv(nn.Module):
    def __init__(self, width: int, dilation: int):
        super().__init__()
        self.depthwise = ConvBnRelu(width, width, dilation=dilation, groups=width)
        self.pointwise = ConvBnRelu(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.pointwise(self.depthwise(x))


class DLRB(nn.Module):
    """Dense lightweight refinement block, equations 14 to 16."""

    def __init__(self, width: int, cout: int):
        super().__init__()
        self.dilated = nn.ModuleList(SeparableConv(width, rate) for rate in (2, 4, 6))
        self.mix = nn.ModuleList(ConvBnRelu(width, width, 1) for _ in range(3))
        self.out = ConvBnRelu(width, cout)

    def forward(self, x: Tensor) -> Tensor:
        dense = x
        for dilated, mix in zip(self.dilated, self.mix, strict=True):
            x = mix(dilated(x) + dense)
            dense = dense + x
        return self.out(x)


class PASNet(nn.Module):
    """The switches give the paper's ablation rows; all three off is its baseline."""

    def __init__(
        self,
        backbone: str = "pvt_v2_b2",
        asfm: bool = True,
        srm: bool = True,
        dlrb: bool = True,
        drop_path: float = 0.1,
    ):
        super().__init__()
        self.backbone, taps = make_backbone(backbone, drop_path)
        taps = taps[-4:]
        self.neck = Neck(self.backbone) if backbone in DINOV2 else None
        fits = backbone.startswith("pvt") or backbone in DINOV2
        widths = taps if fits else [64, 128, 320, 512]
        outs = [widths[0], widths[0], widths[1]]
        self.adapters = nn.ModuleList(
            nn.Identity() if fits else ConvBnRelu(t, w, 1) for t, w in zip(taps, widths, strict=True)
        )
        self.asfm = ASFM(widths[2], widths[3]) if asfm else None
        self.coarse_head = nn.Conv2d(widths[3], 1, 1) if asfm else None
        self.srm = nn.ModuleList(SRM(neighbour_width(widths, i), widths[i]) for i in range(3)) if srm else None
        self.top = ConvBnRelu(widths[3], widths[2], 1)
        self.decoder = nn.ModuleList((DLRB if dlrb else ConvBnRelu)(widths[i], outs[i]) for i in range(3))
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in outs)

    def forward(self, image: Tensor) -> list[Tensor]:
        maps = [adapt(x) for adapt, x in zip(self.adapters, features(self, image)[-4:], strict=True)]
        top, logits = maps[3], []
        if self.asfm is not None and self.coarse_head is not None:
            top = self.asfm(maps[2], top)
            logits.append(self.coarse_head(top))
        x = self.top(top)
        for i in (2, 1, 0):
            skip = maps[i] if self.srm is None else self.srm[i](with_neighbours(maps, i))
            if self.asfm is not None:
                skip = resize(logits[0].sigmoid(), skip) * skip + skip  # equation 13
            x = self.decoder[i](skip + resize(x, skip))
            logits.append(self.heads[i](x))
        return [resize(side, image) for side in reversed(logits)]

    @staticmethod
    def loss(logits: list[Tensor], mask: Tensor) -> Tensor:
        return sum(bce(side, mask) + iou(side, mask) for side in logits)


# ---------------------------------------------------------------- PAANet


class Preprocess(nn.Module):
    """One feature-preprocessing module; the coarsest has no transposed convolution."""

    def __init__(self, cin: int, cout: int, upsample: bool):
        super().__init__()
        middle = max(cout // 4, 64)
        self.up = nn.ConvTranspose2d(cin, middle, 2, 2) if upsample else nn.Identity()
        self.inner = ConvBnPrelu(middle if upsample else cin, middle)
        self.out = nn.Conv2d(middle, cout, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(self.inner(self.up(x)))


class Contrast(nn.Module):
    """The contrast operator: weighs each pixel by how unlike its surroundings it is.

    Each channel has two 3x3 kernels that start as Sobel's. Their middle column
    (x) or row (y) stays zero, so only the six outer taps are parameters.
    """

    def __init__(self, width: int):
        super().__init__()
        sobel = torch.tensor([[-1.0, 1.0], [-2.0, 2.0], [-1.0, 1.0]])
        self.x_taps = nn.Parameter(sobel.repeat(width, 1, 1, 1))  # [C, 1, 3, 2]
        self.y_taps = nn.Parameter(sobel.T.repeat(width, 1, 1, 1))  # [C, 1, 2, 3]

    def forward(self, x: Tensor) -> Tensor:
        # Full 3x3 kernels, not dilated 3x2 ones: cuDNN's fast depthwise path wants them.
        left, right = self.x_taps.unbind(3)
        above, below = self.y_taps.unbind(2)
        gap = torch.zeros_like(left)
        gx = F.conv2d(x, torch.stack([left, gap, right], 3), padding=1, groups=x.shape[1])
        gy = F.conv2d(x, torch.stack([above, gap, below], 2), padding=1, groups=x.shape[1])
        around = gx * gx + gy * gy
        dot, xx, aa = ((a * b).sum(1, keepdim=True) for a, b in ((x, around), (x, x), (around, around)))
        cosine = dot * torch.rsqrt(xx * aa + 1e-6)
        return x * (1 - cosine).to(x.dtype)


class SFEM(nn.Module):
    def __init__(self, cin: int, width: int, kernel: int):
        super().__init__()
        self.embed = ConvBnPrelu(cin, width, kernel)
        self.contrast = Contrast(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.contrast(self.embed(x))


class Aggregate(nn.Module):
    def __init__(self, width: int):
        super().__init__()
        self.inner = ConvBnPrelu(width, width)
        self.head = nn.Conv2d(width, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.inner(x))


class PAANet(nn.Module):
    """A frozen backbone keeps its weights and its batch-norm statistics."""

    def __init__(
        self,
        backbone: str = "resnext101_32x8d",
        order: int = 3,
        frozen: bool = True,
        stem_stride: int = 2,
    ):
        super().__init__()
        self.backbone, widths = make_backbone(backbone)
        self.neck = Neck(self.backbone) if backbone in DINOV2 else None
        if stem_stride != 2:
            self.backbone.conv1.stride = (stem_stride, stem_stride)
        self.backbone.requires_grad_(not frozen)
        self.frozen = frozen
        width = 64
        self.fp = nn.ModuleList(Preprocess(widths[min(i + 1, 4)], widths[i], upsample=i < 4) for i in range(5))
        self.sfe = nn.ModuleList(
            nn.Sequential(
                SFEM(neighbour_width(widths, i), width, 1), *(SFEM(width, width, 3) for _ in range(order - 1))
            )
            for i in range(5)
        )
        self.fa = nn.ModuleList(Aggregate(width) for _ in range(5))
        self.fuse = nn.Conv2d(5, 1, 1)
        nn.init.constant_(self.fuse.weight, 0.2)
        nn.init.zeros_(self.fuse.bias)

    def train(self, mode: bool = True) -> PAANet:
        super().train(mode)
        self.backbone.train(mode and not self.frozen)
        return self

    def forward(self, image: Tensor) -> list[Tensor]:
        general = features(self, image)
        maps = [self.fp[4](general[4])]
        for i in (3, 2, 1, 0):
            maps.insert(0, self.fp[i](maps[0]) + general[i])
        sides = [resize(self.fa[i](self.sfe[i](with_neighbours(maps, i))), image) for i in range(5)]
        return [self.fuse(torch.cat(sides, 1)), *sides]

    @staticmethod
    def loss(logits: list[Tensor], mask: Tensor) -> Tensor:
        return sum(bce(side, mask) for side in logits)


# ---------------------------------------------------------------- losses


def bce(logits: Tensor, mask: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(logits.to(mask.dtype), mask)


def iou(logits: Tensor, mask: Tensor) -> Tensor:
    """One minus the soft intersection over union, per image, smoothed by one pixel."""
    p = logits.to(mask.dtype).sigmoid()
    inter = (p * mask).sum((1, 2, 3))
    union = (p + mask).sum((1, 2, 3)) - inter
    return (1 - (inter + 1) / (union + 1)).mean()


def boundary(logits: Tensor, mask: Tensor) -> Tensor:
    """Cross-entropy plus IoU, with more weight where a pixel differs from its surroundings in the mask."""
    weight = 1 + 5 * (F.avg_pool2d(mask, 31, 1, 15) - mask).abs()
    logits = logits.to(mask.dtype)
    p, entropy = logits.sigmoid(), F.binary_cross_entropy_with_logits(logits, mask, reduction="none")
    entropy, inter, total, area = ((weight * x).sum((1, 2, 3)) for x in (entropy, p * mask, p + mask, 1))
    return (entropy / area + 1 - (inter + 1) / (total - inter + 1)).mean()


NETWORKS = {"pasnet": PASNet, "paanet": PAANet}
