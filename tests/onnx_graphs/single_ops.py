"""One op at a time, with arguments that are often odd."""

import numpy as np
from onnx import numpy_helper

from onnx_graphs.drawing import INT64_MAX, Graph

DRAWS = {}


def draws(names, oldest=11):
    def register(draw):
        DRAWS.update(dict.fromkeys(names.split(), (draw, oldest)))
        return draw

    return register


def single_op(op, seed):
    draw, oldest = DRAWS[op]
    g = Graph(f"{op} {seed}", oldest)
    draw(g, op)
    return g.model()


def _broadcast_operands(g, count, dtype):
    shape = g.shape()
    return [g.data(g.near(shape, 0.3)[g.randint(0, 1) :], dtype) for _ in range(count)]


@draws("Add Sub Mul Div Equal Less Greater")
@draws("LessOrEqual GreaterOrEqual", 12)
def binary(g, op):
    g.node(op, *_broadcast_operands(g, 2, g.choice(["float32", "int64", "int64", "int32"])))


@draws("AddNarrow SubNarrow MulNarrow DivNarrow LessNarrow", 14)
def narrow(g, op):
    dtype = g.choice(["int8", "uint8", "int16", "uint16", "uint32", "uint64"])
    g.node(op.removesuffix("Narrow"), *_broadcast_operands(g, 2, dtype))


@draws("And Or Xor")
def logical(g, op):
    g.node("Not", g.node(op, *_broadcast_operands(g, 2, "bool")))


@draws("BitwiseAnd BitwiseOr BitwiseXor", 18)
def bitwise(g, op):
    g.node("BitwiseNot", g.node(op, *_broadcast_operands(g, 2, g.choice(["int64", "uint8"]))))


@draws("BitShift")
def shift(g, op):
    g.node(
        op,
        *_broadcast_operands(g, 2, g.choice(["uint8", "uint64", "int32" if g.opset >= 28 else "uint32"])),
        direction=g.choice(["LEFT", "RIGHT"]),
    )


@draws("Mod")
def mod(g, op):
    g.node(op, *_broadcast_operands(g, 2, g.choice(["float32", "int64", "int32"])), fmod=g.randint(0, 1))


@draws("Pow", 12)
def power(g, op):
    x = g.choice([g.data(g.shape(0, 2), "int64"), g.scalar(g.number())])
    g.node(op, x, g.choice([g.scalar(g.number(-1)), g.constant(g.choice([0.5, 2, 3, 1]), "float32")]))


@draws("Max Min", 12)
def extreme(g, op):
    g.node(op, *_broadcast_operands(g, g.randint(1, 3), g.choice(["float32", "int64"])))


@draws("Sum Mean")
def variadic(g, op):
    g.node(op, *_broadcast_operands(g, g.randint(1, 3), "float32"))


@draws("PRelu")
def prelu(g, op):
    g.node(op, *_broadcast_operands(g, 2, "float32"))


@draws("Where")
def where(g, op):
    shape = g.shape()
    dtype = g.choice(["float32", "int64"])
    g.node(
        op, g.data(g.near(shape), "bool"), *(g.data(g.near(shape)[g.randint(0, 1) :], dtype) for _ in "xy")
    )


@draws("Clip", 12)
def clip(g, op):
    dtype = g.choice(["float32", "int64"])
    limits = [
        g.cast(g.choice([g.scalar(g.number()), g.scalar(2), g.data(g.shape(0, 2))]), dtype) for _ in "lh"
    ]
    g.node(op, g.data(g.shape(), dtype), *(g.maybe(limit, 0.7) for limit in limits))


@draws("Neg Abs Sign")
@draws("Relu", 14)
def signed(g, op):
    g.node(op, g.data(g.shape(), g.choice(["float32", "int32", "int8"])))


@draws("Floor Ceil Round Reciprocal Exp Sigmoid HardSigmoid Softplus Tanh IsNaN Identity Size")
def of_floats(g, op):
    g.node(op, g.choice([g.input(g.shape()), g.cast(g.vector([g.number(), g.number()]), "float32")]))


@draws("Cast")
def cast(g, op):
    x = g.choice([g.vector([g.number(), g.number()]), g.data(g.shape(), "int64")])
    for _ in range(3):
        x = g.cast(x, g.choice(["bool", "uint8", "int8", "int32", "uint64", "float16", "float32", "float64"]))


