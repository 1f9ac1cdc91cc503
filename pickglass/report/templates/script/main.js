// Keeping the page true to what is and is not saved, and starting it.

const KINDS = ["hole", "stain", "knot", "warp line", "weft bar", "slanted line", "needle", "stone"];

// What is being typed on a card is saved at a pause, and when the page is left.
let typing = null;

function saveTyping() {
  const input = typing;
  typing = null;
  input?.onchange();
  showSaving();
}

function wireTyping() {
  const atPause = debounced(saveTyping, 1500);
  document.addEventListener("input", ({ target }) => {
    if (!target.matches(".entry input")) return;
    typing = target;
    showSaving();
    atPause();
  });
  document.addEventListener("change", () => typing && saveTyping());
  window.addEventListener("pagehide", saveTyping);
}

function showSaving() {
  const count = settings.server ? unsent().length : waiting.size, problem = problems.sending ?? problems.polling;
  let [tone, text] = ["", count ? `${counted(count, "decision")} in this browser only` : ""];
  if (settings.server && problem) [tone, text] = ["alarm", count ? `${count} not saved: ${problem}` : `Not connected: ${problem}`];
  else if (settings.server) [tone, text] = count || typing ? ["", "Saving…"] : ["pass", "All saved"];
  if (count && !storageWorks && (problem || !settings.server)) [tone, text] = ["alarm", `${text}. Export before you close this page`];
  if (!count && outbox.size && settings.server) [tone, text] = ["alarm", `${counted(outbox.size, "decision")} refused`];
  Object.assign(byId("saving"), { className: tone, textContent: text, title: text });
}

let alerted = "";

function showAlerts() {
  const refused = [...outbox.values()].filter((entry) => entry.refused), state = [runHasChanged, ...refused.map(({ key }) => key)].join();
  if (state === alerted) return;
  alerted = state;
  const notice = (...parts) => element("p", { className: "notice alarm" }, ...parts);
  byId("alerts").replaceChildren(
    runHasChanged ? notice("The run has changed since this page was opened. ", button("Reload", () => location.reload())) : "",
    ...refused.map((entry) => notice(
      "Not saved: ", element("a", { href: `#item=${encodeURIComponent(entry.id)}` }, entry.id),
      ` as ${entry.decision ?? "undecided"}${entry.note && ` (${entry.note})`}, because ${entry.refused}. `,
      button("OK", () => { discard(entry); announce(); }))));
}

function onChanged({ detail }) {
  const changed = new Set(detail.flatMap((id) => unitMembers.get(fact("unit", numberOf.get(id))) ?? numberOf.get(id)));
  if (changed.size) {
    for (const node of document.querySelectorAll("article.entry")) if (changed.has(node.item)) node.update();
    showProgress();
  }
  if (viewed && changed.has(viewed.item)) {
    if (viewed.width || !details.has(viewed.id)) drawOutlines();
    else { viewed = null; reveal(); } // its details have just come
  }
  showSaving();
  showAlerts();
  if (settings.server) send();
}

/** A mark on a roll's map leads to its item. */
function followLink() {
  if (!location.hash.startsWith("#item=")) return;
  const id = new URLSearchParams(location.hash.slice(1)).get("item");
  history.replaceState(null, "", "#queue"); // so that the same link works again
  if (numberOf.has(id)) selectItem(numberOf.get(id));
  else search(id);
  hasMoved = true;
  (list.children[current] ?? byId("queue")).scrollIntoView({ block: "center" });
}

function start() {
  const reviewer = byId("reviewer");
  reviewer.value = withStorage((storage) => storage.getItem("pickglass:reviewer")) || settings.server?.user || "";
  reviewer.onchange = () => withStorage((storage) => storage.setItem("pickglass:reviewer", reviewer.value));
  const named = settings.decisions.flatMap(({ boxes }) => boxes.map((box) => box.label ?? KINDS[0]));
  byId("kinds").append(...[...new Set([...KINDS, ...named])].slice(0, MOST_CHOICES).map((kind) => new Option(kind)));
  byId("export-labels").onclick = exporter("decisions", exportDecisions);
  byId("export-hold").onclick = exporter("hold", exportHold);
  byId("search").value = settings.server?.find ?? "";
  document.addEventListener("changed", onChanged);
  window.addEventListener("hashchange", followLink);
  window.addEventListener("beforeunload", (event) => !storageWorks && unsent().length && event.preventDefault());
  if (location.search.includes("secret=")) history.replaceState(null, "", location.pathname); // a cookie has it now
  loadDecisions();
  wireTyping();
  wireQueue();
  wireViewer();
  refresh();
  followLink();
  announce();
  if (settings.server) poll(settings.server);
}

start();
