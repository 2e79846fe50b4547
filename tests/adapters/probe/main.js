// Components without a face, whose helpers the tests call. `guide.js` is the guide's stock snippet.
import { jsonSchema } from "ai";
import { createElement, StrictMode, useEffect } from "react";
import { createRoot } from "react-dom/client";
import { Talkway } from "talkway";
import { useTalkwayChat } from "talkway/react";

const clients = new Map();

window.probes = {};
window.jsonSchema = jsonSchema;

function mount(name, useHelpers) {
  const root = createRoot(document.createElement("div"));
  const probe = (probes[name] = { renders: [], unmount: () => root.unmount() });
  function Component() {
    const helpers = useHelpers();
    useEffect(() => {
      Object.assign(probe, helpers);
      probe.renders.push(helpers.chat);
    });
  }
  root.render(createElement(StrictMode, null, createElement(Component)));
}

window.mountHook = (name, url, token, { first, ...options }) => {
  if (!clients.has(token)) clients.set(token, new Talkway({ url, token }));
  const client = clients.get(token);
  const heard = { onToolCall: [], onFinish: [], onError: [], onData: [] };
  const callbacks = {
    onToolCall: ({ toolCall }) => void heard.onToolCall.push(toolCall),
    onFinish: ({ isError, finishReason }) => heard.onFinish.push(isError ? "error" : finishReason),
    onError: (error) => heard.onError.push(error.code ?? error.name),
    onData: (part) => heard.onData.push(part),
  };
  mount(name, () => {
    // This effect runs before the hook's own, as a child's would, and twice in StrictMode.
    const early = { id: "first", parts: [{ type: "text", text: first }] };
    useEffect(() => void (first && chat.sendMessage(early)), []);
    const chat = useTalkwayChat({ client, id: "c", ...callbacks, ...options });
    return { client, heard, chat };
  });
};

window.mountGuide = async (name, gateway, token) => {
  Object.assign(window, { gateway, token, id: "c" });
  mount(name, (await import("./guide.js")).useGuide);
};
