"""One run of a model, in which each call of torch goes to a rule."""

import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from shapesmt.errors import SpecError
from shapesmt.frontends.pytorch import private
from shapesmt.frontends.pytorch.arguments import (
    can_be_size,
    collect,
    for_model,
    for_rule,
    with_sizes,
)
from shapesmt.frontends.pytorch.builtins import Patches
from shapesmt.frontends.pytorch.constants import Constants
from shapesmt.frontends.pytorch.explorer import Explorer, OpFailure
from shapesmt.frontends.pytorch.fallbacks import followed
from shapesmt.frontends.pytorch.folding import can_fold, folded
from shapesmt.frontends.pytorch.idioms import Idioms
from shapesmt.frontends.pytorch.induction import Loops
from shapesmt.frontends.pytorch.loop_syntax import JOINS
from shapesmt.frontends.pytorch.names import Target, target_of
from shapesmt.frontends.pytorch.operands import Operands
from shapesmt.frontends.pytorch.session import Findings, Retrace
from shapesmt.frontends.pytorch.signs import Signs
from shapesmt.frontends.pytorch.source import owner_of
from shapesmt.frontends.pytorch.special import ATTRIBUTES, READOUTS, SPECIAL
from shapesmt.frontends.pytorch.state import Snapshot
from shapesmt.frontends.pytorch.tensors import Symbolic
from shapesmt.frontends.pytorch.watch import Watch, cannot_follow, unwatched
from shapesmt.rules import calls
from shapesmt.spec.tensor import TensorType, tensors_in
from shapesmt.spec.tracing import unknown

# With nothing to do, these return the very tensor that they were given.
_IDLERS = frozenset(
    {
        "to",
        "type",
        "type_as",
        "contiguous",
        "cpu",
        "float",
        "half",
        "bfloat16",
        "double",
        "long",
        "int",
        "bool",
    }
    | {"dropout", "as_tensor"}
)
_GRAD = frozenset(
    ("requires_grad", "requires_grad_", "setting requires_grad", "setting grad", "setting data")
)


