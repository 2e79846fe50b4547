// Lets the tests work the unmodified clients. Each POST is one call: {name, method, args}.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { HttpAgent } from "@ag-ui/client";
import { Chat } from "@ai-sdk/react";
import * as ai from "ai";

function chat({ url, token, transport: kind, ...init }) {
  const headers = { Authorization: `Bearer ${token}` };
  const transport =
    kind === "ws"
      ? new ai.WebSocketChatTransport({ url: `${url}/v1/ai-sdk/ws`, headers })
      : new ai.DefaultChatTransport({ api: `${url}/v1/ai-sdk/chat`, headers });
  const seen = { toolCalls: [], finishes: [], data: [] };
  const client = new Chat({
    ...init,
    transport,
    onToolCall: ({ toolCall }) => void seen.toolCalls.push(toolCall),
    onData: (part) => void seen.data.push(part),
    onFinish: ({ finishReason }) => seen.finishes.push(finishReason ?? null),
    sendAutomaticallyWhen: (state) =>
      ai.lastAssistantMessageIsCompleteWithApprovalResponses(state) ||
      ai.lastAssistantMessageIsCompleteWithToolCalls(state),
  });
  return {
    client,
    state: () => ({
      messages: client.messages,
      status: client.status,
      error: client.error?.message ?? null,
      ...seen,
    }),
    validate: (messages) => ai.validateUIMessages({ messages }),
    close: () => client.dispose(),
  };
}

function agent({ url, token, ...config }) {
  const headers = { Authorization: `Bearer ${token}` };
  const client = new HttpAgent({ url: `${url}/v1/ag-ui`, headers, ...config });
  const events = [];
  client.subscribe({ onEvent: ({ event }) => void events.push(event) });
  return {
    client,
    state: () => ({ messages: client.messages, interrupts: client.pendingInterrupts, events }),
    close: () => client.abortRun(),
  };
}

const held = new Map();

async function call({ name, method, args }) {
  if (method === "chat" || method === "agent") {
    return void held.set(name, { chat, agent }[method](...args));
  }
  const wrapper = held.get(name);
  const target = method in wrapper ? wrapper : wrapper.client;
  await target[method](...args);
  return wrapper.state();
}

// The AG-UI client only warns of an event that it has to mend.
const warnings = [];
console.warn = (...words) => warnings.push(words.join(" "));
console.error = () => {};

const server = createServer(async (request, response) => {
  const reply = await call(await json(request)).then(
    (state) => ({ state }),
    (error) => ({ thrown: error.message }),
  );
  response.end(JSON.stringify({ ...reply, warnings: warnings.splice(0) }));
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
// It ends with the tests, however they end.
process.stdin.on("end", () => process.exit()).resume();
