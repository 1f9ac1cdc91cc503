"use strict";
// Users' text only ever goes in as text nodes, so markup in an id stays text.

const data = JSON.parse(document.getElementById("data").textContent);
const PAGE = 40, PRINTED = 300, MOST_CHOICES = 200;
const CAPTIONS = { scan: "on the scan", finding: "finding", expected: "as it should look", heat: "heat", missed: "missed" };
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// Decisions: by an entry's key, { decision: "confirmed" | "dismissed", struck: [numbers of findings] }.

const storeKey = `pickglass:${data.key}`;
const stored = () => new Map(JSON.parse(localStorage.getItem(storeKey) || "[]"));
let decisions = stored();
const decisionOf = (entry) => decisions.get(entry.key) || { struck: [] };

function decide(entry, change) {
  decisions = stored(); // another tab may have added some
  decisions.set(entry.key, { ...decisionOf(entry), ...change });
  localStorage.setItem(storeKey, JSON.stringify([...decisions]));
  const index = shown.indexOf(entry);
  byId("entries").children[index].replaceWith(card(entry, index));
  showProgress();
}

function strike(entry, number) {
  if (number >= entry.findings.length) return;
  const { struck } = decisionOf(entry);
  decide(entry, { struck: struck.includes(number) ? struck.filter((n) => n !== number) : [...struck, number] });
}

// Cards.

const column = (entry, name) => entry.columns[data.columns.indexOf(name)];

// A pass under a failed control is no pass.
const standing = (entry) => (entry.doubted && entry.verdict === "pass" ? "in doubt" : entry.verdict);

function describe(entry, [x, y, width, height, score, label]) {
  const scale = Number(column(entry, "mm_per_pixel"));
  const size = scale ? `${(width * scale).toFixed(1)} × ${(height * scale).toFixed(1)} mm` : `${width} × ${height} px`;
  return `${label ? label + ", " : ""}${size} at ${x}, ${y} · ${score.toFixed(2)}`;
}

function picture(entry) {
  if (!entry.picture) return null;
  const wide = entry.tiles.filter((tile) => tile === "scan").length;
  let number = 0;
  const captions = entry.tiles.slice(wide - 1).map((tile) =>
    element("span", { style: `flex: ${tile === "scan" ? wide : 1}` }, CAPTIONS[tile], tile === "finding" && entry.findings.length > 1 && ` ${++number}`));
  const image = element("img", { src: entry.picture, alt: `Pictures of ${entry.id}`, style: `aspect-ratio: ${entry.tiles.length}` });
  return element("figure", { style: `width: calc(${entry.tiles.length} * var(--tile))` }, image, element("figcaption", {}, ...captions));
}

function card(entry, index) {
  const queued = index !== undefined, { decision, struck } = queued ? decisionOf(entry) : { struck: [] };
  const facts = data.columns.map((name, n) => entry.columns[n] && !/(_mm|^mm_|_path$|^label$)/.test(name) && `${name} ${entry.columns[n]}`);
  const findings = entry.findings.slice(0, 9).map((finding, n) =>
    element("p", { className: `finding ${struck.includes(n) ? "struck" : ""}`, onclick: () => queued && strike(entry, n) }, `${n + 1}. ${describe(entry, finding)}`));
  const button = (value, name) => element("button", { className: value, onclick: () => decide(entry, { decision: value }) }, name);
  const about = element("div", { className: "about" },
    element("h3", {},
      element("span", { className: `badge ${standing(entry).replace("in ", "")}` }, standing(entry)), entry.id,
      entry.score !== null && element("span", { className: "muted" }, entry.score.toFixed(2))),
    element("p", { className: "muted" }, [entry.model, ...facts].filter(Boolean).join(" · ")),
    ...findings,
    entry.findings.length > 9 && element("p", { className: "muted" }, "and more"),
    queued && !entry.findings.length && element("p", {}, entry.reason),
    queued && entry.doubted && entry.verdict !== "pass" && element("p", {}, "In doubt after a failed control: it stays on the hold list."),
    queued && entry.findings.length > 0 && element("div", { className: "controls" }, button("confirmed", "Confirm"), button("dismissed", "Dismiss")));
  const node = element("article", { className: `panel entry ${queued && index === current ? "current" : ""}` }, about, picture(entry));
  if (queued) node.addEventListener("click", () => select(index, false));
  if (decision) node.dataset.decision = decision;
  return node;
}

// The queue.

let shown = [], current = 0;
const filters = [];

function addFilter(place, name, valueOf, fixed) {
  const values = fixed || [...new Set(data.entries.map(valueOf))].filter(Boolean).sort();
  if (!values.length) return;
  const options = values.slice(0, MOST_CHOICES).map((value) => new Option(value, value));
  const few = values.length <= MOST_CHOICES;
  const control = few ? element("select", {}, new Option(`Any ${name}`, ""), ...options) : element("input", { type: "search", placeholder: name });
  Object.assign(control, { name, ariaLabel: name, oninput: refresh });
  if (few) control.onchange = () => control.blur(); // so that the keys work again
  filters.push((entry) => !control.value || (few ? valueOf(entry) === control.value : valueOf(entry)?.includes(control.value)));
  place.append(control);
}

