"""What a model's source says about the line that is running: what catches its errors, and where text goes."""

import ast
import builtins
import dis
import linecache
import os
import re
import sysconfig
from functools import lru_cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Literal

import torch

OURS, TORCH = f"{Path(__file__).parents[2]}{os.sep}", f"{Path(torch.__file__).parent}{os.sep}"
_OVERRIDES = f"{TORCH}overrides.py"
_STANDARD = (sysconfig.get_path("stdlib"), "<frozen")
_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\](\w+)")
_LIBRARIES = ("numpy", "sympy", "z3", "typing_extensions", "packaging")

Owner = Literal["library", "package", "user"]
# Which failures of an op a `try` survives.
Catch = Literal["all", "RuntimeError", "some"]
_OP_ERRORS = (RuntimeError, IndexError, ValueError, AssertionError, ZeroDivisionError, NotImplementedError)
_REPORTS = re.compile(r"print|log|warn|info|debug|error|check|assert|write", re.IGNORECASE)


@lru_cache(maxsize=4096)
def owner_of(file: str) -> Owner:
    """A library holds no model. A package, such as transformers, does, but is not the user's own."""
    if file.startswith((OURS, TORCH)):
        return "library"
    if installed := _INSTALLED.search(file):
        return "library" if installed[1] in _LIBRARIES else "package"
    return "library" if file.startswith(_STANDARD) else "user"


def is_plumbing(code: CodeType) -> bool:
    """Code on the way from an op's caller to its rule. A real run does not stop at those lines."""
    if code.co_filename.startswith(TORCH):
        return code.co_filename == _OVERRIDES or "handle_torch_function" in code.co_names
    return code.co_filename.startswith(OURS)


@lru_cache(maxsize=1024)
def syntax_of(code: CodeType, file: str) -> tuple[ast.AST, ...] | None:
    """The syntax of one function, with the file's line numbers; None if there is no source."""
    lines, first = linecache.getlines(file), code.co_firstlineno
    last = max(end or first for _, end, _, _ in code.co_positions())
    indented = first <= len(lines) and lines[first - 1][:1].isspace()
    padding = "if 1:" * indented + "\n" * (first - 1)
    # A lambda, or a function that ends in a bracket, may not parse alone.
    for text in (padding + "".join(lines[first - 1 : last]), "".join(lines)) if lines else ():
        try:
            return tuple(ast.walk(ast.parse(text)))
        except SyntaxError, ValueError:
            continue
    return None


def holds(first: ast.stmt, last: ast.stmt, line: int) -> bool:
    return first.lineno <= line <= (last.end_lineno or last.lineno)


def _last_name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _catch(kinds: list[ast.expr]) -> Catch | None:
    names = [_last_name(part) for kind in kinds for part in getattr(kind, "elts", [kind])]
    if "Exception" in names or "BaseException" in names:
        return "all"
    if "RuntimeError" in names:
        return "RuntimeError"
    classes = [getattr(builtins, name, object) for name in names if name != "OutOfMemoryError"]
    return "some" if any(issubclass(error, kind) for error in _OP_ERRORS for kind in classes) else None


def _goes_on(handler: ast.ExceptHandler) -> bool:
    leaves = any(isinstance(node, ast.Return | ast.Continue | ast.Break) for node in ast.walk(handler))
    return leaves or not isinstance(handler.body[-1], ast.Raise)


def _caught_by(node: ast.Try | ast.With) -> Catch | None:
    if isinstance(node, ast.With):
        calls = [item.context_expr for item in node.items if isinstance(item.context_expr, ast.Call)]
        return _catch([kind for call in calls if _last_name(call.func) == "suppress" for kind in call.args])
    catches = [(_catch([h.type or ast.Name("BaseException")]), _goes_on(h)) for h in node.handlers]
    relevant = [(catch, goes_on) for catch, goes_on in catches if catch]
    if not any(goes_on for _, goes_on in relevant):
        return None
    return relevant[0][0] if len(relevant) == 1 else "some"


@lru_cache(maxsize=4096)
def _catch_at(code: CodeType, file: str, line: int) -> Catch | None:
    nodes = syntax_of(code, file)
    if nodes is None:
        steps = [step.opname for step in dis.get_instructions(code)]
        return "some" if steps.count("PUSH_EXC_INFO") > steps.count("WITH_EXCEPT_START") else None
    around = [n for n in nodes if isinstance(n, ast.Try | ast.With) and holds(n.body[0], n.body[-1], line)]
    return next(filter(None, map(_caught_by, reversed(around))), None)


def catch_in(frame: FrameType) -> Catch | None:
    """Whether the model would go on if an op failed here."""
    code = frame.f_code
    if not code.co_exceptiontable or owner_of(code.co_filename) == "library":
        return None
    return _catch_at(code, code.co_filename, frame.f_lineno)


@lru_cache(maxsize=4096)
def _is_message_at(code: CodeType, file: str, line: int) -> bool:
    nodes = syntax_of(code, file) or ()
    around = [node for node in nodes if isinstance(node, ast.stmt) and holds(node, node, line)]
    match around[-1] if around else None:
        case ast.Raise():
            return True
        case ast.Assert(test=test):
            return not any(isinstance(n, ast.JoinedStr) or _last_name(n) == "str" for n in ast.walk(test))
        case ast.Expr(value=ast.Call(func=function)):
            return bool(_REPORTS.search(_last_name(function)))
        case ast.Assign() | ast.AugAssign() as statement:
            blocks = (getattr(node, part, None) for node in nodes for part in ("body", "orelse"))
            return any(
                isinstance(b, list) and statement in b and isinstance(b[-1], ast.Raise) for b in blocks
            )
    return False


def makes_message(frame: FrameType) -> bool:
    """Whether text that is made here is only raised or printed, so that it cannot steer the model."""
    code = frame.f_code
    return owner_of(code.co_filename) == "library" or _is_message_at(code, code.co_filename, frame.f_lineno)


def is_deliberate(error: BaseException) -> bool:
    """Whether it comes from a `raise` or an `assert`."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    return entry is not None and dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"


def _ends(step: dis.Instruction) -> set[object]:
    """Where its expression starts and ends in the source."""
    line, last_line, column, last_column = step.positions or (None,) * 4
    return {(line, column), (last_line, last_column)}


@lru_cache(maxsize=1024)
def tests_identity(code: CodeType) -> bool:
    """Whether it has an `is` with True or False on either side, which only a real bool passes."""
    steps = list(dis.get_instructions(code))
    bools = {end for step in steps if type(step.argval) is bool for end in _ends(step)}
    return any(step.opname == "IS_OP" and not bools.isdisjoint(_ends(step)) for step in steps)
