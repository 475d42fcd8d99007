"""Grouping a spec's lines by their indentation, which matters only under a line that ends in a colon."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from shapesmt.errors import LimitError
from shapesmt.frontends.dsl.syntax import Source, Syntax, parse_spec

MAX_DEPTH = 20
_HEADERS = ("block", "loop", "branch")


@dataclass(slots=True)
class Statement:
    line: Syntax
    body: list[Statement] = field(default_factory=list)
    # The `elif` or `else` that follows an `if` or an `elif`.
    otherwise: Statement | None = None


def lines_of(statements: Sequence[Statement]) -> Iterator[Syntax]:
    for statement in statements:
        yield statement.line
        yield from lines_of([*statement.body, *filter(None, [statement.otherwise])])


def statements_of(source: Source) -> Iterator[Statement]:
    """Each outermost statement comes once the next one has begun, which shows that it is complete."""
    top: list[Statement] = []
    opened: list[Statement] = []

    def indent(statement: Statement) -> int:
        origin = source.origin(statement.line.first)
        return len(origin.source[: origin.column - 1].expandtabs())

    def close() -> None:
        if not (header := opened.pop()).body:
            raise source.error("this needs indented lines after it", header.line)

    for line in parse_spec(source):
        statement = Statement(line)
        while opened and indent(statement) <= indent(opened[-1]):
            close()
        siblings = opened[-1].body if opened else top
        if opened and siblings and indent(statement) != indent(siblings[0]):
            raise source.error("this line is not indented like the others of its block", line)
        if line.kind == "branch" and line.first != "if":
            _last_branch(siblings, line, source).otherwise = statement
        else:
            siblings.append(statement)
        if len(top) > 1:
            yield top.pop(0)
        if line.kind in _HEADERS:
            opened.append(statement)
            if len(opened) > MAX_DEPTH:
                raise LimitError(
                    f"more than {MAX_DEPTH} nested blocks are past the limit", source.origin(line)
                )
    while opened:
        close()
    yield from top


def _last_branch(siblings: list[Statement], line: Syntax, source: Source) -> Statement:
    last = siblings[-1] if siblings else None
    while last and last.otherwise:
        last = last.otherwise
    if last is None or last.line.kind != "branch" or last.line.first == "else":
        raise source.error(f"this `{line.first}` follows no `if`", line.first)
    return last
