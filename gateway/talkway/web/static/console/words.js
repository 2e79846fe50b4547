import { setWords } from "../shared/words.js";

// Staff get the gateway's own messages, and ids where a token has no name.
setWords({
  problem: "{technical}",
  unnamed: "{id}",
  askedForPerson: "{name} asked {assignee} to take over.",
});
