"""What can be asked about: each kind of source becomes a graph, with the functions that it may call."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import onnx
import onnx_ir as ir

from shapesmt.errors import Origin, SpecError, did_you_mean
from shapesmt.frontends.onnx.loading import read_model
from shapesmt.frontends.onnx.places import Places
from shapesmt.frontends.onnx.schemas import imported_opsets

type Functions = dict[ir.OperatorIdentifier, ir.Function]


class Subject(NamedTuple):
    body: ir.Graph | ir.Function
    opsets: Mapping[str, int]
    functions: Functions
    places: Places
    # Where each onnxscript function is defined, since its nodes keep no lines.
    definitions: dict[ir.Function, Origin]


def subject_of(
    source: object, function: str | None, functions: Iterable[object], opset: int | None
) -> Subject:
    newest = onnx.defs.onnx_opset_version()
    if opset is not None and not (isinstance(opset, int) and 1 <= opset <= newest):
        raise SpecError(f"opset must be a number from 1 to {newest}, not {opset!r}")
    definitions: dict[ir.Function, Origin] = {}
    known: Functions = {}
    body: ir.Graph | ir.Function
    for given in functions:
        if not (found := list(_functions_in(given, definitions))):
            raise SpecError(f"`functions` must hold functions, not {type(given).__name__}")
        known |= {each.identifier(): each for each in found}
    if isinstance(source, str | os.PathLike | onnx.ModelProto | ir.Model):
        loaded = read_model(source)
        body, places = loaded.model.graph, Places(loaded.file, loaded.text)
        known |= loaded.model.functions
    elif isinstance(source, onnx.GraphProto | ir.Graph):
        places = Places("<graph>")
        body = (
            source if isinstance(source, ir.Graph) else read_model(onnx.ModelProto(graph=source)).model.graph
        )
    elif found := list(_functions_in(source, definitions)):
        body = found[0]
        places = Places(definitions[body].file if body in definitions else "<function>")
        known |= {each.identifier(): each for each in found}
    else:
        kinds = "a path, a model, a graph, a FunctionProto or a function under onnxscript's `@script()`"
        raise SpecError(f"expected {kinds}, not {type(source).__name__}")
    opsets = opsets_of(body, {})
    if opset is not None and opsets.get("", opset) != opset:
        cause = f"opset={opset} is for a graph that states none, and this one imports opset {opsets['']}"
        raise SpecError(cause, Origin(places.file))
    if isinstance(source, onnx.GraphProto | ir.Graph):
        versions = onnx.defs.C.schema_version_map()
        opsets = {domain: last for domain, (_, last) in versions.items()} | {"": opset or newest} | opsets
    if function is not None:
        body = _function_named(function, known, places.file)
        opsets = opsets_of(body, opsets)
    return Subject(body, opsets, known, places, definitions)


def opsets_of(body: ir.Graph | ir.Function, around: Mapping[str, int]) -> dict[str, int]:
    return {**around, **imported_opsets(body.opset_imports)}


def _functions_in(source: Any, definitions: dict[ir.Function, Origin]) -> Iterator[ir.Function]:
    """The function, and after one of onnxscript's, those that it calls. Nothing if it is not a function."""
    if isinstance(source, ir.Function):
        yield source
    elif isinstance(source, onnx.FunctionProto):
        yield from read_model(onnx.ModelProto(graph={}, functions=[source])).model.functions.values()
    elif _is_scripted(source):
        # onnxscript's own list of callees goes by name alone, and so loses one of two from different domains.
        scripts: list[Any] = [source]
        for script in scripts:
            code = script.function.__code__
            definitions[script.function_ir] = Origin(code.co_filename, code.co_firstlineno)
            yield script.function_ir
            for node in script.function_ir.all_nodes():
                if _is_scripted(callee := node.meta.get("callee")) and callee not in scripts:
                    scripts.append(callee)


def _is_scripted(source: object) -> bool:
    """A function that onnxscript only traces has no graph of its own, and lacks this method."""
    return hasattr(source, "to_function_proto") and hasattr(source, "function_ir")


def _function_named(name: str, functions: Functions, file: str) -> ir.Function:
    full_names = {full_name_of(*key): function for key, function in functions.items()}
    matches = [full for full, function in full_names.items() if function.name == name]
    if name in full_names or len(matches) == 1:
        return full_names[name if name in full_names else matches[0]]
    if matches:
        raise SpecError(f"several functions are named `{name}`: {', '.join(matches)}", Origin(file))
    hint = did_you_mean(name, [function.name for function in functions.values()])
    raise SpecError(f"there is no function `{name}`{hint}", Origin(file))


def full_name_of(domain: str, name: str, overload: str) -> str:
    """As a call is written in ONNX's text form."""
    return f"{domain}{'.' * bool(domain)}{name}{':' * bool(overload)}{overload}"
