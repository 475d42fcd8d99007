"""Reports as one SARIF 2.1.0 log, for code scanning."""

import os
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from shapesmt.analysis.chains import Chain
from shapesmt.errors import Origin
from shapesmt.report.codes import kinds
from shapesmt.report.digest import Digest, Item
from shapesmt.report.escaping import sarif_text
from shapesmt.report.places import in_repository, located

_SCHEMA = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
_MAX_FLOWS = 5
type Json = dict[str, Any]


def results(digest: Digest) -> list[Json]:
    items = [item for item in digest.by_weight if item.code != "remark"]
    return [_result(digest, item, item.chains() if i < _MAX_FLOWS else []) for i, item in enumerate(items)]


def _result(digest: Digest, item: Item, chains: list[Chain]) -> Json:
    place, lines = located(digest, item)
    result = {
        "ruleId": item.code,
        "level": item.level,
        "message": {"text": "\n".join(map(sarif_text, lines))},
        "locations": [_location(place or item.origin or Origin(digest.file))],
    }
    flows = [{"threadFlows": [{"locations": steps}]} for chain in chains if (steps := _steps(chain))]
    return result | ({"codeFlows": flows} if flows else {})


def _steps(chain: Chain) -> list[Json]:
    return [
        {
            "location": _location(place)
            | {"message": {"text": sarif_text(f"{link.source} gives {link.shape}")}}
        }
        for link in chain.links
        if (place := in_repository(link.origin))
    ]


def _location(origin: Origin) -> Json:
    path = Path(origin.file)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    # Code scanning needs a line, even for what concerns a whole file.
    region = {"startLine": origin.line or 1}
    if origin.line and origin.column:
        region |= {"startColumn": origin.column, "endColumn": origin.column + max(origin.width, 1)}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _rule(code: str) -> Json:
    title, remedy = kinds()[code]
    return {
        "id": code,
        "shortDescription": {"text": title},
        "fullDescription": {"text": f"{title}."},
        "help": {"text": remedy, "markdown": remedy},
    }


def log(found: Iterable[Json]) -> Json:
    found = list(found)
    rules = [*map(_rule, dict.fromkeys(result["ruleId"] for result in found))]
    driver = {"name": "shapesmt", "version": metadata.version("shapesmt"), "rules": rules}
    run = {"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": found}
    return {"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}
