// The wipe reuses the data URIs of the panes, so each image is embedded once.
const ZOOM_FACTOR = 3;
const KEY_STEPS_PERCENT = { ArrowLeft: -2, ArrowRight: 2, Home: -100, End: 100 };

const wipe = document.getElementById("wipe");
const viewport = document.getElementById("viewport");
const selects = ["frame", "left", "right"].map((id) => document.getElementById(id));
const [frameSelect, leftSelect, rightSelect] = selects;
const [rightImage, leftImage] = viewport.querySelectorAll("img");
let dividerPercent = 50;
let isZoomed = false;

function updateImages() {
  const paneImages = document.querySelectorAll(`#frame-${frameSelect.value} .panes img`);
  leftImage.src = paneImages[leftSelect.selectedIndex].src;
  rightImage.src = paneImages[rightSelect.selectedIndex].src;
}

function moveDivider(percent) {
  dividerPercent = Math.min(Math.max(percent, 0), 100);
  viewport.style.setProperty("--divider-position", `${dividerPercent}%`);
  viewport.setAttribute("aria-valuenow", Math.round(dividerPercent));
}

function getPointerPercent(event) {
  const { left, top, width, height } = viewport.getBoundingClientRect();
  return { x: (100 * (event.clientX - left)) / width, y: (100 * (event.clientY - top)) / height };
}

viewport.addEventListener("pointerdown", (event) => {
  if (event.button !== 0) return;
  viewport.setPointerCapture(event.pointerId);
  moveDivider(getPointerPercent(event).x);
});
viewport.addEventListener("pointermove", (event) => {
  if (viewport.hasPointerCapture(event.pointerId)) moveDivider(getPointerPercent(event).x);
});
viewport.addEventListener("keydown", (event) => {
  const stepPercent = KEY_STEPS_PERCENT[event.key];
  if (!stepPercent) return;
  event.preventDefault();
  moveDivider(dividerPercent + stepPercent);
});
viewport.addEventListener("dblclick", (event) => {
  const { x, y } = getPointerPercent(event);
  isZoomed = !isZoomed;
  viewport.style.setProperty("--zoom", isZoomed ? ZOOM_FACTOR : 1);
  viewport.style.setProperty("--zoom-origin", `${x}% ${y}%`);
});
for (const select of selects) select.addEventListener("change", updateImages);

updateImages();
wipe.hidden = false;
