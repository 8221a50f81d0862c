"""What is measured: the programs that take turns, and the targets that weir is held to."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal


class Kind(Enum):
    BUILT = "a CMake target, run from build/release/bin"
    LAUNCHED = "such a target, run as two processes by weir launch"
    TORCH = "a script in bench/, run by a Python that has PyTorch"
    TASKFLOW = "a CMake target that exists only where Taskflow's headers do"
    SCRIPT = "a script in bench/, run by this Python"


@dataclass(frozen=True)
class Contender:
    """A program whose last line of output is a JSON object with a number for each metric of its suite."""

    name: str
    kind: Kind
    program: str
    arguments: str  # {steps_per_us} stands for what bench-calibrate prints.


@dataclass(frozen=True)
class Metric:
    key: str
    heading: str
    decimals: int


@dataclass(frozen=True)
class Target:
    """A bound on one contender's metric, divided by the least among the denominators, if there are any."""

    title: str
    metric: Metric
    numerator: Contender
    denominators: tuple[Contender, ...]
    relation: Literal["at least", "at most", "under"]
    bound: float

    def is_met(self, ratio: float) -> bool:
        if self.relation == "at least":
            return ratio >= self.bound
        return ratio <= self.bound if self.relation == "at most" else ratio < self.bound


@dataclass(frozen=True)
class Suite:
    title: str
    cores: int  # Every contender is confined to the same cores, this many.
    metrics: tuple[Metric, ...]
    contenders: tuple[Contender, ...]
    targets: tuple[Target, ...]
    ideal: Contender | None = None  # Each contender's first metric is also shown as a share of this one's.
    note: str = ""
    helpers: tuple[str, ...] = ()  # CMake targets that it needs besides the contenders.
    gflop: float = (
        0  # Of a step's products, by their definition. The time is then shown against the peak too.
    )


STEP_TIME = Metric("ms_per_step", "ms a step", decimals=2)
PEAK_MEMORY = Metric("peak_rss_mib", "peak MiB", decimals=0)
FIRING_TIME = Metric("ns_per_firing", "ns a firing", decimals=1)
SECONDS = Metric("seconds", "seconds", decimals=3)
OUTPUT_SIZE = Metric("output_kib", "KiB of output", decimals=0)

CALIBRATOR = "bench-calibrate"

GFLOPS = Metric("gflops", "GFLOP/s", decimals=0)
PEAK = Contender("the cores' peak", Kind.BUILT, "bench-peak", "")
# Training costs three times the forward products, less the first layer's input gradient where it has none.
MLP_GFLOP = 2e-9 * 256 * (2 * 784 * 512 + 3 * (2 * 512 * 512 + 512 * 10))
GPT_GFLOP = 6e-9 * 16 * 128 * (4 * (12 * 256 * 256 + 128 * 256) + 256 * 256)  # Causal attention is half.
RESNET_GFLOP = 2 * 4.089  # For an image, as torchvision gives it.

PIPELINE_SHAPES = {
    "chain": "a chain of 16 serial stages",
    "fork-join": "a source, two branches of 6 serial stages, a join and a sink",
    "skewed": "a chain of 16 serial stages, one of them 8 times as heavy",
}
ITEMS_BY_MICROSECONDS = {0: 500_000, 1: 25_000, 10: 2_500}


def torch_mlp(mode: str) -> Contender:
    return Contender(f"PyTorch {mode}", Kind.TORCH, "torch_peer.py", f"mlp --mode {mode} --steps 300")


def mlp_suite() -> Suite:
    weir = Contender(
        "weir", Kind.BUILT, "weir-mlp", "--synthetic --stages 2 --micro-batches 8 --steps 300 --json"
    )
    pipeline, threads, whole = (torch_mlp(mode) for mode in ("pipeline", "threads", "whole"))
    return Suite(
        title="training a 784-512-512-512-10 MLP on batches of 256",
        cores=2,
        metrics=(STEP_TIME, PEAK_MEMORY),
        contenders=(weir, pipeline, threads, whole),
        targets=(
            Target("speed against PyTorch pipeline", STEP_TIME, pipeline, (weir,), "at least", 1.6),
            Target("speed against PyTorch threads", STEP_TIME, threads, (weir,), "at least", 1.0),
            Target("memory against PyTorch pipeline", PEAK_MEMORY, weir, (pipeline,), "under", 0.25),
        ),
        gflop=MLP_GFLOP,
    )


