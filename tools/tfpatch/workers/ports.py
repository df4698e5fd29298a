"""Ports for local workers that no other host can reach.

TensorFlow's gRPC server listens on every interface, and runs code for whoever
connects. Linux lets a second socket share its port, and lets a filter choose
between the two. So a guard listens first, and takes all that does not arrive
on the loopback interface. A server that does not ask to share cannot start.

The guard never accepts, and its queue is kept full, so Linux drops the calls
that come to it. A local one is repeated until the worker listens. Hanging up
instead would end an early worker: older gRPC takes that for its peer's death.
"""

from __future__ import annotations

import contextlib
import ctypes
import socket
import struct
import sys

# For each worker's environment. TensorFlow reads the first from 2.3 on.
VARIABLES = {"TF_GRPC_REUSE_PORT": "true", "NCCL_SOCKET_IFNAME": "=lo"}

_SO_ATTACH_REUSEPORT_CBPF = 51
# Classic BPF that chooses a socket: 0 is the guard, and 1 the worker's.
_IS_LOOPBACK = (
    (0x20, 0, 0, 0xFFFFF008),  # Load the index of the packet's interface.
    (0x15, 0, 1, 1),  # Unless it is 1, the loopback's, skip a line.
    (0x06, 0, 0, 1),  # Return 1.
    (0x06, 0, 0, 0),  # Return 0.
)


def _socket_like_grpc() -> socket.socket:
    """Returns gRPC's kind of socket: one of another kind would not guard it."""
    try:
        with socket.socket(socket.AF_INET6) as probe:
            probe.bind(("::1", 0))
    except OSError:  # As in many containers.
        return socket.socket(socket.AF_INET)
    both = socket.socket(socket.AF_INET6)
    both.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    return both


def _attach_choice(sock: socket.socket) -> None:
    code = b"".join(struct.pack("HBBI", *line) for line in _IS_LOOPBACK)
    memory = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(_IS_LOOPBACK), ctypes.addressof(memory))
    sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_REUSEPORT_CBPF, program)


def _ignores_filters(sock: socket.socket) -> bool:
    """A sandbox that stands in for Linux may accept even a malformed one."""
    try:
        sock.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_REUSEPORT_CBPF, 0)
    except OSError:
        return False
    return True


def guard() -> socket.socket:
    """Returns the guard of a free port, to be kept open while a worker runs.

    The worker should hold it too, since it can outlive its parent.

    Raises:
        OSError: If this system cannot guard a port.
    """
    if sys.platform != "linux":
        raise OSError("only Linux can filter a shared port")
    with contextlib.ExitStack() as on_error:
        sock = on_error.enter_context(_socket_like_grpc())
        if _ignores_filters(sock):
            raise OSError("this system does not filter shared ports")
        sock.bind(("", 0))  # Not yet shared, so that the port is no one else's.
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        sock.listen(0)
        _attach_choice(sock)
        address = "127.0.0.1", sock.getsockname()[1]
        socket.create_connection(address, 10).close()  # It stays in the queue.
        on_error.pop_all()
    return sock
