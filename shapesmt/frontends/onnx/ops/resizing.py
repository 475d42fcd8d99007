"""Resize and Upsample."""

from collections.abc import Sequence

from shapesmt.frontends.onnx import floats
from shapesmt.frontends.onnx.arguments import axes_in
from shapesmt.frontends.onnx.contents import any_size, elements, integers
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least
from shapesmt.spec.tracing import may_fail_if, require, simplified, unknown
from shapesmt.terms import Int, same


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
    return x is not None and not same(x.numel(), 0)


@op("Resize Upsample")
def resize(
    x: Tensor,
    *inputs: Tensor | None,
    axes: Sequence[int] = (),
    keep_aspect_ratio_policy: str = "stretch",
    scales: Sequence[floats.Number] = (),
    version: int,
) -> Tensor:
    factors, wanted, *_ = (*inputs[version >= 11 :], None, None)
    chosen, shape = axes_in(axes or range(x.ndim), x.ndim), list(x.shape)
    require(_is_given(wanted) != (_is_given(factors) or bool(scales)), "{op} needs either scales or sizes")
    if wanted is not None and _is_given(wanted):
        sizes = integers(wanted, "sizes")
        at_least(0, "each size", *sizes)
        if keep_aspect_ratio_policy != "stretch":
            unknown("{op} has no rule for keeping the aspect ratio")
    else:
        scales = scales if factors is None else elements(factors, "scales")
        sizes = tuple(_scaled(shape[i], scale) for i, scale in zip(chosen, scales, strict=False))
        require(len(scales) == len(chosen), "{op} needs {} scales, got {}", len(chosen), len(scales))
    require(len(sizes) == len(chosen), "{op} needs {} sizes, got {}", len(chosen), sizes)
    for i, size in zip(chosen, sizes, strict=True):
        shape[i] = size
    return like(x, shape)