function refresh() {
  const wanted = byId("search").value.toLowerCase();
  shown = data.entries.filter((entry) => entry.id.toLowerCase().includes(wanted) && filters.every((keep) => keep(entry)));
  current = 0;
  byId("entries").replaceChildren();
  extend(PAGE);
  showProgress();
}

function extend(count) {
  const list = byId("entries"), from = list.children.length;
  list.append(...shown.slice(from, count).map((entry, n) => card(entry, from + n)));
  const left = shown.length - list.children.length, cut = data.held - data.entries.length;
  byId("more").replaceChildren(
    left ? element("button", { onclick: () => extend(list.children.length + 5 * PAGE) }, `${left.toLocaleString()} more`) : "",
    !shown.length ? (data.held ? "No items match." : "Nothing needs a look.") : "",
    cut ? ` Another ${cut.toLocaleString()} are only in hold.csv.` : "");
}

function showProgress() {
  const decided = data.entries.filter((entry) => decisionOf(entry).decision).length;
  byId("progress").textContent = `${shown.length.toLocaleString()} items, worst first · ${decided.toLocaleString()} decided`;
}

function select(index, scroll = true) {
  if (index < 0 || index >= shown.length) return;
  const cards = byId("entries").children;
  if (index >= cards.length) extend(index + PAGE);
  cards[current].classList.remove("current");
  cards[(current = index)].classList.add("current");
  if (scroll) cards[current].scrollIntoView({ block: "nearest" });
}

document.addEventListener("keydown", (event) => {
  const entry = shown[current], key = event.key.toLowerCase();
  if (!entry || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  if (key === "j" || key === "k") select(current + (key === "j" ? 1 : -1));
  else if (key === "u") decide(entry, { decision: undefined, struck: [] });
  else if (key >= "1" && key <= "9") strike(entry, key - 1);
  else if (key === "c" || key === "d") {
    if (entry.findings.length) decide(entry, { decision: key === "c" ? "confirmed" : "dismissed" });
    select(current + 1);
  }
});

// Exports.

function download(name, rows) {
  const safe = (cell) => (typeof cell === "string" && /^ *[=+\-@\t\r\n]/.test(cell) ? `'${cell}` : String(cell ?? ""));
  const text = rows.map((row) => row.map((cell) => `"${safe(cell).replaceAll('"', '""')}"`).join(",")).join("\r\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", text, "\r\n"], { type: "text/csv" }));
  element("a", { href, download: `${data.name}-${name}.csv` }).click();
}

byId("export-labels").onclick = () => {
  const others = data.columns.filter((name) => !["label", "label_index", "decision", "control", "split"].includes(name));
  const rows = data.entries.filter((entry) => decisionOf(entry).decision).map((entry) => {
    const { decision, struck } = decisionOf(entry);
    const kept = decision === "confirmed" ? entry.findings.filter((_, n) => !struck.includes(n)) : [];
    const boxes = JSON.stringify(kept.map(([x, y, width, height, , label]) => ({ x, y, width, height, label })));
    return [entry.id, entry.url, entry.model, kept.length ? 1 : 0, boxes, kept.length ? decision : "dismissed", ...others.map((name) => column(entry, name))];
  });
  download("decisions", [["id", "image_path", "model", "label", "boxes", "decision", ...others], ...rows]);
};

byId("export-hold").onclick = () => {
  if (data.held > data.entries.length) return element("a", { href: "hold.csv", download: "hold.csv" }).click();
  const held = data.entries.filter((entry) => entry.doubted || decisionOf(entry).decision !== "dismissed");
  const rows = held.map((entry) => [entry.id, entry.image_path, entry.model, entry.verdict, entry.score, entry.reason, decisionOf(entry).decision, ...entry.columns]);
  download("hold", [["id", "image_path", "model", "verdict", "score", "reason", "reviewed", ...data.columns], ...rows]);
};

const first = byId("filters"), rest = element("details", {}, element("summary", {}, "More filters"));
addFilter(first, "verdict", standing);
addFilter(first, "style", (entry) => entry.model);
addFilter(first, "decision", (entry) => decisionOf(entry).decision || "undecided", ["undecided", "confirmed", "dismissed"]);
data.columns.forEach((name, n) => addFilter(["lot", "roll"].includes(name) ? first : rest, name, (entry) => entry.columns[n]));
if (rest.children.length > 1) first.append(rest);
byId("search").oninput = refresh;
window.addEventListener("beforeprint", () => extend(PRINTED));
for (const list of ["misses", "falseAlarms"]) byId(list)?.append(...data[list].map((entry) => card(entry)));
refresh();
