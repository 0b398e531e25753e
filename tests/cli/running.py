"""Running a command that must succeed, through the `wauc` fixture."""

import json

JUDGE = "--label bad --score p --costs ratio:5,20"


def run(wauc, line):
    outcome = wauc(*line.split())
    assert outcome.status == 0, outcome.err
    return outcome


def figures(wauc, line):
    return json.loads(run(wauc, f"{line} --json").out)
