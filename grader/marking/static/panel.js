// Renders the header and the marking panel from `pageState`.
import { getElement, createElement, renderChildren, splitLines, formatCount } from "./dom.js";
import { isCommentUnsaved, findLastScoredKey, requiresReason } from "./marks.js";
import { renderPreview } from "./preview.js";
import {
  findOtherMarker,
  formatStudentName,
  pageState,
  getPart,
  getAnswerState,
  getStudent,
} from "./state.js";
import { stepStacks } from "./steps.js";

// A comment's index is its shortcut, so indices are stable: a comment no longer in use becomes "".
const reusableCommentsByPart = {};

export const getReusableComments = () => reusableCommentsByPart[pageState.partId] ?? [];
const getActionButton = (actionName) => document.querySelector(`[data-do="${actionName}"]`);
const countOpenAnswers = ({ id }) =>
  pageState.gradebook.students.filter(({ parts }) => parts[id].open).length;

// Create a button that runs the action `actionName` with `argument`.
export function createActionButton(actionName, argument, ...children) {
  const button = createElement("button", {}, ...children);
  Object.assign(button.dataset, { do: actionName, with: JSON.stringify([argument]) });
  return button;
}

export function renderPage() {
  if (!pageState.studentKey) return;
  renderHeader();
  renderScore();
  renderComment();
  renderNotices();
}

// Update `select` from the [value, label] pairs in `options`. Labels are changed in place, so that
// an open dropdown stays open.
function renderOptions(select, options, selectedValue) {
  renderChildren(
    select,
    options.map(([value]) => value),
    (value) => new Option("", value),
  );
  options.forEach(([, label], i) => {
    if (select.options[i].textContent !== label) select.options[i].textContent = label;
  });
  if (select.value !== selectedValue && !select.isNavigationPending) select.value = selectedValue;
}

function renderHeader() {
  const { parts, students } = pageState.gradebook;
  renderOptions(
    getElement("part"),
    parts.map((part) => [
      part.id,
      part.title + (countOpenAnswers(part) ? ` (${countOpenAnswers(part)} left)` : " ✓"),
    ]),
    pageState.partId,
  );
  renderOptions(
    getElement("student"),
    students.map((student) => {
      const { open, marked } = getAnswerState(student.key);
      const statusSuffix =
        open || (student.team && !marked) ? "" : marked && !getPart().written ? " ✎" : " ✓";
      return [
        String(student.number - 1),
        formatStudentName(student) +
          statusSuffix +
          (findOtherMarker(student.key) ? " (with another marker)" : ""),
      ];
    }),
    String(getStudent().number - 1),
  );
  const ownerRows = students.filter(({ team }) => !team);
  const doneCount = ownerRows.filter(({ key }) => !getAnswerState(key).open).length;
  Object.assign(getElement("progress"), { max: ownerRows.length, value: doneCount });
  getElement("count").textContent = `${doneCount} of ${ownerRows.length} done`;
  const markerNames = pageState.otherMarkers.map(({ marker }) => marker || "another marker");
  getElement("others").textContent = markerNames.length ? `With ${markerNames.join(", ")}` : "";
}

function formatScoreStatus() {
  const { marked, marker, automatic: automaticScore, score } = getAnswerState();
  const attribution = marker ? ` by ${marker}` : "";
  if (pageState.pendingScore || pageState.unsavedScoreRevision !== null)
    return `Not saved yet. It stands at ${score ?? "no score"}.`;
  if (getStudent().team)
    return marked ? `Their own score${attribution}, in place of the team's.` : "The team's score.";
  if (marked)
    return getPart().written
      ? `Marked${attribution}.`
      : `Override${attribution}. The checks gave ${automaticScore ?? "no score"}.`;
  if (score === null) return getPart().written ? "Not marked yet." : "The checks gave no score.";
  return automaticScore === null ? "Nothing was handed in." : "The checks' score.";
}

