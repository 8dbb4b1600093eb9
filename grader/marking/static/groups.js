// Bulk marking: applies one score rule and comment to a group, with a preview of each new score.
import {
  getElement,
  createElement,
  splitLines,
  parsePoints,
  formatCount,
  roundPoints,
  setStatus,
} from "./dom.js";
import { saveBeforeLeaving, buildScoreEdit, appendMissingLines } from "./marks.js";
import { createActionButton } from "./panel.js";
import { renderPreview } from "./preview.js";
import {
  UserError,
  emitEvent,
  fetchJson,
  formatStudentName,
  pageState,
  getPart,
  postRequest,
  buildAnswerQuery,
  getAnswerState,
  getStudent,
} from "./state.js";
import { pushUndoStep } from "./steps.js";

const LABEL_BY_MODE = {
  keep: "Leave their scores, and only comment",
  passed: "Count these checks as passed",
  failed: "Count these checks as failed",
  add: "Give back this many points, at most those lost:",
  set: "Give this score for the part:",
};
let currentGroup = null;
let memberRows = [];
const draftCommentByGroupId = {};

const createGroupButton = ({ id, title, students: studentCount, done }) =>
  createActionButton(
    "openGroup",
    id,
    createElement("b", {}, `${studentCount} ×`),
    createElement("span", { innerHTML: title }),
    createElement("span", { className: "good" }, done ? "✓" : ""),
  );

// Render a button for each group that contains the displayed answer.
export async function renderRelatedGroups() {
  const query = String(buildAnswerQuery());
  getElement("alike").replaceChildren();
  const groups = getPart().written ? [] : await fetchJson(`groups?${query}`).catch(() => []);
  const relatedGroups = groups.filter((group) => group.own);
  if (query === String(buildAnswerQuery()) && relatedGroups.length)
    getElement("alike").replaceChildren(
      createElement("p", { className: "soft" }, "Mark all who share:"),
      ...relatedGroups.map(createGroupButton),
    );
}

export async function openGroupList() {
  if (!(await saveBeforeLeaving())) return;
  const groups = await fetchJson(`groups?${buildAnswerQuery()}`);
  getElement("groups").replaceChildren(
    ...groups.flatMap((group, i) => [
      ...(group.heading === groups[i - 1]?.heading ? [] : [createElement("h3", {}, group.heading)]),
      createGroupButton(group),
    ]),
  );
  if (!groups.length)
    getElement("groups").append("Nobody has lost an automatic point, and nothing is held.");
  getElement("group-list").showModal();
  (
    getElement("groups").querySelectorAll("button")[
      Math.max(
        0,
        groups.findIndex(({ own: isRelated }) => isRelated),
      )
    ] ?? getElement("groups")
  ).focus();
}

// Return whether staff have scored the answer, other than by credit for checks outside `checks`.
function hasStaffScore(studentKey, { part: partId, checks }) {
  const { marked, credits } = getAnswerState(studentKey, partId);
  return marked && (!Object.keys(credits).length || checks.some((checkId) => checkId in credits));
}

// Open the dialog for `groupId`. The id "own" denotes the displayed student's pending parts.
export async function openGroup(groupId, initialMode = "keep") {
  if (!(await saveBeforeLeaving())) return;
  currentGroup = { ...(await fetchJson(`group/${groupId}?${buildAnswerQuery()}`)), id: groupId };
  if (!currentGroup.students.length) return setStatus("Nothing of theirs waits.");
  memberRows = currentGroup.students.map(({ key, html, answers }) => {
    const areAllMarked = answers.every((answer) => getAnswerState(key, answer.part).marked);
    const checkbox = createElement("input", {
      type: "checkbox",
      checked: !answers.every((answer) => hasStaffScore(key, answer)),
    });
    const scorePreview = createElement("span", { className: "last outcome" });
    const label = createElement(
      "label",
      { className: "row" },
      checkbox,
      createElement("b", {}, formatStudentName(getStudent(key))),
      scorePreview,
    );
    // A student's marked parts are skipped, unless all of the student's parts are marked.
    const targetAnswers = answers.filter(
      (answer) => areAllMarked || !getAnswerState(key, answer.part).marked,
    );
    return {
      key,
      answers: targetAnswers,
      checkbox,
      scorePreview,
      element: createElement(
        "div",
        { className: "member" },
        label,
        createElement("div", { innerHTML: html }),
      ),
    };
  });
  getElement("members").replaceChildren(...memberRows.map(({ element }) => element));
  getElement("group-title").innerHTML = currentGroup.title;
  const modes = Object.keys(LABEL_BY_MODE).filter(
    (mode) => currentGroup.waiting || mode !== "failed",
  );
  getElement("group-mode").replaceChildren(
    ...modes.map((mode) => new Option(LABEL_BY_MODE[mode], mode)),
  );
  getElement("group-mode").value = initialMode;
  getElement("group-points").value = "";
  getElement("group-comment").value =
    groupId === "own" ? pageState.savedComment : (draftCommentByGroupId[groupId] ?? "");
  getElement("group-list").close();
  getElement("group").showModal();
  getElement("group").scrollTop = 0;
  getElement("group-comment").focus();
  renderGroup();
}

