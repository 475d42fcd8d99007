"""A graph under construction, and the random parts that go into one."""

import random

import numpy as np
import onnx
from onnx import helper, numpy_helper

# The newest opset that onnxruntime loads.
NEWEST = 28
INT64_MAX = 2**63 - 1


def code_of(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph(random.Random):
    def __init__(self, seed, oldest=11):
        super().__init__(seed)
        self.opset = self.choice([oldest, NEWEST, self.randint(oldest, NEWEST)])
        self.inputs, self.nodes, self.count = [], [], 0
        shape = self.node("Shape", self.input(["a", "b"]))
        self.dims = {name: self.node("Gather", shape, self.constant(i)) for i, name in enumerate("ab")}

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def maybe(self, value, chance=0.5):
        return value if self.random() < chance else None

    def node(self, op, *inputs, outputs=None, **attributes):
        """An input or attribute that is None is left out."""
        names, inputs = [self.name() for _ in range(outputs or 1)], [name or "" for name in inputs]
        while inputs and not inputs[-1]:
            inputs.pop()
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names if outputs else names[0]

    def input(self, shape, dtype="float32"):
        self.inputs.append(helper.make_tensor_value_info(self.name(), code_of(dtype), shape))
        return self.inputs[-1].name

    def constant(self, value, dtype="int64"):
        return self.node("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def cast(self, x, dtype):
        return self.node("Cast", x, to=code_of(dtype))

    def with_axes(self, op, x, axes, since=13, **attributes):
        if self.opset >= since:
            return self.node(op, x, None if axes is None else self.constant(axes), **attributes)
        return self.node(op, x, axes=axes or None, **attributes)

    def scalar(self, number):
        """From an int, a dim, or a dim with an offset such as `("a", -2)`."""
        if isinstance(number, tuple):
            return self.node("Add", self.dims[number[0]], self.constant(number[1]))
        return self.dims[number] if isinstance(number, str) else self.constant(number)

    def vector(self, numbers):
        if all(isinstance(number, int) for number in numbers):
            return self.constant(numbers)
        return self.node(
            "Concat", *(self.with_axes("Unsqueeze", self.scalar(n), [0]) for n in numbers), axis=0
        )

    def number(self, low=-3, high=4):
        if self.random() < 0.7:
            return self.randint(low, high)
        return self.choice("ab"), self.randint(min(low, 0), 1)

    def size(self):
        return self.choices(["a", "b", 0, 1, 2, 3], [8, 8, 1, 3, 4, 3])[0]

    def shape(self, least=0, most=3):
        return [self.size() for _ in range(self.randint(least, most))]

    def near(self, shape, chance=0.2):
        return [self.size() if self.random() < chance else size for size in shape]

    def axis(self, rank):
        return (
            self.randint(-rank, rank - 1) if rank and self.random() < 0.96 else self.choice([rank, -rank - 1])
        )

    def axes(self, rank):
        chosen = self.sample(range(rank), self.randint(min(rank, 1), rank) if self.random() < 0.9 else 0)
        return [i - rank * self.randint(0, 1) for i in chosen] + [self.axis(rank)] * (self.random() < 0.08)

    def counting(self, shape, start=0):
        """Integers that the sizes decide, each one more than the last."""
        sizes = self.vector(shape)
        if all(isinstance(size, int) for size in shape):
            return self.constant(start + np.arange(np.prod(shape, dtype=int)).reshape(shape))
        zeros = self.node("ConstantOfShape", sizes)
        stop = self.node("Add", self.node("Size", zeros), self.constant(start))
        flat = self.node("Range", self.constant(start), stop, self.constant(1))
        return self.node("Reshape", flat, sizes, allowzero=1 if self.opset >= 14 else None)

    def data(self, shape, dtype=None):
        """The caller's floats, or integers whose values are followed."""
        dtype = dtype or self.choice(["float32", "int64"])
        if dtype == "float32":
            return self.input(shape)
        x = self.counting(shape, self.randint(-3, 1))
        if dtype == "bool":
            return self.node("Less", x, self.scalar(self.number()))
        return x if dtype == "int64" else self.cast(x, dtype)

    def indices(self, shape):
        x = self.counting(shape, self.randint(-2, 0))
        return self.choice([x, self.node("Mod", x, self.constant(2)), self.node("Mul", x, self.constant(0))])

    def model(self):
        graph = helper.make_graph(
            self.nodes, "g", self.inputs, [onnx.ValueInfoProto(name=self.nodes[-1].output[0])]
        )
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", self.opset)])
