// Reads lists of frames. For each frame it prints the state, and what that lets each actor do.
import { json } from "node:stream/consumers";
import { allowsEdit, allowsRegenerate, allowsWithdraw } from "../../../clients/js/lib/index.js";
import { Replica } from "../../../clients/js/lib/replica.js";

const { streams, actors } = await json(process.stdin);

function follow(frames) {
  const replica = new Replica();
  return frames.map((frame) => {
    replica.apply(frame);
    const { state, transcript } = replica;
    const allowed = actors.map((actor) => [
      allowsRegenerate(state.editable, actor),
      ...[allowsEdit, allowsWithdraw].flatMap((allows) =>
        transcript.log().flatMap((it) => (allows(state.editable, actor, it) ? it.id : [])),
      ),
    ]);
    return { state, allowed };
  });
}

console.log(JSON.stringify(streams.map(follow)));
