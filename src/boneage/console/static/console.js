"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const on = (selector, event, act) =>
  all(selector).forEach((element) => element.addEventListener(event, (e) => act(element, e)));

on("[data-back]", "click", () => history.back());

on("[data-copy]", "click", async (button) => {
  const text = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(text);
  await navigator.clipboard.writeText(text.textContent);
  button.textContent = "Copied";
});

on("#show-regions", "change", (box) =>
  document.getElementById("regions").classList.toggle("hidden", !box.checked));

for (const event of ["pointerenter", "pointerleave"]) {
  on("[data-region]", event, (region) => {
    for (const each of all(`[data-region="${CSS.escape(region.dataset.region)}"]`)) {
      each.classList.toggle("lit", event === "pointerenter");
    }
  });
}

let typing = false;
on("#review", "input", (form) => {
  const button = form.querySelector("button");
  button.dataset.plain ??= button.textContent;
  button.textContent = form.years.value || form.months.value ? button.dataset.typed : button.dataset.plain;
  typing = true;
});

// While a job or a delivery is under way, ask less and less often, and show the page anew at its end.
async function watch(address, wait) {
  await new Promise((resolve) => setTimeout(resolve, wait));
  const { busy } = await (await fetch(address)).json();
  if (typing) return;
  if (!busy || (wait > 1000 && !document.getElementById("impression"))) location.reload();
  else if (wait < 30000) watch(address, 1.5 * wait);
}
all("[data-busy]").forEach((each) => watch(each.dataset.busy, 250));

function view(svg) {
  const image = svg.querySelector("image");
  let whole, box;
  const show = (next) => svg.setAttribute("viewBox", (box = next).join(" "));
  const fit = () => {
    const { width, height } = image.getBBox();
    show(whole = svg.dataset.fitted?.split(" ").map(Number) ?? [0, 0, width, height]);
  };
  const inPicture = (event) =>
    new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
  const zoom = (factor, about) => {
    const [x, y, width, height] = box;
    const by = Math.min(Math.max(factor, whole[2] / 20 / width), 3 * whole[2] / width);
    about ??= { x: x + width / 2, y: y + height / 2 };
    show([about.x - (about.x - x) * by, about.y - (about.y - y) * by, width * by, height * by]);
  };
  if (svg.hasAttribute("viewBox")) svg.dataset.fitted = svg.getAttribute("viewBox");
  else image.addEventListener("load", fit);
  fit();
  on("[data-zoom]", "click", (button) => (+button.dataset.zoom ? zoom(+button.dataset.zoom) : fit()));
  svg.addEventListener("wheel", (event) => {
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.15 : 1 / 1.15, inPicture(event));
  }, { passive: false });
  svg.addEventListener("pointerdown", (down) => {
    const held = inPicture(down);
    svg.setPointerCapture(down.pointerId);
    svg.onpointermove = (move) => {
      const at = inPicture(move);
      show([box[0] + held.x - at.x, box[1] + held.y - at.y, box[2], box[3]]);
    };
  });
  svg.addEventListener("lostpointercapture", () => (svg.onpointermove = null));
}
all("#viewer").forEach(view);
