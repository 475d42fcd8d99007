"""Calls of the core ATen overloads, of those with a TorchScript shape function, and of a few others."""

import torch

from .samples import call, t

_UNARY = """
    abs acos acosh alias any argmax argmin asin asinh atan atanh ceil clone contiguous cos cosh erf exp
    expm1 floor gelu hardtanh isinf isnan leaky_relu log log10 log1p log2 logical_not mean neg nonzero prod
    reciprocal relu round rsqrt sigmoid sign sin sinh sort sqrt squeeze sum sym_is_contiguous sym_numel
    sym_storage_offset t tan tanh trunc _shape_as_tensor _pdist_forward _to_copy diagonal lift_fresh
    lift_fresh_copy nonzero_numpy is_complex is_floating_point detach_
"""
_BINARY = """
    add_.Tensor atan2 copy expand_as logical_and logical_or logical_xor maximum minimum pow.Tensor_Tensor
    rsub.Tensor clamp.Tensor to.other
"""
_WITH_TENSOR_OR_SCALAR = "add div eq fmod ge gt le lt mul ne remainder sub"
_ALONG_AXIS = """
    any.dim cumsum max.dim min.dim prod.dim_int softmax.int squeeze.dim sym_size.int sym_stride.int
    unsqueeze topk
"""
_ALONG_AXES = "amax amin any.dims flip mean.dim squeeze.dims sum.dim_IntList var.dim var.correction"


def _ints(*shape):
    return t(*shape, dtype=torch.int64)


def _elementwise():
    x, n, mask = t(3, 4), _ints(3, 4), t(3, 4, dtype=torch.bool)
    yield from ((name, call(x)) for name in _UNARY.split())
    yield from ((name, call(x, t(3, 4))) for name in _BINARY.split())
    for name in _WITH_TENSOR_OR_SCALAR.split():
        yield f"{name}.Tensor", call(x, t(4))
        yield f"{name}.Scalar", call(x, 2)
    for name in ("add", "sub", "rsub"):
        yield from ((f"{name}.Scalar", call(n, other, 3)) for other in (2, 2.5))
        yield f"{name}.Tensor", call(x, x if name == "rsub" else 2, alpha=0.5)
    for name in ("and", "or", "xor"):
        yield f"bitwise_{name}.Tensor", call(n, mask)
        yield f"bitwise_{name}.Scalar", call(n, 3)
    yield from (
        (name, call(x)) for name in ("dim", "numel", "size", "stride", "storage_offset", "is_contiguous")
    )
    yield "bitwise_not", call(n)
    yield "atan2.out", call(x, t(4), out=t(3, 4))
    yield "div.Tensor_mode", call(n, n + 1, rounding_mode="floor")
    yield "div.Scalar_mode", call(n, 2, rounding_mode=None)
    yield "pow.Scalar", call(2, x)
    yield "pow.Tensor_Scalar", call(x, 2)
    yield "clamp", call(x, None, 0.5)
    yield "elu", call(x, 1.5, 2, 0.5)
    yield "hardtanh", call(x, 1, 0)
    yield "fill.Scalar", call(x, 2)
    yield "lerp.Tensor", call(x, t(4), t(3, 1))
    yield "where.self", call(mask, x, t(4))
    yield "where.ScalarSelf", call(mask, 2, x)
    yield "masked_scatter", call(x, mask, t(12))
    for name in ("dropout", "alpha_dropout", "feature_dropout", "feature_alpha_dropout"):
        yield from ((name + mark, call(x, 0.5, train)) for mark in ("", "_") for train in (True, False))
    yield "polygamma_", call(x, 2)
    yield from (("native_dropout", call(x, 0.5, train)) for train in (True, False, None))
    yield from ((name, call(x, 1)) for name in _ALONG_AXIS.split())
    yield from ((name, call(t(3, 1, 4), [0, 1])) for name in _ALONG_AXES.split())
    yield from ((name, call(x, -1, False)) for name in ("_softmax", "_log_softmax"))
    yield "_local_scalar_dense", call(_ints())


def _making():
    x, options = t(3, 4), {"layout": torch.strided, "device": torch.device("cpu"), "pin_memory": False}
    yield from ((name, call([2, 3], **options)) for name in ("empty.memory_format", "rand", "randn", "zeros"))
    yield "arange", call(5, **options)
    yield "arange.start", call(1, 5.5)
    yield "arange.start_step", call(1, 9, 3, dtype=torch.int32, **options)
    yield "empty_strided", call([2, 3], [1, 2], **options)
    yield "full", call([2, 3], 7, **options)
    yield "full_like", call(x, 7, memory_format=torch.preserve_format, **options)
    yield "randperm", call(5, **options)
    yield "scalar_tensor", call(2, **options)
    yield from (("prim.NumToTensor.Scalar", call(number)) for number in (2, 2.5))
    yield "prim.NumToTensor.bool", call(True)
    yield "_to_copy", call(x, dtype=torch.int32, **options)
    yield "to.dtype", call(x, torch.float64, False, False, torch.contiguous_format)
    yield "to.dtype_layout", call(x, dtype=torch.float64, **options)
    yield "to.device", call(x, torch.device("cpu"), torch.float16)
    quantized = torch.quantize_per_tensor(x, 0.1, 3, torch.quint8)
    yield "quantize_per_tensor", call(x, 0.1, 3, torch.quint8)
    yield "quantize_per_tensor.tensor_qparams", call(x, t(), _ints(), torch.quint8)
    yield "dequantize.self", call(quantized)
    yield "quantized.add", call(quantized, quantized, 0.1, 3)


