"""Making a model ready for onnxruntime."""

from collections.abc import Iterable
from pathlib import Path

import onnx
import onnx_ir as ir
from onnx.external_data_helper import _get_all_tensors, uses_external_data

from shapesmt.frontends.onnx.assemble import Followed
from shapesmt.frontends.onnx.constants import array_of
from shapesmt.frontends.onnx.loading import Loaded, graphs_in, stored_tensors
from shapesmt.frontends.onnx.runtime import Feed, Runnable
from shapesmt.frontends.onnx.values import Maybe, Tensor, TensorSequence
from shapesmt.terms import Evaluator


def weight_bytes(loaded: Loaded) -> int:
    return sum(t.nbytes for t in stored_tensors(loaded.model) if t.dtype != ir.DataType.STRING)


def _is_missing(tensor: ir.ExternalTensor) -> bool:
    """Also if its file is cut short."""
    file = Path(tensor.base_dir, tensor.location)
    return not file.is_file() or file.stat().st_size < (tensor.offset or 0) + tensor.nbytes


def _embed_inner_data(proto: onnx.ModelProto, loaded: Loaded) -> None:
    """For a model in memory, onnxruntime finds only the external data of the main graph's initializers."""
    files = {
        (str(t.location), t.offset or 0, t.nbytes): t
        for t in stored_tensors(loaded.model)
        if isinstance(t, ir.ExternalTensor)
    }
    outer = {id(t): t for t in proto.graph.initializer}  # protobuf gives the same objects while they are held
    for tensor in _get_all_tensors(proto) if files else ():
        if uses_external_data(tensor) and id(tensor) not in outer:
            own = ir.serde.deserialize_tensor(tensor)
            assert isinstance(own, ir.ExternalTensor)
            stored = files.get((str(own.location), own.offset or 0, own.nbytes), own)
            tensor.raw_data = bytes(own.nbytes) if array_of(stored) is None else stored.tobytes()
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")


def runnable(loaded: Loaded, exposed: Iterable[str] = ()) -> Runnable:
    """Without the stored shapes, and with a name for each node. The `exposed` values become outputs."""
    proto, stored = loaded.proto(), (value.const_value for value in loaded.model.graph.initializers.values())
    external = [tensor for tensor in stored if isinstance(tensor, ir.ExternalTensor)]
    _embed_inner_data(proto, loaded)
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
    declared = {value.name: value for value in main.input}
    for output in main.output:
        if output.name in made:
            output.ClearField("type")
        elif output.name in declared:
            output.type.CopyFrom(declared[output.name].type)
    for name in sorted(made.intersection(exposed) - {output.name for output in main.output}):
        main.output.add(name=name)
    missing = {t.name or "": t for t in external if _is_missing(t)}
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
