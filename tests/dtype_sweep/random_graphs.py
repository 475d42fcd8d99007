"""Random models in text form, with subgraphs, containers and calls. Many cannot be typed at all."""

import itertools
import re

import onnx

# Each `@` is any value in scope, and `@it` is the one just made.
_FORMS = [
    "Identity(@)", "Identity(@)", "Relu(@)", "Sqrt(@)", "Neg(@)", "Not(@)", "Shape(@)", "Add(@, @)",
    "Max(@, @, @)", "Equal(@, @)", "Where(@, @, @)", "Pow(@, @)", "CastLike(@, @)",
    'Clip(@, "", @)', "Cast <to = 6> (@)", "Cast <to = 10> (@)", "Constant <value_float = 1.0> ()",
    "BitCast <to = 5> (@)", "RandomUniformLike(@)",
]  # fmt: skip
_ROUND_TRIPS = [
    ("SequenceConstruct(@, @)", "SequenceAt(@it, zero)"),
    ("SequenceEmpty <dtype = 7> ()", "SequenceInsert(@it, @)", "SequenceAt(@it, zero)"),
    ("Optional(@)", "OptionalGetElement(@it)"),
]
_CONSTANTS = "zero = Constant <value_int = 0> ()\nyes = Constant <value = bool {1}> ()\n"
_OPSETS = '<opset_import: ["": 26, "local": 1]'
# onnx does not check that a Scan's state keeps its dtype. A line that makes it check is a comment to us.
_FOR_ONNX = "# for onnx: "


class _Writer:
    def __init__(self, random):
        self._random, self._numbers, self.functions = random, itertools.count(), []

    def name(self):
        return f"v{next(self._numbers)}"

    def nodes(self, values, depth):
        """The text of some nodes, and the name of the last one's output."""
        values, lines = list(values), []
        for _ in range(self._random.randint(1, 3)):
            last = ""
            for form in self._forms(values, depth):
                text = re.sub("@", lambda _: self._random.choice(values), form.replace("@it", last))
                last = self.name()
                lines.append(f"{last} = {text}")
            values.append(last)
        return "\n".join(lines), last

    def _forms(self, values, depth):
        choice, a, b = self._random.choice, self.name(), self.name()
        kind = choice(["plain"] * 6 + ["trip"] + ["If", "Loop", "Scan", "map", "call"] * bool(depth))
        if kind in ("plain", "trip"):
            return [choice(_FORMS)] if kind == "plain" else choice(_ROUND_TRIPS)
        if kind == "call":
            text, result = self.nodes([a, b], depth - 1)
            header = f'{_OPSETS}, domain: "local">\nf{a} ({a}, {b}) => ({result})'
            self.functions.append(f"{header} {{\n{_CONSTANTS}{text}\n}}")
            return [f"local.f{a}(@, @)"] * self._random.randint(1, 2)
        if kind == "If":
            arms = [self.nodes(values, depth - 1) for _ in range(2)]
            then, otherwise = (f"g () => ({result}) {{\n{text}\n}}" for text, result in arms)
            return [f"If (yes) <then_branch = {then}, else_branch = {otherwise}>"]
        text, result = self.nodes([*values, a, a, *[b] * (kind != "Loop")], depth - 1)
        x, y = self._random.choices(values, k=2)
        if kind == "Loop":
            body = f"g (i{a}, {b}, {a}) => (c{a}, {result}) {{\nc{a} = Identity({b})\n{text}\n}}"
            return [f"Loop (zero, yes, {x}) <body = {body}>"]
        body = f"g ({a}, {b}) => ({result}) {{\n{text}\n}}"
        if kind == "Scan":
            arms = [f"g () => (o{v}) {{ o{v} = Identity({v}) }}" for v in (a, result)]
            same = f"{_FOR_ONNX}same{a} = If (yes) <then_branch = {arms[0]}, else_branch = {arms[1]}>"
            scan = f"Scan ({x}, @it) <num_scan_inputs = 1, body = {body.removesuffix('}')}{same}\n}}>"
            return ["Constant <value_ints = [0]> ()", "Unsqueeze(@, @it)", scan]
        mapping = f"SequenceMap (@it, {y}) <body = {body}>"
        return ["SequenceConstruct(@)", mapping, "SequenceAt(@it, zero)"]


def random_models(random):
    """One to deduce from, and its twin for onnx."""
    writer = _Writer(random)
    text, result = writer.nodes(["x", "y"], 2)
    # onnx checks less of a container than ONNX requires, so the inputs are held to tensors.
    tensors = "x_size = Size(x)\ny_size = Size(y)\n"
    graph = f"{_OPSETS}, ir_version: 10>\nmain (x, y) => ({result}) {{\n{_CONSTANTS}{tensors}{text}\n}}"
    text = "\n".join([graph, *writer.functions])
    return onnx.parser.parse_model(text), onnx.parser.parse_model(text.replace(_FOR_ONNX, ""))
