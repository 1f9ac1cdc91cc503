// The list of cards: what it shows, which card is current, and the keys.

const PAGE = 40, PRINTED = 300, MOST_CHOICES = 200;
const list = byId("entries"), filters = [];
let shown = []; // items
let current = 0; // a place in `shown`
let lowerIds = null;

const needsLook = (item) => verdictOf(item) !== "pass" || decisionOf(item) !== UNDECIDED || holderOf(item) !== undefined;

/** `choices` are the values to offer. With too many, it is a box to type in. */
function addFilter(place, name, valueOf, choices, any = `Any ${name}`) {
  const values = choices.filter(Boolean), few = values.length <= MOST_CHOICES;
  if (!values.length) return;
  const control = few
    ? element("select", {}, new Option(any, ""), ...values.map((value) => new Option(value, value)))
    : element("input", { type: "search", placeholder: name });
  Object.assign(control, { name, ariaLabel: name, oninput: refresh });
  const matches = few ? (item, wanted) => valueOf(item, wanted) === wanted : (item, wanted) => valueOf(item)?.includes(wanted);
  filters.push({ control, matches });
  place.append(control);
}

function addFilters() {
  const first = byId("filters"), rest = element("details", {}, element("summary", {}, "More filters"));
  const sorted = ({ values }) => (values.length <= MOST_CHOICES ? [...values].sort() : values);
  const verdicts = [...VERDICTS, data.lines.doubted.values.includes(true) && "in doubt", "every item"];
  const decision = (item) => decisionOf(item).decision ?? (isFlagged(item) && "undecided");
  addFilter(first, "verdict", (item, wanted) => (wanted === "every item" ? wanted : verdictOf(item)), verdicts, "All but passes");
  addFilter(first, "style", (item) => fact("model", item), sorted(data.lines.model));
  addFilter(first, "decision", decision, ["undecided", "confirmed", "dismissed"]);
  for (const [name, column] of columns) {
    addFilter(["lot", "roll"].includes(name) ? first : rest, name, (item) => cell(column, item), sorted(column));
  }
  if (rest.children.length > 1) first.append(rest);
}

/** Search looks at every item, and puts an exact match first. */
function candidates() {
  const text = byId("search").value.trim(), lower = text.toLowerCase(), exact = numberOf.get(text);
  if (!text) return filters[0].control.value ? everyItem : everyItem.filter(needsLook);
  lowerIds ??= ids.map((id) => id.toLowerCase());
  const found = everyItem.filter((item) => item !== exact && lowerIds[item].includes(lower));
  return exact === undefined ? found : [exact, ...found];
}

function refresh() {
  const active = filters.filter(({ control }) => control.value).map(({ control, matches }) => [matches, control.value]);
  shown = candidates().filter((item) => active.every(([matches, wanted]) => matches(item, wanted)));
  list.replaceChildren();
  current = 0;
  extend(PAGE);
  list.children[0]?.classList.add("current");
  showProgress();
}

const fetchShown = debounced(() => fetchDetails(shown.slice(0, list.children.length)).catch(() => setTimeout(fetchShown, POLL_MS)), 100);

function extend(count) {
  list.append(...shown.slice(list.children.length, count).map(card));
  const left = shown.length - list.children.length, text = byId("search").value.trim(), cut = data.total - ids.length;
  const searchAll = settings.server && text && element("a", { href: `?${new URLSearchParams({ find: text })}` }, "Search them too.");
  byId("more").replaceChildren(
    left ? button(`${left.toLocaleString()} more`, () => extend(list.children.length + 5 * PAGE)) : "",
    shown.length ? "" : describeEmpty(text, cut),
    cut ? ` This page leaves out the best ${counted(cut, "item")}. ` : "",
    (cut && searchAll) || "",
    settings.server?.find ? element("a", { href: "." }, ` Only ids with "${settings.server.find}" are here. Show the whole run.`) : "");
  fetchShown();
}

