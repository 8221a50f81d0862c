// Colours are CSS everywhere, so that one string serves an element and a canvas in both themes.

/** @typedef {{fill: string, ink: string}} Paint */

const hues = [258, 215, 172, 135, 88, 52, 15, 315];
const darkInk = "#10151f";

/** @type {Paint[]} */
const forwardPaints = hues.map((hue) => ({
  fill: `light-dark(oklch(0.87 0.085 ${hue}), oklch(0.83 0.095 ${hue}))`,
  ink: darkInk,
}));

/** @type {Paint[]} */
const backwardPaints = hues.map((hue) => ({ fill: `oklch(0.57 0.135 ${hue})`, ink: "#fff" }));

// Where micro-batches are too thin to tell apart, their hues would only be noise.
const forwardCrowdPaint = { fill: "oklch(0.82 0.06 258)", ink: darkInk };
const backwardCrowdPaint = { fill: "oklch(0.55 0.09 258)", ink: "#fff" };

/** Neighbours get hues that are far apart. @type {Paint[]} */
const stagePaints = hues.map((_, index) => ({
  fill: `oklch(0.74 0.115 ${hues[(index * 5) % hues.length]})`,
  ink: darkInk,
}));

/** @type {Paint} */
const taskPaint = { fill: "light-dark(#566074, #69748a)", ink: "#fff" };

/** @type {Paint} */
const fadedPaint = { fill: "light-dark(#dfe3ea, #2b323e)", ink: "var(--muted)" };

/** In the order of weir::WaitCause. */
const causes = ["input", "room", "order", "stream", "program", "finished", "unrecorded", "link"];

/** @type {Paint[]} */
const causePaints = causes.map((cause) => ({ fill: `var(--${cause})`, ink: darkInk }));

/** @type {Map<string, string>} */
const resolvedColours = new Map();

/** What a canvas needs, which knows neither variables nor themes. @param {string} colour */
function resolved(colour) {
  let value = resolvedColours.get(colour);
  if (value === undefined) {
    const probe = document.body.appendChild(element("i"));
    probe.style.color = colour;
    resolvedColours.set(colour, (value = getComputedStyle(probe).color));
    probe.remove();
  }
  return value;
}

/** @param {string} colour */
function swatch(colour) {
  const made = element("i.swatch");
  made.style.background = colour;
  return made;
}

/** @param {string} colour @param {string} label */
const legendEntry = (colour, label) => element("span", swatch(colour), nameElement(label));

/** Follows the system's theme until the button is pressed. @param {() => void} redraw */
function watchTheme(redraw) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  const changed = () => {
    resolvedColours.clear();
    redraw();
  };
  system.onchange = changed;
  byId("theme").onclick = () => {
    dataset.theme = (dataset.theme ? dataset.theme === "dark" : system.matches) ? "light" : "dark";
    changed();
  };
}
