"""Run the named groups of benchmarks, or all of them, and print a Markdown table."""

import sys

from benchmarks import files, servers, watching

GROUPS = {
    group.__name__: group
    for group in (
        *(files.core, files.memory, files.language, files.shapes, files.python, files.state),
        *(files.actors, files.studies, files.engines, watching.dashboard),
        *(servers.to_redis, servers.to_kafka, servers.to_postgres),
    )
}


def figure(value):
    return f"{float(f'{value:.3g}'):,.{0 if value >= 100 else 1}f}"


if unknown := set(sys.argv[1:]) - set(GROUPS):
    sys.exit(f"unknown groups {sorted(unknown)}; choose from {', '.join(GROUPS)}")
print("| Work | Unit | desflow | Compared with | Its figure | Ratio | Target |")
print("|---|---|--:|---|--:|--:|--:|")
for name in sys.argv[1:] or GROUPS:
    for work, unit, ours, other, theirs, target in GROUPS[name]():
        cells = [work, unit, figure(ours), other or "", figure(theirs) if theirs else "", "", ""]
        if theirs and unit != "ms at p99":
            cells[5] = f"{ours / theirs:.2f}" if ours < 10 * theirs else figure(ours / theirs)
        if target:
            cells[6] = f"{target}{'' if ours / theirs >= target else ' (missed)'}"
        print("|", " | ".join(cells), "|", flush=True)
