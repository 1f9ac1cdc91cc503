// Talking to `pickglass review`: sending the outbox, and hearing of everyone else's decisions.

const BATCH = 25, POLL_MS = 1000, PATIENCE_MS = 20_000;
const problems = { sending: null, polling: null };
let runHasChanged = false;

/** The answer, if it has one of the `expected` statuses. Otherwise throws, with the cause. */
async function ask(path, options = {}, expected = [200]) {
  const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS), ...options }).catch(() => {
    throw new Error("the server cannot be reached");
  });
  if (!expected.includes(response.status)) throw new Error((await response.text()).trim());
  return response;
}

const query = (values) => new URLSearchParams({ run: settings.key, ...values });
const unsent = () => [...outbox.values()].filter((entry) => !entry.refused);

let sending = false;

async function send() {
  if (sending || !unsent().length) return;
  sending = true;
  const batch = unsent().slice(0, BATCH);
  try {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(batch) };
    const response = await ask(`decisions?${query()}`, options, [200, 409, 422]);
    if (!response.headers.get("Content-Type").includes("json")) throw new Error(await response.text());
    const answer = await response.json();
    answer.standing.forEach(noteSaved);
    for (const entry of batch) {
      discard(entry);
      if (answer.refused[entry.key]) store({ ...entry, refused: answer.refused[entry.key] });
    }
    problems.sending = null;
  } catch (error) {
    problems.sending = error.message;
    announce();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  sending = false;
  announce(batch.map((entry) => entry.id)); // which also sends the next batch
}

/** Never returns. `known` is what the server last said of itself. */
async function poll(known) {
  for (;;) {
    try {
      const state = await (await ask(`state?${query({ heard: known.heard, figures: known.figures })}`)).json();
      state.decisions.forEach(noteSaved);
      if (state.fragments) showFragments(state.fragments);
      runHasChanged = state.records !== settings.server.records;
      problems.polling = null;
      known = state;
      announce(state.decisions.map((entry) => entry.id));
    } catch (error) {
      problems.polling = error.message;
      announce();
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/** The server has escaped all users' text in these. */
function showFragments({ summary, grades, rolls }) {
  byId("summary").innerHTML = summary;
  if (!byId("rolls")) return;
  byId("grades").innerHTML = grades;
  const panels = byId("roll-panels");
  rolls.forEach(([digest, html], n) => {
    const panel = panels.children[n] ?? panels.appendChild(element("div", { className: "panel roll" }));
    if (panel.dataset.digest !== digest) setAttributes(panel, { "data-digest": digest }).innerHTML = html;
  });
  while (panels.children.length > rolls.length) panels.lastElementChild.remove();
}

/** Asks for the details of those of the items that lack them. */
async function fetchDetails(items) {
  const lacking = items.filter((item) => !details.has(ids[item]) && !fact("error", item));
  while (settings.server && lacking.length) {
    const wanted = query();
    for (const item of lacking.splice(0, BATCH)) wanted.append("id", ids[item]);
    const found = await (await ask(`items?${wanted}`)).json();
    for (const [id, value] of found) details.set(id, value);
    announce(found.map(([id]) => id));
  }
}
