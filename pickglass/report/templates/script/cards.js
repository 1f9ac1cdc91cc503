// An item's card. It is made once and then updated, so that nothing being typed or pressed is lost.

const CAPTIONS = { scan: "on the scan", finding: "finding", expected: "as it should look", heat: "heat", missed: "missed" };
const NOT_FACTS = /(_mm|^mm_|_path$|^label$)/;
const LISTED_FINDINGS = 9;

// What a reviewer does. Each step can be undone.

const steps = [];

function step(item, change) {
  const before = { ...decisionOf(item), boxes: boxesOf(item) };
  steps.push({ item, before, after: decide(item, change) });
}

function confirmItem(item) {
  step(item, { decision: "confirmed", boxes: boxesOf(item).length ? boxesOf(item) : foundBoxes(item) });
}

const canDismiss = (item) => details.has(ids[item]) && (details.get(ids[item]).findings.length > 0 || fact("lapsed", item) !== null);
const dismissItem = (item) => step(item, { decision: "dismissed" });
const resetItem = (item) => step(item, { decision: null, boxes: foundBoxes(item) });

function isMine(item) {
  const { key, by } = decisionOf(item);
  return by === reviewerName() || steps.some(({ after }) => after.key === key);
}

/** A note on another's decision is signed, and leaves the decision theirs. */
function setNote(item, text) {
  const { decision, by, note } = decisionOf(item), theirs = decision && !isMine(item);
  const signature = theirs && text && reviewerName() ? ` (${reviewerName()})` : "";
  const signed = text.endsWith(signature) ? text : text.slice(0, settings.limits.note - signature.length) + signature;
  if (signed === note) return;
  if (theirs) decide(item, { note: signed, by });
  else step(item, { note: signed });
}

/** Takes back the last step that nobody has overruled. Returns its item, if there is one. */
function undoStep() {
  const state = ({ decision, boxes, note }) => JSON.stringify([decision, boxes?.map(placeOf), note]);
  while (steps.length) {
    const { item, before: { decision, boxes, note }, after } = steps.pop();
    if (state(decisionOf(item)) !== state(after)) continue;
    decide(item, { decision, boxes, note });
    return item;
  }
}

/** The findings, and then any drawn boxes: each as the reviewer has it, or else `struck`. */
function findingsOf(item) {
  const kept = new Map(boxesOf(item).map((box) => [placeOf(box), box])), found = foundBoxes(item);
  const scores = details.get(ids[item]).findings.map((finding) => finding.at(-1));
  const rows = found.map((box, n) => ({ box: kept.get(placeOf(box)) ?? box, score: scores[n], struck: !kept.has(placeOf(box)) }));
  for (const box of found) kept.delete(placeOf(box));
  return [...rows, ...[...kept.values()].map((box) => ({ box, drawn: true }))];
}

/** An item with nothing left is not confirmed, and one whose findings are edited is not dismissed. */
function editFinding(item, number, change) {
  const rows = findingsOf(item);
  if (number >= rows.length) return;
  rows[number] = { ...rows[number], ...change(rows[number]) };
  const boxes = rows.filter((row) => !row.struck).map((row) => row.box);
  step(item, { boxes, decision: decisionOf(item).decision === "confirmed" && boxes.length ? "confirmed" : null });
}

const strike = (item, number) => editFinding(item, number, (row) => ({ struck: !row.struck }));

function addBox(item, box) {
  step(item, { decision: "confirmed", boxes: [...(decisionOf(item).decision === "dismissed" ? [] : boxesOf(item)), box] });
}

// What a card says.

function describeFinding(item, { box, score, drawn }) {
  const scale = Number(cell(columns.get("mm_per_pixel"), item)), position = cell(columns.get("position_mm"), item);
  const size = scale ? `${(box.width * scale).toFixed(1)} × ${(box.height * scale).toFixed(1)} mm` : `${box.width} × ${box.height} px`;
  const place = scale && position ? `${((Number(position) + box.y * scale) / 1000).toFixed(2)} m` : `${box.x}, ${box.y}`;
  return `${size} at ${place} · ${drawn ? "drawn" : score.toFixed(2)}`;
}

function describeHold(item) {
  const holder = holderOf(item);
  if (fact("error", item)) return `${fact("error", item)}. It stays held until it is scanned again.`;
  if (fact("doubted", item)) return "In doubt after a failed control: it stays on the hold list.";
  if (fact("lapsed", item)) return `Asked again: ${fact("lapsed", item)}.`;
  if (holder !== undefined && holder !== item) return `Held with ${ids[holder]}, of the same unit.`;
  if (isFlagged(item) && !details.has(ids[item]) && !settings.server) return "To decide this one, run pickglass review.";
  return !isFlagged(item) && details.get(ids[item])?.findings.length ? "Its defects are under the buyer's smallest size." : "";
}

