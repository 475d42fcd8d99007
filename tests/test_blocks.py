"""Types, blocks, loops, branches and imports in the spec language."""

import itertools
import random
import textwrap

import pytest
import torch
from brute_force import SWEEP

from shapesmt import Spec, SpecError, load


def spec_of(text):
    return Spec.from_text(textwrap.dedent(text))


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("dtype T in floating\ntensor x: T[3]\nassert (x * 2.5).dtype == T", "True"),
        ("dtype T\ntensor x: T[3]\nassert (x * 2).dtype == T", "T != 'bool'"),
        ("dtype T in {float16, float32}\ntensor x: T[3]\ny = x.masked_fill(x > 0, -1e9)", "T == 'float32'"),
        ("tensor x: int64 | float32[3]\ny = x.mean()", "x_dtype == 'float32'"),
        ("tensor x: int64 | float32[3]\nassume x_dtype == float32\ny = x.mean()", "True"),
        ("tensor x: ?[3]\nassume x.dtype in floating\ny = x.mean()", "True"),
        ('device D in {"cpu", "cuda:0"}\ntensor x: [3]{device=D}\ny = x + ones(3)', "D == 'cpu'"),
        ("device D\ntensor x: [3]{device=D}\ny = x + ones(3, device=x.device) * ones(())", "True"),
        ("device D\ntensor x: [3]{device=D}\ny = x[arange(2)].cpu() + ones(2)", "True"),
        ("flag train\ntensor w: [3]{requires_grad=train}\nw += 1", "train == False"),
        ("flag train\ntensor w: [3]{requires_grad=train}\nassert (w * 2).requires_grad == train", "True"),
        ("tensor x: [?, 4]\nassert x.numel() <= 8", "x_0 <= 2"),
        ("dim s[0..3] in 1..4\ntensor x: [*s, 4]\nassert x.sum(-1).shape == s", "True"),
        ("dim s[0..3] in 1..4\ntensor x: [*s, 4]\ny = x.mT", "s_rank >= 1"),
        ("tensor x: [..., 4]\nassume x_axes_rank <= 3\nassert x.flatten().shape[0] % 4 == 0", "True"),
        ("tensor x: [..., 4]\nassert x.shape[-1] == 4", None),
        ("dim v in 1..9\ntensor i: int64[3]{values=0..v - 1}\ntensor w: [5, 2]\ny = w[i]", "v <= 5"),
        ("dim n in 1..9\ntype Row = float32[n]\ntensor x: Row\nassert x[:4] is Row", "n <= 4"),
        ("dim n in 1..9\ntensor x: [n, 2]\nassert x is floating[..., 2] and x is not int64", "True"),
        ("tensor x: [2]\ntensor y: float16[3]\ntype C = merge(x, y)\nassert x is C and y is C", "True"),
        ("type A = float32[2]\ntype B = float32[?]\nassert A is B and B is not A and A != B", "True"),
        (
            "op f(x: T[*b, n], y: T[*b]) -> T[*b, 2 * n]\ndim a, c in 1..3\ntensor x: [2, a, 3]\n"
            "assert f(x, ones(2, c)).shape == (2, a, 6)",
            "a == c",
        ),
        (
            "op f(x: T[n], y: T[n]) -> [n]\ndtype S in floating\ntensor x: S[3]\ny = f(x, ones(3))",
            "S == 'float32'",
        ),
        (
            "op top(x: [n]) -> int64[2]{values=0..n - 1}\ndim n in 1..9\ntensor x: [n]\ny = ones(4)[top(x)]",
            "n <= 4",
        ),
        ("op f(x: [n]) -> [?]\ntensor x: [3]\nassert len(f(x)) == 3", None),
        ("def f(x, b: [n] = None):\n  return x if b is None else x + b\ny = f(f(ones(2)), ones(2))", "True"),
        ("def f(x: [n]) -> [n]:\n  return x[:4]\ndim n in 1..9\ny = f(ones(n))", "n <= 4"),
        ("k = 2\ndef f(x):\n\ty = x * k\n\treturn y\nk = 3\ny = 0\nassert f(1) == 2 and y == 0", "True"),
        ("dim n in 1..99\nfor i in range(3):\n  assert n >> i > 0", "n >= 4"),
        ("t = 0\nfor i, (a, b) in enumerate(zip([1, 2], [3, 4])):\n  t += i * a * b\nassert t == 8", "True"),
        ("dim n\nx = ones(3)\nfor i in range(n):\n  x = x * 2\nassert x.shape == (3,)", "True"),
        ("dim n\nx = ones(1)\nfor i in range(n):\n  x = cat([x, ones(1)])\nassert len(x) > n", None),
        (
            "dim n in 1..20\nx = ones(1)\nfor i in range(n):\n  x = cat([x, x[:1]])\nassert len(x) <= 9",
            "n <= 8",
        ),
        ("dim n in 1..20\nfor piece in ones(n).split(8):\n  assert len(piece) > 1", "n % 8 != 1"),
        ("dim n in 1..9\nx = ones(1)\nx += ones(n)", "n == 1"),
        ("dim n in 1..9\nx = zeros(4, 2)\nx[:n] = ones(n, 2)\nx[0] += 1", "n <= 4"),
        ("dim n in 1..9\ni = arange(n)\ni.add_(1).clamp_(max=6)\ny = ones(5)[i]", "n <= 4"),
        ("x = ones(2)\nx.unsqueeze_(0)\nassert x.shape == (1, 2)", "True"),
        ("i = arange(3)\nj = i[1:]\nj += 9\ny = ones(5)[i]", None),
        ("y = view_as_real(fft.fft(ones(4)).conj()[1:])", None),
        ("y = view_as_real(fft.fft(ones(4)).conj() * 2)", "True"),
        ("dim m in 1..4\na = arange(4)\nfor i in range(m - 1):\n  y = zeros(1)[a[0]]\n  a = a.flip(0)", None),
        ("dim m in 1..4\na = ones(2, requires_grad=True) * 2\nfor i in range(m):\n  a += 1", "True"),
        ("op f(x: [n]) -> [n]\ntensor x: [3]{requires_grad=True}\ny = f(x)\ny.relu_()", "True"),
        ("tensor x: int64[3]{values=0..5}\nassert x is not int64[3]{values=0..2}", None),
        ("tensor x: int64[3]{values=0..5}\nassert x is int64[3]{values=0..2}", "False"),
        ("dim n in 1..4\nx = arange(n)\nfor i in range(8):\n  x = cat([x, x[:1]])\ny = ones(4)[x]", "True"),
        ("x = ones(2, dtype=int64)\nx /= 2", "False"),
        ("assert (fft.rfft(ones(8)) * 2j).shape == (5,)", "True"),
        ("masked = ones(2, 3)\nassert masked.sum(1).shape == (2,)", "True"),
        ("dtype = float16\ndevice, type, flag = 1, 2, 3\ny = ones(device, dtype=dtype)", "True"),
    ],
)
def test_meaning(text, valid):
    assert spec_of(text).check().valid == valid


