"""What the sweep runs: the entries of torch's OpInfo database, their other spellings, and our own samples."""

import pkgutil
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, partial, reduce
from importlib import import_module
from operator import attrgetter, getitem

import torch
import torch.nn.functional as F

from shapesmt.rules.registry import METHOD, RULES

from . import extra
from .samples import Call


@dataclass(frozen=True)
class Entry:
    """`rule` is a key of RULES, `oracle` the real function, and `samples` gives calls for a dtype."""

    label: str
    rule: str
    oracle: Callable
    samples: Callable[[torch.dtype], Iterable[Call]]
    dtypes: tuple = (torch.float32,)
    errors: Callable[[], Iterable[Call]] = field(default=tuple)
    is_opinfo: bool = False
    # Whether the rule's keywords are the oracle's own.
    has_keywords: bool = True


def _operator(method, *args, **kwargs):
    """Python raises an error where an operator's method declines."""
    result = method(*args, **kwargs)
    if result is NotImplemented:
        raise TypeError("unsupported operands")
    return result


def _to(x, *args, **kwargs):
    """There may be no GPU, so a copy stands in for a move to one by its number."""
    try:
        return x.to(*args, **kwargs)
    except RuntimeError as error:
        if "accelerator" not in str(error) or not args or args[0] < 0:
            raise
    return x.to("cpu", *args[1:], **kwargs).clone(memory_format=kwargs.get("memory_format"))


def torch_function(rule):
    if rule.startswith(METHOD):
        name = rule.removeprefix(METHOD)
        member = getattr(torch.Tensor, name, None)
        if name == "to":
            return _to
        if name.startswith("__") and callable(member):
            return partial(_operator, member)
        return getitem if name == "indexing" else member if callable(member) else attrgetter(name)
    if rule.startswith(("aten.", "prim.", "quantized.")):
        return torch._segment_reduce if rule == "aten._segment_reduce" else attrgetter(rule)(torch.ops)
    return getattr(F, rule, None) or attrgetter(rule)(torch)


_EXTRA: list[Entry] = []


def samples_of(*rules, oracle=None):
    """Registers a generator of calls, as samples of each rule. `oracle` stands in for what torch lacks."""

    def register(generate):
        for rule in " ".join(rules).split():
            function = oracle or torch_function(rule)
            label = f"{rule}@{generate.__name__}"
            _EXTRA.append(Entry(label, rule, function, lambda dtype: generate(), has_keywords=not oracle))
        return generate

    return register


# By rule: gives a call valid data where no simple filling will do, such as lengths with a given sum.
VALID_DATA: dict[str, Callable[[Call], Call]] = {}


def add_entries(entries):
    _EXTRA.extend(entries)


# Entries whose name is not that of a function or a method.
_METHODS = {
    **{name: f"{name}_" for name in ("cauchy", "exponential", "geometric", "log_normal", "uniform")},
    "normal@in_place": "normal_",
    "__getitem__": "indexing",
    "unfold": "unfold",
}


def _calls(info, dtype):
    return [Call((s.input, *s.args), s.kwargs) for s in info.sample_inputs("cpu", dtype)]


def _error_calls(info):
    samples = [error.sample_input for error in info.error_inputs("cpu")] if info.error_inputs_func else []
    return [Call((s.input, *s.args), s.kwargs) for s in samples]


def _either_form(plain, functional, *args, **kwargs):
    """One rule stands for both functions, so it takes the arguments that either does."""
    try:
        return plain(*args, **kwargs)
    except TypeError:
        return functional(*args, **kwargs)


def _spelling(name):
    """(rule, oracle) for one of torch's dotted names."""
    name = name.removeprefix("torch.").removeprefix("ops.").removesuffix(".default")
    rule = name.removeprefix("nn.functional.")
    if not name.startswith("aten."):
        function = reduce(lambda owner, part: getattr(owner, part, None), name.split("."), torch)
        if name in ("softmax", "log_softmax"):
            return rule, partial(_either_form, function, getattr(F, name))
        if callable(function) and not name.startswith("_"):
            return rule, function
        rule = METHOD + name if hasattr(torch.Tensor, name) else f"aten.{name}"
    return rule, torch_function(rule) if rule in RULES else None


