"""Running a spec's statements, to build its Constraints."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from shapesmt.errors import LimitError, SpecError
from shapesmt.frontends.dsl import blocks, control, declarations, imports, statements
from shapesmt.frontends.dsl.frame import Frame
from shapesmt.frontends.dsl.functions import BUILTINS
from shapesmt.frontends.dsl.names import Scope
from shapesmt.frontends.dsl.nesting import Statement, statements_of
from shapesmt.frontends.dsl.syntax import Source, Syntax
from shapesmt.smt import Deadline, OutOfTime
from shapesmt.spec.builder import Builder
from shapesmt.spec.constraints import Constraints, DimDeclaration

_OUTERMOST: dict[str, Callable[[Frame, Syntax], None]] = {
    "dim": declarations.dim,
    "axes": declarations.axes,
    "choice": declarations.choice,
    "op": declarations.op,
    "type_name": declarations.type_name,
    "include": imports.include,
}
_SIMPLE: dict[str, Callable[[Frame, Syntax], None]] = {
    **_OUTERMOST,
    "tensor": declarations.tensor,
    "assume": statements.assume,
    "assertion": statements.assertion,
    "evaluation": statements.evaluation,
    "assignment": statements.assignment,
    "update": statements.update,
}
_COMPOUND = {"block": blocks.define, "loop": control.loop, "branch": control.branch}


def _execute(frame: Frame, body: Sequence[Statement]) -> None:
    for statement in body:
        line = statement.line
        origin = frame.source.origin(line)
        with frame.builder.at(origin, frame.source.text_of(line)):
            try:
                frame.builder.on_step()
                if line.kind == "result":
                    raise SpecError("`return` can only be the last line of a `def`")
                if frame.is_nested and (line.kind in _OUTERMOST or line.kind == "block"):
                    raise SpecError(f"`{line.first}` cannot stand inside a `def`, `for` or `if`")
                if line.kind in _COMPOUND:
                    _COMPOUND[line.kind](frame, statement)
                else:
                    _SIMPLE[line.kind](frame, line)
            except SpecError as error:
                raise error.at(origin) from None


class Interpreter:
    """`overrides` replace the declarations of the dims that they name."""

    def __init__(
        self,
        constraints: Constraints,
        overrides: Mapping[str, DimDeclaration],
        deadline: Deadline,
        builder: Builder | None = None,
    ) -> None:
        self.statements_run = 0
        known = {name: declarations.symbol_of(dim) for name, dim in constraints.dims.items()}
        self._frame = Frame(
            builder or Builder(constraints, on_step=deadline.remaining),
            Source("", constraints.file),
            Scope({**constraints.tensors, **known}, BUILTINS),
            _execute,
            overrides,
            {name: dim.origin for name, dim in constraints.dims.items()},
        )

    def run(self, source: Source) -> bool:
        """Whether there was time for all of the statements."""
        frame = replace(self._frame, source=source)
        for statement in statements_of(source):
            self.statements_run += 1
            try:
                _execute(frame, [statement])
            except RecursionError:
                raise LimitError("this is nested too deeply", source.origin(statement.line)) from None
            except OutOfTime as error:
                with frame.builder.at(source.origin(statement.line), ""):
                    frame.builder.gap(True, f"{error} before this line", "all")
                return False
        return True
