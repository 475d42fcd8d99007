"""An exported program's JSON, checked and turned into plain records."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from shapesmt.errors import LimitError, SpecError
from shapesmt.spec.devices import CPU

SCHEMA_MAJOR = 8
MAX_GRAPH_DEPTH = 16
_DTYPES = {
    1: "uint8", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "float16", 7: "float32", 8: "float64",
    9: "complex32", 10: "complex64", 11: "complex128", 12: "bool", 13: "bfloat16", 28: "uint16",
    29: "float8_e4m3fn", 30: "float8_e5m2", 34: "uint32", 35: "uint64",
}  # fmt: skip
_FORMATS = {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format"}
_ENUMS = {"as_scalar_type": _DTYPES, "as_memory_format": _FORMATS, "as_layout": {7: "strided"}}
_PLAIN = {"as_int": int, "as_bool": bool, "as_string": str, "as_operator": str}
_UNIONS = ("as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor")
_LISTS = {
    "as_nested_tensors": "as_tensors", "as_int_lists": "as_ints", "as_float_lists": "as_floats",
    **{f"{kind}s": kind for kind in ("as_tensor", "as_int", "as_float", "as_string", "as_bool", *_UNIONS)},
}  # fmt: skip
_STORED = {"parameter": "parameter_name", "buffer": "buffer_name", "tensor_constant": "tensor_constant_name"}
_POSITIONAL = 1


@dataclass(frozen=True)
class Ref:
    """A graph's input, or a node's result."""

    name: str


@dataclass(frozen=True)
class Opaque:
    """An argument that no rule takes."""

    what: str


class Node(NamedTuple):
    target: str
    args: list[Any]
    kwargs: dict[str, Any]
    outputs: list[Any]
    stack_trace: str
    module_stack: str


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: list[Any]
    nodes: list[Node]
    outputs: list[Any]


class TensorMeta(NamedTuple):
    """A size is a number or sympy's text. The strides are the example's, and None if it has none."""

    dtype: str | None
    sizes: list[int | str]
    strides: list[int] | None
    device: str
    is_meta: bool
    offset: int


class UserInput(NamedTuple):
    """`value` is a TensorMeta, an integer's size expression, or None for anything else."""

    ref: Ref | None
    value: TensorMeta | int | str | None
    # What an input without a `ref` was fixed to.
    constant: Any = None


class Stored(NamedTuple):
    ref: Ref
    path: str
    meta: TensorMeta


class Program(NamedTuple):
    graph: Graph
    user_inputs: list[UserInput]
    stored: list[Stored]
    # Those of the graph's outputs that the caller gets.
    returned: list[Any]
    ranges: dict[str, tuple[int | None, int | None]]
    guards: list[str]
    argument_names: list[str]
    input_tree: str
    # Those of each type of named tuple.
    fields: dict[str, list[str]]


@contextmanager
def well_formed(name: str) -> Iterator[None]:
    """Whatever goes wrong while JSON is taken apart is the JSON's fault."""
    try:
        yield
    except SpecError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise SpecError(f"the archive is damaged: {name!r} breaks torch's schema: {cause[:200]}") from None


