// Reads lists of frames. For each frame it prints the state, and what that lets each actor do.
import { json } from "node:stream/consumers";
import { allowsEdit, allowsRegenerate } from "../../../clients/js/lib/index.js";
import { Replica } from "../../../clients/js/lib/replica.js";

const { streams, actors } = await json(process.stdin);

function follow(frames) {
  const replica = new Replica();
  return frames.map((frame) => {
    replica.apply(frame);
    const { state, transcript } = replica;
    const allowed = actors.map((actor) => [
      allowsRegenerate(state.editable, actor),
      ...transcript
        .log()
        .filter((record) => allowsEdit(state.editable, actor, record))
        .map(({ id }) => id),
    ]);
    return { state, allowed };
  });
}

console.log(JSON.stringify(streams.map(follow)));
