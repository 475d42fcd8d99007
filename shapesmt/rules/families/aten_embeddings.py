"""ATen's forms of the embeddings."""

from dataclasses import replace

from shapesmt.rules.arguments import at_least, needs_dtype, needs_rank
from shapesmt.rules.families import gathers
from shapesmt.rules.indices import check_indices
from shapesmt.rules.layouts import layout_of
from shapesmt.rules.mutation import always, written
from shapesmt.rules.registry import rule
from shapesmt.spec.arithmetic import Number
from shapesmt.spec.dtypes import FLOATS, promote
from shapesmt.spec.tensor import TensorType, equal_shapes
from shapesmt.spec.tracing import unknown, unknown_if
from shapesmt.terms import Int, both, negate, select

_SUM, _MEAN, _MAX = range(3)


@rule("aten.embedding")
def embedding(
    weight: TensorType,
    indices: TensorType,
    padding_idx: Int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> TensorType:
    return gathers.embedding(indices, weight)


def _check_renorm(weight: TensorType, indices: TensorType, max_norm: Number) -> None:
    """Unlike a lookup, it counts a negative index from the end."""
    gathers.embedding(replace(indices, values=None), weight, max_norm=max_norm)
    check_indices(indices, weight.shape[0], wraps=True)


@rule("aten.embedding_renorm_", is_view=always)
def renorm(weight: TensorType, indices: TensorType, max_norm: Number, norm_type: Number) -> TensorType:
    unknown_if(weight.layout is not None, "{op} has no rule for a table that is a view")
    _check_renorm(weight, indices, max_norm)
    return written(weight, weight)


@rule("aten._no_grad_embedding_renorm_", is_view=always)
def renorm_without_grad(
    weight: TensorType, input: TensorType, max_norm: Number, norm_type: Number
) -> TensorType:
    unknown_if(weight.layout is not None, "{op} has no rule for a table that is a view")
    _check_renorm(weight, input, max_norm)
    return weight


@rule("aten.embedding_dense_backward")
def embedding_backward(
    grad_output: TensorType, indices: TensorType, num_weights: Int, padding_idx: Int, scale_grad_by_freq: bool
) -> TensorType:
    fits = grad_output.ndim > 0 and equal_shapes(grad_output.shape[:-1], indices.shape)
    unknown_if(negate(fits), "{op} has a rule only for a gradient with one row for each index")
    if not grad_output.ndim or grad_output.dtype not in FLOATS or indices.values is not None:
        unknown("{op} has a rule only for floats, and it does not check computed indices")
    gathers.needs_index_dtype(indices)
    at_least(0, "num_weights", num_weights)
    unknown_if(num_weights == 0, "{op} does not check its indices")
    return TensorType((num_weights, grad_output.shape[-1]), grad_output.dtype)


def _register_bags(name: str, *, for_backward: bool | None) -> None:
    """With a `for_backward` of None, that depends on whether the table requires grad."""

    @rule(name, detached=(1, 2, 3))
    def embedding_bag(
        weight: TensorType,
        indices: TensorType,
        offsets: TensorType,
        scale_grad_by_freq: bool = False,
        mode: int = _SUM,
        sparse: bool = False,
        per_sample_weights: TensorType | None = None,
        include_last_offset: bool = False,
        padding_idx: Int | None = None,
    ) -> tuple[TensorType, ...]:
        if mode not in (_SUM, _MEAN, _MAX) or indices.ndim != 1 or offsets.ndim != 1:
            unknown("{op} has a rule only for the modes 0, 1 and 2, with 1-dim indices and offsets")
        scales = per_sample_weights
        if for_backward is False or (for_backward is None and not weight.requires_grad):
            is_tracked = weight.requires_grad or (scales is not None and scales.requires_grad)
            unknown_if(is_tracked, "{op} has no rule for a gradient here")
        needs_rank(weight, 2, name="a table")
        needs_dtype(weight.dtype, FLOATS)
        unknown_if(weight.shape[0] == 0, "{op} has no rule for a table without rows")
        unknown_if(scales is not None and scales.ndim != 1, "{op} has a rule only for 1-dim weights")
        output = gathers.embedding_bag(
            indices,
            weight,
            offsets,
            mode="sum" if mode == _SUM else "mean",
            per_sample_weights=scales,
            include_last_offset=include_last_offset,
            padding_idx=padding_idx if for_backward is None else None,
        )
        is_unpadded = padding_idx is None or (for_backward is not None and padding_idx < 0)
        # The fast kernel for sums does not note the bag of each index.
        is_fast = both(mode == _SUM, weight.dtype != "float64", is_unpadded)
        for x in (weight, scales):
            if x is not None and x.layout is not None:
                unknown_if(
                    both(is_fast, negate(both(x.layout.known, x.shape[-1] > 1))), "{op} needs the strides"
                )
                is_fast = both(is_fast, layout_of(x).strides[-1] == 1)
        counts_bags = mode != _SUM or (weight.requires_grad if for_backward is None else for_backward)
        sizes = output.shape[:1] if counts_bags else offsets.shape
        shapes = (select(is_fast, 0, indices.shape[0]),), sizes, output.shape if mode == _MAX else sizes
        return output, *(TensorType(shape, promote(indices.dtype, offsets.dtype)) for shape in shapes)


_register_bags("aten.embedding_bag", for_backward=None)
_register_bags("aten._embedding_bag", for_backward=True)
_register_bags("aten._embedding_bag_forward_only", for_backward=False)
