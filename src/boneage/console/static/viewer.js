// Two hands side by side, and a strip of their bones.
//
// Each picture has a matrix into one common space, in which the hand stands upright about the
// origin, in a frame of height 1. So both are shown at one scale, and move together.
"use strict";

withEachStudy((body, images) => {
  const { one, all, on } = within(body);
  const root = one("#viewer");
  if (!root) return;
  const child = JSON.parse(root.dataset.picture);
  const references = JSON.parse(root.dataset.references);
  const FRAME_WIDTH = 0.8;
  const BONE_ZOOM = 3.2;
  // A tile's side, and how far its growth plate lies beyond the bone's landmark.
  const TILES = {
    radius: [0.14, 0.022], ulna: [0.11, 0.025], carpals: [0.23, 0],
    metacarpal_1: [0.1, -0.015], metacarpal: [0.095, 0.02], distal: [0.075, -0.008], other: [0.09, -0.007],
  };
  const OPENING = { zoom: 1, x: 0, y: 0, degrees: 0, bone: null, level: 0.5, width: 1 };
  const clamp = (value, least, most) => Math.min(Math.max(value, least), most);
  const mapped = (matrix, [x, y]) => matrix.transformPoint({ x, y });

  let view = { ...OPENING };
  // Where no hand was located, she lines the picture up herself, and this holds her moves.
  let byHand = new DOMMatrix();
  let sex, shownAt, youngerAt, followed;
  let beside = one("#beside").value;

  function imageOf({ address }) {
    if (!images.has(address)) images.set(address, Object.assign(new Image(), { src: address }));
    const image = images.get(address);
    if (!image.onload) Object.assign(image, { alt: "", draggable: false, onload: redraw, onerror: redraw });
    return image;
  }
  const isLoaded = (image) => image.complete && image.naturalWidth > 0;

  const sizeOf = (picture) => picture.size ?? [imageOf(picture).naturalWidth, imageOf(picture).naturalHeight];
  const prior = () => JSON.parse(one("#beside").selectedOptions[0].dataset.picture ?? "null");

  // A reference is mirrored to match a right hand. A patient's picture never is.
  function upright(picture) {
    const [width, height] = sizeOf(picture);
    const whole = { centre: [width / 2, height / 2], side: Math.max(height, width / FRAME_WIDTH), degrees: 0 };
    const { centre, side, degrees } = picture.pose ?? whole;
    const flip = picture.months && child.mirrored ? -1 : 1;
    const matrix = new DOMMatrix().scale(flip / side, 1 / side).rotate(-degrees).translate(-centre[0], -centre[1]);
    return picture === child ? byHand.multiply(matrix) : matrix;
  }

  function boneOf(picture, name) {
    const located = picture.bones ? picture : references[sex][shownAt];
    const at = (bone) => mapped(upright(located), located.bones[bone]);
    const kinds = ["metacarpal", "proximal_phalanx", "middle_phalanx", "distal_phalanx"];
    const ray = kinds.map((kind) => `${kind}_${name.at(-1)}`).filter((bone) => bone in located.bones);
    const place = ray.indexOf(name);
    if (place < 0) return { centre: at(name), degrees: 0 };
    const from = at(place ? ray[place - 1] : name === "metacarpal_1" ? name : "carpals");
    const to = at(ray[Math.min(place + 1, ray.length - 1)]);
    return { centre: at(name), degrees: (Math.atan2(to.x - from.x, from.y - to.y) * 180) / Math.PI };
  }

  function ontoPane(pane, picture) {
    const { clientWidth: width, clientHeight: height } = pane;
    const fitted = Math.min(height, width / FRAME_WIDTH);
    const focus = view.bone ? boneOf(picture, view.bone).centre : { x: 0, y: 0 };
    return new DOMMatrix()
      .translate(width / 2 + view.x, height / 2 + view.y)
      .scale(fitted * view.zoom)
      .rotate(view.degrees)
      .translate(-focus.x, -focus.y);
  }

  function drawPane(pane, picture) {
    const film = one(".film", pane);
    const image = imageOf(picture);
    if (one("img", film) !== image) one("img", film).replaceWith(image);
    film.classList.toggle("loaded", isLoaded(image));
    if (!isLoaded(image)) return;
    const [width, height] = sizeOf(picture);
    const matrix = ontoPane(pane, picture).multiply(upright(picture));
    Object.assign(film.style, { width: `${width}px`, height: `${height}px`, transform: matrix });
    one("svg", film).style.strokeWidth = 1.2 / Math.hypot(matrix.a, matrix.b);
  }

  function drawTile(canvas, picture, name, width, height) {
    Object.assign(canvas, { width, height });
    if (!isLoaded(imageOf(picture))) return;
    const { centre, degrees } = boneOf(picture, name);
    const [side, beyond] = TILES[name] ?? TILES[name.split("_")[0]] ?? TILES.other;
    const matrix = new DOMMatrix()
      .translate(width / 2, height / 2)
      .scale(Math.min(width, height) / side)
      .translate(0, beyond)
      .rotate(-degrees)
      .translate(-centre.x, -centre.y);
    const context = canvas.getContext("2d", { willReadFrequently: true });
    context.setTransform(matrix.multiply(upright(picture)));
    context.imageSmoothingQuality = "medium";
    context.drawImage(imageOf(picture), 0, 0, ...sizeOf(picture));
    stretch(context, width, height);
  }

  // To the tile's own greys, since a wrist is nearly white and a fingertip nearly black.
  function stretch(context, width, height) {
    const pixels = context.getImageData(0, 0, width, height);
    const greys = pixels.data.filter((_, at) => at % 28 === 0).sort();
    const [dark, bright] = [greys[greys.length >> 3] - 12, greys.at(-1 - (greys.length >> 7)) + 8];
    for (let at = 0; at < pixels.data.length; at += 4) {
      const grey = (255 * (pixels.data[at] - dark)) / (bright - dark);
      pixels.data[at] = pixels.data[at + 1] = pixels.data[at + 2] = grey;
    }
    context.putImageData(pixels, 0, 0);
  }

  const drawnRows = [];
  function drawStrip() {
    const rows = [references[sex][youngerAt], child, references[sex][youngerAt + 1]];
    const tile = one("#strip canvas");
    const size = [tile.clientWidth, tile.clientHeight].map((side) => Math.round(side * devicePixelRatio));
    if (size.includes(0)) return;
    one("#younger-age").textContent = rows[0].title;
    one("#older-age").textContent = rows[2].title;
    rows.forEach((picture, row) => {
      const placed = picture.bones ? "" : [byHand, sex, shownAt];
      const drawn = `${[picture.address, isLoaded(imageOf(picture)), size, placed]}`;
      if (drawnRows[row] === drawn) return;
      drawnRows[row] = drawn;
      for (const bone of all("[data-bone]")) drawTile(all("canvas", bone)[row], picture, bone.dataset.bone, ...size);
    });
  }

  function draw() {
    if (!body.isConnected) return;
    const [reference, other] = [references[sex][shownAt], prior()];
    drawPane(one("#child"), child);
    drawPane(one("#other"), other ?? reference);
    const caption = one("#other .caption");
    const mirrored = child.mirrored ? "; mirrored" : "";
    caption.textContent = other ? one("#beside").selectedOptions[0].text : caption.dataset.synthetic + mirrored;
    one("#stepper").hidden = Boolean(other);
    one("#reference-age").value = reference.title;
    root.classList.toggle("windowed", view.level !== OPENING.level || view.width !== OPENING.width);
    root.classList.toggle("held", view.zoom > 1 || !child.pose || root.classList.contains("windowing"));
    for (const channel of all("#window [type=linear]")) {
      channel.setAttribute("slope", 1 / view.width);
      channel.setAttribute("intercept", 0.5 - view.level / view.width);
    }
    for (const bone of all("[data-bone]")) bone.ariaPressed = bone.dataset.bone === view.bone;
    const hand = imageOf(child);
    one("#unloaded").hidden = isLoaded(hand) || !hand.complete;
    for (const button of all(".signing button")) button.disabled = !isLoaded(hand);
    // The hands first: the strip can wait for the next frame.
    if (hand.complete) setTimeout(drawStrip);
  }

  let frame;
  function redraw() {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(draw);
  }

  // The reference opens at the age on the page, and follows it. The strip has those on either side.
  function follow() {
    const months = Number(one("#answer").dataset.months || followed?.months || root.dataset.age || 120);
    const chosen = beside in references ? beside : (sex ?? Object.keys(references)[0]);
    if (followed?.months === months && sex === chosen) return;
    [followed, sex] = [{ months }, chosen];
    const gaps = references[sex].map((each) => Math.abs(each.months - months));
    shownAt = gaps.indexOf(Math.min(...gaps));
    youngerAt = clamp(references[sex].findLastIndex((each) => each.months <= months), 0, gaps.length - 2);
  }

  function showBeside(value) {
    const offered = all("#beside option").some((each) => each.value === value);
    beside = one("#beside").value = offered ? value : sex;
    follow();
    redraw();
  }

  function step(by) {
    const last = references[sex].length - 1;
    showBeside(sex);
    shownAt = clamp(shownAt + by, 0, last);
    youngerAt = clamp(clamp(youngerAt + by, shownAt - 1, shownAt), 0, last - 1);
  }

  function goToBone(bone) {
    Object.assign(view, { bone, x: 0, y: 0, zoom: bone ? BONE_ZOOM : 1 });
  }

  function stepBone(by) {
    const stops = [null, ...all("[data-bone]").map((each) => each.dataset.bone)];
    goToBone(stops.at((stops.indexOf(view.bone) + by) % stops.length));
  }

  const movesAlone = (pane) => !child.pose && pane.id === "child";

  // `move` is in the pane's pixels.
  function moveChild(move) {
    const onto = ontoPane(one("#child"), child);
    byHand = onto.inverse().multiply(move).multiply(onto).multiply(byHand);
  }

  function zoom(factor, pane = one("#child"), x = pane.clientWidth / 2, y = pane.clientHeight / 2) {
    if (movesAlone(pane)) return moveChild(new DOMMatrix().scale(factor, factor, 1, x, y));
    const by = clamp(view.zoom * factor, 0.3, 20) / view.zoom;
    const [across, down] = [x - pane.clientWidth / 2, y - pane.clientHeight / 2];
    Object.assign(view, { zoom: view.zoom * by, x: across + (view.x - across) * by, y: down + (view.y - down) * by });
  }

  function rotate(degrees) {
    if (child.pose) view.degrees += degrees;
    else byHand = new DOMMatrix().rotate(degrees).multiply(byHand);
  }

  function setWindow(darker, wider) {
    view.level = clamp(view.level + darker, 0, 1);
    view.width = clamp(view.width * wider, 0.05, 3);
  }

  function toggle(tool, name = tool, wanted) {
    one(`[data-tool=${tool}]`).ariaPressed = root.classList.toggle(name, wanted);
  }

  const tools = {
    in: () => zoom(1.4),
    out: () => zoom(1 / 1.4),
    rotate: () => rotate(90),
    windowing: () => toggle("windowing"),
    invert: () => toggle("invert", "inverted"),
    outlines: () => toggle("outlines"),
    strip: () => {
      toggle("strip");
      sessionStorage.strip = root.classList.contains("strip");
    },
    reset: () => {
      [view, byHand] = [{ ...OPENING }, new DOMMatrix()];
      toggle("invert", "inverted", false);
    },
    younger: () => step(-1),
    older: () => step(1),
    use: () => {
      if (!prior()) body.dispatchEvent(new CustomEvent("proposed", { detail: { ...references[sex][shownAt], sex } }));
    },
    keys: () => one("#keys").showModal(),
  };
  const keys = {
    arrowdown: () => stepBone(1),
    arrowup: () => stepBone(-1),
    "[": () => setWindow(0.04, 1),
    "]": () => setWindow(-0.04, 1),
    ",": () => setWindow(0, 1.15),
    ".": () => setWindow(0, 1 / 1.15),
    r: (event) => rotate(event.shiftKey ? 10 : 90),
    p: () => {
      const priors = all("#beside [data-picture]").map((each) => each.value);
      showBeside(priors[priors.indexOf(beside) + 1] ?? sex);
    },
  };
  const thenRedraw = (act) => (...given) => {
    act(...given);
    redraw();
  };
  for (const [key, act] of Object.entries(keys)) shortcuts.set(key, thenRedraw(act));
  on("[data-tool]", "click", thenRedraw((button) => tools[button.dataset.tool]()));
  on("[data-bone]", "click", thenRedraw(({ dataset }) => goToBone(view.bone === dataset.bone ? null : dataset.bone)));
  // A click leaves the focus off these, so that Enter still signs.
  on("#viewer button", "mousedown", (_, event) => {
    event.preventDefault();
    document.activeElement.blur();
  });
  on("#beside", "change", (select) => {
    showBeside(select.value);
    select.blur();
  });
  on("[name=sex]", "change", (radio) => showBeside(radio.value));
  body.addEventListener("replaced", () => showBeside(beside));

  for (const pane of all(".pane")) {
    const zoomAtPointer = (event) => {
      const { left, top } = pane.getBoundingClientRect();
      const pixels = event.deltaMode ? 40 * event.deltaY : event.deltaY;
      event.preventDefault();
      zoom(Math.exp(-clamp(pixels, -120, 120) / 600), pane, event.clientX - left, event.clientY - top);
    };
    pane.addEventListener("wheel", thenRedraw(zoomAtPointer), { passive: false });
    pane.addEventListener("contextmenu", (event) => event.preventDefault());
    pane.addEventListener("pointerdown", (down) => {
      if (down.target.closest("a")) return;
      const windowing = down.button === 2 || root.classList.contains("windowing");
      let last = down;
      pane.setPointerCapture(down.pointerId);
      pane.onpointermove = thenRedraw((now) => {
        const [across, down] = [now.clientX - last.clientX, now.clientY - last.clientY];
        last = now;
        if (windowing) setWindow(down / 600, Math.exp(across / 300));
        else if (movesAlone(pane)) moveChild(new DOMMatrix().translate(across, down));
        else Object.assign(view, { x: view.x + across, y: view.y + down });
      });
    });
    pane.addEventListener("lostpointercapture", () => (pane.onpointermove = null));
  }

  for (const corners of Object.values(child.outlines)) {
    const outline = document.createElementNS("http://www.w3.org/2000/svg", "polygon");
    outline.setAttribute("points", corners.join(" "));
    one("#child svg").append(outline);
  }
  toggle("strip", "strip", sessionStorage.strip !== "false");
  imageOf(child);
  follow();
  showBeside(one("[name=sex]:checked")?.value ?? sex);
  new ResizeObserver(redraw).observe(one("#child"));
});
