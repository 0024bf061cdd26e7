// Enhancements only: every page reads in full without them.

// <table class="sortable">: a cell sorts by its data-sort, or else by its text.
for (const table of document.querySelectorAll("table.sortable")) {
  const heads = [...table.tHead.rows[0].cells];
  const collator = new Intl.Collator("en", { numeric: true });
  heads.forEach((head, column) => {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    head.append(button);
    button.onclick = () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      const key = (row) => row.cells[column].dataset.sort ?? row.cells[column].textContent;
      const compare = (a, b) => (a === "") - (b === "") || sign * (isNaN(a - b) ? collator.compare(a, b) : a - b);
      const body = table.tBodies[0];
      body.replaceChildren(...[...body.rows].sort((a, b) => compare(key(a), key(b))));
    };
  });
}

// Names each value, for a phone, where rows wrap and the head is gone.
for (const table of document.querySelectorAll(".scroll > table")) {
  const names = [...table.tHead.rows[0].cells].map((head) => head.textContent);
  for (const cell of table.querySelectorAll("td")) cell.dataset.column = names[cell.cellIndex];
  table.classList.add("wraps");
}

for (const lines of document.querySelectorAll(".explanation pre, .command")) {
  const button = Object.assign(document.createElement("button"), { textContent: "Copy" });
  button.onclick = async () => {
    await navigator.clipboard.writeText(lines.textContent);
    button.textContent = "Copied";
  };
  button.onblur = () => (button.textContent = "Copy");
  if (navigator.clipboard) lines.after(button); // Plain HTTP has none.
}

// The filter chooses cells. The list, the table and the count all show that one choice.
const search = document.querySelector("#filter input");
const cells = [...document.querySelectorAll(".cell")];

function holding(word) {
  const has = (text) => text.toLowerCase().includes(word);
  const named = cells.filter((cell) => cell.dataset.cell === word.replace("#", "") || has(cell.dataset.keywords));
  // Nodes that nothing blames are in every cell of their model, so they count only where nothing else does.
  const nodes = (cell) => [...cell.querySelectorAll("code, .network td:nth-child(2)")];
  return new Set(named.length ? named : cells.filter((cell) => nodes(cell).some((node) => has(node.textContent))));
}

function filter(text) {
  if (!search) return;
  search.value = text;
  const sets = (text.toLowerCase().match(/\S+/g) ?? []).map(holding);
  const kept = new Set(cells.filter((cell) => sets.every((set) => set.has(cell))).map((cell) => cell.dataset.cell));
  for (const each of document.querySelectorAll("[data-cell]")) each.hidden = !kept.has(each.dataset.cell);
  document.querySelector("#cell-table").hidden = !kept.size;
  document.querySelector("#filter output").value = kept.size ? `${kept.size} of ${cells.length} shown` : "No match";
  const rest = document.querySelector("details.rest");
  if (rest) {
    rest.classList.toggle("filtered", sets.length > 0);
    rest.open ||= sets.length > 0;
  }
}

// Each entry of the browser's history keeps what was unfolded and filtered. With the page laid out as it was,
// the browser's own scrolling finds the reader's place again.
const folds = [...document.querySelectorAll("details")];

function remember(address) {
  const open = folds.flatMap((fold, index) => (fold.open ? [index] : []));
  history.replaceState({ open, folds: folds.length, filter: search?.value }, "", address);
}

function arrive() {
  // A report that was written again since has other folds.
  if (history.state?.folds !== folds.length) return reveal();
  const open = new Set(history.state.open);
  filter(history.state.filter);
  folds.forEach((fold, index) => (fold.open = open.has(index)));
}

// A link reaches its target even where that is folded away or filtered out.
function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  filter(target?.closest("[hidden]") ? "" : search?.value);
  for (let fold = target; (fold = fold?.parentElement.closest("details")); ) fold.open = true;
  target?.scrollIntoView();
  remember();
}

addEventListener("popstate", arrive);
addEventListener("click", ({ target }) => {
  const fold = target.closest("summary")?.parentElement;
  const hash = fold?.dataset.cell && `#${fold.dataset.cell}`;
  // After the click has had its effect. The address names the cell that was opened last, while it is open.
  setTimeout(() => {
    if (target.closest("a")?.getAttribute("href") === location.hash) reveal();
    else if (fold) remember(fold.open ? hash : hash === location.hash ? location.href.split("#")[0] : undefined);
  });
});
if (search) {
  search.parentElement.hidden = false;
  search.oninput = () => (filter(search.value), remember());
}
arrive();
