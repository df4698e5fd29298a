"""What each worker is told: the addresses of all, and its share of the GPUs."""

import itertools
import json
import re
import shutil
import socket
import subprocess
from collections.abc import Mapping, Sequence

from tfpatch import Error, warn
from tfpatch.workers import ports

_HOST = "127.0.0.1"
_GPU = re.compile(r"\d+|(GPU|MIG)-\S+")


def free_port(open_ports: bool) -> socket.socket:
    """A socket on a free port: its guard, or else one to close before a worker can listen."""
    try:
        return socket.create_server((_HOST, 0)) if open_ports else ports.guard()
    except OSError as error:
        raise Error(
            f"cannot keep other hosts from the workers' ports ({error}), and whoever reaches one "
            "can run code as you. Behind a firewall, start them anyway with --open-ports"
        ) from None


def _visible_gpus(env: Mapping[str, str]) -> list[str]:
    listed = env.get("CUDA_VISIBLE_DEVICES")
    if listed is None and (smi := shutil.which("nvidia-smi", path=env.get("PATH"))):
        text = subprocess.run([smi, "-L"], env=env, capture_output=True, text=True).stdout
        # By UUID, since CUDA numbers them in another order. MIG's instances replace their card.
        return re.findall(r"UUID: (GPU-\S+(?=\)(?!\s+MIG ))|MIG-\S+(?=\)))", text)
    # CUDA stops at the first entry that names no GPU, such as -1.
    return list(itertools.takewhile(_GPU.fullmatch, (listed or "").replace(",", " ").split()))


def environments(numbers: Sequence[int], env: Mapping[str, str]) -> list[dict[str, str]]:
    """`env` for the worker on each of these ports, with its `TF_CONFIG` and its GPUs."""
    gpus, count = _visible_gpus(env), len(numbers)
    if 0 < len(gpus) < count:
        raise Error(
            f"{count} workers cannot share {len(gpus)} GPU{'s' * (len(gpus) > 1)}; "
            "start fewer, or set CUDA_VISIBLE_DEVICES=-1 to run them on the CPU"
        )
    # CUDA gives a process only one instance of a card.
    each = 1 if any(gpu.startswith("MIG") for gpu in gpus) else len(gpus) // count
    if idle := ", ".join(gpus[count * each :]):
        warn(f"workers need equally many GPUs, or one MIG instance, so these stay idle: {idle}")
    cluster = {"worker": [f"{_HOST}:{number}" for number in numbers]}
    # gRPC would send even loopback through an `http_proxy`.
    direct = filter(None, [env.get("no_grpc_proxy", env.get("no_proxy")), _HOST])
    shared = {"PYTHONUNBUFFERED": "1", **env, "no_grpc_proxy": ",".join(direct)}
    result = []
    for index in range(count):
        config = {"cluster": cluster, "task": {"type": "worker", "index": index}}
        result.append(dict(shared, TF_CONFIG=json.dumps(config)))
        if gpus:
            result[-1]["CUDA_VISIBLE_DEVICES"] = ",".join(gpus[index * each : (index + 1) * each])
    return result
