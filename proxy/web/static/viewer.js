// Keys, the theme, copying, finding one's place, and live updates. Every page works without this file.
"use strict";

const POLL_MS = 1000;
const HEADER_PX = 70;
const MOST_MARKS = 200; // in one text
const STATE_NAMES = { live: "Live", paused: "Paused", offline: "Offline", pruned: "Deleted" };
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
  const items = all("[data-item]").filter((item) => !item.parentElement.closest("details:not([open])"));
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
  x: () => currentItem()?.querySelector("[name=session]")?.click(),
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

// From the server, since a page shows control characters as escapes and cannot tell CRLF from LF.
async function copy(control) {
  const url = control.dataset.copy || control.href;
  try {
    await navigator.clipboard.writeText(await (await fetched(url)).text());
  } catch {
    return location.assign(url); // no clipboard over plain HTTP, so show the text, or the error
  }
  control.dataset.label ??= control.textContent;
  control.textContent = "Copied";
  setTimeout(() => (control.textContent = control.dataset.label), 1500);
}

document.addEventListener("click", (event) => {
  if (event.target.closest("#theme")) switchTheme();
  const control = event.target.closest("[data-copy]");
  if (control) {
    event.preventDefault();
    copy(control);
  }
});

// After Back, a browser keeps what was last typed into a form, but the page is for what was there before.
addEventListener("pageshow", (event) => {
  if (event.persisted) for (const form of all("form[autocomplete=off]")) form.reset();
});

// Where a table scrolls sideways, its edge or its fixed first column may hide a digit, and 182,000 would read 182,00.
function blurCutFigures(frame) {
  const { left, right } = frame.getBoundingClientRect();
  const start = frame.querySelector(".figures th")?.getBoundingClientRect().right ?? left;
  const isCut = (cell) => {
    const text = new Range();
    text.selectNodeContents(cell);
    const box = text.getBoundingClientRect();
    const couldFit = box.width < (right - start) / 2;
    return couldFit && [start, right].some((edge) => box.left < edge - 1 && edge + 1 < box.right);
  };
  const cells = frame.scrollWidth > frame.clientWidth ? all("td", frame) : [];
  const cut = cells.filter((cell) => /\d/.test(cell.textContent) && isCut(cell));
  for (const cell of all(".cut", frame)) cell.classList.remove("cut");
  for (const cell of cut) cell.classList.add("cut");
}

const TABLE_FRAMES = ".scroll, .markdown table";
const blurAllCutFigures = () => all(TABLE_FRAMES).forEach(blurCutFigures);

addEventListener("resize", blurAllCutFigures);
addEventListener("scroll", ({ target }) => target.matches?.(TABLE_FRAMES) && blurCutFigures(target), { capture: true });

// Finding one's place in a session

function reveal(element) {
  for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  const switchable = element.closest(".source")?.closest(".switchable");
  if (switchable) switchable.querySelector("[type=checkbox]").checked = true;
}

