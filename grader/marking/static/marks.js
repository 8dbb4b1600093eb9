// Edits the score and comment of the displayed answer. Partial input is never sent to the server.
import { getElement, splitLines, parsePoints, formatCount, roundPoints, setStatus } from "./dom.js";
import { emitEvent, pageState, getPart, postRequest, getAnswerState, getStudent } from "./state.js";
import { pushUndoStep } from "./steps.js";

const scoredKeysByPart = {}; // The row keys that this tab has scored, with the most recent last.

export const isCommentUnsaved = () => getElement("comment").value.trim() !== pageState.savedComment;
// Return whether a score for the displayed answer overrides an automatic score or a team's score.
export const requiresReason = () => !getPart().written || Boolean(getStudent().team);
// Return the row key of the other marked answer that this tab most recently scored in this part.
export const findLastScoredKey = () =>
  scoredKeysByPart[pageState.partId]?.findLast(
    (key) => key !== pageState.studentKey && getStudent(key) && getAnswerState(key).marked,
  );
export const appendMissingLines = (comment, lines) =>
  [comment.trim(), ...lines.filter((line) => !splitLines(comment).includes(line))]
    .join("\n")
    .trim();
const getSelectedIndices = ({ ticks: selectionFlags }) =>
  selectionFlags && [...selectionFlags.keys()].filter((i) => selectionFlags[i]);

// Build the JSON of a ScoreEdit (see changes.py), based on the cached revision and part version.
export function buildScoreEdit(
  value,
  selectedIndices = null,
  studentKey = pageState.studentKey,
  partId = pageState.partId,
) {
  return {
    value,
    ticks: selectedIndices,
    revision: getAnswerState(studentKey, partId).revision,
    version: getPart(partId).version,
  };
}

// Return whether a blocking notice is displayed and, if so, prompt the marker to dismiss it.
function rejectIfBlocked() {
  if (!pageState.blockingNotice) return false;
  // The marker has overlooked the notice, so a comment would also be intended for another answer.
  pageState.blockingNotice.blocksTyping = true;
  setStatus("Answer the notice above first.", "bad");
  emitEvent("change");
  return true;
}

// Save `scoreEdit`, if any, and the comment, if changed. Return whether everything was saved.
export async function saveMark(scoreEdit = pageState.pendingScore) {
  const text = getElement("comment").value.trim();
  const commentEdit = isCommentUnsaved() ? { text, was: pageState.savedComment } : null;
  // An older comment is a reason only for an explicit score, since a shortcut may be accidental.
  const hasReason = text && (commentEdit || pageState.hasReason || scoreEdit?.isExplicit);
  if (scoreEdit && scoreEdit.value !== null && requiresReason() && !hasReason) {
    pageState.pendingScore = scoreEdit;
    setStatus(
      "Not saved: this score needs a reason. Press c to give one, " +
        `${text && "Set to use this comment, "}or Esc to drop the score.`,
      "bad",
    );
    emitEvent("change");
    return false;
  }
  if (!scoreEdit && !commentEdit) return true;
  const target = { student: pageState.studentKey, part: pageState.partId };
  pageState.pendingScore = null;
  setStatus("Saving…");
  const { records, clash: hasConflict } = await postRequest("marks", {
    changes: [{ ...target, work: pageState.answerDigest, score: scoreEdit, comment: commentEdit }],
  });
  pushUndoStep({
    ...target,
    records,
    description: scoreEdit && !hasConflict ? "a score" : "a comment",
  });
  if (commentEdit) Object.assign(pageState, { savedComment: text, hasReason: true });
  if (scoreEdit)
    scoredKeysByPart[target.part] = [
      ...(scoredKeysByPart[target.part] ?? []).filter((key) => key !== pageState.studentKey),
      pageState.studentKey,
    ];
  pageState.correctionOffer = commentEdit ? buildCorrectionOffer(commentEdit) : null;
  pageState.isPartDone = false;
  if (hasConflict) {
    const { marker, score: storedScore } = getAnswerState();
    const noticeText =
      `${marker || "Another marker"} has just given ${storedScore ?? "no score"}, ` +
      `and you ${scoreEdit.value ?? "none"}. Both are in the history.`;
    pageState.blockingNotice = { text: noticeText, rejectedScore: scoreEdit };
  }
  const warning = hasConflict
    ? "Your score is not the one that counts."
    : pageState.unsavedScoreRevision !== null &&
      "The comment is saved, but the typed score is not. Press Set.";
  setStatus(warning || "Saved", warning ? "bad" : "good");
  emitEvent("change");
  return !hasConflict;
}

