// Sorts and filters the catalog. Ages are worked out here, so that a site stays true as it gets older.

const rows = [...document.querySelectorAll(".catalog tbody tr")];
const headers = [...document.querySelectorAll(".catalog th")];
const tiles = [...document.querySelectorAll(".tile")];
const search = document.getElementById("search");

function sortBy(header) {
  const flipped = { ascending: "descending", descending: "ascending" }[header.getAttribute("aria-sort")];
  const order = flipped ?? header.dataset.first;
  for (const each of headers) each.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", order);
  const key = (row) => row.cells[header.cellIndex].dataset.key;
  const compare = header.cellIndex ? (a, b) => a - b : (a, b) => a.localeCompare(b);
  const known = rows.filter(key).sort((a, b) => compare(key(a), key(b)) * (order === "ascending" ? 1 : -1));
  document.querySelector(".catalog tbody").append(...known, ...rows.filter((row) => !key(row)));
}

function filter() {
  const only = document.querySelector('.tile[aria-pressed="true"]')?.dataset.only;
  const text = search.value.trim().toLowerCase();
  for (const row of rows) {
    row.hidden = !row.cells[0].textContent.toLowerCase().includes(text) || Boolean(only && !row.dataset.is.includes(only));
  }
  document.getElementById("none").hidden = rows.some((row) => !row.hidden);
}

for (const header of headers) header.querySelector("button").onclick = () => sortBy(header);
for (const tile of tiles) {
  tile.onclick = () => {
    const pressed = tile.getAttribute("aria-pressed") === "true";
    for (const each of tiles) each.setAttribute("aria-pressed", each === tile && !pressed);
    filter();
  };
}
search?.addEventListener("input", filter);

for (const time of document.querySelectorAll(".catalog time")) {
  const days = Math.floor((Date.now() / 1000 - time.parentElement.dataset.key) / 86400);
  time.textContent = days < 1 ? "today" : `${days} day${days > 1 ? "s" : ""} ago`;
}
