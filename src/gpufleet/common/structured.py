"""Parse JSON within limits, and refuse a repeated key, because json would silently keep only its last value."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from gpufleet.common.inputs import read_text

MAX_DEPTH = 100

TOO_DEEP = f"nested over {MAX_DEPTH} levels deep"


def read_json(path: str | Path) -> Any:
    """Bad JSON raises ValueError, because only the caller can tell the user how to get a good file."""
    return parse_json(read_text(path))


def parse_json(text: str) -> Any:
    if not text.strip():
        raise ValueError("it is empty")
    return first_json(text, alone=True, object_pairs_hook=_without_duplicates)


def first_json(text: str, alone: bool = False, **options: Any) -> Any:
    """Parse the document at the start of the text. With `alone`, nothing may follow it. `options` go to JSONDecoder."""
    decoder = json.JSONDecoder(**options)
    try:
        document = decoder.decode(text) if alone else decoder.raw_decode(text)[0]
    except RecursionError:
        raise ValueError(TOO_DEEP) from None
    check_depth(document, _containers_in)
    return document


def check_depth(root: Any, children: Callable[[Any], Iterable[Any]]) -> None:
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for parent in level for child in children(parent)]
        if not level:
            return
    raise ValueError(TOO_DEEP)


def _containers_in(value: Any) -> list[Any]:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, (dict, list))]


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r} is given twice")
    return mapping
