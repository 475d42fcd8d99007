"""Products, transforms and linear algebra, where OpInfo has few samples or none."""

import random

import torch

from ..entries import samples_of
from ..samples import call, t


def spectrum(*shape):
    return t(*shape, dtype=torch.complex64)


def shuffled(x, rng):
    """The same tensor, with its axes in any order in memory."""
    order = rng.sample(range(x.ndim), x.ndim)
    return x.permute(order).contiguous().permute([order.index(i) for i in range(x.ndim)])


@samples_of("einsum")
def usual_equations():
    sizes = dict(zip("bhijdcmn", (2, 3, 4, 5, 6, 7, 3, 2), strict=True))
    for equation in [
        "bhid,bhjd->bhij",
        "bhij,bhjd->bhid",
        "bhij,bjhd->bihd",
        "bihd,bjhd->bhij",
        "bid,dhc->bihc",
        "bnm,bmd->bnd",
        "bmn,bdm->bnd",
        "bhid,bhjd->bhji",
        "i,j->ij",
        "bi,j->bij",
        "bcij,dc->bdij",
        "ij,ij->i",
        "bij->bji",
        "ii->i",
        "ij,jd,dc->ic",
    ]:
        terms = equation.partition("->")[0].split(",")
        yield call(equation, *(t(*(sizes[label] for label in term)) for term in terms))
    yield call(t(2, 3, 4), [..., 0, 1], t(4, 5), [1, 30], [..., 30, 0])
    yield call(t(3, 4), [1, 0])


@samples_of("einsum")
def random_equations():
    rng = random.Random(torch.randint(2**31, ()).item())
    for _ in range(1500):
        sizes = {label: rng.choice([1, 2, 2, 3, 4]) for label in "abcde"}
        terms = [
            rng.choices("abcde", k=3) if rng.random() < 0.1 else rng.sample("abcde", rng.randint(0, 4))
            for _ in range(rng.choice([1, 2, 2, 2, 2, 2, 2, 3]))
        ]
        labels = sorted({label for term in terms for label in term})
        output = rng.sample(labels, max(len(labels) - rng.choice([0, 1, 1, 2]), 0))
        dtype = rng.choice([torch.float32] * 6 + [torch.int32, torch.bool])
        operands = [t(*(sizes[k] if rng.random() < 0.93 else 1 for k in term), dtype=dtype) for term in terms]
        equation = (
            ",".join(map("".join, terms)) + "->" + "".join(sorted(output) if rng.random() < 0.5 else output)
        )
        yield call(equation, *(shuffled(x, rng) if rng.random() < 0.3 else x for x in operands))


@samples_of("linear")
def biases():
    for leading in ((), (2,), (2, 2), (1, 2), (2, 1, 3)):
        for bias in ((), (1,), (4,), (1, 4), (2, 4), (2, 1), (4, 4), (1, 1, 4), (2, 1, 4), (2, 2, 4), (1, 1)):
            yield call(t(*leading, 3), t(4, 3), t(*bias))
            yield call(t(*leading, 3), t(3), t(*bias))


@samples_of("Tensor.addmm Tensor.addmm_")
def old_factors():
    yield call(t(2, 4), 1, -2, t(2, 3), t(3, 4))
    yield call(t(2, 4), 0.5, t(2, 3), t(3, 4))
    yield call(t(2, 4), t(2, 3), t(3, 4), alpha=2)


@samples_of("Tensor.addmv")
def matrix_and_vector():
    yield call(t(2), 1, -2, t(2, 3), t(3))
    yield call(t(2), t(2, 3), t(3))


@samples_of("Tensor.addr")
def two_vectors():
    yield call(t(2, 3), 1, -2, t(2), t(3))
    yield call(t(2, 3), t(2), t(3))


@samples_of("Tensor.addbmm Tensor.baddbmm")
def two_batches():
    yield call(t(2, 4), 1, -2, t(5, 2, 3), t(5, 3, 4))
    yield call(t(2, 4), t(5, 2, 3), t(5, 3, 4))


@samples_of("chain_matmul")
def chains():
    yield call(t(2, 3))
    yield call(t(2, 3), t(3, 4))
    yield call(t(2, 3), t(3, 4), t(4, 5), t(5, 2))


@samples_of("vander")
def powers():
    yield call(t(3))
    yield call(t(3), 4, True)
    yield call(t(3, dtype=torch.int32), N=2)


@samples_of("fft.fftfreq fft.rfftfreq")
def frequencies():
    yield call(8)
    yield call(5, 0.5)
    yield call(4, d=2, dtype=torch.float64)


@samples_of("fft.fftn fft.rfftn fft.irfftn fft.hfftn fft.ihfftn")
def any_axes():
    rng = random.Random(torch.randint(2**31, ()).item())
    for _ in range(300):
        x = t(
            *rng.choices([1, 2, 3, 4], k=rng.randint(1, 5)),
            dtype=rng.choice([torch.float32, torch.complex64]),
        )
        dims = rng.sample(range(x.ndim), rng.randint(1, min(x.ndim, 3)))
        lengths = rng.choice([None, rng.choices([-1, 1, 2, 5], k=len(dims))])
        yield call(shuffled(x, rng) if rng.random() < 0.5 else x, lengths, dims)


@samples_of("stft")
def signals():
    for mode in ("reflect", "constant", "replicate", "circular"):
        for length in (4, 5, 21):
            yield call(t(2, length), 8, 3, 6, t(6), pad_mode=mode, return_complex=True)
    for width in (3, 4, 7):
        yield call(t(2, 21), 8, 3, width, center=False, return_complex=True, align_to_window=True)
    yield call(t(20), 7, 2, onesided=False, return_complex=False)


@samples_of("istft")
def spectra():
    for n_fft, hop, width in ((8, 2, 8), (9, 3, 5), (8, 2, 2), (8, 3, 7), (2, 1, 2), (1, 1, 1)):
        for length in (None, 3, 12, 13, 14, 40):
            yield call(spectrum(2, n_fft // 2 + 1, 5), n_fft, hop, width, t(width), length=length)
            yield call(
                spectrum(n_fft, 4), n_fft, hop, width, center=False, length=length, return_complex=True
            )


@samples_of("linalg.lstsq")
def right_hand_sides():
    for driver in ("gels", "gelsy", "gelsd"):
        for a, b in (
            ((5, 3), (5,)),
            ((2, 5, 3), (2, 5)),
            ((1, 5, 3), (2, 5, 4)),
            ((2, 5, 3), (1, 5, 2)),
            ((3, 5), (3, 2)),
        ):
            yield call(t(*a), t(*b), driver=driver)


@samples_of("svd_lowrank pca_lowrank")
def low_rank():
    yield call(t(9, 7))
    yield call(t(2, 4, 8), q=3, niter=0)
