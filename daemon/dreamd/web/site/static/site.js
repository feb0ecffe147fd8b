// Every form works without this script. It sends them in place, adds the keys and centres the graph.

const one = (selector, root = document) => root.querySelector(selector);
const rows = () => [...document.querySelectorAll(".entry")];
const chosen = () => document.querySelectorAll(".choose :checked").length;
const STEPS = { n: 1, ArrowDown: 1, p: -1, ArrowUp: -1 };
const POLL_MS = 700;
let isBusy = false;
let lastPlace = 0;

function focusRow(place) {
  const all = rows();
  const row = all[Math.max(0, Math.min(place, all.length - 1))];
  row.focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

// Puts the focus where the person left off, since the element that had it is gone.
function refocus(form, isInHeader) {
  if (one("details[open] textarea")) one("details[open] textarea").focus();
  else if (isInHeader) one("#top .switch").focus();
  else if (form.elements.remember) one("#remember").focus();
  else if (rows().length) focusRow(lastPlace);
  else one("#notices .told")?.focus();
}

// Renews these parts of the page from the answer. After a failure the page stays, with whatever was typed into it.
async function load(parts, address, options) {
  let response, page;
  try {
    response = await fetch(address, options);
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return fail();
  }
  if (!response.ok) return fail(one(".notice", page));
  if (new URL(response.url).pathname !== location.pathname) return location.assign(response.url);
  for (const part of parts) one(part).replaceChildren(...one(part, page).childNodes);
  return true;
}

function fail(notice) {
  one("#notices").replaceChildren(notice ?? one("#no-answer").content.cloneNode(true));
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.matches("[data-in-place]")) return;
  event.preventDefault();
  if (isBusy) return;
  const row = form.closest(".entry") ?? one(".entry:has(:checked)");
  if (!form.closest("#notices")) lastPlace = rows().indexOf(row);
  const isInHeader = Boolean(form.closest("#top"));
  const body = new URLSearchParams(new FormData(form, event.submitter));
  document.body.ariaBusy = isBusy = true;
  // The buttons are named "action", and so hide the form's property of that name.
  const isShown = await load(["#top", "#main", "#notices"], form.getAttribute("action"), { method: "POST", body });
  document.body.ariaBusy = isBusy = false;
  if (isShown) refocus(form, isInHeader);
});

document.addEventListener("click", (event) => {
  // The second click of a double click would land on the row that has moved up.
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
  if (event.target.closest(".close")) {
    event.preventDefault();
    one("#notices").replaceChildren();
  }
});

document.addEventListener("change", () => one("#chosen output")?.replaceChildren(chosen()));

document.addEventListener("toggle", ({ target }) => target.open && one("textarea", target)?.focus(), true);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const row = target.closest(".entry");
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (target.matches("textarea")) {
    const details = target.closest("details");
    if (key === "Escape") {
      details.open = false;
      (row ?? one("summary", details)).focus();
    } else if (key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      one("button", details).click();
    }
  } else if (row && key in STEPS) {
    event.preventDefault();
    focusRow(rows().indexOf(row) + STEPS[key]);
  } else if (/^[a-z]$/.test(key) && !event.repeat && target.closest(".entry, #chosen, #notices")) {
    event.preventDefault();
    const owner = key === "u" ? one("#notices") : chosen() && !"xr".includes(key) ? one("#chosen") : row;
    owner?.querySelector(`[aria-keyshortcuts="${key}"]`)?.click();
  }
});

if (one(".keys") && !location.hash) one(".entry").focus({ preventScroll: true });

const centre = one("[data-centre]");
if (centre) {
  const view = centre.closest(".viewport");
  const [node, frame] = [centre, view].map((each) => each.getBoundingClientRect());
  view.scrollBy(node.x - frame.x + (node.width - frame.width) / 2, node.y - frame.y + (node.height - frame.height) / 2);
  centre.scrollIntoView({ block: "nearest" });
}

while (one("[data-poll]")) {
  await new Promise((resume) => setTimeout(resume, POLL_MS));
  await load(["#main"], location.href);
}
