"""Tests `tfpatch run --workers`, with plain scripts as the workers."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tfpatch import Error, workers
from tfpatch.conftest import CORE, SERIES, SHOW, TOY, make_wheel, write
from tfpatch.workers import cluster, command

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux guards ports")

PRELUDE = """import fcntl, json, os, signal, socket, subprocess, sys, time
config = json.loads(os.environ["TF_CONFIG"])
index, addresses = config["task"]["index"], config["cluster"]["worker"]

def stay():
    '''Starts a child, and says so. The file is locked for as long as either lives.'''
    file = os.open("alive", os.O_CREAT)
    fcntl.flock(file, fcntl.LOCK_SH)
    subprocess.Popen(["sleep", "100"], pass_fds=[file])
    open(f"up{index}", "w").close()
    print("up")

def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)
"""


def script(code):
    return [sys.executable, "-c", PRELUDE + code]


def run(code, count=2, restarts=0, **options):
    return command.run(lambda: workers.Workers(script(code), count, **options), restarts)


def assert_none_is_left():
    with open("alive") as file:
        for _ in range(1000):  # A kill takes a moment.
            try:
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.01)
    pytest.fail("a worker, or its child, still runs")


@pytest.fixture(autouse=True)
def _no_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.delenv("TF_CONFIG", raising=False)


def test_the_command_line_gives_each_worker_the_chosen_code(stock):
    printed = stock.tfpatch("run", "--workers=2", "--without=answer", "--", "python", "-c", SHOW)
    assert sorted(printed.splitlines()) == ["[worker 0] 41 hello", "[worker 1] 41 hello"]
    flags = ["--workers", "1", "--restarts", "1"]
    printed = stock.tfpatch("run", *flags, "--", "sh", "-c", "echo try; exit 7", status=7)
    assert printed.count("[worker 0] try\n") == 2


def test_bad_arguments(stock):
    for arguments, message in [
        ("--workers=0 -- python", "1 or more, not 0"),
        ("--workers=2 --restarts=-1 -- python", "0 or more, not -1"),
        ("--restarts=1 -- python", "add --workers"),
        ("--grace=0 -- python", "--grace is for workers"),
        ("--open-ports -- python", "--open-ports is for workers"),
        ("--workers=2 --grace=nan -- python", "0 or more, not nan"),
        ("--workers=2 -- absent", "no such program"),
    ]:
        assert message in stock.tfpatch("run", *arguments.split(), status=2)


def test_workers_reach_each_other_at_their_addresses(capfd, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", "{}")
    code = """
def address(i): return "127.0.0.1", int(addresses[i].removeprefix("127.0.0.1:"))
from tfpatch.workers import ports
both = ports._socket_like_grpc().family == socket.AF_INET6
options = {"family": socket.AF_INET6, "dualstack_ipv6": True} if both else {}
server = socket.create_server(("", address(index)[1]), reuse_port=True, **options)
open(f"up{index}", "w").close()
wait_for(f"up{(index + 1) % 3}")
socket.create_connection(address((index + 1) % 3)).send(b"%d" % index)
print(config["task"]["type"], "heard", server.accept()[0].recv(1).decode())"""
    assert run(code, 3) == 0
    out, err = capfd.readouterr()
    heard = [f"[worker {i}] worker heard {(i - 1) % 3}" for i in range(3)]
    assert sorted(out.splitlines()) == heard and "replaces the TF_CONFIG" in err


def test_every_line_is_marked_whole_and_on_its_stream(capfdbinary):
    code = r"""