// Save the total points of the items at `selectedIndices`, or `value` if `selectedIndices` is null.
function assignScore(value, selectedIndices = null, isExplicit = false) {
  if (rejectIfBlocked()) return false;
  pageState.unsavedScoreRevision = null;
  const itemTotal =
    selectedIndices &&
    roundPoints(selectedIndices.reduce((total, i) => total + getPart().items[i].points, 0));
  return saveMark({ ...buildScoreEdit(itemTotal ?? value, selectedIndices), isExplicit });
}

export function toggleItem(index) {
  const selectedIndices =
    pageState.pendingScore?.ticks ?? getSelectedIndices(getAnswerState()) ?? [];
  return (
    getPart().items[index] &&
    assignScore(
      null,
      selectedIndices.includes(index)
        ? selectedIndices.filter((i) => i !== index)
        : [...selectedIndices, index].sort((a, b) => a - b),
    )
  );
}

export const setFullScore = () =>
  assignScore(getPart().points, getPart().written ? [...getPart().items.keys()] : null);
export const setZeroScore = () => assignScore(0, getPart().written ? [] : null);
// Save the current score again if it is flagged for review, which clears the flag.
export const confirmMark = () =>
  getAnswerState().doubt &&
  assignScore(getAnswerState().score, getSelectedIndices(getAnswerState()), true);

// Remove staff's score. The server also removes an override's reason, but no other comment line.
export async function clearScore() {
  if (!getAnswerState().marked || !(await assignScore(null))) return;
  if (getAnswerState().comment)
    setStatus("The score is taken back. The comment above stays, and the student sees it.", "good");
}

// Copy the score and the comment of the most recently scored answer to the displayed answer.
export function repeatLastMark() {
  if (!findLastScoredKey() || rejectIfBlocked()) return;
  const lastState = getAnswerState(findLastScoredKey());
  getElement("comment").value = appendMissingLines(
    getElement("comment").value,
    splitLines(lastState.comment),
  );
  return assignScore(lastState.score, getSelectedIndices(lastState));
}

// Save the score field's value. Return false if the input is rejected and must keep the focus.
export async function submitTypedScore() {
  const text = getElement("score").value.trim();
  if (pageState.unsavedScoreRevision === null || !text) {
    pageState.unsavedScoreRevision = null;
    if (pageState.pendingScore && !rejectIfBlocked())
      await saveMark({ ...pageState.pendingScore, isExplicit: true });
    emitEvent("change");
    return true;
  }
  if (rejectIfBlocked()) return false;
  if (!(parsePoints(text) <= getPart().points)) {
    setStatus(`Not saved: a score is a number from 0 to ${getPart().points}. Esc drops it.`, "bad");
    return false;
  }
  const scoreEdit = {
    ...buildScoreEdit(parsePoints(text)),
    revision: pageState.unsavedScoreRevision,
    isExplicit: true,
  };
  pageState.unsavedScoreRevision = null;
  await saveMark(scoreEdit);
  return true;
}

export function discardUnsavedScore() {
  if (pageState.unsavedScoreRevision !== null || pageState.pendingScore) setStatus("");
  pageState.unsavedScoreRevision = pageState.pendingScore = null;
  emitEvent("change");
}

