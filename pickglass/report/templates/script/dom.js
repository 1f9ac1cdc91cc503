// Small helpers. Users' text only ever goes in as text nodes, so markup in an id stays text.

const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;

/** Children that are empty, null or false are left out. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function setAttributes(node, attributes) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

const shape = (tag, attributes) =>
  setAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

const button = (name, onclick, className = "") => element("button", { onclick, className }, name);

/** The action, put off until it has not been asked for in `milliseconds`. */
function debounced(action, milliseconds) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, milliseconds);
  };
}

/** Runs an action on the browser's storage, which may be denied or full. Undefined if it is. */
function withStorage(action) {
  try {
    return action(localStorage) ?? null;
  } catch {
    return undefined;
  }
}

/** Tells the page that the items with these ids, or how things are saved, have changed. */
const announce = (ids = []) => document.dispatchEvent(new CustomEvent("changed", { detail: ids }));
