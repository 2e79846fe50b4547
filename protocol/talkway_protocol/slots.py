"""Shares a worker's slots fairly among tenants, and among the people of each.

A free slot goes to whoever holds the fewest. A run can't be interrupted, so that alone would leave
a newcomer waiting behind long runs. Nobody therefore takes the last quarter of what the others
have left.
"""

from collections import Counter
from typing import Generic, NamedTuple, TypeVar

_T = TypeVar("_T")
_K = TypeVar("_K")

_TOO_FEW_TO_SPARE = 2


class Person(NamedTuple):
    tenant: str
    id: str


class Slots(Generic[_T]):
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._waiting: dict[str, dict[Person, dict[str, _T]]] = {}
        """By tenant, person and conversation. Those who have waited longest come first."""
        self._held: Counter[str | Person] = Counter()
        """By tenant, and by person."""
        self._free = capacity
        self._tenants: set[str] = set()
        """The first two. Until there is a second, nothing is kept free for other tenants."""

    def add(self, person: Person, conversation: str, run: _T) -> None:
        """Queues a run, in place of an earlier one of that conversation."""
        if len(self._tenants) < 2:
            self._tenants.add(person.tenant)
        self._waiting.setdefault(person.tenant, {}).setdefault(person, {})[conversation] = run

    def take(self) -> tuple[Person, _T] | None:
        """The run whose turn it is, if it may start. Its slot is held until `release`."""
        if not (person := self._next()):
            return None
        people = self._waiting[person.tenant]
        run = people[person].pop(next(iter(people[person])))
        if not people[person]:
            del people[person]
        if not people:
            del self._waiting[person.tenant]
        self._count(person, 1)
        return person, run

    def release(self, person: Person) -> None:
        self._count(person, -1)
        _move_to_end(self._waiting, person.tenant)
        _move_to_end(self._waiting.get(person.tenant, {}), person)

    def _next(self) -> Person | None:
        held = self._held.__getitem__
        for tenant in sorted(self._waiting, key=held) if self._free else ():
            room = self._room(held(tenant), self._free) if len(self._tenants) > 1 else self._free
            person = min(self._waiting[tenant], key=held)
            if room > 0 and self._room(held(person), room) > 0:
                return person
        return None

    def _room(self, held: int, free: int) -> int:
        """How many of the `free` slots may go to someone who has `held`."""
        if self._capacity <= _TOO_FEW_TO_SPARE:
            return free
        return max(1, (held + free) * 3 // 4) - held

    def _count(self, person: Person, change: int) -> None:
        self._free -= change
        for holder in (person, person.tenant):
            self._held[holder] += change
            if not self._held[holder]:
                del self._held[holder]


def _move_to_end(queue: dict[_K, _T], key: _K) -> None:
    if key in queue:
        queue[key] = queue.pop(key)