function describeDecision(item) {
  const { decision, by, time } = decisionOf(item), name = decision ?? "undecided";
  if (waiting.has(ids[item])) return `${name}, ${settings.server ? "not saved yet" : "in this browser only"}`;
  return time ? `${name} by ${by}, ${new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })}` : "";
}

function figureOf(item) {
  const { picture, tiles, findings } = details.get(ids[item]);
  if (!picture) return null;
  const wide = tiles.filter((tile) => tile === "scan").length;
  let number = 0;
  const captions = tiles.slice(Math.max(wide - 1, 0)).map((tile) =>
    element("span", { style: `flex: ${tile === "scan" ? wide : 1}` }, CAPTIONS[tile], tile === "finding" && findings.length > 1 && ` ${++number}`));
  const src = settings.pictures[picture] ?? picture;
  const image = element("img", { src, alt: `Pictures of ${ids[item]}`, style: `aspect-ratio: ${tiles.length}` });
  return element("figure", { style: `--tiles: ${tiles.length}` }, image, element("figcaption", {}, ...captions));
}

// The card itself. Each part has an `update`.

function setValue(input, value) {
  if (input !== document.activeElement) input.value = value ?? "";
}

function findingRow(item, number) {
  function rename() {
    const label = kind.value.trim() || null;
    if (label !== findingsOf(item)[number]?.box.label) editFinding(item, number, ({ box }) => ({ box: { ...box, label } }));
  }
  const kind = element("input", { placeholder: "kind", ariaLabel: "Kind", maxLength: settings.limits.name, onchange: rename });
  const text = element("span"), toggle = button("", () => strike(item, number));
  const row = element("div", { className: "finding" }, `${number + 1}.`, setAttributes(kind, { list: "kinds" }), text,
    settings.server && button("Zoom", () => openViewer(item, number)), toggle);
  row.update = (finding) => {
    setValue(kind, finding.box.label);
    text.textContent = describeFinding(item, finding);
    toggle.textContent = finding.struck ? "Restore" : "Strike";
    kind.disabled = row.classList.toggle("struck", Boolean(finding.struck));
  };
  return row;
}

function findingList(item) {
  let most = LISTED_FINDINGS;
  const rows = element("div"), showAll = () => { most = Infinity; list.update(); };
  const more = button("", showAll, "link"), list = element("div", {}, rows, more);
  list.update = () => {
    const findings = findingsOf(item), listed = findings.slice(0, most);
    while (rows.children.length > listed.length) rows.lastChild.remove();
    listed.forEach((finding, n) => (rows.children[n] ?? rows.appendChild(findingRow(item, n))).update(finding));
    more.hidden = listed.length === findings.length;
    more.textContent = `All ${findings.length} findings`;
  };
  return list;
}

function controlsOf(item) {
  const note = element("input", { className: "note", placeholder: "Note", ariaLabel: "Note", maxLength: settings.limits.note });
  note.onchange = () => setNote(item, note.value.trim());
  const undo = button("Undo", () => resetItem(item));
  const dismiss = button("Dismiss", () => dismissItem(item), "dismissed");
  const controls = element("div", { className: "controls" },
    button("Confirm", () => confirmItem(item), "confirmed"), canDismiss(item) && dismiss, undo,
    settings.server && button("Open scan", () => openViewer(item), "open"), note);
  controls.update = () => {
    setValue(note, decisionOf(item).note);
    undo.hidden = !decisionOf(item).decision;
  };
  return controls;
}

function card(item) {
  const id = ids[item], verdict = verdictOf(item), score = data.lines.score[item];
  const facts = [...columns].map(([name, column]) => cell(column, item) && !NOT_FACTS.test(name) && `${name} ${cell(column, item)}`);
  const hold = element("p"), status = element("p", { className: "status" }), remark = element("p", { className: "remark" });
  const about = element("div", { className: "about" },
    element("h3", {}, element("span", { className: `badge ${verdict.replace("in ", "")}` }, verdict), id,
      score !== null && element("span", { className: "muted" }, score.toFixed(2))),
    element("p", { className: "muted" }, [fact("model", item), ...facts].filter(Boolean).join(" · ")), hold, status, remark);
  const node = element("article", { className: "panel entry", item }, about), parts = [];
  node.update = () => {
    if (!parts.length && details.has(id)) {
      parts.push(findingList(item), controlsOf(item));
      hold.after(...parts);
      const figure = figureOf(item);
      if (figure) node.append(Object.assign(figure, { onclick: () => openViewer(item, 0) }));
    }
    parts.forEach((part) => part.update());
    hold.textContent = describeHold(item);
    status.textContent = describeDecision(item);
    remark.textContent = decisionOf(item).note;
    node.dataset.decision = decisionOf(item).decision ?? "";
    node.classList.toggle("unsaved", waiting.has(id));
  };
  node.update();
  return node;
}
