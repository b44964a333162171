const plots = [...document.querySelectorAll(".plot")];
const figures = new Map(plots.map(plot => [plot, JSON.parse(plot.firstChild.textContent)]));
const usesWebGl = plot => figures.get(plot).data.some(trace => /3d|gl/.test(trace.type));

function draw(plot) {
  if (plot.data) return;
  const words = plot.parentElement.querySelector("figcaption").textContent.match(/\w+/g) ?? [];
  const filename = [plots.indexOf(plot) + 1, ...words.slice(0, 6)].join("-").toLowerCase();
  Plotly.newPlot(plot, figures.get(plot).data, figures.get(plot).layout, {
    responsive: true,
    displaylogo: false,
    showSendToCloud: false,
    modeBarButtons: [["toImage", usesWebGl(plot) ? "resetCameraDefault3d" : "resetScale2d"]],
    toImageButtonOptions: { format: "svg", filename },
  });
}

// Browsers allow only a few WebGL canvases, so those figures are kept only while in view.
const watcher = new IntersectionObserver(entries => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting) draw(target);
    else if (target.data && usesWebGl(target)) Plotly.purge(target);
  }
}, { rootMargin: "400px" });
plots.forEach(plot => watcher.observe(plot));

// A printed page is as wide as its paper, and shows whatever is unfolded.
addEventListener("beforeprint", () => {
  for (const plot of plots.filter(plot => plot.checkVisibility())) {
    draw(plot);
    const room = plot.closest(".small.grid") ? 330 : 680;
    if (plot.clientWidth > room) Plotly.relayout(plot, { width: room });
  }
});
addEventListener("afterprint", () => {
  for (const plot of plots) if (plot.layout?.width) Plotly.relayout(plot, { width: null, autosize: true });
});
