"""Tests the guard between two network namespaces, which touch no network but each other."""

import contextlib
import importlib.util
import json
import shutil
import socket
import subprocess
import sys

import pytest

from tfpatch import Error
from tfpatch.workers import Workers, ports

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux guards ports")

HOME, AWAY = ["192.0.2.1", "2001:db8::1"], ["192.0.2.2", "2001:db8::2"]
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

# Prints, for each address, how many of 8 calls to each port are connected, and how many answered.
KNOCK = """import json, socket, sys
hosts, ports = json.loads(sys.argv[1])
def count(host):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    def closed_port_answers():
        assert socket.socket(family).connect_ex((host, 1)) == 111
    closed_port_answers()
    calls = [socket.socket(family) for _ in range(8 * len(ports))]
    for call, port in zip(calls, ports * 8):
        call.setblocking(False); call.connect_ex((host, port))
    closed_port_answers()  # So the earlier calls have had theirs.
    connected = [call for call in calls if call.getsockopt(6, socket.TCP_INFO, 1)[0] in (1, 8)]
    return len(connected), sum(map(answered, connected))
def answered(call):
    try:
        call.settimeout(120); call.send(b"PRI * HTTP/2.0\\r\\n\\r\\nSM\\r\\n\\r\\n")
        return bool(call.recv(1))
    except ConnectionError:
        return False
print(json.dumps([*zip(*map(count, hosts))]))"""

LAUNCHER = """import os, sys
from tfpatch.workers import Workers, command
worker = [sys.executable, "-c", sys.argv[1]]
start = lambda: Workers(worker, 2, grace=0, open_ports=sys.argv[2] == "True")
sys.exit(command.run(start, restarts=int(sys.argv[3])))"""

WORKER = """import contextlib, json, os, socket, sys, threading, time
config = json.loads(os.environ["TF_CONFIG"])
index = config["task"]["index"]
ports = [int(address.split(":")[1]) for address in config["cluster"]["worker"]]
def pause():
    print(json.dumps(ports))
    while not os.path.exists(f"go{ports[index]}"): time.sleep(0.01)
    os.remove(f"go{ports[index]}")
def listen():
    shares = "TF_GRPC_REUSE_PORT" in os.environ
    server = socket.create_server(
        ("", ports[index]), family=socket.AF_INET6, dualstack_ipv6=True, reuse_port=shares
    )
    threading.Thread(target=answer, args=[server], daemon=True).start()
    return server
def answer(server):
    calls = []
    with contextlib.suppress(OSError):
        while True: calls.append(server.accept()[0]); calls[-1].send(b"hello")
"""


class Hosts:
    """Workers run at home, and are called from away."""

    def __init__(self, stack):
        self._stack = stack
        self.home, _ = self._namespace(["unshare", "--map-root-user"])
        self.away, pid = self._namespace([*self.home, "unshare"])
        self._ip(self.home, f"link add name wire type veth peer name wire netns {pid}")
        for host, (v4, v6) in [(self.home, HOME), (self.away, AWAY)]:
            addresses = f"addr add {v4}/24 dev wire", f"addr add {v6}/64 dev wire nodad"
            self._ip(host, "link set lo up", "link set wire up", *addresses)

    def _start(self, command):
        process = self._stack.enter_context(subprocess.Popen(command, **PIPES))
        self._stack.callback(process.kill)
        return process

    def _namespace(self, unshare):
        holder = self._start([*unshare, "--net", "sh", "-c", "echo; exec cat"])
        if not holder.stdout.readline():
            pytest.skip("may not make network namespaces")
        enter = ["nsenter", "--user", "--net", "--preserve-credentials", f"--target={holder.pid}"]
        return enter, holder.pid

    def _ip(self, host, *commands):
        lines = "\n".join(commands).encode()
        if subprocess.run([*host, "ip", "-batch", "-"], input=lines).returncode:
            pytest.skip("may not join network namespaces by IPv4 and IPv6")

    def drop_ipv6_loopback(self):
        self._ip(self.home, "addr del ::1/128 dev lo")

    def launch(self, code, open_ports=False, restarts=0, privileged=False):
        user = [] if privileged else ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
        arguments = [WORKER + code, str(open_ports), str(restarts)]
        self.launcher = self._start([*self.home, *user, sys.executable, "-c", LAUNCHER, *arguments])

    def wait(self):
        """Until both workers pause."""
        lines = [self.launcher.stdout.readline() for _ in "ab"]
        self.ports = json.loads(lines[0].partition("] ")[2])

    def go_on(self):
        for port in self.ports:
            open(f"go{port}", "w").close()

    def through(self, caller=None, addresses=HOME):
        knock = [sys.executable, "-c", KNOCK, json.dumps([addresses, self.ports])]
        printed = subprocess.check_output([*(caller or self.away), *knock])
        self.connected, answered = json.loads(printed)
        return answered


