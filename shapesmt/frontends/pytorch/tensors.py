"""The stand-in for a tensor during a trace. It has a type and no data."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import torch

from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.numbers import caller, wrap
from shapesmt.frontends.pytorch.session import active, current_run
from shapesmt.frontends.pytorch.source import makes_message
from shapesmt.frontends.pytorch.watch import unwatched
from shapesmt.spec import tracing
from shapesmt.spec.devices import CPU, device_named
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import ANY_VALUES, TensorType
from shapesmt.terms import product

_SHELL_DEVICE = torch.device("meta")


@cache
def device_of(device: Any) -> str:
    """A model on the meta device stands for the same model on the CPU."""
    name = device_named(device)
    return CPU if name == "meta" else name


@cache
def _torch_device(name: str) -> Any:
    return torch.device(name if name == CPU or ":" in name else f"{name}:0")


class Symbolic(torch.Tensor):  # type: ignore[misc]
    known: TensorType
    __class__ = property(lambda self: torch.Tensor)
    __torch_function__ = private.no_torch_function

    def __new__(cls, known: TensorType) -> Any:
        shell = private.empty_shell(cls, getattr(torch, known.dtype), _SHELL_DEVICE)
        shell.known, shell.run = known, active.get()
        return shell

    @classmethod
    @unwatched
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = private.operator_name(func)[1]
        if name == "dim":
            return args[0].known.ndim
        current_run()
        if name in ("numel", "sym_numel") and not args[0].known.ndim:
            return 1
        tracing.unknown(f"compiled code uses this tensor ({name}), and cannot be followed")

    def _shape(self) -> tuple[Any, ...]:
        if self.run is not None and self.run.explorer.provenance.retyped:
            tracing.current(self.known)
        return self.known.shape

    @property
    def shape(self) -> Any:
        return torch.Size([size if type(size) is int else wrap(size) for size in self._shape()])

    def size(self, dim: int | None = None) -> Any:
        if dim is None:
            return self.shape
        dim = operator.index(dim)
        if not -self.known.ndim <= dim < self.known.ndim:
            raise IndexError(f"a tensor of rank {self.known.ndim} has no axis {dim}")
        return wrap(self._shape()[dim])

    @property
    def ndim(self) -> int:
        return len(self._shape())

    def dim(self) -> int:
        return len(self._shape())

    def numel(self) -> Any:
        return wrap(product(self._shape()))

    ndimension, nelement = dim, numel

    @property
    def dtype(self) -> Any:
        return getattr(torch, self.known.dtype)

    @property
    def device(self) -> Any:
        return _torch_device(self.known.device)

    def __len__(self) -> Any:
        if not self.known.ndim:
            raise TypeError("a 0-dim tensor has no length")
        return self.size(0)

    def __iter__(self) -> Iterator[Any]:
        if not self.known.ndim:
            raise TypeError("a 0-dim tensor cannot be iterated over")
        rows: tuple[Any, ...] = self.unbind(0)
        return iter(rows)

    def __repr__(self, **options: Any) -> str:
        if active.get() is not None and not makes_message(caller()):
            tracing.unknown("the model turns this tensor's data into text, which is not modelled")
        return f"tensor({self.known.dtype}{list(self.known.shape)})"

    def __format__(self, format_spec: str) -> str:
        if (
            not self.known.ndim
            and self.known.dtype in INTEGERS
            and active.get()
            and not makes_message(caller())
        ):
            return format(self.item(), format_spec)
        return repr(self)

    def __deepcopy__(self, memo: object) -> Any:
        return self.clone()


# Models put this name in their messages.
Symbolic.__name__ = "Tensor"


def with_any_data(tensor: Any) -> Any:
    return Symbolic(replace(current_run().type_of(tensor), values=ANY_VALUES))