def random_lines(rng, depth=0):
    for _ in range(rng.randint(1, 3)):
        test = rng.choice(["len(x) > 3", "n % 2 == 0", "m > n", "len(x) == m", "t > 2"])
        kind = rng.random() if depth < 2 else 1
        if kind < 0.45:
            loop = f"for i in {rng.choice(['range(m)', 'range(2)', 'range(1, n, 2)', 'range(n, m, -1)'])}:"
            for header in (
                [loop] if kind < 0.2 else [f"if {test}:", "elif n < 3:", "else:"][: rng.randint(1, 3)]
            ):
                yield header
                yield from (f"  {line}" for line in random_lines(rng, depth + 1))
        else:
            yield rng.choice(
                ["x = x[1:]", "x = cat([x, ones(1)])", "x = x * 2", "x = x + ones(m)", "t += 1", "t = len(x)",
                 "x = grow(x, t)", "x, y = y, x", f"assert len(x) < 2 or {test} or n > 2", "t += x[0].ndim"]
            )  # fmt: skip


@pytest.mark.parametrize("seed", range(40 * SWEEP))
def test_control_flow_means_what_it_does_in_python(seed):
    start = (
        "def grow(x, k):\n  if k > 1:\n    x = cat([x, x[:1]])\n  return x\nx, y, t = ones(n), ones(2), 0\n"
    )
    body = start + "\n".join(random_lines(random.Random(seed))) + "\nassert len(x) + t != 4"
    valid = spec_of("dim n in 1..5\ndim m in 0..3\n" + body).check().valid
    for n, m in itertools.product(range(1, 6), range(4)):
        try:
            exec(body, {"n": n, "m": m, "ones": torch.ones, "cat": torch.cat})
            works = True
        except AssertionError, RuntimeError, IndexError:
            works = False
        assert eval(valid, {"n": n, "m": m}) == works, f"at n={n}, m={m}:\n{body}"


