"""What torch.onnx.export writes for common patterns. Each takes `x` of shape [a, b, 4]."""

import io
import warnings

import onnx
import torch
from torch.nn import functional


def windows(x):
    a, b, c = x.shape
    padded = functional.pad(x, (0, 0, 0, (2 - b % 2) % 2, 0, (2 - a % 2) % 2))
    height, width = padded.shape[:2]
    tiles = padded.view(height // 2, 2, width // 2, 2, c).transpose(1, 2).reshape(-1, 4, c)
    back = tiles.view(height // 2, width // 2, 2, 2, -1).transpose(1, 2).reshape(height, width, -1)
    return back[:a, :b].roll(1, 0) + x


def interpolation(x):
    y = x.permute(2, 0, 1)[None]
    small = functional.interpolate(y, scale_factor=0.7, mode="nearest", recompute_scale_factor=True)
    return functional.interpolate(small, size=y.shape[2:], mode="bilinear") + y


def masks(x):
    chosen = x[..., 0] > 0
    return x.masked_fill(chosen[..., None], 0), x[chosen].view(-1, 2, 2) + x[chosen].view(-1, 2, 2)


def masked_writes(x):
    chosen, y = x[..., 0] > 0, x.clone()
    y[chosen] = x[chosen] * 2
    return y, x.masked_select(x > 1)


def positions(x):
    present = (x[..., 0] != 0).long()
    places = present.cumsum(1) * present + 1
    distances = torch.arange(x.shape[0])[:, None] - torch.arange(x.shape[1])[None]
    return torch.ones(6, 3)[places], torch.ones(5, 2)[distances.clamp(-2, 2) + 2]


def picks(x):
    best = x[..., 0].argmax(1)
    order = x[..., 1].topk(2, dim=1).indices
    return x[torch.arange(x.shape[0]), best], x.gather(1, order[..., None].expand(-1, -1, 4))


def assignments(x):
    y = x.new_zeros(x.shape[0], x.shape[1] + 1, 4)
    y[:, 1:] = x
    y[0, :, ::2] = 1
    return y.flip(1).repeat_interleave(2, 0)


def squeezes(x):
    return x.squeeze(0).sum(-1)


def rows(x):
    kept = []
    for i in range(x.size(0)):
        kept.append(x[i] + x[0, i])
    return torch.stack(kept) + x


def growing(x):
    y = x[:, :1]
    while y.size(1) < x.size(0):
        y = torch.cat([y, x[:, :1]], 1)
    return y * x


def pieces(x):
    total = torch.zeros(4)
    for row in x.unbind(0):
        total = total + row[2]
    return total, torch.cat(x.split(2, 1), 1) + x


def filling(x):
    y = torch.zeros_like(x)
    for i in range(1, x.size(1)):
        y[:, i] = x[:, i - 1]
    return y


def choices(x):
    return torch.cond(x.shape[0] > 2, lambda y: y[2] + 1, lambda y: y[0] * 2, (x,))


def counted(x):
    def turn(i, y):
        return i + 1, y * 2

    return torch.while_loop(lambda i, y: i < 3, turn, (torch.tensor(0), x))[1] + x


_TRACED = [windows, interpolation, masks, positions, picks, assignments]
EXPORTS = [
    *((function, "trace") for function in [*_TRACED, masked_writes, squeezes]),
    *((function, "script") for function in [rows, growing, pieces, filling]),
    *((function, "dynamo") for function in [*_TRACED, choices, counted]),
]


class _Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def exported(function, way):
    x = (torch.randn(5, 3, 4),) if way == "dynamo" else (torch.randn(3, 3, 4),)
    with warnings.catch_warnings(action="ignore"):
        if way == "dynamo":
            shapes = {"x": {0: "a", 1: "b"}}
            return torch.onnx.export(
                _Calling(function).eval(), x, dynamic_shapes=shapes, verbose=False
            ).model_proto
        module = _Calling(torch.jit.script(function) if way == "script" else function)
        names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "a", 1: "b"}}}
        torch.onnx.export(module, x, file := io.BytesIO(), dynamo=False, opset_version=17, **names)
    return onnx.load_from_string(file.getvalue())
