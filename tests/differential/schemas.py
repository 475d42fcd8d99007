"""Rewrites aten_schemas.txt from the installed torch: python -m tests.differential.schemas"""

import re
from pathlib import Path

import torch

from shapesmt.rules import schemas
from shapesmt.rules.registry import RULES

FILE = Path(schemas.__file__).with_name("aten_schemas.txt")
_KINDS = {"number": "Scalar", **dict.fromkeys(("ScalarType", "Layout", "Device", "MemoryFormat"), "str")}


def _kind(of, length, takes_numbers):
    if isinstance(of, torch.OptionalType):
        return _kind(of.getElementType(), length, False) + "?"
    if isinstance(of, torch.ListType):
        return f"{_kind(of.getElementType(), None, False)}[{length or ''}]"
    kind = _KINDS.get(str(of), str(of))
    if kind not in schemas.KINDS:
        raise TypeError(kind)
    return "Operand" if kind == "Tensor" and takes_numbers else kind


def _length(schema, argument):
    """One integer can stand for an `int[2]`, but not for a `SymInt[2]`."""
    return None if re.search(rf"SymInt\[\d+\]\?? {argument.name}\b", str(schema)) else argument.N


def _lines(name, dispatched):
    found = torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    takes_out = any("out" in rule.signature.parameters for rule in RULES[f"aten.{name}"])
    for schema in found:
        # Most of TorchScript's own overloads are for numbers, lists and strings.
        is_plain = not schema.overload_name and all(str(a.type) == "Tensor" for a in schema.arguments[:1])
        if f"aten::{name}.{schema.overload_name}".rstrip(".") not in dispatched and not is_plain:
            continue
        if any(a.is_out for a in schema.arguments) and not takes_out:
            continue
        numbers = torch._C._should_allow_numbers_as_tensors(name)
        try:
            kinds = [
                _kind(a.real_type, _length(schema, a), numbers and not a.is_write) for a in schema.arguments
            ]
        except TypeError:
            continue
        words = [
            f"{'*' * a.kwarg_only}{a.name}:{kind}{'=' * a.has_default_value()}"
            for a, kind in zip(schema.arguments, kinds, strict=True)
        ]
        yield " ".join([name, *words]) + "\n"


def text():
    dispatched = set(torch._C._dispatch_get_all_op_names())
    names = sorted(name.removeprefix("aten.") for name in RULES if name.startswith("aten."))
    return "".join(line for name in names for line in dict.fromkeys(_lines(name, dispatched)))


if __name__ == "__main__":
    FILE.write_text(text())
