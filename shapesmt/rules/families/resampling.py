"""Resizing and warping images."""

from collections.abc import Sequence
from typing import Any, Literal

from shapesmt.rules.arguments import Ints, at_least, needs_dtype, needs_rank, needs_shape, same_dtype
from shapesmt.rules.families.adaptive_pooling import adaptive_averages
from shapesmt.rules.formats import formatted
from shapesmt.rules.registry import rule
from shapesmt.rules.windows import each_axis, not_empty, scaled
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import DTYPES, FLOATS, FULL_FLOATS, HALVES
from shapesmt.spec.tensor import Shape, TensorType
from shapesmt.spec.tracing import fail, may_fail_if, require, unknown
from shapesmt.terms import Int, any_of, both, either, minimum, product

Mode = Literal["nearest", "nearest-exact", "area", "linear", "bilinear", "bicubic", "trilinear", "lanczos"]
Factors = Number | Sequence[Number]
_SMOOTH_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}


def _new_sizes(spatial: Shape, size: Ints | None, factor: Factors | None) -> Shape:
    if size is not None and factor is None:
        return each_axis(size, len(spatial), "the size")
    if size is not None or factor is None:
        fail("{op} needs either a size or a scale_factor")
    factors = factor if isinstance(factor, Sequence) else (factor,) * len(spatial)
    require(len(factors) == len(spatial), "{op} needs {} scale factors, got {}", len(spatial), len(factors))
    return tuple(map(scaled, spatial, factors, strict=False))


