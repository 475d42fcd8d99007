"""Calls that differ from a sample in one respect. Most are wrong, which is the point."""

import inspect
import random

import torch

from shapesmt.spec.dtypes import DTYPES

from .samples import Call, is_ordinary, resized

TORCH_DTYPES = [getattr(torch, name) for name in DTYPES]


def _pick(call, rng, accept):
    chosen = [(i, leaf) for i, leaf in enumerate(call.leaves()) if accept(leaf)]
    return rng.choice(chosen) if chosen else (None, None)


def _one_tensor(change):
    def vary(call, rng, signature):
        index, x = _pick(call, rng, lambda leaf: isinstance(leaf, torch.Tensor))
        changed = None if x is None else change(x.detach(), rng)
        return None if changed is None else call.with_leaf(index, changed)

    return vary


@_one_tensor
def size(x, rng):
    if not x.ndim:
        return None
    shape, axis = list(x.shape), rng.randrange(x.ndim)
    shape[axis] = rng.choice([0, 1, shape[axis] + 1, max(shape[axis] - 1, 0)])
    return resized(x, shape)


@_one_tensor
def rank(x, rng):
    shape = list(x.shape)
    if shape and rng.random() < 0.5:
        del shape[rng.randrange(len(shape)) if rng.random() < 0.8 else slice(None)]
    else:
        shape.insert(rng.randint(0, len(shape)), min(rng.choice([1, 2, *shape[:1]]), 64))
    return resized(x, shape)


@_one_tensor
def dtype(x, rng):
    return x.to(rng.choice(TORCH_DTYPES))


@_one_tensor
def grad(x, rng):
    return x.clone().requires_grad_() if x.dtype.is_floating_point or x.dtype.is_complex else None


@_one_tensor
def strides(x, rng):
    if not x.ndim:
        return None
    order, kind = list(range(x.ndim)), rng.random()
    if kind < 0.15:
        return x.narrow(axis := rng.choice(order), 0, min(1, x.shape[axis])).expand(x.shape)
    if kind < 0.35:
        return torch.stack([x, x], axis := rng.randint(1, x.ndim)).select(axis, 0)
    order = [0, *order[2:], 1] if kind < 0.6 and x.ndim > 2 else rng.sample(order, x.ndim)
    return x.permute(order).contiguous().permute([order.index(i) for i in range(x.ndim)])


@_one_tensor
def indices(x, rng):
    if x.dtype not in (torch.int32, torch.int64):
        return None
    return rng.choice([x.clone(), x + 1, x - 1, x * 0 - 1, x * 0, x + 7, x - 7])


def every_dtype(call, rng, signature):
    tensors, new = call.tensors(), rng.choice(TORCH_DTYPES)
    old = tensors[0].dtype if tensors else None
    changed = call.map_tensors(lambda x: x.detach().to(new) if x.dtype == old else x)
    return changed.map(lambda leaf: new if leaf is old or (not old and type(leaf) is torch.dtype) else leaf)


def every_size(call, rng, signature):
    sizes = [n for x in call.tensors() for n in x.shape]
    old, new = rng.choice(sizes or [0]), rng.choice([0, 0, 1, 1, 2, 3])
    return call.map_tensors(lambda x: resized(x, [new if n == old else n for n in x.shape]))


def unit_strides(call, rng, signature):
    """Axes of size 1, with any strides, in tensors whose axes mostly share one order in memory."""
    sizes = [n for x in call.tensors() for n in x.shape]
    ones, seed = rng.sample(sizes, min(len(sizes), rng.choice([0, 1, 1, 2]))), rng.random()
    added = rng.choice([0, 0, 0, 1, 2])

    def change(x):
        own = random.Random(seed) if rng.random() < 0.7 else rng
        x = resized(x.detach(), [1] * added * (x.ndim > 1) + [1 if n in ones else n for n in x.shape])
        order = list(range(x.ndim))
        order = [0, *order[2:], 1] if x.ndim > 2 and own.random() < 0.5 else own.sample(order, x.ndim)
        steps = torch.empty_permuted(x.shape, order).stride()
        others = [0, 1, x.numel(), 2 * x.numel(), *steps]
        steps = [
            own.choice([s, own.choice(others)]) if n == 1 else s for n, s in zip(x.shape, steps, strict=True)
        ]
        return torch.empty_strided(x.shape, steps, dtype=x.dtype, device=x.device).copy_(x)

    return call.map_tensors(change)


