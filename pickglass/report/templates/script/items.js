// The run's goods, worst first, as `queue.py` gives them. An item is known by its number here.

const data = JSON.parse(byId("data").textContent);
const settings = JSON.parse(byId("settings").textContent);

const VERDICTS = ["reject", "review", "error", "pass"];
const ids = data.lines.id;
const everyItem = [...ids.keys()];
const numberOf = new Map(ids.map((id, item) => [id, item]));
const columns = new Map(data.columns);

/** By id: the basis, size, findings and pictures. Only the worst come with the page. */
const details = new Map(data.details);

const cell = (column, item) => column?.values[column.codes[item] ?? 0] ?? null;
const fact = (name, item) => cell(data.lines[name], item);
/** Whether a person is asked to decide it. */
const isFlagged = (item) => fact("own", item) < VERDICTS.indexOf("error") || fact("lapsed", item) !== null;

/** A pass under a failed control is no pass. */
function verdictOf(item) {
  const verdict = VERDICTS[fact("verdict", item)];
  return verdict === "pass" && fact("doubted", item) ? "in doubt" : verdict;
}

const unitMembers = new Map();
for (const item of everyItem) {
  const unit = fact("unit", item);
  if (unit !== null) (unitMembers.get(unit) ?? unitMembers.set(unit, []).get(unit)).push(item);
}

const foundBoxes = (item) =>
  details.get(ids[item]).findings.map(([x, y, width, height, label]) => ({ x, y, width, height, label }));

const placeOf = (box) => [box.x, box.y, box.width, box.height].join();
