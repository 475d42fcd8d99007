"""ATen's forms of the layers and losses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from shapesmt.rules.arguments import needs_dtype, needs_rank
from shapesmt.rules.families import activations, class_losses, distances, losses, resampling, softmax
from shapesmt.rules.families.padding import pad as padded
from shapesmt.rules.families.pointwise import computable, like
from shapesmt.rules.layouts import is_contiguous, result_of
from shapesmt.rules.loss_reduction import numbered
from shapesmt.rules.mutation import written
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number, compare
from shapesmt.spec.devices import CPU
from shapesmt.spec.dtypes import FLOATS, FULL_FLOATS
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import may_fail_if, require, unknown, unknown_if
from shapesmt.terms import Int, both, negate


@rule("aten.elu")
def elu(input: TensorType, alpha: Number = 1, scale: Number = 1, input_scale: Number = 1) -> TensorType:
    result = activations.elu(input, alpha)
    computable(input.dtype, scale, input_scale)
    return result


@rule("aten.elu_")
def elu_(input: TensorType, alpha: Number = 1, scale: Number = 1, input_scale: Number = 1) -> TensorType:
    return written(input, elu(input, alpha, scale, input_scale))


@rule("aten.gelu_")
def gelu_(input: TensorType, *, approximate: str = "none") -> TensorType:
    require(approximate in ("none", "tanh"), "{op} has no approximation '{}'", approximate)
    return written(input, activations.gelu(input))


@rule("aten.hardtanh")
def hardtanh(input: TensorType, min_val: Number = -1, max_val: Number = 1) -> TensorType:
    """Here the limits may cross."""
    unknown_if(input.dtype == "uint8" and compare("<", max_val, 0), "{op} has no rule for a negative limit")
    activations.hardtanh(input, min_val, min_val)
    return activations.hardtanh(input, max_val, max_val)


@rule("aten.hardtanh_")
def hardtanh_(input: TensorType, min_val: Number = -1, max_val: Number = 1) -> TensorType:
    return written(input, hardtanh(input, min_val, max_val))


@rule("aten._softmax aten._log_softmax")
def softmax_kernel(input: TensorType, dim: int, half_to_float: bool) -> TensorType:
    if half_to_float:
        unknown_if(input.numel() == 0, "{op} may not check half_to_float for an empty tensor")
        require(
            input.device != CPU and input.dtype == "float16", "{op} widens only float16, and not on the CPU"
        )
    return softmax.softmax(input, dim, "float32" if half_to_float else None)


@rule("aten.native_dropout", is_random=True)
def native_dropout(input: TensorType, p: float, train: bool | None) -> tuple[TensorType, TensorType]:
    unknown_if(input.numel() == 0, "{op} of an empty tensor gives a mask of another dtype")
    if train is not False:
        require(0 <= p <= 1, "{op} needs a probability between 0 and 1, got {}", p)
        needs_dtype(input.dtype, FLOATS, unsure=("complex64", "complex128"))
    return result_of([input], input.shape, input.dtype), replace(like(input), dtype="bool")


@rule("aten._weight_norm")
def weight_norm(v: TensorType, g: TensorType, dim: int = 0) -> TensorType:
    if v.dtype not in FLOATS or g.dtype != v.dtype or not -1 <= dim < v.ndim or not v.ndim:
        unknown("{op} has a rule only for floats of one dtype, and an axis of the weight or -1")
    norms = () if dim == -1 else tuple(size if i == dim else 1 for i, size in enumerate(v.shape))
    unknown_if(negate(equal_shapes(g.shape, norms)), "{op} may not notice a `g` of the wrong shape")
    unknown_if(v.numel() == 0, "{op} has no rule for an empty weight")
    return result_of([v, g], v.shape, v.dtype)


@rule("aten.affine_grid_generator")
def affine_grid(theta: TensorType, size: Sequence[Int], align_corners: bool) -> TensorType:
    """It checks less than torch's Python function."""
    rank = len(size) - 2
    fits = (
        rank in (2, 3) and theta.dtype in FULL_FLOATS and equal_shapes(theta.shape, (size[0], rank, rank + 1))
    )
    unknown_if(
        negate(both(fits, *(n >= 1 for n in size))), "{op} may not notice that theta does not fit the size"
    )
    return resampling.affine_grid(theta, size, align_corners)


def _register_padding(kind: str, mode: Literal["reflect", "replicate"], rank: int) -> None:
    @rule(f"aten.{kind}_pad{rank}d")
    def pad(input: TensorType, padding: Sequence[Int]) -> TensorType:
        require(len(padding) == 2 * rank, "{op} needs {} paddings, got {}", 2 * rank, len(padding))
        return padded(input, padding, mode)


for _rank in (1, 2, 3):
    _register_padding("reflection", "reflect", _rank)
    _register_padding("replication", "replicate", _rank)


@rule("aten.cdist")
def cdist(x1: TensorType, x2: TensorType, p: float = 2, compute_mode: int | None = None) -> TensorType:
    if compute_mode not in (None, 0, 1, 2):
        unknown("{op} has a rule only for the modes 0, 1 and 2")
    if compute_mode == 2:
        return distances.cdist(x1, x2, p, "donot_use_mm_for_euclid_dist")
    return (
        distances.cdist(x1, x2, p, "use_mm_for_euclid_dist") if compute_mode else distances.cdist(x1, x2, p)
    )


