"""The UI message protocol of the Vercel AI SDK, over HTTP and over a WebSocket."""
