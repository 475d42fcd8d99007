"""From a valid node to a model with dims, and the sizes at which to try it."""

import random
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import onnx

# For each op: its opsets, and a function from a Draw to a valid Node.
MAKERS = {}


class Fed(NamedTuple):
    shape: tuple
    dtype: str = "float32"


class Sizes(NamedTuple):
    """Integers that the graph reads from the shape of an input, so that they can be dims too."""

    shape: tuple
    is_scalar: bool = False
    dtype: str = "int64"


@dataclass
class Node:
    # Each is a Fed, a Sizes, an array, or None.
    inputs: list
    attributes: dict = field(default_factory=dict)
    outputs: int = 1


def floats(*shape):
    return Fed(shape)


def constant(value, dtype="int64"):
    return np.array(value, dtype)


class Draw(random.Random):
    op, opset = "", 0

    def size(self, low=1, high=4):
        return self.randint(low, high)

    def sizes(self, count, low=1, high=4):
        return [self.randint(low, high) for _ in range(count)]

    def flip(self, chance=0.5):
        return self.random() < chance

    def maybe(self, value, since=0):
        return value if self.flip() and self.opset >= since else None

    def of(self, *options):
        return self.choice(options)

    def stretchable(self, shape, least=0):
        """A shape that broadcasts to this one."""
        kept = shape[len(shape) - self.randint(least, len(shape)) :]
        return [1 if self.flip(0.2) else size for size in kept]


def maker(names, *opsets):
    def register(function):
        MAKERS.update(dict.fromkeys(names.split(), (opsets, function)))
        return function

    return register


class Trial(NamedTuple):
    model: onnx.ModelProto
    points: list


def trial(op, seed, is_damaged=False):
    draw = Draw(f"{op} {seed}")
    opsets, make = MAKERS[op]
    draw.op, draw.opset = op.rpartition(".")[2], draw.choice(opsets)
    node = make(draw)
    if is_damaged:
        _damage(draw, node)
    shapes = {i: list(x.shape) for i, x in enumerate(node.inputs) if isinstance(x, Fed | Sizes)}
    if shapes and draw.flip(0.1):
        _change_a_rank(draw, shapes[draw.choice(list(shapes))])
    usual = _name_some_sizes(draw, list(shapes.values()))
    nearby = {name: sorted({0, 1, 2, max(n - 1, 0), n + 1, 2 * n} - {n}) for name, n in usual.items()}
    points = [usual, *({**usual, name: n} for name in usual for n in nearby[name])]
    points += [
        {name: draw.choice([n, *nearby[name]]) for name, n in usual.items()} for _ in usual for _ in "abc"
    ]
    if draw.flip(0.15):
        # With fixed sizes, onnxruntime also makes checks as it loads the model.
        point, points = draw.choice(points), [{}]
        shapes = {i: [point.get(size, size) for size in shape] for i, shape in shapes.items()}
    return Trial(_model(op, draw.opset, node, shapes), points)


def _change_a_rank(draw, shape):
    if shape and draw.flip():
        del shape[draw.randrange(len(shape))]
    else:
        shape.insert(draw.randint(0, len(shape)), draw.size(1, 2))


def _name_some_sizes(draw, shapes):
    """A dim stands for one axis, or for all that have its size. Returns the size of each."""
    usual = {}
    for name in "abc":
        free = [(shape, i) for shape in shapes for i, size in enumerate(shape) if isinstance(size, int)]
        if free:
            shape, i = chosen = draw.choice(free)
            usual[name] = shape[i]
            for shape, i in free if draw.flip() else [chosen]:
                if shape[i] == usual[name]:
                    shape[i] = name
    return usual


def _model(op, opset, node, shapes):
    domain, _, op_type = op.rpartition(".")
    make, graph, names = onnx.helper, onnx.GraphProto(name="g"), []
    for i, x in enumerate(node.inputs):
        names.append(name := "" if x is None else f"x{i}")
        code = x is not None and make.np_dtype_to_tensor_dtype(np.dtype(x.dtype))
        if isinstance(x, Fed):
            graph.input.append(make.make_tensor_value_info(name, code, shapes[i]))
        elif isinstance(x, Sizes):
            graph.input.append(make.make_tensor_value_info(f"s{i}", onnx.TensorProto.BOOL, shapes[i]))
            graph.node.append(make.make_node("Size" if x.is_scalar else "Shape", [f"s{i}"], [f"n{i}"]))
            graph.node.append(make.make_node("Cast", [f"n{i}"], [name], to=code))
        elif x is not None:
            graph.initializer.append(onnx.numpy_helper.from_array(x, name))
    while names and not names[-1]:
        names.pop()
    outputs = [f"y{i}" for i in range(node.outputs)]
    graph.node.append(make.make_node(op_type, names, outputs, domain=domain, **node.attributes))
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    imports = [make.make_opsetid("", opset), *[make.make_opsetid(domain, 1)] * bool(domain)]
    return make.make_model(graph, opset_imports=imports, ir_version=10)


def _damage(draw, node):
    """Makes an attribute or an input invalid, as a faulty exporter might."""
    names = [name for name, value in node.attributes.items() if value is not None]
    if names and draw.flip():
        old = node.attributes[name := draw.choice(names)]
        if isinstance(old, list):
            node.attributes[name] = draw.of(
                old * 2, old[1:] or old, [0] * len(old), [-1] * len(old), [9] * len(old)
            )
        elif isinstance(old, int | str):
            node.attributes[name] = draw.of(0, -1, -9, 9) if isinstance(old, int) else draw.of("", "?")
        return
    old = node.inputs[i := draw.randrange(len(node.inputs))]
    if isinstance(old, Fed | Sizes):
        node.inputs[i] = draw.of(
            old._replace(shape=()), old._replace(shape=[0] * len(old.shape)), None if i else old
        )
    elif old is not None:
        node.inputs[i] = draw.of(old * 0, -old, old.ravel()[:0], old[None])
