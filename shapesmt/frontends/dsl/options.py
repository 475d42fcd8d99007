"""`--dim` and `--assume`, which are written in the spec language and apply to every kind of file."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from shapesmt.errors import Origin, SpecError, UnknownName, did_you_mean
from shapesmt.frontends.dsl.interpreter import Interpreter
from shapesmt.frontends.dsl.syntax import Source
from shapesmt.smt import Deadline
from shapesmt.spec.constraints import Constraints, DimDeclaration, Extent

DimRange = int | str | tuple[int | None, int | None] | set[int] | frozenset[int]
_skipped: ContextVar[set[str] | None] = ContextVar("skipped", default=None)


@contextmanager
def where_they_apply() -> Iterator[set[str]]:
    """Inside, an option that names what a file lacks is no error. It is put in the set, as it is written."""
    token = _skipped.set(skipped := set[str]())
    try:
        yield skipped
    finally:
        _skipped.reset(token)


def _is_skipped(option: str) -> bool:
    if (skipped := _skipped.get()) is not None:
        skipped.add(option)
    return skipped is not None


def _option(statement: str, flag: str, text: str) -> Source:
    if "\n" in text:
        raise SpecError("an option must be one line", Origin(flag))
    return Source(statement, flag, Origin(flag, source=f"{flag} {text}"))


def dim_overrides(ranges: Mapping[str, DimRange], deadline: Deadline) -> dict[str, DimDeclaration]:
    result = {}
    for name, wanted in ranges.items():
        if isinstance(wanted, str):
            scratch = Constraints("--dim")
            Interpreter(scratch, {}, deadline).run(_option(f"dim n in {wanted}", "--dim", f"{name}={wanted}"))
            if "n" not in scratch.dims:
                continue  # out of time; the spec will say so
            extent = scratch.dims["n"].extent
        elif isinstance(wanted, set | frozenset):
            extent = Extent.of(list(wanted))
        elif isinstance(wanted, tuple | list) and len(wanted) == 2:
            extent = Extent(1 if wanted[0] is None else wanted[0], wanted[1])
        elif isinstance(wanted, int):
            extent = Extent(wanted, wanted)
        else:
            raise SpecError(
                f"the range of `{name}` must be (min, max), a size or a set of sizes, not {wanted!r}"
            )
        text = f"--dim {name}={extent}"
        result[name] = DimDeclaration(name, extent, Origin("--dim", source=text), text)
    return result


def override_dims(constraints: Constraints, overrides: Mapping[str, DimDeclaration]) -> None:
    for name, dim in overrides.items():
        if name not in constraints.dims:
            if _is_skipped(f"--dim {name}"):
                continue
            hint = (
                did_you_mean(name, constraints.dims)
                or f"; its dims are: {', '.join(constraints.dims) or 'none'}"
            )
            raise SpecError(f"{constraints.file} has no dim `{name}`{hint}", dim.origin)
        if constraints.dims[name].labels:
            raise SpecError(f"`{name}` is not a size; narrow it with --assume", dim.origin)
        constraints.dims[name] = replace(dim, is_implicit=constraints.dims[name].is_implicit)


def add_assumptions(interpreter: Interpreter, assumptions: Iterable[str]) -> None:
    for text in assumptions:
        try:
            interpreter.run(_option(f"assume {text}", "--assume", text))
        except UnknownName:
            if not _is_skipped(f"--assume {text}"):
                raise
