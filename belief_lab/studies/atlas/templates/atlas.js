const list = document.getElementById("rows");
const panel = document.getElementById("panel");
const search = document.getElementById("search");
const sort = document.getElementById("sort");
const explorer = panel.parentElement;
const rows = [...list.children];
const sections = [...panel.children];
const passages = sections[0].querySelectorAll("div[data-passage]").length;
const narrow = matchMedia("screen and (max-width: 1000px)");
let chosen = rows[0];
let passage = 0;

// The panel stands beside the map or, on a narrow screen, under the chosen row.
function show() {
  for (const row of rows) row.setAttribute("aria-pressed", row === chosen);
  for (const section of sections) section.hidden = section.dataset.state !== chosen.dataset.state;
  for (const part of panel.querySelectorAll("section:not([hidden]) [data-passage]")) {
    const isOther = Number(part.dataset.passage) !== passage;
    if (part.tagName === "g") part.classList.toggle("faint", isOther);
    else part.hidden = isOther;
  }
  panel.hidden = chosen.hidden;
  if (narrow.matches && panel.previousElementSibling !== chosen) chosen.after(panel);
  if (!narrow.matches && panel.parentElement !== explorer) explorer.append(panel);
}

function choose(row) {
  const top = row.getBoundingClientRect().top;
  chosen = row;
  show();
  scrollBy(0, row.getBoundingClientRect().top - top); // the row stays under the finger
}

for (const row of rows) row.addEventListener("click", () => choose(row));

list.addEventListener("keydown", event => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || !rows.includes(event.target)) return;
  const visible = [...list.querySelectorAll(".map-row:not([hidden])")];
  const next = visible[visible.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  choose(next);
  next.focus();
});

panel.addEventListener("click", event => {
  if (!event.target.matches(".next")) return;
  passage = (passage + 1) % passages;
  show();
});

// A word that is some state's token or id finds those states. Any other is looked for within them.
search.addEventListener("input", () => {
  const has = (row, word) => ` ${row.dataset.keywords} `.includes(word);
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean)
    .map(word => (rows.some(row => has(row, ` ${word} `)) ? ` ${word} ` : word));
  for (const row of rows) row.hidden = !words.every(word => has(row, word));
  const first = list.querySelector(".map-row:not([hidden])");
  document.getElementById("no-match").hidden = Boolean(first);
  if (chosen.hidden && first) chosen = first;
  show();
});

sort.addEventListener("change", () => {
  list.append(...rows.toSorted((a, b) => a.dataset[sort.value] - b.dataset[sort.value]));
  show();
});

narrow.addEventListener("change", show);
show();
