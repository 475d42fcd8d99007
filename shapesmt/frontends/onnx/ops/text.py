"""Ops on strings and tokens."""

from collections.abc import Sequence
from itertools import batched, pairwise

from shapesmt.frontends.onnx.arguments import needs_one_of, needs_rank
from shapesmt.frontends.onnx.contents import among, any_size
from shapesmt.frontends.onnx.leniency import expect_fixed, is_empty, unchecked, unsupported
from shapesmt.frontends.onnx.registry import op
from shapesmt.frontends.onnx.values import Tensor, like
from shapesmt.rules.arguments import at_least
from shapesmt.spec.tracing import branch, require


@op("StringNormalizer")
def normalize(
    x: Tensor, *, case_change_action: str = "NONE", locale: str = "C", stopwords: Sequence[str] = ()
) -> Tensor:
    needs_one_of(case_change_action, "case_change_action", "NONE", "LOWER", "UPPER")
    unsupported(locale not in ("", "C", "en_US", "en_US.UTF-8"), "a locale that is not installed")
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


def _count_of(pool: Sequence[object], starts: Sequence[int]) -> int | None:
    """The number of distinct n-grams. Those of length n begin at `starts[n - 1]`."""
    grams: set[tuple[object, ...]] = set()
    for n, (start, end) in enumerate(pairwise([*starts, len(pool)]), 1):
        if not 0 <= start <= end or (end - start) % n:
            return None
        grams.update(batched(pool[start:end], n, strict=False))
    return len(grams)


@op("TfIdfVectorizer")
def count_ngrams(
    x: Tensor,
    *,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int] = (),
    pool_strings: Sequence[str] = (),
) -> Tensor:
    needs_one_of(mode, "mode", "TF", "IDF", "TFIDF")
    at_least(0, "max_skip_count", max_skip_count)
    is_ordered = 1 <= min_gram_length <= max_gram_length <= len(ngram_counts)
    require(is_ordered, "{op} has no n-grams of lengths {} to {}", min_gram_length, max_gram_length)
    count = _count_of(pool_strings or pool_int64s, ngram_counts)
    unchecked(count == len(ngram_indexes), "a pool of distinct n-grams, with an index for each")
    needs_rank(x, 1, 2)
    require(min(ngram_indexes, default=-1) >= 0, "{op} needs ngram_indexes, none of them negative")
    at_least(1, "the batch size", *x.shape[:-1])
    return Tensor((*x.shape[:-1], max(ngram_indexes) + 1), "float32")