def _moving():
    x, index = t(3, 4), _ints(3, 2)
    yield "as_strided", call(x, [2, 2], [4, 1])
    yield from ((name, call([x, t(3, 4)], 1)) for name in ("cat", "stack"))
    yield "constant_pad_nd", call(x, [1, 2])
    yield "expand", call(x, [2, -1, 4])
    yield "flatten.using_ints", call(t(2, 3, 4), 1)
    yield "gather", call(x, 1, index)
    yield "index.Tensor", call(t(2, 3, 4), [None, _ints(5)])
    yield "index.Tensor", call(t(2, 3, 4), [_ints(5), None, _ints(2, 1)])
    yield from ((name, call(x, [None, _ints(2)], t(3, 2))) for name in ("index_put", "index_put_"))
    yield "index_select", call(x, 1, _ints(2))
    yield "movedim.intlist", call(t(2, 3, 4), [0, 1], [2, 0])
    yield from ((name, call(x, [1, 0])) for name in ("permute", "repeat"))
    yield from ((name, call(x, [6, 2])) for name in ("resize_", "view", "_unsafe_view"))
    yield from ((name, call(x, 1, index, t(3, 2))) for name in ("scatter.src", "scatter_add"))
    yield "scatter.value", call(x, 1, index, 2.0)
    yield "scatter_reduce.two", call(x, 1, index, t(3, 2), "amax", include_self=False)
    yield from ((name, call(x, 0, 1)) for name in ("select.int", "transpose.int"))
    yield "select_scatter", call(x, t(4), 0, 1)
    yield "slice.Tensor", call(x, 1, 1, 2**63 - 1, 2)
    yield "slice_scatter", call(x, t(3, 2), 1, 0, 2)
    yield "split_with_sizes", call(x, [1, 3], 1)


def _products():
    a, b, spectrum = t(3, 4), t(4, 5), t(3, 5, dtype=torch.complex64)
    yield from ((name, call(a, b)) for name in ("mm", "matmul"))
    yield "addmm", call(t(5), a, b)
    yield "bmm", call(t(2, 3, 4), t(2, 4, 5))
    yield "slogdet", call(t(2, 3, 3))
    yield "dot", call(t(4), t(4))
    yield "mv", call(a, t(4))
    yield "linear", call(a, t(5, 4), t(5))
    yield "einsum", call("ij,jk,kl->il", [a, b, t(5, 2)], path=[1, 2, 0, 1])
    yield from (("_cdist_forward", call(a, t(5, 4), 2.0, mode)) for mode in (None, 1, 2))
    yield from (("_fft_r2c", call(a, dims, 0, half)) for dims in ([1], [1, 0]) for half in (True, False))
    yield from (("_fft_c2r", call(spectrum, dims, 2, 8)) for dims in ([1], [0, 1]))
    yield "_fft_c2c", call(spectrum, [0, 1], 0, True)
    yield from (
        ("_weight_norm", call(t(3, 4, 5), g, dim)) for g, dim in ((t(3, 1, 1), 0), (t(1, 4, 1), 1), (t(), -1))
    )


def _embeddings():
    table, index, offsets = t(5, 3), _ints(6), torch.tensor([0, 2, 6])
    yield "embedding", call(table, _ints(2, 4))
    yield "embedding_dense_backward", call(t(2, 4, 3), _ints(2, 4), 5, -1, False)
    for name in ("embedding_renorm_", "_no_grad_embedding_renorm_"):
        yield name, call(table, index, 1.0, 2.0)
    for name in ("embedding_bag", "_embedding_bag", "_embedding_bag_forward_only"):
        for mode in range(3):
            yield name, call(table, index, offsets, False, mode)
            yield name, call(table, index, offsets, False, mode, False, None, True)
        yield name, call(table, index, offsets, False, 0, False, t(6), False)
    yield "embedding_bag.padding_idx", call(table, index, offsets, False, 0, False, None, False, -2)
    yield "_embedding_bag", call(table, index, offsets, False, 0, False, None, False, 1)


