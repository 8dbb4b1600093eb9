// The entry point. Binds keys, buttons and fields to actions, and initializes the page.
import { getElement, setStatus } from "./dom.js";
import { renderRelatedGroups, openGroupList, markGroup, openGroup } from "./groups.js";
import { addItem, openItemEditor, saveItems } from "./items.js";
import { addKeyListeners } from "./keys.js";
import * as marks from "./marks.js";
import {
  addBookmark,
  loadFullSubmission,
  navigateToAnswer,
  switchStudent,
  openNextAnswer,
  openAnswer,
  reloadAnswer,
  showFullSubmission,
  switchPart,
} from "./navigation.js";
import { renderPage, getReusableComments } from "./panel.js";
import { rejectProse } from "./prose.js";
import { enqueueAction, isBusy } from "./queue.js";
import { selectAdjacentMatch, scaleZoom } from "./reader.js";
import {
  UserError,
  eventBus,
  reportTabClosed,
  loadGradebook,
  pageState,
  getPart,
  postRequest,
  getStudent,
} from "./state.js";
import { renderHistory, redoStep, toggleHistoryEntry, undoStep } from "./undo.js";

const HEARTBEAT_INTERVAL_MILLISECONDS = 1000;
const VIEW_STORAGE_KEY = `place ${location.pathname}`;
const focusAnswer = () => getElement("answer").focus({ preventScroll: true });
let isPointerDown = false;
let isDisconnected = false;

// The keys are the values of `data-do` attributes and the action names in keys.js.
const handlerByAction = {
  toggle: marks.toggleItem,
  full: marks.setFullScore,
  zero: marks.setZeroScore,
  confirm: marks.confirmMark,
  takeBack: marks.clearScore,
  repeat: marks.repeatLastMark,
  dismiss: marks.dismissNotice,
  insist: marks.overwriteConflictingScore,
  reuse: marks.toggleCommentLine,
  correctEverywhere: marks.applyCorrectionOffer,
  declineOffer: marks.declineCorrectionOffer,
  next: openNextAnswer,
  bookmark: addBookmark,
  undo: undoStep,
  redo: redoStep,
  toggleRecord: toggleHistoryEntry,
  editItems: openItemEditor,
  addItem,
  saveItems,
  openGroup,
  markGroup,
  rejectProse,
  ignoreKey() {},
  groups: openGroupList,
  failWaiting: () => openGroup("own", "failed"),
  whole: showFullSubmission,
  previousStudent: () => switchStudent(-1),
  nextStudent: () => switchStudent(1),
  previousPart: () => switchPart(-1),
  nextPart: () => switchPart(1),
  larger: () => scaleZoom(1.25),
  smaller: () => scaleZoom(0.8),
  nextHit: (offset = 1) => selectAdjacentMatch(offset),
  toggleReusableComment: (index) => marks.toggleCommentLine(getReusableComments()[index]),
  hideNames: () => {
    getElement("hide").checked = !getElement("hide").checked;
    return applyAnonymization();
  },
  close: () => document.querySelector("dialog[open]")?.close(),
  typeScore: () => {
    getElement("score").focus();
    getElement("score").select();
  },
  typeSearch: () => {
    getElement("find").focus();
    getElement("find").select();
  },
  typeComment() {
    getElement("comment").value = getElement("comment").value.replace(/(?<=[^\n])$/, "\n");
    getElement("comment").focus();
    getElement("comment").selectionStart = getElement("comment").value.length;
  },
  // A rejected score's text is not selected, or digits typed for the next student would replace it.
  setScore: async () =>
    (await marks.submitTypedScore()) ? focusAnswer() : getElement("score").focus(),
  discardScore: () => {
    marks.discardUnsavedScore();
    focusAnswer();
  },
  blurField: () => {
    focusAnswer();
    return marks.isCommentUnsaved() && marks.saveMark();
  },
  blurFieldAndAdvance: () => {
    focusAnswer();
    return openNextAnswer();
  },
};

function applyAnonymization() {
  localStorage.hide = getElement("hide").checked;
  renderPage();
  return reloadAnswer();
}

// Save the comment if focus has moved to another element, but not if the window has lost focus.
function saveCommentIfBlurred() {
  const shouldSave = () =>
    document.activeElement !== getElement("comment") &&
    marks.isCommentUnsaved() &&
    !pageState.blockingNotice;
  if (!isPointerDown && shouldSave()) enqueueAction(() => shouldSave() && marks.saveMark());
}

function addPointerListeners() {
  document.addEventListener("pointerdown", () => {
    isPointerDown = true;
  });
  for (const eventType of ["pointerup", "pointercancel", "keydown"]) {
    document.addEventListener(eventType, () => {
      isPointerDown = false;
      setTimeout(saveCommentIfBlurred);
    });
  }
  document.onclick = ({ target, detail: clickCount }) => {
    const button = target.closest("[data-do]");
    const isControl = target.closest("button, summary, a, #hide");
    if (isControl && !target.closest("dialog") && (clickCount || button?.dataset.do === "next"))
      focusAnswer();
    // The second click of a double click would skip a student, or revert the first click's toggle.
    if (
      button &&
      (clickCount < 2 || !["next", "toggle", "reuse", "toggleRecord"].includes(button.dataset.do))
    ) {
      enqueueAction(() =>
        handlerByAction[button.dataset.do](...JSON.parse(button.dataset.with ?? "[]")),
      );
    }
    if (target.matches("#figures img")) target.classList.toggle("enlarged");
  };
}

