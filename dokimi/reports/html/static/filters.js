// Applies a filter as soon as it is chosen. Without scripts, the form has a button.

for (const form of document.querySelectorAll("form.filters")) {
  form.querySelector("button").hidden = true;
  form.addEventListener("change", ({ target }) => {
    if (target.name === "project" && form.elements.branch) form.elements.branch.value = "";
    form.requestSubmit();
  });
}