@pytest.fixture
def hosts(monkeypatch):
    if not all(map(shutil.which, ["ip", "nsenter", "setpriv", "unshare"])):
        pytest.skip("needs iproute2 and util-linux")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    with contextlib.ExitStack() as stack:
        yield Hosts(stack)


def test_open_ports_let_another_host_in(hosts):
    hosts.launch("server = listen(); pause()", open_ports=True)
    hosts.wait()
    assert hosts.through() == [16, 16]


@pytest.mark.parametrize("privileged", [False, True])
def test_no_other_host_gets_in_at_any_stage_or_after_a_restart(hosts, privileged):
    code = "pause(); server = listen(); pause(); server.shutdown(0); pause(); sys.exit(1)"
    hosts.launch(code, restarts=1, privileged=privileged)
    for stage in ["before", "listening", "after"] * 2:
        hosts.wait()
        assert hosts.through() == [0, 0], stage
        assert hosts.connected == [0, 0]
        if stage == "listening":
            assert hosts.through(hosts.home, ["127.0.0.1", "::1"]) == [16, 16]
        hosts.go_on()
    assert hosts.launcher.wait() == 1


def test_a_worker_that_outlives_the_launcher_stays_guarded(hosts):
    code = "import signal; signal.alarm(120); os.setsid(); listen(); pause()"
    hosts.launch(code)
    hosts.wait()
    hosts.launcher.kill()
    hosts.launcher.wait()
    try:
        assert hosts.through() == [0, 0]
        assert hosts.through(hosts.home, ["127.0.0.1"]) == [16]
    finally:
        hosts.go_on()


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs TensorFlow")
@pytest.mark.parametrize(
    "open_ports, ipv6, through", [(True, True, 16), (False, True, 0), (False, False, 0)]
)
def test_tensorflow(hosts, open_ports, ipv6, through):
    if not ipv6:  # gRPC then makes another kind of socket.
        hosts.drop_ipv6_loopback()
    code = """import tensorflow as tf
strategy = tf.distribute.MultiWorkerMirroredStrategy()
for _ in "ab":
    assert strategy.reduce("SUM", strategy.run(lambda: tf.constant(1.0)), None) == 2
    pause()"""
    hosts.launch(code, open_ports)
    for _ in "ab":
        hosts.wait()
        assert hosts.through() == [through, through]
        hosts.go_on()


def test_a_server_that_does_not_share_cannot_start():
    with ports.guard() as guard, pytest.raises(OSError, match="in use"):
        socket.create_server(("127.0.0.1", guard.getsockname()[1]))


def test_a_local_call_that_comes_before_the_worker_reaches_it():
    with ports.guard() as guard, socket.socket() as call:
        port = guard.getsockname()[1]
        call.setblocking(False)
        call.connect_ex(("127.0.0.1", port))
        with socket.socket(guard.family) as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            server.bind(("", port))
            server.listen()
            server.settimeout(30)
            with server.accept()[0] as answered:
                assert answered.getpeername()[1] == call.getsockname()[1]


@pytest.mark.parametrize("lacks", ["Linux", "the option", "its effect"])
def test_where_ports_cannot_be_guarded_nothing_starts(here, monkeypatch, lacks):
    if lacks == "Linux":
        monkeypatch.setattr(ports.sys, "platform", "darwin")
    else:  # A number that the kernel does not know, or one that takes any value.
        option = 9999 if lacks == "the option" else socket.SO_KEEPALIVE
        monkeypatch.setattr(ports, "_SO_ATTACH_REUSEPORT_CBPF", option)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    with pytest.raises(Error, match="--open-ports"):
        Workers(["touch", "started"], 2)
    assert not (here / "started").exists()
    with Workers(["touch", "started"], 2, open_ports=True) as workers:
        list(workers.lines())
    assert (here / "started").exists()