function wantedCall() {
  const number = location.hash.match(/^#call-(\d+)$/)?.[1] ?? new URLSearchParams(location.search).get("call");
  const calls = document.getElementById("conversation")?.dataset.calls;
  return Number(number) > 0 && Number(calls) > 0 ? Math.min(number, calls) : null;
}

function land() {
  const number = wantedCall();
  if (!number) return;
  const step = document.getElementById(`call-${number}`);
  const url = new URL(location);
  url.hash = `call-${number}`;
  if (!step) url.searchParams.set("call", number); // it is on another page
  if (url.href !== location.href) location.replace(url);
  if (!step) return;
  reveal(step);
  step.scrollIntoView();
  const marks = markSought(step);
  for (const mark of marks) reveal(mark);
  marks[0]?.scrollIntoView({ block: "center" });
  pointAt(number);
}

// Marks the words of the search that led here. A reply's source is marked only if they are not in its rendering.
function markSought(step) {
  const terms = JSON.parse(document.getElementById("conversation").dataset.sought);
  if (!terms.length || step.querySelector("mark")) return [];
  const escaped = (char) => (char === " " ? "[\\s|#>-]+" : char.replace(/[\\^$.*+?()[\]{}|]/, "\\$&"));
  const spelled = (term) => [...term].map(escaped).join(/[*`]/.test(term) ? "" : "[*`]{0,4}");
  const pattern = new RegExp(terms.sort((a, b) => b.length - a.length).map(spelled).join("|"), "gi");
  return all(".code, .prose, h4, .argument > span", step).flatMap((block) => {
    const repeated = block.closest("summary") || block.closest(".source")?.parentElement.querySelector(".markdown mark");
    return repeated ? [] : markIn(block, pattern);
  });
}

// A match may run through bold and code, so the block's text is searched as one, and marked node by node.
function markIn(block, pattern) {
  const matches = [...block.textContent.matchAll(pattern)].slice(0, MOST_MARKS);
  const pieces = [];
  let offset = 0;
  for (const walker = document.createTreeWalker(block, NodeFilter.SHOW_TEXT); walker.nextNode(); ) {
    const text = walker.currentNode;
    for (const match of matches) {
      const start = Math.max(match.index - offset, 0);
      const end = Math.min(match.index + match[0].length - offset, text.length);
      if (start < end && text.data.trim()) pieces.push([text, start, end]);
    }
    offset += text.length;
  }
  // From the last to the first, so that the earlier offsets stay true.
  const marks = pieces.reverse().map(([text, start, end]) => {
    const range = new Range();
    range.setStart(text, start);
    range.setEnd(text, end);
    const mark = document.createElement("mark");
    range.surroundContents(mark);
    return mark;
  });
  return marks.reverse();
}

// Shows in the timeline which call is being read.
function pointAt(number) {
  const timeline = document.getElementById("waterfall");
  const row = timeline?.querySelector(`[data-call~="${number}"]`);
  if (!row || row.ariaCurrent) return;
  timeline.querySelector("[aria-current]")?.removeAttribute("aria-current");
  row.ariaCurrent = "true";
  const offset = row.getBoundingClientRect().top - timeline.getBoundingClientRect().top;
  if (offset < 0 || offset > timeline.clientHeight - row.offsetHeight) timeline.scrollTop += offset - timeline.clientHeight / 2;
}

function followReader() {
  const inView = (step) => {
    const { top, bottom, height } = step.getBoundingClientRect();
    return height > 0 && bottom > HEADER_PX && top < innerHeight && !step.closest("details:not([open])");
  };
  const step = [...all(".step:target"), ...all(".step")].find(inView);
  if (step) pointAt(step.id.replace("call-", ""));
}

addEventListener("hashchange", land);
addEventListener("scroll", followReader, { passive: true });

// Live updates

const STATEFUL = "details, [type=checkbox], .code, .prose, .tree, .scroll, .waterfall";

// Each thing that the reader can open, tick or scroll, by a key that outlasts the arrival of more calls.
function keyed(main) {
  const counts = new Map();
  return new Map(
    all(STATEFUL, main).map((element) => {
      const kind = `${element.closest("[id]").id} ${element.tagName} ${element.className}`;
      counts.set(kind, (counts.get(kind) ?? 0) + 1);
      return [`${kind} ${counts.get(kind)}`, element];
    }),
  );
}

function replaceMain(fresh) {
  const main = document.querySelector("main");
  const before = keyed(main);
  const scrolled = [];
  for (const [key, element] of keyed(fresh)) {
    const old = before.get(key);
    if (!old) continue;
    if (old.matches("details")) element.open = old.open;
    else if (old.matches("input")) element.checked = old.checked;
    else if (old.checkVisibility() && (old.scrollTop || old.scrollLeft)) scrolled.push([element, old.scrollLeft, old.scrollTop]);
  }
  // The filters may hold half a choice.
  const filters = main.querySelector("[role=search]");
  if (filters) fresh.querySelector("[role=search]")?.replaceWith(filters);
  const focused = currentItem()?.id;
  const pointed = main.querySelector("#waterfall [aria-current]")?.dataset.call;
  const restoreScroll = keepScroll();
  main.replaceWith(fresh);
  for (const [element, left, top] of scrolled) element.scrollTo(left, top);
  fresh.querySelector(`#waterfall [data-call="${pointed}"]`)?.setAttribute("aria-current", "true");
  document.getElementById(focused)?.focus({ preventScroll: true });
  const wanted = document.getElementById(`call-${wantedCall()}`);
  if (wanted) markSought(wanted);
  restoreScroll();
  blurAllCutFigures();
}

// A reader at the end stays at the end. Any other keeps the same call in the same place, whatever grew above it.
function keepScroll() {
  const top = scrollY;
  const following = top > 0 && top + innerHeight >= root.scrollHeight - 4;
  const anchor = top > 0 && firstItemInView();
  const anchorTop = anchor && anchor.getBoundingClientRect().top;
  return () => {
    const moved = anchor && document.getElementById(anchor.id);
    if (following) scrollTo(0, root.scrollHeight);
    else if (moved) scrollBy(0, moved.getBoundingClientRect().top - anchorTop);
    else scrollTo(0, top);
  };
}

const firstItemInView = () => all("[data-item][id]").find((item) => item.getBoundingClientRect().bottom > HEADER_PX);

// Back loads a watched page anew, by when it may have grown or `last` may be another session. So before a link is
// followed, the history gets the address of what is shown now, and the reader's place in it.
function rememberPlace() {
  const anchor = firstItemInView();
  const open = [...keyed(document.querySelector("main"))].filter(([, element]) => element.open).map(([key]) => key);
  const place = { id: anchor?.id, top: anchor?.getBoundingClientRect().top, focused: currentItem()?.id, open };
  history.scrollRestoration = anchor ? "manual" : "auto";
  history.replaceState(place, "", document.getElementById("live").dataset.url || location.href);
}

function returnTo(place) {
  for (const [key, element] of keyed(document.querySelector("main"))) if (place.open.includes(key)) element.open = true;
  const anchor = document.getElementById(place.id);
  // The session may have grown by so much that the call is on an earlier page.
  if (!anchor && place.id?.startsWith("call-")) return location.replace(`?call=${place.id.replace("call-", "")}`);
  if (anchor) scrollBy(0, anchor.getBoundingClientRect().top - place.top);
  document.getElementById(place.focused)?.focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const leaves = event.target.closest("a[href]:not([href^='#'], [data-copy], .downloads *)");
  const opensTab = event.ctrlKey || event.metaKey || event.shiftKey;
  if (leaves && !opensTab && document.getElementById("live")) rememberPlace();
});

async function fetched(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return response;
}

// Brings the page up to date, and says what state it is in.
async function update(light) {
  if (document.hidden || document.activeElement.closest("[role=search]") || !getSelection().isCollapsed) return "paused";
  const pulse = await (await fetched(`/api/pulse?session_id=${light.dataset.session}`)).json();
  if (pulse === "pruned") return "pruned";
  if (pulse !== light.dataset.pulse) {
    const html = await (await fetched(light.dataset.url || location.href)).text();
    const page = new DOMParser().parseFromString(html, "text/html");
    light.dataset.pulse = page.getElementById("live").dataset.pulse;
    replaceMain(page.querySelector("main"));
  }
  return "live";
}

async function poll(light) {
  const began = performance.now();
  const state = await update(light).catch(() => "offline");
  if (state !== (document.body.dataset.state ?? "live")) {
    document.body.dataset.state = state;
    light.textContent = STATE_NAMES[state];
  }
  // A page that is slow to draw is asked for less often, so watching never takes much of the server.
  if (state !== "pruned") setTimeout(poll, Math.max(POLL_MS, 8 * (performance.now() - began)), light);
}

document.addEventListener("DOMContentLoaded", () => {
  const isReturning = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (!isReturning) land();
  else if (history.state) returnTo(history.state);
  history.scrollRestoration = "auto";
  history.replaceState(null, "");
  blurAllCutFigures();
  const light = document.getElementById("live");
  if (light) setTimeout(poll, POLL_MS, light);
});
