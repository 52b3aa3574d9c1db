"""A bounded store of plans."""

from __future__ import annotations

import threading
from collections.abc import Hashable
from typing import Generic, TypeVar

Item = TypeVar("Item")

_MAX_ON_TRIAL = 4
_MAX_KEPT = 2048
_MAX_WEIGHT = 1 << 27
_MAX_REMEMBERED = 1 << 14


class Cache(Generic[Item]):
    """Holds the last few items, and for longer those that are added again after being dropped.

    A stream of plans that are each used once would otherwise fill memory, and keep the garbage
    collector busier than the planner.
    """

    def __init__(self) -> None:
        self._items: dict[Hashable, tuple[Item, int]] = {}
        self._on_trial: list[Hashable] = []
        self._seen: set[int] = set()
        self._weight = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> Item | None:
        entry = self._items.get(key)
        return None if entry is None else entry[0]

    def add(self, key: Hashable, item: Item, weight: int) -> None:
        with self._lock:
            if (digest := hash(key)) not in self._seen:
                if len(self._seen) >= _MAX_REMEMBERED:
                    self._seen.clear()
                self._seen.add(digest)
                self._on_trial.append(key)
                if len(self._on_trial) > _MAX_ON_TRIAL:
                    self._drop(self._on_trial.pop(0))
            self._drop(key)
            self._weight += weight
            while self._items and (len(self._items) >= _MAX_KEPT or self._weight > _MAX_WEIGHT):
                self._drop(next(iter(self._items)))
            self._items[key] = item, weight

    def _drop(self, key: Hashable) -> None:
        self._weight -= self._items.pop(key, (None, 0))[1]
