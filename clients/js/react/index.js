// `index.d.ts` hides this file from the type checker, so the code is in the others.
export { useTalkwayChat } from "./hook.js";
