// Keeps a page current: fetches it again each second and changes only what differs, so that scrolling, focus and
// the selection stay as they are. The server does all the drawing.

const PERIOD_MS = 1000;
const PATIENCE_MS = 4000;

/**
 * Makes `shown` look like `fresh`, except for text that the reader has selected.
 * @param {ChildNode} shown
 * @param {ChildNode} fresh
 */
function patch(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) {
    shown.replaceWith(fresh);
  } else if (shown instanceof Element && fresh instanceof Element) {
    patchAttributes(shown, fresh);
    const old = [...shown.childNodes];
    const wanted = [...fresh.childNodes];
    wanted.forEach((child, index) => (old[index] ? patch(old[index], child) : shown.append(child)));
    old.slice(wanted.length).forEach((child) => child.remove());
  } else if (shown.nodeValue !== fresh.nodeValue && !isSelected(shown)) {
    shown.nodeValue = fresh.nodeValue;
  }
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames()) {
    // Whether a section is open is the reader's choice.
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
}

/** @param {Node} node */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/** @returns {Promise<string | null>} Why the page could not be brought up to date, if it could not. */
async function refresh() {
  let html;
  try {
    const reply = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
    html = await reply.text();
  } catch {
    return "this node does not answer";
  }
  const page = new DOMParser().parseFromString(html, "text/html");
  const shown = document.querySelector("main");
  const fresh = page.querySelector("main[data-live]");
  if (shown && fresh) {
    const stale = fresh.querySelector("#stale")?.textContent ?? null;
    patch(shown, fresh);
    return stale;
  }
  return page.querySelector("#problem")?.textContent ?? "reload the page to sign in again";
}

let updated = new Date();

/** @param {string | null} problem */
function showFreshness(problem) {
  const label = document.querySelector("#freshness");
  const text = problem === null ? "Live" : `Stale since ${updated.toLocaleTimeString()}: ${problem}`;
  if (label && label.textContent !== text) label.textContent = text;
  document.body.classList.toggle("stale", problem !== null);
}

showFreshness(null);
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
  if (document.hidden) continue;
  const problem = await refresh();
  if (problem === null) updated = new Date();
  showFreshness(problem);
}