for n in range(3000): os.write(1, b"%d" % n); os.write(1, b" \xff\n")
os.write(2, b"1/2\r2/2\r\n" + b"x" * 100000 + repr(sys.stdin.read()).encode())"""
    assert run(code) == 0
    out, err = (text.splitlines(keepends=True) for text in capfdbinary.readouterr())
    assert (len(out), len(err)) == (6000, 6)
    for mark in (b"[worker 0] ", b"[worker 1] "):
        own = [line.removeprefix(mark) for line in out + err if line.startswith(mark)]
        assert own[:3000] == [b"%d \xff\n" % n for n in range(3000)]
        assert own[3000:] == [b"1/2\r", b"2/2\r\n", b"x" * 100000 + b"''\n"]


@pytest.mark.parametrize("end, status", [("sys.exit(3)", 3), ("os.kill(os.getpid(), 9)", 137)])
def test_a_failure_ends_workers_that_ignore_sigterm(capfd, end, status):
    code = "signal.signal(signal.SIGTERM, signal.SIG_IGN); stay()\n"
    code += f"if index: wait_for('up0'); print('last words'); {end}\ntime.sleep(100); print('late')"
    assert run(code, grace=0.1) == status
    out, err = capfd.readouterr()
    assert "[worker 1] last words" in out and "late" not in out
    assert "error: worker 1" in err and f"(status {status})" in err
    assert_none_is_left()


def test_a_worker_that_succeeds_early_ends_no_other(capfd):
    assert run("stay()\nif index: wait_for('up0'); time.sleep(0.3); print('done')") == 0
    assert "[worker 1] done" in capfd.readouterr().out
    assert_none_is_left()


@pytest.mark.parametrize("restarts, status, tries", [(1, 2, 2), (5, 0, 3)])
def test_restarts(capfd, restarts, status, tries):
    code = """
with open(f"tries{index}", "a") as file: file.write("x"); tries = file.tell()
print("try", tries); open(f"try{index}{tries}", "w").close()
if tries < 3:
    wait_for(f"try0{tries}") if index else time.sleep(100)
    sys.exit(tries)"""
    assert run(code, restarts=restarts) == status
    out, err = capfd.readouterr()
    expected = [f"[worker {i}] try {n + 1}" for i in range(2) for n in range(tries)]
    assert sorted(out.splitlines()) == expected
    assert err.count("starting all workers again") == tries - 1


@pytest.mark.parametrize(
    "name, status", [("SIGINT", 130), ("SIGTERM", 143), ("SIGHUP", -1), ("SIGKILL", -9)]
)
def test_a_signal_leaves_no_process_and_restarts_none(stock, name, status):
    code = """
for s in (signal.SIGINT, signal.SIGTERM): signal.signal(s, lambda n, _: sys.exit(f"got {n}"))
stay(); time.sleep(100)"""
    command = stock.command("run", "--workers=2", "--restarts=1", "--", *script(code))
    number = getattr(signal, name)

    def as_in_a_terminal():
        for inherited in (signal.SIGINT, signal.SIGHUP):
            signal.signal(inherited, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, preexec_fn=as_in_a_terminal, **pipes) as launcher:
        assert [launcher.stdout.readline()[-3:] for _ in "ab"] == ["up\n"] * 2
        launcher.send_signal(number)
        rest = launcher.communicate(timeout=60)[0]
    assert launcher.returncode == status and "again" not in rest
    assert rest.count(f"] got {number:d}\n") == (2 if status > 0 else 0)
    assert_none_is_left()


@contextlib.contextmanager
def launched(stock, *arguments):
    """The command line as a shell's job, once two workers are up."""
    words = stock.command("run", "--workers=2", *arguments)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(words, preexec_fn=os.setpgrp, **pipes) as launcher:
        try:
            assert [launcher.stdout.readline()[-3:] for _ in "ab"] == ["up\n"] * 2
            yield launcher
        finally:
            launcher.kill()
    assert_none_is_left()


@pytest.mark.slow
def test_the_grace_is_long_also_behind_a_shell(stock):
    code = """
signal.signal(signal.SIGTERM, lambda *_: time.sleep(6) or sys.exit("saved"))
stay(); time.sleep(100)"""
    with launched(stock, "--", "sh", "-c", '"$@"; exit', "sh", *script(code)) as launcher:
        launcher.terminate()
        assert launcher.stdout.read().count("] saved\n") == 2 and launcher.wait() == 143


def test_a_repeated_sigterm_leaves_them_their_grace(stock):
    code = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGUSR1]); stay()
