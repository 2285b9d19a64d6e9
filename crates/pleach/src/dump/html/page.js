"use strict";
// Elements are linked by the leaves of the schedule tree that they list, as runs such as "0-3 7-7".
const runs = new Map([...document.querySelectorAll("[data-leaves]")].map(
  (element) => [element, element.dataset.leaves.split(" ").map((run) => run.split("-").map(Number))]));
let held = null;

const meets = (own, chosen) => own.some(([a, b]) => chosen.some(([c, d]) => a <= d && c <= b));
const within = (own, chosen) => own.every(([a, b]) => chosen.some(([c, d]) => c <= a && b <= d));

// A loop lights up only if all of it is chosen. A statement does if any of its forms is.
function light(chosen) {
  const leaves = runs.get(chosen) ?? [];
  for (const [element, own] of runs) {
    const isStatement = element.matches("#source *, #c .line, svg *, tr");
    element.classList.toggle("lit", (isStatement && !isBrace(element) ? meets : within)(own, leaves));
  }
  const rows = new Set([...document.querySelectorAll(".box.lit")].map((box) => box.dataset.row));
  for (const arc of document.querySelectorAll("[data-ends]")) {
    arc.classList.toggle("near", arc.dataset.ends.split(" ").some((row) => rows.has(row)));
  }
}

const isBrace = (element) => element.matches("#c *") && /[{}]$/.test(element.textContent);

// Scrolls each other pane to its first lit line, unless one is in sight.
function reveal(chosen, open) {
  for (const pane of document.querySelectorAll(".scroll")) {
    if (pane.contains(chosen)) continue;
    const lit = [...pane.querySelectorAll(".lit")];
    const statement = open && pane.querySelector(".equation.lit");
    for (let parent = statement?.parentElement; parent && parent !== pane; parent = parent.parentElement) {
      if (parent.matches("details") && statement !== parent.firstChild) parent.open = true;
    }
    const tops = lit.filter((element) => element.checkVisibility()).map((element) => element.offsetTop);
    const inSight = (top) => top >= pane.scrollTop && top < pane.scrollTop + pane.clientHeight - 20;
    if (tops.length && !tops.some(inSight)) pane.scrollTop = tops[0] - pane.clientHeight / 4;
  }
}

const linked = (event) => event.target.closest("[data-leaves]");

let pointed = null;
document.addEventListener("mouseover", (event) => {
  if (held || linked(event) === pointed) return;
  light(pointed = linked(event));
  reveal(pointed, false);
});

document.addEventListener("click", (event) => {
  // The words of a node hold it; its triangle and the rest of its row fold it.
  const summary = event.target.closest("summary");
  if (event.target === summary || event.target.matches("button")) return;
  if (summary) event.preventDefault();
  held = linked(event) === held ? null : linked(event);
  light(held);
  reveal(held, true);
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") light(held = null);
});

for (const [id, open] of [["collapse", false], ["expand", true]]) {
  document.getElementById(id).addEventListener("click", () => {
    for (const node of document.querySelectorAll("#tree details")) node.open = open;
  });
}

// The C opens at its first loop nest, past the run-time support.
const first = document.querySelector("#c [data-leaves]");
if (first) first.closest(".scroll").scrollTop = first.offsetTop - 6 * first.offsetHeight;
