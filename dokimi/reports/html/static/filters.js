// Applies a filter as soon as it is chosen. The arrow keys choose at every step, so they get the button.

for (const form of document.querySelectorAll("form.filters")) {
  const button = form.querySelector("button");
  button.hidden = true;
  form.addEventListener("keydown", ({ key }) => {
    if (key !== "Tab") button.hidden = false;
  });
  form.addEventListener("change", ({ target }) => {
    if (target.name === "project" && form.elements.branch) form.elements.branch.value = "";
    if (button.hidden) form.requestSubmit();
  });
}
