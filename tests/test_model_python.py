"""Models that lean on how Python itself works, held against eager runs."""

import functools
import gc
import inspect
import itertools
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from eager_oracle import disagreements, every_point
from test_replay import traced
from torch.export import Dim

from shapesmt import SpecError

LONG = Dim("n", min=1, max=30)


def judged(body, dim=LONG, **parts):
    spec = traced(body, dim=dim, **parts)
    report = spec.check()
    assert not list(disagreements(spec, report, every_point(spec)))
    return report


def counter_named_as_in_a_comprehension(m, x):
    i = 0
    for t in range(x.shape[0]):
        rows = [x[t] for i in (0, 1)]
        i = i + 1
        y = rows[0] + m.table[i - 1]
    return y


def counter_captured_by_match(m, x):
    i = 0
    for t in range(x.shape[0]):
        y = x[t] + m.table[i]
        match i + 1:
            case i:
                pass
    return y


def counter_set_through_the_frame(m, x):
    def advance():
        sys._getframe(1).f_locals["i"] += 1

    i = 0
    for t in range(x.shape[0]):
        y = x[t] + m.table[i]
        advance()
    return y


def counter_hidden_by_a_comprehension(m, x):
    t = [0]

    def advance(count=t):
        count[0] += 1
        return count[0] - 1

    return torch.stack([x[t] + m.table[advance()] for t in range(x.shape[0])])


def counter_in_a_nested_comprehension(m, x):
    i = 0
    return torch.stack([[x[t] + m.table[(i := i + 1) - 1] for _ in "a"][0] for t in range(x.shape[0])])  # noqa: RUF015


@pytest.mark.parametrize("body", [body for name, body in globals().items() if name.startswith("counter_")])
def test_a_loop_that_counts_is_not_shortened(body):
    assert judged(body, table=torch.ones(27)).valid == "n <= 27"


def test_a_comprehension_inside_a_loop_does_not_stop_the_induction():
    def body(m, x):
        state = x[0]
        for t in range(x.shape[0]):
            state = state + sum([x[t] * k for k in (1, 2)])
        return state

    assert traced(body, dim=Dim("n")).check().verdict == "proved"


@pytest.mark.parametrize(
    "total",
    [lambda n: sum([n / 10] * 10), lambda n: math.sumprod([n] * 10, [0.1] * 10)],
    ids=["sum", "sumprod"],
)
def test_python_adds_floats_with_more_precision_than_plus(total):
    judged(lambda m, x: x[int(total(x.shape[0])) - 1 :].view(x[0].numel()))
    judged(lambda m, x: x[int(total(x.shape[0])) :].max())


@pytest.mark.parametrize(
    "holds",
    [
        lambda x: hasattr(x.shape[0], "is_integer") and x.shape[0].is_integer(),
        lambda x: True is x.isfinite().all().item(),
        lambda x: x.isfinite().all().item() is True,
        lambda x: isinstance(x.shape[0], int | None) and len(x) == int(x.shape[0]),
        lambda x: all(type(size) is int for size in x.shape),
    ],
)
def test_a_stand_in_passes_for_the_real_thing_in_specialised_code(holds):
    for _ in range(100):
        assert holds(torch.ones(3))
    assert judged(lambda m, x: x + x[3] if holds(x) else x).verdict == "refuted"


@pytest.mark.parametrize(
    "make",
    [
        lambda: itertools.cycle([0, 0, 9]),
        lambda: itertools.tee([0, 0, 0, 0, 0, 9] * 9)[0],
        lambda: (len(pair[0]) for pair in itertools.product(["", "too long"], "abcdef")),
    ],
)
def test_an_iterator_that_hides_its_position_is_never_proved(make):
    indices = make()
    for _ in range(4):
        next(indices)
    report = traced(lambda m, x: x[next(m.indices) * 0], indices=indices).check()
    assert (report.verdict, "cannot be put back" in str(report)) == ("unknown", True)


class Counted:
    def __init__(self, function):
        functools.update_wrapper(self, function)


