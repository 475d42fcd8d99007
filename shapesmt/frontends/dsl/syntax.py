"""Parsing specs and guards into syntax trees."""

from collections.abc import Iterator
from functools import cache
from importlib import resources
from typing import Any

from lark import Lark, TextSlice, Token, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from shapesmt.errors import LimitError, Origin, SpecError, did_you_mean

MAX_BYTES = 16 << 20
MAX_NESTING = 100
MAX_TREE_DEPTH = 200
KEYWORDS = (
    "dim",
    "assume",
    "tensor",
    "assert",
    "op",
    "dtype",
    "device",
    "flag",
    "type",
    "def",
    "for",
    "if",
    "import",
)
_BATCH_TOKENS = 10_000
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_PUNCTUATION = frozenset("()[]{},")


class Syntax:
    """A grammar rule with all of its tokens, so that its place and its text are known."""

    __slots__ = ("children", "depth", "first", "kind", "last")

    def __init__(self, kind: str, children: list[Any]) -> None:
        self.kind = str(kind)
        self.children: list[Syntax | Token] = children
        self.depth = 0
        if kind.startswith("_") or not children:  # lark's own lists, which it splices into their parents
            return
        head, tail = children[0], children[-1]
        self.first: Token = head if isinstance(head, Token) else head.first
        self.last: Token = tail if isinstance(tail, Token) else tail.last
        self.depth = 1 + max([child.depth for child in children if isinstance(child, Syntax)], default=0)
        if self.depth > MAX_TREE_DEPTH:
            raise _TooDeep(self.first)

    @property
    def parts(self) -> list[Tree]:
        """The children without brackets and commas."""
        return [c for c in self.children if isinstance(c, Syntax) or c not in _PUNCTUATION]


Tree = Syntax | Token


class _TooDeep(Exception):
    pass


class _Unclosed(Exception):
    pass


def kind_of(tree: Tree) -> str:
    return tree.type if isinstance(tree, Token) else tree.kind


def ends(tree: Tree) -> tuple[Token, Token]:
    return (tree, tree) if isinstance(tree, Token) else (tree.first, tree.last)


class Source:
    """Text to parse. An `origin` pins all of it to one place, as for a guard or an option."""

    def __init__(self, text: str, file: str, origin: Origin | None = None) -> None:
        self.text = text
        self.file = file
        self._lines = text.split("\n")
        self._pinned = origin

    def place(self, line: int, column: int, width: int = 1) -> Origin:
        line = min(line, len(self._lines))
        return self._pinned or Origin(self.file, line, column, self._lines[line - 1], width)

    def origin(self, start: Tree, end: Tree | None = None) -> Origin:
        first, last = ends(start)[0], ends(start if end is None else end)[1]
        return self.place(first.line or 1, first.column or 1, (last.end_pos or 0) - (first.start_pos or 0))

    def text_of(self, tree: Tree) -> str:
        first, last = ends(tree)
        text = self.text[first.start_pos : last.end_pos]
        return (
            text
            if "\n" not in text
            else " ".join(line.partition("#")[0].strip(" \t\\") for line in text.split("\n"))
        )

    def error(self, cause: str, tree: Tree) -> SpecError:
        return SpecError(cause, self.origin(tree))


class _Brackets:
    """Joins the lines inside brackets, as Python does. Stops at the end of a line, once a batch is full."""

    always_accept = ("NEWLINE",)

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        opened: list[Token] = []
        line_break = False
        try:
            for count, token in enumerate(stream):
                if token.type == "NEWLINE" and opened:
                    line_break = True
                    continue
                if token in _CLOSERS:
                    opened.append(token)
                    if len(opened) > MAX_NESTING:
                        raise _TooDeep(token)
                elif opened and token == _CLOSERS[opened[-1]]:
                    opened.pop()
                line_break = False
                yield token
                if count > _BATCH_TOKENS and token.type == "NEWLINE":
                    return
        except UnexpectedToken as error:
            if line_break and opened:
                raise _Unclosed(opened[-1]) from error
            raise
        if opened:
            raise _Unclosed(opened[-1])


