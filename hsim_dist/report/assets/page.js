"use strict";

const CONFIG = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["zoom2d", "pan2d", "resetScale2d"]],
};

async function show(section, index) {
  const plot = section.querySelector(".plot");
  const { data, layout } = JSON.parse(section.querySelectorAll("script")[index].textContent);
  section.querySelectorAll(".tab").forEach((tab, at) => {
    tab.setAttribute("aria-pressed", at === index);
  });
  plot.style.height = `${layout.height}px`;
  plot.style.maxWidth = layout.width ? `${layout.width}px` : "";
  plot.style.minWidth = `${Math.min(layout.width ?? 720, 720)}px`;
  delete layout.width;
  await Plotly.newPlot(plot, data, layout, CONFIG);
}

// The figure as it stands, less the slider, which has no use on paper.
function save(section) {
  const plot = section.querySelector(".plot");
  const { sliders, ...layout } = structuredClone(plot.layout);
  const spare = sliders?.length ? layout.meta.slider_height : 0;
  layout.margin.b -= spare;
  const name = layout.title.text.toLowerCase().replace(/[^a-z0-9]+/g, "-");
  return Plotly.downloadImage(
    { data: plot.data, layout },
    { format: "svg", filename: name, width: plot.clientWidth, height: plot.clientHeight - spare },
  );
}

async function start() {
  for (const section of document.querySelectorAll("section.figures")) {
    section.querySelectorAll(".tab").forEach((tab, index) => {
      tab.addEventListener("click", () => show(section, index));
    });
    section.querySelector(".save").addEventListener("click", () => save(section));
    await show(section, 0);
  }
  document.body.dataset.drawn = "true";
}

start();
