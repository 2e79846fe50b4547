"""A generator yields statements and is sent their rows, so one function serves both drivers."""

from collections.abc import Generator, Iterable, Sequence
from importlib.resources import files
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

T = TypeVar("T")

Dialect = Literal["sqlite", "postgres"]
Row = Sequence[Any]


class Statement(NamedTuple):
    text: str
    """Its parameters are `$1`, `$2` and so on."""
    arguments: Sequence[Row] | None
    """It runs once for each. None marks a script, which may hold several statements."""


Steps = Generator[Statement, Sequence[Row], T]


def once(text: str, *arguments: object) -> Statement:
    return Statement(text, [arguments])


def each(text: str, arguments: Iterable[Row]) -> Statement:
    """Gives the rows of all its runs, in one round trip."""
    return Statement(text, list(arguments))


def script(package: str, name: str) -> Statement:
    return Statement(files(package).joinpath(name).read_text(), None)


def rows_of(statement: Statement) -> Steps[Sequence[Row]]:
    return (yield statement)


class Runner(Protocol):
    """Its calls raise `StoreUnavailable`, in bounded time, while the database is out of reach."""

    @property
    def dialect(self) -> Dialect: ...

    async def read(self, steps: Steps[T]) -> T:
        """Each statement may see newer data than the one before."""

    async def write(self, steps: Steps[T], *, erases: bool = False) -> T:
        """One transaction, which has committed on return. With `erases`, it clears what it can
        of the removed rows from the disk."""


class Driver(Runner, Protocol):
    """A runner that owns its connections."""

    async def open(self) -> None:
        """Raises `StoreError` for what no retry would mend. Safe to repeat."""

    async def close(self) -> None: ...
