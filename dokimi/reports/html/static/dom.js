"use strict";

/** Makes an element. Children that are strings become text nodes, so data is never read as markup. */
function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

function embedded(id) {
  return JSON.parse(document.getElementById(id).textContent);
}

/** Makes the buttons in `rows` one stop for the Tab key, with the arrow keys moving among them. */
function arrowKeys(container, rows) {
  let current = container.querySelector('[aria-pressed="true"]') ?? container.querySelector("button");
  for (const button of container.querySelectorAll("button")) button.tabIndex = button === current ? 0 : -1;
  container.addEventListener("focusin", ({ target }) => {
    if (!target.matches("button")) return;
    current.tabIndex = -1;
    current = target;
    current.tabIndex = 0;
  });
  container.addEventListener("keydown", (event) => {
    const move = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
    if (!move || event.altKey || event.metaKey) return;
    event.preventDefault();
    const all = [...container.querySelectorAll(rows)];
    const row = current.closest(rows);
    const column = [...row.querySelectorAll("button")].indexOf(current) + move[1];
    const buttons = (all[all.indexOf(row) + move[0]] ?? row).querySelectorAll("button");
    buttons[Math.max(0, Math.min(column, buttons.length - 1))].focus();
  });
  return container;
}
