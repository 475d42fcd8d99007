"""Valid nodes of the standard domain."""

from math import prod

import numpy as np

from .nodes import Fed, Node, Sizes, constant, floats, maker


def _window(r, *, dilates=True, auto=True):
    """A kernel, the attributes of its window, and spatial sizes that it fits in."""
    rank = r.of(1, 2, 2, 3)
    kernel = r.sizes(rank, 1, 3)
    mode = r.of(None, None, None, "VALID", "SAME_UPPER", "SAME_LOWER") if auto else None
    attributes = {
        "auto_pad": mode,
        "strides": r.maybe(r.sizes(rank, 1, 3)),
        "dilations": r.maybe(r.sizes(rank, 1, 2)) if dilates else None,
        "pads": None if mode and r.flip(0.95) else r.maybe([r.size(0, k - r.flip(0.9)) for k in kernel * 2]),
    }
    return kernel, attributes, [2 * k + r.size(-1, 2) for k in kernel]


def _counts(sizes, kernel, attributes):
    rank = len(kernel)
    pads = attributes["pads"] or [0] * 2 * rank
    strides, dilations = (attributes[name] or [1] * rank for name in ("strides", "dilations"))
    return [
        (sizes[i] + pads[i] + pads[rank + i] - dilations[i] * (kernel[i] - 1) - 1) // strides[i] + 1
        for i in range(rank)
    ]


def _one(r, dtype, *others):
    return Fed(r.of((), (1,), *others), dtype)


@maker("Conv ConvInteger QLinearConv", 11, 22)
def conv(r):
    kernel, attributes, sizes = _window(r)
    group, each = r.size(1, 2), r.size()
    filters = group * r.size()
    x, w = (r.size(), group * each, *sizes), (filters, each, *kernel)
    attributes |= {"group": group, "kernel_shape": r.maybe(kernel)}
    if r.op == "Conv":
        return Node([Fed(x), Fed(w), r.maybe(floats(filters))], attributes)
    x, w, zero = Fed(x, "uint8"), Fed(w, "uint8"), _one(r, "uint8", (filters,))
    if r.op == "ConvInteger":
        return Node([x, w, r.maybe(_one(r, "uint8")), r.maybe(zero)], attributes)
    pair, bias = [_one(r, "float32"), _one(r, "uint8")], r.maybe(Fed((filters,), "int32"))
    return Node([x, *pair, w, _one(r, "float32", (filters,)), zero, *pair, bias], attributes)


@maker("ConvTranspose", 11, 22)
def conv_transpose(r):
    kernel, attributes, sizes = _window(r)
    group, each, batch = r.size(1, 2), r.size(), r.size()
    channels = group * r.size()
    attributes |= {"group": group, "output_padding": r.maybe(r.sizes(len(kernel), 0, 1))}
    if r.flip(0.3):
        strides = attributes["strides"] or [1] * len(kernel)
        wanted = [n * stride + r.size(0, 2) for n, stride in zip(sizes, strides, strict=True)]
        attributes["output_shape"] = [batch, group * each] * r.flip(0.2) + wanted
    inputs = [floats(batch, channels, *sizes), floats(channels, each, *kernel), r.maybe(floats(group * each))]
    return Node(inputs, attributes)


