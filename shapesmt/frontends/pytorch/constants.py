"""The real tensors that a trace meets: weights, buffers, and small results of ops on those."""

from dataclasses import replace
from typing import Any

import torch

from shapesmt.errors import SpecError
from shapesmt.frontends import stored
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.tensors import device_of
from shapesmt.spec.builder import running
from shapesmt.spec.dtypes import FLOATS, INTEGERS, dtype_named
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import unknown

MAX_FOLDED = 1 << 16


def plain_type(tensor: Any) -> TensorType:
    try:
        dtype, device = dtype_named(tensor.dtype), device_of(tensor.device)
    except SpecError as error:
        unknown(f"a tensor here has an {error.cause.partition(';')[0]}")
    if (
        tensor.layout is not torch.strided
        or tensor.is_nested
        or type(tensor) not in (torch.Tensor, torch.nn.Parameter)
    ):
        unknown(f"a {type(tensor).__name__} of {tensor.layout} cannot be followed")
    shape = tuple(tensor.shape)
    return TensorType(shape, dtype, stored.layout_with(shape, tensor.stride()), device=device)


class Constants:
    """For one run. `plain_types` outlives it, since a run changes no tensor that it did not make."""

    def __init__(self, plain_types: dict[int, tuple[Any, TensorType]]) -> None:
        self._plain_types = plain_types
        # The tensor is kept so that its id stays its own.
        self._types: dict[int, tuple[Any, TensorType]] = {}
        self._by_storage: dict[int, list[TensorType]] = {}
        self._made: dict[int, Any] = {}
        self._updated: set[int] = set()
        self.scalars: dict[TensorType, float] = {}
        self.with_grad: set[TensorType] = set()

    def type_of(self, tensor: Any) -> TensorType:
        if id(tensor) not in self._types or self._may_differ(tensor):
            storage, provenance = (
                private.storage_of(tensor) if tensor.layout is torch.strided else 0,
                running.get().provenance,
            )
            if storage not in self._made and id(tensor) not in self._plain_types:
                self._plain_types[id(tensor)] = tensor, plain_type(tensor)
            known = plain_type(tensor) if storage in self._made else replace(self._plain_types[id(tensor)][1])
            sharers = self._by_storage.setdefault(storage, [])
            if not any(map(provenance.is_overwritten, sharers)):
                known = _with_values(tensor, known)
                if not known.shape and known.dtype in FLOATS and self.can_read(tensor):
                    self.scalars[known] = float(tensor)
            sharers.append(known)
            if len(sharers) > 1:
                provenance.share(sharers)
            self._types[id(tensor)] = tensor, known
            self.with_grad.update([known] * tensor.requires_grad)
        return self._types[id(tensor)][1]

    def _may_differ(self, tensor: Any) -> bool:
        """numpy can write to memory that it shares, unseen. Such memory cannot be resized."""
        is_shared = not tensor.is_floating_point() and not tensor.untyped_storage().resizable()
        return is_shared and not self.is_changed(tensor)

    def update(self, tensor: Any, known: TensorType) -> None:
        """An op has written to it, in the trace only."""
        self._updated.add(id(tensor))
        self._types[id(tensor)] = tensor, known

    def is_changed(self, tensor: Any) -> bool:
        provenance = running.get().provenance
        if id(tensor) in self._updated:
            return True
        if not provenance.generation or tensor.layout is not torch.strided:
            return False
        return any(map(provenance.is_overwritten, self._by_storage.get(private.storage_of(tensor), ())))

    def can_read(self, tensor: Any) -> bool:
        if type(tensor) is torch.Tensor:
            is_stored_float = tensor.is_floating_point() and not self._is_made(tensor)
            most = MAX_FOLDED // 16 if is_stored_float else MAX_FOLDED
        elif type(tensor) is torch.nn.Parameter:
            most = 1  # such as a gate, on which the model may branch
        else:
            return False
        return bool(tensor.numel() <= most) and not tensor.is_meta and not self.is_changed(tensor)

    def _is_made(self, tensor: Any) -> bool:
        return tensor.layout is torch.strided and private.storage_of(tensor) in self._made

    def can_write(self, tensor: Any) -> bool:
        """Only to what this run has made, and only before any type has been drawn from its data."""
        storage = private.storage_of(tensor)
        return storage in self._made and storage not in self._by_storage

    def note_results(self, results: list[Any], arguments: list[Any]) -> None:
        given = {private.storage_of(tensor) for tensor in arguments if tensor.layout is torch.strided}
        for tensor in results:
            if tensor.layout is torch.strided and (storage := private.storage_of(tensor)) not in given:
                self._made[storage] = tensor


def _with_values(tensor: Any, known: TensorType) -> TensorType:
    if known.dtype not in ("bool", *INTEGERS) or not tensor.numel():
        return known
    if tensor.is_meta:
        return stored.without_data(known)
    return stored.with_data(
        known,
        int(tensor.min()),
        int(tensor.max()),
        lambda: bool((tensor.reshape(-1).long().diff() == 1).all()),
        lambda: tensor.reshape(-1).tolist(),
    )
