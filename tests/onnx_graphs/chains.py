"""Graphs in which one op's values become another's sizes or indices."""

from onnx import helper

from onnx_graphs.drawing import INT64_MAX, Graph


def _through_floats(g, x, y):
    dtype = g.choice(["float32", "float32", "float64"])
    x, positive = g.cast(x, dtype), g.node("Max", y, g.constant(1))
    if g.random() < 0.2:
        x = g.node(g.choice(["Floor", "Round"]), g.node("Sqrt", g.node("Abs", x)))
    for _ in range(g.randint(1, 2)):
        other = g.choice(
            [g.constant(g.choice([0.7, 1 / 3, 0.5, 2, 3, -1.5, 0.1]), dtype), g.cast(positive, dtype)]
        )
        x = g.node(g.choice(["Mul", "Mul", "Div", "Add", "Sub", "Max"]), x, other)
        x = g.node(g.choice(["Floor", "Ceil", "Round", "Identity", "Neg"]), x)
    return g.cast(g.node("Clip", x, g.constant(-99, dtype), g.constant(99, dtype)), "int64")


def _arithmetic(g, x, y):
    op = g.choice(["Add", "Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Neg", "Abs", "Where"])
    if op == "Where":
        return g.node(op, g.node(g.choice(["Less", "Equal"]), x, g.scalar(g.number())), y, x)
    if op in ("Div", "Mod"):
        y = g.choice([g.constant(g.choice([2, 3, -2])), g.scalar(("a", 1))])
    return g.node(op, x) if op in ("Neg", "Abs") else g.node(op, x, y)


def sizes(seed):
    """Arithmetic on sizes, whose results cut, pad and count a vector."""
    g = Graph(f"sizes {seed}", 14)
    numbers, x = [*g.dims.values(), g.constant(1), g.constant(g.randint(-2, 4))], g.input(["a"])
    for _ in range(g.randint(3, 8)):
        numbers.append(g.choice([_arithmetic, _arithmetic, _through_floats])(g, *g.choices(numbers, k=2)))
        first, last = (g.with_axes("Unsqueeze", n, [0]) for n in (g.choice(numbers), numbers[-1]))
        match g.randint(0, 9):
            case 0 | 1:
                x = g.node("Slice", x, first, last, None, g.constant([g.choice([1, 2, -1])]))
            case 2:
                x = g.node("Pad", x, g.node("Concat", first, last, axis=0))
            case 3:
                g.node("Gather", x, numbers[-1])
            case 4:
                x = g.node("Add", x, g.node("ConstantOfShape", last))
            case 5:
                numbers.append(g.node("Size", x))
    return g.model()


def _mask(g, x):
    return g.node(g.choice(["Less", "Greater", "Equal"]), x, g.scalar(g.number(0, 2)))


def _layer(g, x, other):
    """From vectors of integers to another."""
    axis, length = g.constant(0), g.node("Shape", x)
    match g.randint(0, 15):
        case 0 | 1:
            return _arithmetic(g, x, g.choice([g.scalar(g.number()), x, other]))
        case 2:
            x = g.choice([x, g.cast(_mask(g, x), "int64")])
            return g.node("CumSum", x, axis, exclusive=g.randint(0, 1), reverse=g.maybe(1, 0.2))
        case 3:
            mask = g.choice([_mask(g, x), g.cast(_mask(g, x), "float32"), x])
            return g.with_axes("Squeeze", g.node("NonZero", mask), [0])
        case 4:
            return g.choice(g.node("TopK", x, g.choice([length, g.constant([1])]), outputs=2))
        case 5:
            return g.node("ArgMax", g.cast(x, "float32"))
        case 6:
            return g.node(g.choice(["Gather", "GatherElements"]), other, x)
        case 7:
            return g.node("GatherND", other, g.with_axes("Unsqueeze", x, [1]))
        case 8:
            return g.node("ScatterND", other, g.with_axes("Unsqueeze", x, [1]), x)
        case 9:
            return g.node("Concat", x, other, axis=0)
        case 10:
            step = g.choice([1, 2, -1])
            return g.node(
                "Slice", x, g.vector([g.number()]), g.constant([INT64_MAX]), None, g.constant([step])
            )
        case 11:
            return g.node("Compress", x, _mask(g, g.choice([x, other])), axis=0)
        case 12:
            op = g.choice(["ReduceSum", "ReduceMax", "ReduceMin"])
            return g.node(op, g.choice([x, g.cast(_mask(g, x), "int64")]))
        case 13:
            return g.choice(g.node("Unique", x, outputs=4))
        case 14:
            square = g.node("Sub", g.with_axes("Unsqueeze", x, [1]), other)
            return g.node("Reshape", g.node("Trilu", square, upper=g.randint(0, 1)), g.constant([-1]))
    return g.node("Pad", x, g.vector([g.number(-1, 2), g.number(-1, 2)]), g.maybe(g.constant(2)))


