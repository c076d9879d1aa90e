// Loaded into Gemini CLI, which takes its login method and its compaction threshold only from files of the user's.
// It sees our settings when it reads such a file, but not in the copy that it keeps for saving.
// OURS holds them by the file's path, and THEIR_NODE_OPTIONS is what that variable was. gemini.py defines both.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

const { existsSync, readFileSync, realpathSync } = fs;
const { parse } = JSON;
const clone = structuredClone;
const asOnDisk = new WeakMap();
let lastRead;

const isTable = (value) => value?.constructor === Object;

function merged(base, changes) {
  if (!isTable(base) || !isTable(changes)) return changes;
  return { ...base, ...Object.fromEntries(Object.entries(changes).map(([key, value]) => [key, merged(base[key], value)])) };
}

// The commands that it runs must not inherit this file, but a copy of itself that it starts must.
function stopInheriting(settings) {
  const { env, argv } = process;
  const asksForSandbox = env.GEMINI_SANDBOX || settings.tools?.sandbox || argv.includes("-s") || argv.includes("--sandbox");
  if (!env.SANDBOX && (asksForSandbox || !env.GEMINI_CLI_NO_RELAUNCH)) return;
  if (THEIR_NODE_OPTIONS) env.NODE_OPTIONS = THEIR_NODE_OPTIONS;
  else delete env.NODE_OPTIONS;
}

const program = process.argv[1] ?? "";
if (existsSync(program) && /gemini(-cli\b.*|\.m?js)?$/.test(realpathSync(program))) {
  fs.existsSync = (path) => Object.hasOwn(OURS, path) || existsSync(path);
  fs.readFileSync = (path, options) => {
    if (!Object.hasOwn(OURS, path)) return readFileSync(path, options);
    const text = existsSync(path) ? readFileSync(path, options) : "{}";
    lastRead = { path, length: text.length };
    return text;
  };
  JSON.parse = (text, reviver) => {
    const [value, read] = [parse(text, reviver), lastRead];
    lastRead = undefined;
    // It blanks the comments before it parses, so only the length tells that this is the file's text.
    if (!read || read.length !== text.length || !isTable(value)) return value;
    stopInheriting(value);
    const settings = merged(value, OURS[read.path]);
    asOnDisk.set(settings, value);
    return settings;
  };
  globalThis.structuredClone = (value, options) => clone(asOnDisk.get(value) ?? value, options);
  syncBuiltinESMExports();
}