def replicas_suite() -> Suite:
    weir = Contender("weir", Kind.BUILT, "weir-mlp", "--synthetic --replicas 2 --steps 300 --json")
    ddp, pipeline, threads, whole = (torch_mlp(mode) for mode in ("ddp", "pipeline", "threads", "whole"))
    peers = (ddp, pipeline, threads, whole)
    return Suite(
        title="training the same MLP on two replicas",
        cores=2,
        metrics=(STEP_TIME, PEAK_MEMORY),
        contenders=(weir, *peers),
        targets=(
            Target("speed against PyTorch ddp", STEP_TIME, ddp, (weir,), "at least", 2.0),
            Target("time against PyTorch's best mode", STEP_TIME, weir, peers, "at most", 0.833),
        ),
        gflop=MLP_GFLOP,
    )


def gpt_suite() -> Suite:
    weir = Contender("weir", Kind.BUILT, "weir-gpt", "--synthetic --stages 2 --steps 18 --json")
    modes = {
        mode: Contender(f"PyTorch {mode}", Kind.TORCH, "torch_peer.py", f"gpt --mode {mode}")
        for mode in ("pipeline", "ddp", "compiled", "whole", "threads", "serial")
    }
    pipeline, peers = modes["pipeline"], tuple(modes.values())
    return Suite(
        title="training a transformer of 4 blocks of width 256 on batches of 16 x 128 bytes",
        cores=2,
        metrics=(STEP_TIME, PEAK_MEMORY),
        contenders=(weir, *peers),
        targets=(
            Target("speed against PyTorch pipeline", STEP_TIME, pipeline, (weir,), "at least", 1.25),
            Target("time against PyTorch's best mode", STEP_TIME, weir, peers, "at most", 0.909),
            Target("memory against PyTorch pipeline", PEAK_MEMORY, weir, (pipeline,), "under", 0.333),
        ),
        gflop=GPT_GFLOP,
    )


def processes_suite() -> Suite:
    flags = "--synthetic --stages 2 --steps 18 --json"
    one = Contender("weir, one process", Kind.BUILT, "weir-gpt", flags)
    two = Contender("weir, two processes", Kind.LAUNCHED, "weir-gpt", flags)
    pipeline = Contender("PyTorch pipeline", Kind.TORCH, "torch_peer.py", "gpt --mode pipeline")
    return Suite(
        title="training the same transformer with a process for each of two stages",
        cores=2,
        metrics=(STEP_TIME,),
        contenders=(two, one, pipeline),
        targets=(
            Target("time against one process", STEP_TIME, two, (one,), "at most", 1.1),
            Target("speed against PyTorch pipeline", STEP_TIME, pipeline, (two,), "at least", 1.15),
        ),
        helpers=("weir-tool",),
        gflop=GPT_GFLOP,
    )


def schedules_suite() -> Suite:
    flags = "--synthetic --stages 2 --micro-batches 8 --steps 30 --schedule"
    return Suite(
        title="training the same transformer on two stages, under each schedule",
        cores=2,
        metrics=(
            STEP_TIME,
            Metric("bubble_percent", "% bubble", decimals=1),
            Metric("planned_mib", "MiB planned", decimals=0),
        ),
        contenders=tuple(
            Contender(name, Kind.SCRIPT, "time_schedule.py", f"{flags} {name}")
            for name in ("gpipe", "1f1b", "interleaved", "zb-h1", "zb-v", "ssp")
        ),
        targets=(),
        note="The bubble is the share of the traced run in which a device was idle, as a mean over the two.",
        helpers=("weir-gpt", "weir-tool"),
    )