@rule("aten._cdist_forward")
def cdist_kernel(x1: TensorType, x2: TensorType, p: float, compute_mode: int | None) -> TensorType:
    unknown_if(x1.dtype not in FULL_FLOATS, "{op} has a rule only for float32 and float64")
    return cdist(x1, x2, p, compute_mode)


@rule("aten._pdist_forward")
def pdist_kernel(input: TensorType, p: float = 2) -> TensorType:
    unknown_if(input.ndim != 2 or p < 0, "{op} does not check the rank, or p")
    unknown_if(input.dtype not in FULL_FLOATS, "{op} has a rule only for float32 and float64")
    may_fail_if(negate(is_contiguous(input)), "{op} needs a contiguous input")
    return distances.pdist(input, p)


def _needs_one_type(input: TensorType, target: TensorType) -> None:
    """torch's Python functions broadcast first, which hides what the kernels make of other tensors."""
    is_alike = input.dtype == target.dtype and equal_shapes(input.shape, target.shape)
    unknown_if(
        negate(is_alike) if min(input.ndim, target.ndim) == 0 else False,
        "{op} has no rule for a 0-dim tensor beside one of another type",
    )


@rule("aten.mse_loss")
def mse_loss(input: TensorType, target: TensorType, reduction: int = 1) -> TensorType:
    _needs_one_type(input, target)
    return losses.mse_loss(input, target, reduction=numbered(reduction))


@rule("aten.l1_loss")
def l1_loss(input: TensorType, target: TensorType, reduction: int = 1) -> TensorType:
    _needs_one_type(input, target)
    return losses.l1_loss(input, target, reduction=numbered(reduction))


@rule("aten.smooth_l1_loss")
def smooth_l1_loss(input: TensorType, target: TensorType, reduction: int = 1, beta: float = 1) -> TensorType:
    _needs_one_type(input, target)
    # torch's Python function has a path of its own for a beta of 0.
    return losses.smooth_l1_loss(input, target, reduction=numbered(reduction), beta=beta or 1)


@rule("aten.huber_loss")
def huber_loss(input: TensorType, target: TensorType, reduction: int = 1, delta: float = 1) -> TensorType:
    _needs_one_type(input, target)
    unknown_if(negate(equal_shapes(input.shape, target.shape)), "{op} has a rule only for equal shapes")
    return losses.huber_loss(input, target, numbered(reduction), delta)


@rule("aten.kl_div")
def kl_div(
    input: TensorType, target: TensorType, reduction: int = 1, *, log_target: bool = False
) -> TensorType:
    return losses.kl_div(input, target, reduction=numbered(reduction), log_target=log_target)


@rule("aten.binary_cross_entropy", rejects_grad=("weight",))
def binary_cross_entropy(
    input: TensorType, target: TensorType, weight: TensorType | None = None, reduction: int = 1
) -> TensorType:
    unknown_if(negate(equal_shapes(input.shape, target.shape)), "{op} has a rule only for equal shapes")
    return losses.binary_cross_entropy(input, target, weight, reduction=numbered(reduction))


@rule("aten.binary_cross_entropy_with_logits", rejects_grad=("weight", "pos_weight"))
def binary_cross_entropy_with_logits(
    input: TensorType,
    target: TensorType,
    weight: TensorType | None = None,
    pos_weight: TensorType | None = None,
    reduction: int = 1,
) -> TensorType:
    unknown_if(negate(equal_shapes(input.shape, target.shape)), "{op} has a rule only for equal shapes")
    return losses.binary_cross_entropy_with_logits(
        input, target, weight, reduction=numbered(reduction), pos_weight=pos_weight
    )


@rule("aten.ctc_loss", on_host=("targets", "input_lengths", "target_lengths"), no_grad=("targets",))
def ctc_loss(
    log_probs: TensorType,
    targets: TensorType,
    input_lengths: class_losses.Lengths,
    target_lengths: class_losses.Lengths,
    blank: Int = 0,
    reduction: int = 1,
    zero_infinity: bool = False,
) -> TensorType:
    return class_losses.ctc_loss(
        log_probs, targets, input_lengths, target_lengths, blank, numbered(reduction)
    )


def _register_nll(name: str, *ranks: int) -> None:
    @rule(name)
    def nll_loss(
        input: TensorType,
        target: TensorType,
        weight: TensorType | None = None,
        reduction: int = 1,
        ignore_index: Int = -100,
    ) -> TensorType:
        if ranks:
            needs_rank(input, *ranks)
            unknown_if(
                input.ndim == 2 and not target.ndim, "{op} has no rule for a batch with a 0-dim target"
            )
        return class_losses.nll_loss(input, target, weight, None, ignore_index, None, numbered(reduction))


_register_nll("aten.nll_loss_nd")
_register_nll("aten.nll_loss", 1, 2)
_register_nll("aten.nll_loss2d", 4)
