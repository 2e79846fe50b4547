/** @import { Run, Talkway } from "../lib/index.js" */

/**
 * Handing over leaves an active run alone, so this also stops one that is still answering. One that
 * waits for a decision stays, for the operator to decide.
 * @param {Talkway} client
 * @param {string} conversation
 * @param {() => Run | null | undefined} activeRun
 */
export async function takeOver(client, conversation, activeRun) {
  await client.request({ type: "hand-over", conversation, to: "human" });
  const run = activeRun();
  if (!run || run.status === "waiting") return;
  await client.request({ type: "cancel", conversation, run: run.id }).catch((error) => {
    if (error.code !== "run_ended") throw error;
  });
}
