"""Valid nodes of onnxruntime's own ops."""

import numpy as np

from .nodes import Fed, Node, Sizes, constant, floats, maker


def _maker(names):
    return maker(" ".join(f"com.microsoft.{name}" for name in names.split()), 18)


@_maker("Gelu QuickGelu FastGelu BiasGelu")
def gelu(r):
    shape = r.sizes(r.size(1, 3))
    bias = {"BiasGelu": floats(shape[-1]), "FastGelu": r.maybe(floats(shape[-1]))}.get(r.op)
    return Node([Fed(shape), bias])


@maker("SimplifiedLayerNormalization", 18)
def simplified_norm(r):
    shape = r.sizes(r.size(1, 3))
    axis = r.randrange(-len(shape), len(shape))
    return Node([Fed(shape), Fed(shape[axis:])], {"axis": axis, "epsilon": 1e-5}, r.size(1, 2))


@_maker("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_norm(r):
    shape = r.sizes(r.of(2, 3, 3))
    skip, row = r.of(shape, shape, shape[-2:], [1, *shape[-2:]]), floats(shape[-1])
    others = [r.maybe(row) for _ in range(1 if "Simplified" in r.op else 2)]
    return Node([Fed(shape), Fed(skip), row, *others], {"epsilon": 1e-5}, r.of(1, 4))


@_maker("FusedMatMul")
def fused_matmul(r):
    batch, (m, k, n), attributes, inputs = r.sizes(r.size(0, 2)), r.sizes(3), {"alpha": 0.5}, []
    for name, matrix in (("A", [m, k]), ("B", [k, n])):
        flips, moves = r.size(0, 1), int(bool(batch) and r.flip(0.3))
        rows, columns = matrix[::-1] if flips else matrix
        own = r.stretchable(batch, len(batch))
        inputs.append(floats(rows, *own, columns) if moves else floats(*own, rows, columns))
        attributes |= {f"trans{name}": flips, f"transBatch{name}": moves}
    return Node(inputs, attributes)


@_maker("MatMulNBits")
def matmul_n_bits(r):
    k, n, bits, block = r.of(16, 32, 40, 64), r.size(), r.of(2, 4, 4, 8), r.of(16, 32)
    blocks = -(-k // block)
    zeros = r.of(None, Fed((n, -(-blocks * bits // 8)), "uint8"), floats(n, blocks))
    inputs = [
        floats(*r.sizes(r.size(0, 2)), k),
        constant([[[0] * (block * bits // 8)] * blocks] * n, "uint8"),
    ]
    inputs += [
        r.of(floats(n, blocks), floats(n * blocks)),
        zeros,
        None,
        r.maybe(constant([0] * n, "float32")),
    ]
    return Node(inputs, {"K": k, "N": n, "bits": bits, "block_size": block, "accuracy_level": r.maybe(4)})


@_maker("RotaryEmbedding")
def rotary_embedding(r):
    batch, heads, length, half = r.sizes(4)
    x = r.of(floats(batch, heads, length, 2 * half), floats(batch, length, 2 * heads * half))
    turned = r.maybe(2 * r.size(1, half))
    cache = floats(length + r.size(0, 2), turned // 2 if turned else half)
    positions = r.of(Fed((batch, length), "int64"), constant([range(length)] * batch), constant([1]))
    attributes = {"rotary_embedding_dim": turned, "num_heads": heads if turned else r.maybe(heads)}
    return Node([x, positions, cache, cache], attributes)


@_maker("MultiHeadAttention")
def multi_head_attention(r):
    (batch, heads, queries, keys, width), past = r.sizes(5), r.maybe(r.size())
    values, total = width if past else r.size(), keys + (past or 0)
    if past or r.flip(0.7):
        inputs = [floats(batch, keys, heads * width), floats(batch, keys, heads * values)]
    else:
        inputs = [floats(batch, heads, keys, width), floats(batch, heads, keys, values)]
    inputs += [
        r.maybe(floats(heads * (2 * width + values))),
        r.maybe(Fed(r.of((batch, total), (batch, queries, total)), "int32")),
        r.maybe(floats(*r.stretchable([batch, heads], 2), queries, total)),
        *[past and floats(batch, heads, past, width)] * 2,
    ]
    attributes = {"num_heads": heads, "unidirectional": r.maybe(1)}
    return Node([floats(batch, queries, heads * width), *inputs], attributes, 3 if past else r.of(1, 1, 3))


@_maker("GroupQueryAttention")
def group_query_attention(r):
    (batch, groups, length), past, width = r.sizes(3, 1, 3), r.maybe(r.size(0, 3)), r.of(8, 16, 16, 32)
    batch = 1 if past and length > 1 and r.flip(0.8) else batch
    heads, total, rotates = groups * r.size(1, 2), length + (past or 0), width > 8 and r.flip()
    inputs = [floats(batch, length, n * width) for n in (heads, groups, groups)]
    if r.flip(0.3):
        inputs = [floats(batch, length, (heads + 2 * groups) * width), None, None]
    inputs += [
        *[None if past is None else floats(batch, groups, r.of(past, past, total + 1), width)] * 2,
        constant([total - 1] * batch, "int32"),
        Sizes((total,), True, "int32"),
        *[floats(total + r.size(0, 1), r.of(8, width // 2)) if rotates else None] * 2,
        r.maybe(r.maybe(Fed((batch, length), "int64"))),
        r.maybe(r.maybe(floats(*r.stretchable([batch, heads], 2), length, total))),
        r.maybe(r.maybe(floats(heads))),
    ]
    return Node(inputs, {"num_heads": heads, "kv_num_heads": groups, "do_rotary": int(rotates)}, 3)


@_maker("Attention")
def projected_attention(r):
    (batch, length, width, heads, size), past = r.sizes(5), r.maybe(r.size())
    values, total = size if past else r.of(size, r.size()), length + (past or 0)
    parts = [heads * size, heads * size, heads * values]
    inputs = [
        floats(batch, length, width),
        floats(width, sum(parts)),
        floats(sum(parts)),
        r.maybe(Fed(r.of((batch,), (batch, total), (batch, length, total)), "int32")),
        past and floats(2, batch, heads, past, size),
        None if past else r.maybe(floats(*r.stretchable([batch, heads], 2), length, total)),
    ]
    attributes = {"num_heads": heads, "unidirectional": r.maybe(1)}
    return Node(
        inputs, attributes | {"qkv_hidden_sizes": parts if values != size else None}, 2 if past else 1
    )


@_maker("DynamicQuantizeMatMul MatMulIntegerToFloat")
def dequantized_product(r):
    (k, n), dtype = r.sizes(2), r.of("int8", "uint8")
    a, b, each = (*r.sizes(r.size(0, 2)), k), Fed((k, n), dtype), r.of((), (1,), (n,))
    zero, bias = r.maybe(Fed(each, dtype)), r.maybe(floats(n))
    if r.op == "DynamicQuantizeMatMul":
        return Node([Fed(a), b, Fed(each), zero, bias])
    return Node([Fed(a, "uint8"), b, floats(), Fed(each), r.maybe(Fed((), "uint8")), zero, bias])


@_maker("EmbedLayerNormalization")
def embed_and_normalize(r):
    (batch, length, width), has_segments = r.sizes(3), r.flip()
    ids, row = Fed((batch, length), "int32"), constant([0] * width, "float32")
    words, places, kinds = (constant([row] * n, "float32") for n in (3, length + r.size(0, 1), 2))
    inputs = [
        ids,
        ids if has_segments else None,
        r.of(words, words, Fed(words.shape)),
        places,
        kinds if has_segments else None,
        row,
        row,
    ]
    return Node([*inputs, r.maybe(ids), r.maybe(Fed((r.of(1, batch), length), "int32"))], {}, r.size(2, 3))


@_maker("GatherBlockQuantized")
def gather_quantized(r):
    rows, blocks, bits = r.size(), r.size(1, 3), r.of(2, 4, 8)
    index = r.of(Fed(r.sizes(r.size(0, 2)), "int64"), constant([0, -1, 5]))
    table, zeros = (np.zeros((rows, n), "uint8") for n in (2 * blocks * bits, -(-blocks * bits // 8)))
    return Node(
        [table, index, np.ones((rows, blocks), "float32"), r.maybe(zeros)], {"bits": bits, "block_size": 16}
    )
