"""A file is three blobs of its conversation: its bytes, its text and its description."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar, cast

import orjson

from talkway.base.errors import deleted_error
from talkway.base.ids import mint_id
from talkway.config.limits import KIB, Limits
from talkway.files import early
from talkway.files.extraction import Extractor
from talkway.files.media import Media, media_of
from talkway.hub import LiveConversation
from talkway_protocol.content import FilePart, Part
from talkway_protocol.errors import TalkwayError
from talkway_protocol.records import Record, ToolResult
from talkway_store import Key, Store

_P = TypeVar("_P", bound=Part)

_BYTES, _TEXT, _DESCRIPTION = _BLOBS = ("bytes", "text", "description")
_RESULT_SUFFIX = ".result"
_NAME_CHARACTERS = 255
# What the quota counts for a smaller file, so that it bounds their number too.
_LEAST_BYTES = 256 * KIB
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


class Files:
    def __init__(self, store: Store, limits: Limits, extractor: Extractor | None = None) -> None:
        self.most_bytes = limits.file_bytes
        self._quota = limits.conversation_file_bytes
        self._store = store
        self._excerpt = min(_EXCERPT_CHARACTERS, limits.record_bytes // _RECORD_BYTES_A_CHARACTER)
        self._extractor = extractor or Extractor()

    async def upload(
        self, live: LiveConversation, uploader: str, uploads: Sequence[Upload]
    ) -> list[FilePart]:
        """Checks them all before it stores any, so that a refusal leaves nothing behind."""
        if not uploads:
            return []
        media = [self._checked(upload) for upload in uploads]
        await self._require_room(live.key, [len(upload.data) for upload in uploads])
        files = []
        for (data, _, name), kind in zip(uploads, media, strict=True):
            part = FilePart(
                type=kind.part_type,
                file_id=mint_id(16),
                media_type=kind.media_type,
                name=name,
                size=len(data),
            )
            files.append((part, data, await self._extractor.text_of(data, kind)))
        if live.state.owner is None:
            await early.note(self._store, live.key, uploader)
        for file in files:
            await self._put(live.key, *file)
        return [part for part, _, _ in files]

    async def discard(self, key: Key, parts: Sequence[FilePart]) -> None:
        """For uploads that no record names."""
        if parts:
            await self._store.drop_blobs(key, self.blobs_of(part.file_id for part in parts))

    async def describe(self, key: Key, file_id: str) -> FilePart | None:
        stored = await self._store.get_blob(key, _blob(file_id, _DESCRIPTION))
        return FilePart.model_validate_json(stored) if stored else None

    async def data(self, key: Key, file_id: str) -> bytes | None:
        return await self._store.get_blob(key, _blob(file_id, _BYTES))

    async def for_model(self, key: Key, part: FilePart) -> ModelCopy | None:
        data = await self.data(key, part.file_id)
        return ModelCopy(part.media_type, data) if data else None

    async def text(self, key: Key, file_id: str) -> str:
        return (await self._store.get_blob(key, _blob(file_id, _TEXT)) or b"").decode()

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
                file_id=call + _RESULT_SUFFIX,
                media_type="application/json",
                name="result.json",
                size=len(data),
            )
            await self._put(key, part, data, None)
            told["fileId"] = part.file_id
        return orjson.dumps(told | {"excerpt": result_json[: self._excerpt]}).decode()

    def attached_to(self, record: Record) -> set[str]:
        if isinstance(record, ToolResult) and not record.redacted:
            return {record.call + _RESULT_SUFFIX}
        return {p.file_id for p in getattr(record, "content", ()) if isinstance(p, FilePart)}

    def blobs_of(self, file_ids: Iterable[str]) -> list[str]:
        return [_blob(file_id, blob) for file_id in file_ids for blob in _BLOBS]

    def _checked(self, upload: Upload) -> Media:
        data, content_type, name = upload
        if not data:
            raise TalkwayError("invalid", "The file is empty.")
        if len(data) > self.most_bytes:
            raise TalkwayError("too_large", f"A file may have {self.most_bytes} bytes.")
        if len(name) > _NAME_CHARACTERS or any(character < " " for character in name):
            message = f"A file's name is one line of at most {_NAME_CHARACTERS} characters."
            raise TalkwayError("invalid", message)
        return media_of(data, content_type, name)

    async def _require_room(self, key: Key, new_sizes: list[int]) -> None:
        """Uploads that race can pass the quota by a file each."""
        ids = {name.rpartition("/")[0] for name in await self._store.blob_names(key)}
        uploads = [await self.describe(key, file_id) for file_id in ids if not call_of(file_id)]
        sizes = [*new_sizes, *(part.size for part in uploads if part)]
        if sum(max(each, _LEAST_BYTES) for each in sizes) > self._quota:
            message = f"A conversation's uploads may take {self._quota} bytes together."
            raise TalkwayError("too_large", message)

    async def _uploaded(self, key: Key, file_id: str) -> FilePart:
        # A tool's result may be private, so no message can take it in.
        if call_of(file_id) or not (part := await self.describe(key, file_id)):
            raise TalkwayError("not_found", f"No file {file_id} was uploaded to this conversation.")
        return part

    async def _put(self, key: Key, part: FilePart, data: bytes, text: str | None) -> None:
        # The description goes last: a file that has one is whole.
        blobs = {_BYTES: data, _TEXT: (text or "").encode(errors="replace")}
        for blob, value in (blobs | {_DESCRIPTION: part.to_json()}).items():
            if value and not await self._store.put_blob(key, _blob(part.file_id, blob), value):
                raise deleted_error()


def call_of(file_id: str) -> str | None:
    """The tool call whose whole result this file holds. None for an upload."""
    return file_id.removesuffix(_RESULT_SUFFIX) if file_id.endswith(_RESULT_SUFFIX) else None


def _blob(file_id: str, blob: str) -> str:
    return f"{file_id}/{blob}"
