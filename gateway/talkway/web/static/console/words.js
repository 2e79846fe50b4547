import { setWords } from "../shared/words.js";

// Staff get the gateway's own messages, and ids where a token has no name.
setWords({
  problem: "{technical}",
  deletedText: "Nothing more can be written in it.",
  manyCalls: "{count} calls",
  unnamed: "{id}",
  askedForPerson: "{name} asked {assignee} to take over.",
  handedBackTo: "{name} handed back to the agent {agent}.",
  passedOn: "{name} handed over to the agent {agent}.",
});
