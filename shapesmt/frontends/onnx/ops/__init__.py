"""The rules of ONNX's ops, a file for each family. Importing a family registers it."""

from importlib import import_module
from pkgutil import iter_modules

for _family in iter_modules(__path__):
    import_module(f"{__name__}.{_family.name}")
