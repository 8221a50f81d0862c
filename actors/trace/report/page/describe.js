// What runs, waits, actors and registers are called, and what their tooltips say.

/** @type {Record<string, string>} */
const causeLabels = {
  input: "no input",
  room: "no room",
  order: "not its turn",
  stream: "no thread",
  program: "the program",
  finished: "finished",
  unrecorded: "not recorded",
  link: "a link",
};

/** @param {string} cause @param {string} subject */
function waitPhrase(cause, subject) {
  /** @type {Record<string, string>} */
  const phrases = {
    input: `Waited for input from ${subject}`,
    room: `Waited for room in ${subject}`,
    order: `Waited for its turn after ${subject}`,
    stream: `Waited for a thread of ${subject}`,
    program: "Waited for the program",
    finished: "Had finished",
    unrecorded: "Not recorded",
    link: `Waited for the ${subject}`,
  };
  return phrases[cause];
}

/** As link_name in processes.hpp. @param {number} link */
function linkName(link) {
  const maxProcesses = 4096;
  const [from, to] = [Math.floor(link / maxProcesses), link % maxProcesses];
  return from === to ? `links to ${to}` : `link ${from} to ${to}`;
}

/** Names and colours the runs and waits of a history. */
class Narrator {
  /** @param {Model} model @param {RunHistory} history */
  constructor(model, { runs, waits }) {
    this.model = model;
    this.runs = runs;
    this.waits = waits;
    const stages = model.nodes.filter((node) => node.firings_per_step === 0 && hasWorked(node));
    /** Those with a colour of their own. */
    this.stages = stages
      .sort((a, b) => b.load * b.replicas - a.load * a.replicas)
      .slice(0, stagePaints.length);
    /** @type {Paint[]} */
    this.nodePaints = model.nodes.map(() => taskPaint);
    this.stages.forEach((stage, rank) => (this.nodePaints[stage.index] = stagePaints[rank]));
  }

  /** @param {number} run */
  actor(run) {
    return this.model.actors[this.runs.actor[run]];
  }

  /** A pass's micro-batch, or its step where the batch is not cut. @param {number} run */
  piece(run) {
    const pieces = this.actor(run).node.firings_per_step;
    return pieces > 1 ? this.runs.firstFiring[run] % pieces : this.runs.firstFiring[run];
  }

  /** @param {number} run @param {boolean} isCrowded */
  paint(run, isCrowded) {
    const { node } = this.actor(run);
    if (!isPass(node)) return this.nodePaints[node.index];
    if (isCrowded) return node.kind === "FORWARD" ? forwardCrowdPaint : backwardCrowdPaint;
    return (node.kind === "FORWARD" ? forwardPaints : backwardPaints)[this.piece(run) % hues.length];
  }

  /** @param {number} run @param {boolean} sharesLane Whether other actors are in its lane. */
  labels(run, sharesLane) {
    const { node, name, replica } = this.actor(run);
    if (isPass(node)) {
      const piece = this.piece(run);
      return [`${node.kind.toLowerCase()} ${piece}`, `${node.kind[0]}${piece}`, `${piece}`];
    }
    if (sharesLane)
      return [name, node.kernels.length > 0 ? node.nameInJob.replace(/^stage\d+\./, "") : node.nameInJob];
    const count = this.runs.firings[run];
    return [count === 1 ? formatCount(this.runs.firstFiring[run] * node.replicas + replica) : `×${count}`];
  }

  /** Which of its node's firings a run did. @param {number} run */
  place(run) {
    const { node, replica } = this.actor(run);
    const [own, count] = [this.runs.firstFiring[run], this.runs.firings[run]];
    if (count === 0) return "No firing";
    if (node.firings_per_step > 0) {
      const step = `Step ${formatCount(Math.floor(own / node.firings_per_step))}`;
      return node.firings_per_step > 1 ? `${step}, micro-batch ${this.piece(run)}` : step;
    }
    const first = formatCount(own * node.replicas + replica);
    return count === 1 ? `Firing ${first}` : `${plural(count, "firing")}, from number ${first}`;
  }

