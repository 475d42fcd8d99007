"""Resizing, resampling and decoding images."""

from collections.abc import Sequence

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.arguments import axes_in, needs_one_of, needs_rank, needs_rank_from, needs_shape
from shapesmt.frontends.onnx.contents import any_size, elements, integers
from shapesmt.frontends.onnx.leniency import (
    erratic_if_empty,
    is_empty,
    unchecked,
    unsupported,
)
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least
from shapesmt.spec.tensor import Shape
from shapesmt.spec.tracing import branch, may_fail_if, require, simplified, unknown_if
from shapesmt.terms import Int, all_of, any_of, both, either, maximum, negate, same

_TRANSFORMATIONS = (
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
)  # fmt: skip
# The axes that onnxruntime can interpolate, by mode and rank. Any other must keep its size.
_INTERPOLATED: dict[str, dict[int, list[tuple[int, ...]]]] = {
    "linear": {2: [(0, 1)], 3: [(0, 1, 2)], 4: [(2, 3), (1, 2)], 5: [(2, 3, 4)]},
    "cubic": {2: [(0, 1)], 4: [(2, 3), (1, 2)]},
}


def _scaled(size: Int, scale: floats.Number) -> Int:
    """onnxruntime multiplies in float32, and truncates."""
    if isinstance(scale, float):
        require(scale > 0, "{op} needs positive scales, got {}", scale)
        if scale == 1:
            return size
    result = floats.to_integer(floats.combined("*", floats.of_integer(size, "float32"), scale, "float32"))
    may_fail_if(
        not isinstance(scale, float), "the scales of {op} are only known at run time, and may be invalid"
    )
    return any_size() if result is None else simplified(result)


def _is_given(x: Tensor | None) -> bool:
    return x is not None and not branch(is_empty(*x.shape))


def _common_ratio(old: Shape, wanted: Shape, policy: str) -> tuple[Int, Int]:
    """Every axis is scaled as the one that grows least, or most."""
    unchecked(negate(is_empty(*old, *wanted)), "sizes above 0 to keep the aspect ratio")
    top, bottom = wanted[0], old[0]
    for new, size in zip(wanted[1:], old[1:], strict=True):
        if branch(new * bottom < top * size if policy == "not_larger" else new * bottom > top * size):
            top, bottom = new, size
    unknown_if(top >= 2**22, "{op} takes a size through a float of 24 bits, which may round it")
    return top, bottom


