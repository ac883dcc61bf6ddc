"use strict";
const getElement = (id) => document.getElementById(id);
const study = JSON.parse(getElement("study").textContent);
const isDiagnostic = study.diagnoses.length > 0;
const form = getElement("answer");
const MAX_ZOOM = 16;
const memory = new Map(); // holds the logs where the browser refuses to store them
let readerKey, trials, trial, shownAt, clipTimer, view;

// Mirrors get_reader_key in Python: case, spaces and punctuation count only between digits.
function getReaderKey(name) {
  const key = name.toLowerCase().replace(/(?<![\d\p{P}\p{Z}])[\p{P}\p{Z}]+|[\p{P}\p{Z}]+(?![\d\p{P}\p{Z}])/gu, "");
  return key || name;
}

function readItem(storageName, key) {
  try {
    return memory.get(key) ?? window[storageName].getItem(`${study.id}/${key}`);
  } catch {
    return null;
  }
}

function writeItem(storageName, key, value) {
  try {
    window[storageName].setItem(`${study.id}/${key}`, value);
    memory.delete(key);
  } catch {
    memory.set(key, value);
    getElement("warning").hidden = false;
  }
}

// The log is read before every use, so that two tabs do not overwrite each other.
const readLog = () => readItem("localStorage", `log/${readerKey}`) ?? "";
const appendLine = (value) =>
  writeItem("localStorage", `log/${readerKey}`, `${readLog()}${JSON.stringify(value)}\n`);
const parseLog = () => readLog().trim().split("\n").map((line) => JSON.parse(line));
const getCodes = (item) => (isDiagnostic ? [item.method] : [item.left, item.right]);
const getTrialKey = (item) => [item.recording, item.frame, ...getCodes(item).sort()].join();

function getAnsweredKeys() {
  const keys = new Set();
  for (const record of parseLog().slice(1)) {
    keys.delete(getTrialKey(record));
    if ((isDiagnostic ? record.diagnosis : record.choice) !== null) keys.add(getTrialKey(record));
  }
  return keys;
}

