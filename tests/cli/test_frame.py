"""What all commands share: help, start-up, and that no earlier file is lost."""

import os
import re
import resource
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest

from ringfence.cli import COMMANDS
from ringfence.simulation import ATTACKS

RINGFENCE = [sys.executable, "-m", "ringfence"]


def imported_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *RINGFENCE[1:], *arguments], capture_output=True, text=True, check=True
    )
    return set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(run, command):
    assert f"Usage: ringfence {command}" in run(f"{command} --help").text
    assert command in run("--help").text


def test_help_imports_nothing_heavy():
    modules = imported_by("--help")
    assert "typer" in modules
    assert not modules & {"numpy", "polars", "numba", "sklearn"}


def test_checking_does_not_import_scikit_learn(run, flows):
    modules = imported_by("check", "web.fence", "flows.csv", "-o", "out.csv")
    assert "polars" in modules
    assert "sklearn" not in modules


def test_a_shell_can_complete_commands():
    asked = {"_RINGFENCE_COMPLETE": "complete_bash", "COMP_WORDS": "ringfence fit --detector fo", "COMP_CWORD": "3"}
    assert subprocess.run(RINGFENCE, env=os.environ | asked, capture_output=True, text=True).stdout.split() == [
        "forest"
    ]


def test_the_demo_explains_each_attack(run):
    text = run("demo").text
    assert "simulated" in text
    for attack in ATTACKS:
        assert float(re.search(rf"{attack} ([\d.]+)% \w+ is [\d.]+(;| while) ", text)[1]) > 80


@pytest.mark.parametrize(
    "command",
    [
        "fit flows.csv -o flows.csv",
        "fit . -o flows.csv",
        "check web.fence flows.csv -o ./flows.csv",
        "check web.fence flows.csv -o web.fence",
        "allow web.fence flows.csv -o web.fence",
        "allow web.fence flows.csv -o flows.csv",
        "rules web.fence --json -o web.fence",
        "export web.fence --to sql -o web.fence",
        "flows flows.csv -o flows.csv",
    ],
)
def test_no_command_overwrites_its_input(run, flows, command):
    before = contents()
    assert "also an input" in run(command, code=2).text
    assert contents() == before


@pytest.mark.parametrize("model", ["flows.csv", "cut.fence", "absent.fence", "."])
def test_a_bad_model_gets_one_message(run, flows, model):
    Path("cut.fence").write_bytes(Path("web.fence").read_bytes()[:-100])
    result = run(f"check {model} flows.csv -o out.csv", code=2)
    assert re.fullmatch(f"Error: .*{model}.*\n", result.output)


@pytest.mark.parametrize(
    "command",
    [
        "allow web.fence flows.csv -o out.fence",
        "check web.fence flows.csv -o out.csv",
        "check web.fence flows.csv -o out.parquet",
    ],
)
def test_a_full_disk_leaves_earlier_files_whole(run, flows, command):
    run(command)
    before, limits = contents(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))  # writes past this fail, as on a full disk
    try:
        result = run(command, code=2)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "Cannot write out." in result.text
    assert contents() == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interruption_leaves_earlier_files_whole(run, flows, stop):
    Path("out.csv").write_text("earlier")
    before = contents()
    command = [*RINGFENCE, "check", "web.fence", *["flows.csv"] * 200, "-o", "out.csv"]
    heeding = partial(signal.signal, stop, signal.SIG_DFL)  # The tests themselves may run under `nohup`.
    with subprocess.Popen(command, stderr=subprocess.PIPE, preexec_fn=heeding) as process:
        while process.poll() is None and not any(path.stat().st_size for path in Path().glob(".*/*")):
            time.sleep(0.01)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 128 + stop
    assert contents() == before


def test_a_closed_pipe_ends_quietly(run, flows):
    command = [*RINGFENCE, "check", "web.fence", *["flows.csv"] * 20]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 128 + signal.SIGPIPE


def test_files_are_written_though_nobody_reads_the_summary(run, flows):
    command = [*RINGFENCE, "check", "web.fence", "flows.csv", "-o", "out.csv", "--fail-on-anomaly"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 1  # It went on past its summary.
    Path("out.csv").unlink()
    closed = subprocess.run(command[:-1], preexec_fn=lambda: os.close(1))
    assert (closed.returncode, Path("out.csv").exists()) == (0, True)


def test_a_bug_has_an_exit_code_of_its_own(run, flows):
    program = "import ringfence.cli as cli, ringfence.model as model; model.load_model = None; cli.main()"
    done = subprocess.run([sys.executable, "-c", program, "rules", "web.fence"], capture_output=True, text=True)
    assert done.returncode == 70
    assert "TypeError" in done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_standard_output_on_a_full_disk_gets_one_message(run, flows):
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*RINGFENCE, "rules", "web.fence"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: Cannot finish: No space left on device.\n")
