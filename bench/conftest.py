import pytest
from harness import Result, run_race

import emknn

LINES = []


@pytest.fixture
def report():
    """report(text) adds a line, such as an accuracy, to the closing summary."""
    return LINES.append


@pytest.fixture
def race(benchmark, request):
    """race(ours, {"peer": call, ...}, agree, target="2x") times calls that take no arguments.

    agree(our_answer, their_answer) asserts. A peer imports its library inside its call, and is
    reported as absent if that fails. `per` divides the times, say by a number of iterations.
    """

    def run(ours, peers, agree, target="", per=1):
        result = Result(request.node.name.removeprefix("test_"), target)
        LINES.append(run_race(benchmark, result, ours, peers, agree, per))
        return result

    return run


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section(f"emknn beside its peers: {emknn.info()}")
    for line in LINES:
        terminalreporter.line(str(line))