@draws("Softmax LogSoftmax Hardmax")
def softmax(g, op):
    g.node(op, g.input(shape := g.shape()), axis=g.maybe(g.axis(len(shape))))


@draws("Dropout", 12)
def dropout(g, op):
    ratio, is_training = (
        g.constant(g.choice([0, 0.5, 1, [0.5]]), "float32"),
        g.constant(g.randint(0, 1), "bool"),
    )
    g.node(op, g.input(g.shape()), g.maybe(ratio), g.maybe(is_training), outputs=g.randint(1, 2))


@draws("Shape", 15)
def shape_of(g, op):
    g.node(op, g.input(g.shape()), start=g.maybe(g.randint(-5, 5)), end=g.maybe(g.randint(-5, 5)))


@draws("ConstantOfShape")
def constant_of_shape(g, op):
    value = numpy_helper.from_array(np.array([3], g.choice(["int64", "bool", "float32"])))
    g.node(op, g.vector([g.number(-1) for _ in g.shape()]), value=g.maybe(value, 0.8))


@draws("Range")
def range_of(g, op):
    dtype = g.choice(["int64", "int64", "int32", "float32", "float64"])
    ends = [
        g.cast(g.scalar(g.number()) if g.random() < 0.9 else g.data(g.shape(0, 2), "int64"), dtype)
        for _ in range(3)
    ]
    if "float" in dtype and g.random() < 0.6:
        ends[2] = g.constant(g.choice([0.5, 0.1, 0.3, -0.25, 1 / 3, 1]), dtype)
    g.node(op, *ends)


@draws("EyeLike")
def eye_like(g, op):
    g.node(op, g.data(g.shape(1)), k=g.maybe(g.randint(-3, 3)), dtype=g.maybe(7))


@draws("RandomNormalLike RandomUniformLike Multinomial")
@draws("Bernoulli", 15)
def random_like(g, op):
    g.node(op, g.input(g.shape(1)))


@draws("Reshape")
def reshape(g, op):
    shape = g.shape()
    target = g.near(g.sample(shape, len(shape)))
    for _ in range(g.randint(0, 2)):
        target[(i := g.randint(0, len(target))) : i + g.randint(0, 2)] = [
            g.choice([-1, -1, 0, 1, g.number()])
        ]
    g.node(op, g.data(shape), g.vector(target), allowzero=g.maybe(1) if g.opset >= 14 else None)


@draws("Flatten")
def flatten(g, op):
    g.node(op, g.data(shape := g.shape()), axis=g.maybe(g.axis(len(shape) + 1), 0.8))


@draws("Squeeze")
def squeeze(g, op):
    shape = [g.choice([1, size]) for size in g.shape()]
    g.with_axes(op, g.data(shape), g.maybe(g.axes(len(shape)), 0.7))


@draws("Unsqueeze", 13)
def unsqueeze(g, op):
    g.with_axes(op, g.data(shape := g.shape()), g.axes(len(shape) + 1))


@draws("Transpose")
def transpose(g, op):
    rank = len(shape := g.shape())
    g.node(op, g.data(shape), perm=g.choice([None, g.sample(range(rank), rank), g.axes(rank)]) or None)


@draws("Expand")
def expand(g, op):
    shape = g.shape()
    target = [g.choice([size, size, 1, g.number(-1)]) for size in g.shape(0, 1) + shape][g.randint(0, 1) :]
    g.node(op, g.data([g.choice([1, size]) for size in shape]), g.vector(target))


@draws("Tile")
def tile(g, op):
    g.node(
        op, g.data(shape := g.shape()), g.vector([g.number(-1) for _ in shape] + [1] * (g.random() < 0.05))
    )


@draws("DepthToSpace SpaceToDepth")
def blocks(g, op):
    g.node(
        op,
        g.input([g.choice([4, g.size()]) for _ in range(g.choice([4, 4, 4, 3]))]),
        blocksize=g.randint(1, 2),
    )


@draws("Trilu", 14)
def trilu(g, op):
    k = g.choice([None, g.scalar(g.number()), g.vector([g.number()])])
    g.node(op, g.data(g.shape(1), g.choice(["int64", "bool", "float32"])), k, upper=g.randint(0, 1))


