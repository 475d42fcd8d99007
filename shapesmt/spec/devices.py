"""Names of devices."""

import re

from shapesmt.errors import SpecError

CPU = "cpu"
_KINDS = (CPU, "cuda", "mps", "xpu", "xla", "hpu", "mtia", "meta")


def is_device(name: str) -> bool:
    return name.partition(":")[0] in _KINDS


def device_named(device: object) -> str:
    """Accepts a name, one of torch's device objects, or the number of a GPU. "cuda" is "cuda:0"."""
    name = f"cuda:{device}" if type(device) is int else str(device)
    if not is_device(name) or not re.fullmatch(r"\w+(:(0|[1-9][0-9]{0,2}))?", name):
        raise SpecError(f"unknown device {name!r}; write one of {', '.join(_KINDS)}, or such as 'cuda:1'")
    return CPU if name.startswith(CPU) else name.removesuffix(":0")
