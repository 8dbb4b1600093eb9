// A serial queue of actions, so that type-ahead input applies to the answer it was intended for.
import { setStatus } from "./dom.js";
import { UserError, emitEvent, pageState } from "./state.js";

let queueTail = Promise.resolve();
let pendingActionCount = 0;

export const isBusy = () => pendingActionCount > 0;

export function enqueueAction(action) {
  pendingActionCount++;
  document.body.classList.add("busy");
  queueTail = queueTail
    .then(action)
    .catch(handleActionError)
    .finally(() => document.body.classList.toggle("busy", --pendingActionCount > 0));
}

// Display `error` in the open dialog, or else as a blocking notice, which prevents the queued
// keystrokes from scoring the answer that is still displayed.
function handleActionError(error) {
  const text = `That was not done: ${error.message}.`;
  const dialogErrorElement = document.querySelector("dialog[open] .error");
  if (dialogErrorElement) dialogErrorElement.textContent = text;
  else pageState.blockingNotice = { text };
  setStatus("Not saved", "bad");
  if (!(error instanceof UserError)) reportError(error);
  emitEvent("change");
}
