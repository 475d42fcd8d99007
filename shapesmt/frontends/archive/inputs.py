"""The caller's inputs: their dims, and the checks that the loaded program makes before its graph runs."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from shapesmt.errors import LimitError, SpecError
from shapesmt.frontends.archive.nesting import nested
from shapesmt.frontends.archive.paths import SOURCE, Path, input_paths, path_in
from shapesmt.frontends.archive.recorder import Recorder
from shapesmt.frontends.archive.schema import Program, Ref, TensorMeta, UserInput
from shapesmt.frontends.dsl.functions import Function, integer
from shapesmt.frontends.logs import guards
from shapesmt.frontends.text import excerpt
from shapesmt.rules.exact import exactly
from shapesmt.rules.layouts import layout_of
from shapesmt.rules.strides import dense_strides
from shapesmt.spec.constraints import Cases, DimDeclaration, Extent, is_reserved
from shapesmt.spec.supply import Arguments
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import may_fail_if, size, unknown
from shapesmt.terms import (
    Bool,
    Evaluator,
    Int,
    Term,
    negate,
    product,
    same,
    term_of,
    total,
    variable,
    variables_of,
)
from shapesmt.terms.polynomial import split_linear

# torch never checks a minimum up to this one, and stores it for a dim that was given none.
UNCHECKED_MINIMUM = 2
MAX_INPUTS = 2048
_MAX_EXPRESSION = 200_000
_SYMBOL = re.compile(r"Symbol\('(\w+)'[^()]*\)")
_SREPR: dict[str, Any] = {
    "Add": Function(lambda need, *terms: total(map(integer, terms))),
    "Mul": Function(lambda need, *terms: product(map(integer, terms))),
    "Integer": Function(lambda need, value: integer(value)),
}


def _check_count(count: int, what: str) -> None:
    if count > MAX_INPUTS:
        raise LimitError(f"a program with more than {MAX_INPUTS} {what} is past the limit")


def _short(text: str) -> str:
    if len(text) > _MAX_EXPRESSION:
        raise LimitError(f"it is longer than the limit of {_MAX_EXPRESSION:,} characters")
    return text


class Inputs:
    def __init__(self, program: Program, recorder: Recorder, prefix: str) -> None:
        self._program, self._recorder, self._prefix = program, recorder, prefix
        self._origin = recorder.origin
        _check_count(len(program.user_inputs), "inputs")
        self._paths = input_paths(program)
        self._taken = {*recorder.constraints.dims, *recorder.constraints.tensors}
        self._names = [self._fresh("_".join(path)) for path in self._paths]
        # Each dynamic size, as the name of its axis and its expression.
        self._axes = [
            (f"{name}_{axis}" if isinstance(given.value, TensorMeta) else name, text)
            for name, given in zip(self._names, program.user_inputs, strict=True)
            for axis, text in enumerate(
                given.value.sizes if isinstance(given.value, TensorMeta) else [given.value]
            )
            if isinstance(text, str)
        ]
        # torch's symbols: first as themselves, and once they are declared, in terms of the dims.
        self._symbols: dict[str, Int] = {
            name: term_of(variable(name)) for _, text in self._axes for name in _SYMBOL.findall(text)
        }
        # Such as `n` for `4 * (n // 4)`, where n is declared to be a multiple of 4.
        self._plain: dict[Int, Int] = {}
        _check_count(max(len(self._axes), len(self._symbols)), "dynamic axes")
        self._values: dict[Path, Any] = {}

    def _fresh(self, wanted: str) -> str:
        name = re.sub(r"\W+", "_", self._prefix + wanted, flags=re.ASCII)
        name = name if name.isidentifier() else f"_{name}"
        while name in self._taken or is_reserved(name):
            name += "_"
        self._taken.add(name)
        return name

    def _parsed(self, text: int | str) -> Int | None:
        if isinstance(text, int):
            return text
        with suppress(SpecError):
            term = guards.size_of(_SYMBOL.sub(r"\1", _short(text)), self._origin, {**_SREPR, **self._symbols})
            return self._plain.get(term, term)
        return None

    def _ranges(self) -> dict[Int | None, tuple[int, int | None]]:
        """Those of the inputs' sizes. The others are about data, and the graph asserts them itself."""
        stored = self._program.ranges
        own = [text for text in stored if not self._symbols.keys().isdisjoint(re.findall(r"\w+", text))]
        _check_count(len(own) // 2, "dynamic axes")
        return {self._parsed(text): (stored[text][0] or 0, stored[text][1]) for text in own}

    def declare(self, overrides: Mapping[str, DimDeclaration]) -> None:
        """A symbol becomes the first axis that has it for a size, or else the first that is linear in it."""
        ranges, found, plain = self._ranges(), dict[str, Int](), dict[Int, Int]()
        sizes = [(name, term) for name, text in self._axes if isinstance(term := self._parsed(text), Term)]
        for symbol, own in self._symbols.items():
            var, (low, high) = variable(symbol), ranges.get(own, (0, None))
            uses = [(name, term) for name, term in sizes if var in variables_of(term)]
            lines: list[tuple[str, Any, Any]] = [
                (name, *split)
                for name, term in sorted(uses, key=lambda use: not same(use[1], own))
                if (split := split_linear(term, var)) and all(isinstance(part, int) for part in split)
            ]
            name, slope, shift = lines[0] if lines else (self._fresh(symbol), 1, 0)
            is_lenient = all(ranges.get(term, (0, None))[0] <= UNCHECKED_MINIMUM for _, term in uses)
            low = 1 if is_lenient and (low, high) == (UNCHECKED_MINIMUM, None) else max(low, 1)
            dim = self._dim(name, low, high, slope, shift, is_lenient)
            offset = self._recorder.declare(overrides.get(dim.name, dim)) - shift
            found[symbol] = offset // slope
            plain[found[symbol] * slope + shift] = offset + shift
            if abs(slope) > 1:
                text = f"{dim.name} % {abs(slope)} == {shift % abs(slope)}"
                with self._recorder.at(self._origin._replace(source=text), text):
                    self._recorder.assume(offset % slope == 0)
        self._symbols, self._plain = found, plain

    def _dim(
        self, name: str, low: int, high: int | None, slope: int, shift: int, is_lenient: bool
    ) -> DimDeclaration:
        first, last = slope * low + shift, None if high is None else slope * high + shift
        least, most = (first, last) if slope > 0 else (last or 0, first)
        extent = Extent(max(least, 0), None if most is None or most >= 2**63 else most)
        name = (
            self._fresh(name.removeprefix(self._prefix)) if name in self._recorder.constraints.dims else name
        )
        text = f"{name} in {extent}"
        return DimDeclaration(
            name, extent, self._origin._replace(source=text), text, is_lenient and (slope, shift) == (1, 0)
        )

    def _step(self, text: str, run: Callable[[], Any]) -> Cases[Any]:
        with self._recorder.at(self._origin._replace(source=text), text, "an input"):
            return self._recorder.explore(run)

    def values(self) -> dict[Ref, Cases[Any]]:
        found: dict[Ref, Cases[Any]] = {}
        for name, path, given in zip(self._names, self._paths, self._program.user_inputs, strict=True):
            if given.ref:
                found[given.ref] = value = self._step("", partial(self._value, name, given))
                self._values[path] = value.arms[0][1] if value.arms else None
                if isinstance(given.value, TensorMeta):
                    self._recorder.name(name, value, is_input=True)
        return found

    def arranged(self, tensors: Mapping[str, Any], value: Evaluator) -> Arguments:
        """`(args, kwargs)` for the loaded program, around these tensors."""

        def leaf(name: str, given: UserInput) -> Any:
            if isinstance(given.value, int | str):
                return value(self._parsed(given.value))
            if given.ref and name not in tensors:
                raise SpecError(f"the input {name} is of a kind that cannot be made", self._origin)
            return tensors[name] if given.ref else given.constant

        return nested(self._program, [*map(leaf, self._names, self._program.user_inputs, strict=True)])

    def _size(self, name: str, text: int | str) -> Int:
        if (parsed := self._parsed(text)) is None:
            unknown(f"a size of the input {name} is not understood")
        return size(parsed)

    def _value(self, name: str, given: UserInput) -> Any:
        meta = given.value
        if isinstance(meta, int | str):
            return self._size(name, meta)
        if meta is None or meta.dtype is None:
            unknown(f"the input {name} is of a kind that no rule takes")
        shape, axes = tuple(self._size(name, text) for text in meta.sizes), list(range(len(meta.sizes)))
        # Like the example, but with no holes. An axis of size 1 can have any stride.
        strides = meta.strides or [0] * len(axes)
        order = sorted(axes, key=lambda axis: -strides[axis])
        long = [axis for axis in order if meta.sizes[axis] != 1]
        is_plain = long == sorted(long) or 0 in strides
        return TensorType(
            shape, meta.dtype, None if is_plain else exactly(dense_strides(shape, order)), None, meta.device
        )

    def check_ranges(self) -> None:
        """These fail only if `--dim` has widened a range, or if torch has one for a sum of dims."""
        ranges = self._ranges()
        for name, text in self._axes:
            if (term := self._parsed(text)) is not None and term in ranges:
                low, high = ranges[term]
                for sign, bound in ((">=", low if low > UNCHECKED_MINIMUM else None), ("<=", high)):
                    if bound is not None:
                        holds = term >= bound if sign == ">=" else term <= bound
                        cause = (
                            "the program rejects size ",
                            term,
                            f" for {name}, which is outside its range",
                        )
                        self._step(f"{name} {sign} {bound}", partial(self._recorder.guard, holds, cause))

    def check_guards(self, *, are_checked: bool) -> None:
        for code in dict.fromkeys(self._program.guards):
            names: dict[str, Int] = {}
            text = SOURCE.sub(partial(self._named, names), code)
            self._step(excerpt(text), partial(self._guard, text, names, are_checked))

    def _named(self, names: dict[str, Int], source: re.Match[str]) -> str:
        """The source as a name, which is put in `names` if it is understood."""
        path, (read, axis) = path_in(source[1]), source.group(2, 3)
        if path[0] == "flat_args" and path not in self._values and path[1:2] and path[1].isdigit():
            path = next((own for i, own in enumerate(self._paths) if str(i) == path[1]), path)
        elif path not in self._values:
            path = ("_".join(path[:2]), *path[2:])  # a part of *args
        if (value := self._values.get(path)) is None:
            return source[0]
        name = self._names[self._paths.index(path)]
        if isinstance(value, TensorType):
            if read == "storage_offset":
                name, value = f"{name}_offset", 0
            elif axis is not None and int(axis) < value.ndim:
                name += f"_{axis}" if read == "size" else f"_stride_{axis}"
                value = (value.shape if read == "size" else layout_of(value).strides)[int(axis)]
            else:
                return source[0]
        while name in names and not same(names[name], value):
            name += "_"
        names[name] = value
        return name

    def _guard(self, text: str, names: dict[str, Int], is_checked: bool) -> None:
        try:
            holds: Bool = guards.condition_of(_short(text), self._origin, names)
        except SpecError as error:
            unknown(f"the guard {excerpt(text)} is not understood: {excerpt(error.cause)}")
        if is_checked:
            self._recorder.guard(holds, (f"the program rejects these sizes by its guard {excerpt(text)}",))
        else:
            cause = "was saved without example inputs, so it skips its guard"
            may_fail_if(negate(holds), f"the program {cause} {excerpt(text)}, and may give wrong results")