// A 32-bit FNV-1a hash of the text seeds a linear congruential generator.
function createRandom(text) {
  let state = 2166136261;
  for (const character of text) state = Math.imul(state ^ character.codePointAt(0), 16777619);
  return () => ((state = Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

function orderTrials() {
  const random = createRandom(`${study.id}${readerKey}`);
  const shuffle = (items) =>
    items.map((item) => [random(), item]).sort((a, b) => a[0] - b[0]).map((pair) => pair[1]);
  const cases = study.cases.map(({ recording, frame }) => ({ recording, frame }));
  const codes = shuffle(study.codes);
  if (isDiagnostic) {
    // A Latin square: each block shows every case once, with the versions mixed evenly.
    const rows = shuffle(cases);
    return codes.flatMap((_, block) =>
      shuffle(rows.map((item, row) => ({ ...item, method: codes[(row + block) % codes.length] }))));
  }
  // Of any two versions, each is on the left equally often, to within one.
  return shuffle(codes.flatMap((first, index) => codes.slice(index + 1).flatMap((second) =>
    shuffle(cases).map((item, row) =>
      ({ ...item, left: row % 2 ? first : second, right: row % 2 ? second : first })))));
}

function setView(zoom, x, y) {
  const clamp = (offset) => Math.min(0, Math.max(1 - zoom, offset)); // in widths of a pane
  view = { zoom, x: clamp(x), y: clamp(y) };
  const transform = `translate(${100 * view.x}%, ${100 * view.y}%) scale(${zoom})`;
  getElement("images").style.setProperty("--transform", transform);
}

function createPane() {
  const pane = document.createElement("div");
  pane.append(Object.assign(new Image(), { alt: "Study image" }));
  pane.addEventListener("wheel", (event) => {
    event.preventDefault();
    const box = pane.getBoundingClientRect();
    const [x, y] = [(event.clientX - box.x) / box.width, (event.clientY - box.y) / box.height];
    const zoom = Math.min(MAX_ZOOM, Math.max(1, view.zoom * 1.25 ** -Math.sign(event.deltaY)));
    setView(zoom, x - ((x - view.x) * zoom) / view.zoom, y - ((y - view.y) * zoom) / view.zoom);
  }, { passive: false });
  pane.addEventListener("pointermove", (event) => {
    if (!event.buttons) return;
    const [x, y] = [event.movementX / pane.clientWidth, event.movementY / pane.clientHeight];
    setView(view.zoom, view.x + x, view.y + y);
  });
  return pane;
}

function showTrial() {
  const answered = getAnsweredKeys();
  trial = trials.find((item) => !answered.has(getTrialKey(item)));
  clearInterval(clipTimer);
  form.reset();
  form.hidden = getElement("images").hidden = !trial;
  getElement("finished").hidden = Boolean(trial);
  getElement("undo").disabled = answered.size === 0;
  getElement("progress").textContent = trial
    ? `${answered.size + 1} of ${trials.length}. Scroll to zoom, and drag to pan.`
    : `${trials.length} of ${trials.length} answered.`;
  if (!trial) return;
  const item = study.cases.find((each) => each.recording === trial.recording && each.frame === trial.frame);
  const clips = getCodes(trial).map((code) => item.images[code]);
  getElement("images").replaceChildren(...clips.map(createPane));
  let position = 0;
  const showNextImage = () => {
    document.querySelectorAll("#images img").forEach((image, index) => (image.src = clips[index][position]));
    position = (position + 1) % clips[0].length;
  };
  showNextImage();
  if (clips[0].length > 1) clipTimer = setInterval(showNextImage, 1000 * item.interval);
  setView(1, 0, 0);
  shownAt = performance.now();
}

function signIn(name) {
  readerKey = getReaderKey(name);
  if (!readLog()) appendLine({ ...study.header, reader: name });
  writeItem("sessionStorage", "reader", name);
  trials = orderTrials();
  getElement("sign-in").hidden = true;
  getElement("reading").hidden = false;
  showTrial();
}

getElement("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const name = getElement("reader").value.normalize("NFKC").replace(/[\s\p{C}]+/gu, " ").trim();
  if (name) signIn(name);
});

getElement("sign-out").addEventListener("click", () => {
  writeItem("sessionStorage", "reader", "");
  getElement("sign-in").reset();
  getElement("sign-in").hidden = false;
  getElement("reading").hidden = true;
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const { diagnosis, confidence } = form.elements;
  const answer = isDiagnostic
    ? { diagnosis: study.diagnoses[diagnosis.value], confidence: Number(confidence.value) }
    : { choice: event.submitter.value };
  appendLine({ ...trial, ...answer, seconds: Math.round((performance.now() - shownAt) / 10) / 100 });
  showTrial();
});

getElement("undo").addEventListener("click", () => {
  const lastKey = [...getAnsweredKeys()].at(-1);
  const withdrawal = isDiagnostic ? { diagnosis: null, confidence: null } : { choice: null };
  appendLine({ ...trials.find((item) => getTrialKey(item) === lastKey), ...withdrawal, seconds: 0 });
  showTrial();
});

getElement("save").addEventListener("click", () => {
  const name = parseLog()[0].reader.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 24);
  const href = URL.createObjectURL(new Blob([readLog()], { type: "application/octet-stream" }));
  const download = `answers-${name}-${study.id.slice(0, 6)}.pcleanswers`;
  Object.assign(document.createElement("a"), { href, download }).click();
});

document.addEventListener("keydown", (event) => {
  if (getElement("reading").hidden || event.altKey || event.ctrlKey || event.metaKey) return;
  const button = [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
  if (!button || button.closest("[hidden]")) return;
  event.preventDefault();
  if (!event.repeat) button.click(); // a key that is held down answers once
});

const currentReader = readItem("sessionStorage", "reader");
if (currentReader) signIn(currentReader);
