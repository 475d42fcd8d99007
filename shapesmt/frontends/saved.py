"""Constraints as versioned JSON.

Terms are stored once each, in a table of operations in which an entry refers only to earlier ones. They are
rebuilt through the constructors, so a stored spec does not depend on any release's normal form.
"""

import json
from typing import Any, get_args

from shapesmt.errors import Origin, SpecError
from shapesmt.spec.choices import labels_of
from shapesmt.spec.constraints import (
    Assumption,
    Cases,
    Constraints,
    DimDeclaration,
    Extent,
    Gap,
    Hazard,
    Language,
    Message,
    Outcome,
    Requirement,
    check_dim_name,
)
from shapesmt.spec.devices import CPU, device_named
from shapesmt.spec.dtypes import ONNX_ONLY, dtype_named
from shapesmt.spec.tensor import Layout, TensorType, Values
from shapesmt.terms import (
    Formula,
    Label,
    Node,
    Real,
    Term,
    Var,
    as_atom,
    maximum,
    product,
    term_of,
    total,
    variable,
    walk,
)
from shapesmt.terms.nodes import ROUNDINGS
from shapesmt.terms.rewriting import CONSTRUCTORS

FORMAT = "shapesmt-spec"
VERSION = 2

_INT, _BOOL, _FLOAT = (int, Term), (bool, Formula), (float, Real)


def to_json(constraints: Constraints) -> str:
    return json.dumps(_Encoder().document(constraints))


def from_json(text: str, file: str) -> Constraints:
    try:
        document = json.loads(text)
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise SpecError("this JSON is not a saved spec")
        if document["version"] == 1:
            _upgrade(document)
        elif document["version"] != VERSION:
            found = repr(document["version"])
            raise SpecError(
                f"this release reads format versions up to {VERSION}, not {found}; upgrade shapesmt"
            )
        return _Decoder(document).constraints()
    except json.JSONDecodeError as error:
        raise SpecError(
            f"this is not valid JSON: {error.msg}", Origin(file, error.lineno, error.colno)
        ) from None
    except SpecError as error:
        raise error.at(Origin(file)) from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise SpecError(
            f"the saved spec is damaged ({type(error).__name__}: {error})", Origin(file)
        ) from None


def _upgrade(document: dict[str, Any]) -> None:
    """Version 1 has no choices, and its tensors are on the CPU, without grad."""
    for dim in document["dims"]:
        dim.update(labels=[], is_implicit=False)
    for requirement in document["requirements"]:
        requirement["module"] = ""
    lists = [*document["tensors"].values(), *(item["operands"] for item in document["requirements"])]
    for _, tensor in (pair for pairs in lists for pair in pairs):
        tensor.update(device=CPU, requires_grad=False)


class _Encoder:
    def __init__(self) -> None:
        self._table: list[list[Any]] = []
        self._index: dict[Node, int] = {}

    def _ref(self, value: object) -> Any:
        """A constant stands for itself, and `[i]` for entry i of the table."""
        if not isinstance(value, Node):
            return value
        for node in walk([value], self._index):
            entry: list[Any]
            if isinstance(node, Var):
                entry = [node.role, node.name, *node.labels]
            elif isinstance(node, Term):
                entry = ["sum", node.constant, *([c, *(self._index[a] for a in m)] for m, c in node.items)]
            else:
                entry = [node.op, *map(self._ref, node.args)]
            self._index[node] = len(self._table)
            self._table.append(entry)
        return [self._index[value]]

    def _refs(self, values: tuple[object, ...]) -> list[Any]:
        return [self._ref(value) for value in values]

    def _tensor(self, x: TensorType) -> dict[str, Any]:
        return {
            "dtype": x.dtype,
            "shape": self._refs(x.shape),
            "layout": x.layout
            and {"strides": self._refs(x.layout.strides), "known": self._ref(x.layout.known)},
            "values": x.values and self._refs(x.values[:3]),
            "device": x.device,
            "requires_grad": x.requires_grad,
        }

    def _arms(self, value: Cases[TensorType]) -> list[Any]:
        return [[self._ref(path), self._tensor(x)] for path, x in value.arms]

    def _record(self, item: object, *names: str) -> dict[str, Any]:
        encoders: dict[str, Any] = {
            "origin": list,
            "message": self._refs,
            "extent": vars,
            "operands": lambda operands: [[label, self._tensor(x)] for label, x in operands],
        }
        return {name: encoders.get(name, self._ref)(getattr(item, name)) for name in (*names, "origin")}

    def document(self, spec: Constraints) -> dict[str, Any]:
        record = self._record
        return {
            "format": FORMAT,
            "version": VERSION,
            "file": spec.file,
            "language": spec.language,
            "dims": [
                record(dim, "name", "extent", "text", "admits_zero", "labels", "is_implicit")
                for dim in spec.dims.values()
            ],
            "outcomes": [record(item, "var", "lower", "upper", "op", "is_loose") for item in spec.outcomes],
            "assumptions": [record(item, "condition", "text") for item in spec.assumptions],
            "requirements": [
                record(item, "demand", "when", "message", "text", "operands", "module")
                for item in spec.requirements
            ],
            "hazards": [record(item, "condition", "message") for item in spec.hazards],
            "gaps": [record(item, "condition", "reason", "trusted", "only_bars_proof") for item in spec.gaps],
            "tensors": {name: self._arms(value) for name, value in spec.tensors.items()},
            "inputs": list(spec.inputs),
            "reassigned_inputs": {
                name: self._arms(value)
                for name, value in spec.inputs.items()
                if value is not spec.tensors.get(name)
            },
            "notes": spec.notes,
            "terms": self._table,
        }