@draws("Slice")
def slice_of(g, op):
    def ends():
        far = [INT64_MAX, -INT64_MAX, -INT64_MAX - 1, 2**31 - 1, -(2**31), 10**9]
        return g.vector([g.number(-5, 5) if g.random() < 0.7 else g.choice(far) for _ in axes])

    axes = g.axes(len(shape := g.shape()))
    steps = g.vector([g.choice([1, 1, 2, -1, -2, INT64_MAX, g.number()]) for _ in axes])
    g.node(op, g.data(shape), ends(), ends(), g.maybe(g.constant(axes), 0.8), g.maybe(steps, 0.7))


@draws("Split")
def split(g, op):
    x, count = g.data(shape := g.shape(1)), g.randint(1, 3)
    options = {"axis": g.axis(len(shape)), "outputs": count}
    if g.random() < 0.5:
        g.node(op, x, num_outputs=count if g.opset >= 18 else None, **options)
    elif g.opset < 13:
        g.node(op, x, split=[g.randint(0, 2) for _ in range(count)], **options)
    else:
        g.node(op, x, g.vector([g.number(-1, 2) for _ in range(count - (g.random() < 0.1))]), **options)


@draws("Concat")
def concat(g, op):
    shape, dtype = g.shape(), g.choice(["float32", "int64"])
    g.node(op, *(g.data(g.near(shape, 0.3), dtype) for _ in range(g.randint(1, 3))), axis=g.axis(len(shape)))


@draws("Pad")
def pad(g, op):
    shape, dtype = g.shape(), g.choice(["float32", "int64"])
    axes = g.maybe(g.axes(len(shape))) if g.opset >= 18 else None
    pads = g.vector([g.choice([0, g.number(-2, 3)]) for _ in 2 * (shape if axes is None else axes)])
    mode = g.choice(["constant", "constant", "reflect", "edge", "wrap" if g.opset >= 19 else "edge"])
    fill = g.maybe(g.constant(g.choice([7, [7]]), dtype))
    g.node(op, g.data(shape, dtype), pads, fill, None if axes is None else g.constant(axes), mode=mode)


@draws("Gather")
def gather(g, op):
    g.node(op, g.data(shape := g.shape()), g.indices(g.shape(0, 2)), axis=g.axis(len(shape)))


@draws("GatherElements")
def gather_elements(g, op):
    g.node(op, g.data(shape := g.shape()), g.indices(g.near(shape, 0.4)), axis=g.axis(len(shape)))


@draws("ScatterElements")
def scatter_elements(g, op):
    shape, dtype = g.shape(), g.choice(["float32", "int64"])
    places, reduction = g.near(shape, 0.4), g.maybe("add") if g.opset >= 16 else None
    operands = g.data(shape, dtype), g.indices(places), g.data(g.near(places, 0.1), dtype)
    g.node(op, *operands, axis=g.axis(len(shape)), reduction=reduction)


@draws("GatherND", 12)
def gather_nd(g, op):
    shape = g.shape()
    batch = g.choice([0, 0, g.randint(0, len(shape))])
    depth = g.choice([g.randint(0, len(shape) - batch), 1, 1, g.size()])
    g.node(op, g.data(shape), g.indices([*g.near(shape[:batch]), *g.shape(0, 1), depth]), batch_dims=batch)


@draws("ScatterND")
def scatter_nd(g, op):
    shape, rows, dtype = g.shape(), g.shape(0, 2), g.choice(["float32", "int64"])
    depth = g.choice([g.randint(0, len(shape)), 1])
    g.node(
        op, g.data(shape, dtype), g.indices([*rows, depth]), g.data(g.near(rows + shape[depth:], 0.1), dtype)
    )


@draws("OneHot")
def one_hot(g, op):
    depth = g.choice([g.scalar(g.number(0)), g.vector([g.number(0)])])
    values = g.data(g.near([2], 0.1), g.choice(["float32", "int64"]))
    g.node(op, g.indices(shape := g.shape()), depth, values, axis=g.axis(len(shape) + 1))