@cache
def _parser(start: str) -> Lark:
    files = ("expression.lark", "spec.lark") if start == "spec" else ("expression.lark",)
    grammar = "\n".join(
        resources.files("shapesmt.grammar").joinpath(name).read_text("utf-8") for name in files
    )
    options: dict[str, Any] = {"tree_class": Syntax, "postlex": _Brackets()}
    return Lark(
        grammar, parser="lalr", start=start, keep_all_tokens=True, maybe_placeholders=False, **options
    )


def _parse(source: Source, text: str | TextSlice[str], start: str) -> Any:
    try:
        return _parser(start).parse(text)
    except _TooDeep as error:
        limit = f"the limit is {MAX_NESTING} brackets, and {MAX_TREE_DEPTH} operations inside one another"
        raise LimitError(f"this is nested too deeply: {limit}", source.origin(error.args[0])) from None
    except _Unclosed as error:
        raise source.error(f"this `{error.args[0]}` is never closed", error.args[0]) from None
    except UnexpectedInput as error:
        raise _explained(error, source) from None


def parse_spec(source: Source) -> Iterator[Syntax]:
    """In batches, so that a long spec's syntax is never all in memory, and the time limit can stop it."""
    text, start = source.text + "\n", 0
    while (batch := _parse(source, TextSlice(text, start, len(text)), "spec")).children:
        yield from (child for child in batch.children if isinstance(child, Syntax))
        start = batch.last.end_pos


def parse_expression(source: Source) -> Tree:
    tree: Tree = _parse(source, source.text.replace("\n", " "), "test")
    return tree


_CLOSER_NAMES = {"RPAR": ")", "RSQB": "]", "RBRACE": "}"}
_EXAMPLES = {
    "dim": "dim n in 1..512",
    "tensor": "tensor x: float32[n, 8]",
    "dtype": "dtype T in {float16, float32}",
    "device": 'device D in {"cpu", "cuda"}',
    "type": "type Image = float32[?, 3, ?, ?]",
    "def": "def block(x: [b, n, d], heads):",
    "for": "for i in range(12):",
    "if": "if n > 512:",
    "import": 'import "layers.shape"',
    "op": "op pairs(x: [n]) -> [n // 2, 2] requires n % 2 == 0",
}


def _explained(error: UnexpectedInput, source: Source) -> SpecError:
    if isinstance(error, UnexpectedCharacters):
        return SpecError(_bad_character(error.char), source.place(error.line, error.column))
    assert isinstance(error, UnexpectedToken)
    token, origin = error.token, source.origin(error.token)
    word, *others = origin.source[: origin.column - 1].split() or [""]
    if word.isidentifier() and not others and word not in KEYWORDS and token.type == "NAME":
        hint = did_you_mean(word, KEYWORDS) or f"; a line assigns, or starts with {', '.join(KEYWORDS)}"
        start = origin._replace(column=origin.source.index(word) + 1, width=len(word))
        return SpecError(f"unknown statement `{word}`{hint}", start)
    found = "end of the line" if token.type in ("NEWLINE", "$END") else f"`{token[:40]}`"
    return SpecError(f"unexpected {found}{_advice(word, token, error.accepts or error.expected)}", origin)


def _advice(statement: str, token: Token, expected: set[str]) -> str:
    if token == "=" and statement in ("assume", "assert", "if", "elif"):
        return "; use `==` to compare"
    if token == "=" and statement not in KEYWORDS:
        return "; only names can be assigned to, as in `x = x + y`"
    if "NUMBER" in expected:
        return "; expected a value"
    closers = [f"`{closer}`" for name, closer in _CLOSER_NAMES.items() if name in expected]
    if closers and "COMMA" in expected:
        return f"; expected `,` or {closers[0]}"
    return f"; write it like `{_EXAMPLES[statement]}`" if statement in _EXAMPLES else ""


def _bad_character(character: str) -> str:
    import unicodedata

    if character in "\"'":
        return "this string is never closed"
    if character == "\ufffd":
        return "this byte is not UTF-8; save the file as UTF-8"
    if character.isascii() and character.isprintable():
        return f"unexpected character `{character}`"
    return f"unexpected character U+{ord(character):04X} {unicodedata.name(character, '')}".rstrip()