def resnet_suite(workload: str, title: str, arguments: str, gflop: float) -> Suite:
    weir = Contender("weir", Kind.BUILT, "weir-resnet", f"{arguments} --synthetic --json")
    peers = tuple(
        Contender(f"PyTorch {mode}", Kind.TORCH, "torch_peer.py", f"{workload} --mode {mode}")
        for mode in ("threads", "compiled", "serial")
    )
    return Suite(
        title=title,
        cores=2,
        metrics=(STEP_TIME, PEAK_MEMORY),
        contenders=(weir, *peers),
        targets=(Target("time against PyTorch's best mode", STEP_TIME, weir, peers, "at most", 0.769),),
        note="A time of 0.769 is 1.3 times the speed. Winograd's method saves weir some of the products.",
        gflop=gflop,
    )


def pipeline_suite(shape: str, microseconds: int) -> Suite:
    arguments = f"--shape {shape} --work {microseconds} --items {ITEMS_BY_MICROSECONDS[microseconds]}"
    arguments += " --steps-per-us {steps_per_us}"
    weir = Contender("weir", Kind.BUILT, "bench-weir", arguments)
    ideal = Contender("ideal", Kind.BUILT, "bench-ideal", arguments)
    flow_graph = Contender("oneTBB flow graph", Kind.BUILT, "bench-tbb-flow-graph", arguments)
    peers = (
        flow_graph,
        Contender("oneTBB parallel_pipeline", Kind.BUILT, "bench-tbb-pipeline", arguments),
        Contender("Taskflow Pipeline", Kind.TASKFLOW, "bench-taskflow", arguments),
    )
    targets = {
        0: (
            Target("speed against the flow graph", FIRING_TIME, flow_graph, (weir,), "at least", 2.0),
            Target("time against the best peer", FIRING_TIME, weir, peers, "at most", 0.667),
        ),
        1: (Target("share of ideal", FIRING_TIME, ideal, (weir,), "at least", 0.9),),
    }
    linear = "parallel_pipeline and Taskflow's Pipeline cannot fork, so they run the same stages in a line."
    return Suite(
        title=f"{PIPELINE_SHAPES[shape]}; {microseconds} microseconds of work a firing",
        cores=2,
        metrics=(FIRING_TIME,),
        contenders=(weir, *peers, ideal) if microseconds else (weir, *peers),
        targets=targets.get(microseconds, ()),
        ideal=ideal if microseconds else None,
        note=linear if shape == "fork-join" else "",
        helpers=(CALIBRATOR,),
    )


def gzip_suite() -> Suite:
    weir = Contender("weir-gzip", Kind.SCRIPT, "time_gzip.py", "weir")
    pigz = Contender("pigz", Kind.SCRIPT, "time_gzip.py", "pigz")
    return Suite(
        title="compressing 52 MB of the King James text at level 6",
        cores=2,
        metrics=(SECONDS, OUTPUT_SIZE),
        contenders=(weir, pigz),
        targets=(
            Target("time against pigz", SECONDS, weir, (pigz,), "at most", 1.05),
            Target("size against pigz", OUTPUT_SIZE, weir, (pigz,), "at most", 1.01),
        ),
        helpers=("weir-gzip",),
    )


def links_suite() -> Suite:
    speed = Metric("gb_per_second", "GB/s", decimals=2)
    weir, links, gloo = (
        Contender(name, Kind.BUILT, "bench-links", f"--part {part}")
        for name, part in (("weir", "job"), ("weir's links alone", "links"), ("bare Gloo", "gloo"))
    )
    return Suite(
        title="moving regions of 16 MiB between two processes on loopback",
        cores=2,
        metrics=(Metric("ms_per_region", "ms a region", decimals=2), speed),
        contenders=(weir, links, gloo),
        targets=(Target("bandwidth against bare Gloo", speed, weir, (gloo,), "at least", 0.8),),
        note="Each goes round two buffers on either side, and Gloo keeps both in flight.",
    )


def checkpoint_suite() -> Suite:
    save = Metric("save_seconds", "s to save", decimals=2)
    load = Metric("load_seconds", "s to load", decimals=2)
    cached = Metric("cached_load_seconds", "s to load from the page cache", decimals=2)
    weir, sharded, plain = (
        Contender(name, Kind.BUILT, "bench-checkpoint", arguments)
        for name, arguments in (("weir", ""), ("weir, 4 column shards", "--shards 4"), ("plain", "--plain"))
    )
    return Suite(
        title="saving and loading 1 GiB, in 64 tensors",
        cores=2,
        metrics=(save, load, cached),
        contenders=(weir, sharded, plain),
        targets=(
            Target("save against a write with fsync", save, weir, (plain,), "at most", 1.5),
            Target("load against a read", load, weir, (plain,), "at most", 1.5),
            Target("the same from the page cache", cached, weir, (plain,), "at most", 1.5),
        ),
    )