def _typed(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError(f"expected {types[0].__name__}, found {type(value).__name__}")
    return value


def _labels(labels: list[Any]) -> tuple[Label, ...]:
    if labels and list(labels_of(labels)) != labels:
        raise ValueError("the values of a choice are not in order")
    return tuple(labels)


def _origin(item: dict[str, Any]) -> Origin:
    kinds = (str, int, int, str, int)
    return Origin(*(_typed(part, kind) for part, kind in zip(item["origin"], kinds, strict=True)))


class _Decoder:
    def __init__(self, document: dict[str, Any]) -> None:
        self._document = document
        self._table: list[Any] = []
        self._variables: set[Var] = set()
        for op, *args in document["terms"]:
            self._table.append(self._entry(op, args))

    def _entry(self, op: str, args: list[Any]) -> Any:
        if op in ("dim", "outcome"):
            check_dim_name(args[0])
            self._variables.add(
                var := variable(args[0], "dim" if op == "dim" else "outcome", labels=_labels(args[1:]))
            )
            return term_of(var)
        if op == "sum":
            parts = [
                product([_typed(c, int), *(self._get([i], *_INT) for i in factors)])
                for c, *factors in args[1:]
            ]
            return total([_typed(args[0], int), *parts])
        takes_doubles = op in (*ROUNDINGS, "sqrt", "log2", "log") or (op.startswith("f") and op != "float")
        kinds = [_BOOL if op in ("and", "or") else _FLOAT if takes_doubles else _INT] * len(args)
        kinds[:1] = [_BOOL] if op == "if" else kinds[:1]
        return CONSTRUCTORS[op](*(self._get(arg, *kind) for arg, kind in zip(args, kinds, strict=True)))

    def _get(self, ref: Any, *types: type) -> Any:
        return _typed(self._table[ref[0]] if isinstance(ref, list) else ref, *types)

    def _sizes(self, refs: list[Any]) -> tuple[Any, ...]:
        return tuple(self._get(ref, *_INT) for ref in refs)

    def _message(self, item: dict[str, Any]) -> Message:
        return tuple(self._get(part, str, *_INT) for part in item["message"])

    def _condition(self, item: dict[str, Any], name: str = "condition") -> Any:
        return self._get(item[name], *_BOOL)

    def _tensor(self, item: dict[str, Any]) -> TensorType:
        layout, values = item["layout"], item["values"]
        return TensorType(
            self._sizes(item["shape"]),
            item["dtype"] if item["dtype"] in ONNX_ONLY else dtype_named(item["dtype"]),
            layout and Layout(self._sizes(layout["strides"]), self._condition(layout, "known")),
            values and Values(*(self._get(ref, *_INT, bool, type(None)) for ref in values)),
            device_named(item["device"]),
            _typed(item["requires_grad"], bool),
        )

    def _tensors(self, items: dict[str, Any]) -> dict[str, Cases[TensorType]]:
        is_partial = bool(self._document["gaps"])
        return {
            name: Cases(tuple((self._get(path, *_BOOL), self._tensor(x)) for path, x in arms), is_partial)
            for name, arms in items.items()
        }

    def _dim(self, item: dict[str, Any]) -> DimDeclaration:
        check_dim_name(item["name"])
        values = item["extent"]["values"]
        extent = (
            Extent.of(values) if values else Extent(_typed(item["extent"]["min"], int), item["extent"]["max"])
        )
        labels = _labels(item["labels"])
        return DimDeclaration(
            item["name"],
            Extent(0, len(labels) - 1) if labels else extent,
            _origin(item),
            _typed(item["text"], str),
            bool(item["admits_zero"]),
            labels,
            bool(item["is_implicit"]),
        )

    def _outcome(self, item: dict[str, Any]) -> Outcome:
        lower, upper = (
            maximum(self._get(item["lower"], *_INT), 0),
            self._get(item["upper"], *_INT, type(None)),
        )
        var = _typed(as_atom(self._get(item["var"], Term)), Var)
        return Outcome(
            var, lower, upper, _typed(item["op"], str), _origin(item), _typed(item["is_loose"], bool)
        )

    def _requirement(self, item: dict[str, Any]) -> Requirement:
        operands = tuple((_typed(label, str), self._tensor(x)) for label, x in item["operands"])
        demand, when = self._condition(item, "demand"), self._condition(item, "when")
        return Requirement(
            demand,
            when,
            self._message(item),
            _origin(item),
            _typed(item["text"], str),
            operands,
            _typed(item["module"], str),
        )

    def constraints(self) -> Constraints:
        saved = self._document
        if saved["language"] not in get_args(Language):
            raise ValueError("unknown language")
        tensors = self._tensors(saved["tensors"])
        declared = tensors | self._tensors(saved.get("reassigned_inputs", {}))
        result = Constraints(
            _typed(saved["file"], str),
            saved["language"],
            dims={dim.name: dim for dim in map(self._dim, saved["dims"])},
            assumptions=[
                Assumption(self._condition(a), _origin(a), _typed(a["text"], str))
                for a in saved["assumptions"]
            ],
            outcomes=[*map(self._outcome, saved["outcomes"])],
            requirements=[*map(self._requirement, saved["requirements"])],
            hazards=[Hazard(self._condition(h), self._message(h), _origin(h)) for h in saved["hazards"]],
            gaps=[
                Gap(
                    self._condition(g),
                    _typed(g["reason"], str),
                    _origin(g),
                    _typed(g["trusted"], int, type(None)),
                    _typed(g["only_bars_proof"], bool),
                )
                for g in saved["gaps"]
            ],
            tensors=tensors,
            inputs={name: declared[name] for name in saved["inputs"] if name in declared},
            notes=[_typed(note, str) for note in saved["notes"]],
        )
        if self._variables - set(result.variables()):
            raise ValueError("a term uses a size that is not declared")
        return result
