"""Ops on strings and tokens."""

from collections.abc import Sequence

from shapesmt.frontends.onnx.arguments import needs_rank
from shapesmt.frontends.onnx.contents import among, any_size
from shapesmt.frontends.onnx.leniency import expect_fixed, is_empty
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least
from shapesmt.spec.tracing import branch, require


@op("StringNormalizer")
def normalize(x: Tensor, *, stopwords: Sequence[str] = ()) -> Tensor:
    needs_rank(x, 1, 2)
    require(x.ndim == 1 or x.shape[0] == 1, "{op} needs a single row, got {}", x.shape)
    expect_fixed("a first axis", *x.shape[:-1])
    at_least(1, "the number of strings", count := x.shape[-1])
    # Where every word is dropped, one empty string remains.
    return like(x, (*x.shape[:-1], any_size(1, count) if stopwords else count))


@op("StringSplit")
def split(x: Tensor, *, maxsplit: int | None = None) -> tuple[Tensor, Tensor]:
    most = (
        0
        if branch(is_empty(*x.shape))
        else any_size(0, None if maxsplit is None or maxsplit < 0 else maxsplit + 1)
    )
    return like(x, (*x.shape, most)), Tensor(x.shape, "int64", holds=among(0, most))


@op("TfIdfVectorizer")
def count_ngrams(x: Tensor, *, ngram_indexes: Sequence[int]) -> Tensor:
    needs_rank(x, 1, 2)
    require(min(ngram_indexes, default=-1) >= 0, "{op} needs ngram_indexes, none of them negative")
    at_least(1, "the batch size", *x.shape[:-1])
    return Tensor((*x.shape[:-1], max(ngram_indexes) + 1), "float32")