// Dismiss the blocking notice, and discard any unsaved score.
export function dismissNotice() {
  if (pageState.blockingNotice)
    setStatus(pageState.blockingNotice.rejectedScore ? "Their score stands." : "");
  // An emptied comment is restored, because the server rejects the deletion of a required reason.
  if (pageState.blockingNotice && !getElement("comment").value.trim())
    getElement("comment").value = pageState.savedComment;
  pageState.blockingNotice = null;
  discardUnsavedScore();
}

// Save the score that was rejected in a conflict, replacing the other marker's score.
export function overwriteConflictingScore() {
  const { value, ticks: selectedIndices } = pageState.blockingNotice?.rejectedScore ?? {};
  if (value === undefined) return;
  pageState.blockingNotice = null;
  return assignScore(value, selectedIndices, true);
}

// Save the displayed answer, and return whether navigation may proceed. Unsubmitted text in the
// score field prevents navigation, as does a blocking notice.
export async function saveBeforeLeaving() {
  if (pageState.unsavedScoreRevision !== null)
    setStatus("The typed score is not saved. Press Set, or Esc to drop it.", "bad");
  return pageState.unsavedScoreRevision === null && !rejectIfBlocked() && saveMark();
}

// Remove `line` from the comment if it is present, or else append it. Then save the comment.
export function toggleCommentLine(line) {
  if (!line) return;
  const lines = getElement("comment").value.split("\n");
  const remainingLines = lines.filter((otherLine) => otherLine.trim() !== line);
  getElement("comment").value =
    remainingLines.length < lines.length
      ? remainingLines.join("\n")
      : appendMissingLines(getElement("comment").value, [line]);
  return saveMark();
}

// Return the row key, part id and comment of each answer whose comment contains `line`.
function findLineUsages(line) {
  return pageState.gradebook.students.flatMap(({ key, parts }) =>
    Object.entries(parts)
      .filter(
        ([, answerState]) => answerState.comment && splitLines(answerState.comment).includes(line),
      )
      .map(([partId, answerState]) => ({
        student: key,
        part: partId,
        originalText: answerState.comment,
      })),
  );
}

// Return the first line that a comment edit rewords and that other answers contain, with its
// replacement and its usages. Return null if there is no such line.
function buildCorrectionOffer({ text, was: originalText }) {
  const subtractLines = (comment, otherComment) =>
    splitLines(comment).filter((line) => !splitLines(otherComment).includes(line));
  const [removedLines, addedLines] = [
    subtractLines(originalText, text),
    subtractLines(text, originalText),
  ];
  if (addedLines.length < removedLines.length) return null;
  const corrections = removedLines.map((line, i) => ({
    oldLine: line,
    newLine: addedLines[i],
    usages: findLineUsages(line),
  }));
  return corrections.find(({ usages }) => usages.length) ?? null;
}

export async function applyCorrectionOffer() {
  const { correctionOffer: offer } = pageState;
  if (!offer || rejectIfBlocked() || !(await saveMark())) return;
  // Only the answers in `offer.usages` are changed, and only if they still contain `offer.oldLine`.
  const wasOffered = (usage) =>
    offer.usages.some((other) => other.student === usage.student && other.part === usage.part);
  const changes = findLineUsages(offer.oldLine)
    .filter(wasOffered)
    .map(({ originalText, ...target }) => ({
      ...target,
      comment: {
        was: originalText,
        text: originalText
          .split("\n")
          .map((line) => (line.trim() === offer.oldLine ? offer.newLine : line))
          .join("\n"),
      },
    }));
  pageState.correctionOffer = null;
  const { records } = changes.length ? await postRequest("marks", { changes }) : { records: [] };
  pushUndoStep({
    records,
    description: `a correction of ${formatCount(records.length, "comment")}`,
  });
  setStatus(`Corrected in ${formatCount(records.length, "more answer")}`, "good");
  emitEvent("change");
}

export function declineCorrectionOffer() {
  pageState.correctionOffer = null;
  emitEvent("change");
}
