// What every page uses: keys, copying, and replacing parts of a page in place.
"use strict";

// Whatever a script does through these stays within `root`, even after that has left the page.
function within(root) {
  const one = (selector, parent = root) => parent.querySelector(selector);
  const all = (selector, parent = root) => [...parent.querySelectorAll(selector)];

  // By delegation, so that it outlasts a part's replacement.
  function on(selector, type, act) {
    root.addEventListener(type, (event) => {
      const element = event.target.closest?.(selector);
      if (element) act(element, event);
    });
  }

  function replaceParts(page, selector = "[data-part]") {
    for (const part of all(selector, page)) {
      const old = one(`#${part.id}`);
      if (!old || old.isEqualNode(part)) continue;
      const focused = old.contains(document.activeElement) && document.activeElement.name;
      if (old.open) part.open = true;
      old.replaceWith(part);
      if (focused) one(`[name="${focused}"]:checked`, part)?.focus();
    }
    root.dispatchEvent(new Event("replaced"));
  }

  return { one, all, on, replaceParts };
}

const { one, on, replaceParts } = within(document);
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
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

// One study takes another's place without a navigation, which costs a browser more than the study.
const openers = [];
let leaving = false;

// `open` is given the body, and the images that are already on their way, by address.
function withEachStudy(open) {
  openers.push(open);
  open(document.body, new Map());
}

async function goTo(address) {
  if (leaving) return;
  leaving = true;
  if (!address.startsWith("/studies/")) return location.assign(address);
  const source = `${address.split("?")[0]}/image`;
  const images = new Map([[source, Object.assign(new Image(), { src: source })]]);
  const page = await fetch(address).then(parsed).catch(() => null);
  const assets = (each) => `${within(each).all("head [src], head [href]").map((asset) => asset.outerHTML)}`;
  // Another kind of page, or a new release, has other assets.
  if (!page || assets(page) !== assets(document)) return location.assign(address);
  history.pushState(null, "", address);
  document.title = page.title;
  document.body.replaceWith(page.body);
  scrollTo(0, 0);
  shortcuts.clear();
  for (const open of openers) open(document.body, images);
  leaving = false;
}

// What a browser kept for Back may have been signed since, or be from before a logout.
function loadAgain() {
  document.body.hidden = true;
  location.reload();
}
addEventListener("popstate", loadAgain);
addEventListener("pageshow", (event) => event.persisted && loadAgain());

on("a[data-skip]", "click", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  goTo(link.getAttribute("href"));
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
  // On a phone, the result lies below the form.
  if (one("#result").offsetTop > form.offsetTop) one("#result").scrollIntoView();
});

// A result must not stand beside entries that it does not rest on.
on("#upload", "input", () => one("#result").replaceChildren());
