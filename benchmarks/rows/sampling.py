"""Sampling.

`sample` is 500 different valid sizes, from the spec's text to the list: parsing and analysis count, and
starting Python does not. Z3 is asked for one model after another, each of which is then excluded. The whole
commands do the same in fresh processes. A draw is the CPU time inside `data.draw` in a Hypothesis test of 500
examples, beside `st.tuples` of integers over the same ranges. Each time is the best of three. `tokens` is
`h, w` in 1..2048 with `h % 32 == 0`, `w % 32 == 0` and `(h // 32) * (w // 32) <= 196`; the other specs are in
`benchmarks/rows/sampling.py`.
"""

import inspect
import random
import tempfile
import time

import z3
from hypothesis import Phase, find, given, seed, settings
from hypothesis import strategies as st

from benchmarks.measure import Figure, cost, python, speedup, timed
from shapesmt import Spec, strategies

COUNT = 500
SPECS = {
    "tokens": ("h w", 2048, ["h % 32 == 0", "w % 32 == 0", "(h // 32) * (w // 32) <= 196"]),
    "heads": ("width heads groups", 8192, ["width % heads == 0", "heads % groups == 0"]),
    "context": ("batch past new", 4096, ["past + new <= 4096", "batch * (past + new) <= 65536"]),
}


def text_of(names, most, conditions):
    lines = [f"dim {', '.join(names.split())} in 1..{most}", *(f"assert {text}" for text in conditions)]
    return "\n".join(lines)


def spec_of(*spec):
    return Spec.from_text(text_of(*spec))


def sample(*spec):
    return spec_of(*spec).sampler().distinct("valid", COUNT, random.Random(0)).sizes


def ask_z3(names, most, conditions):
    sizes, solver = dict(zip(names.split(), z3.Ints(names), strict=True)), z3.Solver()
    solver.add(*(z3.And(size >= 1, size <= most) for size in sizes.values()))
    solver.add(*(eval(text.replace("//", "/"), {}, sizes) for text in conditions))
    for _ in range(COUNT):
        assert solver.check() == z3.sat
        model = solver.model()
        solver.add(z3.Or([size != model[size] for size in sizes.values()]))


def whole_commands(name, count):
    script = f"import z3\nCOUNT = {count}\n{inspect.getsource(ask_z3)}\nask_z3(*{SPECS[name]!r})"
    with tempfile.NamedTemporaryFile("w", suffix=".shape", buffering=1) as file:
        print(text_of(*SPECS[name]), file=file)
        command = ("-m", "shapesmt", "sample", file.name, "--kind", "valid", "--format", "json", "-n", count)
        ours, printed = timed(python, *command, repeat=3)
    peer, done = timed(python, "-c", script, repeat=3)
    assert len(printed.stdout.splitlines()) == count and not done.returncode
    return speedup(f"The whole command, {count:,} of `{name}`", ours, peer, peer_name="Z3")


def draws(strategy):
    """The mean time of a draw, and what was drawn."""
    found, spent = [], []

    @seed(0)
    @settings(max_examples=COUNT, database=None, deadline=None, phases=[Phase.generate])
    @given(st.data())
    def collect(data):
        start = time.process_time()
        found.append(data.draw(strategy))
        spent.append(time.process_time() - start)

    collect()
    return sum(spent) / len(spent), found


def microseconds(value):
    return f"{value * 1e6:.0f} µs"


def run():
    tokens = strategies.sizes(spec_of(*SPECS["tokens"]))
    count = len({tuple(sizes.values()) for sizes in draws(tokens)[1]})
    yield Figure(
        f"Different sizes in {COUNT} draws, `tokens`", str(count), target="at least 250", is_met=count >= 250
    )
    shrunk = find(tokens, lambda sizes: sizes["w"] > 100, settings=settings(database=None))
    text = f"h={shrunk['h']}, w={shrunk['w']}"
    yield Figure(
        "A failure for `w > 100` shrinks to", text, target="h=32, w=128", is_met=text == "h=32, w=128"
    )
    for name, spec in SPECS.items():
        ours, found = timed(sample, *spec, repeat=3)
        assert len(found) == COUNT
        yield speedup(
            f"`sample`, `{name}`", ours, timed(ask_z3, *spec, repeat=3)[0], at_least=10, peer_name="Z3"
        )
    yield whole_commands("tokens", COUNT)
    yield whole_commands("context", 2_000)
    for name, (names, most, conditions) in SPECS.items():
        plain = st.tuples(*(st.integers(1, most) for _ in names.split()))
        # A new strategy each time, so that no run gains from what an earlier one has cached.
        times = [
            [draws(s)[0] for s in (strategies.sizes(spec_of(names, most, conditions)), plain)]
            for _ in range(3)
        ]
        ours, floor = map(min, zip(*times, strict=True))
        yield cost(
            f"A valid draw, `{name}`", ours, floor, at_most=2, peer_name="`st.tuples`", show=microseconds
        )
