from collections.abc import Sequence

from talkway_store.redis.client import Script
from talkway_store.redis.layout import read_member
from talkway_store.redis.node import Node, together
from talkway_store.values import Job, Key

_DUE = Script("due")
_POSTPONE = Script("postpone")
_TAKE_JOBS = Script("take_jobs")
_SETTLE_JOB = Script("settle_job")


class RedisSchedule(Node):
    def now(self) -> int:
        return self._clock.now()

    async def due(self, limit: int) -> list[tuple[Key, str]]:
        return await self._due("deadlines", limit)

    async def _due(self, schedule: str, limit: int) -> list[tuple[Key, str]]:
        """The oldest first. One server of a cluster that is down doesn't hold up the others."""
        replies = await together(
            (
                self._clock.set_by(self._client.script(home, _DUE, schedule, limit, *shards))
                for home, shards in self._layout.homes.items()
            ),
            partial=True,
        )
        found = sorted((at, member) for reply in replies for at, member in reply)
        return [read_member(member) for _, member in found[:limit]]

    async def postpone(self, deadlines: Sequence[tuple[Key, str]], ms: int) -> None:
        async def postpone(home: bytes, positions: list[int]) -> list[None]:
            members = (self._layout.member(*deadlines[position]) for position in positions)
            await self._client.script(home, _POSTPONE, ms, *members)
            return []

        await self._on_logs([key for key, _ in deadlines], postpone)

    async def take_jobs(self, limit: int, hold_ms: int) -> list[Job]:
        due = await self._due("jobs", limit)

        async def take(home: bytes, positions: list[int]) -> list[Job | None]:
            wanted = [due[position] for position in positions]
            words = (word for key, name in wanted for word in (self._layout.place(key).log, name))
            taken = await self._client.script(home, _TAKE_JOBS, hold_ms, *words)
            return [job and Job(*place, *job) for place, job in zip(wanted, taken, strict=True)]

        return [job for job in await self._on_logs([key for key, _ in due], take) if job]

    async def retry_job(self, job: Job, after_ms: int) -> None:
        await self._on_log(job.key, _SETTLE_JOB, job.name, job.payload, job.attempt, after_ms)

    async def finish_job(self, job: Job) -> None:
        await self._on_log(job.key, _SETTLE_JOB, job.name, job.payload)
