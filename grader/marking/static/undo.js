// Undo, redo and the mark history of an answer. An undo appends an event, and deletes none.
import { getElement, createElement, setStatus } from "./dom.js";
import { dismissNotice, saveMark } from "./marks.js";
import { openAnswer } from "./navigation.js";
import {
  UserError,
  emitEvent,
  fetchJson,
  pageState,
  getPart,
  postRequest,
  buildAnswerQuery,
  getAnswerState,
  getStudent,
} from "./state.js";
import { saveStepStacks, pushUndoStep, stepStacks } from "./steps.js";

// Restore the items in `targetSnapshot`. Throw UserError if the part is not at `currentSnapshot`.
async function restoreItems(partId, currentSnapshot, targetSnapshot) {
  if (getPart(partId)?.version !== currentSnapshot.version)
    throw new UserError("someone has edited these items since");
  await postRequest("items", {
    edit: { part: partId, ...targetSnapshot, version: currentSnapshot.version },
  });
}

// Undo or redo the top step of the stack named `sourceStack`, and move it to `targetStack`.
// If there is an unsaved score, discard that score instead.
async function reverseStep(sourceStack, targetStack, isRedo) {
  const hadUnsavedScore = pageState.unsavedScoreRevision !== null || pageState.pendingScore;
  dismissNotice();
  if (hadUnsavedScore || !(await saveMark()) || !stepStacks[sourceStack].length) return;
  const step = stepStacks[sourceStack].at(-1);
  // The step's answer is opened first, so that the marker sees the change.
  if (
    getStudent(step.student) &&
    getPart(step.part) &&
    (step.student !== pageState.studentKey || step.part !== pageState.partId)
  )
    await openAnswer(step.student, step.part);
  if (step.items) {
    const [currentSnapshot, targetSnapshot] = isRedo ? step.items : step.items.toReversed();
    // A step whose items have been edited again can never be reversed, so it is discarded.
    if (getPart(step.part)?.version !== currentSnapshot.version) stepStacks[sourceStack].pop();
    await restoreItems(step.part, currentSnapshot, targetSnapshot);
  }
  const previousStateJson = JSON.stringify(getAnswerState());
  if (step.records.length)
    await postRequest("undo", { records: step.records, is_redo: isRedo !== Boolean(step.isUndo) });
  stepStacks[targetStack].push(stepStacks[sourceStack].pop());
  saveStepStacks();
  Object.assign(pageState, { correctionOffer: null, isPartDone: false });
  const isSuperseded =
    step.student === pageState.studentKey && previousStateJson === JSON.stringify(getAnswerState());
  setStatus(
    `${isRedo ? "Redid" : "Undid"} ${step.description}${isSuperseded ? ", but a later change stands" : ""}`,
    "good",
  );
  emitEvent("change");
}

export const undoStep = () => reverseStep("done", "undone", false);
export const redoStep = () => reverseStep("undone", "done", true);

// Undo the mark with `eventNumber`, or redo it if `isUndone`.
export async function toggleHistoryEntry(eventNumber, isUndone) {
  if (!(await saveMark())) return;
  await postRequest("undo", { records: [eventNumber], is_redo: isUndone });
  pushUndoStep({
    student: pageState.studentKey,
    part: pageState.partId,
    records: [eventNumber],
    isUndo: !isUndone,
    description: "a change in the history",
  });
  emitEvent("change");
}

let latestHistoryKey = ""; // Identifies the latest request, so that stale responses are ignored.

export async function renderHistory() {
  const historyKey = `${buildAnswerQuery()} ${pageState.gradebook.since}`;
  if (latestHistoryKey === historyKey || !getElement("history-box").open) return;
  latestHistoryKey = historyKey;
  const entries = await fetchJson(`history?${buildAnswerQuery()}`).catch(() => []);
  if (latestHistoryKey !== historyKey) return;
  const formatTime = (time) =>
    new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  getElement("history").replaceChildren(
    ...entries.map(({ record: eventNumber, time, marker, score, comment, undone: undoLabel }) => {
      const button = createElement(
        "button",
        { className: "last" },
        undoLabel ? "Bring back" : "Undo",
      );
      Object.assign(button.dataset, {
        do: "toggleRecord",
        with: JSON.stringify([eventNumber, Boolean(undoLabel)]),
      });
      const metadata = createElement(
        "span",
        { className: "soft" },
        [marker, formatTime(time), undoLabel].filter(Boolean).join(" · "),
      );
      return createElement(
        "li",
        { className: undoLabel ? "undone" : "" },
        createElement("p", { className: "row" }, createElement("b", {}, score), metadata, button),
        createElement("p", { className: "comment", innerHTML: comment }),
      );
    }),
  );
  if (!entries.length)
    getElement("history").append(createElement("li", { className: "soft" }, "Nothing yet."));
}
