// The runs, with a lane for each thread, or for each actor and its waits.

const maxLanes = 48;
const waitStripHeight = 6;
const hostKinds = ["DEVICE", "LINK", "POOL", "OWN_THREADS", "PROGRAM"];

/** @typedef {{name: string, height: number, relevance: number, runs: Track, waits?: Track}} Lane */

/**
 * A stage may call the session, so one thread can serve two hosts at once. It gets a lane in each.
 * @param {Model} model @param {RunHistory} history
 */
function threadLanes({ actors, hosts }, { runs, end }) {
  /** @type {Map<number, number>[]} */
  const lanesOfHosts = hosts.map(() => new Map());
  let count = 0;
  const keys = runs.actor.map((actor, run) => {
    const lanes = lanesOfHosts[actors[actor].node.host];
    if (!lanes.has(runs.thread[run])) lanes.set(runs.thread[run], count++);
    return /** @type {number} */ (lanes.get(runs.thread[run]));
  });
  const groups = groupIndices(keys, count);
  const lanes = hosts.flatMap((host, index) =>
    [...lanesOfHosts[index].values()].map((lane, number, all) => {
      const track = new Track(runs, groups[lane]);
      const name = all.length > 1 ? `${host.name} #${number}` : host.name;
      const height = track.total < 0.02 * end ? 20 : host.kind === "DEVICE" ? 58 : 36;
      return { name, host, height, relevance: track.total, runs: track };
    }),
  );
  const { compare } = new Intl.Collator("en", { numeric: true });
  return lanes.sort(
    (a, b) =>
      hostKinds.indexOf(a.host.kind) - hostKinds.indexOf(b.host.kind) ||
      (a.host.kind === "DEVICE" ? compare(a.name, b.name) : 0),
  );
}

/** @param {Model} model @param {RunHistory} history @returns {Lane[]} */
function actorLanes({ actors }, { runs, waits }) {
  const [runGroups, waitGroups] = [runs, waits].map(({ actor }) => groupIndices(actor, actors.length));
  const lanes = actors.map(({ name, node, replica }, actor) => ({
    name,
    height: 32,
    // Many replicas of one stage must not crowd out all the other stages.
    relevance: node.relevance / (1 + replica),
    runs: new Track(runs, runGroups[actor]),
    waits: new Track(waits, waitGroups[actor]),
  }));
  return lanes.filter((lane) => lane.runs.ids.length > 0);
}

class Timeline {
  /** @param {Model} model @param {RunHistory} history @param {View} view */
  constructor(model, history, view) {
    this.model = model;
    this.history = history;
    this.view = view;
    this.narrator = new Narrator(model, history);
    this.threads = threadLanes(model, history);
    /** Made when first asked for. @type {Lane[] | undefined} */
    this.actors = undefined;
    /** @type {Lane[]} */
    this.lanes = [];
    this.showsCriticalPath = false;
    this.steps = history.steps;

    byId("timeline").hidden = false;
    this.chart = new Chart(
      byId("lanes"),
      view,
      "Firings over time. Plus and minus zoom, and the arrows pan.",
    );
    const devices = this.threads.filter((lane) => lane.host.kind === "DEVICE");
    const workers = highest(model.pacer ? devices : this.threads, maxLanes, (lane) => lane.relevance);
    showOverview(
      view,
      workers.map((lane) => lane.runs),
    );
    this.attachButtons();
    this.showFirstView();
    this.showLanes(false);
  }

  /** A few steps from the middle, where the pipeline has settled; or else everything. */
  showFirstView() {
    const count = clamp(Math.floor(20 / (this.model.pacer?.firings_per_step ?? 1)), 1, 6);
    if (this.steps.length <= count + 1) return;
    const first = (this.steps.length - count) >> 1;
    const [begin, end] = [first, first + count].map((step) => this.steps[step].begin);
    this.view.show(begin - 0.01 * (end - begin), 1.01 * (end - begin));
  }

