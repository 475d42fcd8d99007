"""The spec language: what it means, and how it rejects bad input."""

from pathlib import Path

import pytest

from shapesmt import Spec, SpecError, load


def check(text):
    return Spec.from_text(text).check()


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("dim n in {128, 200, 512}\nassert n % 64 == 0", "n in (128, 512)"),
        ("dim n in 1..9\ndim k in 1..n\nassert k <= n", "True"),
        ("dim n in 0..9\nassert 12 % n >= 0", "n >= 1"),
        ("dim n in 0..9\nassert n == 0 or 12 % n >= 0", "True"),
        ("dim n in 0..9\nassert (12 // n if n else 0) >= 0", "True"),
        ("dim n in 0..9\nassume 12 % n == 0\nassert n in (1, 2, 3, 4, 6)", "True"),
        ("dim n\nassert n != 2**63 - 1", "True"),
        ("dim n\nassert min(n, math.inf) == n < math.inf", "True"),
        ("dim n in 1..200\nassert int(n * 0.7) != 62", "n not in (89, 90)"),
        ("dim n in 1..40\nassert 2**n >= n * n", "n != 3"),
        ("dim = 64\nop = 2\ndim n in 1..dim\nassert n * op <= 128", "True"),
        (
            "dim n in 1..9\ntensor x: [n, 2, 3]\nfirst, *rest = x.shape\n"
            "assert rest == (2, 3) and first == n",
            "True",
        ),
        (
            "dim n in 1..9\ntensor x: [n, 6]\ny = x.view(\n  *x.shape[:-1],  # batch\n  2, 3,\n)\n"
            "assert y.ndim == 3",
            "True",
        ),
        ("dim n in 1..9\ntensor x: [n]\npad = 2\ny = pad(x, (pad, pad))\nassert len(y) == n + 4", "True"),
        ("dim n in 1..9\ntensor x, y: [n]\nz = cat([x[x > 0][None], y[x > 0][None]])", "True"),
        ("dim n in 1..9\ntensor x: [n]\nassert len(unique(x)) == len(unique(x))", "True"),
        ("dim n in 1..9\ntensor x, y: [n]\nassert len(x[x > 0]) == len(x[y > 0])", "False"),
        ("dim n in 1..9\nassert len(nonzero(rand(n) > 0.5)) == len(nonzero(rand(n) > 0.5))", "False"),
        ("tensor x: [3]\nk = nonzero(x)\nrelu(x, inplace=True)\nassert len(k) == len(nonzero(x))", None),
        (
            "dim n in 1..9\ntensor x: [n, 3]\ntensor m: bool[n, 1]\ny = masked_select(x, m).view(-1, 3)",
            "True",
        ),
        ("dim n in 1..9\ntensor x: [n]\nassert len(x[arange(n) > 2]) <= n", "True"),
        (
            "dim b, h, w in 7..448\nassume h % 7 == w % 7 == 0\nassert int(b*(h//7)*(w//7) / (h*w/7/7)) == b",
            "True",
        ),
        ("dim b, h, w in 1..40\nassert (b * h * w) % 25 == 0 and (b * h * w) // 25 == b", "h*w == 25"),
        ("dim n in 1..9\ntensor x: [n - 3]", "n >= 3"),
        ("dim n in 1..300\ntensor x: [n]\nassert len(x.split(64)) <= 3", "n <= 192"),
        ("dim n in 1..9\ntensor x: [n]\nm = x > 0\nassert x[m].shape == (x * 2)[m].shape", "True"),
        ("dim n in 1..9\ntensor x: [n]\nassert x[x > 0].shape == x[x < 0].shape", "False"),
        ("dim n in 1..9\ntensor x: [n]\nk = nonzero(x).shape[0]\nassume k >= 1\nassert n // k >= 1", "True"),
        (
            "op f(x: [n], k = 2) -> ([n // k], int64[k])\ndim m in 1..9\ntensor x: [m]\na, b = f(x)\n"
            "assert len(a) >= 1",
            "m >= 2",
        ),
        ("op f(x: [n, n + 1]) -> [n]\ndim a, b in 1..9\ntensor x: [a, b]\ny = f(x)", "a == b - 1"),
        ("op f(x: int64[n]) -> [n]\ndim a in 1..9\ntensor x: [a]\ny = f(x)", "False"),
    ],
)
def test_meaning(text, valid):
    assert check(text).valid == valid


def test_a_missing_maximum_is_the_largest_size():
    report = check("dim n, m\nassert n < 2**62 and m % 4 == 0")
    assert report.tightened == {
        "n": {"min": 1, "max": 2**62 - 1, "step": 1},
        "m": {"min": 4, "max": None, "step": 4},
    }
    assert check("dim n\nassert int(n * 0.5) == n // 2").counterexample == {"n": 2**53 + 3}


