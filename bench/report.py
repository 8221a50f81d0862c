"""Turns the rounds of a suite into tables."""

import statistics
from collections.abc import Sequence
from itertools import zip_longest

from suites import GFLOPS, PEAK, STEP_TIME, Contender, Metric, Suite, Target

Round = dict[Contender, dict[Metric, float]]


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip_longest(*rows, fillvalue="")]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def median_and_range(values: Sequence[float], decimals: int) -> str:
    return (
        f"{statistics.median(values):.{decimals}f} ({min(values):.{decimals}f} to {max(values):.{decimals}f})"
    )


def contender_row(suite: Suite, contender: Contender, rounds: Sequence[Round]) -> list[str]:
    if contender not in rounds[0]:
        return [contender.name, "not measured"]
    cells = [
        median_and_range([results[contender][metric] for results in rounds], metric.decimals)
        for metric in suite.metrics
    ]
    if suite.ideal:
        time = suite.metrics[0]
        shares = [100 * results[suite.ideal][time] / results[contender][time] for results in rounds]
        cells.append(median_and_range(shares, 1))
    if suite.gflop:
        shares = [
            1e5 * suite.gflop / results[contender][STEP_TIME] / results[PEAK][GFLOPS] for results in rounds
        ]
        cells.append(median_and_range(shares, 1))
    return [contender.name, *cells]


def target_row(target: Target, rounds: Sequence[Round]) -> list[str]:
    wanted = f"{target.relation} {target.bound}"
    if not all(contender in rounds[0] for contender in (target.numerator, *target.denominators)):
        return [target.title, "", wanted, "NOT MEASURED"]
    # Ratios are taken within a round, whose runs met nearly the same load on the machine.
    ratios = [
        results[target.numerator][target.metric]
        / min((results[contender][target.metric] for contender in target.denominators), default=1)
        for results in rounds
    ]
    verdict = "met" if target.is_met(statistics.median(ratios)) else "MISSED"
    return [target.title, median_and_range(ratios, 2), wanted, verdict]


def summarize(suite: Suite, rounds: Sequence[Round]) -> str:
    measured = [["Program", *(metric.heading for metric in suite.metrics)]]
    if suite.ideal:
        measured[0].append("% of ideal")
    if suite.gflop:
        peak = median_and_range([results[PEAK][GFLOPS] for results in rounds], 0)
        measured[0].append(f"% of {peak} GFLOP/s")
    measured += (contender_row(suite, contender, rounds) for contender in suite.contenders)
    judged = [["Target", "found", "wanted", ""]]
    judged += (target_row(target, rounds) for target in suite.targets)
    return "\n\n".join(filter(None, [table(measured), suite.note, table(judged) if suite.targets else ""]))