  attachButtons() {
    const { view } = this;
    byId("by-thread").onclick = () => this.showLanes(false);
    byId("by-actor").onclick = () => this.showLanes(true);
    byId("critical").onclick = () => {
      this.showsCriticalPath = !this.showsCriticalPath;
      byId("critical").ariaPressed = `${this.showsCriticalPath}`;
      view.redraw();
    };
    byId("zoom-in").onclick = () => view.zoom(2);
    byId("zoom-out").onclick = () => view.zoom(0.5);
    byId("zoom-all").onclick = () => view.show(0, view.total);
    view.painters.push(() => {
      const from = formatTime(view.begin, view.length / 100, view.end);
      byId("window").textContent = `${formatDuration(view.length)} from ${from}`;
    });
  }

  /** @param {boolean} byActor */
  showLanes(byActor) {
    byId("by-thread").ariaPressed = `${!byActor}`;
    byId("by-actor").ariaPressed = `${byActor}`;
    /** @type {Lane[]} */
    const all = byActor ? (this.actors ??= actorLanes(this.model, this.history)) : this.threads;
    // A thread that only hands steps over would be an empty lane. Its actors still have theirs.
    const least = byActor ? 0 : 0.002 * all.reduce((most, lane) => Math.max(most, lane.relevance), 0);
    this.lanes = highest(all, maxLanes, (lane) => lane.relevance).filter((lane) => lane.relevance >= least);
    const whole = plural(all.length, byActor ? "actor" : "thread");
    byId("lane-note").textContent =
      this.lanes.length < all.length ? `${this.lanes.length} of ${whole} shown ·` : "";
    const rows = this.lanes.map((lane) => this.laneRow(lane));
    this.chart.setRows(this.steps.length > 0 ? [...rows, this.stepRow()] : rows);
    byId("lane-legend").replaceChildren(...timelineLegend(this.narrator, byActor));
  }

  /** Where a lane's runs are within its row. @param {Lane} lane @param {number} top */
  runBand(lane, top) {
    return { top: top + 3, height: lane.height - 6 - (lane.waits ? waitStripHeight + 1 : 0) };
  }

  /** @param {Lane} lane @param {number} top */
  waitBand(lane, top) {
    return { top: top + lane.height - 3 - waitStripHeight, height: waitStripHeight };
  }

  /** @param {Lane} lane @returns {Row} */
  laneRow(lane) {
    const { narrator, history, view } = this;
    /** @type {Band["paint"]} */
    const paint = (run, isCrowded) =>
      this.showsCriticalPath && !history.runs.isCritical[run] ? fadedPaint : narrator.paint(run, isCrowded);
    return {
      name: lane.name,
      height: lane.height,
      note: () => formatShare(lane.runs.share(view.begin, view.end)),
      paint: (surface, top) => {
        paintTrack(surface, lane.runs, {
          ...this.runBand(lane, top),
          paint,
          labels: (run) => narrator.labels(run, lane.waits === undefined),
        });
        if (!lane.waits) return;
        paintTrack(surface, lane.waits, {
          ...this.waitBand(lane, top),
          paint: (wait) => causePaints[history.waits.cause[wait]],
        });
      },
      hover: (surface, top, time, y) => {
        const slack = 3 * surface.timePerPixel;
        const run = lane.runs.find(time, slack);
        const wait = lane.waits?.find(time, 0);
        if (wait !== undefined && (run === undefined || top + y >= this.waitBand(lane, top).top)) {
          outline(surface, history.waits, wait, this.waitBand(lane, top));
          return narrator.waitTip(wait);
        }
        if (run === undefined) return undefined;
        this.markTrigger(surface, run, this.runBand(lane, top));
        outline(surface, history.runs, run, this.runBand(lane, top));
        return narrator.runTip(run);
      },
    };
  }

