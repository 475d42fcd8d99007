"""onnxruntime's own ops. ONNX has no schema for them, so a rule's parameters say which nodes it covers."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from inspect import Signature, signature
from typing import Any, get_origin

from shapesmt.frontends.onnx.registry import Op
from shapesmt.frontends.text import excerpt
from shapesmt.spec.tracing import unknown

# These change only the numbers in a result.
_HARMLESS = frozenset((
    "accuracy_level", "alpha", "epsilon", "interleaved", "local_window_size", "mask_filter_value",
    "rotary_interleaved", "scale", "smooth_softmax", "softcap",
))  # fmt: skip


@cache
def _signature(function: Callable[..., Any]) -> Signature:
    return signature(function)


def apply_extension(rule: Op, inputs: Sequence[object], attributes: Mapping[str, Any], outputs: int) -> Any:
    form = _signature(rule.function)
    given = {name: value for name, value in attributes.items() if name not in _HARMLESS}
    for name, value in given.items():
        kind = form.parameters[name].annotation if name in rule.keywords else None
        if type(value) is not (get_origin(kind) or kind):
            unknown(f"{{op}} has no rule for this attribute `{excerpt(name)}`")
    if "outputs" in rule.keywords:
        given["outputs"] = outputs
    inputs = list(inputs)
    while inputs and inputs[-1] is None:
        inputs.pop()
    try:
        bound = form.bind(*inputs, **given)
    except TypeError as error:
        unknown(f"{{op}} has no rule for a node of this form ({error})")
    for name, x in bound.arguments.items():
        if name not in given and not isinstance(x, form.parameters[name].annotation):
            unknown(f"{{op}} has no rule for a node without a tensor as its {name}")
    return rule.function(*inputs, **given)
