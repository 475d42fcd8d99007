"""The interned, immutable nodes that all expressions are made of.

Equal structure means the same object, so `is` compares structure, and `==` is free to build a formula.
Whatever is constant is a plain int, float or bool, never a node.
"""

import threading
import zlib
from collections import deque
from collections.abc import Callable, Container, Iterable, Iterator
from math import inf
from operator import attrgetter
from typing import Any, Literal, NoReturn, Self
from weakref import WeakValueDictionary

from shapesmt.terms import intervals
from shapesmt.terms.intervals import Interval

Role = Literal["dim", "outcome", "helper"]
Label = str | bool

ROUNDINGS = ("floor", "ceil", "trunc", "round")
# Z3 has no usable theory for these, so it sees them only approximately.
INEXACT = frozenset((*ROUNDINGS, "**", "&", "|", "^"))

_interned: WeakValueDictionary[object, Any] = WeakValueDictionary()
_interning = threading.Lock()
# Most terms are short-lived and soon made again. Keeping the latest saves that, in bounded memory.
_recent: deque[Node] = deque(maxlen=20_000)


def intern[N: Node](identity: object, make: Callable[[], N]) -> N:
    node: N | None = _interned.get(identity)
    if node is None:
        _recent.append(made := make())
        with _interning:
            node = _interned.setdefault(identity, made)
    return node


class Node:
    """An operation on `args`.

    `key` orders nodes by their structure alone, so that output never depends on what was built before.
    `weight` is the size as a tree, which sharing can make far larger than the number of nodes.
    """

    __slots__ = ("__weakref__", "args", "depth", "inexact", "key", "nonlinear", "op", "variables", "weight")

    def __init__(self, op: str, args: tuple[Any, ...], salt: object = 0) -> None:
        self.op = op
        self.args = args
        self.depth = 0
        self.weight = 1
        self.inexact: bool = op in INEXACT
        self.nonlinear: bool = False
        variables: frozenset[Var] = frozenset()
        more: list[frozenset[Var]] = []
        digests = [zlib.crc32(op.encode()), salt]
        name = ""
        for arg in args:
            if not isinstance(arg, Node):
                digests.append(2 * arg)  # doubled, since -1 and -2 hash alike
                continue
            digests.append(arg.key[2])
            name = name or arg.key[1]
            self.depth = max(self.depth, arg.depth + 1)
            self.weight = min(self.weight + arg.weight, 1 << 60)
            self.inexact |= arg.inexact
            self.nonlinear |= arg.nonlinear
            if not variables:
                variables = arg.variables
            elif not arg.variables <= variables:
                more.append(arg.variables)
        self.variables: frozenset[Var] = variables.union(*more) if more else variables
        self.key: tuple[int, str, int] = (self.depth, name, hash(tuple(digests)))

    def __repr__(self) -> str:
        from shapesmt.terms.printing import show

        return show(self)

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _nothing() -> None:
    return None


class Atom(Node):
    """An integer that polynomial arithmetic cannot take apart: a variable, a quotient, a minimum..."""

    __slots__ = ("interval", "term")

    def __init__(self, op: str, args: tuple[Any, ...]) -> None:
        super().__init__(op, args)
        # See `term_of`. The reference is weak, since the table of nodes holds the term's atom.
        self.term: Callable[[], Any] = _nothing
        self.nonlinear |= op in ("//", "%") and isinstance(args[1], Node)
        operands = args[1:] if op == "if" else () if op in ROUNDINGS else args
        ranges = [a.interval if isinstance(a, Node) else (a, a) for a in operands]  # type: ignore[attr-defined]
        self.interval: Interval = intervals.of_operation(op, ranges)


class Var(Atom):
    """A dim, the outcome of a data-dependent op, or the solver's own helper. Never negative unless signed.

    A dim with `labels` is a choice among them, such as a dtype. Its value is the position of one.
    """

    __slots__ = ("labels", "name", "role")

    def __init__(self, name: str, role: Role, signed: bool, labels: tuple[Label, ...]) -> None:
        super().__init__("var", ())
        self.name = name
        self.role = role
        self.labels = labels
        self.interval = (-inf if signed else 0, inf)
        self.variables = frozenset((self,))
        self.key = (0, name, zlib.crc32(f"{name} {role} {signed}".encode()))


class Real(Node):
    """A double that depends on integers."""

    __slots__ = ()


class Formula(Node):
    """`>=`, `==` or `!=` of a term against zero, or `and` or `or` of formulas."""

    __slots__ = ("negation",)

    def __init__(self, op: str, args: tuple[Any, ...]) -> None:
        super().__init__(op, args)
        self.negation: Bool | None = None

    def __bool__(self) -> NoReturn:
        raise TypeError(f"`{self}` depends on the sizes, so it is neither True nor False")


Bool = bool | Formula
Float = float | Real


def variable(name: str, role: Role = "dim", *, signed: bool = False, labels: tuple[Label, ...] = ()) -> Var:
    return intern((name, role, signed, labels), lambda: Var(name, role, signed, labels))


def atom(op: str, *args: object) -> Atom:
    return intern((op, args), lambda: Atom(op, args))


by_key: Callable[[Node], tuple[int, str, int]] = attrgetter("key")


def is_plain(formula: Formula) -> bool:
    """Whether it is a comparison of a linear sum of variables."""
    return formula.depth == 2 and not formula.nonlinear


def variables_of(*values: object) -> list[Var]:
    """The variables in these values, in name order."""
    sets = {value.variables for value in values if isinstance(value, Node)}
    return sorted(frozenset[Var]().union(*sets), key=by_key)


def walk(roots: Iterable[object], skip: Container[Node] = ()) -> Iterator[Node]:
    """Each node once, operands first. Iterative, since a deep model makes deep terms."""
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[object]]] = [(None, iter(roots))]
    while stack:
        parent, children = stack[-1]
        for child in children:
            if isinstance(child, Node) and child not in seen and child not in skip:
                seen.add(child)
                stack.append((child, iter(child.args)))
                break
        else:
            stack.pop()
            if parent is not None:
                yield parent
