// The dialog for editing the rubric items of a written part.
import {
  getElement,
  createElement,
  parsePoints,
  formatCount,
  roundPoints,
  setStatus,
} from "./dom.js";
import { saveBeforeLeaving } from "./marks.js";
import { UserError, emitEvent, pageState, getPart, postRequest, getAnswerState } from "./state.js";
import { pushUndoStep } from "./steps.js";

let originalPart = null; // The part at the time the dialog was opened.

const createPartSnapshot = ({ version, points, items }) => ({
  version,
  points,
  items: items.map(({ html, ...item }) => item),
});
const listMarkedAnswers = () =>
  pageState.gradebook.students
    .map(({ key }) => getAnswerState(key, originalPart.id))
    .filter((answerState) => answerState.marked);
const readEditedItems = () =>
  [...getElement("item-rows").children].map(({ itemId, children: [textField, pointsField] }) => ({
    id: itemId,
    text: textField.value.replace(/\s*\n\s*/g, " ").trim(),
    points: parsePoints(pointsField.value),
  }));
const sumPoints = (items) => roundPoints(items.reduce((sum, { points }) => sum + points, 0));

function createItemRow({ id = null, text = "", points = "" }, index) {
  const selectionCount = listMarkedAnswers().filter(
    ({ ticks: selectionFlags }) => selectionFlags?.[index],
  ).length;
  const row = createElement(
    "p",
    { itemId: id },
    createElement("textarea", { value: text, rows: 2, ariaLabel: "What to look for" }),
    createElement("input", { value: points, inputMode: "decimal", ariaLabel: "Points" }),
    createElement(
      "button",
      {
        onclick: ({ detail: clickCount }) => {
          if (clickCount < 2) row.remove();
          renderEditor();
        },
      },
      "Remove",
    ),
    createElement(
      "small",
      { className: "soft" },
      id ? `Ticked in ${formatCount(selectionCount, "answer")}` : "New",
    ),
  );
  return row;
}

function renderEditor() {
  const items = readEditedItems();
  const totalPoints = sumPoints(items);
  const hasTotalChanged = !Number.isNaN(totalPoints) && totalPoints !== originalPart.points;
  getElement("editor-sum").textContent =
    `${Number.isNaN(totalPoints) ? "?" : totalPoints} of the part's ${originalPart.points} points`;
  getElement("editor-sum").className =
    `last ${totalPoints === originalPart.points ? "good" : "bad"}`;
  getElement("editor-worth").hidden = !hasTotalChanged;
  getElement("new-worth-label").textContent =
    `Make the part worth ${totalPoints}, and the whole assignment ` +
    roundPoints(pageState.gradebook.total + totalPoints - originalPart.points);
  getElement("editor-marked").hidden =
    !listMarkedAnswers().length ||
    String(items.map(({ id }) => id ?? "new")) === String(originalPart.items.map(({ id }) => id));
  getElement("marked-label").textContent =
    `Answers that are already marked (${listMarkedAnswers().length})`;
  getElement("editor").querySelector(".error").textContent = "";
}

export async function openItemEditor() {
  if (!getPart().written || !(await saveBeforeLeaving())) return;
  originalPart = getPart();
  getElement("editor-title").textContent = `The items of ${originalPart.title}`;
  getElement("item-rows").replaceChildren(...originalPart.items.map(createItemRow));
  getElement("new-worth").checked = false;
  getElement("marked").value = "review";
  getElement("own-rubric").hidden = pageState.gradebook.ownRubric;
  renderEditor();
  getElement("editor").showModal();
  // The title is focused, because type-ahead input would overwrite the text of a focused item.
  getElement("editor-title").focus();
}

export function addItem() {
  getElement("item-rows").append(createItemRow({}));
  getElement("item-rows").lastChild.firstChild.focus();
  renderEditor();
}

export async function saveItems() {
  if (!getElement("editor").open) return;
  const items = readEditedItems();
  if (!items.length) throw new UserError("a written part needs an item");
  if (Number.isNaN(sumPoints(items)))
    throw new UserError("each item needs a number of points, which may be 0 but not less");
  if (
    JSON.stringify(items.map(Object.values)) ===
    JSON.stringify(originalPart.items.map(({ id, text, points }) => [id, text, points]))
  )
    return getElement("editor").close();
  const points = getElement("new-worth").checked ? sumPoints(items) : originalPart.points;
  const { records } = await postRequest("items", {
    edit: {
      part: originalPart.id,
      version: originalPart.version,
      items,
      points,
      marked: getElement("marked").value,
    },
  });
  pushUndoStep({
    part: originalPart.id,
    records,
    items: [originalPart, getPart(originalPart.id)].map(createPartSnapshot),
    description: "an edit of the items",
  });
  getElement("editor").close();
  const reviewCount = listMarkedAnswers().filter(({ doubt: reviewReason }) => reviewReason).length;
  setStatus(
    "The items are saved, and " +
      (reviewCount
        ? `${formatCount(reviewCount, "mark")} must be reviewed`
        : "every answer follows them"),
    "good",
  );
  emitEvent("change");
}

getElement("editor").oninput = renderEditor;
