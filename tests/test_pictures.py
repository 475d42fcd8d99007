"""The picture of the sizes and the chain of shapes, against plain Python and real torch."""

import random
import re

import pytest
from brute_force import condition, value

import shapesmt
from shapesmt.report.states import picture_of

MARKS = {".": "works", "x": "crashes", "_": "undeclared", "?": "unknown", "r": "rejected"}


def strip_in(report):
    """Each size of the text's strip, with its state."""
    found = re.search(r"Size by size(?: at (.*))? \(.*\n +(\w+)=(\d+) (\S+) (\d+)\n", str(report))
    if found is None:
        return []
    others, name, first, marks, last = found.groups()
    base = {key: int(size) for key, size in re.findall(r"(\w+)=(\d+)", others or "")}
    sizes = range(int(first), int(last) + 1, (int(last) - int(first)) // (len(marks) - 1))
    return [(base | {name: size}, MARKS[mark]) for size, mark in zip(sizes, marks, strict=True)]


def test_every_cell_agrees_with_python():
    rng, strips = random.Random(7), 0
    for _ in range(40):
        assumed, claim = f"a % {rng.randint(1, 3)} == 0 and a != b", condition(rng, ["a", "b"])
        report = shapesmt.Spec.from_text(f"dim a, b in 1..14\nassume {assumed}\nassert {claim}\n").check()

        def truth(point, assumed=assumed, claim=claim):
            return (
                "undeclared" if not value(assumed, point) else "works" if value(claim, point) else "crashes"
            )

        picture, cells = picture_of(report), strip_in(report)
        cells += [
            ({"a": a, "b": b}, state)
            for b in range(1, 15)
            for a, state in enumerate(picture.along("a", {"b": b}, range(1, 15)).states, 1)
        ]
        assert [state for _, state in cells] == [truth(point) for point, _ in cells], claim
        strips += bool(strip_in(report))
    assert strips >= 10


@pytest.mark.parametrize(
    ("lines", "boundary"),
    [
        ("dim n\nassert n <= 10**12", 10**12 + 1),
        ("dim n in 0..\nassert n < 2**62", 2**62),
        ("dim n in 1..100000\nassert n >= 70000", 70000),
        ("dim n in 1..9000\nassume n % 64 == 0\nassert n <= 4096", 4160),
    ],
)
def test_the_strip_finds_a_far_boundary(lines, boundary):
    report = shapesmt.Spec.from_text(lines).check()
    assert f"^ {boundary}\n" in str(report)
    assert {state for _, state in strip_in(report)} == {"works", "crashes"}
    assert f"n={boundary}" in report.to_html()


def test_what_is_left_open_is_not_drawn_as_working():
    text = "dim n in 1..9\ntensor x: [n]\nassert n != 2\nif n > 6:\n    y = x.to_sparse()\n"
    states = [state for _, state in strip_in(shapesmt.Spec.from_text(text).check())]
    assert states == ["works", "crashes", *["works"] * 4, *["unknown"] * 3]


def test_a_size_that_no_data_suits_is_not_declared():
    text = "dim n in 1..6\ntensor x: [n]\ny = x.nonzero()\nassume y.shape[0] >= 3\nassert n > 4"
    assert "n=3 xx.. 6" in str(shapesmt.Spec.from_text(text).check())


def test_a_choice_is_drawn_by_its_labels():
    report = shapesmt.Spec.from_text("dim n in 1..3\ntensor x: float32 | bool[n]\ny = x.softmax(0)").check()
    assert "x_dtype=bool: fails" in report.to_html()


def test_what_the_export_rejects_is_what_the_real_program_rejects():
    torch = pytest.importorskip("torch")

    class Model(torch.nn.Module):
        def forward(self, x):
            y = x[1:].relu()
            y = y.repeat(2) if x.shape[0] > 6 else y
            return torch.nn.functional.embedding(torch.arange(y.shape[0]), torch.ones(20, 2))

    def runs(function, size):
        try:
            function(torch.ones(size))
        except Exception:
            return False
        return True

    call = Model(), (torch.ones(9),)
    shapes = ({0: torch.export.Dim.DYNAMIC(min=3, max=14)},)
    program = torch.export.export(*call, dynamic_shapes=shapes).module()
    report = shapesmt.explain(*call, dynamic_shapes=shapes)
    assert [state for _, state in strip_in(report)] == [
        "crashes" if not runs(Model(), n) else "works" if runs(program, n) else "rejected"
        for n in range(3, 15)
    ]
    assert {state for _, state in strip_in(report)} == {"works", "crashes", "rejected"}
    [finding] = report.result.findings
    [chain] = finding.chains()
    first = Model.forward.__code__.co_firstlineno
    assert (chain.links[0].shape, chain.links[-1].origin.line) == ("[22]", first + 3)


def test_a_chain_has_the_shapes_of_a_real_run():
    torch = pytest.importorskip("torch")
    layers = [torch.nn.Conv1d(2, 4, 3), torch.nn.ReLU(), torch.nn.MaxPool1d(2), torch.nn.Flatten()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(16, 2))
    shapes = ({2: torch.export.Dim("time", min=10, max=40)},)
    [finding] = (
        shapesmt.from_torch(model, (torch.ones(1, 2, 10),), dynamic_shapes=shapes).check().result.findings
    )
    [chain] = finding.chains()
    x = torch.ones(1, 2, finding.counterexample["time"])
    real = [list(model[:end](x).shape) for end in (0, 1, 3, 4)]
    assert [link.source for link in chain.links] == ["input", "conv1d", "max_pool1d", "flatten"]
    assert [link.shape for link in chain.links] == [*map(str, real)]
    assert [value(link.formula, finding.counterexample) for link in chain.links] == real


def test_a_long_chain_keeps_its_ends():
    text = "dim n in 1..9\ntensor x: [n]\nfor i in range(30):\n    x = pad(x, (0, 1))\ny = x.view(-1, 2)"
    [chain] = shapesmt.Spec.from_text(text).check().result.findings[0].chains()
    assert (chain.links[0].source, chain.links[-1].shape, chain.skipped + len(chain.links)) == (
        "x",
        "[31]",
        31,
    )


def test_an_onnx_chain_follows_the_graph_and_not_other_values_of_the_same_type(tmp_path):
    pytest.importorskip("onnx")
    (tmp_path / "m.onnxtxt").write_text("""<ir_version: 10, opset_import: ["" : 18]>
        m (float[a, b] other, float[a, b] x) => (float[?, ?] y) {
            unused = Transpose (other)
            flipped = Transpose (x)
            positive = Relu (flipped)
            y = Add (x, positive)
        }""")
    [finding] = shapesmt.load(tmp_path / "m.onnxtxt").check().result.findings
    links = [(link.source, link.origin and link.origin.line) for link in finding.chains()[1].links]
    assert links == [("x", None), ("Transpose", 4)]


def test_the_page_opens_with_the_largest_view_that_shows_a_change():
    spec = shapesmt.Spec.from_text(
        "dim b in 1..4\ndim h, w in 1..99\nassert b <= 2 and h % 2 == 0 and w % 3 == 0"
    )
    page = spec.check().to_html()
    assert page.index("h by w") < page.index("b by h")
