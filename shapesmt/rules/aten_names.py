"""The ATen ops that share the rules of torch's functions and methods, after any rules of their own.

When a name is added, `python -m tests.differential.schemas` records its schemas.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

from shapesmt.rules.registry import RULES, Rule, overloads
from shapesmt.spec.dtypes import INTEGERS
from shapesmt.spec.tensor import TensorType
from shapesmt.spec.tracing import unknown

# `aten.name` is the method `name`, or else the function.
_SAME = """
    adjoint alias_copy all allclose alpha_dropout amax amin aminmax angle any arange argmax argmin argsort
    argwhere as_strided_copy as_strided_scatter atleast_1d atleast_2d atleast_3d bartlett_window bilinear
    bincount blackman_window bmm broadcast_to bucketize cat
    cauchy_ celu chalf channel_shuffle cholesky cholesky_inverse cholesky_solve chunk clone column_stack
    combinations complex concat concatenate conj constant_pad_nd contiguous copy_ corrcoef cosine_similarity
    count_nonzero cov cross cummax cummin cumulative_trapezoid det detach detach_copy diag diag_embed
    diagflat diagonal diagonal_copy diagonal_scatter diff dim dist dot dropout dsplit dstack einsum empty
    empty_like empty_permuted empty_strided equal expand expand_as expand_copy exponential_ eye
    feature_alpha_dropout flatten flip fliplr flipud fmax fmin frexp full full_like gather gelu geometric_
    geqrf ger glu gradient hamming_window hann_window hardshrink hardsigmoid hardswish hash_tensor histc
    histogram hsplit hstack imag index_select inner inverse is_complex is_contiguous is_floating_point
    is_nonzero isclose isfinite isin isinf isnan isneginf isposinf isreal istft item kaiser_window kron
    kthvalue linear linspace log_normal_ log_softmax logaddexp logaddexp2 logcumsumexp logdet logspace
    logsumexp lu_solve lu_unpack mH mT masked_select matmul matrix_exp matrix_power max maximum mean median
    meshgrid min minimum mish mm mode moveaxis movedim msort multinomial mv nanmean nanmedian nanquantile
    nansum narrow narrow_copy new_empty new_empty_strided new_full new_ones new_zeros nonzero nonzero_static
    norm numel one_hot ones ones_like orgqr ormqr outer pad pairwise_distance pdist permute permute_copy
    pinverse pixel_shuffle pixel_unshuffle poisson polar positive prelu prod qr quantile rand rand_like
    randint randint_like randn randn_like random_ randperm ravel real relu6 repeat repeat_interleave
    requires_grad_ reshape reshape_as resize_ resize_as_ resolve_conj resolve_neg rms_norm roll rot90
    row_stack rrelu rsub scalar_tensor scaled_dot_product_attention searchsorted segment_reduce select
    select_scatter selu signbit silu size slice_scatter slogdet softmax softplus softshrink sort split
    split_copy split_with_sizes split_with_sizes_copy squeeze_copy stack std std_mean stft storage_offset
    stride sum sum_to_size svd t_copy take take_along_dim tensor_split threshold tile to topk trace
    transpose_copy trapezoid trapz triangular_solve tril_indices triu_indices type_as unbind unbind_copy
    unflatten unfold unfold_copy uniform_ unsafe_chunk unsafe_split unsafe_split_with_sizes unsqueeze_copy
    vander var var_mean vdot view view_as view_as_complex view_as_complex_copy view_as_real
    view_as_real_copy view_copy vsplit vstack zero_ zeros zeros_like
"""
# The same holds of `name_`.
_SAME_IN_PLACE = """
    abs absolute acos acosh add addbmm addcdiv addcmul addmm addmv addr arccos arccosh arcsin arcsinh arctan
    arctan2 arctanh as_strided asin asinh atan atan2 atanh baddbmm bernoulli bitwise_and bitwise_left_shift
    bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min clip conj_physical
    copysign cos cosh cumprod cumsum deg2rad digamma div divide eq erf erfc erfinv exp exp2 expm1 fill fix
    float_power floor floor_divide fmod frac gcd ge greater greater_equal gt heaviside hypot i0 igamma
    igammac index_add index_copy index_fill index_reduce lcm ldexp le leaky_relu lerp less less_equal lgamma
    log log10 log1p log2 logical_and logical_not logical_or logical_xor logit lt masked_fill masked_scatter
    mul multiply mvlgamma nan_to_num ne neg negative nextafter normal not_equal pow put rad2deg
    reciprocal relu remainder renorm round rsqrt scatter scatter_add scatter_reduce sgn sigmoid sign sin
    sinc sinh sqrt square squeeze sub subtract swapaxes swapdims t tan tanh transpose tril triu true_divide
    trunc unsqueeze xlogy