def checked[T](value: object, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, not {type(value).__name__}")
    return value


def _only(union: Any) -> tuple[str, Any]:
    if len(checked(union, dict)) != 1:
        raise ValueError("a union needs exactly one field")
    return next(iter(union.items()))  # type: ignore[no-any-return]


def refs_in(value: object) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from refs_in(item)


def _device(device: Any) -> str:
    """A program on the meta device stands for the same program on the CPU."""
    kind, index = checked(device["type"], str), device.get("index")
    return CPU if kind in (CPU, "meta") else f"{kind}:{checked(index, int)}" if index else kind


def _argument(kind: str, value: Any, depth: int = 0) -> Any:
    if kind in ("as_tensor", "as_custom_obj", "as_name"):
        return Ref(checked(value if kind == "as_name" else value["name"], str))
    if kind in _PLAIN:
        # torch writes the flags in a list of sizes, and the reverse, as they come.
        return (
            value if type(value) in (int, bool) and _PLAIN[kind] is not str else checked(value, _PLAIN[kind])
        )
    if kind in _LISTS:
        return [_argument(_LISTS[kind], item) for item in checked(value, list)]
    if kind in _UNIONS:
        return _argument(*_only(value), depth)
    if kind in _ENUMS:
        return _ENUMS[kind].get(value) or Opaque(f"{kind[3:].replace('_', ' ')} {checked(value, int)}")
    match kind:
        case "as_none":
            return None
        case "as_float":
            return float(value)  # an infinity is written as a word
        case "as_complex":
            return complex(float(value["real"]), float(value["imag"]))
        case "as_device":
            return _device(value)
        case "as_graph":
            return _graph(value["graph"], depth + 1)
    return Opaque(f"an argument of the kind {kind!r}")


def _arguments(unions: Any, depth: int = 0) -> list[Any]:
    return [_argument(*_only(union), depth) for union in checked(unions, list)]


def _node(node: Any, depth: int) -> Node:
    target, args, kwargs = checked(node["target"], str), [], {}
    for given in node["inputs"]:
        name, value = checked(given["name"], str), _argument(*_only(given["arg"]), depth)
        is_op = target.startswith("torch.ops.")
        if given.get("kind") == _POSITIONAL or not name or not is_op:
            args.append(value)
        else:
            kwargs[name] = value
    notes = (checked(node["metadata"].get(key, ""), str) for key in ("stack_trace", "nn_module_stack"))
    return Node(target, args, kwargs, _arguments(node["outputs"]), *notes)


def _graph(graph: Any, depth: int) -> Graph:
    if depth > MAX_GRAPH_DEPTH:
        raise LimitError(f"graphs nested more than {MAX_GRAPH_DEPTH} deep are past the limit")
    nodes = [_node(node, depth) for node in checked(graph["nodes"], list)]
    result = Graph(_arguments(graph["inputs"]), nodes, _arguments(graph["outputs"]))
    defined = set(refs_in(result.inputs))
    steps = [([n.args, list(n.kwargs.values())], n.outputs) for n in nodes]
    for used, made in [*steps, (result.outputs, [])]:
        for ref in refs_in(used):
            if ref not in defined:
                raise ValueError(f"{ref.name!r} is used before it is made")
        defined.update(refs_in(made))
    return result


def _size(size: Any) -> int | str:
    kind, value = _only(size)
    if kind != "as_int":
        return checked(value["expr_str"], str)
    if not -(2**63) <= checked(value, int) < 2**63:
        raise ValueError("a size does not fit in 64 bits")
    return value  # type: ignore[no-any-return]


def _example(size: Any) -> int | None:
    if isinstance(value := _size(size), int):
        return value
    hint = size["as_expr"].get("hint")
    return checked(hint["as_int"], int) if hint else None


def tensor_meta(meta: Any) -> TensorMeta:
    sizes, examples = [_size(size) for size in meta["sizes"]], [_example(size) for size in meta["strides"]]
    strides, offset = (
        [stride for stride in examples if stride is not None],
        _example(meta["storage_offset"]) or 0,
    )
    if any(isinstance(number, int) and number < 0 for number in (*sizes, *strides, offset)):
        raise ValueError("a size or a stride is negative")
    dtype = _DTYPES.get(meta["dtype"]) if meta["layout"] in _ENUMS["as_layout"] else None
    device, has_strides = meta["device"], len(strides) == len(sizes)
    return TensorMeta(
        dtype, sizes, strides if has_strides else None, _device(device), device["type"] == "meta", offset
    )


def _user_input(spec: Any, graph: Any) -> UserInput:
    kind, value = _only(spec["arg"])
    if not isinstance(ref := _argument(kind, value), Ref):
        return UserInput(None, None, ref)
    if kind == "as_tensor":
        return UserInput(ref, tensor_meta(graph["tensor_values"][ref.name]))
    return UserInput(ref, _size(graph["sym_int_values"][ref.name]) if kind == "as_sym_int" else None)


def _bound(value: Any) -> int | None:
    return None if value is None or abs(checked(value, int)) >= 2**63 - 2 else value


def program_of(saved: Any) -> Program:
    if (major := checked(saved["schema_version"]["major"], int)) != SCHEMA_MAJOR:
        raise SpecError(
            f"the program has version {major} of torch's schema, and shapesmt reads version {SCHEMA_MAJOR}; "
            "export it again with torch 2.13"
        )
    module = saved["graph_module"]
    graph, signature = _graph(module["graph"], 0), module["signature"]
    user_inputs, stored = [], []
    for kind, spec in map(_only, signature["input_specs"]):
        if kind in _STORED:
            ref = _argument("as_tensor", spec["arg"])
            meta = tensor_meta(module["graph"]["tensor_values"][ref.name])
            stored.append(Stored(ref, checked(spec[_STORED[kind]], str), meta))
        elif kind in ("user_input", "constant_input"):
            user_inputs.append(
                _user_input(spec, module["graph"])
                if kind == "user_input"
                else UserInput(None, None, _argument(*_only(spec["value"])))
            )
    kinds = [_only(spec)[0] for spec in signature["output_specs"]]
    if len(kinds) != len(graph.outputs) or len(signature["input_specs"]) != len(graph.inputs):
        raise ValueError("the signature does not fit the graph")
    call = next((entry["signature"] for entry in module["module_call_graph"][:1]), None) or {}
    return Program(
        graph,
        user_inputs,
        stored,
        [output for output, kind in zip(graph.outputs, kinds, strict=True) if kind == "user_output"],
        {
            text: (_bound(r["min_val"]), _bound(r["max_val"]))
            for text, r in saved["range_constraints"].items()
        },
        [checked(guard, str) for guard in checked(saved.get("guards_code", []), list)],
        [checked(name, str) for name in call.get("forward_arg_names") or []],
        checked(call.get("in_spec", ""), str),
        {name: t["field_names"] for name, t in module.get("treespec_namedtuple_fields", {}).items()},
    )