  /**
   * Joins a run to the one that it had to wait for.
   * @param {Surface} surface @param {number} run @param {{top: number, height: number}} band
   */
  markTrigger(surface, run, band) {
    const { runs } = this.history;
    const trigger = runs.trigger[run];
    if (trigger < 0) return;
    const middle = (runs.begin[trigger] + runs.end[trigger]) / 2;
    const index = this.lanes.findIndex((lane) => lane.runs.find(middle, 0) === trigger);
    if (index < 0) return;
    const source = this.runBand(this.lanes[index], this.chart.rows[index].top);
    const pen = surface.stroke("var(--ink)", 1.5);
    pen.beginPath();
    pen.moveTo(surface.nearX(runs.end[trigger]), source.top + source.height / 2);
    pen.lineTo(surface.nearX(runs.begin[run]), band.top + band.height / 2);
    pen.stroke();
    pen.setLineDash([3, 2]);
    outline(surface, runs, trigger, source);
    pen.setLineDash([]);
  }

  /** Marks where the steps begin, once there is room to number them. @returns {Row} */
  stepRow() {
    const { steps } = this;
    return {
      name: "",
      height: 18,
      paint: (surface, top) => {
        const [first, stop] = [surface.begin, surface.end].map((time) =>
          search(0, steps.length, (step) => steps[step].begin >= time),
        );
        if (stop - first > surface.width / 40) return;
        let taken = -Infinity;
        for (const { number, begin } of steps.slice(first, stop)) {
          const x = Math.round(surface.x(begin)) - 1;
          const label = `step ${formatCount(number)}`;
          const pen = surface.fill("var(--muted)");
          pen.fillRect(x, axisHeight, 1, surface.height);
          if (x < taken) continue;
          pen.fillText(label, x + 5, top + 11);
          taken = x + 10 + pen.measureText(label).width;
        }
      },
    };
  }
}

/**
 * @param {Surface} surface @param {{begin: Float64Array, end: Float64Array}} table @param {number} id
 * @param {{top: number, height: number}} band
 */
function outline(surface, { begin, end }, id, { top, height }) {
  const left = surface.nearX(begin[id]);
  const pen = surface.stroke("var(--ink)", 1.5);
  pen.beginPath();
  pen.roundRect(left - 0.5, top - 0.5, Math.max(surface.nearX(end[id]) - left, 2), height + 1, 3);
  pen.stroke();
}

/** @param {Narrator} narrator @param {boolean} withWaits */
function timelineLegend({ model, stages, nodePaints }, withWaits) {
  const fired = model.nodes.filter((node) => hasWorked(node));
  /** @param {string} kind @param {Paint[]} paints */
  const pieces = (kind, paints) => {
    const most = fired.reduce(
      (count, node) => Math.max(count, node.kind === kind ? node.firings_per_step : 0),
      0,
    );
    if (most === 0) return [];
    const chips = paints.slice(0, most > 1 ? most : undefined).map(({ fill, ink }, piece) => {
      const chip = element("b", `${piece}`);
      Object.assign(chip.style, { background: fill, color: ink });
      return chip;
    });
    const label = `${kind.toLowerCase()}, by ${most > 1 ? "micro-batch" : "step"}`;
    return [element("span", element("span.chips", ...chips), label)];
  };
  const hasOthers = fired.some((node) => !isPass(node) && nodePaints[node.index] === taskPaint);
  return [
    ...pieces("FORWARD", forwardPaints),
    ...pieces("BACKWARD", backwardPaints),
    ...stages
      .filter((stage) => !model.pacer || stage.load > 0.005)
      .map((stage) => legendEntry(nodePaints[stage.index].fill, stage.name)),
    ...(hasOthers ? [legendEntry(taskPaint.fill, "others")] : []),
    ...(withWaits ? causeLegend(model) : []),
  ];
}

/** The causes for which some actor waited. @param {Model} model */
function causeLegend(model) {
  const seen = new Set(model.nodes.flatMap((node) => node.waits.map((wait) => wait.cause)));
  return causes
    .filter((cause) => seen.has(cause))
    .map((cause) => Object.assign(legendEntry(`var(--${cause})`, causeLabels[cause]), { className: "wait" }));
}
