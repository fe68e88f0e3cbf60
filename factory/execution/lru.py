"""A cache of the last few values."""

from collections import OrderedDict
from collections.abc import Callable, Hashable


class LruCache[Value]:
    """Room is made before the next is built, so that two large ones never coexist."""

    def __init__(self, length: int) -> None:
        self._length = length
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def get(self, key: Hashable, build: Callable[[], Value]) -> Value:
        if key not in self._values:
            if len(self._values) >= self._length:
                self._values.popitem(last=False)
            self._values[key] = build()
        self._values.move_to_end(key)
        return self._values[key]
