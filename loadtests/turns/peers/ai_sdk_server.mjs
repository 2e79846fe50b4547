// The AI SDK's recipe for resumable chats, on Node's own HTTP server, with the history in Redis.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import {
  convertToModelMessages,
  generateId,
  pipeUIMessageStreamToResponse,
  streamText,
  toUIMessageStream,
  UI_MESSAGE_STREAM_HEADERS,
} from "ai";
import { createClient } from "redis";
import { createResumableStreamContext } from "resumable-stream";

const [port, url, baseURL] = process.argv.slice(2);
const redis = await createClient({ url }).connect();
const subscriber = await createClient({ url }).connect();
const streams = createResumableStreamContext({ waitUntil: null, publisher: redis, subscriber });
const model = createOpenAICompatible({ name: "mock", baseURL, includeUsage: true })("mock");

async function answer(request, response) {
  const { id, message } = await json(request);
  // One round trip reads the history and adds the question to it.
  const [stored] = await Promise.all([
    redis.lRange(`messages:${id}`, 0, -1),
    redis.rPush(`messages:${id}`, JSON.stringify(message)),
  ]);
  const messages = [...stored.map((each) => JSON.parse(each)), message];
  const result = streamText({
    model,
    messages: await convertToModelMessages(messages),
    telemetry: { isEnabled: false },
  });
  await pipeUIMessageStreamToResponse({
    response,
    stream: toUIMessageStream({
      stream: result.stream,
      originalMessages: messages,
      generateMessageId: generateId,
      onEnd: ({ responseMessage }) =>
        Promise.all([
          redis.rPush(`messages:${id}`, JSON.stringify(responseMessage)),
          redis.del(`stream:${id}`),
        ]),
    }),
    async consumeSseStream({ stream }) {
      const streamId = generateId();
      await streams.createNewResumableStream(streamId, () => stream);
      await redis.set(`stream:${id}`, streamId);
    },
  });
}

async function resume(id, response) {
  const streamId = await redis.get(`stream:${id}`);
  const stream = streamId && (await streams.resumeExistingStream(streamId));
  if (!stream) return response.writeHead(204).end();
  await pipeline(stream, response.writeHead(200, UI_MESSAGE_STREAM_HEADERS));
}

createServer((request, response) =>
  request.method === "POST" ? answer(request, response) : resume(request.url.split("/")[3], response),
).listen(Number(port), "127.0.0.1");
