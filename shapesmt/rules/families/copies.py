"""Copies of views."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

from shapesmt.rules.elements import some_values
from shapesmt.rules.families import diagonals, splitting, strided, views
from shapesmt.rules.registry import rule
from shapesmt.spec.tensor import ANY_VALUES, TensorType, Values, map_tensors
from shapesmt.terms import Int


def _itself(input: TensorType) -> TensorType:
    return input


def _reshaped(input: TensorType, size: Sequence[Int]) -> TensorType:
    return views.reshape(input, size)


def _expanded(input: TensorType, size: Sequence[Int], *, implicit: bool = False) -> TensorType:
    return views.expand(input, size)


def _copies(
    values: Callable[[TensorType], Values | None], table: dict[str, Callable[..., Any]], **options: object
) -> None:
    """Registers `name_copy` for each view. Its results are new and contiguous."""

    def copying(view: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(view, assigned=("__name__", "__annotate__"))
        def copy(input: TensorType, *args: Any, **kwargs: Any) -> Any:
            results = view(input, *args, **kwargs)
            return map_tensors(lambda x: replace(x, layout=None, values=values(input)), results)

        return copy

    for name, view in table.items():
        rule(f"{name}_copy", **options)(copying(view))


_copies(
    lambda x: x.values,
    {
        "alias": _itself, "detach": _itself, "view": _reshaped, "expand": _expanded, "permute": views.permute,
        "squeeze": views.squeeze_all, "unsqueeze": views.unsqueeze, "transpose": views.transpose,
        "t": views.t, "view_as_real": strided.view_as_real,
    },
    rare=True,
)  # fmt: skip
_copies(lambda x: x.values, {"squeeze": views.squeeze}, rare=True)
_copies(
    some_values,
    {
        "diagonal": diagonals.diagonal, "split": splitting.split_evenly, "unbind": splitting.unbind,
        "split_with_sizes": splitting.split_with_sizes,
    },
    rare=True,
)  # fmt: skip
_copies(lambda x: ANY_VALUES, {"as_strided": strided.as_strided}, rare=True)
_copies(
    lambda x: ANY_VALUES,
    {"view_as_complex": strided.view_as_complex},
    rare=True,
    reads_provenance=True,
    rejects_grad=("input",),
)
_copies(lambda x: ANY_VALUES, {"view": views.view_dtype}, detached=True, rare=True, reads_provenance=True)
