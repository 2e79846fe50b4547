"""Stores uploads and large tool results, and reads them back."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeVar, cast
from weakref import WeakValueDictionary

import orjson

from talkway.base.blobs import (
    BLOBS,
    BYTES,
    CONTENT,
    DESCRIPTION,
    RESULT_SUFFIX,
    blob_name,
    call_of,
)
from talkway.base.errors import deleted_error
from talkway.base.ids import mint_id
from talkway.base.tasks import Tasks, through_outages
from talkway.config.limits import Limits
from talkway.config.model import ModelConfig
from talkway.context.counting import clip_characters
from talkway.context.results import result_text
from talkway.conversation.rules import DEFAULT_AGENT
from talkway.files import early
from talkway.files.extraction import Extractor
from talkway.files.media import Label, label_of, media_type_of, part_type_of
from talkway.files.notices import notice_of
from talkway.files.quotas import Quotas, counted
from talkway.files.reader.reading import Reading
from talkway.files.turns import Turns
from talkway.hub import LiveConversation, Throttle
from talkway_protocol.base import Role
from talkway_protocol.content import FilePart, Part
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Record, ToolResult
from talkway_protocol.settings import SelectiveExclusionConfig
from talkway_store import Key, Store, StoreUnavailable

_P = TypeVar("_P", bound=Part)

_NAME_CHARACTERS = 255
_EXCERPT_CHARACTERS = 8000
# Escaped once as the excerpt and again in its record, a character can take seven bytes.
_RECORD_BYTES_A_CHARACTER = 16


class Upload(NamedTuple):
    data: bytes
    content_type: str
    name: str


class ModelCopy(NamedTuple):
    """A picture or a sound, as a model is sent it."""

    media_type: str
    data: bytes


class _File(NamedTuple):
    part: FilePart
    data: bytes
    content: bytes = b""


class Files:
    def __init__(
        self,
        store: Store,
        limits: Limits,
        models: Mapping[str | None, ModelConfig] | None = None,
        tasks: Tasks | None = None,
    ) -> None:
        self.most_bytes = limits.file_bytes
        self._store = store
        self._models = models or {}
        self._excerpt = min(_EXCERPT_CHARACTERS, limits.record_bytes // _RECORD_BYTES_A_CHARACTER)
        self._extractor = Extractor()
        self._quotas = Quotas(store, limits)
        self._turns = Turns()
        self._writing = WeakValueDictionary[tuple[Key, str], asyncio.Lock]()
        self._tasks = Tasks() if tasks is None else tasks

    async def upload(
        self,
        live: LiveConversation,
        uploader: str,
        uploads: Sequence[Upload],
        role: Role = "user",
        throttle: Throttle | None = None,
        agent_name: str = DEFAULT_AGENT,
    ) -> list[FilePart]:
        """Takes all of them or none."""
        if not uploads:
            return []
        labelled = [(upload, self._checked(upload)) for upload in uploads]
        sizes = [len(upload.data) for upload in uploads]
        agent = live.rules.agent(agent_name)
        model = None if agent.external else self._models.get(agent.model)
        exclusion = agent.settings_with(live.state.settings).selective_exclusion_config
        has_quota = role == "user"  # Staff, back ends and workers upload for many people.
        await self._quotas.require_room_in(live.key, sizes)
        if has_quota:
            await self._quotas.require_room_for(live.key.tenant, uploader, sizes)
        files, held = [], sum(map(counted, sizes))
        for upload, label in labelled:
            turn = self._turns.take(live.key, uploader, role, held)
            reading = await self._extractor.read(upload.data, label.charset, throttle, turn)
            files.append(self._file_of(upload, label, reading, model, exclusion))
        # Or hanging up at the right moment would store files that no quota counts.
        await asyncio.shield(self._tasks.spawn(self._keep(live, uploader, files, has_quota)))
        return [file.part for file in files]

    async def discard(self, key: Key, parts: Sequence[FilePart]) -> None:
        """For uploads that no record names."""
        if parts:
            await self._store.drop_blobs(key, self.blobs_of(part.file_id for part in parts))

    async def describe(self, key: Key, file_id: str) -> FilePart | None:
        stored = await self._store.get_blob(key, blob_name(file_id, DESCRIPTION))
        return FilePart.model_validate_json(stored) if stored else None

    async def data(self, key: Key, file_id: str) -> bytes | None:
        return await self._store.get_blob(key, blob_name(file_id, BYTES))

    async def for_model(self, key: Key, part: FilePart) -> ModelCopy | None:
        """A picture has no copy if it needs none, or if an earlier release stored it."""
        if copy := await self._store.get_blob(key, blob_name(part.file_id, CONTENT)):
            return ModelCopy("image/png" if copy.startswith(b"\x89PNG") else "image/jpeg", copy)
        data = await self.data(key, part.file_id)
        return ModelCopy(part.media_type, data) if data else None

    async def text(self, key: Key, file_id: str, characters: int | None = None) -> str:
        """Its start and end around a mark, if it has more than so many `characters`."""
        read = partial(self._store.get_blob, key, blob_name(file_id, CONTENT))
        data = await read(ends=characters) or b""
        if characters and len(data) == 2 * characters and not data.isascii():
            # The start is three quarters of what is kept, and a character takes up to four bytes.
            data = await read(ends=4 * (characters - characters // 4)) or b""
        text = data.decode(errors="ignore")  # The cut may split a character.
        return clip_characters(text, characters) if characters else text

    async def resolve(self, key: Key, content: Sequence[_P]) -> list[_P]:
        ids = dict.fromkeys(part.file_id for part in content if isinstance(part, FilePart))
        uploads = {file_id: await self._uploaded(key, file_id) for file_id in ids}
        return [cast(_P, uploads[p.file_id]) if isinstance(p, FilePart) else p for p in content]

    async def spill(self, key: Key, call: str, result_json: str) -> str:
        data = result_json.encode()
        told: dict[str, object] = {"truncated": True, "size": len(data)}
        if len(data) <= self.most_bytes:
            part = FilePart(
                type="file",
                file_id=call + RESULT_SUFFIX,
                media_type="application/json",
                name="result.json",
                size=len(data),
            )
            text = await asyncio.to_thread(result_text, result_json)
            await self._put(key, _File(part, data, text.encode(errors="replace")))
            told["fileId"] = part.file_id
        return orjson.dumps(told | {"excerpt": result_json[: self._excerpt]}).decode()

    def attached_to(self, record: Record) -> set[str]:
        if isinstance(record, ToolResult) and not record.redacted:
            return {record.call + RESULT_SUFFIX}
        return {p.file_id for p in getattr(record, "content", ()) if isinstance(p, FilePart)}

    def blobs_of(self, file_ids: Iterable[str]) -> list[str]:
        return [blob_name(file_id, blob) for file_id in file_ids for blob in BLOBS]

    def _checked(self, upload: Upload) -> Label:
        data, content_type, name = upload
        if not data:
            raise TalkwayError("invalid", "The file is empty.")
        if len(data) > self.most_bytes:
            raise TalkwayError("too_large", f"A file may have {self.most_bytes} bytes.")
        if len(name) > _NAME_CHARACTERS or any(character < " " for character in name):
            message = f"A file's name is one line of at most {_NAME_CHARACTERS} characters."
            raise TalkwayError("invalid", message)
        return label_of(content_type, name)

    def _file_of(
        self,
        upload: Upload,
        label: Label,
        reading: Reading,
        model: ModelConfig | None,
        exclusion: SelectiveExclusionConfig,
    ) -> _File:
        media_type = media_type_of(reading.media_type, label.media_type)
        part = FilePart(
            type=part_type_of(media_type),
            file_id=mint_id(16),
            media_type=media_type,
            name=upload.name,
            size=len(upload.data),
            notice=notice_of(reading._replace(media_type=media_type), model, exclusion),
        )
        return _File(part, upload.data, reading.content)

    async def _keep(
        self, live: LiveConversation, uploader: str, files: list[_File], has_quota: bool
    ) -> None:
        sizes = {part.file_id: len(data) + len(content) for part, data, content in files}
        async with (
            self._writing.setdefault((live.key, uploader), asyncio.Lock()),
            self._quotas.room_in_store(live.key, sum(sizes.values())),
        ):
            # Again, since the uploader's other files may have been stored while these were read.
            await self._quotas.require_room_in(live.key, [len(file.data) for file in files])
            if live.state.owner is None:
                await early.note(self._store, live.key, uploader)
            try:
                for file in files:
                    await self._put(live.key, file)
                if has_quota:
                    await self._quotas.charge(live.key, uploader, sizes)
            except (TalkwayError, StoreUnavailable):
                await self._take_back(live.key, [file.part for file in files])
                raise

    async def _take_back(self, key: Key, parts: list[FilePart]) -> None:
        try:
            await self.discard(key, parts)
        except StoreUnavailable:
            self._tasks.spawn(through_outages(partial(self.discard, key, parts)))

    async def _uploaded(self, key: Key, file_id: str) -> FilePart:
        # A tool's result may be private, so no message can take it in.
        if call_of(file_id) or not (part := await self.describe(key, file_id)):
            raise TalkwayError("not_found", f"No file {file_id} was uploaded to this conversation.")
        return part

    async def _put(self, key: Key, file: _File) -> None:
        # The description goes last: a file that has one is whole.
        blobs = {BYTES: file.data, CONTENT: file.content, DESCRIPTION: file.part.to_json()}
        for blob, value in blobs.items():
            if value and not await self._store.put_blob(
                key, blob_name(file.part.file_id, blob), value
            ):
                raise deleted_error()