def test_bounds_that_cross_are_a_finding_and_prove_nothing():
    report = check("op f(x: [n]) -> [4..n]\ndim m in 1..9\ntensor x: [m]\nassert len(f(x)) >= 4")
    assert report.valid == "m >= 4"
    assert "bounds of f cross" in report.findings[0]["message"]
    assert (
        check("op f(x: [n]) -> [20..n]\ndim m in 1..9\ntensor x: [m]\nassert len(f(x)) == 0").verdict
        == "refuted"
    )


@pytest.mark.parametrize(
    ("text", "verdict", "reason"),
    [
        ("y = x.to_sparse()\nassert y.shape[0] == 0", "unknown", "no rule for to_sparse"),
        ("y = x.to_sparse()\nassert n < 5", "refuted", "no rule for to_sparse"),
        ("y = x.to_sparse()\nassume y.shape[0] < 5\nassert n < 5", "unknown", "assumption"),
        ("y = x[arange(n) % 2 == 0].max()", "unknown", "only bounds are known"),
        ("assert 2 ** (n - 2) <= 128", "unknown", "exponent is negative"),
        ("y = add(x, x, out=x)", "unknown", "does not cover `out`"),
        ("y = x[x.long()]", "unknown", "may be out of range"),
        ("y = computed(float32, 2, n).view(-1)", "unknown", "strides"),
        ("y = ones(n * 100).unbind(0)", "unknown", "can exceed 256"),
    ],
)
def test_what_is_not_known_is_never_proved(text, verdict, reason):
    spec = Spec.from_text(f"dim n in 1..9\ntensor x: [n]\n{text}")
    for report in (
        spec.check(),
        Spec.from_text(spec.to_text()).check(),
        Spec.from_json(spec.to_json()).check(),
    ):
        assert (report.verdict, report.valid) == (verdict, None)
        assert any(reason in remark["message"] for remark in report.to_dict()["undecided"])


def test_widening_a_saved_spec_is_not_proved_from_the_old_range(tmp_path):
    spec = Spec.from_text("dim b in 2..8\ntensor x: [b, 8, 1]\ny = softmax(x.squeeze(), 1)\nassert b <= 8")
    (path := tmp_path / "saved.shape.json").write_text(spec.to_json())
    assert load(path).check().verdict == "proved"
    assert load(path, {"b": (1, 8)}).check().verdict == "unknown"
    assert load(path, {"b": (2, 9)}).check().counterexample == {"b": 9}
    assert Spec.from_text(spec.to_text().replace("2..8", "1..8")).check().verdict == "unknown"


def test_accidental_broadcasting_is_noted_but_meant_broadcasting_is_not():
    report = check("dim n in 1..8\ntensor a: [n, 4]\ntensor b: [8, 4]\nc = a + b")
    assert "n=1 works only by broadcasting" in report.to_dict()["notes"][0]["message"]
    assert check("dim n in 1..8\ntensor a: [n, 4]\ntensor b: [1, 4]\nc = a + b").to_dict()["notes"] == []


def test_sizes_that_an_assumption_about_data_removes_are_noted():
    report = check("dim n in 1..8\ntensor x: [n]\nassume len(x[x > 0]) >= 4").to_dict()
    assert "no data satisfies this at n=1" in report["notes"][0]["message"]


def test_shapes():
    text = (
        "dim n in 1..9\ntensor x: float16[n, 1]\nk = nonzero(x)\ns = x.squeeze()\nu = x.to_sparse()\n"
        "d = x.repeat(2, 3)"
    )
    shapes = Spec.from_text(text).shapes()
    assert shapes["d"] == {"shape": ["2*n", 3], "dtypes": ["float16"]}
    assert shapes["k"] == {"shape": [None, 2], "bounds": [[0, "n"], [2, 2]], "dtypes": ["int64"]}
    assert shapes["s"]["cases"] == [{"when": "n == 1", "shape": []}, {"when": "n != 1", "shape": ["n"]}]
    assert shapes["u"]["shape"] is None


