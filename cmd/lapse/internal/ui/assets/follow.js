// Keeps a page current: it asks for the same address again, and changes only what differs, so focus and typing stay.
"use strict";

const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
const waits = {soon: 150, later: 2000};
let timer, request;

function morph(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
    return;
  }
  if (node.hasAttribute("data-own") || node.localName === "noscript") return;
  const isUsers = name => name === "open" || name === "value" && node === document.activeElement;
  for (const {name} of [...node.attributes]) if (!fresh.hasAttribute(name) && !isUsers(name)) node.removeAttribute(name);
  for (const {name, value} of fresh.attributes) if (node.getAttribute(name) !== value && !isUsers(name)) node.setAttribute(name, value);

  const dropped = child => {
    const next = child.nextSibling;
    child.remove();
    return next;
  };
  // An element with an id stands for one thing, so a link that has the focus never comes to mean another.
  const isSame = (a, b) => a.nodeName === b.nodeName && a.id === b.id;
  const wanted = new Set([...fresh.children].map(child => child.id));
  for (const child of [...node.children]) if (child.id && !wanted.has(child.id)) child.remove();
  let place = node.firstChild;
  for (const child of [...fresh.childNodes]) {
    let known = place;
    while (child.id && known && known.id !== child.id) known = known.nextSibling;
    if (!known || !isSame(known, child)) {
      node.insertBefore(child, place);
      continue;
    }
    while (place !== known) place = dropped(place);
    place = known.nextSibling;
    morph(known, child);
  }
  while (place) place = dropped(place);
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  if (document.hidden || document.body.dataset.follow === "never") return;
  const own = request = new AbortController();
  let lost = true;
  try {
    const response = await fetch(location.href, {headers: {"Time-Zone": zone}, signal: AbortSignal.any([own.signal, AbortSignal.timeout(15000)])});
    if (response.ok) {
      morph(document.body, new DOMParser().parseFromString(await response.text(), "text/html").body);
      lost = false;
    }
  } catch {
    if (own.signal.aborted) return;
  }
  document.getElementById("lost").hidden = !lost;
  timer = setTimeout(refresh, lost ? waits.later : waits[document.body.dataset.follow]);
}

function filter(event) {
  const form = event.target.closest("[data-filters]");
  if (!form || event.type === "input" && event.target.hasAttribute("data-whole")) return;
  if (event.type === "submit") event.preventDefault();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== "")).toString();
  history.replaceState(null, "", location.pathname + (query && "?" + query));
  refresh();
}

for (const type of ["input", "change", "submit"]) document.addEventListener(type, filter);
document.addEventListener("visibilitychange", refresh);
// A second click must not extend twice.
document.addEventListener("submit", event => {
  if (event.target.method !== "post") return;
  if (document.documentElement.ariaBusy) event.preventDefault();
  document.documentElement.ariaBusy = "true";
});
addEventListener("pageshow", () => document.documentElement.ariaBusy = null);
document.addEventListener("keydown", event => {
  const search = document.getElementById("search");
  if (event.key !== "/" || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});
refresh();
