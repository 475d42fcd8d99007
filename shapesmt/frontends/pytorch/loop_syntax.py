"""Whether a loop is written so plainly that all that it carries from turn to turn can be seen."""

import ast
import dis
import inspect
from collections.abc import Iterable, Sequence
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

from shapesmt.frontends.pytorch.source import holds, syntax_of

JOINS = ("stack", "cat", "concat", "concatenate")
_LEAVING = (ast.Break, ast.Continue, ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Try, ast.Delete)
_DEFERRING = (ast.Lambda, ast.FunctionDef, ast.ClassDef, ast.NamedExpr)
# These set variables that their syntax does not show as names.
_CAPTURING = (ast.Match, ast.Import, ast.ImportFrom)
_INERT = (ast.Constant, ast.Name, ast.UnaryOp, ast.USub, ast.Load)
# With these, code may keep state where no snapshot finds it.
_STATEFUL = frozenset(
    ("next", "send", "setattr", "append", "extend", "pop", "popleft", "insert", "update", "put", "f_locals")
)
_INTROSPECTIVE = frozenset(("locals", "vars", "eval", "exec"))


class Loop(NamedTuple):
    # The variables that a turn sets, and that the next may read.
    carried: frozenset[str]
    # The lists that get one tensor each turn, and are only ever joined.
    lists: frozenset[str]
    # It is a comprehension, as in `torch.stack([... for i in range(n)])`.
    is_joined_at_once: bool = False


def _names(nodes: Iterable[ast.AST], context: type) -> set[str]:
    every = (node for root in nodes for node in ast.walk(root))
    return {node.id for node in every if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _appended(statement: ast.AST) -> ast.Name | None:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(ast.Name() as name, "append"))):
            return name
    return None


def _joined(node: ast.AST) -> ast.Name | None:
    match node:
        case ast.Call(ast.Attribute(ast.Name("torch"), function), [ast.Name() as name, *_]) if (
            function in JOINS
        ):
            return name
    return None


def _harmless_uses(node: ast.AST) -> list[ast.AST | None]:
    """The names in this node whose use does not show how long a list is."""
    match node:
        case ast.Assign([name], ast.List()) | ast.AnnAssign(name, _, ast.List()):
            return [name]
        case ast.Assign([ast.Tuple(names)], ast.Tuple(values)) if len(names) == len(values):
            return [name for name, value in zip(names, values, strict=True) if isinstance(value, ast.List)]
        case ast.Subscript(name, ast.UnaryOp(ast.USub(), ast.Constant(1)), ast.Load()):
            return [name]
    return [_appended(node)]


def _is_only_joined(name: str, function: ast.FunctionDef, loop: ast.For) -> bool:
    nodes, inside = list(ast.walk(function)), set(ast.walk(loop))
    allowed = {use for node in nodes for use in _harmless_uses(node)}
    allowed |= {_joined(node) for node in nodes if node not in inside}
    later = function.body[function.body.index(loop) + 1 :] if loop in function.body else []
    for i, statement in enumerate(later):
        match statement:
            case ast.Assign([ast.Name(target) as rebound]) if target == name:
                allowed |= {rebound, *(node for rest in later[i + 1 :] for node in ast.walk(rest))}
    is_own = not any(isinstance(node, ast.arg) and node.arg == name for node in nodes)
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
    return is_own and name in _names([function], ast.Store) and allowed.issuperset(uses)


def _carried(loop: ast.For) -> set[str]:
    """All that the body sets, except what it is sure to set before it reads it."""
    fresh, read = _names([loop.target], ast.Store), set[str]()
    for statement in loop.body:
        is_plain = isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None
        read |= _names([statement], ast.Load if is_plain else ast.expr_context) - fresh
        # A comprehension's variable is its own, so the loop's of that name keeps its value.
        inner = [node.target for node in ast.walk(statement) if isinstance(node, ast.comprehension)]
        fresh |= _names([statement], ast.Store) - _names(inner, ast.Store) - read if is_plain else set()
    return _names(loop.body, ast.Store) - fresh


def _is_range(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Name) and node.id == "range"


def _is_plain(loop: ast.For | ast.comprehension, body: Sequence[ast.AST], appends: list[ast.Name]) -> bool:
    if not isinstance(loop.target, ast.Name) or not _is_range(getattr(loop.iter, "func", None)):
        return False
    for node in (node for part in body for node in ast.walk(part)):
        match node:
            case ast.Attribute(owner, name, context) if owner not in appends:
                if name in _STATEFUL or not isinstance(context, ast.Load):
                    return False
            case _ if (
                isinstance(node, _LEAVING + _DEFERRING + _CAPTURING) or getattr(node, "id", None) in _STATEFUL
            ):
                return False
    return len({name.id for name in appends}) == len(appends)


def _is_joined_at_once(node: ast.AST, line: int) -> bool:
    match node:
        case ast.Call(
            ast.Attribute(ast.Name("torch"), name), [ast.ListComp(item, [loop]), *others], keywords
        ):
            options = [*others, *(keyword.value for keyword in keywords)]
            is_alone = all(isinstance(part, _INERT) for option in options for part in ast.walk(option))
            is_here = name in JOINS and loop.iter.lineno == line
            return is_here and is_alone and not loop.ifs and _is_plain(loop, [item], [])
    return False


@lru_cache(maxsize=256)
def plain_loop(code: CodeType, file: str, line: int) -> Loop | None:
    """The `for NAME in range(...)` at this line, if there is one and it is plain."""
    nodes = syntax_of(code, file) or ()
    if sum(_is_range(node) and getattr(node, "lineno", 0) == line for node in nodes) != 1:
        return None
    if any(_is_joined_at_once(node, line) for node in nodes):
        return Loop(frozenset(), frozenset(), is_joined_at_once=True)
    loops = [node for node in nodes if isinstance(node, ast.For) and node.iter.lineno == line]
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef) and holds(node, node, line)]
    if len(loops) != 1 or not functions or functions[-1].name != code.co_name:
        return None
    loop, function = loops[0], functions[-1]
    appends = [name for name in map(_appended, loop.body) if name]
    is_shared = any(isinstance(node, ast.Global | ast.Nonlocal) for node in ast.walk(function))
    if is_shared or _INTROSPECTIVE & {*code.co_names} or not _is_plain(loop, loop.body, appends):
        return None
    lists, assigned = {name.id for name in appends}, _names(loop.body, ast.Store)
    if lists & assigned or not all(_is_only_joined(name, function, loop) for name in lists):
        return None
    # A closure can read a variable at any time.
    return Loop(frozenset(_carried(loop) | (assigned & {*code.co_cellvars})), frozenset(lists))


@lru_cache(maxsize=1024)
def may_keep_state(code: CodeType) -> bool:
    """For a function that a turn calls."""
    return bool(code.co_flags & inspect.CO_GENERATOR and code.co_name != "<genexpr>") or any(
        step.opname in ("STORE_ATTR", "STORE_GLOBAL")
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        or (step.opcode in dis.hasname and step.argval in _STATEFUL)
        for step in dis.get_instructions(code)
    )