def compile_suite(shape: str, title: str) -> Suite:
    small, large = (
        Contender(f"{stages:,} stages", Kind.BUILT, "bench-compile", f"--shape {shape} --stages {stages}")
        for stages in (10_000, 100_000)
    )
    return Suite(
        title=f"building and compiling {title}",
        cores=2,
        metrics=(SECONDS,),
        contenders=(small, large),
        targets=(
            Target("seconds for 10,000 stages", SECONDS, small, (), "under", 1.0),
            Target("time of 100,000 against 10,000", SECONDS, large, (small,), "at most", 15.0),
        ),
    )


def mesh_compile_suite() -> Suite:
    plain, sharded = (
        Contender(f"ZeRO {zero}", Kind.BUILT, "bench-compile", f"--shape meshes --zero {zero}")
        for zero in (0, 3)
    )
    return Suite(
        title="building, compiling and proving 48 layers on 1,024 devices",
        cores=2,
        metrics=(SECONDS,),
        contenders=(plain, sharded),
        targets=(Target("seconds", SECONDS, plain, (), "under", 10),),
    )


def growth_suite() -> Suite:
    def tower(flags: str) -> Contender:
        return Contender(flags, Kind.BUILT, "bench-compile", f"--shape tower {flags}")

    pairs = {
        "layers": ("--layers 200", "--layers 2000"),
        "micro-batches": ("--layers 200 --micro-batches 80", "--layers 200 --micro-batches 800"),
        "stages": ("--layers 200 --parts 8", "--layers 200 --parts 80"),
        "replicas": ("--layers 200 --replicas 8", "--layers 200 --replicas 80"),
    }
    return Suite(
        title="building, cutting and compiling a tower of layers, with ten times as much of one thing",
        cores=2,
        metrics=(SECONDS,),
        contenders=tuple(tower(flags) for pair in pairs.values() for flags in pair),
        targets=tuple(
            Target(f"time for ten times the {what}", SECONDS, tower(large), (tower(small),), "at most", 12)
            for what, (small, large) in pairs.items()
        ),
    )


def memory_suite() -> Suite:
    ratio = Metric("ratio", "taken / planned", decimals=3)
    contenders = tuple(
        Contender(name, Kind.SCRIPT, "measure_memory.py", arguments)
        for name, arguments in (
            ("GPT", "weir-gpt --synthetic --stages 2 --steps 4 -- --width 8 --context 8"),
            ("ResNet-50", "weir-resnet train --synthetic --steps 3 -- --model tiny --size 32"),
        )
    )
    return Suite(
        title="the memory that training takes beyond that of a tiny job, against the plan",
        cores=2,
        metrics=(Metric("planned_mib", "MiB planned", decimals=0), PEAK_MEMORY, ratio),
        contenders=contenders,
        targets=tuple(Target(each.name, ratio, each, (), "at most", 1.05) for each in contenders),
        helpers=("weir-gpt", "weir-resnet"),
    )


def crowded_suite() -> Suite:
    gpt = "--synthetic --layers 8 --width 128 --micro-batches 16 --steps 12 --json --stages"
    resnet = "classify --synthetic --steps 20 --json"
    two = Contender("GPT, 2 stages", Kind.BUILT, "weir-gpt", f"{gpt} 2")
    eight = Contender("GPT, 8 stages", Kind.BUILT, "weir-gpt", f"{gpt} 8")
    two_crowded = Contender("GPT, 2 stages, crowded", Kind.SCRIPT, "time_crowded.py", f"weir-gpt {gpt} 2")
    threads = Contender("ResNet-50", Kind.BUILT, "weir-resnet", resnet)
    threads_crowded = Contender("ResNet-50, crowded", Kind.SCRIPT, "time_crowded.py", f"weir-resnet {resnet}")
    return Suite(
        title="more devices than cores, and a busy neighbour on each core",
        cores=2,
        metrics=(STEP_TIME,),
        contenders=(two, eight, two_crowded, threads, threads_crowded),
        targets=(
            Target("time of 8 devices against 2", STEP_TIME, eight, (two,), "at most", 1.1),
            Target("time of stages in a crowd", STEP_TIME, two_crowded, (two,), "at most", 2.2),
            Target("time of threads in a crowd", STEP_TIME, threads_crowded, (threads,), "at most", 2.2),
        ),
        note="The neighbours leave half of each core, so twice the time is in proportion.",
    )


