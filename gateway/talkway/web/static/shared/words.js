// All that a customer can read. A site may replace any of it, so a key never changes.

const WORDS = {
  // The frame
  title: "Chat",
  welcomeTitle: "How can we help?",
  welcomeText: "Ask anything. You can leave and come back: the conversation is kept.",
  openChat: "Open the chat",
  closeChat: "Close the chat",
  newChat: "New chat",
  earlierChats: "Your conversations",
  noEarlierChats: "No conversations yet.",
  moreChats: "Show older ones",
  untitledChat: "Conversation",
  switchTheme: "Switch between light and dark",
  connection: "Connection",
  connecting: "Connecting…",
  online: "Connected",
  reconnecting: "Reconnecting…",
  closed: "Disconnected",
  hereNow: "Here now: {names}",

  // People. `{role}` is one of the next four, and `{id}` would be the token's `sub`.
  unnamed: "{role}",
  customer: "Customer",
  assistant: "Assistant",
  staff: "Support",
  you: "You",

  // The transcript
  transcript: "Transcript",
  transcriptHint: "The up and down arrows move between messages.",
  loadEarlier: "Load earlier messages",
  jumpToNewest: "Jump to the newest message",
  fromUser: "User",
  fromAssistant: "AI",
  fromOperator: "Operator",
  fromAppToAgent: "App to agent",
  fromOperatorToAgent: "Operator to agent",
  note: "Internal note",
  working: "The assistant is working",
  summarising: "Summarising earlier messages…",
  edit: "Edit",
  edited: "edited",
  regenerate: "Regenerate",
  previousVersion: "Previous version",
  nextVersion: "Next version",
  version: "{number}/{count}",
  earlierVersion: "This is an earlier version.",
  showLatest: "Show the latest",
  queued: "Queued",
  truncated: "Cut off at the length limit",
  cancelled: "Stopped",
  interrupted: "Interrupted",
  erasedMessage: "This message was erased.",
  blankAnswer: "This answer has no text.",
  answerStopped: "The answer was stopped.",
  answerFailed: "The answer failed. {reason}",
  erasedReason: "The reason was erased.",
  tryAgain: "Try again",
  tookOver: "{name} took over.",
  askedForPerson: "A person was asked to take over.",
  handedBack: "{name} handed back to the assistant.",
  reasoning: "Reasoning",
  data: "Data",
  download: "Download",

  // Writing
  message: "Message",
  messageHint: "Write a message…",
  send: "Send",
  stop: "Stop",
  attach: "Attach files",
  removeFile: "Remove {name}",
  uploading: "Uploading…",
  notUploaded: "Not uploaded. Attach it again.",
  editing: "Editing your message",
  cancelEditing: "Cancel editing",
  oneTyping: "{names} is typing…",
  manyTyping: "{names} are typing…",
  sending: "Sending…",
  sendsLater: "Sends when you are back online",
  notSent: "Not sent. {reason}",
  putBack: "Put back in the box",
  discard: "Discard",

  // Waits, calls and forms

  // What went wrong. `{plain}` is one of the texts below, and `{technical}` the gateway's own.
  problem: "{plain}",
  unknownProblem: "Something went wrong on our side. Please try again.",
  unreachable: "We can't be reached just now. Check your connection, and try again.",
  tooFast: "That was too much at once. Wait a moment, and try again.",
  stillBusy: "The assistant is still answering. Wait for it or stop it, and try again.",
  tooLong: "It is too long. Shorten it, or attach it as a file.",
  movedOn: "The conversation has moved on, so this can't be changed any more.",
  afterUnsent: "The message before it was not sent.",
  notAllowed: "You aren't allowed to do that here.",
  gone: "It names something that is no longer there. If that is a file, attach it again.",
  unacceptable: "It has something in it that we can't accept. Change it, and try again.",
  boxInUse: "Send or clear what is in the box first.",
  assistantAway: "The assistant isn't available just now. Please try again in a moment.",
  assistantFailed: "The assistant couldn't finish this answer. Try again, or ask in another way.",
  conversationTooLong: "This is more than the assistant can read. Shorten it, or start a new chat.",
  fileEmpty: "{name} is empty. Choose another file.",
  fileOverLimit: "{name} is over the limit of {limit}. Choose a smaller file.",
  fileTooLarge: "{name} is too large, or you have uploaded too much. Choose a smaller file.",
  fileBroken: "{name} can't be opened. It may be damaged or have a password. Try another copy.",
  fileBadText: "{name} can't be read as text. Save it as UTF-8, or paste what it says.",
  fileFailed: "{name} was not uploaded. {reason}",
  fileUnread: "The assistant can't read some or all of this file. Say what matters in a message.",

  // Why a conversation can't be shown
  noTokenTitle: "This page needs a link with a token",
  noTokenText: "Open the link that you were given.",
  expiredTitle: "This link no longer works",
  expiredText: "Open a new link to carry on. What you have written is kept.",
  deletedTitle: "This conversation was deleted",
  deletedText: "Nothing more can be sent in it.",
  refusedTitle: "This cannot be opened",
  refusedText: "You don't have access to this conversation.",
};

/** @typedef {keyof typeof WORDS} Word */

/** @type {Partial<typeof WORDS>} */
let replacements = {};

/** @param {Partial<typeof WORDS>} words For the whole page. What it leaves out stays English. */
export function setWords(words) {
  replacements = words;
}

/**
 * @param {Word} key
 * @param {{[name: string]: string | number}} [values] For the text's `{name}` placeholders.
 */
export function t(key, values = {}) {
  const text = replacements[key] ?? WORDS[key];
  return text.replace(/\{(\w+)\}/g, (whole, name) => `${values[name] ?? whole}`);
}
