"""A U-Net whose skip connections fit only if both sides can be halved twice."""

import torch
from torch import nn
from torch.export import Dim


class Level(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.down = nn.Conv2d(4, 4, 2, stride=2)
        self.inner = inner
        self.up = nn.ConvTranspose2d(4, 4, 2, stride=2)

    def forward(self, x):
        return x + self.up(self.inner(self.down(x)))


model = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), Level(Level(nn.ReLU()))).eval()
side = Dim("side", min=16, max=512)
program = torch.export.export(model, (torch.randn(1, 3, 64, 64),), dynamic_shapes=({2: side, 3: side},))
torch.export.save(program, "unet.pt2")

# expect verdict: refuted
# expect counterexample: side=17
# expect valid: side % 4 == 0