class Run(TorchFunctionMode):  # type: ignore[misc]
    def __init__(
        self, explorer: Explorer, findings: Findings, patches: Patches, watch: Watch, snapshot: Snapshot
    ) -> None:
        super().__init__()
        self.explorer, self.findings, self._patches, self._watch = explorer, findings, patches, watch
        self._constants = Constants(findings.plain_types)
        self._wants_grad: dict[int, tuple[Any, bool]] = {}
        self._idioms = Idioms(explorer.provenance)
        self._signs = Signs(self._constants.scalars)
        self._loops = Loops(explorer, findings, watch, snapshot)
        self.turns = self._loops.turns
        self.may_be_cached = False
        # Stand-ins that were made from no other. A cache with plain keys can keep these.
        self.roots: list[weakref.ref[Any]] = []

    def wants_symbolic_builtins(self, frame: FrameType) -> None:
        if owner_of(frame.f_code.co_filename) != "library" and self._patches.keep_sizes(frame):
            raise Retrace

    def type_of(self, tensor: Any) -> TensorType:
        return tensor.known if type(tensor) is Symbolic else self._real_type(tensor)

    def _real_type(self, tensor: Any) -> TensorType:
        with private.without_modes():
            return self._constants.type_of(tensor)

    def _resumed(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """For code that calls torch, or the model, in its turn."""
        with self, self._watch.running():
            return function(*args, **kwargs)

    @unwatched
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in SPECIAL:
            return self._resumed(SPECIAL[func], *args, **kwargs)
        target = target_of(func)
        if target.is_method and target.name in _GRAD:
            return self._grad_attribute(target.name, *args, **kwargs)
        if target.is_method and target.name in ATTRIBUTES and self._is_real(args[0]):
            return func(*args, **kwargs)
        given = collect(kwargs.values(), collect(args, []))
        may_fold = not (given and type(given[0]) is Symbolic) and not self._loops.awaits_join
        if may_fold and self._ours(can_fold, self._constants, func, target, given, args, kwargs):
            if target.writes or kwargs.get("inplace") or "out" in kwargs:
                self._loops.note_write(None, None)
            return folded(self._constants, func, given, args, kwargs)
        self._watch.check()
        self.explorer.on_step()
        if target.is_method and (read := ATTRIBUTES.get(target.name) or READOUTS.get(target.name)):
            subject = args[0] if type(args[0]) is Symbolic else Symbolic(self.type_of(args[0]))
            return self._resumed(read, subject, *args[1:], **kwargs)
        if target.rule is None:
            return self._resumed(followed, func, target.name, types, args, kwargs)
        result = self._ours(self._apply, target, args, kwargs)
        if kwargs.get("requires_grad"):
            self.set_grad(result, True)
        return result

    def _ours(self, step: Callable[..., Any], *args: Any) -> Any:
        """An error in here is not the model's, so the model must not see it."""
        try:
            return step(*args)
        except OpFailure:
            raise
        except Exception as error:
            unknown(error.cause if isinstance(error, SpecError) else cannot_follow(error))
        finally:
            self.explorer.operands = ()

    def _is_real(self, tensor: Any) -> bool:
        return type(tensor) is not Symbolic and not tensor.is_meta and not self._constants.is_changed(tensor)

    def _apply(self, target: Target, args: Any, kwargs: Any) -> Any:
        explorer = self.explorer
        explorer.op = "the assignment" if target.rule == "__setitem__" else target.name
        explorer.latest_fork = True, True
        if torch.is_autocast_enabled("cpu") or torch.get_default_dtype() is not torch.float32:
            unknown("the rules do not cover autocast, or a default dtype other than float32")
        ours, keywords = for_rule(args, kwargs, self._constants.type_of)
        tensors = list(tensors_in([*ours, *keywords.values()]))
        if any(map(can_be_size, tensors)):
            ours, keywords = with_sizes(target, ours, keywords)
        explorer.operands = Operands(target, ours, keywords)
        signs = (
            self._signs.before(target.name, ours, target.is_method)
            if target.name in Signs.OPS and not explorer.turn
            else None
        )
        result = calls.apply(target.rule or "", ours, keywords, method=target.is_method)
        if target.name in Idioms.OPS:
            result = self._idioms.refined(target.name, ours, keywords, result)
        elif target.name in JOINS and args:
            dim = ours[1] if len(ours) > 1 else keywords.get("dim", keywords.get("axis", 0))
            result = self._loops.lengthened(args[0], result, target.name, dim)
        if signs is not None:
            result = self._signs.after(target.name, ours, result, signs)
        if isinstance(result, TensorType) and args and isinstance(args[0], torch.Tensor):
            if target.writes or kwargs.get("inplace"):
                self._retype(args[0], result)
                return None if target.rule == "__setitem__" else args[0]
            if result is ours[0] and target.name in _IDLERS:
                return args[0]
        wrapped = for_model(result)
        if type(wrapped) is Symbolic and all(type(size) is int for size in wrapped.known.shape):
            self.roots.append(weakref.ref(wrapped))
        return wrapped

    def _retype(self, tensor: Any, known: TensorType) -> None:
        self._loops.note_write(self.type_of(tensor), known)
        if type(tensor) is Symbolic:
            if not torch.is_inference_mode_enabled() and tensor.is_inference():
                unknown("{op} writes to a tensor that was made in inference mode")
            tensor.known = known
        else:
            self._constants.update(tensor, known)

    def set_grad(self, tensor: Any, wanted: bool) -> None:
        """The model runs under no_grad, so only the tensor itself and its views show this."""
        self._wants_grad[id(tensor)] = tensor, wanted
        self._constants.with_grad.update([self.type_of(tensor)] * wanted)

    def _grad_attribute(self, name: str, tensor: Any, value: Any = True, **keywords: Any) -> Any:
        if name == "requires_grad":
            return self._requires_grad(tensor)
        if name == "setting data" and value is not tensor:
            self._retype(tensor, self.type_of(value))
        elif name == "setting grad" and value is not None:
            unknown("the model sets a gradient, which is not modelled")
        elif "requires_grad" in name:
            wanted = bool(keywords.get("requires_grad", value))
            if wanted and not (tensor.dtype.is_floating_point or tensor.dtype.is_complex):
                raise RuntimeError(f"a tensor of {tensor.dtype} cannot require grad")
            self.set_grad(tensor, wanted)
        return tensor if name == "requires_grad_" else None

    def _requires_grad(self, tensor: Any) -> bool:
        if id(tensor) in self._wants_grad:
            return self._wants_grad[id(tensor)][1]
        if type(tensor) is not Symbolic:
            return bool(tensor.requires_grad)
        sharers = self.explorer.provenance.sharers(tensor.known)
        if torch.is_grad_enabled() or not self._constants.with_grad.isdisjoint(sharers):
            unknown("the model asks whether this tensor requires grad, which is not modelled")
        return False