  /** @param {number} wait @returns {Fact} */
  waitFact(wait) {
    const { cause, subject, begin, end } = this.waits;
    const { registers, nodes, hosts } = this.model;
    const name = causes[cause[wait]];
    const subjects = name === "order" ? nodes : name === "stream" ? hosts : registers;
    const on = name === "link" ? linkName(subject[wait]) : subjects[subject[wait]]?.name;
    return [waitPhrase(name, on), formatDuration(end[wait] - begin[wait]), `var(--${name})`];
  }

  /** The longest, in their order. @param {number} run @returns {Fact[]} */
  kernelFacts(run) {
    const { firstKernel, kernelDuration } = this.runs;
    const names = this.actor(run).node.kernels;
    const durations = kernelDuration.subarray(firstKernel[run], firstKernel[run + 1]);
    const longest = highest([...durations.keys()], 5, (kernel) => durations[kernel]);
    /** @type {Fact[]} */
    const facts = longest.map((kernel) => [names[kernel], formatDuration(durations[kernel])]);
    if (durations.length === longest.length) return facts;
    const rest = durations.reduce(
      (sum, duration, kernel) => sum + (longest.includes(kernel) ? 0 : duration),
      0,
    );
    return [...facts, [plural(durations.length - longest.length, "other kernel"), formatDuration(rest)]];
  }

  /** @param {number} run @returns {Tip} */
  runTip(run) {
    const { begin, end, firings, trigger, isCritical } = this.runs;
    const { node, name } = this.actor(run);
    const duration = end[run] - begin[run];
    /** @type {Fact[]} */
    const times = [["Took", formatDuration(duration)]];
    if (firings[run] > 1) times.push(["Each firing", formatDuration(duration / firings[run])]);
    times.push(["Began at", formatTime(begin[run], duration / 10)]);

    const [firstWait, lastWait] = this.waits.firstOfRun.subarray(run, run + 2);
    const reasons = Array.from({ length: lastWait - firstWait }, (_, index) =>
      this.waitFact(firstWait + index),
    );
    if (trigger[run] >= 0) reasons.push(["Began after", this.actor(trigger[run]).name]);
    const subtitle = [this.place(run), node.where, isCritical[run] ? "on the critical path" : ""];
    return {
      title: name,
      subtitle: subtitle.filter(Boolean).join(" · "),
      groups: [times, reasons, this.kernelFacts(run)],
    };
  }

  /** @param {number} wait @returns {Tip} */
  waitTip(wait) {
    const { actor, begin, end } = this.waits;
    const since = formatTime(begin[wait], (end[wait] - begin[wait]) / 10);
    return {
      title: this.model.actors[actor[wait]].name,
      groups: [[this.waitFact(wait), ["Began at", since]]],
    };
  }
}

/** @param {NetworkNode} node @param {Summary} summary @returns {Tip} */
function nodeTip(node, summary) {
  const share = (/** @type {number} */ seconds) => formatShare(ratio(seconds, summary.wall_seconds));
  /** @type {Fact[]} */
  const waits = node.waits
    .slice(0, 6)
    .map(({ cause, on, seconds }) => [waitPhrase(cause, on), share(seconds), `var(--${cause})`]);
  return {
    title: node.name,
    subtitle: [node.stream, node.replicas > 1 && plural(node.replicas, "replica"), node.where]
      .filter(Boolean)
      .join(" · "),
    groups: [
      [["Busy", share(node.busy_seconds), "var(--busy)"], ...waits],
      [
        ["Firings", formatCount(node.firings)],
        ["Median firing", formatSeconds(node.firing.p50)],
        ["Longest firing", formatSeconds(node.firing.max)],
        ["Share of the critical path", formatShare(node.criticalShare)],
      ],
    ],
  };
}

/** @param {Register} register */
const depthPhrase = (register) => `${plural(register.depth, "slot")}${register.is_pinned ? ", pinned" : ""}`;
