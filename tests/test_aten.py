"""Every core ATen overload, and every schema that TorchScript has a shape function for, has a rule."""

import warnings
from functools import cache
from operator import attrgetter

import pytest
import torch
from differential import schemas
from differential.agreement import disagreement
from differential.aten_calls import aten_calls
from differential.prediction import Prediction, translated
from differential.samples import call, copied, t

from shapesmt.errors import Origin
from shapesmt.rules import calls

with warnings.catch_warnings(action="ignore"):
    from torch.jit import _shape_functions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
# TorchScript's table has these under names that torch no longer has.
_RENAMED = {
    "aten::dequantize": "aten::dequantize.self",
    "_batch_norm_with_update": "aten::_batch_norm_with_update",
}


def _overload(name):
    """(the rule, the name of the overload), from "aten::add.Tensor"."""
    namespace, _, rest = _RENAMED.get(name, name).partition("::")
    op, _, overload = rest.partition(".")
    return f"{namespace}.{op}", overload or "default"


def _real(rule, overload):
    return attrgetter(f"{rule}.{overload}")(torch.ops)


_DISPATCHED = sorted(name for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
CORE = [name for name in _DISPATCHED if torch.Tag.core in _real(*_overload(name)).tags]
SCRIPTED = [
    schema.partition("(")[0]
    for schema in {
        **_shape_functions.shape_compute_graph_mapping,
        **_shape_functions.bounded_compute_graph_mapping,
    }
]


@cache
def _calls():
    found = {}
    for rule, overload, sample in aten_calls():
        found.setdefault((rule, overload), []).append(sample)
    return found


def _predicted(rule, sample):
    return Prediction().run(rule, sample.map(translated))


@pytest.mark.parametrize("name", sorted({*CORE, *SCRIPTED}))
def test_overload_is_decided(name):
    rule, overload = _overload(name)
    for sample in _calls()[rule, overload]:
        prediction, given = _predicted(rule, sample), sample.map_tensors(copied)
        assert prediction.verdict([]) == ("works", "")
        actual = _real(rule, overload)(*given.args, **given.kwargs)
        assert disagreement(prediction, [], actual, given.tensors()) is None


def test_the_overloads_are_found():
    assert len(CORE) > 180 and len(SCRIPTED) > 70


def test_the_schemas_are_current():
    assert schemas.FILE.read_text() == schemas.text(), "run python -m tests.differential.schemas"


@pytest.mark.parametrize(
    ("rule", "sample"),
    [
        ("aten.view", call(t(2, 3), 3, 2)),
        ("aten.sum", call(t(2, 3), axis=0)),
        ("aten.neg", call(input=t(2))),
        ("aten.relu", call(t(2), True)),
        ("aten.zeros", call([2], requires_grad=True)),
    ],
)
def test_spellings_of_python_functions_are_not_accepted(rule, sample):
    with pytest.raises(RuntimeError):
        attrgetter(rule)(torch.ops)(*sample.args, **sample.kwargs)
    assert _predicted(rule, sample).verdict([])[0] != "works"


def test_self_is_a_keyword():
    assert _predicted("aten.add", call(self=t(2), other=t(3, 1))).verdict([])[0] == "works"


@pytest.mark.parametrize(("layout", "verdict"), [(torch.strided, "works"), (torch.sparse_coo, "unknown")])
def test_factories_take_the_strided_layout(layout, verdict):
    assert _predicted("zeros", call(2, layout=layout, pin_memory=False)).verdict([])[0] == verdict


def test_value_ranges_pass_through():
    def positions():
        x = calls.apply("aten.arange", (0, 6), {"layout": "strided", "pin_memory": False})
        x = calls.apply("aten.slice", (calls.apply("aten.view", (x, [2, 3]), {}), 1, 1), {})
        return calls.apply("aten._to_copy", (calls.apply("aten.add", (x, 2, 5), {}),), {"dtype": "int32"})

    builder = Prediction().builder
    with builder.at(Origin("<test>"), "", "positions"):
        ((_, result),) = builder.explore(positions).arms
    assert result.values[:2] == (11, 15)
