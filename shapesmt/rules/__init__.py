"""Shape, dtype and layout rules. Importing a family registers it."""

from importlib import import_module
from pkgutil import iter_modules

from shapesmt.rules import families
from shapesmt.rules.ranges import arithmetic, moves, totals  # noqa: F401

for _family in iter_modules(families.__path__):
    import_module(f"{families.__name__}.{_family.name}")
import_module(f"{__name__}.aten_names")