signal.sigwait([signal.SIGTERM]); print("saving")
signal.sigwait([signal.SIGUSR1]); print("saved")"""
    with launched(stock, "--", *script(code)) as launcher:
        launcher.terminate()
        assert [launcher.stdout.readline()[-7:] for _ in "ab"] == ["saving\n"] * 2
        launcher.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            launcher.wait(0.5)
        launcher.send_signal(signal.SIGUSR1)
        assert launcher.stdout.read().count("] saved\n") == 2 and launcher.wait() == 143


def test_none_is_left_after_a_notice_to_all_processes_of_a_job(stock):
    code = """
signal.signal(signal.SIGUSR1, signal.SIG_IGN); open(f"deaf{index}", "w")
wait_for(f"deaf{1 - index}"); os.killpg(0, signal.SIGUSR1); stay(); time.sleep(20)"""
    with launched(stock, "--", *script(code)) as launcher:
        launcher.kill()


def test_the_grace_can_be_set(stock):
    code = "signal.signal(signal.SIGTERM, lambda *_: time.sleep(20) or print('late')); stay()"
    with launched(stock, "--grace=0.1", "--", *script(f"{code}; time.sleep(100)")) as launcher:
        launcher.terminate()
        assert "late" not in launcher.stdout.read() and launcher.wait() == 143


def test_a_schedulers_signals_reach_the_workers_and_not_their_children(stock):
    code = """
