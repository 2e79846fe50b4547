"""A strict `/embeddings`, whose vectors know a few synonyms."""

import contextlib
import functools
import random
import re

from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

from harness.serving import serving

KEY = "sk-for-embeddings"
_SYNONYMS = {"rollout": "deploy", "automobile": "car"}


class MockEmbeddings:
    def __init__(self):
        self.dimensions, self.most_texts, self.most_characters = 250, 32, 2000
        self.asked, self.embedded, self.rejections = [], [], []
        """The texts of each valid request; each text that got a vector; the invalid requests."""
        self.objection = lambda texts: None
        """May give a response to send in place of the vectors."""
        self.holds = {}
        """A request with one of these texts waits at its `Hold`."""
        self._exits = contextlib.AsyncExitStack()

    async def __aenter__(self):
        app = Starlette(routes=[Route("/v1/embeddings", self._serve, methods=["POST"])])
        url = await self._exits.enter_async_context(serving(app))
        self.table = {"base_url": f"{url}/v1", "name": "mock", "api_key": KEY, "timeout_s": 30}
        return self

    async def __aexit__(self, *_):
        for hold in self.holds.values():
            hold.event.set()
        await self._exits.aclose()

    async def _serve(self, request):
        if (given := request.headers.get("authorization")) != f"Bearer {KEY}":
            return error(401, f"Incorrect API key provided: {given}")
        body = await request.json()
        texts = body.get("input")
        if body.keys() != {"model", "input"} or not (texts and all(map(str.strip, texts))):
            self.rejections.append(body)
            return error(400, "'$.input' is invalid.")
        self.asked.append(texts)
        for text in self.holds.keys() & texts:
            self.holds[text].reached.set()
            await self.holds[text].event.wait()
        if len(texts) > self.most_texts:
            return error(413, f"batch size {len(texts)} > maximum allowed batch size")
        if max(map(len, texts)) > self.most_characters:  # As llama.cpp does.
            return error(500, "input is too large to process. increase the physical batch size")
        if response := self.objection(texts):
            return response
        self.embedded += texts
        vectors = (self._vector(body["model"], text) for text in texts)
        data = [{"index": index, "embedding": vector} for index, vector in enumerate(vectors)]
        return JSONResponse({"object": "list", "data": data[::-1]})

    def _vector(self, model, text):
        """The sum of a random one for each word, so no two models agree."""
        words = {_SYNONYMS.get(word, word) for word in re.findall(r"\w+", text.lower())}
        vectors = (_random(f"{model} {word}", self.dimensions) for word in words)
        return [sum(values) for values in zip(*vectors, strict=True)]


@functools.cache
def _random(seed, dimensions):
    source = random.Random(seed)
    return [source.gauss() for _ in range(dimensions)]


def error(status, message):
    return JSONResponse({"error": {"message": message}}, status)
