"""`talkway export`, `import`, `erase` and `restore`. Each works beside running gateways."""

import os
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, BinaryIO

import typer
from tqdm import tqdm

from talkway.base.tasks import Tasks
from talkway.cli.common import ConfigOption, run
from talkway.config.loading import SettingsError, load_settings
from talkway.config.settings import Settings
from talkway.data import erasing, exporting, importing, lines, listing, upkeep
from talkway.hub import Hub
from talkway.metrics import Metrics
from talkway.webhooks import Webhooks
from talkway_store import Store
from talkway_store.archive.store import TieredStore

_progress = partial(tqdm, disable=None, leave=False)  # Only on a terminal.


def export(
    file: Annotated[Path | None, typer.Argument(help="Standard output, if left out.")] = None,
    config: ConfigOption = None,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this owner's conversations.")] = None,
) -> None:
    """Write the store out as JSON Lines, with files, memory and what was deleted."""

    async def write(out: BinaryIO) -> int:
        async with _opened(load_settings(config)) as store:
            bar = partial(_progress, desc="Exporting", unit=" conversations")
            return await exporting.export(store, out, tenant=tenant, owner=owner, progress=bar)

    with _naming(file or "standard output"), _output(file) as out:
        count = run(write(out))
    typer.echo(f"Exported {_counted(count, 'conversation')}.", err=True)


def import_(
    file: Annotated[Path, typer.Argument(help="What `talkway export` wrote.")],
    config: ConfigOption = None,
) -> None:
    """Read an export into the store. The whole file is checked before anything is written."""
    settings = load_settings(config)

    async def read(source: BinaryIO) -> importing.Tally:
        async with _opened(settings, create=True) as store:
            await importing.check(store, _lines(source, "Checking"))
            return await importing.load(store, settings.rules({}), _lines(source, "Importing"))

    with _naming(file), file.open("rb") as source:
        if not source.seekable():
            sys.exit(f"talkway: {file} is read twice, so it can't be a pipe")
        tally = run(read(source))
    what = f"{_counted(tally.conversations, 'conversation')}, {_counted(tally.records, 'record')}"
    rest = f" Skipped {tally.skipped} that the store has or has deleted." if tally.skipped else ""
    typer.echo(f"Imported {what}.{rest}", err=True)


def erase(
    owner: Annotated[str, typer.Option(help="The `sub` whose conversations go.")],
    config: ConfigOption = None,
    tenant: Annotated[str, typer.Option(help="The owner's tenant.")] = "",
    scope: Annotated[
        list[str] | None, typer.Option(help="A memory scope to empty too. Repeat it.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask first.")] = False,
) -> None:
    """Delete all of one owner's conversations and files, for good."""
    settings = load_settings(config)

    async def count() -> int:
        async with _opened(settings) as store:
            return len(await listing.conversations(store, tenant, owner))

    async def carry_out() -> erasing.Erased:
        async with _opened(settings) as store:
            jobs = Webhooks(settings.webhooks, store).jobs_for_deletion
            hub = Hub(
                store,
                settings.rules({}),
                settings.limits,
                Tasks(),
                Metrics(),
                0,
                jobs_for_deletion=jobs,
            )
            erased = await erasing.erase_owner(hub, store, tenant, owner, scope or ())
            if settings.archive:  # Memory notes leave it only as it catches up.
                await upkeep.finish(store)
            return erased

    if not yes:
        typer.confirm(f"Erase {_counted(run(count()), 'conversation')} for good?", abort=True)
    conversations, notes = run(carry_out())
    typer.echo(f"Erased {_counted(conversations, 'conversation')}, {_counted(notes, 'note')}.")


def restore(config: ConfigOption = None) -> None:
    """Rebuild an empty Redis from the archive. After a failure, run it again."""
    store = load_settings(config).create_store()
    if not isinstance(store, TieredStore):
        raise SettingsError("there is no archive to restore from: set archive.url")

    async def rebuild() -> int:
        total = 0
        try:
            with _progress(desc="Restoring", unit=" conversations") as bar:
                async for count in store.restore():
                    bar.update(count)
                    total += count
        finally:
            await store.close()
        return total

    typer.echo(f"Restored {_counted(run(rebuild()), 'conversation')}.")


@asynccontextmanager
async def _opened(settings: Settings, *, create: bool = False) -> AsyncIterator[Store]:
    store = settings.create_store()
    try:
        await store.open(create=create)
        yield store
    finally:
        await store.close()


@contextmanager
def _output(file: Path | None) -> Iterator[BinaryIO]:
    """A failed export leaves the one before it in place. Only its owner may read the file."""
    if file is None or (file.exists() and not file.is_file()):
        with file.open("wb") if file else nullcontext(sys.stdout.buffer) as out:
            yield out
        return
    with TemporaryDirectory(prefix=".talkway-export-", dir=file.resolve().parent) as folder:
        unfinished = Path(folder, file.name)
        unfinished.touch(0o600)
        with unfinished.open("wb") as out:
            yield out
            out.flush()
            os.fsync(out.fileno())
        unfinished.replace(file.resolve())


def _lines(source: BinaryIO, doing: str) -> importing.Lines:
    size = source.seek(0, os.SEEK_END)
    source.seek(0)
    with _progress(total=size, desc=doing, unit="B", unit_scale=True) as bar:
        for numbered in lines.read(source):
            bar.update(source.tell() - bar.n)
            yield numbered


@contextmanager
def _naming(file: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        sys.exit(f"talkway: {file}: {error.strerror}")
    except lines.BadExport as error:
        sys.exit(f"talkway: {file}: {error}")


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"