def indices(seed):
    """The same layers on two tensors of one type, whose results then meet."""
    g = Graph(f"indices {seed}", 14)
    length, other = g.choice("ab"), g.counting([g.choice("ab")])

    def start():
        if g.random() < 0.4:
            return g.counting([length], g.randint(-1, 1))
        return g.cast(g.node("Greater", g.input([length]), g.constant(g.randint(-1, 1), "float32")), "int64")

    ends, state = [start(), start()], g.getstate()
    for i in range(2):
        g.setstate(state)
        for _ in range(g.randint(1, 3)):
            ends[i] = _layer(g, ends[i], other)
    g.node(g.choice(["Add", "Gather"]), *ends)
    return g.model()


def _subgraph(g, inputs, draw):
    """`inputs` has (dtype, rank) for each one."""
    outer, g.nodes, names = g.nodes, [], [g.name() for _ in inputs]
    outputs = [helper.make_empty_tensor_value_info(g.node("Identity", x)) for x in draw(*names)]
    typed = [
        helper.make_tensor_value_info(name, code, [None] * rank)
        for name, (code, rank) in zip(names, inputs, strict=True)
    ]
    graph, g.nodes = helper.make_graph(g.nodes, g.name(), typed, outputs), outer
    return graph


def _condition(g, x, count):
    if g.random() < 0.2:
        return g.node("Greater", g.node("ReduceSum", x, keepdims=0), g.constant(0, "float32"))
    return g.node(
        g.choice(["Less", "Greater", "Equal"]), g.choice([count, g.node("Size", x)]), g.scalar(g.number(0))
    )


def _loop(g, x, count, depth):
    is_while, limit = g.random() < 0.5, g.choice([g.scalar(g.number(0)), g.dims["a"], g.constant(20)])
    if is_while:
        limit = g.choice([limit, g.constant(INT64_MAX), None])
    bound, start = g.scalar(g.number(0)), g.scalar(g.number(0, 1))

    def body(turn, goes_on, y, counter, total):
        y, total = _statement(g, y, g.choice([turn, total]), depth - 1)
        counter = g.node("Add", counter, g.constant(g.randint(1, 2)))
        if is_while:
            goes_on = g.node(g.choice(["Less", "LessOrEqual"]), counter, bound)
        if g.random() < 0.25:
            goes_on = g.node("And", goes_on, _condition(g, y, total))
        return goes_on, y, counter, total, *[g.choice([y, counter])] * is_scanned

    is_scanned = g.random() < 0.2
    graph = _subgraph(g, [(7, 0), (9, 0), (1, 1), (7, 0), (7, 0)], body)
    first = g.choice([g.constant(True, "bool"), g.node("Less", start, bound)])
    x, *counts = g.node("Loop", limit, first, x, start, count, body=graph, outputs=3 + is_scanned)
    return x, g.choice(counts[:2])


def _statement(g, x, count, depth):
    """From a vector of floats and an integer to the same."""
    kind = g.randint(0, 7) if depth <= 0 else g.randint(0, 15)
    if kind >= 12:
        return _loop(g, x, count, depth)
    if kind >= 8:
        arms = [_subgraph(g, [], lambda: _statement(g, x, count, depth - 1)) for _ in range(2)]
        return g.node("If", _condition(g, x, count), then_branch=arms[0], else_branch=arms[1], outputs=2)
    match kind:
        case 0 | 1:
            x = g.node("Concat", x, g.input([g.choice([1, 2, "b"])]), axis=0)
        case 2:
            x = g.node("Slice", x, g.constant([1]), g.constant([INT64_MAX]))
        case 3:
            x = g.node("Add", x, g.choice([g.input(["b"]), g.node("Gather", x, count)]))
        case 4:
            x = g.node("Pad", x, g.constant([0, -1]))
        case 5:
            x = g.node("Slice", x, g.constant([0]), g.with_axes("Unsqueeze", count, [0]))
        case 6:
            count = g.node("Add", count, g.scalar(g.number(-1, 2)))
    return x, count


def control(seed):
    """Ifs and Loops, nested and in a row."""
    g = Graph(f"control {seed}", 16)
    state = g.input(["a"]), g.scalar(g.choice([0, 1, "b"]))
    for _ in range(g.randint(1, 2)):
        state = g.choice([_loop, _statement])(g, *state, 2)
    g.node("Size", state[0])
    return g.model()
