"""Declaring a graph's inputs, and the dims in their shapes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import onnx_ir as ir

from shapesmt.errors import Origin, SpecError
from shapesmt.frontends.onnx import dimensions
from shapesmt.frontends.onnx.element_types import name_of
from shapesmt.frontends.onnx.recorder import Recorder
from shapesmt.frontends.onnx.values import UNKNOWN, Maybe, Plain, Run, Tensor, TensorSequence, Value
from shapesmt.frontends.text import excerpt
from shapesmt.spec.constraints import DimDeclaration, Extent
from shapesmt.spec.tensor import MAX_RANK
from shapesmt.terms import Int


def fed_inputs(graph: ir.Graph) -> list[ir.Value]:
    """An input with an initializer is taken to keep that value."""
    return [value for value in graph.inputs if value.name not in graph.initializers]


def axes_of(value: ir.Value) -> Iterator[int | str | None]:
    for axis in value.shape or ():
        if isinstance(axis, int):
            yield axis if axis >= 0 else None
        else:
            yield None if dimensions.is_nameless(axis.value) else axis.value


class Inputs:
    def __init__(self, graph: ir.Graph, builder: Recorder, overrides: Mapping[str, DimDeclaration]) -> None:
        self._builder, self._overrides = builder, overrides
        names = Counter(value.name for value in graph.inputs)
        if twice := next((name for name, count in names.items() if count > 1), None):
            raise SpecError(f"the model has two inputs named `{excerpt(twice)}`")
        texts = [axis for value in fed_inputs(graph) for axis in axes_of(value) if isinstance(axis, str)]
        self._plain = {text for text in texts if text.isidentifier()}
        self._taken = {name for text in texts for name in dimensions.names_in(text)}
        # By the file's own spelling.
        self.sizes: dict[str, Int] = {}

    def declare(self, value: ir.Value) -> Value:
        builder, name = self._builder, excerpt(value.name or "")
        builder.text = f"input {name}[{excerpt(', '.join(str(a or '?') for a in axes_of(value)))}]"
        builder.origin = Origin(builder.constraints.file, source=builder.text)
        if value.type is None:
            raise SpecError(f"the input `{name}` has no tensor type", builder.origin)
        if value.shape is None:
            builder.gap(True, f"the input `{name}` has no declared rank, so what uses it is not checked")
            return UNKNOWN
        if len(value.shape) > MAX_RANK:
            raise SpecError(f"the input `{name}` has more than {MAX_RANK} axes", builder.origin)
        declared = self._typed(value, value.type, name)
        return UNKNOWN if declared is None else declared

    def _typed(self, value: ir.Value, kind: Any, name: str) -> Plain | None:
        if isinstance(kind, ir.TensorType):
            shape = [self._size(axis, f"{name}_{i}") for i, axis in enumerate(axes_of(value))]
            return Tensor(shape, name_of(kind.dtype), source="input")
        inner = self._typed(value, kind.elem_type, name) if hasattr(kind, "elem_type") else None
        if isinstance(kind, ir.SequenceType) and isinstance(inner, Tensor):
            if None in axes_of(value):
                self._builder.gap(
                    True, f"the tensors in `{name}` are taken to have one shape, but may differ"
                )
            return TensorSequence(inner.dtype, (Run(self._size(None, f"{name}_length"), inner),))
        if isinstance(kind, ir.OptionalType) and isinstance(inner, Tensor | TensorSequence):
            self._builder.op = "optional"
            return Maybe(self._builder.outcome(0, 1, value) >= 1, inner, inner.type_name)
        self._builder.gap(True, f"the type of the input `{name}` is not followed")
        return None

    def _size(self, axis: int | str | None, fallback: str) -> Int:
        if isinstance(axis, int):
            return axis
        if axis is None:
            return self._dim(fallback, is_own=False)
        if axis not in self.sizes and dimensions.is_expression(axis, self._plain):
            for name in dimensions.names_in(axis):
                self._size(name, name)
            size = dimensions.expression(axis, self.sizes)
            assert size is not None
            if not self._builder.axioms.proves(size >= 0):
                self._builder.assume(size >= 0)
            if stated := self._overrides.get(axis):
                with self._builder.at(stated.origin, stated.text):
                    self._builder.assume(stated.extent.holds(size))
            self.sizes[axis] = size
        elif axis not in self.sizes:
            self.sizes[axis] = self._dim(axis, is_own=True)
        return self.sizes[axis]

    def _dim(self, text: str, *, is_own: bool) -> Int:
        builder, name = self._builder, dimensions.identifier_for(text)
        while name in builder.constraints.dims or (name in self._taken and not (is_own and name == text)):
            name += "_"
        stated = self._overrides.get(name) or (is_own and self._overrides.get(text))
        own = DimDeclaration(name, Extent(), builder.origin, f"dim {name} in 1..")
        return builder.declare(replace(stated, name=name) if stated else own)
