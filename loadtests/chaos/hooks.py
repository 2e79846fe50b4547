"""The hooks of the load. Each is for messages and for answers alike."""

import asyncio
import random

from loadtests.chaos.evidence import VETO, Json, masked

_SLOWEST_S = 0.02


async def mask(question: Json) -> Json:
    await asyncio.sleep(random.uniform(0, _SLOWEST_S))
    text = masked(question["text"])
    return {} if text == question["text"] else {"text": text}


async def refuse(question: Json) -> Json:
    return {"refuse": "That can't be said here."} if VETO in question["text"] else {}


HOOKS = (mask, refuse)
