// Keeps the page of a running replay up to date. It changes only what differs, where a
// reload would lose the focus, a selection, or a click that is under way.
"use strict";

function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!shown.cloneNode().isEqualNode(fresh.cloneNode())) return shown.replaceWith(fresh);
  const had = [...shown.childNodes], has = [...fresh.childNodes];
  has.forEach((node, i) => (i < had.length ? patch(had[i], node) : shown.append(node)));
  had.slice(has.length).forEach((node) => node.remove());
}

async function watch() {
  const began = performance.now();
  const page = await fetch(location.href)
    .then((response) => response.text())
    .then((text) => new DOMParser().parseFromString(text, "text/html"), () => null);
  if (page?.getElementById("lost")) {
    document.title = page.title;
    patch(document.querySelector("main"), page.querySelector("main"));
    if (!page.querySelector("script")) return;
  } else {
    document.getElementById("lost").hidden = false;
  }
  setTimeout(watch, Math.min(Math.max(1000, 4 * (performance.now() - began)), 15000));
}

setTimeout(watch, 500);
