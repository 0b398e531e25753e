"""ResNet-18 (He et al. 2016), with the parameter names of timm's weights.

It is written out because timm needs torchvision, whose wheels need one exact build of torch.
"""

from collections import OrderedDict

import torch
from torch import Tensor, nn

WEIGHTS = "timm/resnet18.a1_in1k"
SIDE = 64


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False)
            self.downsample = nn.Sequential(shortcut, nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.bn1(self.conv1(x)).relu()
        return (self.bn2(self.conv2(hidden)) + self.downsample(x)).relu()


def resnet18(outputs: int) -> nn.Sequential:
    parts = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        act=nn.ReLU(),
        pool=nn.MaxPool2d(3, 2, 1),
    )
    for k, width in enumerate([64, 128, 256, 512], 1):
        parts[f"layer{k}"] = nn.Sequential(Block(max(64, width // 2), width), Block(width, width))
    parts.update(mean=nn.AdaptiveAvgPool2d(1), flat=nn.Flatten(), fc=nn.Linear(512, outputs))
    return nn.Sequential(parts)


@torch.no_grad()
def frozen_features(images: Tensor, device: torch.device) -> Tensor:
    """The pretrained network's 512 features, of normalised images enlarged to SIDE pixels."""
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    network = resnet18(1000)
    network.load_state_dict(load_file(hf_hub_download(WEIGHTS, "model.safetensors")))
    body = network[:-1].eval().to(device, memory_format=torch.channels_last)
    larger = (
        nn.functional.interpolate(part.to(device), SIDE, mode="bicubic")
        for part in images.split(128)
    )
    return torch.cat([body(part).cpu() for part in larger])
