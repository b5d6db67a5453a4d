// Shortens a long table of records, and gives the badge's Markdown the address that the site is served at.

const FIRST_RECORDS = 12;
const older = [...document.querySelectorAll(".records tbody tr")].slice(FIRST_RECORDS);
if (older.length > 1) {
  const more = Object.assign(document.createElement("button"), {
    className: "more",
    textContent: `Show ${older.length} older records`,
    onclick: () => {
      for (const row of older) row.hidden = false;
      more.remove();
    },
  });
  for (const row of older) row.hidden = true;
  document.querySelector(".records").after(more);
}

const badge = document.getElementById("badge");
if (badge && location.protocol !== "file:") {
  document.getElementById("snippet").textContent = `[![dokimi](${badge.href})](${location.origin}${location.pathname})`;
}