// Return the score edit for one answer, or null to leave its score unchanged. Credit is stored per
// check and added to `earnedPoints`, never to the current score, so the operation is idempotent.
function computeScoreEdit(
  studentKey,
  { part: partId, checks, deductions, stake: checkPoints, earned: earnedPoints },
) {
  const [mode, enteredPoints] = [
    getElement("group-mode").value,
    parsePoints(getElement("group-points").value),
  ];
  if (mode === "keep") return null;
  if (mode === "set")
    return buildScoreEdit(
      enteredPoints <= getPart(partId).points ? enteredPoints : NaN,
      null,
      studentKey,
      partId,
    );
  const fraction = {
    passed: 1,
    failed: 0,
    add: Math.min(enteredPoints, checkPoints) / (checkPoints || 1),
  }[mode];
  const credits = {
    ...getAnswerState(studentKey, partId).credits,
    ...Object.fromEntries(checks.map((checkId) => [checkId, fraction])),
  };
  // A part cannot be scored while it has an undecided check with no entry in `credits`.
  if (deductions.some((deduction) => deduction.is_undecided && !(deduction.checks[0] in credits)))
    return null;
  const total = deductions.reduce(
    (sum, deduction) =>
      sum +
      deduction.points * Math.min(...deduction.checks.map((checkId) => credits[checkId] ?? 0)),
    earnedPoints,
  );
  return {
    ...buildScoreEdit(
      roundPoints(Math.min(getPart(partId).points, total)),
      null,
      studentKey,
      partId,
    ),
    credits,
  };
}

// Compute and preview `row.changes` for each member. `markGroup` sends exactly these changes, so
// the server rejects them if a score has changed since the preview.
function renderGroup() {
  getElement("group-points").hidden = !["add", "set"].includes(getElement("group-mode").value);
  const commentLines = splitLines(getElement("group-comment").value);
  for (const row of memberRows) {
    const revisions = String(
      row.answers.map((answer) => getAnswerState(row.key, answer.part).revision),
    );
    // A row is deselected if another marker has changed its score since the last render.
    if (revisions !== (row.revisions ?? revisions)) row.checkbox.checked = false;
    row.revisions = revisions;
    row.changes = row.answers.map((answer) => {
      const [score, originalText] = [
        computeScoreEdit(row.key, answer),
        getAnswerState(row.key, answer.part).comment,
      ];
      return {
        student: row.key,
        part: answer.part,
        work: answer.work,
        checks: answer.checks,
        score,
        comment: { was: originalText, text: appendMissingLines(originalText, commentLines) },
      };
    });
    row.scorePreview.textContent = row.changes
      .map(({ part: partId, score }) => {
        const answerState = getAnswerState(row.key, partId);
        const newScoreText =
          score && row.checkbox.checked
            ? ` → ${Number.isNaN(score.value) ? "?" : score.value}`
            : "";
        const unchangedNote =
          !score && getElement("group-mode").value !== "keep"
            ? ", unchanged until its waiting checks are settled"
            : "";
        return (
          `${currentGroup.waiting ? `${getPart(partId).title}: ` : ""}` +
          `${answerState.score ?? "waiting"}${answerState.marked ? " (by staff)" : ""}` +
          `${newScoreText} / ${getPart(partId).points}${unchangedNote}`
        );
      })
      .join("; ");
  }
  draftCommentByGroupId[currentGroup.id] = getElement("group-comment").value;
  const selectedCount = memberRows.filter(({ checkbox }) => checkbox.checked).length;
  getElement("group-count").textContent = `Give it to ${formatCount(selectedCount, "student")}`;
  getElement("group-all").checked = selectedCount === memberRows.length;
  getElement("group").querySelector(".error").textContent = "";
  renderPreview(getElement("group-comment"), getElement("group-preview"));
}

export async function markGroup() {
  if (!getElement("group").open) return;
  const selectedRows = memberRows.filter(({ checkbox }) => checkbox.checked);
  const changes = selectedRows.flatMap((row) => row.changes);
  if (!changes.length) throw new UserError("nobody is ticked");
  if (changes.some(({ score }) => Number.isNaN(score?.value)))
    throw new UserError("the points must be a number within the part's");
  if (!getElement("group-comment").value.trim())
    throw new UserError("it needs a comment, as the reason");
  const { records, clash: hasConflict } = await postRequest("marks", { changes }).catch(
    async (error) => {
      await postRequest("live");
      renderGroup();
      throw error;
    },
  );
  pushUndoStep({
    records,
    description: `the marks of ${formatCount(selectedRows.length, "student")}`,
  });
  if (hasConflict) {
    renderGroup();
    throw new UserError("another marker has just scored this, so look again");
  }
  delete draftCommentByGroupId[currentGroup.id];
  getElement("group").close();
  setStatus(`Saved for ${formatCount(selectedRows.length, "student")}`, "good");
  emitEvent("change");
  renderRelatedGroups();
}

getElement("group").oninput = ({ target }) => {
  if (target === getElement("group-all"))
    for (const { checkbox } of memberRows) checkbox.checked = target.checked;
  renderGroup();
};
