"""Give `Any` and `NamedTuple` without the module `typing`, whose classes compile each field's annotation.

With `typing`, a host would need a sixth more time to find that its modulefiles are up to date.
A file that uses this `NamedTuple` needs `from __future__ import annotations`.
"""

from collections import namedtuple

__all__ = ["Any", "NamedTuple"]

TYPE_CHECKING = False  # mypy takes this name as true
if TYPE_CHECKING:
    from typing import Any, NamedTuple
else:

    class _NamedTupleMaker(type):
        def __new__(cls, name, _bases, body):
            fields = list(body["__annotations__"])
            defaults = [body[field] for field in fields if field in body]  # mypy checks that these come last
            methods = {key: value for key, value in body.items() if key not in fields}
            return type(name, (namedtuple(name, fields, defaults=defaults),), {**methods, "__slots__": ()})

    Any, NamedTuple = object, type.__new__(_NamedTupleMaker, "NamedTuple", (), {})