def _from_opinfo(info):
    label = info.name + f"@{info.variant_test_name}" * bool(info.variant_test_name)
    dtypes = sorted(
        info.supported_dtypes("cpu"), key=lambda d: (d != torch.float32, d != torch.int64, str(d))
    )
    entry = Entry(label, "", None, partial(_calls, info), tuple(dtypes), partial(_error_calls, info), True)
    method = _METHODS.get(label)
    rule, oracle = (METHOD + method, torch_function(METHOD + method)) if method else _spelling(info.name)
    oracle = _ORACLES.get(label, oracle)
    if label in _ADAPTERS:
        entry = _adapted(entry, _ADAPTERS[label])
    yield replace(entry, rule=rule, oracle=oracle)
    others = [_spelling(alias.name) for alias in info.aliases]
    for name in dict.fromkeys(name.removeprefix(METHOD) for name in (rule, *(name for name, _ in others))):
        if hasattr(torch.Tensor, f"{name}_"):
            others.append((f"{METHOD}{name}_", getattr(torch.Tensor, f"{name}_")))
    for other, function in dict(others).items():
        if other in RULES and other != rule:
            yield replace(entry, label=f"{label}>{other}", rule=other, oracle=function, is_opinfo=False)


def _adapted(entry, adapt):
    return replace(
        entry,
        samples=lambda dtype: map(adapt, entry.samples(dtype)),
        errors=lambda: map(adapt, entry.errors()),
    )


def _swapped(call):
    return Call((call.args[1], call.args[0], *call.args[2:]), call.kwargs)


def _ctc_loss(log_probs, targets, input_lengths, target_lengths, *args, **kwargs):
    """Uneven target_lengths are data that the rule takes to be valid, so they are made to add up."""
    is_uneven = torch.is_tensor(target_lengths) and len(target_lengths.unique()) > 1
    if is_uneven and torch.is_tensor(targets) and targets.ndim == 1:
        target_lengths = torch.zeros(target_lengths.shape, dtype=target_lengths.dtype)
        target_lengths.view(-1)[0] = len(targets)
    return F.ctc_loss(log_probs, targets, input_lengths, target_lengths, *args, **kwargs)


# Functions whose valid data the sweep would not hit on.
_ORACLES = {"__rmatmul__": lambda input, other: other @ input, "nn.functional.ctc_loss": _ctc_loss}


def _pooling_gradient(call):
    """OpInfo gives the arguments of the forward op."""
    options = [call.kwargs[name] for name in ("kernel_size", "stride", "padding", "dilation", "ceil_mode")]
    options[1] = options[1] or []
    output, indices = torch.ops.aten.max_pool2d_with_indices(call.args[0].detach(), *options)
    return Call((output, call.args[0], *options, indices), {})


# OpInfo puts the differentiable argument first, where the function itself has another order.
_ADAPTERS = {
    **{f"polygamma@polygamma_n_{n}": _swapped for n in range(5)},
    "special.polygamma@special_polygamma_n_0": _swapped,
    "nn.functional.embedding": _swapped,
    "nn.functional.embedding_bag": _swapped,
    "max_pool2d_with_indices_backward": _pooling_gradient,
    "where": _swapped,
    "normal@number_mean": _swapped,
    **dict.fromkeys(
        ("svd_lowrank", "pca_lowrank", "linalg.pinv@singular"),
        lambda call: Call((call.args[0] @ call.args[1].mT,), call.kwargs),
    ),
    "einsum": lambda call: Call((call.args[1], call.args[0]), {}),
}


@cache
def all_entries():
    from torch.testing._internal import common_utils
    from torch.testing._internal.common_methods_invocations import op_db

    from .aten_entries import aten_entries

    # OpInfo searches the stack for a unittest case, which costs a second in each new process.
    common_utils.extract_test_fn = lambda: None
    for module in pkgutil.iter_modules(extra.__path__):
        import_module(f"{extra.__name__}.{module.name}")
    entries = [*(entry for info in op_db for entry in _from_opinfo(info)), *_EXTRA]
    return [*entries, *aten_entries(entries)]
