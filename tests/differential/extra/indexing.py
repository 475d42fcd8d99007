"""Samples for subscripts, lookups and data-dependent ops."""

from contextlib import suppress

import torch

from ..entries import VALID_DATA, samples_of
from ..samples import Call, call, t


def i(*shape):
    return t(*shape, dtype=torch.int64)


def mask(*shape):
    return t(*shape, dtype=torch.bool)


class _Subscript:
    def __getitem__(self, index):
        return index


def _subscripts():
    """Each is for a tensor of shape [3, 4, 5]."""
    s = _Subscript()
    yield from (s[1], s[-1, 2], s[1:], s[:, -3:], s[..., 1:4:2], s[None], s[...], s[()], s[:, None, 1, ::2])
    yield from (s[True], s[False], s[:, True], s[False, 1], s[True, :, [0]], s[mask()], s[:, mask(), 1])
    yield from (s[i()], s[:, i(), i(2)], s[i().short()], s[i() : i(1) + 2], s[mask().byte()])
    yield from (
        s[[]],
        s[[0, 2]],
        s[[[0, 1], [1, 2]]],
        s[:, [[0, 1], [1, 2]]],
        s[[True, False, True]],
        s[(0, 1), 1],
    )
    yield from (s[i(2)], s[i(2, 6)], s[:, i(2, 6)], s[..., i(2).int()], s[i(2, 1), i(6)], s[i(2), :, i(2)])
    yield from (s[0, :, i(2)], s[i(2), None, i(2)], s[1:, i(2, 6), ::2], s[i(2, 1, 1), i(6, 1), i(7)])
    yield from (
        s[mask(3)],
        s[mask(3, 4)],
        s[mask(3, 4, 5)],
        s[..., mask(5)],
        s[mask(3), 1],
        s[mask(3), :, i(1)],
    )
    yield from (s[mask(3).byte()], s[:, mask(4, 5).byte()])


@samples_of("Tensor.indexing")
def reads():
    for index in _subscripts():
        yield call(t(3, 4, 5), index)
    yield from (call(t(), index) for index in (None, ..., True, mask()))
    yield call(i(3, 4), i(2))


def _assign(x, index, value, /):
    x[index] = value
    return x


@samples_of("Tensor.__setitem__", oracle=_assign)
def writes():
    for index in _subscripts():
        x = t(3, 4, 5)
        yield call(x, index, 2)
        yield call(x, index, t())
        # What the data decides cannot be matched by a fixed size.
        has_mask = any(leaf.dtype in (torch.bool, torch.uint8) for leaf in call(index).tensors())
        if not has_mask and not isinstance(getattr(index, "start", None), torch.Tensor):
            yield call(x, index, t(*x[index].shape))
            yield call(x, index, t(1, *x[index].shape))
    yield call(i(3, 4), 1, 2)
    yield call(i(3, 4), 1, i(4))
    yield call(t(3, 4), 1, 1e9)


@samples_of("index_put index_put_")
def puts():
    yield call(t(3, 4), (i(2),), t(2, 4))
    yield call(t(3, 4), [i(2, 1), i(5)], t(5), accumulate=True)
    yield call(i(3, 4), (mask(3, 4),), i())
    yield call(t(3, 4), (mask(3), i()), t(1), True)


@samples_of("where")
def conditions():
    yield from (call(mask(3, 4)), call(t(5)), call(mask()))


@samples_of("scatter Tensor.scatter_")
def fills():
    yield call(i(3, 4), 1, i(3, 1), 1)
    yield call(t(3, 4), 1, i(3, 1), value=1e9)
    yield call(t(3, 4), dim=1, index=i(3, 2), src=t(3, 2))


@samples_of("isin")
def scalar_members():
    yield from (call(i(3, 4), 2), call(2, i(3)), call(t(3, 4), t(2, 2)), call(t(3), 0.5, invert=True))


@samples_of("bucketize")
def scalar_bucket():
    yield call(0.5, t(3))


@samples_of("searchsorted")
def scalar_search():
    yield call(t(3), 0.5)


@samples_of("aten._unique aten._unique2")
def flat_uniques():
    for x in (t(2, 3), i(4), mask(5), t()):
        yield from (call(x), call(x, True, True))


@samples_of("aten.unique_dim")
def unique_slices():
    for x in (t(2, 3), i(4), mask(5, 1), t(2, 3, 2)):
        yield from (call(x, 0), call(x, -1, True, True, True))


