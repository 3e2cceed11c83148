// A figure as Python made it, turned into one for the screen or one for a file.

const NARROW = 720;
const PAPER_WIDTH = 720;
// A wider figure would be shrunk too far to read.
const WIDEST_IN_PRINT = 800;
const PLAIN_TOP = 16;

function merged(base, changes) {
  const isObject = (value) => value?.constructor === Object;
  if (!isObject(base) || !isObject(changes)) return changes;
  const changed = Object.entries(changes).map(([key, value]) => [key, merged(base[key], value)]);
  return { ...base, ...Object.fromEntries(changed) };
}

// Plotly's text has entities for the characters that it would take as markup.
function asText(markup) {
  return new DOMParser().parseFromString(markup.replaceAll("<br>", " "), "text/html").body.textContent;
}

// The figure at the slider's step that is nearest to k, and without the slider.
function atLevel({ data, layout: { sliders, ...layout } }, k) {
  if (!sliders) return { data, layout, levels: [] };
  const levels = sliders[0].steps.map((step) => Number(step.value));
  const gaps = levels.map((level) => Math.abs(level - (k ?? levels[sliders[0].active])));
  const step = gaps.indexOf(Math.min(...gaps));
  const [{ visible }, { "title.text": text }] = sliders[0].steps[step].args;
  const room = layout.meta.slider_height;
  return {
    data: data.filter((_, at) => visible[at]).map((trace) => ({ ...trace, visible: true })),
    layout: merged(layout, {
      title: { text },
      height: layout.height - room,
      margin: { b: layout.margin.b - room },
    }),
    levels,
    step,
  };
}

// On the screen the title is the page's own text, which wraps at any width.
function forScreen({ data, layout: { title, ...layout } }, room) {
  layout = merged(layout, {
    width: Math.min(layout.width ?? room, room),
    height: layout.height - layout.margin.t,
    margin: { t: PLAIN_TOP },
  });
  if (room < NARROW) {
    layout = merged(merged(layout, narrowLayout(layout)), layout.meta.narrow);
    data = data.map((trace) => merged(trace, layout.meta.narrow_traces[trace.type] ?? {}));
  }
  layout.height += PLAIN_TOP;
  // A swipe has to scroll the page.
  if (room < NARROW || matchMedia("(any-pointer: coarse)").matches) layout.dragmode = false;
  return { data, layout };
}

function narrowLayout(layout) {
  const axisTitle = { title: { standoff: 4, font: { size: 12 } } };
  const colourBar = { thickness: 8, xpad: 2, title: { text: "" } };
  return {
    font: { size: 11 },
    margin: { l: 44, r: 10 },
    xaxis: axisTitle,
    yaxis: axisTitle,
    legend: {
      orientation: "h", title: { side: "top" },
      xref: "container", x: 0, xanchor: "left", yref: "container", y: 0, yanchor: "bottom",
    },
    ...(layout.coloraxis && { coloraxis: { colorbar: colourBar } }),
  };
}

async function draw(plot, figure) {
  const room = plot.parentElement.clientWidth;
  const { data, layout } = forScreen(figure, room);
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d"]];
  const config = { displaylogo: false, modeBarButtons, ...(room < NARROW && { displayModeBar: false }) };
  const drawAt = (height) => Plotly.react(plot, structuredClone(data), structuredClone({ ...layout, height }), config);
  await drawAt(layout.height);
  // A legend below the plot gets room of its own, and takes none from the plot.
  const legend = room < NARROW && plot.querySelector(".legend .bg");
  if (legend) await drawAt(layout.height + legend.getBBox().height);
  dropOverprintedNames(plot);
}

// Names are placed for a plot of a set size, which the narrowest screens do not reach.
function dropOverprintedNames(plot) {
  const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const kept = [];
  for (const text of plot.querySelectorAll(".annotation-text")) {
    const box = text.getBoundingClientRect();
    if (kept.some((other) => meet(box, other))) text.closest(".annotation").remove();
    else kept.push(box);
  }
}

async function asSvg({ data, layout }, widest = Infinity) {
  const size = { width: Math.min(layout.width ?? PAPER_WIDTH, widest), height: layout.height };
  const url = await Plotly.toImage(structuredClone({ data, layout }), { format: "svg", ...size });
  const svg = new DOMParser().parseFromString(decodeURIComponent(url.slice(url.indexOf(",") + 1)), "image/svg+xml");
  svg.querySelectorAll("text:has(> tspan.line)").forEach(separateLines);
  return new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
}

// librsvg does not place Plotly's lines as browsers do, so each becomes a text of its own.
function separateLines(text) {
  const size = parseFloat(text.style.fontSize);
  const lines = [...text.children].map((line) => {
    const own = text.cloneNode();
    own.removeAttribute("dy");
    own.setAttribute("y", Number(line.getAttribute("y")) + size * parseFloat(line.getAttribute("dy")));
    own.append(...line.childNodes);
    return own;
  });
  text.replaceWith(...lines);
}
