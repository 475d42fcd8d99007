"""Special functions."""

from shapesmt.rules.arguments import at_least
from shapesmt.rules.broadcasting import Operand
from shapesmt.rules.families.binary import binary, needs_tensor
from shapesmt.rules.families.pointwise import NO_HALVES, ORDERED, elementwise
from shapesmt.rules.families.unary import rounded_to, unary
from shapesmt.rules.layouts import result_of
from shapesmt.rules.mutation import in_place
from shapesmt.rules.registry import rule
from shapesmt.spec.dtypes import DTYPES, FLOATS, REALS
from shapesmt.spec.tensor import TensorType
from shapesmt.terms import Int


def _special(names: str) -> str:
    return " ".join(f"special.{name}" for name in names.split())


_BESSELS = """bessel_j0 bessel_j1 bessel_y0 bessel_y1 spherical_bessel_j0 modified_bessel_i0
    modified_bessel_i1 modified_bessel_k0 modified_bessel_k1 scaled_modified_bessel_k0
    scaled_modified_bessel_k1"""
_POLYNOMIALS = " ".join(
    f"{shift}chebyshev_polynomial_{kind}" for shift in ("", "shifted_") for kind in "tuvw"
)

unary(_special("exp2 expm1 expit log1p sinc"), DTYPES, "float")
unary(_special("erf erfc erfinv gammaln digamma psi i0 i0e i1 i1e entr"), ORDERED, "float")
unary(_special("ndtri log_ndtr erfcx"), NO_HALVES, "float")
unary(_special(f"airy_ai {_BESSELS}"), NO_HALVES, "float", detached=True)
binary(_special("gammainc gammaincc"), FLOATS, "same", "neither")
binary(_special("xlogy xlog1py"), ORDERED, "float", "either")
binary("special.zeta", NO_HALVES, "float", "either")


@rule("special.ndtr")
def ndtr(input: TensorType) -> TensorType:
    return elementwise(input, 1.0, accepts=FLOATS)


@rule("special.round")
def rounded(input: TensorType, *, decimals: int = 0) -> TensorType:
    return rounded_to(input, decimals=decimals)


@rule(
    _special(_POLYNOMIALS),
    _special("hermite_polynomial_h hermite_polynomial_he laguerre_polynomial_l legendre_polynomial_p"),
    detached=True,
)
def polynomial(x: Operand, n: Operand) -> TensorType:
    needs_tensor(x, n)
    return elementwise(x, n, accepts=NO_HALVES, result="float")


@rule("polygamma special.polygamma")
def polygamma(n: Int, input: TensorType) -> TensorType:
    at_least(0, "n", n)
    return elementwise(input, accepts=ORDERED, result="float")


@rule("Tensor.polygamma")
def polygamma_method(input: TensorType, n: Int) -> TensorType:
    return polygamma(n, input)


@rule("mvlgamma special.multigammaln")
def mvlgamma(input: TensorType, p: Int) -> TensorType:
    at_least(1, "p", p)
    return result_of([input], input.shape, elementwise(input, accepts=REALS, result="float").dtype)


in_place("polygamma mvlgamma")
