"""What ops say of dtypes beyond their schemas' type variables: through attributes and containers."""

from collections.abc import Callable
from functools import partial

import onnx_ir as ir

from shapesmt.errors import SpecError
from shapesmt.frontends.onnx.deduction.sites import Open, Site
from shapesmt.frontends.onnx.deduction.typesets import (
    BY_NAME,
    TENSORS,
    TENSORS_AND_SEQUENCES,
    Tie,
    named,
    of_type,
    tensor,
)
from shapesmt.frontends.onnx.element_types import name_of

type Rule = Callable[[Site], None]

_LITERALS = {"int": "int64", "float": "float32", "string": "string"}
_WITHOUT_MEAN = named(["bool", "string", "complex64", "complex128"])


def follow_attribute(site: Site, name: str, variable: int | None) -> bool:
    """Gives the variable the dtype that an attribute names or holds. False if there is no such attribute."""
    found = site.attribute(name)
    if isinstance(found, Open):
        site.tie([site.variable_of(found), variable], types=TENSORS)
        return True
    if found is None:
        return False
    value = found.attribute.value
    if isinstance(value, str):  # as in opset 1
        if value not in ir.DataType.__members__:
            raise SpecError(f"`{value}` is not the name of an ONNX element type")
        value = ir.DataType[value]
    if value == 0 and name == "output_dtype":
        return False
    try:
        code = value if isinstance(value, int) else value.dtype
    except ValueError as error:  # onnx_ir reads a tensor's dtype only now
        raise SpecError(f"the tensor in `{name}` is malformed: {error}") from None
    site.allow(variable, tensor(code))
    return True


def _by_attribute(name: str, otherwise: str | int | None = None) -> Rule:
    """Without the attribute, the output has the dtype `otherwise`, or that of the input of that number."""

    def rule(site: Site) -> None:
        output = site.outputs[0]
        if follow_attribute(site, name, output):
            return
        if isinstance(otherwise, str):
            site.allow(output, BY_NAME[otherwise])
        elif otherwise is not None:
            site.tie([site.inputs[otherwise], output])

    return rule


def _like_input(site: Site, tie: Tie = Tie.TYPE) -> None:
    site.tie([site.inputs[0], site.outputs[0]], tie)


def _constant(site: Site) -> None:
    names = [name for name in site.node.attributes if site.attribute(name)]
    if len(names) != 1:
        if names and all(isinstance(site.attribute(name), Open) for name in names):
            return site.unknown("the dtype of Constant depends on which attribute the caller gives")
        raise SpecError(f"Constant needs one attribute with its value, and there are {len(names)}")
    if literal := _LITERALS.get(names[0].removeprefix("value_").removesuffix("s")):
        site.allow(site.outputs[0], BY_NAME[literal])
    else:
        follow_attribute(site, names[0], site.outputs[0])


def _bit_cast(site: Site) -> None:
    follow_attribute(site, "to", site.outputs[0])
    _like_input(site, Tie.WIDTH)


def _quantize(site: Site) -> None:
    if not follow_attribute(site, "output_dtype", site.outputs[0]) and site.input(2) is None:
        site.allow(site.outputs[0], BY_NAME["uint8"])


def _layer_normalization(site: Site) -> None:
    for statistic in site.outputs[1:]:
        if statistic is not None and not follow_attribute(site, "stash_type", statistic):
            site.allow(statistic, BY_NAME["float32"])


def _linear_attention(site: Site) -> None:
    if site.input(3) is None:
        site.tie([site.inputs[0], *site.outputs[1:]])


def _scatter(site: Site) -> None:
    if site.scope.opsets[""] >= 29 and site.setting("reduction") == "mean":
        site.allow(site.inputs[0], TENSORS & ~_WITHOUT_MEAN)


def _mean_variance_normalization(site: Site) -> None:
    # Before opset 29 it is checked as its function body, which adds float32 constants to the input.
    if site.scope.opsets[""] < 29:
        site.allow(site.inputs[0], BY_NAME["float32"])


