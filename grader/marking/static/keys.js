// Keyboard shortcuts. A key's action depends on the focused element, so a keystroke that arrives
// while the page is busy is queued, and is resolved to an action only when it is dequeued.
import { getElement } from "./dom.js";
import { endBurst, isInBurst, trackKeystroke } from "./prose.js";
import { enqueueAction, isBusy } from "./queue.js";
import { pageState, getPart } from "./state.js";

// The action name for each key. The names are the keys of `handlerByAction` in marking.js.
const ACTION_BY_KEY = {
  Enter: "next",
  Escape: "dismiss",
  ArrowLeft: "previousStudent",
  ArrowRight: "nextStudent",
  "[": "previousPart",
  "]": "nextPart",
  f: "full",
  0: "zero",
  r: "repeat",
  x: "takeBack",
  v: "confirm",
  s: "typeScore",
  c: "typeComment",
  e: "correctEverywhere",
  u: "undo",
  i: "editItems",
  g: "groups",
  z: "failWaiting",
  w: "whole",
  h: "hideNames",
  p: "bookmark",
  "/": "typeSearch",
  "+": "larger",
  "=": "larger",
  "-": "smaller",
};
const CARET_OFFSET_BY_KEY = { ArrowLeft: -1, ArrowRight: 1 };
// Enter activates a button only if it was focused with Tab. After a click, it opens the next answer.
let wasFocusedByTab = false;

const isTextField = (element) => element.matches("textarea, input:not([type=checkbox])");

// Return `[actionName, ...args]` for `keystroke`, or a falsy value if the browser should handle it.
function resolveAction(keystroke) {
  const focusedElement = document.activeElement;
  const dialog = document.querySelector("dialog[open]");
  // A dialog or score field that the previous letter opened must not receive the rest of the word.
  const isLetter = !keystroke.hasCommandModifier && /^\p{L}$/u.test(keystroke.key);
  if (isLetter && isInBurst() && (dialog || focusedElement === getElement("score")))
    return ["rejectProse", keystroke.key];
  if (dialog) return resolveDialogAction(keystroke, focusedElement, dialog);
  return isTextField(focusedElement)
    ? resolveFieldAction(keystroke, focusedElement)
    : resolvePageAction(keystroke, focusedElement);
}

function resolveDialogAction({ key, hasCommandModifier }, focusedElement, dialog) {
  if (key === "Escape") return ["close"];
  if (key !== "Enter") return null;
  if (hasCommandModifier) return [dialog.querySelector(".main")?.dataset.do ?? "close"];
  return focusedElement.dataset.do
    ? [focusedElement.dataset.do, ...JSON.parse(focusedElement.dataset.with ?? "[]")]
    : null;
}

function resolveFieldAction({ key, shiftKey, hasCommandModifier }, field) {
  if (key === "Escape") return [field === getElement("score") ? "discardScore" : "blurField"];
  if (key !== "Enter") return null;
  if (hasCommandModifier) return ["blurFieldAndAdvance"];
  return { score: ["setScore"], marker: ["blurField"], find: ["nextHit", shiftKey ? -1 : 1] }[
    field.id
  ];
}

function resolvePageAction({ key, code, shiftKey, hasCommandModifier }, focusedElement) {
  // Character keys and Enter are ignored until a notice with `blocksTyping` is dismissed.
  if (
    pageState.blockingNotice?.blocksTyping &&
    key !== "Escape" &&
    !(wasFocusedByTab && focusedElement.matches("button"))
  ) {
    return !hasCommandModifier && (key.length === 1 || key === "Enter") ? ["ignoreKey"] : null;
  }
  const normalizedKey = key.length === 1 ? key.toLowerCase() : key;
  if (hasCommandModifier)
    return { z: [shiftKey ? "redo" : "undo"], y: ["redo"], Enter: ["next"] }[normalizedKey];
  if (
    wasFocusedByTab &&
    focusedElement.matches("button, summary, a, select, input") &&
    (key === "Enter" || focusedElement.matches("select"))
  )
    return null;
  if (normalizedKey === "u" && shiftKey) return ["redo"];
  if (/^[1-9]$/.test(key)) return ["toggle", key - 1];
  const isUnavailable =
    (normalizedKey === "e" && !pageState.correctionOffer) ||
    (normalizedKey === "i" && !getPart().written);
  if (ACTION_BY_KEY[normalizedKey] && !isUnavailable) return [ACTION_BY_KEY[normalizedKey]];
  if (/^[a-z]$/.test(normalizedKey)) return ["rejectProse", normalizedKey];
  // A digit key produces another character with Shift, and on some layouts without Shift.
  const digit = /^Digit([1-9])$/.exec(code)?.[1];
  if (digit) return [shiftKey ? "toggleReusableComment" : "toggle", digit - 1];
  return /^\p{L}$/u.test(normalizedKey) ? ["rejectProse", normalizedKey] : null;
}

// Apply a deferred keystroke to `field`, emulating the default action that was prevented.
function replayKeystroke(field, { key, hasCommandModifier }) {
  if (!isTextField(field)) return;
  if (key in CARET_OFFSET_BY_KEY)
    field.selectionStart = field.selectionEnd = Math.max(
      0,
      field.selectionEnd + CARET_OFFSET_BY_KEY[key],
    );
  let text = key.length === 1 ? key : "";
  if (key === "Enter" && field.matches("textarea")) text = "\n";
  if (field.readOnly || hasCommandModifier || (!text && key !== "Backspace")) return;
  const { selectionStart: start, selectionEnd: end } = field;
  field.setRangeText(text, !text && start === end ? Math.max(0, start - 1) : start, end, "end");
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

const runOrEnqueueAction = (action) => (isBusy() ? enqueueAction(action) : action());

export function addKeyListeners(handlerByAction) {
  document.addEventListener("pointerdown", () => {
    wasFocusedByTab = false;
    runOrEnqueueAction(endBurst);
  });
  document.onkeydown = (event) => {
    const isAltGraph = event.getModifierState("AltGraph");
    const { key = "", code, shiftKey } = event;
    const keystroke = {
      key,
      code,
      shiftKey,
      time: event.timeStamp,
      hasCommandModifier: (event.ctrlKey || event.metaKey) && !isAltGraph,
    };
    if (key === "Tab") wasFocusedByTab = true;
    if (event.isComposing || (event.altKey && !isAltGraph)) return;
    const isHorizontalArrow = key in CARET_OFFSET_BY_KEY && !shiftKey;
    const isDeferrable =
      key === "Enter" ||
      (!keystroke.hasCommandModifier &&
        (key.length === 1 || key === "Escape" || key === "Backspace" || isHorizontalArrow));
    const isDeferred = isBusy() && isDeferrable;
    if (!isDeferred) runOrEnqueueAction(() => trackKeystroke(keystroke));
    const resolvedAction = !isDeferred && resolveAction(keystroke);
    if (!isDeferred && !resolvedAction) return;
    event.preventDefault();
    // Auto-repeat must not toggle an item repeatedly, or queue a navigation for every student.
    if (event.repeat && (!isHorizontalArrow || isDeferred) && resolveAction(keystroke)) return;
    enqueueAction(() => {
      if (isDeferred) trackKeystroke(keystroke);
      const [actionName, ...args] = resolvedAction || resolveAction(keystroke) || [];
      return actionName
        ? handlerByAction[actionName](...args)
        : replayKeystroke(document.activeElement, keystroke);
    });
  };
}