def test_dtype_and_device_clashes_are_conflicts_with_their_lines():
    report = spec_of("tensor x: ?[4]\ndim n\na = softmax(x, 0)\nb = x + 1\nc = x & 1").check()
    assert [entry["line"] for entry in report.conflict] == [1, 3, 5]
    report = spec_of("device D\ntensor x: [2]{device=D}\na = x + ones(2)\nb = x + ones(2).cuda()").check()
    assert {3, 4} <= {entry["line"] for entry in report.conflict}


def test_an_assumption_cannot_hide_what_is_not_known(tmp_path):
    text = "dim n in 1..4\ntensor x: [n]{strides=?}\nassume x.is_contiguous()\ny = x + zeros(7)"
    assert spec_of(text).check().verdict == "unknown"
    text = "dim n in 1..4\nk = 1\nif n > 4:\n  k = 2\nassume k == 2 or n < 3\nassert n < 3"
    (saved := tmp_path / "saved.shape.json").write_text(spec_of(text).to_json())
    assert [load(saved, dims={"n": (1, top)}).check().verdict for top in (4, 9)] == ["proved", "unknown"]


def test_a_finding_in_a_block_names_the_call():
    text = "def f(x):\n  return x.view(2, -1)\nfor k in [2, 3]:\n  y = f(ones(k))"
    [finding] = spec_of(text).check().findings
    assert finding["line"] == 2
    assert finding["message"].endswith("(in f, called on line 4; in turn 2 of the loop on line 3)")


def test_imports(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "base.shape").write_text(
        "\ufeffWIDTH = 8\r\nop pairs(x: [n]) -> [n // 2, 2] requires n % 2 == 0\r\n"
    )
    (tmp_path / "lib" / "layers.shape").write_text(
        'import "base.shape"\ndef f(x):\n  return pairs(x[:WIDTH])\n'
    )
    main = tmp_path / "main.shape"
    main.write_text(
        'import "lib/layers.shape"\nimport "lib/base.shape"\ndim n in 1..9\ny = f(ones(n))\nassert WIDTH == 8'
    )
    report = load(main).check()
    assert [n for n in range(1, 10) if eval(report.valid)] == [2, 4, 6, 8, 9]
    assert report.findings[0]["file"].endswith("layers.shape")
    for text, cause in [
        ('import "main.shape"', "imports itself"),
        ("dim n", "can hold only"),
        ("x = (", "never closed"),
    ]:
        (tmp_path / "other.shape").write_text(text)
        main.write_text('import "other.shape"')
        with pytest.raises(SpecError, match=cause):
            load(main)


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('import "missing.shape"', 1, "there is no file"),
        ('import "setup.py"', 1, "only a .shape file"),
        ("def f(x):\nreturn x", 1, "needs indented lines"),
        ("def f(x):\n  y = x\n    return y", 3, "not indented like"),
        ("def f(x):\n  return f(x)\ny = f(1)", 2, "unknown op `f`"),
        ("def f(x):\n  if x:\n    return 1\ny = f(1)", 3, "last line"),
        ("def f(x):\n  dim n\nf(1)", 2, "cannot stand inside"),
        ("def f(x):\n  tensor w: [?]\nf(1)", 2, "leave nothing open"),
        ("else:\n  x = 1", 1, "follows no `if`"),
        ("dim n\nif n > 2:\n  k = 1\nassert k == 1", 4, "only some paths"),
        ("for i in 3:\n  x = i", 1, "a loop needs"),
        ("for i in range(10**9):\n  x = i", 1, "past the limit"),
        ("dim n\nfor n in range(2):\n  x = n", 2, "already defined"),
        ("tensor x: float32", 1, "needs a shape"),
        ("tensor x: [2]{devise='cuda'}", 1, "did you mean `device`"),
        ("tensor x: [2]{device='gpu'}", 1, "unknown device"),
        ("tensor x: [2, 3]{strides=channels_last}", 1, "for 4 axes"),
        ("dim x_0\ntensor x: [?]", 2, "`x_0`"),
        ("dtype T in {'cpu'}", 1, "not a dtype"),
        ("dim s[0..99]", 1, "past the limit"),
        ("op f(x: flaot32[n]) -> [n]\ny = f(ones(2))", 1, "did you mean `float32`"),
        ("x = ?", 1, "part of a tensor type"),
        ("y = linalg.dett(ones(2, 2))", 1, "did you mean `linalg.det`"),
        ("assert 3 is float32[2]", 1, "needs a tensor or a type"),
    ],
)
def test_bad_input_names_its_line_and_cause(text, line, cause):
    with pytest.raises(SpecError, match=cause) as caught:
        spec_of(text)
    assert caught.value.origin.line == line
