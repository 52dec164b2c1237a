"""The cache and the processes, with a stand-in for CmdStan whose makefile takes no time."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from animalbayes.common.errors import EngineError, InputError
from animalbayes.stan.sampling.toolchain import executable, require_cmdstan

MAKEFILE = """%: %.stan
\techo $$$$ >> builds; echo half > $@; sh $< && cp $< $@
"""
COMPILE = "import sys; from animalbayes.stan.sampling.toolchain import executable; executable(sys.argv[1])"


@pytest.fixture
def cmdstan(tmp_path, monkeypatch):
    """Its programs are shell scripts, which run as they are compiled."""
    folder = tmp_path / "cmdstan"
    folder.mkdir()
    (folder / "makefile").write_text(MAKEFILE)
    monkeypatch.setenv("CMDSTAN", str(folder))
    monkeypatch.setenv("ANIMALBAYES_CACHE", str(tmp_path / "my cache"))
    return folder


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process_id):
    state = subprocess.run(["ps", "-o", "stat=", "-p", process_id], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def test_a_program_is_built_once_even_by_several_callers(cmdstan):
    with ThreadPoolExecutor(3) as pool:
        [built] = set(pool.map(executable, ["sleep 0.2"] * 3))
    assert built.read_text() == "sleep 0.2"
    assert executable("true") != built
    assert len((cmdstan / "builds").read_text().split()) == 2


def test_programs_that_differ_only_in_their_comments_share_an_executable(cmdstan):
    assert executable("true  // of mass") == executable("true // of tarsus")
    assert executable('true "//" one') != executable('true "//" two')


def test_a_failed_build_is_reported_and_not_cached(cmdstan):
    for _ in range(2):
        with pytest.raises(EngineError, match="(?s)Compiling the Stan program failed.*no such type"):
            executable("echo no such type; false")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_build_leaves_no_process_and_nothing_broken(cmdstan, tmp_path, number):
    code, builds = "test -f quick || sleep 100", cmdstan / "builds"
    with subprocess.Popen(
        [sys.executable, "-c", COMPILE, code],
        cwd=tmp_path,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as caller:
        eventually(lambda: builds.exists() and builds.read_text())
        os.kill(caller.pid, number)
        assert caller.wait(30) != 0
    eventually(lambda: not is_running(builds.read_text().strip()))
    (cmdstan / "quick").touch()
    assert executable(code).read_text() == code


def test_without_cmdstan_the_error_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.delenv("CMDSTAN", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(InputError, match="conda install -c conda-forge cmdstan"):
        require_cmdstan()
    (tmp_path / "bin" / "cmdstan").mkdir(parents=True)
    (tmp_path / "bin" / "cmdstan" / "makefile").touch()
    assert require_cmdstan() == tmp_path / "bin" / "cmdstan"
