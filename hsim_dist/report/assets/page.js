// A section's tabs, slider and buttons.

class FigureSection {
  constructor(section) {
    this.section = section;
    this.plot = section.querySelector(".plot");
    this.slider = section.querySelector("input");
    this.tabs = [...section.querySelectorAll(".tab")];
    this.figures = [...section.querySelectorAll("script")].map((script) => JSON.parse(script.textContent));
    this.tab = 0;
    // The level that the reader chose, which stays when the tab changes.
    this.k = null;
    this.tabs.forEach((tab, at) => tab.addEventListener("click", () => this.show(at)));
    this.slider.addEventListener("input", () => {
      this.k = this.figure().levels[this.slider.value];
      this.show();
    });
    this.slider.addEventListener("change", () => {
      clearTimeout(this.pendingPrint);
      this.pendingPrint = setTimeout(() => this.preparePrint(), 300);
    });
    section.querySelector(".save").addEventListener("click", () => this.save());
  }

  figure(tab = this.tab) {
    return atLevel(this.figures[tab], this.k);
  }

  async show(tab = this.tab) {
    this.tab = tab;
    this.tabs.forEach((button, at) => button.setAttribute("aria-pressed", at === tab));
    const figure = this.figure();
    const { levels, step, layout } = figure;
    this.section.querySelector("figcaption strong").textContent = asText(layout.title.text);
    const isNarrow = this.plot.parentElement.clientWidth < NARROW;
    this.section.querySelector("figcaption span").textContent = isNarrow ? asText(layout.meta.narrow_notes) : asText(layout.title.subtitle.text);
    this.slider.parentElement.hidden = !levels.length;
    if (levels.length) {
      this.k ??= levels[step];
      this.slider.max = levels.length - 1;
      this.slider.value = step;
      this.slider.setAttribute("aria-valuetext", `k = ${levels[step]}`);
      this.section.querySelector("output").value = levels[step].toLocaleString("en");
    }
    // Plotly keeps the reader's zoom for as long as this value stays.
    await draw(this.plot, { ...figure, layout: { ...layout, uirevision: `${tab} ${innerWidth}` } });
  }

  // The figure as it stands, with the reader's zoom and without the curves that were hidden.
  async save() {
    let { data, layout } = this.figure();
    data = data.map((trace, at) => ({ ...trace, visible: this.plot.data[at].visible }));
    for (const axis of ["xaxis", "yaxis"]) {
      const { range, autorange } = this.plot.layout[axis];
      if (!autorange) layout = merged(layout, { [axis]: { range } });
    }
    const words = `${this.section.id} ${this.tabs[this.tab]?.textContent ?? ""}`.trim();
    const level = this.slider.parentElement.hidden ? "" : `-k${this.figure().levels[this.slider.value]}`;
    const link = document.createElement("a");
    link.download = `${words.toLowerCase().match(/[\p{L}\p{N}]+/gu).join("-")}${level}.svg`;
    link.href = URL.createObjectURL(await asSvg({ data, layout }));
    link.click();
  }

  // Printing cannot wait for Plotly, so a picture of every tab is kept ready.
  async preparePrint() {
    const pictures = [];
    for (const tab of this.figures.keys()) {
      const figure = this.figure(tab);
      const picture = new Image();
      picture.alt = asText(figure.layout.title.text);
      picture.src = URL.createObjectURL(await asSvg(figure, WIDEST_IN_PRINT));
      await picture.decode();
      pictures.push(picture);
    }
    const printed = this.section.querySelector(".printed");
    for (const old of printed.children) URL.revokeObjectURL(old.src);
    printed.replaceChildren(...pictures);
  }
}

function startListing(section) {
  const choice = section.querySelector("select");
  const showLevel = () => {
    for (const level of section.querySelectorAll("[data-k]")) level.hidden = level.dataset.k !== choice.value;
  };
  choice.addEventListener("change", showLevel);
  // After Back, a browser may restore the menu without an event.
  addEventListener("pageshow", showLevel);
  showLevel();
  for (const button of section.querySelectorAll(".copy")) {
    button.addEventListener("click", async () => {
      const names = button.previousElementSibling;
      // The selection is there to copy by hand, where the browser withholds the clipboard.
      getSelection().selectAllChildren(names);
      await navigator.clipboard.writeText(names.textContent);
      button.textContent = "Copied";
      setTimeout(() => (button.textContent = "Copy"), 1500);
    });
  }
}

function letThePagePaint() {
  return new Promise((resolve) => setTimeout(resolve));
}

async function start() {
  document.querySelectorAll("section.listing").forEach(startListing);
  const sections = [...document.querySelectorAll("section.figures")].map((one) => new FigureSection(one));
  const main = document.querySelector("main");
  let width = main.clientWidth;
  for (const section of sections) await letThePagePaint().then(() => section.show());
  new ResizeObserver(() => {
    if (width === main.clientWidth || matchMedia("print").matches) return;
    width = main.clientWidth;
    sections.forEach((section) => section.show());
  }).observe(main);
  for (const section of sections) await section.preparePrint();
  document.body.dataset.drawn = "true";
}

start();
