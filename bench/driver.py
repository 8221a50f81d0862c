"""Runs weir and its peers in turns, several times, and prints the ratios.

A missed target is reported, but is no failure: the exit status is 1 only if something could not be measured.
"""

import argparse
import json
import math
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from machine import choose_cpus, cpu_model, processor_ticks
from report import Round, summarize
from suites import CALIBRATOR, GFLOPS, GROUPS, PEAK, SUITES, Contender, Kind, Metric, Suite
from taskflow_install import PREFIX_VARIABLE, provide_taskflow
from torch_install import installed_python

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "build" / "release" / "bin"
BUILT_KINDS = (Kind.BUILT, Kind.LAUNCHED, Kind.TASKFLOW)
NAMES = ", ".join([*SUITES, *GROUPS])
RUN_LIMIT_SECONDS = 900


class BenchError(Exception):
    pass


def last_line_of(command: list[str]) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=RUN_LIMIT_SECONDS, check=False)
    if result.returncode != 0:
        raise BenchError(
            f"{shlex.join(command)} ended with status {result.returncode}:\n{result.stderr.rstrip()}"
        )
    return result.stdout.rstrip().rpartition("\n")[2]


def torch_version(python: str) -> str:
    try:
        return last_line_of([python, "-c", "import torch; print(torch.__version__)"])
    except (BenchError, OSError) as error:
        raise BenchError(f"{python} is not a Python with PyTorch: {error}") from error


@dataclass
class Setup:
    """What was installed and measured for the contenders, before any of them runs."""

    torch_python: str
    lacks_taskflow: bool = False
    steps_per_us: int = 0

    def can_run(self, contender: Contender) -> bool:
        return not (self.lacks_taskflow and contender.kind is Kind.TASKFLOW)

    def command_for(self, contender: Contender) -> list[str]:
        arguments = shlex.split(contender.arguments.format(steps_per_us=self.steps_per_us))
        if contender.kind in BUILT_KINDS:
            launcher = [str(PROGRAMS / "weir"), "launch", "-n", "2", "--"]
            command = [str(PROGRAMS / contender.program), *arguments]
            return launcher + command if contender.kind is Kind.LAUNCHED else command
        python = self.torch_python if contender.kind is Kind.TORCH else sys.executable
        return [python, str(ROOT / "bench" / contender.program), *arguments]


def prepare(suites: list[Suite], torch_python: str) -> Setup:
    contenders = [contender for suite in suites for contender in suite.contenders]
    kinds = {contender.kind for contender in contenders}
    setup = Setup(torch_python, lacks_taskflow=Kind.TASKFLOW in kinds and not provide_taskflow())
    if Kind.TORCH in kinds:
        setup.torch_python = torch_python or str(installed_python(ROOT / "build" / "torch"))
        print(f"PyTorch: {torch_version(setup.torch_python)}", flush=True)
    programs = {helper for suite in suites for helper in suite.helpers}
    programs.update(PEAK.program for suite in suites if suite.gflop)
    programs.update(each.program for each in contenders if each.kind in BUILT_KINDS and setup.can_run(each))
    subprocess.run([str(ROOT / "scripts" / "build"), *sorted(programs)], stdout=sys.stderr, check=True)
    if CALIBRATOR in programs:
        setup.steps_per_us = int(last_line_of([str(PROGRAMS / CALIBRATOR)]))
        print(f"Work: {setup.steps_per_us} steps a microsecond", flush=True)
    return setup


def measure(command: list[str], cpus: list[int], metrics: tuple[Metric, ...]) -> dict[Metric, float]:
    line = last_line_of(["taskset", "--cpu-list", ",".join(map(str, cpus)), *command])
    wanted = " and ".join(metric.key for metric in metrics)
    complaint = (
        f"{shlex.join(command)} must end with a line of JSON that has a positive {wanted}, not {line!r}"
    )
    try:
        reported = json.loads(line)
        values = {metric: float(reported[metric.key]) for metric in metrics}
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(complaint) from error
    if not all(0 < value < math.inf for value in values.values()):
        raise BenchError(complaint)
    return values


def run_round(suite: Suite, number: int, cpus: list[int], setup: Setup) -> Round:
    # Each round starts one contender later, so that none always runs first.
    contenders = list(filter(setup.can_run, suite.contenders))
    first = number % len(contenders)
    results: Round = {}
    if suite.gflop:
        results[PEAK] = measure(setup.command_for(PEAK), cpus, (GFLOPS,))
    for contender in contenders[first:] + contenders[:first]:
        values = results[contender] = measure(setup.command_for(contender), cpus, suite.metrics)
        figures = ", ".join(
            f"{value:.{metric.decimals}f} {metric.heading}" for metric, value in values.items()
        )
        print(f"round {number + 1}, {contender.name}: {figures}", file=sys.stderr)
    return results


def run_suites(suites: dict[str, Suite], round_count: int, torch_python: str) -> None:
    print(f"CPU: {cpu_model()}", flush=True)
    setup = prepare(list(suites.values()), torch_python)
    for name, suite in suites.items():
        cpus = choose_cpus(suite.cores)
        before = processor_ticks()
        rounds = [run_round(suite, number, cpus, setup) for number in range(round_count)]
        stolen, wanted = (now - then for now, then in zip(processor_ticks(), before, strict=True))
        print(f"\n{name}: {suite.title}")
        print(f"Cores: {len(cpus)}, with {stolen / max(wanted, 1):.0%} of their time taken by a hypervisor.")
        print(f"Rounds: {round_count}. Figures are medians, with their range.\n")
        print(summarize(suite, rounds), flush=True)
    if setup.lacks_taskflow:
        raise BenchError("Taskflow could not be had, so it was not measured")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {NAMES} (default: all)")
    parser.add_argument(
        "--rounds", type=int, default=5, metavar="N", help="runs of each program (default: 5)"
    )
    parser.add_argument(
        "--python",
        default=os.environ.get("WEIR_TORCH_PYTHON", ""),
        metavar="PATH",
        help="a Python with PyTorch (default: $WEIR_TORCH_PYTHON, or one that is installed into build/torch)",
    )
    parser.add_argument(
        "--taskflow",
        type=Path,
        default=os.environ.get(PREFIX_VARIABLE) or None,
        metavar="PREFIX",
        help=f"holds include/taskflow (default: ${PREFIX_VARIABLE}, or it is installed into build/taskflow)",
    )
    args = parser.parse_args()
    args.suites = [name for given in args.suites for name in GROUPS.get(given, [given])]
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    for name in args.suites:
        if name not in SUITES:
            parser.error(f'there is no suite "{name}"; the suites are: {NAMES}')
    return args


def main() -> int:
    args = parse_arguments()
    if args.taskflow:
        os.environ[PREFIX_VARIABLE] = str(args.taskflow.resolve())  # CMake reads it too.
    try:
        run_suites({name: SUITES[name] for name in args.suites or SUITES}, args.rounds, args.python)
    except (BenchError, OSError, subprocess.SubprocessError) as error:
        print(f"weir: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
