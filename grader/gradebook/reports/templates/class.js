// Rows beyond `rowLimit` are hidden until requested, so that the page loads quickly for a large class.
const tableBody = document.querySelector("#students tbody");
const searchInput = document.querySelector("#search");
const showMoreButton = document.querySelector("#more");
let rows = [...tableBody.rows];
let rowLimit = Number(showMoreButton.dataset.limit);

// Letters such as ø and ł have no Unicode decomposition, so they are transliterated explicitly.
const ASCII_BY_LETTER = { ø: "o", ł: "l", đ: "d", ð: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe", þ: "th" };
const normalizeText = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().replace(/[^\0-~]/g, (letter) => ASCII_BY_LETTER[letter] ?? letter);

function filterRows() {
  const searchTerms = normalizeText(searchInput.value).split(/[\s,]+/).filter(Boolean);
  let matchCount = 0;
  for (const row of rows) {
    const studentText = normalizeText(row.cells[0].textContent);
    row.hidden = !searchTerms.every((term) => studentText.includes(term)) || ++matchCount > rowLimit;
  }
  document.querySelector("#matches").textContent = searchTerms.length ? `${matchCount} found` : "";
  showMoreButton.hidden = matchCount <= rowLimit;
}

function sortRows(header) {
  const isAscending = header.getAttribute("aria-sort") !== "ascending";
  for (const cell of header.parentElement.cells) cell.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  const collator = new Intl.Collator(undefined, { numeric: true });
  const compareValues = header.classList.contains("number")
    ? (a, b) => (isNaN(a) ? -1 : a) - (isNaN(b) ? -1 : b)
    : collator.compare;
  rows = rows
    .map((row) => [row.cells[header.cellIndex].textContent, row])
    .sort(([a], [b]) => (isAscending ? compareValues(a, b) : compareValues(b, a)))
    .map(([, row]) => row);
  filterRows();
  tableBody.replaceChildren(...rows);
}

searchInput.oninput = filterRows;
showMoreButton.onclick = () => { rowLimit *= 5; filterRows(); };
for (const button of document.querySelectorAll("#students th button")) {
  button.onclick = () => sortRows(button.parentElement);
}