@draws("ReduceSum ReduceProd ReduceMax ReduceMin ReduceMean ReduceL1 ReduceL2 ReduceSumSquare", 12)
@draws("ReduceLogSum ReduceLogSumExp")
def reduction(g, op):
    shape, since = g.shape(), 13 if op == "ReduceSum" else 18
    is_idle = g.maybe(1, 0.3) if g.opset >= since else None
    dtypes = ["float32", "int64" if "Log" not in op else "float32"]
    dtypes += ["bool"] * (g.opset >= 20 and op in ("ReduceMax", "ReduceMin"))
    x, axes = g.data(shape, g.choice(dtypes)), g.maybe(g.axes(len(shape)), 0.7)
    g.with_axes(op, x, axes, since, keepdims=g.randint(0, 1), noop_with_empty_axes=is_idle)


@draws("ArgMax ArgMin")
def position(g, op):
    x = g.data(shape := g.shape(), g.choice(["float32", "int32"]))
    g.node(op, x, axis=g.axis(len(shape)), keepdims=g.randint(0, 1))


@draws("TopK")
def top_k(g, op):
    k = g.vector([g.number(-1, 3)]) if g.random() < 0.95 else g.scalar(1)
    g.node(op, g.data(shape := g.shape()), k, axis=g.axis(len(shape)), largest=g.randint(0, 1), outputs=2)


@draws("CumSum")
@draws("CumProd", 26)
def running(g, op):
    axis = g.axis(len(shape := g.shape()))
    axis = g.choice([g.scalar(axis), g.scalar(axis), g.vector([axis])])
    g.node(op, g.data(shape), axis, exclusive=g.randint(0, 1), reverse=g.randint(0, 1))


@draws("NonZero")
def nonzero(g, op):
    g.node(op, g.data(g.shape(0, 2), g.choice(["float32", "int64", "bool"])))


@draws("Compress")
def compress(g, op):
    mask = g.choice(
        [g.data(g.shape(1, 1), "bool"), g.input(g.shape(1, 1), "bool"), g.data(g.shape(0, 2), "bool")]
    )
    g.node(op, g.data(shape := g.shape()), mask, axis=g.maybe(g.axis(len(shape))))


@draws("Unique")
def unique(g, op):
    shape = g.shape(0, 2)
    x = g.choice([g.input, g.indices])(shape)
    g.node(op, x, axis=g.maybe(g.axis(len(shape))), sorted=g.randint(0, 1), outputs=g.randint(1, 4))


@draws("NonMaxSuppression")
def suppression(g, op):
    batch, count = g.choice([1, "a"]), g.size()
    boxes, scores = g.input(g.near([batch, count, 4], 0.05)), g.input(g.near([batch, g.size(), count], 0.1))
    limit = g.choice([g.vector([g.number(-1)]), g.scalar(g.number(0))])
    overlap, least = (g.constant([g.choice([0, 0.5, 1, 1, 1.5])], "float32") for _ in range(2))
    g.node(op, boxes, scores, g.maybe(limit, 0.9), g.maybe(overlap, 0.7), g.maybe(least))


@draws("SplitToSequence")
def split_to_sequence(g, op):
    sizes = g.choice([None, g.scalar(g.number(0)), g.vector([g.number(0, 2) for _ in g.shape(0, 2)])])
    pieces = g.node(op, g.data(shape := g.shape(1)), sizes, axis=g.axis(len(shape)), keepdims=g.randint(0, 1))
    g.node("SequenceLength", pieces)
    g.node("SequenceAt", pieces, g.scalar(g.number(-2, 1)))


@draws("SequenceInsert SequenceErase ConcatFromSequence")
def sequence(g, op):
    shape, dtype = g.shape(0, 2), g.choice(["float32", "int64"])
    xs = g.node("SequenceConstruct", *(g.data(g.near(shape), dtype) for _ in range(g.randint(1, 3))))
    if shape and g.random() < 0.4:
        xs = g.node("SplitToSequence", g.data(shape, dtype), g.scalar(2))
    if op == "ConcatFromSequence":
        is_new = g.randint(0, 1)
        g.node(op, xs, axis=g.axis(len(shape) + is_new), new_axis=is_new)
        return
    added = [g.data(g.near(shape), dtype)] * (op == "SequenceInsert")
    xs = g.node(op, xs, *added, g.maybe(g.scalar(g.number(-3, 3)), 0.7))
    g.node("SequenceLength", xs)
    g.node("SequenceAt", xs, g.scalar(g.number(-2, 1)))
