// What every page uses: keys, copying, and replacing parts of a page in place.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// By delegation, so that it outlasts a part's replacement.
function on(selector, type, act) {
  document.addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) act(element, event);
  });
}

const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

function replaceParts(page, selector = "[data-part]") {
  for (const part of all(selector, page)) {
    const old = document.getElementById(part.id);
    if (!old || old.isEqualNode(part)) continue;
    const focused = old.contains(document.activeElement) && document.activeElement.name;
    if (old.open) part.open = true;
    old.replaceWith(part);
    if (focused) one(`[name="${focused}"]:checked`, part)?.focus();
  }
  document.dispatchEvent(new Event("replaced"));
}

const isLogin = (response) => new URL(response.url).pathname === "/login";

// Keys that no element stands for, by the lower case of `event.key`.
const shortcuts = new Map();
const TEXT_FIELD = "input:not([type=radio], [type=checkbox]), textarea, select";

document.addEventListener("keydown", (event) => {
  const key = event.key?.toLowerCase();
  const chord = (event.ctrlKey || event.metaKey || event.altKey) && !event.getModifierState("AltGraph");
  if (!key || chord || event.defaultPrevented || event.isComposing || one("dialog[open]")) return;
  if (key === "escape") document.activeElement.blur();
  if (event.target.closest(TEXT_FIELD)) return;
  // A held Enter must not run on from one page into the next.
  if (key === "enter" && (event.repeat || event.target.closest("a, button, summary"))) return;
  const element = one(`[data-key~="${CSS.escape(key)}"]`);
  if (!shortcuts.has(key) && !element) return;
  event.preventDefault();
  if (shortcuts.has(key)) shortcuts.get(key)(event);
  else if (element.matches(TEXT_FIELD)) {
    element.focus();
    element.select();
  } else {
    document.activeElement.blur();
    element.click();
  }
});

// A page that the browser kept for Back shows what has since been signed, or is after a logout.
addEventListener("pageshow", (event) => {
  if (!event.persisted) return;
  document.body.hidden = true;
  location.replace(location.href);
});

on("[data-back]", "click", () => history.back());

on("[data-copy]", "click", async (button) => {
  const text = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(text);
  await navigator.clipboard.writeText(text.textContent);
  button.textContent = "Copied";
});

// In place, since a page cannot choose the file again for her.
on("#upload", "submit", async (form, event) => {
  event.preventDefault();
  const button = one("button", form);
  const say = (words) => {
    const notice = Object.assign(document.createElement("p"), { className: "notice", role: "alert" });
    notice.textContent = words;
    one("#result").replaceChildren(notice);
  };
  button.disabled = true;
  say("Assessing…");
  try {
    const response = await fetch(form.action, { method: "POST", body: new FormData(form) });
    const page = await parsed(response);
    if (one("#result", page)) replaceParts(page);
    else say(one("[role=alert]", page)?.textContent ?? `The server answered ${response.status}.`);
  } catch {
    say("The file was not sent. It may be too large, or the node cannot be reached.");
  }
  button.disabled = false;
  one("#result").scrollIntoView({ block: "nearest" });
});

// A result must not stand beside entries that it does not rest on.
on("#upload", "input", () => one("#result").replaceChildren());