"""
# `aten.fft_rfft` is `fft.rfft`.
_NAMESPACES = {
    "fft": """
        fft fft2 fftfreq fftn fftshift hfft hfft2 hfftn ifft ifft2 ifftn ifftshift ihfft ihfft2 ihfftn irfft
        irfft2 irfftn rfft rfft2 rfftfreq rfftn
    """,
    "linalg": """
        cholesky cholesky_ex cond cross det diagonal eig eigh eigvals eigvalsh householder_product inv
        inv_ex ldl_factor ldl_factor_ex ldl_solve lstsq lu lu_factor lu_factor_ex lu_solve matmul matrix_exp
        matrix_norm matrix_power matrix_rank multi_dot norm pinv qr slogdet solve solve_ex solve_triangular
        svd svdvals tensorinv tensorsolve vander vecdot vector_norm
    """,
    "special": """
        airy_ai bessel_j0 bessel_j1 bessel_y0 bessel_y1 chebyshev_polynomial_t chebyshev_polynomial_u
        chebyshev_polynomial_v chebyshev_polynomial_w digamma entr erf erfc erfcx erfinv exp2 expit expm1
        gammainc gammaincc gammaln hermite_polynomial_h hermite_polynomial_he i0 i0e i1 i1e
        laguerre_polynomial_l legendre_polynomial_p log1p log_ndtr log_softmax logit logsumexp
        modified_bessel_i0 modified_bessel_i1 modified_bessel_k0 modified_bessel_k1 multigammaln ndtr ndtri
        polygamma psi round scaled_modified_bessel_k0 scaled_modified_bessel_k1
        shifted_chebyshev_polynomial_t shifted_chebyshev_polynomial_u shifted_chebyshev_polynomial_v
        shifted_chebyshev_polynomial_w sinc softmax spherical_bessel_j0 xlog1py xlogy zeta
    """,
}
_RENAMED = {
    "__and__": "bitwise_and", "__iand__": "Tensor.bitwise_and_", "__or__": "bitwise_or",
    "__ior__": "Tensor.bitwise_or_", "__xor__": "bitwise_xor", "__ixor__": "Tensor.bitwise_xor_",
    "__lshift__": "bitwise_left_shift", "__rshift__": "bitwise_right_shift", "_unsafe_view": "Tensor.view",
    "adaptive_max_pool1d": "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d": "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d": "adaptive_max_pool3d_with_indices",
    "feature_dropout": "dropout2d", "log_sigmoid": "logsigmoid", "matrix_H": "Tensor.H",
    "numpy_T": "Tensor.T",
    "sym_is_contiguous": "Tensor.is_contiguous", "sym_numel": "numel", "sym_size": "Tensor.size",
    "sym_storage_offset": "Tensor.storage_offset", "sym_stride": "Tensor.stride", "where": "where",
    "polygamma": "polygamma", "polygamma_": "Tensor.polygamma_",
}  # fmt: skip
# `aten.name_` is `aten.name` with `inplace=True`.
_FLAGGED = """
    alpha_dropout celu dropout feature_alpha_dropout feature_dropout hardsigmoid hardswish mish relu6 rrelu
    selu silu threshold
"""
# ATen takes one list, where torch takes separate tensors.
_LISTED = "block_diag broadcast_tensors cartesian_prod"
# The calls on which an op parts from the function that it shares its rules with.
_DOUBTS: dict[str, tuple[str, Callable[..., bool]]] = {
    "narrow": (
        "a start that is a tensor, but not one 0-dim integer",
        lambda x, dim, start, length: (
            isinstance(start, TensorType) and (start.ndim > 0 or start.dtype not in INTEGERS)
        ),
    ),
    "normal": (
        "a std that is a tensor, which torch may read as a number",
        lambda mean, std=1.0, *args, **kwargs: isinstance(mean, TensorType) and isinstance(std, TensorType),
    ),
    "randint_like": ("an input that requires grad", lambda x, *args, **kwargs: x.requires_grad),
    "tensor_split": ("indices in a tensor", lambda x, parts, dim=0: isinstance(parts, TensorType)),
}


def _share(name: str, rules: tuple[Rule, ...]) -> None:
    if not rules:
        raise LookupError(f"aten.{name} has no rule to share")
    RULES[f"aten.{name}"] = (*RULES.get(f"aten.{name}", ()), *rules)


def _flagged(source: Rule) -> Rule:
    @wraps(source.function)
    def write(*args: Any, **kwargs: Any) -> Any:
        return source.function(*args, **kwargs, inplace=True)

    return replace(source, function=write)


def _listed(source: Rule) -> Rule:
    def spread(tensors: Sequence[TensorType]) -> Any:
        return source.function(*tensors)

    spread.__module__ = source.function.__module__
    return replace(source, function=spread)


def _doubting(source: Rule, what: str, applies: Callable[..., bool]) -> Rule:
    @wraps(source.function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        if applies(*args, **kwargs):
            unknown(f"{{op}} has no rule for {what}")
        return source.function(*args, **kwargs)

    return replace(source, function=guarded)


for _name in _LISTED.split():
    _share(_name, tuple(map(_listed, RULES[_name])))
for _name in [*_SAME.split(), *(name + mark for name in _SAME_IN_PLACE.split() for mark in ("", "_"))]:
    _share(_name, overloads(_name, method=True))
for _namespace, _names in _NAMESPACES.items():
    for _name in _names.split():
        _share(f"{_namespace}_{_name}", RULES[f"{_namespace}.{_name}"])
for _name, _source in _RENAMED.items():
    _share(_name, RULES[_source])
for _name in _FLAGGED.split():
    _share(f"{_name}_", tuple(map(_flagged, RULES[f"aten.{_name}"])))
for _name, _doubt in _DOUBTS.items():
    RULES[f"aten.{_name}"] = tuple(_doubting(source, *_doubt) for source in RULES[f"aten.{_name}"])
