"""Every use of torch's private API."""

import json
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any

import torch
from torch.utils import _python_dispatch, _pytree

tree_flatten, tree_unflatten, tree_leaves = _pytree.tree_flatten, _pytree.tree_unflatten, _pytree.tree_leaves
tree_map = _pytree.tree_map
flatten_with_paths = _pytree.tree_flatten_with_path
no_torch_function = torch._C._disabled_torch_function_impl
without_modes = torch._C.DisableTorchFunction
Operator = (torch._ops.OpOverload, torch._ops.OpOverloadPacket)
HigherOrderOperator = torch._ops.HigherOrderOperator
CustomCode = (*Operator, HigherOrderOperator)
all_true = (torch._is_all_true, torch.Tensor._is_all_true)
can_replace_data = torch._has_compatible_shallow_copy_type


class DispatchMode(_python_dispatch.TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise the first op imports dynamo, which takes seconds."""
        return False


def written_arguments(op: Any) -> list[tuple[int, str]]:
    """Batch norm's schema does not say that it updates the running statistics."""
    return [
        (i, argument.name)
        for i, argument in enumerate(op._schema.arguments)
        if argument.is_write or argument.name in ("running_mean", "running_var")
    ]


def tensor_tables(module: Any) -> list[Any]:
    """The tables in which a module may hold tensors of its own."""
    return [module._parameters, module._buffers, vars(module)]


def empty_shell(kind: type, dtype: Any, device: Any) -> Any:
    """A tensor without data, which asks its class for its sizes if C++ ever wants them."""
    return torch.Tensor._make_wrapper_subclass(
        kind, (), dtype=dtype, device=device, dispatch_sizes_strides_policy="sizes"
    )


def named_inputs(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    from torch.export.dynamic_shapes import _combine_args

    return dict(_combine_args(model, args, kwargs))


def pair_with_shapes(
    visit: Callable[[Any, Any, Any], None], inputs: dict[str, Any], dynamic_shapes: Any
) -> None:
    """Calls `visit(path, input, its shape spec)`, after torch.export's checks on the structure."""
    from torch.export.dynamic_shapes import _check_dynamic_shapes, _IntWrapper, _tree_map_with_path

    _check_dynamic_shapes(tree_map(lambda x: _IntWrapper(x) if type(x) is int else x, inputs), dynamic_shapes)
    tree = inputs if isinstance(dynamic_shapes, dict) else type(dynamic_shapes)(inputs.values())
    _tree_map_with_path(visit, tree, dynamic_shapes, tree_name="inputs")


def storage_of(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


def operator_name(op: Any) -> tuple[str, str]:
    """(namespace, name), without the overload."""
    namespace, _, name = getattr(op, "overloadpacket", op)._qualified_op_name.partition("::")
    return namespace, name


def _overload(op: Any) -> Any:
    return op if isinstance(op, torch._ops.OpOverload) else getattr(op, op.overloads()[0])


def operator_of(function: Any) -> Any:
    """The op of `torch.ops` that this is, or that a `custom_op` has defined; None for any other function."""
    function = getattr(function, "_opoverload", function)
    return function if isinstance(function, Operator) else None


def argument_names(op: Any) -> list[str]:
    return [argument.name for argument in _overload(op)._schema.arguments]


def load_compiler() -> None:
    import_module("torch._dynamo")


def python_body(op: Any) -> Any:
    """The CPU kernel of a custom op, if it is written in Python."""
    from torch._library.custom_ops import OPDEFS

    definition = OPDEFS.get("::".join(operator_name(op)))
    # A kernel that is registered later may take the first one's place on the CPU.
    return definition._init_fn if definition and list(definition._backend_fns) in ([None], ["cpu"]) else None


def is_profiling(op: Any) -> bool:
    return isinstance(op, Operator) and operator_name(op)[0] == "profiler"


def writes_arguments(op: Any) -> bool:
    return bool(_overload(op)._schema.is_mutable)


def fake_kernel(op: Any) -> Any:
    from torch._library.simple_registry import singleton

    return singleton.find(_overload(op).name()).fake_impl.kernel


def decomposition(op: Any) -> Any:
    from torch._decomp import decomposition_table

    return decomposition_table.get(op) if isinstance(op, torch._ops.OpOverload) else None


def fake_context(context: object) -> AbstractContextManager[None]:
    """What `torch.library.get_ctx()` gives a fake kernel."""
    from torch._library.fake_impl import set_ctx_getter

    manager: AbstractContextManager[None] = set_ctx_getter(lambda: context)
    return manager


def scripted_source(function: Any) -> Any:
    """The Python function that `torch.jit.script` compiled."""
    return getattr(function, "_torchdynamo_inline", None)


def compiled_entries() -> dict[str, tuple[Any, str]]:
    """The places, as (owner, attribute), where torch leaves plain Python."""
    from torch._functorch import apis
    from torch._higher_order_ops import utils

    return {
        "control flow": (utils, "_hop_compile_and_call"),
        "vmap": (apis, "vmap_impl"),
        "script method": (torch._C.ScriptMethod, "__call__"),
    }


def wrapped_op_name(function: Any) -> str:
    """The control-flow op that torch has wrapped in this function, to compile it."""
    return str(getattr(function, "__name__", "")).removeprefix("_").removesuffix("_op_wrapper")


def uncompiled() -> AbstractContextManager[None]:
    """What `torch.compile` has already wrapped runs as plain Python."""
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else nullcontext()


def registered_container(name: str, context: Any, children: list[Any]) -> Any:
    """A container as an archive describes it, if its type is registered in this process; or else None."""
    types = _pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE
    if name == "collections.namedtuple":
        return types[context](*children) if context in types else None
    if name not in types:
        return None
    # torch's own reader would import the modules that the archive names.
    read = _pytree.SUPPORTED_SERIALIZED_TYPES[types[name]].from_dumpable_context or json.loads
    return _pytree.SUPPORTED_NODES[types[name]].unflatten_fn(children, read(context))
