// The review form, its preview, and the parts of a study's page that change while it is open.
"use strict";

withEachStudy((body) => {
  const { one, all, on, replaceParts } = within(body);
  const address = location.href;
  const form = one("#review");
  const UNREACHABLE = "The node did not answer. What you entered is still here; try again.";
  const ENDED = "Your session has ended, so nothing was done. Log in again in another tab, and then try again here.";

  function say(trouble) {
    Object.assign(one("#trouble"), { textContent: trouble, hidden: !trouble });
    if (trouble) one("#sheet").scrollTop = 0;
  }

  // The page in an answer, if it has parts. Otherwise it says what went wrong.
  async function partsOf(response) {
    const page = await parsed(response);
    if (one("[data-part]", page)) return page;
    const cause = one("[role=alert]", page)?.textContent ?? `The server answered ${response.status}.`;
    say(isLogin(response) ? ENDED : cause);
    return null;
  }

  // Nothing that she has typed, and nothing in the viewer, is touched.
  async function refreshState() {
    const page = await partsOf(await fetch(address));
    if (!page || !body.isConnected) return;
    if (!one("#viewer") && one("#viewer", page)) location.reload();
    else if (!form && one("#review", page)) location.reload();
    else replaceParts(page, form ? "[data-state]" : "[data-part]");
    for (const key of all("[name=form_key]")) key.value = one("[name=form_key]", page).value;
    watch();
  }

  // While a job or a delivery is under way, ask less and less often.
  let watching;
  function watch(wait = 400) {
    const { busy, stamp } = one("#state").dataset;
    clearTimeout(watching);
    if (!busy || !body.isConnected || wait > 60_000) return;
    watching = setTimeout(async () => {
      const progress = await fetch(busy).then((response) => response.json()).catch(() => ({ stamp }));
      if (progress.stamp === stamp || !body.isConnected) watch(1.5 * wait);
      else refreshState();
    }, wait);
  }
  watch();

  on("[data-in-place]", "submit", async (small, event) => {
    event.preventDefault();
    const sent = new URLSearchParams(new FormData(small, event.submitter));
    say("");
    try {
      const response = await fetch(small.action, { method: "POST", body: sent, redirect: "manual" });
      if (response.type !== "opaqueredirect") await partsOf(response);
      await refreshState();
      if (form && small.action.endsWith("/link")) preview();
    } catch {
      say(UNREACHABLE);
    }
  });

  shortcuts.set("g", () => {
    const sheet = one("#sheet");
    sheet.scrollTop = sheet.scrollTop ? 0 : one("#follow-up").offsetTop;
  });

  if (!form) return;
  const fields = form.elements;
  const verdict = (name) => one(`[name=verdict][value=${name}]`);
  const seen = () => one("[name=seen]").value;

  function entries() {
    const entered = new URLSearchParams(new FormData(form));
    for (const name of ["seen", "seen_text"]) entered.delete(name);
    return entered;
  }

  function markFaults() {
    const faulty = one("#faults").dataset.fields.split(" ");
    for (const field of all("input:not([type])", form)) {
      const name = ["years", "months"].includes(field.name) ? "age" : field.name;
      field.ariaInvalid = faulty.includes(name) && (name !== "age" || verdict("typed").checked);
    }
  }

  // One request at a time, and another after it if she has typed on.
  let previewing = null;
  function preview() {
    body.classList.add("stale");
    previewing ??= latestPreview()
      .catch(() => say(UNREACHABLE))
      .finally(() => (previewing = null));
  }

  async function latestPreview() {
    const sent = entries();
    const page = await partsOf(await fetch(form.dataset.preview, { method: "POST", body: sent }));
    if (!page) return;
    if (`${entries()}` !== `${sent}`) return latestPreview();
    replaceParts(page);
    markFaults();
    body.classList.remove("stale");
  }

  let signing = false;
  async function sign(then) {
    if (signing || leaving) return;
    if (one("#sign").disabled) return say("Nothing was signed, because the image is not on screen.");
    signing = true;
    say("");
    try {
      if (await send(then)) return;
    } catch {
      say("The node did not answer. Sign again: if it was signed, it will not be signed twice.");
    }
    signing = false;
  }

  async function send(then) {
    const onScreen = seen();
    const ticked = one("[name=meant]")?.checked;
    // Accepting what the page opened with needs no preview to wait for.
    if (edited) await previewing;
    one("#sheet").scrollTop = 0;
    if (seen() !== onScreen) {
      if (seen() && (ticked || !one("[name=meant]"))) say("The report has only now caught up with your typing. Check it, and sign again.");
      return false;
    }
    const sent = new URLSearchParams(new FormData(form));
    sent.set("then", then);
    const response = await fetch(form.action, { method: "POST", body: sent, headers: { Accept: "application/json" } });
    if (response.ok && !response.redirected) {
      await goTo((await response.json()).next);
      return true;
    }
    await previewing;
    const page = await partsOf(response);
    if (page && one("#faults", page)) replaceParts(page);
    // After a new login, the form needs that session's key.
    if (response.status === 403) await refreshState().then(() => say("Nothing was signed, because you have logged in anew. Sign again."));
    markFaults();
    if (one("[name=meant]:not(:checked)")) one("[name=meant]").focus();
    return false;
  }

  // Whether the report on screen may be any other than the one that the first offer gives.
  let edited = !seen() || Boolean(one("[name=verdict]:checked")) || Boolean(one("#faults .notice"));

  on("#review, #faults", "input", (_, { target }) => {
    if (target === fields.years || target === fields.months) verdict("typed").checked = true;
    else if (target.name === "verdict" && target.value !== "typed") fields.years.value = fields.months.value = "";
    if (target === verdict("typed")) fields.years.focus();
    if (target === verdict("unassessable")) fields.comment.focus();
    say("");
    edited ||= target.dataset.key !== "a";
    if (edited) preview();
  });

  body.addEventListener("proposed", ({ detail: { months, sex } }) => {
    const chosenSex = one("[name=sex]:checked")?.value;
    if (fields.sex && chosenSex !== sex) return say("First choose the child's sex, and a reference of that sex.");
    fields.years.value = Math.floor(months / 12);
    fields.months.value = months % 12;
    fields.years.dispatchEvent(new Event("input", { bubbles: true }));
  });

  const signByKey = (event) => sign(event.shiftKey ? "stay" : one("#sign").value);
  shortcuts.set("enter", signByKey);
  shortcuts.set("s", () => all("[name=sex]").find((each) => !each.checked)?.click());
  for (const digit of "0123456789") {
    shortcuts.set(digit, () => {
      fields.years.value = digit;
      fields.months.value = "";
      fields.years.focus();
      fields.years.dispatchEvent(new Event("input", { bubbles: true }));
    });
  }
  form.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && !event.isComposing) {
      event.preventDefault();
      if (!event.repeat) signByKey(event);
    } else if (event.target === fields.years && [" ", "y"].includes(event.key)) {
      event.preventDefault();
      fields.months.focus();
      fields.months.select();
    } else if (event.target === fields.months && [" ", "m"].includes(event.key)) {
      event.preventDefault();
    }
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    sign((event.submitter ?? one("#sign")).value);
  });
  markFaults();
});
