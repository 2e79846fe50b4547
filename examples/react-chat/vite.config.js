import { defineConfig } from "vite";

const gateway = process.env.TALKWAY_URL ?? "http://127.0.0.1:8000";

export default defineConfig({
  // Through the proxy, the gateway is on the page's own origin.
  server: { proxy: { "/v1": { target: gateway, ws: true } } },
  // Only because `talkway` is linked from this repository, where its peers aren't installed.
  resolve: { dedupe: ["react", "ai", "@ai-sdk/react"] },
});
