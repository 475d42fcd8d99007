"""State that a model keeps outside its attributes, and sizes that pass through numpy."""

import itertools
import math
import sys
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import pytest
import torch
from test_replay import traced
from torch.export import Dim


@dataclass(slots=True)
class Slotted:
    calls: int = 0


def in_slot():
    state = Slotted()

    def count():
        state.calls += 1
        return state.calls

    return count


def in_module():
    config = ModuleType("config")
    config.calls = 0

    def count():
        config.calls += 1
        return config.calls

    return count


def in_default():
    def count(calls=[]):  # noqa: B006
        calls += [1]
        return len(calls)

    return count


def in_cell():
    calls = 0

    def count():
        nonlocal calls
        calls += 1
        return calls

    return count


def in_function():
    def count():
        count.calls += 1
        return count.calls

    count.calls = 0
    return count


def in_array(shape=()):
    calls = np.zeros(shape, dtype=int)
    return lambda: int(np.add(calls, 1, out=calls).max())


def in_iterator(numbers):
    return lambda: next(numbers)


def fails_on_first_call(m, x):
    is_first = m.count() == 1
    return x[:12] + x if len(x) > 8 and is_first else x


@pytest.mark.parametrize("make", [in_slot, in_module, in_default, in_cell, in_function, in_array])
def test_each_run_starts_from_the_same_state(make):
    count = make()
    assert traced(fails_on_first_call, count=count).check().valid == "n <= 12"
    assert count() == 1


def test_a_module_that_the_model_imports_is_put_back(tmp_path, monkeypatch):
    def count():
        import late_config

        late_config.calls += 1
        return late_config.calls

    (tmp_path / "late_config.py").write_text("calls = 0")
    monkeypatch.syspath_prepend(tmp_path)
    assert traced(fails_on_first_call, count=count).check().valid == "n <= 12"
    assert sys.modules.pop("late_config").calls == 0


@pytest.mark.parametrize(
    "count",
    [
        in_iterator(itertools.count(1)),
        in_iterator(itertools.cycle([1, 2, 3])),
        in_iterator(i for i in range(1, 99)),
        in_array(1 << 18),
    ],
)
def test_a_change_that_cannot_be_put_back_is_never_proved(count):
    report = traced(fails_on_first_call, count=count).check()
    assert (report.verdict, "cannot be put back" in str(report)) == ("unknown", True)


def test_a_loop_that_counts_in_numpy_is_not_shortened():
    def body(m, x):
        position = np.zeros(1, dtype=int)
        for t in range(x.shape[0]):
            y = x[t] + m.table[int(position[0])]
            position += 1
        return y

    assert traced(body, dim=Dim("n", min=1, max=30), table=torch.ones(27)).check().valid == "n <= 27"


def test_a_size_that_is_left_behind_says_what_it_is(monkeypatch):
    monkeypatch.setattr(itertools, "kept", None, raising=False)
    traced(lambda m, x: setattr(itertools, "kept", x.shape[0]))
    with pytest.raises(RuntimeError, match="shapesmt traced a model"):
        itertools.kept + 1


@pytest.mark.parametrize(
    "scale",
    [np.sqrt, np.log2, np.ceil, lambda n: np.maximum(n, 4), lambda n: math.log(n), lambda n: math.log(n, 9)],
)
def test_a_scale_from_a_size_stays_symbolic(scale):
    assert traced(lambda m, x: x / scale(x.shape[0]), dim=Dim("n", min=2)).check().verdict == "proved"


@pytest.mark.parametrize("root", [np.sqrt, lambda n: np.minimum(n, 7), lambda n: math.log(n, 2)])
def test_a_size_from_such_a_function_has_its_true_value(root):
    valid = traced(lambda m, x: x.view(int(root(x.shape[0])), -1)).check().valid
    for n in range(2, 21):
        assert eval(valid, {"n": n, "math": math}) == (n % int(root(n)) == 0)