@rule()
def interpolate(
    input: TensorType,
    size: Ints | None = None,
    scale_factor: Factors | None = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> TensorType:
    rank = _SMOOTH_RANKS.get(mode)
    needs_rank(input, *([rank + 2] if rank else [3, 4, 5]))
    require(align_corners is None or bool(rank), "{op} takes no align_corners in {} mode", mode)
    require(not antialias or rank == 2, "{op} cannot antialias in {} mode", mode)
    if mode == "lanczos":
        require(antialias and not align_corners, "{op} in lanczos mode needs antialias, and no align_corners")
    require(size is None or not recompute_scale_factor, "{op} cannot recompute the scale factor of a size")
    sizes = _new_sizes(input.shape[2:], size, scale_factor)
    if mode == "area":
        return adaptive_averages(input, sizes)
    not_empty(input, input.shape[1:])
    for old, new in zip(input.shape[2:], sizes, strict=True):
        require(new >= 1, "{op} would turn an axis of size {} into one of size {}", old, new)
    allowed = (*(FULL_FLOATS if antialias else FLOATS), *(["uint8"] if rank in (None, 2) else []))
    # Antialiasing skips an axis that keeps its size, whatever the dtype.
    needs_dtype(input.dtype, allowed, unsure=DTYPES if antialias else ())
    if input.dtype == "uint8" and rank:
        may_fail_if(product(sizes) == 1, "{op} of uint8 to one pixel trips an assertion on some CPUs")
    shape = (*input.shape[:2], *sizes)
    return TensorType(shape, input.dtype) if input.ndim == 3 else formatted([input], shape)


@rule()
def upsample(
    input: TensorType,
    size: Ints | None = None,
    scale_factor: Factors | None = None,
    mode: Mode = "nearest",
    align_corners: bool | None = None,
) -> TensorType:
    return interpolate(input, size, scale_factor, mode, align_corners)


@rule()
def upsample_nearest(
    input: TensorType, size: Ints | None = None, scale_factor: Factors | None = None
) -> TensorType:
    return interpolate(input, size, scale_factor)


@rule()
def upsample_bilinear(
    input: TensorType, size: Ints | None = None, scale_factor: Factors | None = None
) -> TensorType:
    return interpolate(input, size, scale_factor, "bilinear")


def _register_nearest(rank: int) -> None:
    names = f"aten.upsample_nearest{rank}d aten._upsample_nearest_exact{rank}d"

    @rule(names)
    def by_size_or_factors(
        input: TensorType, output_size: Sequence[Int] | None, scale_factors: Sequence[Number] | None
    ) -> TensorType:
        needs_rank(input, rank + 2)
        return interpolate(input, output_size, scale_factors)

    @rule(names)
    def by_size(input: TensorType, output_size: Sequence[Int], *hints: Any, **named_hints: Any) -> TensorType:
        return by_size_or_factors(input, output_size, None)


for _rank in (1, 2, 3):
    _register_nearest(_rank)


def _register_smooth(name: str, mode: Mode, *, antialias: bool = False) -> None:
    @rule(name)
    def by_size_or_factors(
        input: TensorType,
        output_size: Sequence[Int] | None,
        align_corners: bool,
        scale_factors: Sequence[Number] | None,
    ) -> TensorType:
        return interpolate(input, output_size, scale_factors, mode, antialias=antialias)

    @rule(name)
    def by_size(
        input: TensorType,
        output_size: Sequence[Int],
        align_corners: bool,
        *hints: Any,
        **named_hints: Any,
    ) -> TensorType:
        return interpolate(input, output_size, None, mode, antialias=antialias)


_register_smooth("aten.upsample_bilinear2d", "bilinear")
_register_smooth("aten.upsample_bicubic2d", "bicubic")
_register_smooth("aten._upsample_bilinear2d_aa", "bilinear", antialias=True)
_register_smooth("aten._upsample_bicubic2d_aa", "bicubic", antialias=True)
_register_smooth("aten.upsample_linear1d", "linear")
_register_smooth("aten.upsample_trilinear3d", "trilinear")


@rule()
def grid_sample(
    input: TensorType,
    grid: TensorType,
    mode: Literal["bilinear", "nearest", "bicubic"] = "bilinear",
    padding_mode: Literal["zeros", "border", "reflection"] = "zeros",
    align_corners: bool | None = None,
) -> TensorType:
    needs_rank(input, *([4] if mode == "bicubic" else [4, 5]))
    needs_rank(grid, input.ndim, name="a grid")
    sizes = grid.shape[1:-1]
    needs_shape(grid, (input.shape[0], *sizes, len(sizes)), "a grid")
    not_empty(input, input.shape[2:])
    same_dtype(input, grid)
    needs_dtype(input.dtype, FLOATS)
    return TensorType((*input.shape[:2], *sizes), input.dtype)


def _register_sampler(name: str, *ranks: int) -> None:
    @rule(f"{name} aten.{name}")
    def grid_sampler(
        input: TensorType, grid: TensorType, interpolation_mode: int, padding_mode: int, align_corners: bool
    ) -> TensorType:
        if interpolation_mode not in range(3) or padding_mode not in range(3):
            unknown("{op} has a rule only for the modes 0, 1 and 2")
        needs_rank(input, *ranks)
        return grid_sample(input, grid, "bicubic" if interpolation_mode == 2 else "bilinear")


_register_sampler("grid_sampler", 4, 5)
_register_sampler("grid_sampler_2d", 4)
_register_sampler("grid_sampler_3d", 5)


@rule()
def affine_grid(theta: TensorType, size: Sequence[Int], align_corners: bool | None = None) -> TensorType:
    require(theta.dtype in FLOATS, "{op} does not support {}", theta.dtype)
    require(len(size) in (4, 5), "{op} needs a size of 4 or 5 axes, got {}", size)
    batch, channels, *spatial = size
    needs_shape(theta, (batch, len(spatial), len(spatial) + 1), "theta")
    at_least(2 if theta.dtype in HALVES else 1, f"the size for {theta.dtype}", *spatial)
    # torch warns of a single row or column, in place of this check.
    is_unchecked = both(bool(align_corners), any_of(n == 1 for n in spatial))
    require(either(minimum(batch, channels) >= 1, is_unchecked), "{op} needs a positive size, got {}", size)
    return TensorType((batch, *spatial, len(spatial)), theta.dtype)