def _images():
    line, image, volume, pooled = t(2, 4, 6), t(2, 4, 6, 6), t(2, 4, 6, 6, 6), t(2, 4, 3, 3)
    ones, zeros, twos, kernel = [1, 1], [0, 0], [2, 2], t(4, 4, 3, 3)
    for rank, x in enumerate((line, image, volume), 1):
        for name in ("avg_pool{}d", "adaptive_avg_pool{}d", "max_pool{}d", "max_pool{}d_with_indices"):
            yield name.format(rank), call(x, [2] * rank)
        yield f"conv{rank}d", call(x, t(5, 4, *[3] * rank), t(5))
        for kind in ("reflection", "replication"):
            yield f"{kind}_pad{rank}d", call(x, [1, 2] * rank)
        for name in ("upsample_nearest{}d", "_upsample_nearest_exact{}d"):
            yield name.format(rank), call(x, [7] * rank, 1.2)
            yield name.format(rank) + ".vec", call(x, None, [1.5] * rank)
        name = f"upsample_{('linear', 'bilinear', 'trilinear')[rank - 1]}{rank}d"
        yield name, call(x, [7] * rank, False)
        yield f"{name}.vec", call(x, None, True, [1.5] * rank)
    yield "_upsample_bicubic2d_aa.vec", call(image, [3, 4], False, None)
    yield "_adaptive_avg_pool2d", call(image, twos)
    yield "_adaptive_avg_pool3d", call(volume, [2, 2, 2])
    yield "_adaptive_avg_pool2d_backward", call(pooled, image)
    yield "avg_pool2d_backward", call(pooled, image, twos, twos, zeros, False, True, None)
    yield (
        "max_pool2d_with_indices_backward",
        call(pooled, image, twos, twos, zeros, ones, False, _ints(2, 4, 3, 3)),
    )
    yield "col2im", call(t(2, 8, 9), [4, 4], twos, ones, zeros, ones)
    window = (ones, zeros, ones, False, zeros, 1)
    yield "convolution", call(image, kernel, None, *window)
    yield "_convolution", call(image, kernel, None, *window, False, False, True, True)
    yield "convolution_backward", call(t(2, 4, 4, 4), image, kernel, [4], *window, [True] * 3)
    yield "conv_transpose2d.input", call(image, kernel, None, twos)
    yield "affine_grid_generator", call(t(2, 2, 3), [2, 4, 5, 6], False)
    yield "affine_grid_generator", call(t(2, 3, 4), [2, 4, 5, 6, 3], True)
    yield "grid_sampler_2d", call(image, t(2, 3, 5, 2), 0, 0, False)


def _norms_and_losses():
    x, affine, running = t(2, 4, 6), (t(4), t(4)), (t(4), t(4))
    yield "batch_norm", call(x, *affine, *running, False, 0.1, 1e-5, False)
    for name in ("native_batch_norm", "_native_batch_norm_legit"):
        yield name, call(x, *affine, *running, True, 0.1, 1e-5)
    yield "_native_batch_norm_legit.no_stats", call(x, *affine, True, 0.1, 1e-5)
    for name in ("_native_batch_norm_legit_no_training", "_batch_norm_with_update"):
        yield name, call(x, *affine, *running, 0.1, 1e-5)
    yield from ((name, call(x, [6], t(6), t(6), 1e-5)) for name in ("layer_norm", "native_layer_norm"))
    yield "native_layer_norm_backward", call(x, x, [6], t(2, 4, 1), t(2, 4, 1), t(6), t(6), [True] * 3)
    yield "native_group_norm", call(x, *affine, 2, 4, 6, 2, 1e-5)
    yield "native_group_norm_backward", call(x, x, t(2, 2), t(2, 2), t(4), 2, 4, 6, 2, [True] * 3)
    yield "nll_loss_forward", call(t(3, 4), _ints(3), None, 1, -100)
    yield from ((name, call(t(3, 4), _ints(3), t(4), 0)) for name in ("cross_entropy_loss", "nll_loss"))
    for lengths in (([5, 5], [3, 3]), (torch.tensor([5, 5]), torch.tensor([3, 3]))):
        name = "ctc_loss.Tensor" if torch.is_tensor(lengths[0]) else "ctc_loss.IntList"
        yield from ((name, call(t(5, 2, 4), _ints(2, 3) + 1, *lengths, 0, mode)) for mode in range(3))
    yield "nll_loss2d", call(t(2, 4, 3, 3), _ints(2, 3, 3))


def aten_calls():
    """(the rule, the name of the overload, a call)."""
    for group in (_elementwise, _making, _moving, _products, _embeddings, _images, _norms_and_losses):
        for name, sample in group():
            parts = (
                name.split(".") if name.startswith(("prim.", "quantized.")) else ["aten", *name.split(".")]
            )
            yield ".".join(parts[:2]), (*parts, "default")[2], sample