@maker("DeformConv", 19, 22)
def deform_conv(r):
    kernel, attributes, sizes = _window(r, auto=False)
    group, offsets, batch, filters = r.size(1, 2), r.size(1, 2), r.size(), 2 * r.size()
    out, taps = _counts(sizes, kernel, attributes), offsets * prod(kernel)
    inputs = [
        floats(batch, 4, *sizes),
        floats(filters, 4 // group, *kernel),
        floats(batch, taps * len(kernel), *out),
        r.maybe(floats(filters)),
        r.maybe(floats(batch, taps, *out)),
    ]
    return Node(inputs, attributes | {"group": group, "offset_group": offsets})


@maker("Col2Im", 18)
def col2im(r):
    kernel, attributes, sizes = _window(r, auto=False)
    x = floats(r.size(), r.size() * prod(kernel), prod(_counts(sizes, kernel, attributes)))
    return Node([x, Sizes(sizes), r.of(Sizes, constant)(kernel)], attributes)


@maker("MaxPool AveragePool LpPool", 11, 12, 18, 19, 22)
def pool(r):
    dilates = r.opset >= {"MaxPool": 10, "LpPool": 18, "AveragePool": 19}[r.op]
    kernel, attributes, sizes = _window(r, dilates=dilates)
    attributes |= {"kernel_shape": kernel, "ceil_mode": r.maybe(1, since=18 if r.op == "LpPool" else 0)}
    if r.op == "AveragePool":
        attributes["count_include_pad"] = r.maybe(1)
    return Node([floats(*r.sizes(2), *sizes)], attributes, r.size(1, 2) if r.op == "MaxPool" else 1)


@maker("GlobalAveragePool GlobalMaxPool GlobalLpPool", 11, 21)
def global_pool(r):
    return Node([floats(*r.sizes(r.size(3, 6)))])


@maker("MaxUnpool", 11, 22)
def max_unpool(r):
    kernel, attributes, sizes = _window(r, dilates=False, auto=False)
    shape = (*r.sizes(2), *sizes)
    wanted = r.maybe(Sizes((*shape[:2], *(3 * n for n in sizes))))
    return Node([Fed(shape), Fed(shape, "int64"), wanted], attributes | {"kernel_shape": kernel})


@maker("MaxRoiPool", 11, 21)
def max_roi_pool(r):
    return Node([floats(*r.sizes(4)), floats(r.size(), 5)], {"pooled_shape": r.sizes(2)})


@maker("RoiAlign", 11, 16, 22)
def roi_align(r):
    count = r.size()
    images = r.of(Fed((count,), "int64"), constant(r.sizes(count, 0, 2)))
    attributes = {
        "output_height": r.maybe(r.size()),
        "output_width": r.size(),
        "sampling_ratio": r.size(0, 2),
    }
    return Node([floats(3, *r.sizes(3)), floats(count, 4), images], attributes)


def _matrices(r):
    batch, (m, k, n) = r.sizes(r.size(0, 2)), r.sizes(3)
    a, b = (*r.stretchable(batch), m, k), (*r.stretchable(batch), k, n)
    return (k,) if r.flip(0.15) else a, (k,) if r.flip(0.15) else b


@maker("MatMul MatMulInteger QLinearMatMul", 11, 13, 21)
def matmul(r):
    a, b = _matrices(r)
    if r.op == "MatMul":
        dtype = r.of("float32", "float32", "float64", "int64")
        return Node([Fed(a, dtype), Fed(b, dtype)])
    each = r.of((), (1,), b[-1:], (*b[:-2], 1, b[-1]))
    rows = r.of((), (), (1,), a[-2:-1])
    a, b, zero = Fed(a, "uint8"), Fed(b, "uint8"), Fed(each, "uint8")
    if r.op == "MatMulInteger":
        return Node([a, b, r.maybe(Fed(rows, "uint8")), r.maybe(zero)])
    return Node([a, Fed(rows), Fed(rows, "uint8"), b, Fed(each), zero, _one(r, "float32"), _one(r, "uint8")])


@maker("Gemm", 11, 13)
def gemm(r):
    (m, k, n), a, b = r.sizes(3), r.size(0, 1), r.size(0, 1)
    inputs = [Fed((k, m) if a else (m, k)), Fed((n, k) if b else (k, n)), r.maybe(Fed(r.stretchable([m, n])))]
    return Node(inputs, {"transA": a, "transB": b, "beta": r.maybe(0.0)})


@maker("Einsum", 12)
def einsum(r):
    sizes, batch = dict(zip("ijkL", r.sizes(4), strict=True)), r.sizes(r.size(0, 2))
    terms = [r.choices("ijkL", k=r.size(0, 3)) for _ in range(r.of(1, 2, 2, 3))]
    dots = ["..." * (bool(batch) and r.flip(0.8)) for _ in terms]
    shapes = [
        (*(r.stretchable(batch, r.of(1, len(batch), len(batch))) if dot else ()), *map(sizes.get, term))
        for dot, term in zip(dots, terms, strict=True)
    ]
    equation = ",".join(dot + "".join(term) for dot, term in zip(dots, terms, strict=True))
    if r.flip(0.7):
        used = sorted({label for term in terms for label in term})
        equation += " -> " + max(dots) * r.flip(0.9) + "".join(r.sample(used, r.size(0, len(used))))
    return Node([*map(Fed, shapes)], {"equation": equation or "->"})


@maker("Det", 11, 22)
def determinant(r):
    return Node([floats(*r.sizes(r.size(0, 2)), *[r.size()] * 2)])


@maker("LayerNormalization", 11, 17)
@maker("RMSNormalization", 23)
def layer_norm(r):
    shape = r.sizes(r.size())
    axis = r.randrange(-len(shape), len(shape))
    scale, bias = (Fed(r.of(shape[axis:], r.stretchable(shape))) for _ in "sb")
    if r.op == "LayerNormalization":
        return Node([Fed(shape), scale, r.maybe(bias)], {"axis": axis}, r.size(1, 3))
    return Node([Fed(shape), scale], {"axis": axis})


@maker("BatchNormalization", 11, 14, 15)
def batch_norm(r):
    shape, trains = r.sizes(r.size()), r.maybe(1, since=14)
    return Node([Fed(shape), *[Fed(shape[1:2] or [1])] * 4], {"training_mode": trains}, 3 if trains else 1)


@maker("InstanceNormalization", 11, 22)
@maker("GroupNormalization", 21)
def instance_norm(r):
    shape, attributes = r.sizes(r.size(3, 4)), {}
    if r.op == "GroupNormalization":
        attributes["num_groups"] = r.size(1, 3)
        shape[1] *= attributes["num_groups"]
    return Node([Fed(shape), floats(shape[1]), floats(shape[1])], attributes)


@maker("LpNormalization", 11, 22)
@maker("LogCumSumExp", 29)
def along_an_axis(r):
    rank = r.size()
    return Node([floats(*r.sizes(rank))], {"axis": r.maybe(r.randrange(-rank, rank))})


@maker("MeanVarianceNormalization", 11, 13)
def mean_variance_norm(r):
    rank = r.of(2, 3, 4, 4, 5)
    return Node([floats(*r.sizes(rank))], {"axes": r.maybe(r.sample(range(-1, rank - 1), r.size(1, 2)))})


@maker("LRN", 11, 13)
def local_response_norm(r):
    return Node([floats(*r.sizes(r.of(3, 4, 4, 4, 5)))], {"size": r.of(1, 2, 3, 3, 5)})


@maker("RNN GRU LSTM", 11, 14, 22)
def recurrent(r):
    gates, direction = {"RNN": 1, "GRU": 3, "LSTM": 4}[r.op], r.of("forward", "reverse", "bidirectional")
    (steps, batch, width, hidden), ways = r.sizes(4), 1 + (direction == "bidirectional")
    layout = r.maybe(r.of(0, 0, 0, 1), since=14)
    state = Fed((batch, ways, hidden) if layout else (ways, batch, hidden))
    inputs = [
        Fed((batch, steps, width) if layout else (steps, batch, width)),
        floats(ways, gates * hidden, width),
        floats(ways, gates * hidden, hidden),
        r.maybe(floats(ways, 2 * gates * hidden)),
        r.maybe(r.of(Fed((batch,), "int32"), constant(r.sizes(batch, 0, steps), "int32"))),
        r.maybe(state),
        *([r.maybe(state), r.maybe(floats(ways, 3 * hidden))] if gates == 4 else []),
    ]
    attributes = {"direction": direction, "hidden_size": hidden if r.flip(0.95) else None, "layout": layout}
    return Node(inputs, attributes, r.size(1, 2 + (gates == 4)))


@maker("ReverseSequence", 11)
def reverse_sequence(r):
    shape, axis = r.sizes(r.size(2, 3)), r.size(0, 1)
    lengths = r.of(Fed((shape[axis],), "int64"), constant(r.sizes(shape[axis], 0, shape[1 - axis])))
    return Node([Fed(shape), lengths], {"batch_axis": axis, "time_axis": 1 - axis})


@maker("DFT", 17, 20)
def dft(r):
    shape, inverse, onesided = r.sizes(r.size(2, 3), 1, 5), r.size(0, 1), r.size(0, 1)
    x = floats(*shape, 1 + inverse if onesided else r.size(1, 2))
    axis = r.maybe(r.of(0, 1, len(shape) - 1, -2))
    inputs, attributes = (
        [x, r.maybe(Sizes((r.size(1, 6),), True))],
        {"inverse": inverse, "onesided": onesided},
    )
    if r.opset < 20:
        return Node(inputs, attributes | {"axis": axis})
    return Node([*inputs, None if axis is None else constant(axis)], attributes)


@maker("STFT", 17)
def stft(r):
    size, onesided = r.size(), r.size(0, 1)
    signal = floats(r.size(), size + r.size(0, 5), *r.of([], [1], [1], [2 - onesided]))
    inputs = [signal, Sizes((r.size(),), True), r.maybe(floats(size)), r.maybe(Sizes((size,), True))]
    return Node(inputs, {"onesided": onesided})


@maker("BlackmanWindow HammingWindow HannWindow", 17)
def taper(r):
    attributes = {"periodic": r.size(0, 1), "output_datatype": r.maybe(11)}
    return Node([Sizes((r.size(),), r.flip(0.9))], attributes)


@maker("MelWeightMatrix", 17)
def mel_weights(r):
    edges = [constant(r.of(0, 20), "float32"), constant(r.of(3000, 4000, 4000, 4500, 8000), "float32")]
    return Node([Sizes((r.size(),), True), Sizes((r.size(4, 17),), True), constant(8000), *edges])


@maker("Resize", 10, 11, 13, 18, 19)
@maker("Upsample", 9)
def resize(r):
    shape, mode = (
        r.sizes(r.of(1, 2, 3, 4, 4, 4, 5), 1, 5),
        r.of("nearest", "linear", "cubic" if r.opset > 10 else "linear"),
    )
    axes = r.maybe(r.sample(range(len(shape)), r.size(1, len(shape))), since=18)
    changes = {i: r.flip(0.9 if i >= len(shape) - 2 else 0.2) for i in axes or range(len(shape))}
    scales = constant([r.of(0.5, 0.7, 1.5, 2, 3) if c else 1 for c in changes.values()], "float32")
    if r.opset <= 10:
        return Node([Fed(shape), scales], {"mode": mode})
    how = r.of(None, None, "align_corners", "asymmetric", "pytorch_half_pixel", "tf_crop_and_resize")
    empty = constant([], "float32") if r.opset < 13 or r.flip(0.2) else None
    region = (
        constant([0] * len(changes) + [1] * len(changes), "float32") if how == "tf_crop_and_resize" else empty
    )
    attributes = {"mode": mode, "axes": axes, "coordinate_transformation_mode": how}
    attributes["antialias"] = r.maybe(r.maybe(1), since=18) if mode != "nearest" else None
    if r.flip():
        return Node([Fed(shape), region, scales], attributes)
    sizes = r.of(Sizes, Sizes, constant)([r.size(1, 7) if c else shape[i] for i, c in changes.items()])
    attributes["keep_aspect_ratio_policy"] = r.maybe(r.of("not_larger", "not_smaller"), since=18)
    return Node([Fed(shape), region, empty, sizes], attributes)


@maker("GridSample", 16, 20, 22)
def grid_sample(r):
    batch, rank = r.size(), 2 if r.opset < 20 else r.of(1, 2, 2, 3)
    mode = r.of(None, "nearest", "bicubic" if r.opset < 20 else "cubic")
    attributes = {
        "mode": mode,
        "padding_mode": r.of(None, "border", "reflection"),
        "align_corners": r.maybe(1),
    }
    return Node([floats(batch, *r.sizes(rank + 1)), floats(batch, *r.sizes(rank), rank)], attributes)


@maker("AffineGrid", 20)
def affine_grid(r):
    batch, rank = r.size(), r.size(2, 3)
    size = r.of(Sizes, Sizes, constant)((batch, *r.sizes(rank + 1)))
    return Node([floats(batch, rank, rank + 1), size], {"align_corners": r.maybe(1)})


@maker("CenterCropPad", 18)
def center_crop_pad(r):
    rank = r.size(1, 3)
    axes = r.maybe(r.sample(range(-1, rank - 1), r.size(1, rank)))
    return Node(
        [floats(*r.sizes(rank)), r.of(Sizes, constant)(r.sizes(len(axes or range(rank))))], {"axes": axes}
    )


@maker("QuantizeLinear DequantizeLinear", 11, 13, 19, 21, 25)
def quantize(r):
    shape, dtype = r.sizes(r.size(1, 3), 1, 5), r.of("uint8", "int8")
    axis, block = r.maybe(r.randrange(-len(shape), len(shape)), since=13), None
    scale = r.of([], [1])
    if axis is not None and (block := r.maybe(r.size(1, 3), since=21)):
        scale = list(shape)
        scale[axis] = -(-shape[axis] // block)
    elif axis is not None:
        scale = [shape[axis]]
    x = Fed(shape, "float32" if r.op == "QuantizeLinear" else dtype)
    return Node([x, Fed(scale), r.maybe(Fed(scale, dtype))], {"axis": axis, "block_size": block})


@maker("DynamicQuantizeLinear", 11)
def quantize_dynamically(r):
    return Node([floats(*r.sizes(r.size(0, 3)))], outputs=3)


@maker("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", 12, 13, 22)
def loss(r):
    batch, classes, *rest = r.sizes(r.size(2, 4))
    inputs = [floats(batch, classes, *rest), Fed((batch, *rest), "int64"), r.maybe(floats(classes))]
    attributes = {"reduction": r.of(None, "none", "sum"), "ignore_index": r.maybe(r.of(-100, 1))}
    return Node(inputs, attributes, r.size(1, 2) if r.op.startswith("Softmax") else 1)


@maker("Attention", 23, 24, 25)
def attention(r):
    (batch, groups, queries, keys, width, values), past = r.sizes(6), r.maybe(r.size())
    heads, total = groups * r.size(1, 2), keys + (past or 0)
    shapes = [(batch, heads, queries, width), (batch, groups, keys, width), (batch, groups, keys, values)]
    attributes = {"is_causal": r.maybe(1)}
    if r.flip():
        shapes = [(b, length, h * size) for b, h, length, size in shapes]
    if len(shapes[0]) == 3 or r.flip(0.1):
        attributes |= {"q_num_heads": heads, "kv_num_heads": groups}
    inputs = [
        *map(Fed, shapes),
        r.maybe(Fed(r.stretchable([batch, heads, queries, total], 1), r.of("bool", "float32"))),
    ]
    if past:
        inputs += [floats(batch, groups, past, width), floats(batch, groups, past, values)]
        return Node(inputs, attributes, r.of(1, 3, 3, 4))
    lengths = r.maybe(r.of(Fed((batch,), "int64"), constant(r.sizes(batch, 0, keys))), since=24)
    return Node([*inputs, None, None, lengths], attributes, r.of(1, 1, 3, 4))


@maker("RotaryEmbedding", 23)
def rotary_embedding(r):
    batch, heads, length, half = r.sizes(4)
    x = r.of(floats(batch, heads, length, 2 * half), floats(batch, length, 2 * heads * half))
    turned, limit = r.maybe(2 * r.size(1, half)), length + r.size(0, 2)
    positions = r.maybe(r.of(Fed((batch, length), "int64"), constant([range(length)] * batch)))
    cache = floats(*([batch, length] if positions is None else [limit]), turned // 2 if turned else half)
    attributes = {"rotary_embedding_dim": turned, "interleaved": r.maybe(1)}
    return Node(
        [x, cache, cache, positions],
        attributes | {"num_heads": heads if len(x.shape) == 3 else r.maybe(heads)},
    )


@maker("TensorScatter", 24)
def tensor_scatter(r):
    shape = r.sizes(r.size(2, 4))
    axis, update = r.size(1, len(shape) - 1), list(shape)
    update[axis] = r.size(1, shape[axis])
    starts = r.maybe(r.of(Fed(shape[:1], "int64"), constant(r.sizes(shape[0], 0, 2))))
    return Node([Fed(shape), Fed(update), starts], {"axis": axis, "mode": r.maybe("circular")})


@maker("StringNormalizer", 11)
def normalize_strings(r):
    return Node([Fed((*r.of([], [1]), r.size()), "object")], {"stopwords": r.maybe(["0"]), "locale": "C"})


@maker("StringSplit", 20)
def split_strings(r):
    attributes = {"delimiter": r.maybe("0"), "maxsplit": r.maybe(r.size(0, 2))}
    return Node([Fed(r.sizes(r.size(0, 2)), "object")], attributes, 2)


@maker("TfIdfVectorizer", 11)
def count_ngrams(r):
    attributes = {"mode": "TF", "min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    attributes |= {"ngram_counts": [0], "pool_int64s": [0, 5], "ngram_indexes": r.sample(range(6), 2)}
    return Node([Fed(r.sizes(r.size(1, 2)), "int64")], attributes)


@maker("SwiGLU", 28)
@maker("GeGLU", 29)
def gated(r):
    return Node([Fed(r.sizes(r.size(1, 3)))] * 2)


@maker("CausalConvWithState", 27, 29)
def causal_conv(r):
    (batch, channels, length, kernel), dilation = r.sizes(4), r.maybe(2, since=29)
    past = r.maybe(floats(batch, channels, (kernel - 1) * (dilation or 1)))
    inputs = [floats(batch, channels, length), floats(channels, 1, kernel), r.maybe(floats(channels)), past]
    return Node(inputs, {"dilation": dilation}, 2)


@maker("LinearAttention", 27, 29)
def linear_attention(r):
    (batch, length, groups, width, values), rule = r.sizes(5), r.of("linear", "gated", "delta", "gated_delta")
    heads = groups * r.size(1, 2)
    inputs = [floats(batch, length, n) for n in (heads * width, groups * width, groups * values)]
    inputs += [
        r.maybe(floats(batch, groups, width, values)),
        floats(batch, length, groups * r.of(1, width)) if "gated" in rule else None,
        floats(batch, length, r.of(1, groups)) if "delta" in rule else None,
    ]
    return Node(inputs, {"q_num_heads": heads, "kv_num_heads": groups, "update_rule": rule}, 2)


@maker("GroupedMatMul", 29)
def grouped_matmul(r):
    m, k, n, groups, picks = r.sizes(5)
    inputs = [floats(m, k), floats(groups, k, n), Fed((m, picks), "int64"), r.maybe(floats(groups, n))]
    return Node(inputs)


@maker("Pack Unpack", 29)
def pack(r):
    rows, count, bits = r.size(), r.size(1, 9), r.size(1, 8)
    if r.op == "Pack":
        return Node([Fed((rows, count), "uint8")], {"bits": bits})
    return Node(
        [Fed((rows, -(-count * bits // 8)), "uint8"), r.of(Sizes((count,), True), np.array(count))],
        {"bits": bits},
    )
