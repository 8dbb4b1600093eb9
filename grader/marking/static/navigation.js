// Navigation between answers. The next unmarked answers are prefetched in the background.
import { getElement, createElement, formatCount, setStatus } from "./dom.js";
import { isCommentUnsaved, saveBeforeLeaving, submitTypedScore } from "./marks.js";
import {
  decodeStartPage,
  updateToolbar,
  getVisiblePage,
  parseAnswerHtml,
  scrollToAnswerStart,
} from "./reader.js";
import {
  emitEvent,
  fetchJson,
  findOtherMarker,
  pageState,
  getPart,
  postRequest,
  buildAnswerQuery,
  getAnswerState,
  getStudent,
} from "./state.js";
import { pushUndoStep } from "./steps.js";

const PREFETCH_COUNT = 3;
const prefetchCache = new Map();
let displayedAnswer = {};

const buildCacheKey = (studentKey, partId) =>
  `${pageState.gradebook.epoch} ${buildAnswerQuery(studentKey, partId)}`;
// Return whether the answer needs marking and is not open in another tab.
const isAvailable = (studentKey, partId) =>
  getAnswerState(studentKey, partId).open && !findOtherMarker(studentKey, partId);
const fetchAnswer = (studentKey, partId) =>
  fetchJson(`answer?${buildAnswerQuery(studentKey, partId)}`).then((answer) => ({
    ...answer,
    element: parseAnswerHtml(answer.html),
  }));

// Wrap `task` so that calls during a run are coalesced into one rerun, which bounds the number of
// slow requests in flight. `task` receives a function that returns whether a rerun is pending.
function coalesceCalls(task) {
  let isRunning = false;
  let isRunRequested = false;
  return async () => {
    isRunRequested = true;
    if (isRunning) return;
    for (isRunning = true; isRunRequested;) {
      isRunRequested = false;
      await task(() => isRunRequested).catch(() => {});
    }
    isRunning = false;
  };
}

// Return the row keys of the next PREFETCH_COUNT available answers to the displayed part.
function listUpcomingKeys() {
  const { students } = pageState.gradebook;
  const followingStudents = [
    ...students.slice(getStudent().number),
    ...students.slice(0, getStudent().number - 1),
  ];
  return followingStudents
    .filter(({ key }) => isAvailable(key))
    .slice(0, PREFETCH_COUNT)
    .map(({ key }) => key);
}

const prefetchAnswers = coalesceCalls(async (isStale) => {
  const studentKeyByCacheKey = new Map(
    listUpcomingKeys().map((studentKey) => [buildCacheKey(studentKey), studentKey]),
  );
  for (const cacheKey of prefetchCache.keys())
    if (!studentKeyByCacheKey.has(cacheKey)) prefetchCache.delete(cacheKey);
  for (const [cacheKey, studentKey] of studentKeyByCacheKey) {
    if (isStale()) return;
    if (!prefetchCache.has(cacheKey)) prefetchCache.set(cacheKey, fetchAnswer(studentKey));
    await decodeStartPage((await prefetchCache.get(cacheKey)).element);
  }
});

// Display the answer's figures, then request the next answer's so that the server caches them.
const loadFigures = coalesceCalls(async (isStale) => {
  if (!displayedAnswer.figures) return;
  const { html } = await fetchJson(`figures?${buildAnswerQuery()}`);
  if (isStale()) return;
  getElement("figures").innerHTML = html;
  const [nextKey] = listUpcomingKeys();
  if (nextKey) await fetchJson(`figures?${buildAnswerQuery(nextKey)}`);
});

// Load and display the answer of `studentKey` to `partId`, without saving the displayed answer.
export async function openAnswer(studentKey, partId = pageState.partId) {
  document.body.classList.add("loading");
  const prefetchPromise = prefetchCache.get(buildCacheKey(studentKey, partId));
  prefetchCache.delete(buildCacheKey(studentKey, partId));
  const answer = await (
    prefetchPromise?.catch(() => fetchAnswer(studentKey, partId)) ?? fetchAnswer(studentKey, partId)
  ).finally(() => document.body.classList.remove("loading"));
  // Text that was pasted or composed with an IME during loading belongs to the new answer.
  const typedAheadText = isCommentUnsaved()
    ? getElement("comment").value.replace(pageState.savedComment, "").trim()
    : "";
  Object.assign(pageState, {
    studentKey: answer.student,
    partId,
    unsavedScoreRevision: null,
    pendingScore: null,
    correctionOffer: null,
    hasReason: false,
    isPartDone: false,
  });
  pageState.savedComment = getAnswerState().comment;
  const isCommentFocused = document.activeElement === getElement("comment");
  getElement("comment").value =
    pageState.savedComment +
    (pageState.savedComment && (typedAheadText || isCommentFocused) ? "\n" : "") +
    typedAheadText;
  history.replaceState(null, "", `#${partId}/${pageState.studentKey}`);
  setStatus("");
  getElement("panel").scrollTop = 0;
  await displayAnswer(answer);
  if (document.activeElement === getElement("score")) getElement("score").select();
  postRequest("live").catch(() => {});
}