@pytest.mark.parametrize(
    ("line", "column", "cause"),
    [
        ("assert sqe > 1", 8, "did you mean `seq`"),
        ("y = conv2D(x, x)", 5, "did you mean `conv2d`"),
        ("y = x.reshpe(2)", 7, "did you mean `reshape`"),
        ("y = x.shap[0]", 7, "did you mean `shape`"),
        ("y = x.sum(dimm=1)", 7, "did you mean `dim`"),
        ("tensor y: flaot32[2]", 11, "did you mean `float32`"),
        ("asert seq > 1", 1, "did you mean `assert`"),
        ("y = torch.cat([x])", 5, "without `torch.`"),
        ("y = view(x, 2)", 5, "is a method"),
        ("assert seq = 2", 12, "use `==`"),
        ("assert seq >", 13, "expected a value"),
        ("y = (seq + 1\nz = 2", 5, "never closed"),
        ("y = seq + 1)", 12, "unexpected `)`"),
        ("assert seq \u2264 2", 12, "U+2264"),
        ("dim m in 1-8", 1, "between 0 and"),
        ("dim m 1..8", 7, "dim n in 1..512"),
        ("dim m in [1, 8]", 10, "write a range"),
        ("dim seq in 1..8", 5, "already defined on line 1"),
        ("dim max in 1..8", 5, "reserved"),
        ("seq = 3", 1, "already defined"),
        ("tensor x: [2]", 8, "declared twice"),
        ("tensor y: [seq / 2]", 12, "expected an integer"),
        ("tensor y: [1..2]", 12, "a range can only"),
        ("y = x.transpose(0.5, 0)", 7, "a constant integer"),
        ("y = cat(x, x)", 5, "must be a list"),
        ("y = matmul(x)", 5, "missing a required argument"),
        ("assert x", 8, "expected a condition"),
        ("assert x.shape == 3", 8, "cannot be compared"),
        ("assert (seq > 1, 'why')", 8, "expected a condition"),
        ("seq > 1", 1, "does nothing"),
        ("op f(x: [n]) -> [m]", 18, "unknown name `m`"),
        ("op f(x: [n]) -> [len(f(x))]", 22, "unknown op `f`"),
        ("y = __import__('os')", 5, "unknown op"),
        ("y = x.__class__", 7, "no attribute"),
        ("y = seq - 1e400", 5, "infinite"),
        ("y = 10 ** 10 ** 10", 5, "512 bits"),
        ("y = 1 << 10 ** 10", 5, "512 bits"),
        ("y = " + "9" * 5000, 5, "512 bits"),
        ("y = seq ** 1000", 5, "more than 64 sizes"),
        ("y = (1,) * 10 ** 12", 5, "10,000 items"),
        ("y = " + "(" * 5000 + "1" + ")" * 5000, 105, "nested too deeply"),
        ("y = x" + ".T" * 5000, 5, "nested too deeply"),
        ("y = ones(*[1] * 65)", 5, "64 axes"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_names_its_place_and_cause(line, column, cause):
    with pytest.raises(SpecError) as caught:
        Spec.from_text(f"dim seq in 1..9\ntensor x: [seq, 2]\n{line}\n", "bad.shape")
    assert cause in caught.value.cause
    assert caught.value.origin[:3] == ("bad.shape", 3, column)


def test_a_typo_is_found_after_a_line_that_always_fails():
    with pytest.raises(SpecError, match="did you mean `seq`"):
        Spec.from_text("dim seq\ntensor x: [2]\ny = x.view(3)\nassert y.shape[0] == sqe")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(" ", "\t"),
        lambda text: text.replace(" ", "\xa0"),
        lambda text: text.replace("\n", "  \n    "),
        lambda text: text.replace("dim", "\x1b[1;32mdim\x1b[0m").rstrip(),
    ],
)
def test_files_as_people_save_them(resave, tmp_path):
    (path := tmp_path / "a.shape").write_bytes(resave("dim n in 1..9  # note\nassert n < 7\n").encode())
    report = load(path).check()
    assert (report.counterexample, report.findings[0]["line"]) == ({"n": 7}, 2)


def test_a_saved_spec_of_format_1_opens():
    report = load(Path(__file__).parent / "data" / "format1.shape.json").check()
    assert (report.counterexample, report.valid) == ({"n": 1, "m": 2}, "2 <= n <= 5")


def test_a_saved_spec_of_format_2_opens():
    spec = load(Path(__file__).parent / "data" / "format2.shape.json")
    assert spec.check().valid == "T == 'float32' and n >= 6"
    assert spec.shapes()["y"] == {
        "shape": [],
        "dtypes": ["float32"],
        "devices": ["cuda"],
        "requires_grad": [True],
    }


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-20], "not valid JSON"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "upgrade"),
        (lambda text: text.replace('">="', '"system"'), "damaged"),
        (lambda text: text.replace('"name": "n"', '"name": "m"'), "not declared"),
        (lambda text: "[]", "not a saved spec"),
    ],
)
def test_a_damaged_saved_spec_is_refused(damage, cause):
    with pytest.raises(SpecError, match=cause):
        Spec.from_json(damage(Spec.from_text("dim n in 1..9\nassert n < 7").to_json()))
