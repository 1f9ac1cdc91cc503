// Decisions. Each waits in the outbox, which is kept in the browser, until the run has it.
// With no server it waits there until it has been exported and taken in.

const PREFIX = `pickglass:${settings.key}:`;
const UNDECIDED = { decision: null, note: "", key: null };

const saved = new Map(); // by id: the decision that the run has
const outbox = new Map(); // by key, oldest first
const waiting = new Map(); // by id: its last decision in the outbox
let storageWorks = withStorage((storage) => storage.length) !== undefined;

const decisionOf = (item) => waiting.get(ids[item]) ?? saved.get(ids[item]) ?? UNDECIDED;
const isOfThisScan = (entry) => (details.get(entry.id)?.basis ?? entry.basis) === entry.basis;

/** The boxes that are not struck out. A dismissed item shows those that it would have. */
function boxesOf(item) {
  const { decision, boxes } = decisionOf(item);
  return boxes && decision !== "dismissed" ? boxes : foundBoxes(item);
}

function isHeldAlone(item) {
  const { decision } = decisionOf(item);
  if (fact("doubted", item) || fact("error", item) || decision === "confirmed") return true;
  return isFlagged(item) && decision !== "dismissed";
}

/** The item that puts this one on the hold list: itself, one of its unit, or undefined. */
const holderOf = (item) =>
  isHeldAlone(item) ? item : unitMembers.get(fact("unit", item))?.find(isHeldAlone);

function noteSaved(entry) {
  const before = saved.get(entry.id);
  const later = !before || entry.time + entry.key > before.time + before.key;
  if (later && isOfThisScan(entry)) saved.set(entry.id, entry);
}

function noteWaiting(entry) {
  outbox.set(entry.key, entry);
  if (!entry.refused && isOfThisScan(entry)) waiting.set(entry.id, entry);
}

function store(entry) {
  const text = JSON.stringify(entry);
  storageWorks &&= withStorage((storage) => storage.setItem(PREFIX + entry.key, text)) !== undefined;
  noteWaiting(entry);
}

function discard(entry) {
  withStorage((storage) => storage.removeItem(PREFIX + entry.key));
  outbox.delete(entry.key);
  if (waiting.get(entry.id)?.key === entry.key) waiting.delete(entry.id);
}

const reviewerName = () => byId("reviewer").value.trim();

let lastTime = 0;

/** Changes some of an item's `decision`, `boxes`, `note` and `by`. Returns the new decision. */
function decide(item, change) {
  const id = ids[item], before = decisionOf(item);
  const { decision, boxes, note } = { ...before, boxes: boxesOf(item), ...change };
  lastTime = Math.max(Date.now(), lastTime + 1);
  const entry = {
    id,
    basis: details.get(id).basis,
    decision,
    boxes: decision === "dismissed" ? [] : boxes,
    note,
    by: change.by ?? reviewerName(),
    time: new Date(lastTime).toISOString(),
    key: crypto.getRandomValues(new Uint32Array(4)).join("-"),
    after: before.key,
  };
  // A server is sent every step. An export needs only the last.
  const replaced = (each) => each.id === id && (each.refused || !settings.server);
  [...outbox.values()].filter(replaced).forEach(discard);
  store(entry);
  announce([id]);
  return entry;
}

function loadDecisions() {
  settings.decisions.forEach(noteSaved);
  const stored = withStorage((storage) => Object.entries(storage)) ?? [];
  const entries = stored.filter(([name]) => name.startsWith(PREFIX)).map(([, text]) => JSON.parse(text));
  for (const entry of entries.sort((a, b) => a.time.localeCompare(b.time))) {
    const known = saved.get(entry.id);
    const overtaken = known?.basis === entry.basis && Date.parse(known.time) >= Date.parse(entry.time);
    if (overtaken && !settings.server) discard(entry);
    else noteWaiting(entry);
  }
}

// Another tab's decisions. With a server, each tab sends them, and learns itself what became of them.
window.addEventListener("storage", ({ key, oldValue, newValue }) => {
  if (!key?.startsWith(PREFIX) || (settings.server && !newValue)) return;
  const entry = JSON.parse(newValue ?? oldValue);
  if (!newValue || entry.refused) waiting.delete(entry.id);
  if (newValue) noteWaiting(entry);
  else outbox.delete(entry.key);
  announce([entry.id]);
});