function describeEmpty(text, cut) {
  if (candidates().length) return "The filters hide all that match.";
  if (!text) return filters[0].control.value ? "There are no items." : "Nothing needs a look.";
  return cut || settings.server?.find ? "No id here matches." : "No such id: it is not among this run's goods.";
}

const flaggedCount = everyItem.filter(isFlagged).length;

function showProgress() {
  const counts = { confirmed: 0, dismissed: 0, unreviewed: flaggedCount };
  for (const id of new Set([...saved.keys(), ...waiting.keys()])) {
    const item = numberOf.get(id), decision = item !== undefined && decisionOf(item).decision;
    if (decision) counts[decision] += 1;
    if (decision && isFlagged(item)) counts.unreviewed -= 1;
  }
  const parts = Object.entries(counts).map(([name, count]) => `${count.toLocaleString()} ${name}`);
  byId("progress").textContent = `${counted(shown.length, "item")}, worst first · ${parts.join(" · ")}`;
}

// The current card.

function select(place) {
  if (place < 0 || place >= shown.length) return;
  if (place >= list.children.length) extend(place + PAGE / 4);
  list.children[current].classList.remove("current");
  list.children[(current = place)].classList.add("current");
}

/** Makes an item current. If it is not near the top of the list, it is searched for. */
function selectItem(item) {
  const place = shown.indexOf(item);
  if (place < 0 || place > list.children.length + PAGE) search(ids[item]);
  else select(place);
}

function search(text) {
  for (const { control } of filters) control.value = "";
  byId("search").value = text;
  refresh();
}

function reveal() {
  list.children[current]?.scrollIntoView({ block: "nearest" });
  if (viewer.open && viewed?.item !== shown[current]) openViewer(shown[current], 0);
}

function move(by) {
  select(current + by);
  reveal();
}

/** Whether a card's heading and its first findings are on the screen. */
function isInView(node) {
  const { top, height } = node.getBoundingClientRect();
  return top >= document.querySelector(".bar").offsetHeight - 20 && top + Math.min(height / 2, 80) <= innerHeight;
}

// Keys.

let hasMoved = false; // to another card, since the last step

/** The current card's decision if the reviewer made it and went to it, or else the last step. */
function undo(item) {
  if (decisionOf(item).decision && (hasMoved || !steps.length)) {
    if (!isMine(item)) return;
    resetItem(item);
    return steps.pop(); // an undo is not itself a step to undo
  }
  const undone = undoStep();
  if (undone !== undefined) selectItem(undone);
  reveal();
}

function onKey(event) {
  const key = event.key.toLowerCase(), item = shown[current];
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("select, input:not([type=checkbox], [type=range])")) {
    if (key === "enter" && !event.isComposing) event.target.blur(); // so that the keys work again
    return;
  }
  if (item === undefined || !/^[jkcduz1-9]$/.test(key)) return;
  // A key never acts on what cannot be seen: it only makes a card that can be seen current.
  if (!viewer.open && !isInView(list.children[current])) {
    select([...list.children].findIndex(isInView));
    hasMoved = true;
    return reveal();
  }
  if (key === "j" || key === "k") {
    hasMoved = true;
    return move(key === "j" ? 1 : -1);
  }
  if (event.repeat) return;
  if (key === "z") return viewer.open ? viewer.close() : openViewer(item, 0);
  if (key === "u") undo(item);
  else if (key === "c" || key === "d") {
    if (isFlagged(item) && !details.has(ids[item])) return;
    if (canDismiss(item)) (key === "c" ? confirmItem : dismissItem)(item);
    move(1);
  } else if (details.has(ids[item])) strike(item, key - 1);
  hasMoved = false;
}

function wireQueue() {
  addFilters();
  byId("search").oninput = refresh;
  document.addEventListener("keydown", onKey);
  list.addEventListener("pointerdown", ({ target }) => {
    select([...list.children].indexOf(target.closest(".entry")));
    hasMoved = true;
  });
  window.addEventListener("beforeprint", () => extend(PRINTED));
}