@samples_of("repeat_interleave")
def repeats():
    yield call(i(3) + 2)
    yield call(i(3).int() + 2, output_size=6)
    yield call(t(2, 3), i() + 2)
    yield call(t(2, 3), i(1) + 2, 1, output_size=6)
    yield call(i(2, 3), i(6) + 1)
    yield call(t(2, 3), 2, 1, output_size=6)


@samples_of("segment_reduce")
def segments():
    yield call(t(4, 3), "sum", lengths=i(2) + 2)
    yield call(t(4, 3), "max", offsets=torch.tensor([0, 1, 4]))


@samples_of("Tensor.item aten._local_scalar_dense is_nonzero")
def single_elements():
    yield from (call(x) for x in (t(), t(1, 1), i() + 3, i(1) - 2, mask(), mask(1).byte()))


@samples_of("Tensor.tolist")
def short_lists():
    # The sweep searches for the outcomes of all elements at once, so they must be few.
    yield from (call(x) for x in (i(0), mask(), mask(1), mask(1, 1).byte()))


def _nms(boxes, scores, iou_threshold):
    """The checks of torchvision's op, and greedy suppression."""
    assert boxes.ndim == 2 and boxes.shape[1] == 4 and scores.shape == boxes.shape[:1]
    assert isinstance(iou_threshold, int | float)
    assert not len(boxes) or boxes.dtype == scores.dtype in (torch.float32, torch.float64)
    kept = []
    for candidate in scores.argsort(descending=True).tolist() if len(boxes) else ():
        pairs = torch.stack([boxes[kept], boxes[[candidate] * len(kept)]])
        shared = (pairs[..., 2:].amin(0) - pairs[..., :2].amax(0)).clamp(min=0).prod(-1)
        areas = (pairs[..., 2:] - pairs[..., :2]).prod(-1).sum(0)
        if not (shared / (areas - shared) > iou_threshold).any():
            kept.append(candidate)
    return torch.tensor(kept, dtype=torch.int64)


def _batched_nms(boxes, scores, idxs, iou_threshold):
    """Moves the boxes of each class apart from the others."""
    assert all(isinstance(x, torch.Tensor) for x in (scores, idxs)) and isinstance(iou_threshold, int | float)
    if not boxes.numel():
        return i(0)
    assert idxs.shape == boxes.shape[:1]
    return _nms(boxes + (idxs.to(boxes) * (boxes.max() + 1))[:, None], scores, iou_threshold)


def _boxes(count):
    return t(count, 4) + torch.tensor([0, 0, 1, 1])


@samples_of("nms", oracle=_nms)
def boxes():
    yield from (call(_boxes(count), t(count), 0.5) for count in (0, 1, 6))


@samples_of("batched_nms", oracle=_batched_nms)
def boxes_by_class():
    yield from (call(_boxes(count), t(count), torch.arange(count) % 2, 0.5) for count in (0, 1, 6))


def _add_up(counts, total):
    """Makes each row add up to the total, as far as its strides allow."""
    with suppress(Exception):
        counts.zero_()[..., 0] = total


def _valid_repeats(sample: Call):
    total, tensors = sample.kwargs.get("output_size"), sample.tensors()
    if isinstance(total, int) and tensors[-1].numel():
        repeats, x = tensors[-1], tensors[0]
        dim = sample.kwargs.get("dim", (*sample.args, None, None)[2])
        with suppress(Exception):
            if repeats.numel() == 1:
                repeats.fill_(total // (x.numel() if dim is None else x.shape[dim]))
            else:
                _add_up(repeats, total)
    return sample


def _valid_segments(sample: Call):
    with suppress(Exception):
        if sample.kwargs.get("offsets") is not None:
            sample.kwargs["offsets"].zero_()
        _add_up(sample.kwargs["lengths"], sample.args[0].shape[sample.kwargs.get("axis", 0)])
    return sample


def _valid_indices(sample: Call):
    """Leaves the masks to vary by themselves."""
    for x in call(sample.args[1:2], sample.kwargs.get("indices")).tensors():
        if x.dtype in (torch.int32, torch.int64):
            x.zero_()
    return sample


for _names, _make_valid in {
    "repeat_interleave aten.repeat_interleave": _valid_repeats,
    "segment_reduce aten.segment_reduce aten._segment_reduce": _valid_segments,
    "Tensor.indexing Tensor.__setitem__ index_put index_put_ aten.index_put aten.index_put_": _valid_indices,
}.items():
    VALID_DATA.update(dict.fromkeys(_names.split(), _make_valid))
