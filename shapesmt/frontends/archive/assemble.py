"""From an archive to its Constraints."""

from collections.abc import Mapping
from functools import partial
from typing import BinaryIO

from shapesmt.errors import SpecError
from shapesmt.frontends.archive.container import Container
from shapesmt.frontends.archive.graph import Runner
from shapesmt.frontends.archive.inputs import Inputs
from shapesmt.frontends.archive.payloads import Payloads
from shapesmt.frontends.archive.recorder import Recorder
from shapesmt.frontends.archive.schema import Program, program_of, refs_in, well_formed
from shapesmt.frontends.text import excerpt
from shapesmt.smt import Deadline, OutOfTime
from shapesmt.spec.constraints import Constraints, DimDeclaration
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import TensorType

INTEGER_NOTE = "Integer inputs are taken to hold valid indices and counts."


def read_archive(
    stream: BinaryIO, file: str, overrides: Mapping[str, DimDeclaration], deadline: Deadline
) -> Constraints:
    """`overrides` replace the declarations of the dims that they name."""
    container, constraints = Container(stream, file), Constraints(file, "torch")
    recorder, names = Recorder(constraints, deadline), container.programs()
    if len(names) > 1:
        listed = ", ".join(map(excerpt, names))
        constraints.notes.append(
            f"The archive's programs are checked together, each with dims of its own: {listed}."
        )
    try:
        for name in names:
            with well_formed(member := f"models/{name}.json"):
                program = program_of(container.json(member))
            _follow(program, name, excerpt(name) * (len(names) > 1), container, recorder, overrides)
    except SpecError as error:
        raise error.at(container.origin) from None
    inputs = [x for value in constraints.inputs.values() for _, x in value.arms]
    constraints.notes += [INTEGER_NOTE] * any(x.dtype in INTEGERS for x in inputs)
    return constraints


def _follow(
    program: Program,
    name: str,
    label: str,
    container: Container,
    recorder: Recorder,
    overrides: Mapping[str, DimDeclaration],
) -> None:
    """`label` tells the program apart from others in the archive, if there are any."""
    prefix, recorder.module = f"{label}_" * bool(label), label
    inputs, payloads = Inputs(program, recorder, prefix), Payloads(container, name)
    inputs.declare(overrides)
    if not label:
        recorder.constraints.supply.arrange = inputs.arranged
    try:
        values = inputs.values()
        inputs.check_ranges()
        inputs.check_guards(are_checked=container.size(f"data/sample_inputs/{name}.pt") > 0)
        with recorder.at(container.origin, ""):
            values |= {x.ref: recorder.explore(partial(payloads.type_of, x)) for x in program.stored}
            Runner(recorder, label).run(program.graph, values)
    except OutOfTime as error:
        recorder.gap(True, f"{error} before the whole graph was followed")
        return
    results = [values[ref] for ref in refs_in(program.returned) if ref in values]
    tensors = [value for value in results if all(isinstance(x, TensorType) for _, x in value.arms)]
    for i, value in enumerate(tensors):
        recorder.name(f"{prefix}output_{i}", value)
