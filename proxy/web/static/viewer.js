// Keys, the theme, copying and live updates. Every page works without this file.
"use strict";

const POLL_MS = 1000;
const root = document.documentElement;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// Storage may be refused, as for an exported file in some browsers.
function remembered(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}

root.dataset.theme = remembered((storage) => storage.getItem("theme")) ?? "";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  remembered((storage) => storage.setItem("theme", root.dataset.theme));
}

const currentItem = () => document.activeElement.closest("[data-item]");

function move(by) {
  const items = all("[data-item]");
  const at = items.indexOf(currentItem());
  const next = at < 0 ? items.find((item) => item.getBoundingClientRect().top > 0) : items[at + by];
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "nearest" });
}

function unfold() {
  const folds = all("details", currentItem() ?? document.querySelector("main"));
  const open = folds.some((fold) => !fold.open);
  for (const fold of folds) fold.open = open;
}

function search() {
  const field = document.querySelector("[type=search]");
  if (field) field.select();
  else if (document.querySelector("header nav")) location.assign("/");
}

const KEYS = {
  j: () => move(1),
  k: () => move(-1),
  e: unfold,
  t: switchTheme,
  x: () => currentItem()?.querySelector("[type=checkbox]")?.click(),
  "/": search,
  "[": () => document.querySelector("[rel=prev]")?.click(),
  "]": () => document.querySelector("[rel=next]")?.click(),
};

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("select, input:not([type=checkbox], [type=radio])")) {
    if (key === "Escape") target.blur();
  } else if (key === "Enter" && target.matches("[data-item]")) {
    target.querySelector("[data-open]")?.click();
  } else if (Object.hasOwn(KEYS, key)) {
    event.preventDefault();
    KEYS[key]();
  }
});

async function copy(link) {
  try {
    await navigator.clipboard.writeText(await (await fetch(link.href)).text());
  } catch {
    return location.assign(link.href); // no clipboard over plain HTTP, so show the text
  }
  const label = link.textContent;
  link.textContent = "Copied";
  setTimeout(() => (link.textContent = label), 1500);
}

document.addEventListener("click", (event) => {
  if (event.target.closest("#theme")) switchTheme();
  const link = event.target.closest("[data-copy]");
  if (link) {
    event.preventDefault();
    copy(link);
  }
});

// Each fold and checkbox by a key that outlasts the arrival of more calls.
function keyed(main) {
  const counts = new Map();
  return new Map(
    all("details, [type=checkbox]", main).map((element) => {
      const owner = element.closest("[id]").id;
      counts.set(owner, (counts.get(owner) ?? 0) + 1);
      return [`${owner} ${counts.get(owner)}`, element];
    }),
  );
}

function replaceMain(fresh) {
  const main = document.querySelector("main");
  const before = keyed(main);
  for (const [key, element] of keyed(fresh)) {
    const state = element.matches("details") ? "open" : "checked";
    element[state] = before.get(key)?.[state] ?? element[state];
  }
  // The filters may hold half a choice.
  const filters = main.querySelector("[role=search]");
  if (filters) fresh.querySelector("[role=search]")?.replaceWith(filters);
  const [focused, top] = [currentItem()?.id, scrollY];
  const following = top > 0 && top + innerHeight >= root.scrollHeight - 4;
  const waterfall = document.getElementById("waterfall")?.scrollTop;
  main.replaceWith(fresh);
  document.getElementById("waterfall")?.scrollTo(0, waterfall);
  document.getElementById(focused)?.focus({ preventScroll: true });
  scrollTo(0, following ? root.scrollHeight : top);
}

async function poll(light) {
  const busy = document.hidden || document.activeElement.closest("[role=search]") || !getSelection().isCollapsed;
  const began = performance.now();
  try {
    const pulse = busy ? light.dataset.pulse : await (await fetch(`/api/pulse?session_id=${light.dataset.session}`)).json();
    if (pulse !== light.dataset.pulse) {
      const page = new DOMParser().parseFromString(await (await fetch(location.href)).text(), "text/html");
      light.dataset.pulse = page.getElementById("live").dataset.pulse;
      replaceMain(page.querySelector("main"));
    }
    light.textContent = busy ? "Paused" : "Live";
  } catch {
    light.textContent = "Offline";
  }
  light.classList.toggle("off", light.textContent !== "Live");
  // A page that is slow to draw is asked for less often, so watching never takes much of the server.
  setTimeout(poll, Math.max(POLL_MS, 8 * (performance.now() - began)), light);
}

document.addEventListener("DOMContentLoaded", () => {
  const light = document.getElementById("live");
  if (light) setTimeout(poll, POLL_MS, light);
});
