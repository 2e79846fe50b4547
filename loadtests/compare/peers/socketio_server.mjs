// Socket.IO with the adapter that supports connection state recovery, and with recovery on.
import { createServer } from "node:http";
import { createAdapter } from "@socket.io/redis-streams-adapter";
import { createClient } from "redis";
import { Server } from "socket.io";

const [port, url] = process.argv.slice(2);
const redis = await createClient({ url }).connect();
const http = createServer();
const io = new Server(http, {
  adapter: createAdapter(redis),
  connectionStateRecovery: {},
  transports: ["websocket"],
});

io.on("connection", (socket) => {
  socket.on("join", async (room, joined) => {
    await socket.join(room);
    joined();
  });
  socket.on("token", (room, text) => io.to(room).emit("token", text));
});
http.listen(Number(port), "127.0.0.1");
