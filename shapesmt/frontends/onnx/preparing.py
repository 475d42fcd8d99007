"""Making a model ready for onnxruntime."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
import onnx_ir as ir

from shapesmt.frontends.onnx.assemble import Followed
from shapesmt.frontends.onnx.loading import Loaded
from shapesmt.frontends.onnx.runtime import Feed, Runnable
from shapesmt.frontends.onnx.values import Maybe, Tensor, TensorSequence
from shapesmt.terms import Evaluator


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def weight_bytes(loaded: Loaded) -> int:
    return sum(
        value.const_value.nbytes
        for value in loaded.model.graph.initializers.values()
        if value.const_value and value.dtype != ir.DataType.STRING
    )


def runnable(loaded: Loaded, exposed: Iterable[str] = ()) -> Runnable:
    """Without the stored shapes, and with a name for each node. The `exposed` values become outputs."""
    proto, stored = loaded.proto(), (value.const_value for value in loaded.model.graph.initializers.values())
    external = [tensor for tensor in stored if isinstance(tensor, ir.ExternalTensor)]
    graphs = list(graphs_in(proto.graph))
    taken = {node.name for graph in graphs for node in graph.node}
    for graph in graphs:
        graph.ClearField("value_info")
        for node in graph.node:
            if not node.name and (label := next(filter(None, node.output), "")) not in taken:
                node.name = label
                taken.add(label)
    main = proto.graph
    made = {name for node in main.node for name in node.output}
    for output in main.output:
        if output.name in made:
            output.ClearField("type")
    for name in sorted(made.intersection(exposed) - {output.name for output in main.output}):
        main.output.add(name=name)
    missing = {t.name or "": t for t in external if not Path(t.base_dir, t.location).is_file()}
    declared = {value.name for value in main.input}
    for i in reversed(range(len(main.initializer))):
        if (weight := main.initializer[i]).name in missing:
            if weight.name not in declared:
                main.input.append(
                    onnx.helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
                )
            del main.initializer[i]
    zeros = {name: (tuple(t.shape.numpy()), t.dtype.numpy().name) for name, t in missing.items()}
    return Runnable(proto.SerializeToString(), str(external[0].base_dir or ".") if external else ".", zeros)


def feeds_at(followed: Followed, value: Evaluator) -> dict[str, Feed] | None:
    """The inputs' types at some sizes, unless one of them is not known."""
    feeds = {}
    for name, given in followed.inputs.items():
        x, length = given.content if isinstance(given, Maybe) else given, None
        if isinstance(x, TensorSequence):
            length, x = value(x.length), x.runs[0].element
        if not isinstance(x, Tensor):
            return None
        feeds[name] = Feed(tuple(map(value, x.shape)), x.dtype, length)
    return feeds
