"""A number for each of some objects, kept as long as the object lives.

A WeakKeyDictionary runs Python when a key dies, and a Ctrl-C that lands there is lost.
"""

import functools
import weakref
from typing import Any


class Numbers:
    def __init__(self) -> None:
        self._entries: dict[int, tuple[int, weakref.ref[Any]]] = {}

    def get(self, thing: object) -> int | None:
        entry = self._entries.get(id(thing))
        return entry[0] if entry else None

    def set(self, thing: object, number: int) -> None:
        self._entries[id(thing)] = number, weakref.ref(thing, functools.partial(self._entries.pop, id(thing)))
