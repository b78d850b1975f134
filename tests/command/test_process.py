"""What only a process of its own can show."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

EMKNN = [sys.executable, "-m", "emknn"]


def test_help_loads_no_numerical_library():
    line = [sys.executable, "-X", "importtime", "-m", "emknn", "classify", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {entry.split("|")[-1].strip() for entry in done.stderr.splitlines()}
    assert "click" in loaded
    assert not loaded & {"sklearn", "scipy", "numpy"}


def test_a_job_loads_neither_pandas_nor_statistics_but_can_later(corpus, write):
    script = (
        "import sys; from emknn.command.cli import cli;"
        "cli(['classify', sys.argv[1]], standalone_mode=False);"
        "assert not {'pandas', 'scipy.stats'} & sys.modules.keys();"
        "import pandas, sklearn.neighbors, scipy.stats; scipy.stats.rankdata([1])"
    )
    subprocess.run([sys.executable, "-c", script, write("in.csv", corpus.csv())], check=True)


def test_another_process_and_locale_give_the_same_bytes(chinese, write, run):
    write("in.csv", chinese.csv())
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = subprocess.run([*EMKNN, "classify", "in.csv"], capture_output=True, env=ascii_only)
    assert done.stdout == run("classify in.csv").stdout_bytes
    assert b"\r" not in done.stderr  # no progress bars off a terminal


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_old_output(stop, corpus, write, run):
    write("in.csv", corpus.csv())
    run("train in.csv -o model.emknn")
    write("many.csv", "text\n" + "bank loan\n" * 3_000_000)
    output = write("out/labelled.csv", "old")
    process = subprocess.Popen(
        [*EMKNN, "predict", "model.emknn", "many.csv", "-o", output],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # shells may ignore it
    )
    while process.poll() is None and len(os.listdir("out")) == 1:  # until the draft appears
        time.sleep(0.01)
    process.send_signal(stop)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + stop
    assert (os.listdir("out"), output.read_text()) == (["labelled.csv"], "old")


def test_a_terminal_gets_progress_bars(corpus, write):
    termios = pytest.importorskip("termios")
    write("in.csv", corpus.csv())
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([*EMKNN, "classify", "in.csv", "-o", "out.csv"], stderr=terminal, check=True)
    assert b"\rReading" in os.read(screen, 4096)
    assert Path("out.csv").exists()
    os.close(screen), os.close(terminal)
