"""The `dynamic_shapes` to write instead, so that a model is declared only at sizes that work."""

import re
from typing import TYPE_CHECKING

from shapesmt.analysis.failures import at
from shapesmt.analysis.region import Region
from shapesmt.analysis.result import Result, sizes_text
from shapesmt.export.dims import better_dims
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.outline import outline
from shapesmt.smt import Solver
from shapesmt.spec.constraints import Constraints, DimDeclaration
from shapesmt.terms import Term, all_of, negate, show, variables_of
from shapesmt.terms.polynomial import split_linear

if TYPE_CHECKING:
    from shapesmt.frontends.pytorch.call import ExportCall, Input

_WIDTH = 100
_NAME = re.compile(r"(?<![\w.])[^\W\d]\w*")


def declare_instead(constraints: Constraints, call: ExportCall, result: Result, solver: Solver) -> list[str]:
    """Lines of Python that need only `Dim`."""
    if result.works is None or not result.tightened or not result.findings:
        return []
    if constraints.dims.keys() != call.dims.keys():
        return []
    spans = {constraints.dims[name].var: span for name, span in result.tightened.items()}
    assumed = [a.condition for a in constraints.assumptions]
    works = all_of([result.works, *(f for f in assumed if all(v.role == "dim" for v in variables_of(f)))])
    ranges = Region(solver, [dim.condition for dim in constraints.dims.values()])
    dims = better_dims(ranges, works, spans)
    lines = [] if _as_declared(call, dims.code) else _definitions(call, dims.code)
    if dims.code and (lost := ranges.smallest(works, negate(dims.allows))):
        sizes = sizes_text(at(constraints, lost)[0])
        lines.append(f"# Dims cannot cover every size that works: these leave out {sizes}, for one.")
    if check := dims.check if dims.code else result.valid:
        condition = over_inputs(call, check)
        lines += [f"# Dims cannot say {check}, so check it before each call:", f"# assert {condition}"]
    return lines


def over_inputs(call: ExportCall, condition: str) -> str:
    sizes_by_name = _sizes_of_inputs(call)
    return _NAME.sub(lambda name: sizes_by_name.get(name[0], name[0]), condition)


def _plain(dim: DimDeclaration, *, keeps_zero: bool = False) -> str:
    limits = [f"min={dim.extent.min}"] * (not (keeps_zero and dim.admits_zero))
    limits += [f"max={dim.extent.max}"] * (dim.extent.max is not None)
    return f"{dim.name} = Dim({', '.join([repr(dim.name), *limits])})"


def _as_declared(call: ExportCall, code: list[str]) -> bool:
    return not code or code == [_plain(dim) for dim in call.dims.values()]


def _definitions(call: ExportCall, code: list[str]) -> list[str]:
    """A Dim that need not change stays as the user wrote it."""
    unchanged = {_plain(dim): _plain(dim, keeps_zero=True) for dim in call.dims.values()}
    used = {name for line in code if "Dim(" not in line for name in _NAME.findall(line.partition("=")[2])}
    for given in call.inputs:
        for axis, mark in given.marks.items():
            dim = call.dims.get(show(given.sizes[axis]))
            if dim and hasattr(mark, "type") and dim.name not in used:
                limits = [f"{end}={n}" for end in ("min", "max") if (n := getattr(mark, end)) is not None]
                hint = f"Dim.{mark.type.name}" + f"({', '.join(limits)})" * bool(limits)
                unchanged[_plain(dim)] = f"{dim.name} = {hint}"
    leaves = iter(call.named_leaves)
    entries = [
        f"{name!r}: {outline(value, lambda leaf: _axes(next(leaves)))}"
        for name, value in call.named_inputs.items()
    ]
    one_line = f"dynamic_shapes = {{{', '.join(entries)}}}"
    spread = ["dynamic_shapes = {", *(f"    {entry}," for entry in entries), "}"]
    return [unchanged.get(line) or _with_own_minimum(call, line) for line in code] + (
        [one_line] if len(one_line) <= _WIDTH else spread
    )


def _with_own_minimum(call: ExportCall, line: str) -> str:
    """A Dim that allows size 0 is judged from 1, which is no reason to forbid 0."""
    dim = call.dims[line.partition(" ")[0]]
    return line.replace(f"({dim.name!r}, min=1, ", f"({dim.name!r}, ") if dim.admits_zero else line


def _axes(given: Input | None) -> str:
    if given is None or not given.marks:
        return "None"
    axes = ", ".join(f"{axis}: {show(given.sizes[axis])}" for axis in sorted(given.marks))
    return show(given.sizes[0]) if isinstance(given.example, int) else f"{{{axes}}}"


def _sizes_of_inputs(call: ExportCall) -> dict[str, str]:
    """Each dim as an expression over the model's arguments."""
    paths = [
        keys[0].key + "".join(map(str, keys[1:]))
        for keys, _ in private.flatten_with_paths(call.named_inputs)[0]
    ]
    found: dict[str, list[str]] = {}
    for path, given in ((path, given) for path, given in zip(paths, call.named_leaves, strict=True) if given):
        for axis in given.marks:
            size = given.sizes[axis]
            text = path if isinstance(given.example, int) else f"{path}.shape[{axis}]"
            for root in variables_of(size):
                slope, rest = (isinstance(size, Term) and split_linear(size, root)) or (1, 0)
                shifted = f"({text} - {rest})".replace("- -", "+ ") if rest else text
                found.setdefault(root.name, []).append(shifted if slope == 1 else f"({shifted} // {slope})")
    return {name: min(texts, key=lambda text: text.count("(")) for name, texts in found.items()}
