import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { Talkway } from "talkway";
import { Chat } from "./Chat.jsx";
import "./style.css";

// A real app gets its token from its own back end: `token: () => fetch("/token").then(…)`.
const link = new URLSearchParams(location.hash.slice(1));
const token = link.get("token");
const client = token && new Talkway({ url: link.get("gateway") ?? location.origin, token });
addEventListener("hashchange", () => location.reload());

createRoot(document.getElementById("root")).render(
  <StrictMode>
    {client ? (
      <Chat client={client} id={link.get("conversation") ?? "react-chat"} />
    ) : (
      <p>Add #token=… to this page's address. `talkway demo` prints one in its link to /chat.</p>
    )}
  </StrictMode>,
);