def _sequence_empty(site: Site) -> None:
    found = site.attribute("dtype")
    if isinstance(found, Open):
        site.allow(site.variable_of(found), TENSORS)
        site.tie([site.variable_of(found), site.outputs[0]], Tie.DTYPE)
    else:
        dtype = ir.DataType.FLOAT if found is None else found.attribute.value
        site.allow(site.outputs[0], BY_NAME[f"seq({name_of(dtype)})"])


def _optional(site: Site) -> None:
    if site.input(0) is not None:
        return _like_input(site, Tie.CONTENT)
    found = site.attribute("type")
    if isinstance(found, Open):
        site.allow(site.variable_of(found), TENSORS_AND_SEQUENCES)
        site.tie([site.variable_of(found), site.outputs[0]], Tie.CONTENT)
    elif found and (content := found.attribute.value.type):
        site.allow(site.outputs[0], of_type(ir.OptionalType(content)))
    else:
        raise SpecError("Optional needs an input or the attribute `type`")


def _labels(site: Site, kind: str = "{}") -> None:
    dtype = "string" if site.setting("classlabels_strings") else "int64"
    if not isinstance(site.attribute("classlabels_strings"), Open):
        site.allow(site.outputs[0], BY_NAME[kind.format(dtype)])


def _cast_map(site: Site) -> None:
    target = site.setting("cast_to", "TO_FLOAT")
    dtype = {"TO_FLOAT": "float32", "TO_INT64": "int64", "TO_STRING": "string"}.get(target)
    if dtype is None:
        raise SpecError(f"CastMap cannot cast `{target}`")
    if not isinstance(site.attribute("cast_to"), Open):
        site.allow(site.outputs[0], BY_NAME[dtype])


def _label_encoder(site: Site) -> None:
    for side, variable in ("keys", site.inputs[0]), ("values", site.outputs[0]):
        lists = {f"{side}_int64s": "int64", f"{side}_floats": "float32", f"{side}_strings": "string"}
        if dtypes := [dtype for name, dtype in lists.items() if site.attribute(name)]:
            site.allow(variable, named(dtypes))
        elif not follow_attribute(site, f"{side}_tensor", variable):
            return site.unknown("the dtype that this LabelEncoder gives is not modelled")


def _tree_ensemble(site: Site) -> None:
    for name in "nodes_splits", "leaf_weights", "membership_values":
        follow_attribute(site, name, site.inputs[0])


_RULES: dict[str, Rule] = {
    "Constant": _constant,
    "ConstantOfShape": _by_attribute("value", "float32"),
    "Cast": _by_attribute("to"),
    "BitCast": _bit_cast,
    "Bernoulli EyeLike RandomNormalLike RandomUniformLike": _by_attribute("dtype", 0),
    "RandomNormal RandomUniform": _by_attribute("dtype", "float32"),
    "Multinomial": _by_attribute("dtype", "int32"),
    "BlackmanWindow HammingWindow HannWindow MelWeightMatrix": _by_attribute("output_datatype", "float32"),
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _by_attribute("output_dtype", 1),
    "DequantizePacked": _by_attribute("output_dtype", "float32"),
    "Pack": _by_attribute("output_type", "uint8"),
    "LayerNormalization": _layer_normalization,
    "LinearAttention": _linear_attention,
    "MeanVarianceNormalization": _mean_variance_normalization,
    "ScatterElements ScatterND": _scatter,
    "SequenceEmpty": _sequence_empty,
    "SequenceAt SequenceConstruct SplitToSequence ConcatFromSequence": partial(_like_input, tie=Tie.DTYPE),
    "SequenceInsert": lambda site: site.tie(site.inputs[:2], Tie.DTYPE),
    "Optional": _optional,
    "OptionalGetElement": partial(_like_input, tie=Tie.CONTENT),
}
_ML_RULES: dict[str, Rule] = {
    "LinearClassifier SVMClassifier TreeEnsembleClassifier": _labels,
    "ZipMap": partial(_labels, kind="seq(map({},float32))"),
    "CastMap": _cast_map,
    "DictVectorizer": partial(_like_input, tie=Tie.DTYPE),
    "LabelEncoder": _label_encoder,
    "TreeEnsemble": _tree_ensemble,
}
RULES = {
    (domain, name): rule
    for domain, rules in (("", _RULES), ("ai.onnx.ml", _ML_RULES))
    for names, rule in rules.items()
    for name in names.split()
}
