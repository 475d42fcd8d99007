"""Checks that onnxruntime makes on the arguments of many ops."""

from collections.abc import Iterable, Sequence

from shapesmt.frontends.onnx.contents import fixed, integers
from shapesmt.frontends.onnx.values import Tensor
from shapesmt.frontends.text import excerpt
from shapesmt.spec.tensor import equal_shapes
from shapesmt.spec.tracing import require
from shapesmt.terms import Int


def axis_in(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, "{op} has no axis {} in a tensor of rank {}", axis, rank)
    return axis % rank


def axes_in(axes: Iterable[int], rank: int) -> list[int]:
    found = [axis_in(axis, rank) for axis in axes]
    require(len(set(found)) == len(found), "{op} is given an axis twice in {}", found)
    return found


def given_axes(
    tensor: Tensor | None, attribute: Sequence[int] | None, *, or_scalar: bool = False
) -> Sequence[int] | None:
    """Later opsets take as an input what earlier ones took as an attribute."""
    return attribute if tensor is None else fixed(integers(tensor, "axes", or_scalar=or_scalar), "axes")


def needs_rank(x: Tensor, *ranks: int, name: str = "an input") -> None:
    require(x.ndim in ranks, "{op} needs {} of rank {}, got {}", name, " or ".join(map(str, ranks)), x.shape)


def needs_rank_from(x: Tensor, least: int, name: str = "an input") -> None:
    require(x.ndim >= least, "{op} needs {} of rank {} or more, got {}", name, least, x.shape)


def needs_shape(x: Tensor | None, shape: Sequence[Int], name: str) -> None:
    if x is not None:
        require(equal_shapes(x.shape, shape), "{op} needs {} of shape {}, got {}", name, shape, x.shape)


def needs_one_of(value: str, name: str, *options: str) -> None:
    require(
        value in options, "{op} has no {} {}; it takes {}", name, excerpt(repr(value)), ", ".join(options)
    )
