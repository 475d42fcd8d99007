"""Sizes that the data decides: refutable where it is free to reach them, and never taken for one another."""

import pytest
from onnx_oracle import by_rules, compare, model_of

CONSTANTS = """
    zero = Constant <value = int64 {0}> ()  two = Constant <value = int64 {2}> ()
    first = Constant <value = int64[1] {0}> ()  nought = Constant <value = float {0}> ()
    ends = Constant <value = int64[2] {1, 1}> ()  unit = Constant <value = float {1}> ()  n = Size (x)
"""
# Each needs `u` to have an element, or `u` and `v` to have equally many.
NONEMPTY = " z = Gather <axis = -1> (u, zero)"
ALIKE = " z = Add (u, v)"
CASES = {
    "free floats": ("u = NonZero (x)" + NONEMPTY, "refuted"),
    "a free mask": ("r = Relu (x) m = Greater (r, nought) u = Compress (x, m)" + NONEMPTY, "refuted"),
    "a mask that its range decides": (
        "r = Relu (x) m = GreaterOrEqual (r, nought) u = NonZero (m)" + NONEMPTY,
        "unknown",
    ),
    "floats beside constants": ("p = Pad (x, ends, unit) u = NonZero (p)" + NONEMPTY, "unknown"),
    "floats that cannot be 0": ("p = Max (x, unit) u = NonZero (p)" + NONEMPTY, "proved"),
    "a mask as floats": (
        "m = Greater (x, nought) f = Cast <to = 1> (m) u = NonZero (m) v = NonZero (f)" + ALIKE,
        "proved",
    ),
    "one mask made twice": (
        "m = Greater (x, nought) k = Greater (x, nought) u = Compress (x, m) v = Compress (y, k)" + ALIKE,
        "proved",
    ),
    "masks of two tensors of one type": (
        "m = Greater (x, nought) k = Greater (y, nought) u = Compress (x, m) v = Compress (x, k)" + ALIKE,
        "refuted",
    ),
    "masks that complete each other": (
        """m = Greater (x, nought) k = LessOrEqual (x, nought) p = Compress (x, m) q = Compress (x, k)
           u = Concat <axis = 0> (p, q) v = Identity (x)"""
        + ALIKE,
        "unknown",
    ),
    "two tensors of one run in a sequence": (
        """shape = Constant <value = int64[2] {2, -1}> () c = Concat <axis = 0> (x, y) r = Reshape (c, shape)
           xs = SplitToSequence <keepdims = 0> (r) one = Constant <value = int64 {1}> ()
           ys = SequenceInsert (xs, x, one) p = SequenceAt (ys, zero) q = SequenceAt (ys, two)
           u = NonZero (p) v = NonZero (q)"""
        + ALIKE,
        "unknown",
    ),
    "a failure before a count": (
        """last = Gather (x, two) cut = Constant <value = int64[2] {0, -3}> ()
           p = Pad (x, cut) z = NonZero (p)""",
        "refuted",
    ),
    "a square from its area": (
        """f = Cast <to = 1> (n) r = Sqrt (f) side = Cast <to = 7> (r)
           c = Mul (ends, side) z = Reshape (x, c)""",
        "refuted",
    ),
    "places that fit": ("u = NonZero (x) z = Gather (y, u)", "proved"),
    "places beyond a table": ("u = NonZero (x) z = Gather (ends, u)", "refuted"),
    "distinct values": ("u = Unique (x) v = Identity (x)" + ALIKE, "refuted"),
    "at least one distinct value": ("u = Unique (x)" + NONEMPTY, "proved"),
    "distinct signs": (
        "s = Sign (x) u = Unique (s) z = Gather (ends, first) k = Size (u) t = Gather (x, k)",
        "unknown",
    ),
    "the inverse": ("u, i, back = Unique (x) v = Gather (u, back) z = Add (v, x)", "proved"),
    "own indices beside computed ones": (
        "best = ArgMax (x) both = Concat <axis = 0> (own, best) z = Gather (y, both)",
        "proved",
    ),
    "the best box": ("u = NonMaxSuppression (boxes, scores, two) z = Gather (u, zero)", "proved"),
    "boxes above a score": (
        "u = NonMaxSuppression (boxes, scores, two, nought, unit) z = Gather (u, zero)",
        "refuted",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_bounds(name):
    nodes, verdict = CASES[name]
    inputs = "float[a] x, float[a] y, int64[a] own, float[1, a, 4] boxes, float[1, 1, a] scores"
    model = model_of(f"g ({inputs}) => (z) {{ {CONSTANTS} {nodes} }}")
    _, wrong = compare(model, {"a": (2, 4)}, data=("ones", "zeros", "random data"), contents=True)
    assert not wrong
    assert by_rules(model).verdict == verdict
