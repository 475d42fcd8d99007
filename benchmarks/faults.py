"""Faults that are seeded into op rules, users' rules, fake kernels and small models.

Each is a function of `is_seeded` and of fuzz's settings. Without its fault, it must agree.
"""

import inspect
import textwrap
from contextlib import contextmanager, nullcontext

import torch
import torch.nn.functional as F

import shapesmt
from shapesmt import Dim, Spec, TensorType, fuzz_op, require
from shapesmt.rules import broadcasting, windows
from shapesmt.rules.families import indexing, pooling, sorting, splitting

FAULTS = {}


def fault(title):
    return lambda function: FAULTS.setdefault(title, function)


@contextmanager
def mutated(function, old, new):
    """Replaces a piece of one of our own functions."""
    source = textwrap.dedent(inspect.getsource(function))
    assert source.count(old) == 1, f"{function.__name__} no longer has `{old}`"
    scope, original = dict(function.__globals__), function.__code__
    exec(source[source.index("def ") :].replace(old, new), scope)
    function.__code__ = scope[function.__name__].__code__
    try:
        yield
    finally:
        function.__code__ = original


def in_rule(title, function, old, new, text):
    def run(is_seeded, **settings):
        with mutated(function, old, new) if is_seeded else nullcontext():
            return Spec.from_text(text.replace("; ", "\n")).fuzz(**settings)

    FAULTS[f"Rule: {title}"] = run


IMAGE = "dim h, w in 1..512; tensor x: [1, 2, h, w]; "
ROWS = "dim n, k in 1..1024; tensor x: [n, 3]; "
in_rule(
    "a window may not just fit", windows.window_count, "slack >= 0", "slack > 0",
    IMAGE + "tensor f: [2, 2, 5, 5]; y = conv2d(x, f)",
)  # fmt: skip
in_rule(
    "dilation reaches one step too far", windows.window_count, "dilation * (kernel - 1) + 1",
    "dilation * kernel", IMAGE + "tensor f: [2, 2, 3, 3]; y = conv2d(x, f, stride=8, dilation=2)",
)  # fmt: skip
in_rule(
    "`ceil_mode` keeps a window in the padding", windows.window_count,
    "minimum(count, ceildiv(size + padding, stride))", "count",
    IMAGE + "y = max_pool2d(x, 2, padding=1, ceil_mode=True)",
)  # fmt: skip
in_rule(
    "`avg_pool3d` lets padding make room", pooling._averages, "size >= window", "size >= 1",
    "dim d, h in 1..256; tensor x: [1, 1, d, h, 4]; y = avg_pool3d(x, 3, padding=1)",
)  # fmt: skip
in_rule(
    "`topk` cannot take a whole axis", sorting.topk, "within(k, 0, size)", "within(k, 0, size - 1)",
    ROWS + "y, at = topk(x, k, 0)",
)  # fmt: skip
in_rule(
    "`narrow` may pass the end by one", indexing.narrow, "+ length <= size", "+ length <= size + 1",
    ROWS + "y = narrow(x, 0, 2, k)",
)  # fmt: skip
in_rule(
    "`chunk` always gives all pieces", splitting.chunk, "n == 1 or branch(size > (n - 1) * length)", "True",
    "dim n in 1..4096; tensor x: [n]; a, b, c, d = x.chunk(4)",
)  # fmt: skip
in_rule(
    "only the right operand broadcasts", broadcasting._broadcast_size, "a == b, a == 1, b == 1",
    "a == b, b == 1", ROWS + "tensor z: [k, 3]; y = x + z",
)  # fmt: skip
in_rule(
    "a scale factor is not a double", windows.scaled, 'rounded("trunc", real("f*", to_float(size), factor))',
    "size * round(factor * 100) // 100",
    "dim n in 2..400; tensor x: [1, 1, n]; y = interpolate(x, scale_factor=0.7)",
)  # fmt: skip


def of_user(title, real, args, right, wrong, **options):
    """`right` and `wrong` are shape functions, or pairs of an upper and a lower bound function."""

    def run(is_seeded, **settings):
        chosen = wrong if is_seeded else right
        upper, lower = chosen if isinstance(chosen, tuple) else (chosen, None)
        rule = shapesmt.op(upper, lower=lower, name="seeded_fault", **options)
        return fuzz_op(real, args, rule=rule, **settings)

    FAULTS[f"User's rule: {title}"] = run


def given(condition, shape):
    require(condition)
    return shape


def blocks(x):
    return F.pad(x, (0, -len(x) % 128)).view(-1, 128)


