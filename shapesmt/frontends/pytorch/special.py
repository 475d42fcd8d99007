"""The functions and attributes of torch that are not ops, on stand-ins."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.numbers import compute
from shapesmt.spec import arithmetic, tracing
from shapesmt.terms import negate
from shapesmt.terms.floats import to_float


def _assert(condition: Any, message: str = "") -> None:
    torch._check(condition.item() != 0 if isinstance(condition, torch.Tensor) else condition, lambda: message)


def _new(x: Any, *args: Any) -> Any:
    """The old constructor, which takes sizes or data."""
    if len(args) == 1 and isinstance(args[0], list):
        return x.new_tensor(args[0])
    if not all(isinstance(size, int | torch.Size) for size in args):
        tracing.unknown("new has a rule only for sizes, or a list of data")
    return x.new_empty(*args or (0,))


SPECIAL: dict[Any, Callable[..., Any]] = {
    torch.sym_max: partial(compute, partial(arithmetic.extreme, "max")),
    torch.sym_min: partial(compute, partial(arithmetic.extreme, "min")),
    torch.sym_not: partial(compute, lambda value: negate(arithmetic.truth(value))),
    torch.sym_float: partial(compute, lambda value: to_float(arithmetic.number(value))),
    torch.sym_int: math.trunc,
    torch.sym_ite: lambda condition, a, b: a if condition else b,
    torch.sym_sum: sum,
    torch._assert: _assert,
    torch._assert_async: _assert,
    torch.Tensor.new: _new,
    **dict.fromkeys(private.all_true, torch.all),
    private.can_replace_data: lambda a, b: True,
}


def _no_data(x: Any, *args: Any, **kwargs: Any) -> Any:
    tracing.unknown("the model reads this tensor's memory, which is not modelled")


def _index(x: Any) -> int:
    if x.dtype.is_floating_point or x.dtype.is_complex:
        raise TypeError("a tensor must hold an integer to be used as an index")
    return int(x.item())


def _listed(x: Any) -> Any:
    if x.numel() > tracing.MAX_COUNT:
        tracing.unknown(f"tolist is followed for at most {tracing.MAX_COUNT} elements")
    return [*map(_listed, x)] if x.ndim else x.item()


# What a real tensor answers itself, and a stand-in like this.
ATTRIBUTES: dict[str, Callable[..., Any]] = {
    **{name: lambda x, name=name: getattr(x, name) for name in ("shape", "ndim", "dtype", "device")},
    **{
        name: lambda x, *args, name=name, **kwargs: getattr(x, name)(*args, **kwargs)
        for name in ("size", "dim", "numel")
    },
    **{
        f"is_{kind}": lambda x, kind=kind: x.device.type == kind
        for kind in ("cpu", "cuda", "mps", "xla", "xpu", "meta")
    },
    **dict.fromkeys(("is_sparse", "is_nested", "is_mkldnn", "is_sparse_csr"), lambda x: False),
    **dict.fromkeys(("grad", "grad_fn"), lambda x: None),
    "layout": lambda x: torch.strided,
    "is_leaf": lambda x: True,
    "is_quantized": lambda x: x.known.dtype.startswith("q"),
    "is_floating_point": lambda x: x.dtype.is_floating_point,
    "is_complex": lambda x: x.dtype.is_complex,
    "element_size": lambda x: x.dtype.itemsize,
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.numel() * x.dtype.itemsize,
    "__len__": lambda x: x.size(0),
    "data_ptr": _no_data,
}
# These need the data, which only a small constant has.
READOUTS: dict[str, Callable[..., Any]] = {
    "__bool__": lambda x: bool(x.is_nonzero()),
    "__int__": lambda x: int(x.item()),
    "__index__": _index,
    "__repr__": lambda x, **options: repr(x),
    "__format__": format,
    "__float__": lambda x: float(x.item()),
    "tolist": _listed,
    "__array__": _no_data,
    "numpy": _no_data,
}
