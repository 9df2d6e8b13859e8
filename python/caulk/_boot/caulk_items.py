"""Follows single items through a probe trial: where each is last read, which leave their list, and which tasks end."""

from __future__ import annotations

import sys
from collections import deque

import caulk_probe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

STORES, TASKS = 256, 8

last_reads: dict[tuple[int, int], str] = {}  # by the container's id and the key's hash
containers: dict[int, Any] = {}  # so that no id is used twice
inside: list[tuple[Any, Any, dict[str, bool]]] = []  # each container, item, and what held when it was stored
tasks: dict[str, list[Any]] = {}
stores = 0


class Reader:
    """Stands in for a list or a dict, for one look-up."""

    def __init__(self, place: str, container: Any) -> None:
        self.place, self.container = place, container

    def note(self, key: Any) -> None:
        container = containers[id(self.container)] = self.container
        is_list = isinstance(container, list)
        item = id(container), range(len(container))[key] if is_list else hash(key)
        caulk_probe.write(read=self.place, after=last_reads.get(item), is_list=is_list)
        last_reads[item] = self.place

    def __getitem__(self, key: Any) -> Any:
        value = self.container[key]
        if not isinstance(key, slice):
            self.note(key)
        return value

    def get(self, key: Any, *default: Any) -> Any:
        if key in self.container:
            self.note(key)
        return self.container.get(key, *default)


def look_up(place: str, container: Any) -> Any:
    return Reader(place, container) if issubclass(type(container), (list, dict)) else container


def conditions(variables: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """What a guard on the storing line could ask, the most usual first."""
    torch = sys.modules["torch"]
    yield "torch.is_grad_enabled()", torch.is_grad_enabled()
    for name, value in variables.items():
        if issubclass(type(value), torch.nn.Module):
            yield f"{name}.training", bool(vars(value).get("training"))
    for name, value in variables.items():
        if type(value) is bool:
            yield name, value
        elif issubclass(type(value), torch.Tensor):
            yield f"{name}.requires_grad", value.requires_grad
    for name, value in list(getattr(variables.get("self"), "__dict__", {}).items()):
        if type(value) is bool:
            yield f"self.{name}", value


def store(container: Any, item: Any) -> Any:
    global stores
    stores += 1
    if stores > STORES or "torch" not in sys.modules or not issubclass(type(container), (list, deque)):
        return item
    present = set(map(id, list(container)))
    gone = [entry for entry in inside if entry[0] is container and id(entry[1]) not in present]
    inside[:] = [entry for entry in inside if entry[0] is not container or id(entry[1]) in present]
    for _, _, held in gone:
        caulk_probe.write(left=held)
    held = dict(conditions(dict(sys._getframe(1).f_locals)))
    inside.append((container, item, held))
    caulk_probe.write(stored=held)
    return item


def start(place: str, task: Any) -> Any:
    earlier = tasks.setdefault(place, [])
    if len(earlier) == TASKS and not earlier.pop(0).done():
        caulk_probe.write(pending=place)
    earlier.append(task)
    return task