def scalar(call, rng, signature):
    index, old = _pick(call, rng, lambda leaf: isinstance(leaf, int | float | str | torch.dtype))
    if isinstance(old, bool):
        new = not old
    elif isinstance(old, int):
        new = rng.choice([0, 1, -1, 2, old + 1, old - 1, -old, old + 3, -old - 3])
    elif isinstance(old, float):
        new = rng.choice([0.0, 1.0, -1.0, 0.5, 2.5, 2, -old])
    else:
        new = "other" if isinstance(old, str) else rng.choice(TORCH_DTYPES)
    return None if index is None else call.with_leaf(index, new)


def _one_argument(call, rng, accept, change):
    places = [key for key, value in [*enumerate(call.args), *call.kwargs.items()] if accept(value)]
    if not places:
        return None
    key = rng.choice(places)
    if isinstance(key, str):
        return Call(call.args, {**call.kwargs, key: change(call.kwargs[key])})
    return Call((*call.args[:key], change(call.args[key]), *call.args[key + 1 :]), call.kwargs)


def length(call, rng, signature):
    def change(items):
        return rng.choice([items[:-1], items + items[-1:], items[:1], items[:0]])

    return _one_argument(call, rng, lambda value: isinstance(value, tuple | list) and value, change)


def form(call, rng, signature):
    """A list as separate arguments, a list as its first item, a number as a list, or a tensor as a number."""
    last = call.args[-1] if call.args else None
    if isinstance(last, tuple | list) and rng.random() < 0.4:
        return Call((*call.args[:-1], *last), call.kwargs)

    def change(value):
        if isinstance(value, torch.Tensor):
            return rng.choice([2, 0.5, True, None])
        return (value,) if type(value) is int else value[0]

    def accept(value):
        return (
            isinstance(value, torch.Tensor)
            or type(value) is int
            or (isinstance(value, tuple | list) and value)
        )

    changed = _one_argument(call, rng, accept, change)
    # A method needs its tensor, and a spec cannot write it otherwise.
    is_first_lost = changed and call.args and type(changed.args[0]) is not type(call.args[0])
    return None if is_first_lost else changed


def omission(call, rng, signature):
    if not call.kwargs:
        return Call(call.args[:-1], {}) if len(call.args) > 1 else None
    dropped = rng.choice(list(call.kwargs))
    return Call(call.args, {key: value for key, value in call.kwargs.items() if key != dropped})


def keywords(call, rng, signature):
    """The last arguments by the rule's names for them, or the next keyword by position."""
    parameters = list(signature.parameters.values()) if signature else []
    plain = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    count = len(call.args)
    if count < len(plain) and plain[count] in call.kwargs and rng.random() < 0.5:
        rest = {key: value for key, value in call.kwargs.items() if key != plain[count]}
        return Call((*call.args, call.kwargs[plain[count]]), rest)
    if not 1 < count <= len(plain):
        return None
    kept = rng.randrange(1, count)
    return Call(call.args[:kept], {**dict(zip(plain[kept:], call.args[kept:], strict=False)), **call.kwargs})


def default(call, rng, signature):
    """Passes a parameter that the sample leaves out, with the rule's default or something near it."""
    parameters = list(signature.parameters.values()) if signature else []
    unused = [
        p
        for i, p in enumerate(parameters)
        if p.default is not inspect.Parameter.empty
        and p.kind is not p.POSITIONAL_ONLY
        and p.name not in call.kwargs
        and (i >= len(call.args) or p.kind is p.KEYWORD_ONLY)
    ]
    if not unused:
        return None
    chosen = rng.choice(unused)
    if chosen.name == "dtype":
        return Call(call.args, {**call.kwargs, "dtype": rng.choice(TORCH_DTYPES)})
    if chosen.default is None or chosen.name == "memory_format":
        return None
    added = Call((), {chosen.name: chosen.default})
    return Call(call.args, {**call.kwargs, **(scalar(added, rng, None) or added).kwargs})


VARIATIONS = {
    size: 4, every_size: 2, rank: 3, dtype: 2, every_dtype: 2, grad: 1, strides: 3, indices: 1, scalar: 5,
    length: 1, form: 2, omission: 1, keywords: 1, default: 2, unit_strides: 2,
}  # fmt: skip


def varied(call: Call, rng: random.Random, signature):
    """(a call with one or two changes, whether its integer tensors count as computed); or None."""
    if not all(is_ordinary(x) and not x.is_quantized for x in call.tensors()):
        return None
    chosen = rng.choices(list(VARIATIONS), list(VARIATIONS.values()), k=1 + (rng.random() < 0.2))
    for vary in chosen:
        call = call and vary(call, rng, signature)
    return call and (call, indices in chosen)