def _rounded(size: Int, top: Int, bottom: Int) -> Int:
    """`round(size * (top / bottom))`, computed in float32."""
    if isinstance(size, int) and isinstance(top, int) and isinstance(bottom, int):
        scale = floats.combined("/", float(top), float(bottom), "float32")
        exact = floats.combined("*", scale, float(size), "float32")
        assert isinstance(exact, float)
        return int(exact + 0.5)
    # The float's error decides an exact half, and at large sizes also what is near one.
    twice, error = 2 * size * top + bottom, size * top // 2**20
    return any_size(maximum((twice - error - 1) // (2 * bottom), 0), (twice + error) // (2 * bottom))


@op("Resize Upsample")
def resize(
    x: Tensor,
    *inputs: Tensor | None,
    antialias: int = 0,
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "floor",
    scales: Sequence[floats.Number] = (),
    version: int,
) -> Tensor:
    needs_rank_from(x, 1)
    needs_one_of(mode, "mode", "nearest", "linear", "cubic")
    needs_one_of(coordinate_transformation_mode, "coordinate_transformation_mode", *_TRANSFORMATIONS)
    needs_one_of(nearest_mode, "nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    unsupported(bool(antialias) and mode == "nearest", "antialias in nearest mode")
    needs_one_of(keep_aspect_ratio_policy, "keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    region, factors, wanted = [*(inputs if version >= 11 else (None, *inputs)), None, None, None][:3]
    chosen, shape = axes_in(axes or range(x.ndim), x.ndim), list(x.shape)
    old = tuple(shape[i] for i in chosen)
    if coordinate_transformation_mode == "tf_crop_and_resize":
        unchecked(
            region is not None and region.numel() == 2 * len(chosen), "a start and an end for each axis"
        )
    require(_is_given(wanted) != (_is_given(factors) or bool(scales)), "{op} needs either scales or sizes")
    if wanted is not None and _is_given(wanted):
        sizes = integers(wanted, "sizes")
        require(len(sizes) == len(chosen), "{op} needs {} sizes, got {}", len(chosen), sizes)
        at_least(0, "each size", *sizes)
        if keep_aspect_ratio_policy == "stretch":
            for size, new in zip(old, sizes, strict=True):
                is_possible = both(either(size != 0, new == 0), either(size == 0, new != 0))
                require(is_possible, "{op} cannot turn an axis of size {} into one of size {}", size, new)
            growths = [new - size for size, new in zip(old, sizes, strict=True)]
        else:
            top, bottom = _common_ratio(old, sizes, keep_aspect_ratio_policy)
            sizes = tuple(top if same(size, bottom) else _rounded(size, top, bottom) for size in old)
            growths = [top - bottom] * len(old)
    else:
        scales = scales if factors is None else elements(factors, "scales")
        require(len(scales) == len(chosen), "{op} needs {} scales, got {}", len(chosen), len(scales))
        if version < 10:
            at_least(1, "each scale", *(scale for scale in scales if isinstance(scale, float)))  # type: ignore[arg-type]
        sizes = tuple(map(_scaled, old, scales, strict=True))
        growths = [(scale > 1) - (scale < 1) if isinstance(scale, float) else 0 for scale in scales]
    if mode != "nearest":
        _check_interpolated(x, mode, antialias, dict(zip(chosen, growths, strict=True)))
    for i, size in zip(chosen, sizes, strict=True):
        shape[i] = size
    return like(x, shape)


def _check_interpolated(x: Tensor, mode: str, antialias: int, growths: dict[int, Int]) -> None:
    """The sign of each growth tells whether that axis is enlarged, kept or reduced."""
    options = _INTERPOLATED[mode].get(x.ndim, [])
    fits = any_of(all_of(growths[i] == 0 for i in growths if i not in free) for free in options)
    if mode == "cubic" and x.ndim == 4 and not antialias:
        # With the channels last, it can only enlarge.
        channels, rows = growths.get(1, 0), growths.get(2, 0)
        fits = both(fits, either(channels == 0, both(channels > 0, rows >= 0)))
    require(fits, "onnxruntime's {op} cannot resize these axes of {} in {} mode", x.shape, mode)


@op("GridSample")
def grid_sample(
    x: Tensor, grid: Tensor, *, mode: str = "nearest", padding_mode: str = "zeros", version: int
) -> Tensor:
    needs_one_of(
        mode, "mode", "nearest", *(("linear", "cubic") if version >= 20 else ("bilinear", "bicubic"))
    )
    needs_one_of(padding_mode, "padding_mode", "zeros", "border", "reflection")
    needs_rank_from(x, 3)
    needs_rank(grid, x.ndim, name="a grid")
    needs_shape(grid, (x.shape[0], *grid.shape[1:-1], x.ndim - 2), "a grid")
    is_usual = x.ndim == 4 or (x.ndim == 5 and "cubic" not in mode)
    unsupported(not is_usual, "all but two spatial axes, or three unless it is cubic")
    require(negate(is_empty(*x.shape[2:])), "{op} cannot sample the empty {}", x.shape)
    return like(x, (*x.shape[:2], *grid.shape[1:-1]))


@op("AffineGrid")
def affine_grid(theta: Tensor, given: Tensor) -> Tensor:
    shape = integers(given, "size")
    require(len(shape) in (4, 5), "{op} needs 4 or 5 sizes, got {}", shape)
    batch, _, *sizes = shape
    at_least(1, "each spatial size", *sizes)
    needs_shape(theta, (batch, len(sizes), len(sizes) + 1), "theta")
    return like(theta, (batch, *sizes, len(sizes)))


@op("CenterCropPad")
def center_crop_pad(x: Tensor, given: Tensor, *, axes: Sequence[int] = ()) -> Tensor:
    chosen, sizes = axes_in(axes or range(x.ndim), x.ndim), integers(given, "shape")
    unchecked(len(sizes) == len(chosen), "a size for each axis")
    unchecked(all_of(size >= 0 for size in sizes), "sizes that are not negative")
    erratic_if_empty(*x.shape)
    wanted = dict(zip(chosen, sizes, strict=True))
    return like(x, (wanted.get(i, size) for i, size in enumerate(x.shape)))


@op("ImageDecoder")
def decode_image(data: Tensor, *, pixel_format: str = "RGB") -> Tensor:
    needs_rank(data, 1)
    needs_one_of(pixel_format, "pixel_format", "RGB", "BGR", "Grayscale")
    return Tensor((any_size(), any_size(), 1 if pixel_format == "Grayscale" else 3), "uint8")