function addFieldListeners() {
  getElement("score").oninput = () => {
    pageState.unsavedScoreRevision ??= getStudent().parts[pageState.partId].revision;
    pageState.pendingScore = null;
    renderPage();
  };
  getElement("score").onfocus = () =>
    pageState.unsavedScoreRevision === null && getElement("score").select();
  getElement("comment").oninput = renderPage;
  getElement("comment").onblur = () => setTimeout(saveCommentIfBlurred);
  getElement("marker").onchange = () => {
    localStorage.marker = getElement("marker").value;
  };
  getElement("hide").onchange = () => enqueueAction(applyAnonymization);
  const resolverBySelectId = {
    part: (partId) => [pageState.studentKey, partId],
    student: (index) => [pageState.gradebook.students[index].key],
  };
  for (const [selectId, resolveDestination] of Object.entries(resolverBySelectId)) {
    getElement(selectId).oninput = ({ target, target: { value } }) => {
      focusAnswer();
      target.isNavigationPending = true;
      enqueueAction(() =>
        navigateToAnswer(...resolveDestination(value)).finally(() => {
          target.isNavigationPending = false;
          renderPage();
        }),
      );
    };
  }
  getElement("history-box").ontoggle = renderHistory;
  getElement("answer").addEventListener(
    "toggle",
    ({ target }) => target.id === "whole" && target.open && loadFullSubmission(),
    true,
  );
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.onclose = () =>
      document.querySelector("dialog[open]") ||
      document.activeElement.matches("input, textarea") ||
      focusAnswer();
  }
}

// Report this tab's position, receive other markers' changes, and schedule the next heartbeat.
async function sendHeartbeat() {
  if (!isBusy() && pageState.studentKey) {
    try {
      await postRequest("live");
      if (isDisconnected) setStatus("");
      isDisconnected = false;
    } catch (error) {
      isDisconnected = true;
      setStatus(`Nothing can be saved: ${error.message}.`, "bad");
    }
  }
  setTimeout(sendHeartbeat, HEARTBEAT_INTERVAL_MILLISECONDS);
}

// Open the answer in the URL fragment, or else the first answer that needs marking. After a reload,
// restore the scroll position and the draft comment.
async function initializePage() {
  await loadGradebook();
  const { title, parts, students } = pageState.gradebook;
  if (!students.length) throw new UserError("the class has no students");
  document.title = `Marking: ${title}`;
  const [requestedPartId, requestedKey] = location.hash.slice(1).split("/");
  const initialPart =
    getPart(requestedPartId) ??
    parts.find(({ id }) => students.some((student) => student.parts[id].open)) ??
    parts[0];
  const initialKey = getStudent(requestedKey)
    ? requestedKey
    : (await postRequest("hand_out", { part: initialPart.id })).student;
  await openAnswer(initialKey ?? students[0].key, initialPart.id);
  const savedView = JSON.parse(sessionStorage[VIEW_STORAGE_KEY] ?? "{}");
  if (savedView.hash !== location.hash) return;
  if (savedView.isSubmissionExpanded) await showFullSubmission();
  getElement("answer").scrollTop = savedView.scrollTop;
  if (savedView.draftComment === undefined) return;
  [getElement("comment").value, pageState.savedComment] = [
    savedView.draftComment,
    savedView.savedComment,
  ];
  getElement("comment").focus();
  renderPage();
}

window.onbeforeunload = (event) => {
  if (marks.isCommentUnsaved() || pageState.pendingScore || pageState.unsavedScoreRevision !== null)
    event.preventDefault();
};
window.onpagehide = () => {
  const draftFields = marks.isCommentUnsaved()
    ? { draftComment: getElement("comment").value, savedComment: pageState.savedComment }
    : {};
  sessionStorage[VIEW_STORAGE_KEY] = JSON.stringify({
    hash: location.hash,
    scrollTop: getElement("answer").scrollTop,
    isSubmissionExpanded: getElement("whole")?.open,
    ...draftFields,
  });
  reportTabClosed();
};
window.onpageshow = ({ persisted }) => persisted && location.reload();
eventBus.addEventListener("change", () => {
  renderPage();
  renderHistory();
});
eventBus.addEventListener("open", renderRelatedGroups);
eventBus.addEventListener("reload", () => enqueueAction(reloadAnswer));

getElement("hide").checked = localStorage.hide === "true";
getElement("marker").value = localStorage.marker ?? "";
getElement("comment").value = ""; // Firefox restores form values after a reload.
addKeyListeners(handlerByAction);
addPointerListeners();
addFieldListeners();
focusAnswer();
enqueueAction(() =>
  initializePage().catch((error) => setStatus(`It cannot start: ${error.message}.`, "bad")),
);
sendHeartbeat();
