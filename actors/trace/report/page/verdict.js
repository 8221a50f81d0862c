// The top of the page: the verdict, the advice, what is wrong with the trace, and the headline figures.

/** @param {Model} model */
function headline({ summary: { limit, bottleneck }, nodes }) {
  if (!bottleneck) return "Nothing fired";
  /** @type {Record<string, string>} */
  const headlines = {
    stage: `“${bottleneck}” sets the pace`,
    source: `The source “${bottleneck}” sets the pace`,
    depth: "A register is too shallow",
    cut: `${nodes.find((node) => node.isBottleneck)?.stream} has too much of the model`,
    cores: "The cores are all busy",
    program: "The session waits for the program",
    handover: "Hand-overs take longer than the work",
    link: "The links between the processes set the pace",
  };
  return headlines[limit];
}

/** @param {string} text */
function addNotice(text) {
  byId("notices").append(element("p.notice", text));
}

/**
 * @param {Model} model @param {RunHistory} history
 * @returns {[label: string, value: string, detail: string][]}
 */
function figures({ summary, nodes, actors, hosts, pacer, plannedBytes, peakResidentBytes }, { steps }) {
  const wall = summary.wall_seconds;
  /** @type {ReturnType<typeof figures>} */
  const all = [
    ["Wall time", formatSeconds(wall), plural(actors.length, "actor")],
    ["Firings", formatCount(summary.firings), `${formatNumber(ratio(summary.firings, wall))} a second`],
  ];
  if (pacer && steps.length > 1) {
    const periods = Float64Array.from(
      steps.slice(1),
      (step, before) => step.begin - steps[before].begin,
    ).sort();
    const count = plural(Math.ceil(pacer.firings / pacer.firings_per_step), "step");
    const pieces = pacer.firings_per_step > 1 ? ` of ${pacer.firings_per_step} micro-batches` : "";
    all.push(["Median step", formatDuration(periods[periods.length >> 1]), count + pieces]);
  }
  const deviceNames = new Set(hosts.filter((host) => host.kind === "DEVICE").map((host) => host.name));
  const devices = summary.streams.filter((stream) => deviceNames.has(stream.name));
  const bottleneck = nodes.find((node) => node.isBottleneck);
  if (pacer && devices.length > 0) {
    const bubble = devices.reduce((sum, device) => sum + device.bubble, 0) / devices.length;
    all.push(["Bubble", formatShare(bubble), `idle time on ${plural(devices.length, "device")}`]);
  } else if (bottleneck) {
    all.push(["Bottleneck's load", formatShare(bottleneck.load), bottleneck.name]);
  }
  // Those of steps come first.
  for (const { name, seconds } of summary.latencies.slice(0, 1)) {
    all.push(["Median latency", formatSeconds(seconds.p50), name]);
  }
  const resident = peakResidentBytes > 0 ? `${formatBytes(peakResidentBytes)} resident at most` : "";
  return [...all, ["Planned memory", formatBytes(plannedBytes), resident]];
}

/** @param {Model} model */
function showVerdict(model) {
  const { summary } = model;
  document.title = `${model.file} · weir trace`;
  byId("subject").textContent = `${model.file} · ${model.jobs.join(", ")}`;
  byId("headline").textContent = headline(model);
  byId("reason").textContent = summary.verdict;
  for (const { text, prediction } of summary.advice) {
    const predicted = element("span.hint", `→ ${formatSeconds(prediction.seconds)}`);
    const gain = element("div.gain", element("b", `${formatNumber(prediction.speedup)}×`), predicted);
    gain.title = "The predicted speed-up, and the time that the run would then take";
    byId("advice").append(element("li", gain, element("p", text)));
  }
  if (summary.advice.length > 0 && summary.replayed_share < 0.995) {
    const share = Math.ceil(100 * summary.replayed_share);
    byId("advice").after(element("p.hint", `The replay covers ${share}% of the traced time.`));
  }

  if (summary.defect)
    addNotice(`The trace is incomplete, and this is the part that could be read: ${summary.defect}`);
  if (summary.dropped_firings > 0) {
    addNotice(
      `${plural(summary.dropped_firings, "firing")} found the trace's buffer full. ` +
        "They are missing from these figures. A larger buffer helps only if they came in bursts.",
    );
  }
  if (summary.caveat) addNotice(`Take care: ${summary.caveat}.`);
}

/** @param {Model} model @param {RunHistory} history */
function showFigures(model, history) {
  byId("figures").hidden = false;
  for (const [label, value, detail] of figures(model, history)) {
    byId("figures").append(
      element("div", element("dt", label), element("dd.value", value), element("dd.hint.name", detail)),
    );
  }
}
