"""Running an exported program beside its model."""

from collections.abc import Mapping
from typing import Any, Literal

import torch

from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.call import ExportCall
from shapesmt.frontends.pytorch.eager import without_compiler
from shapesmt.frontends.pytorch.interrupts import silence
from shapesmt.frontends.pytorch.real_modes import Guarded, TooCostly
from shapesmt.frontends.pytorch.state import restored
from shapesmt.smt import Deadline

# "same shapes" is all that meta tensors can show. With "no result", the model raised, or costs too much.
Comparison = Literal["same", "same shapes", "differs", "raises", "no result"]
# In multiplications.
_BUDGET = 2e11


class _GuardedProgram(Guarded):
    """A program may hold `cond` and `while_loop`, whose bodies write to nothing outside."""

    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(func, private.HigherOrderOperator):
            return func(*args, **(kwargs or {}))
        return super().__torch_dispatch__(func, types, args, kwargs)


def compare(call: ExportCall, program: Any, sizes: Mapping[str, int], deadline: Deadline) -> Comparison:
    try:
        wanted = _outputs(call, call.model, sizes, deadline)
        if wanted is None:
            return "no result"
        got = _outputs(call, program, sizes, deadline)
    except TooCostly:
        deadline.remaining()
        return "no result"
    if got is None:
        return "raises"
    if len(got) != len(wanted) or not all(map(agree, got, wanted, strict=False)):
        return "differs"
    return "same shapes" if any(value.is_meta for value in wanted) else "same"


def _outputs(call: ExportCall, module: Any, sizes: Mapping[str, int], deadline: Deadline) -> list[Any] | None:
    """Each run starts from the same buffers and the same random state."""
    with silence(), restored(module, call.args, call.kwargs), torch.no_grad(), without_compiler():
        mode = _GuardedProgram(_BUDGET, deadline)
        try:
            args, kwargs = call.inputs_at(sizes)
            with mode:
                leaves = private.tree_leaves(module(*args, **kwargs))
            # An output may be a buffer, whose writes are about to be undone.
            return [torch.as_tensor(x).clone() for x in leaves if isinstance(x, torch.Tensor | int | float)]
        except Exception:
            mode.check_budget()
            return None
        finally:
            mode.undo()


def agree(got: Any, wanted: Any) -> bool:
    if got.shape != wanted.shape or got.dtype != wanted.dtype:
        return False
    if wanted.is_meta or not wanted.numel():
        return True
    got, wanted = got.to_dense(), wanted.to_dense()
    if not (wanted.is_floating_point() or wanted.is_complex()):
        return bool(torch.equal(got, wanted))
    # Another kernel may round differently, by a share of the largest value.
    share = max(1e-4, 4 * torch.finfo(wanted.dtype).eps)
    scale = float(wanted.abs().float().nan_to_num(0, 0, 0).max())
    wide = torch.complex128 if wanted.is_complex() else torch.float64
    return bool(
        torch.allclose(got.cpu().to(wide), wanted.cpu().to(wide), share, share * scale, equal_nan=True)
    )
