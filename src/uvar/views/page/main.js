// The slider, and all that follows it.

const PLAY_SECONDS = 30, SLOWEST_PLAY = 8; // for the whole log; frames a second

function drawTicks(findings, count) {
  const canvas = byId("ticks"), pen = canvas.getContext("2d");
  for (const kind of ["outlier", "conflict"]) {
    pen.fillStyle = COLOURS[kind];
    for (const frame of findings[kind]) pen.fillRect(((canvas.width - 3) * frame) / Math.max(count - 1, 1), 0, 3, 1);
  }
}

load().then((data) => {
  const { time, step } = data.frames, slider = byId("slider"), play = byId("play");
  const framesOf = (kind) =>
    [...new Set([...document.querySelectorAll(`#findings .${kind}`)].map((own) => nearest(time, Number(own.dataset.time))))];
  const findings = { conflict: framesOf("conflict"), outlier: framesOf("outlier") };
  const showSet = data.states.length ? statesView(data) : mapView(data, findings);
  const charts = new Timelines(data, findings, (when) => stop(nearest(time, when)));
  const count = (n) => n.toLocaleString("en");
  const stops = time.length < data.steps ? ` The slider stops at ${count(time.length)} of the steps, and at every finding.` : "";
  let playing = null;

  function show(frame) {
    slider.value = frame;
    byId("clock").textContent = `time ${time[frame]} · step ${count(step[frame] + 1)} of ${count(data.steps)}`;
    byId("place-note").textContent = showSet(frame) + stops;
    showValues(data, frame);
    charts.point(time[frame]);
  }

  function stop(frame) {
    cancelAnimationFrame(playing);
    [playing, play.textContent] = [null, "Play"];
    show(frame);
  }

  play.addEventListener("click", () => {
    if (playing) return stop(slider.valueAsNumber);
    const first = slider.valueAsNumber % Math.max(time.length - 1, 1), began = performance.now();
    const advance = () => {
      const frame = first + Math.floor(((performance.now() - began) / 1000) * Math.max(time.length / PLAY_SECONDS, SLOWEST_PLAY));
      if (frame >= time.length - 1) return stop(time.length - 1);
      if (frame !== slider.valueAsNumber) show(frame);
      playing = requestAnimationFrame(advance);
    };
    play.textContent = "Pause";
    advance();
  });
  slider.addEventListener("input", () => stop(slider.valueAsNumber));
  byId("findings")?.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    stop(nearest(time, Number(button.dataset.time)));
    byId("place").scrollIntoView({ block: "nearest" });
  });

  slider.max = time.length - 1;
  drawTicks(findings, time.length);
  drawBounds(data, charts);
  drawResiduals(data, charts);
  show(findings.conflict[0] ?? time.length - 1);
  document.body.classList.add("ready");
});
