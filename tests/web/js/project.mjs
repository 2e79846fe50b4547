// Reads a list of logs, and prints the transcript of each: built at once, and built page by page.
import { json } from "node:stream/consumers";
import { Replica } from "../../../clients/js/lib/replica.js";
import { Transcript } from "../../../clients/js/lib/transcript.js";

const PAGE = 7;

function paged(log) {
  const replica = new Replica();
  for (const record of log.slice(-PAGE)) replica.apply({ type: "record", record });
  for (let end = log.length - PAGE; end > 0; end -= PAGE) {
    replica.prepend(log.slice(Math.max(end - PAGE, 0), end), end > PAGE);
  }
  return replica.transcript;
}

function wire(transcript) {
  const { entries, superseded } = transcript;
  return { entries, superseded, order: transcript.records().map((record) => record.id) };
}

const logs = await json(process.stdin);
console.log(JSON.stringify(logs.map((log) => [wire(new Transcript(log)), wire(paged(log))])));