def test_an_annotated_class_is_put_back():
    class State:
        calls: int = 1000

        @Counted
        def scaled(self, factor: int): ...

    def body(m, x):
        State.calls += 1
        return x[State.calls - 1001 : State.calls - 1000].max() if x.shape[0] % 2 else x[State.calls - 1001]

    assert judged(body).verdict == "proved"
    gc.collect()
    assert (State.calls, vars(State)["calls"]) == (1000, 1000)


def test_annotations_that_a_model_reads_keep_their_meaning():
    def scale(size: int, factor: float, other: Missing): ...  # noqa: F821
    def shift(size: int, steps: range): ...

    def body(m, x):
        half = int(x.shape[0] / 2)
        with pytest.raises(NameError):
            inspect.signature(scale)
        inspect.signature(shift)
        return x[: int(x.shape[0] / 2) + half]

    assert traced(body, dim=Dim("n")).check().verdict == "proved"
    assert shift.__annotations__["size"] is type(1)  # noqa: UP003


def swallows_an_error_of_a_stand_in(m, x):
    try:
        int.__add__(x.shape[0], 1)
    except TypeError:
        return x
    return x[3]


def test_what_eval_calls_is_watched():
    report = traced(lambda m, x: eval("swallows_an_error_of_a_stand_in(m, x)")).check()
    assert "cannot be followed" in str(report)


def test_a_debugger_or_coverage_sees_the_model_too():
    lines = set()

    def hook(frame, event, arg):
        if frame.f_code is swallows_an_error_of_a_stand_in.__code__:
            lines.add(frame.f_lineno - frame.f_code.co_firstlineno)
            return hook

    before = sys.gettrace()
    sys.settrace(hook)
    try:
        spec = traced(swallows_an_error_of_a_stand_in)
        assert sys.gettrace() is hook
    finally:
        sys.settrace(before)
    assert {2, 4} <= lines and "cannot be followed" in str(spec.check())
    tools = [tool for tool in range(6) if sys.monitoring.get_tool(tool) == "shapesmt"]
    assert [sys.monitoring.get_events(tool) for tool in tools] == [0]


def test_a_model_that_replaces_the_trace_function_is_still_watched():
    def body(m, x):
        sys.settrace(None)
        return swallows_an_error_of_a_stand_in(m, x)

    before = sys.gettrace()
    try:
        assert traced(body).check().verdict == "unknown"
    finally:
        sys.settrace(before)


def test_at_a_debuggers_prompt_the_trace_is_refused():
    def prompt(frame, event, arg):
        sys.setprofile(None)
        traced(swallows_an_error_of_a_stand_in)

    with pytest.raises(SpecError, match="debugger's prompt"):
        sys.setprofile(prompt)
        len("")


def test_threads_get_the_same_answers_and_leave_torch_as_it_was():
    def valid(row):
        return (
            traced(lambda m, x: torch.stack([x[t] for t in range(x.shape[0])])[row], dim=LONG).check().valid
        )

    before, interval = (torch.cond, torch.compile), sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(valid, range(1, 13))) == [f"n >= {n}" for n in range(2, 14)]
    finally:
        sys.setswitchinterval(interval)
    assert (torch.cond, torch.compile) == before


def test_another_thread_uses_torch_as_usual_during_a_trace():
    results = []

    def serve():
        results.append(torch.vmap(torch.sum)(torch.ones(2, 3)).tolist())

    def body(m, x):
        (thread := threading.Thread(target=serve)).start()
        thread.join()
        assert results[-1] == [3, 3]
        return x

    assert traced(body).check().verdict == "proved"


def test_a_cache_that_is_newer_than_the_last_trace_is_emptied_too():
    for _ in range(3):
        ones = functools.cache(lambda n: torch.ones(n))
        assert traced(lambda m, x, ones=ones: x + ones(x.shape[0])).check().verdict == "proved"
        assert all(type(ones(n)) is torch.Tensor for n in range(21))
        gc.collect(0)
