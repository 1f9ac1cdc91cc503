// The hold list and the decisions as CSV, for a page with no server. See `lists.py`.

function download(name, header, rows) {
  const guarded = (value) => (typeof value === "string" && /^'* *[=+\-@\t\r\n]/.test(value) ? `'${value}` : String(value ?? ""));
  const lines = [header, ...rows].map((row) => row.map((value) => `"${guarded(value).replaceAll('"', '""')}"`).join(","));
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("\r\n"), "\r\n"], { type: "text/csv" }));
  element("a", { href, download: `${settings.name}-${name}.csv` }).click();
}

const seenAt = (item) => saved.get(ids[item])?.time;

/** An undecided item is listed if it has a note, a kind or a strike, or if the run has it decided. */
function exportDecisions() {
  const marks = (boxes) => JSON.stringify(boxes.map((box) => [placeOf(box), box.label]));
  const edited = (item) => decisionOf(item).note || marks(boxesOf(item)) !== marks(foundBoxes(item));
  const others = [...columns].filter(([name]) => !settings.exports.left.includes(name));
  const listed = (item) => details.has(ids[item]) && (decisionOf(item).decision || saved.get(ids[item])?.decision || edited(item));
  const rows = everyItem.filter(listed).map((item) => {
    const { id, decision, boxes, by, time, note, basis } = decisionOf(item), { url, detector, verdict } = details.get(id);
    const forEarlier = fact("lapsed", item) && decision === "confirmed" && !boxes.length; // no label of this scan
    const label = forEarlier ? undefined : { confirmed: 1, dismissed: 0 }[decision];
    return [id, url, fact("model", item), detector, label, JSON.stringify(boxes), decision ?? "undecided",
      verdict, data.lines.score[item], by, time, note, basis, seenAt(item), ...others.map(([, column]) => cell(column, item))];
  });
  download("decisions", [...settings.exports.decided, ...others.map(([name]) => name)], rows);
}

function reasonFor(item) {
  const holder = holderOf(item), boxes = details.has(ids[item]) && decisionOf(item).decision !== "dismissed" ? boxesOf(item) : [];
  if (holder !== item) return `of the same unit as ${ids[holder]}`;
  const kinds = [...new Set(boxes.map((box) => box.label).filter(Boolean))].join(", ");
  const reasons = [fact("lapsed", item), kinds, fact("doubted", item) && "in doubt after a failed control"];
  return fact("error", item) ?? (reasons.filter(Boolean).join("; ") || "flagged");
}

function exportHold() {
  if (data.total > ids.length && needsLook(ids.length - 1)) {
    return alert("More items are held than this page lists. Export the decisions, give them to pickglass report --decisions, and use hold.csv.");
  }
  const { hold } = settings.exports, names = [...columns.keys()].map((name) => (hold.includes(name) ? `manifest_${name}` : name));
  const rows = everyItem.filter((item) => holderOf(item) !== undefined).map((item) => [
    ids[item], fact("image_path", item) ?? ids[item], fact("model", item), VERDICTS[fact("verdict", item)], data.lines.score[item],
    reasonFor(item), decisionOf(item).decision, details.get(ids[item])?.basis, seenAt(item), ...[...columns.values()].map((column) => cell(column, item))]);
  download("hold", [...hold, ...names], rows);
}

/** The server's own list. If it lacks some of this browser's decisions, the page's is given instead. */
function exporter(name, fromPage) {
  const fromServer = () => element("a", { href: `${name}.csv`, download: `${settings.name}-${name}.csv` }).click();
  return () => (settings.server && !unsent().length && !problems.polling ? fromServer() : fromPage());
}