async function displayAnswer(answer) {
  displayedAnswer = answer;
  pageState.answerDigest = answer.work;
  getElement("answer").replaceChildren(...answer.element.childNodes);
  getElement("figures").textContent = answer.figures
    ? "Running their code to draw its figures…"
    : "";
  emitEvent("change");
  emitEvent("open");
  await scrollToAnswerStart();
  if (getElement("whole")?.open) await loadFullSubmission();
  loadFigures();
  setTimeout(prefetchAnswers, 50); // The delay lets the browser paint `answer` first.
}

// Fetch the displayed answer again, after anonymization is toggled or the gradebook is reloaded.
// The scroll position is preserved if the answer's digest is unchanged.
export async function reloadAnswer() {
  const [answer, scrollTop, wasSubmissionExpanded] = [
    await fetchAnswer(),
    getElement("answer").scrollTop,
    getElement("whole")?.open,
  ];
  const hasChanged = answer.work !== pageState.answerDigest;
  if (hasChanged)
    pageState.blockingNotice ??= { text: "Their work has just changed. Read it before you go on." };
  answer.element
    .querySelector("#whole:not([open])")
    ?.toggleAttribute("open", Boolean(wasSubmissionExpanded));
  await displayAnswer(answer);
  if (!hasChanged) getElement("answer").scrollTop = scrollTop;
}

// Fetch the submission's remaining files into the #whole element, at most once per answer.
export async function loadFullSubmission() {
  const container = getElement("whole")?.lastElementChild;
  if (!container) return;
  container.loadPromise ??= fetchJson(`whole?${buildAnswerQuery()}`).then(
    ({ html }) => container.append(parseAnswerHtml(html)),
    (error) =>
      container.append(
        createElement("p", { className: "note" }, `It could not be shown: ${error.message}.`),
      ),
  );
  await container.loadPromise;
  updateToolbar();
}

export async function showFullSubmission() {
  getElement("whole")?.toggleAttribute("open", true);
  await loadFullSubmission();
  getElement("whole")?.scrollIntoView();
}

// Save the displayed answer and, if that succeeds, open the answer of `studentKey` to `partId`.
export const navigateToAnswer = async (studentKey, partId) =>
  (await saveBeforeLeaving()) ? openAnswer(studentKey, partId) : emitEvent("change");
const getItemCyclically = (items, index) => items[(index + items.length) % items.length];

// Navigate by `offset` rows. A team is marked once, so the trailing rows for its members'
// individual scores are skipped, unless such a row is displayed.
export function switchStudent(offset) {
  const candidates = pageState.gradebook.students.filter(({ team }) => !team || getStudent().team);
  return navigateToAnswer(getItemCyclically(candidates, getStudent().number - 1 + offset).key);
}

export const switchPart = (offset) =>
  navigateToAnswer(
    pageState.studentKey,
    getItemCyclically(
      pageState.gradebook.parts,
      pageState.gradebook.parts.indexOf(getPart()) + offset,
    ).id,
  );

// Save the displayed answer, and open the next unmarked answer that the server assigns to this tab.
export async function openNextAnswer() {
  if (
    (pageState.unsavedScoreRevision !== null && !(await submitTypedScore())) ||
    !(await saveBeforeLeaving())
  )
    return;
  const { parts, students } = pageState.gradebook;
  const hasAvailableAnswer = ({ id }) => students.some(({ key }) => isAvailable(key, id));
  const candidateParts = [...parts.slice(parts.indexOf(getPart())), ...parts];
  // Changing the part requires a second key press, or type-ahead digits would score the wrong part.
  const partId =
    (pageState.isPartDone && candidateParts.find(hasAvailableAnswer)?.id) || pageState.partId;
  const isSamePart = partId === pageState.partId;
  const response = await postRequest("hand_out", {
    part: partId,
    student: isSamePart ? pageState.studentKey : "",
  });
  if (isSamePart && response.student === pageState.studentKey)
    return setStatus("This is the only answer left for you in this question.");
  if (response.student) return openAnswer(response.student, partId);
  pageState.isPartDone = true;
  const remainingCount = students.filter(({ key }) => getAnswerState(key).open).length;
  const partMessage = remainingCount
    ? `${formatCount(remainingCount, "answer")} left here, with other markers.`
    : "Question done.";
  const isAllDone = students.every((student) =>
    Object.values(student.parts).every(({ open }) => !open),
  );
  setStatus(
    isAllDone
      ? "Everything is marked."
      : partMessage + (parts.some(hasAvailableAnswer) ? " Enter for the next question." : ""),
    "good",
  );
}

// Record the visible page as the start of the displayed answer.
export async function addBookmark() {
  const pageLocation = getVisiblePage();
  if (!pageLocation) return;
  const { records } = await postRequest("bookmark", pageLocation);
  pushUndoStep({ records, description: "a bookmark" });
  getElement("where").textContent = `It will open at page ${pageLocation.page}.`;
  emitEvent("change");
}
