// The page's state and its HTTP client. Each `postRequest` response updates the cached gradebook.
import { getElement } from "./dom.js";

// An expected failure, whose message is displayed to the marker and is not logged.
export class UserError extends Error {}

export const pageState = {
  gradebook: null, // The response of GET /class, with later changes applied.
  studentKey: "", // The row key of the displayed student.
  partId: "",
  answerDigest: "", // The digest of the displayed answer.
  otherMarkers: [], // The positions of the other open tabs.
  savedComment: "", // The stored comment at the time the comment field was last populated.
  unsavedScoreRevision: null, // While the score field has unsaved text, the revision it replaces.
  pendingScore: null, // A score that cannot be saved until it has a reason.
  hasReason: false, // Whether the marker has saved a comment since the answer was opened.
  blockingNotice: null, // Blocks scoring until dismissed. With `blocksTyping`, also blocks typing.
  correctionOffer: null, // A comment correction that can be applied to other answers.
  isPartDone: false,
};

const tabId = crypto.randomUUID();
export const eventBus = new EventTarget();
export const emitEvent = (name) => eventBus.dispatchEvent(new Event(name));

export const getStudent = (studentKey = pageState.studentKey) =>
  pageState.gradebook.studentByKey.get(studentKey);
export const getPart = (partId = pageState.partId) =>
  pageState.gradebook.parts.find((part) => part.id === partId);
export const getAnswerState = (studentKey = pageState.studentKey, partId = pageState.partId) =>
  getStudent(studentKey).parts[partId];
export const findOtherMarker = (studentKey, partId = pageState.partId) =>
  pageState.otherMarkers.find(
    (position) => position.student === studentKey && position.part === partId,
  );
export const buildAnswerQuery = (studentKey = pageState.studentKey, partId = pageState.partId) =>
  new URLSearchParams({ student: studentKey, part: partId, hide: getElement("hide").checked });

export function formatStudentName(student) {
  if (getElement("hide").checked)
    return `Student ${student.number}${student.team ? ", alone" : ""}`;
  return (
    `${student.id} ${student.name}`.trim() + (student.team ? `, alone (of ${student.team})` : "")
  );
}

// Fetch `path` and return the parsed JSON. Throw UserError on a network error or an error status.
export async function fetchJson(path, options) {
  const response = await fetch(path, options).catch(() => null);
  const body = await response?.json().catch(() => null);
  const fallbackMessage =
    response?.status === 404
      ? "grader mark has been restarted. Copy any unsaved comment, and open the address that it printed"
      : "the server gave no answer, so see that grader mark is still running";
  if (!response?.ok) throw new UserError(body?.error ?? fallbackMessage);
  return body;
}

function buildPostOptions(fields) {
  const { epoch, since } = pageState.gradebook;
  const body = {
    tab: tabId,
    epoch,
    since,
    marker: getElement("marker").value.trim(),
    student: pageState.studentKey,
    part: pageState.partId,
    ...fields,
  };
  return {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
}

// Post `fields` to `path`, apply the response's changes to `pageState`, and return the response.
export async function postRequest(path, fields = {}) {
  const response = await fetchJson(path, buildPostOptions(fields));
  pageState.otherMarkers = response.others;
  if (response.epoch > pageState.gradebook.epoch) {
    await loadGradebook(path === "items");
  } else if (
    response.epoch === pageState.gradebook.epoch &&
    response.since >= pageState.gradebook.since
  ) {
    pageState.gradebook.since = response.since;
    for (const { student: studentKey, part: partId, ...answerState } of response.states)
      getStudent(studentKey).parts[partId] = answerState;
  }
  emitEvent("change");
  return response;
}

export const reportTabClosed = () => fetch("leave", { ...buildPostOptions({}), keepalive: true });

// Fetch the gradebook, and set a blocking notice if the displayed student was removed or the
// displayed part changed. `isLocalEdit`, for a rubric edit from this tab, suppresses the notice.
export async function loadGradebook(isLocalEdit = false) {
  const gradebook = await fetchJson("class");
  gradebook.studentByKey = new Map(
    gradebook.students.map((student, index) => [
      student.key,
      Object.assign(student, { number: index + 1 }),
    ]),
  );
  const previousKey = pageState.studentKey;
  // The displayed submission may have been reassigned to another student or team.
  const reassignedAnswer =
    previousKey &&
    !gradebook.studentByKey.has(previousKey) &&
    (await fetchJson(`answer?${buildAnswerQuery()}`).catch(() => ({})));
  const previousPart = pageState.gradebook && getPart();
  // A response that is older than the cached gradebook is discarded.
  if (
    pageState.gradebook &&
    (gradebook.epoch - pageState.gradebook.epoch || gradebook.since - pageState.gradebook.since) < 0
  )
    return;
  pageState.gradebook = gradebook;
  if (!previousPart) return;
  if (!getStudent())
    pageState.studentKey =
      (pageState.studentKey === previousKey && reassignedAnswer.student) ||
      gradebook.students[0].key;
  if (!getPart()) pageState.partId = gradebook.parts[0].id;
  if (pageState.studentKey !== previousKey && pageState.studentKey !== reassignedAnswer.student)
    pageState.blockingNotice = { text: "That student is no longer in the class." };
  if (isLocalEdit) pageState.blockingNotice = null;
  else if (getPart().version !== previousPart.version)
    pageState.blockingNotice = {
      text: "This part of the rubric has just changed. Read it before you go on.",
    };
  emitEvent("reload");
}
