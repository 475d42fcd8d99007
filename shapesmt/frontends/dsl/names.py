"""Checking that each name is known, before evaluation, which may skip parts of a statement."""

from collections import ChainMap
from collections.abc import Container, Sequence
from typing import Any

from lark import Token

from shapesmt.errors import UnknownName, did_you_mean
from shapesmt.frontends.dsl.syntax import Source, Syntax, Tree, kind_of
from shapesmt.rules import registry
from shapesmt.rules.operators import PROPERTIES

Scope = ChainMap[str, Any]


def function_named(name: str, scope: Scope) -> Any:
    """A variable that is called `sum` or `pad` does not hide the function."""
    return next((names[name] for names in scope.maps if callable(names.get(name))), None)


def op_named(callee: Tree, scope: Scope) -> str | None:
    """The name in a call such as `linalg.det(x)`, unless a variable has the name of its first part."""
    parts: list[str] = []
    while kind_of(callee) == "attribute":
        assert isinstance(callee, Syntax)
        callee, _, name = callee.children
        parts.insert(0, str(name))
    is_namespace = (
        parts and isinstance(callee, Token) and callee in registry.NAMESPACES and callee not in scope
    )
    return ".".join([str(callee), *parts]) if is_namespace else None


def names_in(trees: Sequence[Tree]) -> list[str]:
    found: list[str] = []
    for tree in trees:
        found += [str(tree)] * (tree.type == "NAME") if isinstance(tree, Token) else names_in(tree.children)
    return found


def snapshot(scope: Scope, trees: Sequence[Tree]) -> Scope:
    """The values of the names in a definition, whose meaning later assignments must not change."""
    own = scope.maps[0]
    return Scope({name: own[name] for name in names_in(trees) if name in own}, *scope.maps[1:])


def check_names(root: Tree, source: Source, scope: Scope, partly_defined: Container[str] = ()) -> None:
    pending = [root]
    while pending:
        tree = pending.pop()
        if isinstance(tree, Token):
            if tree.type == "NAME" and tree not in scope:
                partly = f"`{tree}` has a value on only some paths; assign it before the `if` or the `for`"
                cause = partly if tree in partly_defined else _unknown_name(tree, scope)
                raise UnknownName(cause, source.origin(tree))
            continue
        children = tree.children
        if tree.kind == "attribute":
            children = children[:1]
        elif tree.kind in ("keyword", "property", "merged"):
            children = children[2:]
        elif tree.kind == "dtypes":
            children = []
        elif tree.kind == "call":
            children = children[_check_callee(children[0], source, scope) :]
        pending += reversed(children)


def _check_callee(callee: Tree, source: Source, scope: Scope) -> bool:
    """Whether nothing inside the callee is left to check."""
    if isinstance(callee, Token) and callee.type == "NAME":
        if function_named(callee, scope) is None and not registry.is_op(callee):
            raise source.error(_unknown_op(callee, scope), callee)
        return True
    if dotted := op_named(callee, scope):
        if not registry.is_op(dotted):
            raise source.error(_unknown_op(dotted, scope), callee)
        return True
    if isinstance(callee, Syntax) and callee.kind == "attribute":
        owner, name = callee.children[0], str(callee.children[2])
        is_module = isinstance(owner, Token) and (owner not in scope or isinstance(scope[owner], dict))
        if not is_module and (name in PROPERTIES or not registry.is_op(name, method=True)):
            raise source.error(_unknown_method(name), callee.children[2])
    return False


def _unknown_name(name: str, scope: Scope) -> str:
    if name in ("torch", "F", "nn"):
        return f"ops and dtypes are written without `{name}.`"
    hint = did_you_mean(name, scope) or (
        "; in an op or a block, a size gets its value by standing alone as an axis of a parameter"
        if len(scope.maps) > 2
        else "; declare it with `dim` or `tensor` before this line"
    )
    return f"unknown name `{name}`{hint}"


def _unknown_op(name: str, scope: Scope) -> str:
    if registry.is_op(name, method=True):
        return f"`{name}` is a method; write `x.{name}(...)`"
    if name == "merge":
        return "`merge` makes a type; name it first, as in `type C = merge(A, B)`"
    if name.count(".") == 2 and registry.is_op(packet := name.rpartition(".")[0]):
        return f"write `{packet}(...)`; the arguments choose the overload"
    known = [*registry.op_names(), *(key for key, value in scope.items() if callable(value))]
    hint = did_you_mean(name, known, cutoff=0.7) or "; declare it with `op` before this line"
    return f"unknown op `{name}`{hint}"


def _unknown_method(name: str) -> str:
    if name in PROPERTIES:
        return f"`{name}` is not a method; write it without parentheses"
    return f"tensors have no method `{name}`{did_you_mean(name, registry.op_names())}"
