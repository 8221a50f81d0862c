"""Usage: PROGRAM FLAGS... -- SMALL_FLAGS...

Runs one of weir's programs as it is and with a tiny job, which gives its baseline: code, stacks and the like.
Prints how much more memory the first run took, over how much more it planned.
"""

import json
import subprocess
import sys
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent.parent / "build" / "release" / "bin"


def planned_and_taken(program: str, flags: list[str]) -> tuple[float, float]:
    report = json.loads(subprocess.check_output([PROGRAMS / program, *flags, "--json"]).splitlines()[-1])
    return report["planned_mib"], report["peak_rss_mib"]


def main() -> None:
    program, *flags = sys.argv[1:]
    split = flags.index("--")
    planned, taken = planned_and_taken(program, flags[:split])
    least_planned, least_taken = planned_and_taken(program, flags[:split] + flags[split + 1 :])
    ratio = (taken - least_taken) / (planned - least_planned)
    print(json.dumps({"planned_mib": planned, "peak_rss_mib": taken, "ratio": ratio}))


if __name__ == "__main__":
    main()