notices = [signal.SIGUSR1, signal.SIGUSR2]
child = subprocess.Popen(["sleep", "100"])
signal.pthread_sigmask(signal.SIG_BLOCK, notices); stay()
for _ in notices: print(signal.sigwait(notices).name, child.poll())"""
    with launched(stock, "--", *script(code)) as launcher:
        for number in (signal.SIGUSR1, signal.SIGUSR2):
            launcher.send_signal(number)
            for _ in "ab":
                assert launcher.stdout.readline().endswith(f"{number.name} None\n")
        assert launcher.wait() == 0


def test_ctrl_z_stops_the_workers_and_fg_continues_them(stock, here):
    def wait_until(state, pids):
        for _ in range(6000):
            if all(Path(f"/proc/{pid}/stat").read_text().split()[2] == state for pid in pids):
                return
            time.sleep(0.01)
        pytest.fail(f"not all are in the state {state}")

    code = "open(f'pid{os.getpid()}', 'w'); stay(); time.sleep(100)"
    with launched(stock, "--", *script(code)) as launcher:
        pids = [launcher.pid, *(path.name[3:] for path in here.glob("pid*"))]
        for number, state in [(signal.SIGTSTP, "T"), (signal.SIGCONT, "S"), (signal.SIGTSTP, "T")]:
            launcher.send_signal(number)
            wait_until(state, pids)
        # A job that is killed while it is stopped leaves nothing either.


def test_workers_are_told_to_stay_on_loopback_unless_the_ports_are_open(stock, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "eth")
    show = ["--", "sh", "-c", "echo $NCCL_SOCKET_IFNAME $TF_GRPC_REUSE_PORT"]
    assert stock.tfpatch("run", "--workers=1", *show) == "[worker 0] =lo true\n"
    assert stock.tfpatch("run", "--workers=1", "--open-ports", *show) == "[worker 0] eth\n"


def test_a_tensorflow_that_cannot_share_a_port(env, root, here):
    write(root, {"series.toml": SERIES.replace('"2.12"', '"2.0"')})
    env.unpack(make_wheel(here, version="2.2.3", files=TOY | {"toy/old_core.py": CORE}))
    assert "--open-ports" in env.tfpatch("run", "--workers=1", "--", "true", status=2)
    env.tfpatch("run", "--workers=1", "--open-ports", "--", "true")


def test_an_interrupt_while_a_failure_ends_the_others_restarts_none(monkeypatch):
    def show(line):
        if line.text == "ending\n":
            raise KeyboardInterrupt

    monkeypatch.setattr(command, "show", show)
    code = "signal.signal(signal.SIGTERM, lambda *_: print('ending') or sys.exit()); stay()\n"
    with pytest.raises(KeyboardInterrupt):
        run(code + "if index: wait_for('up0'); os._exit(1)\ntime.sleep(100)", restarts=1, grace=1)


def test_a_second_interrupt_kills_at_once(monkeypatch):
    def show(line):
        raise KeyboardInterrupt

    monkeypatch.setattr(command, "show", show)
    with pytest.raises(KeyboardInterrupt):
        run("signal.signal(signal.SIGINT, print); stay(); time.sleep(100)", 1, grace=100)
    assert_none_is_left()


def test_a_timeout():
    with workers.Workers(script("time.sleep(100)"), 2, timeout=0.1) as group:
        with pytest.raises(TimeoutError, match=r"0\.1 s"):
            list(group.lines())
        assert [process.returncode for process in group.processes] == [-signal.SIGTERM] * 2


def test_a_caller_can_talk_to_the_workers_and_leave():
    code = "stay(); print(input() * (index + 1)); time.sleep(100)"
    with workers.Workers(script(code), 2, stdin=subprocess.PIPE) as group:
        for process in group.processes:
            process.stdin.write(b"a\n")
        answers = (line for line in group.lines() if line.text != "up\n")
        assert {next(answers), next(answers)} == {(0, "stdout", "a\n"), (1, "stdout", "aa\n")}
    assert_none_is_left()


def shares(count, **env):
    return [own.get("CUDA_VISIBLE_DEVICES") for own in cluster.environments(range(count), env)]


@pytest.mark.parametrize(
    "visible, expected, idle",
    [
        ("3,1,0,2", ["3,1", "0,2"], ""),
        ("GPU-a, MIG-b, 7", ["GPU-a", "MIG-b"], "7"),
        ("0,1,-1,2", ["0", "1"], ""),
        ("-1", ["-1", "-1"], ""),
        ("", ["", ""], ""),
    ],
)
def test_the_visible_gpus_are_shared_out(capfd, visible, expected, idle):
    assert shares(2, CUDA_VISIBLE_DEVICES=visible) == expected
    assert capfd.readouterr().err.partition("stay idle: ")[2].strip() == idle


CARD = "GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-{})"
INSTANCE = "  MIG 1g.5gb      Device  0: (UUID: MIG-{})"


def list_gpus(folder, *lines):
    write(folder, {"nvidia-smi": "\n".join(["#!/bin/sh", *(f"echo '{x}'" for x in lines)])})
    (folder / "nvidia-smi").chmod(0o755)


def test_each_worker_gets_one_instance_of_a_split_card(here, capfd):
    instances = [INSTANCE.format(name) for name in ("1", "GPU-a/7/0", "3")]
    list_gpus(here, CARD.format("a"), *instances, CARD.format("b"))
    assert shares(4, PATH=str(here)) == ["MIG-1", "MIG-GPU-a/7/0", "MIG-3", "GPU-b"]
    assert shares(2, PATH=str(here)) == ["MIG-1", "MIG-GPU-a/7/0"]
    assert capfd.readouterr().err.endswith("stay idle: MIG-3, GPU-b\n")


def test_gpus_that_no_variable_lists(here):
    assert shares(2, PATH=str(here)) == [None, None]
    write(here, {"nvidia-smi": "#!/bin/sh\necho NVIDIA-SMI has failed; exit 9"})
    (here / "nvidia-smi").chmod(0o755)
    assert shares(2, PATH=str(here)) == [None, None]
    list_gpus(here, CARD.format("a"), CARD.format("b"))
    assert shares(2, PATH=str(here)) == ["GPU-a", "GPU-b"]
    with pytest.raises(Error, match="3 workers cannot share 2 GPUs"):
        shares(3, PATH=str(here))


def test_workers_bypass_a_proxy_and_other_programs_keep_it():
    (env,) = cluster.environments([1], {"no_proxy": "inside", "CUDA_VISIBLE_DEVICES": ""})
    host = json.loads(env["TF_CONFIG"])["cluster"]["worker"][0].partition(":")[0]
    assert (env["no_grpc_proxy"], env["no_proxy"]) == (f"inside,{host}", "inside")
