// Detects prose that is typed outside a text field, and reverts the shortcuts that it triggered.
// A burst is a sequence of character keys. A pause, a click or any other key ends the burst.
import { getElement } from "./dom.js";
import { discardUnsavedScore } from "./marks.js";
import { openAnswer } from "./navigation.js";
import { emitEvent, pageState, getPart, getAnswerState } from "./state.js";
import { stepStacks } from "./steps.js";
import { redoStep, undoStep } from "./undo.js";

const BURST_GAP_MILLISECONDS = 1500;
const NEUTRAL_KEYS = ["Shift", "CapsLock", "AltGraph", "Dead", "Backspace"];
// The typed `text`, the `time` of the last keystroke, and the page's state before the first.
let burst = null;

export const endBurst = () => {
  burst = null;
};
// Return whether the current keystroke continues a burst that began outside any field or dialog.
export const isInBurst = () => burst?.text.length > 1;

// Update the burst. This must be called once per keystroke, in order, before its action runs.
export function trackKeystroke({ key, hasCommandModifier, time }) {
  if (NEUTRAL_KEYS.includes(key)) return;
  const focusedElement = document.activeElement;
  const isEditing =
    focusedElement.matches("textarea, select, input:not([type=checkbox])") &&
    (focusedElement !== getElement("score") || pageState.unsavedScoreRevision !== null);
  if (hasCommandModifier || key.length > 1 || "[]".includes(key) || isEditing) return endBurst();
  // A letter directly after a digit starts a word, and the digit selected an item intentionally.
  const startsWord = /^\d+$/.test(burst?.text) && /\p{L}/u.test(key);
  if (burst && (startsWord || time - burst.time > BURST_GAP_MILLISECONDS)) endBurst();
  if (!burst && (focusedElement === getElement("score") || document.querySelector("dialog[open]")))
    return;
  burst ??= {
    text: "",
    done: [...stepStacks.done],
    undone: [...stepStacks.undone],
    studentKey: pageState.studentKey,
    partId: pageState.partId,
    pendingScore: pageState.pendingScore,
    isAnonymized: getElement("hide").checked,
  };
  Object.assign(burst, { text: burst.text + key, time });
}

// Restore the state recorded in `snapshot`, and return whether any saved change was reverted.
async function revertBurst(snapshot) {
  const addedCount = stepStacks.done.filter((step) => !snapshot.done.includes(step)).length;
  const removedSteps = snapshot.done.filter(
    (step, index) =>
      index >= snapshot.done.length - snapshot.text.length && !stepStacks.done.includes(step),
  );
  discardUnsavedScore();
  for (let i = 0; i < addedCount; i++) await undoStep();
  if (removedSteps.length) stepStacks.undone = [...snapshot.undone, ...removedSteps.toReversed()];
  for (let i = 0; i < removedSteps.length; i++) await redoStep();
  if (pageState.studentKey !== snapshot.studentKey || pageState.partId !== snapshot.partId)
    await openAnswer(snapshot.studentKey, snapshot.partId);
  if (getElement("hide").checked !== snapshot.isAnonymized) getElement("hide").click();
  pageState.pendingScore = snapshot.pendingScore;
  return addedCount + removedSteps.length > 0;
}

// Revert the current burst, and block typing with a notice that `letter` is not a shortcut.
export async function rejectProse(letter) {
  const [snapshot, previousNotice] = [burst, pageState.blockingNotice];
  endBurst();
  document.querySelector("dialog[open]")?.close();
  getElement("answer").focus({ preventScroll: true });
  const revertMessage =
    snapshot && (await revertBurst(snapshot))
      ? `What “${snapshot.text}” changed has been undone. `
      : "";
  const scoreText =
    getAnswerState().score === null
      ? "no score"
      : `${getAnswerState().score} / ${getPart().points}`;
  const text =
    `“${letter}” is not a shortcut here. ${revertMessage}This answer has ${scoreText}. ` +
    "To write a comment, press Esc and then c.";
  pageState.blockingNotice = { text, ...previousNotice, blocksTyping: true };
  emitEvent("change");
}
