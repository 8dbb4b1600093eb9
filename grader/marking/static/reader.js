// The viewer for a student's PDFs and images: initial scroll position, zoom and text search.
import { getElement } from "./dom.js";

const queryAnswer = (selector) => [...getElement("answer").querySelectorAll(selector)];
const normalizeSearchText = (text) =>
  text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/\s+/g, "");
// Return the distance in pixels from the top of the answer pane to the top of `element`.
const getTopOffset = (element) =>
  element.getBoundingClientRect().top - getElement("answer").getBoundingClientRect().top;

let matchingLines = [];
let matchIndex = -1;

// Parse `html`, which the server has escaped or sanitized, into a detached element. The images of
// the pages near the answer start to load immediately.
export function parseAnswerHtml(html) {
  const container = Object.assign(document.createElement("div"), { innerHTML: html });
  for (const line of container.querySelectorAll(".line")) {
    const [left, top, width, height] = line.dataset.box
      .split(" ")
      .map((fraction) => `${100 * fraction}%`);
    Object.assign(line.style, { left, top, width, height });
  }
  for (const link of container.querySelectorAll(".download"))
    link.search += `&hide=${getElement("hide").checked}`;
  return container;
}

// Decode the image of the page in `container` on which the answer starts.
export const decodeStartPage = (container) =>
  container.querySelector(".sheet[data-top] img")?.decode();

// Show the toolbar if any page is displayed, and repeat the current search without scrolling.
export function updateToolbar() {
  getElement("tools").hidden = !queryAnswer(".sheet").length;
  searchPages(false);
}

export async function scrollToAnswerStart() {
  updateToolbar();
  const [startPage] = queryAnswer(".sheet[data-top]");
  const hasInlineAnswer = !queryAnswer(":scope > .file:first-child").length;
  getElement("where").textContent = "";
  if (!startPage && !hasInlineAnswer)
    getElement("where").textContent =
      "This answer was not found in the text. Go to its page, and press p.";
  if (startPage && "bookmark" in startPage.dataset)
    getElement("where").textContent = "Opened at a marker's bookmark.";
  getElement("answer").scrollTop = 0;
  if (!startPage) return;
  // An image without a `height` attribute has no layout height until it has loaded.
  await Promise.allSettled(queryAnswer("img.page:not([height])").map((image) => image.decode()));
  const topMargin = Number(startPage.dataset.top) ? 30 : 0;
  getElement("answer").scrollTop +=
    getTopOffset(startPage) + startPage.offsetHeight * startPage.dataset.top - topMargin;
}

// Return the file index and page number at the center of the answer pane, or undefined.
export function getVisiblePage() {
  const centerOffset = getElement("answer").clientHeight / 2;
  const visiblePage =
    queryAnswer(".sheet").findLast((page) => getTopOffset(page) < centerOffset) ??
    queryAnswer(".sheet")[0];
  return (
    visiblePage && {
      file: Number(visiblePage.dataset.file),
      page: Number(visiblePage.dataset.page),
    }
  );
}

// Multiply the zoom level by `factor`, preserving the relative scroll position.
export function scaleZoom(factor) {
  const answerPane = getElement("answer");
  const scrollFraction = answerPane.scrollTop / answerPane.scrollHeight;
  localStorage.zoom = Math.min(4, Math.max(0.4, (localStorage.zoom ?? 1) * factor));
  answerPane.style.setProperty("--zoom", localStorage.zoom);
  answerPane.scrollTop = scrollFraction * answerPane.scrollHeight;
}

function searchPages(shouldScroll = true) {
  const searchText = normalizeSearchText(getElement("find").value);
  for (const line of matchingLines) line.classList.remove("hit", "current");
  matchingLines = searchText
    ? queryAnswer(".line").filter((line) =>
        normalizeSearchText(line.textContent).includes(searchText),
      )
    : [];
  for (const line of matchingLines) line.classList.add("hit");
  matchIndex = -1;
  const noMatchMessage = queryAnswer(".line").length
    ? "No match"
    : "These pages have no text to search";
  getElement("found").textContent = !searchText
    ? ""
    : matchingLines.length
      ? `${matchingLines.length} found`
      : noMatchMessage;
  if (shouldScroll) selectAdjacentMatch(1);
}

// Scroll to the next (`offset` 1) or previous (`offset` -1) search match, wrapping around.
export function selectAdjacentMatch(offset) {
  if (!matchingLines.length) return;
  matchingLines[matchIndex]?.classList.remove("current");
  matchIndex = (matchIndex + offset + matchingLines.length) % matchingLines.length;
  matchingLines[matchIndex].classList.add("current");
  matchingLines[matchIndex].scrollIntoView({ block: "center" });
  getElement("found").textContent = `${matchIndex + 1} of ${matchingLines.length}`;
}

getElement("find").oninput = () => searchPages();
scaleZoom(1);