def trace_suites() -> dict[str, Suite]:
    ratio = Metric("ratio", "traced / untraced", decimals=3)
    named = Metric("causes_named", "of 24 causes named", decimals=0)
    error = Metric("worst_error_percent", "% off, at worst", decimals=1)
    mlp, chain, runs, lone = (
        Contender(name, Kind.BUILT, "bench-trace-cost", arguments)
        for name, arguments in (
            ("MLP", "--part mlp"),
            ("empty chain", "--part chain"),
            ("default depths", "--part summary"),
            ("depth 1", "--part summary --depth 1"),
        )
    )
    advice = Contender("weir", Kind.BUILT, "bench-trace-advice", "")
    return {
        "trace-mlp": Suite(
            title="training the MLP with a trace and without",
            cores=2,
            metrics=(ratio,),
            contenders=(mlp,),
            targets=(Target("time against no trace", ratio, mlp, (), "under", 1.02),),
        ),
        "trace-chain": Suite(
            title="tracing a chain of 16 empty stages",
            cores=2,
            metrics=(FIRING_TIME,),
            contenders=(chain,),
            targets=(Target("ns a traced firing", FIRING_TIME, chain, (), "under", 100),),
        ),
        "trace-summary": Suite(
            title="reading and summarizing ten million firings",
            cores=2,
            metrics=(SECONDS, PEAK_MEMORY, Metric("file_mib", "MiB of trace", decimals=0)),
            contenders=(runs, lone),
            targets=(
                Target("seconds at depth 1", SECONDS, lone, (), "under", 10),
                Target("MiB at depth 1", PEAK_MEMORY, lone, (), "under", 1024),
            ),
        ),
        "trace-advice": Suite(
            title="summaries against planted causes, and predictions against reruns",
            cores=2,
            metrics=(named, error),
            contenders=(advice,),
            targets=(
                Target("causes named", named, advice, (), "at least", 24),
                Target("error of the worst prediction, in %", error, advice, (), "at most", 10),
            ),
        ),
    }


TRACE_SUITES = trace_suites()
PIPELINE_SUITES = {
    f"{shape}-{microseconds}us": pipeline_suite(shape, microseconds)
    for shape in PIPELINE_SHAPES
    for microseconds in ITEMS_BY_MICROSECONDS
}
COMPILE_SUITES = {
    "compile-chain": compile_suite("chain", "a chain"),
    "compile-forks": compile_suite("forks", "a graph with a fork and a join in every four stages"),
    "compile-meshes": mesh_compile_suite(),
    "compile-growth": growth_suite(),
}
SUITES = {
    "mlp": mlp_suite(),
    "replicas": replicas_suite(),
    "gpt": gpt_suite(),
    "processes": processes_suite(),
    "links": links_suite(),
    "schedules": schedules_suite(),
    "resnet50-infer": resnet_suite(
        "resnet50-infer", "ResNet-50 on single images", "classify --steps 33", RESNET_GFLOP
    ),
    "resnet50-train": resnet_suite(
        "resnet50-train",
        "training ResNet-50 on batches of 8",
        "train --steps 8",
        8 * (3 * RESNET_GFLOP - 0.236),
    ),
    "memory": memory_suite(),
    "crowded": crowded_suite(),
    **PIPELINE_SUITES,
    "gzip": gzip_suite(),
    "checkpoint": checkpoint_suite(),
    **COMPILE_SUITES,
    **TRACE_SUITES,
}
GROUPS = {"pipelines": list(PIPELINE_SUITES), "compile": list(COMPILE_SUITES), "trace": list(TRACE_SUITES)}