function renderScore() {
  const { items, points, asks: questionHtml, model: modelAnswerHtml, written } = getPart();
  const { score, marked, ticks: selectionFlags } = getAnswerState();
  renderChildren(getElement("asks"), [questionHtml], (innerHTML) =>
    createElement("span", { innerHTML }),
  );
  renderChildren(getElement("model"), [modelAnswerHtml], (innerHTML) =>
    createElement("div", { innerHTML }),
  );
  getElement("model-box").hidden = !modelAnswerHtml;
  renderChildren(getElement("items"), items, (item, i) =>
    createActionButton(
      "toggle",
      i,
      createElement("kbd", {}, i < 9 ? i + 1 : "·"),
      createElement("span", { innerHTML: item.html }),
      createElement("b", {}, item.points),
    ),
  );
  [...getElement("items").children].forEach((button, i) => {
    button.setAttribute(
      "aria-pressed",
      Boolean(
        pageState.pendingScore ? pageState.pendingScore.ticks?.includes(i) : selectionFlags?.[i],
      ),
    );
    button.classList.toggle("unjudged", selectionFlags?.[i] === null);
  });
  const scoreText = String(pageState.pendingScore?.value ?? score ?? "");
  if (pageState.unsavedScoreRevision === null && getElement("score").value !== scoreText) {
    getElement("score").value = scoreText;
    if (document.activeElement === getElement("score")) getElement("score").select();
  }
  const scoreClass = marked ? (requiresReason() ? "override" : "") : "automatic";
  getElement("score").className =
    pageState.pendingScore || pageState.unsavedScoreRevision !== null ? "unsaved" : scoreClass;
  getElement("out-of").textContent = points;
  const otherMarker = findOtherMarker(pageState.studentKey);
  getElement("standing").textContent =
    formatScoreStatus() +
    (otherMarker ? ` ${otherMarker.marker || "Another marker"} has this answer open too.` : "");
  getElement("standing").className = scoreClass === "override" ? scoreClass : "soft";
  getActionButton("editItems").hidden = !written;
  getActionButton("takeBack").disabled = !marked;
  getActionButton("repeat").disabled = !findLastScoredKey();
  getActionButton("failWaiting").hidden =
    written ||
    !pageState.gradebook.parts.some(
      (part) => !part.written && getAnswerState(pageState.studentKey, part.id).score === null,
    );
}

function renderComment() {
  if (!isCommentUnsaved() && pageState.savedComment !== getAnswerState().comment)
    getElement("comment").value = pageState.savedComment = getAnswerState().comment;
  getElement("comment-label").textContent = getStudent().team
    ? "Reason for a score in place of their team's, which they see"
    : getPart().written
      ? "Comment, which the student sees"
      : "Comment or reason, which the student sees";
  renderPreview(getElement("comment"), getElement("preview"));
  const unassignedLines = new Set(
    pageState.gradebook.students.flatMap(({ key }) => splitLines(getAnswerState(key).comment)),
  );
  const slots = getReusableComments().map((line) => (unassignedLines.delete(line) ? line : ""));
  for (const line of unassignedLines)
    slots[slots.includes("") ? slots.indexOf("") : slots.length] = line;
  reusableCommentsByPart[pageState.partId] = slots;
  renderChildren(getElement("reusable"), slots, (line, i) =>
    Object.assign(
      createActionButton(
        "reuse",
        line,
        createElement("kbd", {}, i < 9 ? `⇧${i + 1}` : "+"),
        createElement("span", {}, line),
      ),
      { hidden: !line },
    ),
  );
  const currentLines = splitLines(getElement("comment").value);
  slots.forEach((line, i) =>
    getElement("reusable").children[i].setAttribute("aria-pressed", currentLines.includes(line)),
  );
}

function renderNotices() {
  const { blockingNotice: notice, correctionOffer: offer } = pageState;
  getElement("stop").hidden = !notice;
  getElement("comment").readOnly = Boolean(notice?.blocksTyping);
  getElement("stop-text").textContent = notice?.text ?? "";
  getElement("dismiss-label").textContent = notice?.rejectedScore ? "Keep theirs" : "Go on";
  getActionButton("insist").hidden = !notice?.rejectedScore;
  getElement("offer").hidden = !offer;
  getElement("offer-text").textContent = offer
    ? `“${offer.oldLine}” is in ${formatCount(offer.usages.length, "other answer")} too. ` +
      `Replace it with “${offer.newLine}”?`
    : "";
  getElement("doubt").hidden = !getAnswerState().doubt;
  getElement("doubt-text").textContent = `Look again: ${getAnswerState().doubt}`;
  for (const [actionName, [lastStep]] of [
    ["undo", stepStacks.done.slice(-1)],
    ["redo", stepStacks.undone.slice(-1)],
  ]) {
    Object.assign(getActionButton(actionName), {
      disabled: !lastStep,
      title: lastStep?.description ?? "",
    });
  }
}
