// Keeps a page current, and copies commands. Every page is complete without it.
"use strict";

const main = document.querySelector("main");
const announcement = document.getElementById("status");
const pause = document.getElementById("pause");
let paused = false;

// Changes only what differs, so that focus, selection and scrolling stay where they are.
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element) || shown.nodeName !== fresh.nodeName) {
    shown.replaceWith(fresh);
    return;
  }
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);
  const [old, wanted] = [[...shown.childNodes], [...fresh.childNodes]];
  wanted.forEach((child, index) => (old[index] ? patch(old[index], child) : shown.append(child)));
  old.slice(wanted.length).forEach((child) => child.remove());
}

async function refresh() {
  // Built from parts, since fetch refuses an address that holds a login.
  const address = location.origin + location.pathname + location.search;
  const reply = await fetch(address, { signal: AbortSignal.timeout(30000) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  // Any other answer is an outage, or a router's own page while the broker restarts.
  const ours = page.getElementById("pause") && reply.status < 500;
  if (!ours) throw new Error(`HTTP ${reply.status}`);
  if (paused) return;
  document.title = page.title;
  patch(main, page.querySelector("main"));
}

async function stayCurrent() {
  const outage = "Cannot reach the broker. Still trying.";
  while (main.dataset.refresh) {
    pause.hidden = false;
    await new Promise((wake) => setTimeout(wake, 1000 * main.dataset.refresh));
    if (paused || document.hidden) continue;
    const news = await refresh().then(() => "", () => outage);
    if (announcement.textContent !== news) announcement.textContent = news;
  }
  pause.hidden = true;
}

async function copy(button) {
  const command = button.previousElementSibling;
  getSelection().selectAllChildren(command);
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = announcement.textContent = "Copied";
  } catch {
    // There is no clipboard over plain HTTP.
    button.textContent = announcement.textContent = "Selected";
  }
  setTimeout(() => {
    button.textContent = "Copy";
    announcement.textContent = "";
  }, 2000);
}

pause.addEventListener("click", () => {
  paused = document.documentElement.classList.toggle("paused");
  pause.textContent = paused ? "Resume updates" : "Pause updates";
});
main.addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
});
document.documentElement.classList.add("scripted");
stayCurrent();
