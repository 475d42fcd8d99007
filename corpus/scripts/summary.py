"""A scorer that reads at most 24 words. It runs at every declared size, but torch cannot export it whole."""

import torch
from torch import nn
from torch.export import Dim


class Scorer(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.Linear(6, 1)

    def forward(self, story):
        if story.shape[1] > 24:
            story = story[:, :24]
        return self.score(story).mean(1)


words = Dim("words", min=4, max=90)
torch.export.export(Scorer().eval(), (torch.randn(3, 10, 6),), dynamic_shapes={"story": {1: words}})

# expect verdict: proved