n, m = Dim("n", max=4096), Dim("m", max=64)
VECTOR = (TensorType([n]),)
of_user(
    "a block too many at multiples of 128", blocks, VECTOR,
    lambda x: [(x.shape[0] + 127) // 128, 128], lambda x: [x.shape[0] // 128 + 1, 128],
)  # fmt: skip
of_user(
    "reflection needs no least length", lambda x: F.pad(x[None], (3, 3), "reflect")[0], VECTOR,
    lambda x: given(x.shape[0] > 3, [x.shape[0] + 6]), lambda x: [x.shape[0] + 6],
)  # fmt: skip
of_user(
    "`squeeze` keeps a batch of 1", lambda x: x.sum(1, keepdim=True).squeeze(), (TensorType([m, n]),),
    lambda x: [] if x.shape[0] == 1 else [x.shape[0]], lambda x: [x.shape[0]],
)  # fmt: skip
of_user(
    "`rfft` of an odd length", torch.fft.rfft, VECTOR,
    lambda x: [x.shape[0] // 2 + 1], lambda x: [(x.shape[0] + 1) // 2 + 1], dtype="complex64",
)  # fmt: skip
of_user(
    "the upper bound of `unique` is one short", torch.unique, VECTOR,
    (lambda x: [x.shape[0]], lambda x: [1]), (lambda x: [max(x.shape[0] - 1, 1)], lambda x: [1]),
)  # fmt: skip
of_user(
    "a filter always keeps something", lambda x: x[x > 0], VECTOR,
    (lambda x: [x.shape[0]], lambda x: [0]), (lambda x: [x.shape[0]], lambda x: [1]),
)  # fmt: skip
of_user(
    "a cap of 100 detections is taken as 99", lambda x: x[x > 0.5][:100], VECTOR,
    (lambda x: [min(x.shape[0], 100)], lambda x: [0]), (lambda x: [min(x.shape[0], 99)], lambda x: [0]),
)  # fmt: skip


def of_fake(title, real, args, right, wrong):
    def run(is_seeded, **settings):
        op = torch.library.custom_op("faults::op", real, mutates_args=(), schema="(Tensor x) -> Tensor")
        op.register_fake(wrong if is_seeded else right)
        return fuzz_op(op, args, **settings)

    FAULTS[f"Fake kernel: {title}"] = run


def checked(condition, result):
    torch._check(condition)
    return result


def some_rows(x, most):
    return x.new_empty(torch.library.get_ctx().new_dynamic_size(max=most), x.shape[1])


MATRIX = (TensorType([Dim("rows", max=512), m]),)
of_fake(
    "pairs need no even length", lambda x: x.reshape(-1, 2).clone(), VECTOR,
    lambda x: checked(x.shape[0] % 2 == 0, x.new_empty(x.shape[0] // 2, 2)),
    lambda x: x.new_empty(x.shape[0] // 2, 2),
)  # fmt: skip
of_fake(
    "a transposed result is contiguous", lambda x: x.t() * 2, MATRIX,
    lambda x: x.new_empty(x.shape).t(), lambda x: x.new_empty(x.shape[::-1]),
)  # fmt: skip
of_fake(
    "a short input is not clamped", lambda x: x[-8:].clone(), VECTOR,
    lambda x: x.new_empty(torch.sym_min(x.shape[0], 8)), lambda x: x.new_empty(8),
)  # fmt: skip
of_fake(
    "the bound on kept rows is too low", lambda x: x[x[:, 0] > 0], MATRIX,
    lambda x: some_rows(x, 512), lambda x: some_rows(x, 500),
)  # fmt: skip


class Model(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def traced(function):
    shapes = ({0: torch.export.Dim("batch", min=1, max=64), 1: torch.export.Dim("seq", min=1, max=1024)},)
    return shapesmt.from_torch(Model(function), (torch.randn(3, 10, 4),), dynamic_shapes=shapes)


def in_model(title, right, wrong):
    """The prediction is the right model's, and the wrong one runs."""
    FAULTS[f"Model: {title}"] = lambda is_seeded, **settings: traced(right).fuzz(
        wrong if is_seeded else right, **settings
    )


TABLE = torch.randn(1024, 4)
in_model(
    "positions count from 1",
    lambda x: x + TABLE[torch.arange(x.shape[1])], lambda x: x + TABLE[torch.arange(x.shape[1]) + 1],
)  # fmt: skip
in_model(
    "a full window is padded",
    lambda x: F.pad(x, (0, 0, 0, -x.shape[1] % 64)), lambda x: F.pad(x, (0, 0, 0, 64 - x.shape[1] % 64)),
)  # fmt: skip
in_model(
    "a threshold is off by one",
    lambda x: x[:, ::2] * 2 if x.shape[1] > 300 else x * 2,
    lambda x: x[:, ::2] * 2 if x.shape[1] >= 300 else x * 2,
)  # fmt: skip
in_model(
    "the axes are told apart by their sizes",
    lambda x: x.mean(1), lambda x: x.mean(1) if x.shape[0] != x.shape[1] or x.shape[0] < 8 else x.mean(2),
)  # fmt: skip


@fault("Exported program: it lacks the branch for a batch of 1")
def _(is_seeded, **settings):
    return traced(lambda x: x * 3 if is_seeded and x.shape[0] == 1 else x * 2).fuzz(**settings)
