// Keeps a page up to date without disturbing its reader. The page is fetched again, and only what differs is changed.

const INTERVAL_MS = 10_000;

/**
 * @param {string} id
 * @param {Document} page
 * @returns {HTMLElement}
 */
function element(id, page = document) {
  const found = page.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * A form may have been typed in, and a section whose text is selected is being read or copied.
 * @param {Node} node
 * @returns {boolean}
 */
function isInUse(node) {
  if (node instanceof HTMLFormElement) return true;
  const selection = getSelection();
  const isSection = node instanceof HTMLElement && node.localName === "section";
  return isSection && selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/** @returns {Promise<void>} */
async function update() {
  // fetch refuses a URL with a password, which location.href can have and these parts cannot.
  const url = location.origin + location.pathname + location.search;
  const response = await fetch(url, { signal: AbortSignal.timeout(INTERVAL_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const clock = element("clock", page).textContent; // It throws unless this is one of the console's pages.
  const focused = document.activeElement;
  Idiomorph.morph(element("main"), element("main", page), {
    callbacks: {
      beforeNodeMorphed: (node) => !isInUse(node),
      beforeAttributeUpdated: (name) => name !== "open",
    },
  });
  // A row may have given way to a later one of the same caller.
  if (focused instanceof HTMLAnchorElement && focused !== document.activeElement) {
    [...document.links].find((link) => link.href === focused.href)?.focus({ preventScroll: true });
  }
  element("clock").textContent = clock;
  document.title = page.title;
}

/** @returns {Promise<void>} */
async function tick() {
  if (pause.ariaPressed !== "true" && !document.hidden) {
    try {
      await update();
    } catch {
      element("stale").hidden = false;
      element("health").hidden = true;
    }
  }
}

const pause = element("pause");
pause.hidden = false;
pause.addEventListener("click", () => {
  pause.ariaPressed = String(pause.ariaPressed !== "true");
  void tick();
});
document.addEventListener("visibilitychange", tick);
setInterval(tick, INTERVAL_MS);
