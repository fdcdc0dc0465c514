"""Put nodes that come in any order after their parents."""

from collections.abc import Mapping, Sequence

from uvar.errors import InputError


class CycleError(InputError):
    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(f"the network has a cycle: {' -> '.join([*names, names[0]])}")
        self.names = names


def parents_first(parents: Mapping[str, Sequence[str]]) -> list[str]:
    """The keys, among which must be every parent. An order that is already right is kept."""
    done: dict[str, None] = {}
    for start in parents:
        if all(map(done.__contains__, parents[start])):
            done[start] = None
            continue
        path = {start: iter(parents[start])}
        while path:
            name = next(reversed(path))
            parent = next((parent for parent in path[name] if parent not in done), None)
            if parent is None:
                done[path.popitem()[0]] = None
            elif parent in path:
                raise CycleError([*path][[*path].index(parent) :][::-1])
            else:
                path[parent] = iter(parents[parent])
    return [*done]
