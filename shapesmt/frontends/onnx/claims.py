"""The shapes and dtypes that a file stores, as claims to verify."""

from typing import Any

import onnx_ir as ir

from shapesmt.frontends.onnx import dimensions
from shapesmt.frontends.onnx.element_types import CODES
from shapesmt.frontends.onnx.inputs import axes_of
from shapesmt.frontends.onnx.places import Places, label_of, text_of
from shapesmt.frontends.onnx.recorder import Recorder
from shapesmt.frontends.onnx.values import Maybe, Plain, Tensor, TensorSequence
from shapesmt.frontends.text import excerpt
from shapesmt.spec.constraints import Cases, Requirement
from shapesmt.spec.tracing import message
from shapesmt.terms import Bool, Int, all_of, both, same

_KINDS: dict[type, tuple[type, str]] = {
    ir.TensorType: (Tensor, "a tensor"),
    ir.SequenceType: (TensorSequence, "a sequence"),
}


class Claims:
    """They come after the nodes' own requirements, so a wrong one hides no failure."""

    def __init__(self, builder: Recorder, places: Places, sizes: dict[str, Int], main: ir.Graph) -> None:
        self._builder, self._places, self._main = builder, places, main
        self._inputs_sizes = sizes
        # A name that no input has stands for the first size that it is given to.
        self._sizes: dict[str, Int] = {}
        self.values: dict[Requirement, str] = {}

    def record(self) -> None:
        seen: set[object] = set()
        self._sizes |= self._inputs_sizes
        for path, graph, values in self._builder.visits:
            for value, x in values.items():  # the main graph's also has those of its subgraphs
                if (
                    value is None
                    or (value.type is None and value.shape is None)
                    or value.graph is not graph
                    or value.producer() is None
                ):
                    continue
                stored = None if value.shape is None else tuple(axes_of(value))
                for condition, arm in x.arms if type(x) is Cases else ((True, x),):
                    if (key := (path, condition, arm.key, stored, type(value.type), value.dtype)) not in seen:
                        seen.add(key)
                        self._verify(value, stored, arm, both(path, condition), is_main=graph is self._main)

    def _verify(self, value: ir.Value, stored: Any, x: Plain, when: Bool, *, is_main: bool) -> None:
        kind = _KINDS.get(type(value.type))
        # An optional may be given as its content.
        if kind and not isinstance(x, Maybe) and not isinstance(x, kind[0]):
            self._claim(value, when, False, "the type of {}, but it is {}", kind[1], x.type_name)
        elif isinstance(x, Tensor):
            self._verify_tensor(value, stored, x, when, is_main=is_main)
        elif isinstance(x, TensorSequence):
            for run in x.runs:
                is_there = both(when, self._builder.axioms.simplify(run.count >= 1))
                self._verify_tensor(value, stored, run.element, is_there, is_main=False)

    def _verify_tensor(self, value: ir.Value, stored: Any, x: Tensor, when: Bool, *, is_main: bool) -> None:
        if value.dtype not in (None, ir.DataType.UNDEFINED, CODES[x.dtype]):
            self._claim(value, when, False, "the dtype {}, but it has {}", _dtype_text(value), x.dtype)
        if stored is None:
            return
        holds: Bool = len(stored) == x.ndim
        if holds:
            binds = is_main and when is True
            sizes = [self._size(axis, size, binds=binds) for axis, size in zip(stored, x.shape, strict=True)]
            pairs = zip(sizes, x.shape, strict=True)
            holds = all_of(a == b for a, b in pairs if a is not None and not same(a, b))
        if holds is not True and not self._builder.axioms.proves(holds):
            text = excerpt(f"[{', '.join('?' if axis is None else str(axis) for axis in stored)}]")
            self._claim(value, when, holds, "the shape {}, but it has {}", text, x.shape)

    def _size(self, axis: int | str | None, actual: Int, *, binds: bool) -> Int | None:
        if not isinstance(axis, str):
            return axis
        if self._is_pasted(axis, actual):
            return actual
        if not binds:
            return (
                dimensions.expression(axis, self._inputs_sizes)
                if axis not in self._inputs_sizes
                else self._sizes[axis]
            )
        if axis not in self._sizes:
            known = None
            if not axis.isidentifier():
                named = {name: self._sizes.get(name) for name in dimensions.names_in(axis)}
                known = dimensions.expression(axis, {k: v for k, v in named.items() if v is not None})
            self._sizes[axis] = actual if known is None else known
        return self._sizes[axis]

    def _is_pasted(self, axis: str, actual: Int) -> bool:
        """torch's exporter pastes an input's `past + seq` into other expressions without parentheses."""
        for text in () if axis in self._inputs_sizes or axis.isidentifier() else self._inputs_sizes:
            if text in axis and not text.isidentifier():
                size = dimensions.expression(axis.replace(text, f"({text})"), self._inputs_sizes)
                if size is not None and self._builder.axioms.proves(size == actual):
                    return True
        return False

    def _claim(self, value: ir.Value, when: Bool, holds: Bool, template: str, *args: object) -> None:
        builder, node = self._builder, value.producer()
        assert node is not None
        requirements, count = builder.constraints.requirements, len(builder.constraints.requirements)
        builder.node = excerpt(label_of(node))
        with builder.at(self._places.origin(node), text_of(node)):
            said = message("the file says that `{}` has " + template, excerpt(value.name or ""), *args)
            builder.explore(lambda: builder.require(holds, said), when)
        self.values |= dict.fromkeys(requirements[count:], value.name or "")


def _dtype_text(value: ir.Value) -> str:
    return next((name for name, code in CODES.items() if code == value.dtype), "unknown")
