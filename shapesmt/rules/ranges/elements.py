"""The terms that stand for a tensor's element."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from shapesmt.spec.builder import running
from shapesmt.spec.dtypes import INTEGER_RANGES
from shapesmt.spec.provenance import Element, Freedom, Source
from shapesmt.spec.tensor import ANY_VALUES, Shape, TensorType
from shapesmt.terms import (
    Atom,
    Bool,
    Int,
    Node,
    Term,
    Var,
    as_atom,
    both,
    either,
    negate,
    same,
    select,
    term_of,
    variable,
)
from shapesmt.terms.nodes import atom
from shapesmt.terms.rewriting import operands, rebuild

LIMITS = {"bool": (0, 1), **INTEGER_RANGES}


class Untracked(Exception):
    """The op does something that no term here describes."""


@cache
def position(from_end: int) -> Var:
    """Axes count from the last, which is 1, so that broadcasting leaves a term as it is."""
    return variable(f"@{from_end}", "helper")


def axes_of(shape: Shape) -> dict[Var, Int]:
    return {position(len(shape) - i): size for i, size in enumerate(shape)}


def positions(shape: Shape) -> list[Int]:
    return [0 if same(size, 1) else term_of(var) for var, size in axes_of(shape).items()]


def varies(value: object) -> bool:
    """Whether it can differ from one element to the next."""
    return isinstance(value, Node) and any(var.role == "helper" for var in value.variables)


def mentions(value: object, var: Var) -> bool:
    return isinstance(value, Node) and var in value.variables


def parts(root: object, enters: Callable[[Node], bool] = lambda node: True) -> Iterator[Node]:
    """Each node that varies, outermost first."""
    seen, stack = set(), [root]
    while stack:
        node = stack.pop()
        if isinstance(node, Node) and node not in seen and varies(node):
            seen.add(node)
            yield node
            stack += reversed(node.args) if enters(node) else ()


def outside_reads(root: object) -> Iterator[Node]:
    return parts(root, lambda node: node.op != "read")


def read(freedom: Freedom, shape: Shape, low: Int, high: Int, uniform: Int | None = None) -> Term:
    """The element of new, unknown data. `uniform` is its value if each input holds one number throughout."""
    sources = running.get().provenance.sources
    name = variable(f"@data{len(sources)}", "helper", signed=True)
    sources[name] = Source(freedom, shape, low, high)
    uniform = term_of(name) if uniform is None else uniform
    return term_of(atom("read", term_of(name), low, high, uniform, *positions(shape)))


def reads_in(root: object) -> list[Node]:
    return [node for node in parts(root) if node.op == "read"]


def name_of(read: Node) -> Var:
    name = as_atom(read.args[0])
    assert isinstance(name, Var)
    return name


def source_of(read: Node) -> Source:
    return running.get().provenance.sources[name_of(read)]


def sources_in(root: object) -> dict[Var, Source]:
    """The data whose choice decides the uniform value."""
    sources = running.get().provenance.sources
    names = (node for read in reads_in(root) for node in parts(read.args[3]) if isinstance(node, Var))
    return {name: sources[name] for name in names if name in sources}


def can_be_uniform(root: object) -> bool:
    freedoms = [source.freedom for source in sources_in(root).values()]
    return freedoms == ["alone"] or all(freedom == "free" for freedom in freedoms)


def is_bit(read: Node) -> bool:
    return same(read.args[1], 0) and same(read.args[2], 1)


def modulo(x: Int, positive: Int) -> Int:
    """Keeps the remainder in one piece, whose range is plain to see."""
    if same(positive, 1):
        return 0
    return term_of(atom("%", x, positive)) if varies(x) else x % positive


def rewritten[Value: (Int, Bool)](
    root: Value, replacements: Mapping[Any, Any], *, uniformly: bool = False
) -> Value:
    """Substitutes for atoms and comparisons, and `uniformly` gives each read its uniform value."""
    done: dict[Node, Any] = dict(replacements)

    def visit(node: Node) -> Any:
        if node in done:
            return done[node]
        if not varies(node):
            done[node] = term_of(node) if isinstance(node, Atom) else node
        elif node.op == "read" and uniformly:
            done[node] = visit(node.args[3]) if isinstance(node.args[3], Node) else node.args[3]
        else:
            for arg in node.args:
                if isinstance(arg, Node):
                    visit(arg)
            done[node] = _rebuilt(node, done)
        return done[node]

    result: Value = visit(root) if isinstance(root, Node) else root
    return result


def _rebuilt(node: Node, done: Mapping[Node, Any]) -> Any:
    if node.op == "read":
        return term_of(atom("read", *operands(node, done)))
    if node.op == "%":
        return modulo(*operands(node, done))
    return rebuild(node, done)


def at[Value: (Int, Bool)](term: Value, index: Sequence[Int]) -> Value:
    return rewritten(term, dict(zip(axes_of(tuple(index)), index, strict=True)))


def plain(condition: Bool) -> Bool:
    """One spelling for `m > 0`, `m == 1` and `m != 0`, where `m` is 0 or 1."""
    atoms = [node for node in outside_reads(condition) if node.op in ("read", "var")]
    if len(atoms) != 1 or not isinstance(bit := atoms[0], Atom) or bit.op != "read" or not is_bit(bit):
        return condition
    is_set = term_of(bit) >= 1
    if_clear, if_set = (rewritten(condition, {bit: value}) for value in (0, 1))
    if if_clear is if_set:
        return if_set
    return either(both(is_set, if_set), both(negate(is_set), if_clear))


def truth(term: Int) -> Bool:
    choice = as_atom(term)
    if choice is not None and choice.op == "if" and all(isinstance(arm, int) for arm in choice.args[1:]):
        condition, a, b = choice.args
        return plain(True if a and b else condition if a else negate(condition))
    return plain(term != 0)


def bit(condition: Bool) -> Int:
    return select(plain(condition), 1, 0)


def is_restricted(x: TensorType) -> bool:
    """Whether the elements cannot be chosen freely: the sizes decide them, or they are repeated."""
    repeats = (
        x.layout is not None and x.layout.known is not False and any(same(s, 0) for s in x.layout.strides)
    )
    return repeats or running.get().provenance.is_constant(x)


def unknown_element(x: TensorType, freedom: Freedom) -> Element:
    """Data of which only `x.values` is known."""
    if x.dtype not in LIMITS:
        return Element(read(freedom, x.shape, 0, 1), 0, 1)
    least, most = LIMITS[x.dtype]
    values = x.values or ANY_VALUES
    low, high = least if values.low is None else values.low, most if values.high is None else values.high
    term = low if same(low, high) else read(freedom, x.shape, low, high)
    return Element(term, low, high, seen=(low, high) if values.attained else None)


def element_of(x: TensorType) -> Element:
    """An integer or bool tensor that no op made is an input, or has been overwritten."""
    elements = running.get().provenance.elements
    if x not in elements:
        freedom: Freedom = "free" if x.values is None or x.values.attained else "opaque"
        if x.dtype not in LIMITS:
            freedom = "alone"
        elements[x] = unknown_element(x, "fixed" if is_restricted(x) else freedom)
    return elements[x]
