"""Shape, dtype and layout rules, a file for each family. Importing a family registers it."""

from shapesmt.rules import (
    data_dependent,
    factories,
    indexing,
    joining,
    norms,
    operators,
    pointwise,
    products,
    reductions,
    views,
    windows,
)

__all__ = [
    "data_dependent", "factories", "indexing", "joining", "norms", "operators", "pointwise", "products",
    "reductions", "views", "windows",
]  # fmt: skip
