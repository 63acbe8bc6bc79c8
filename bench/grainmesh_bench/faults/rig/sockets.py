"""Asks Linux which process holds the other end of a loopback connection.

Reading /proc/net/tcp, as psutil does, lists every socket there is, and would stall the proxies.
"""

import socket
import struct
from contextlib import suppress
from pathlib import Path

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _REQUEST = 4, 20, 1
_HEADER = struct.Struct("IHHII")  # nlmsghdr
_QUERY = struct.Struct("!BBxxIHH16s16s4x8s")  # inet_diag_req_v2
_REPLY = struct.Struct("4xH78xI")  # the type in its nlmsghdr, and the inode in its inet_diag_msg
_LOOPBACK = socket.inet_aton("127.0.0.1")
_ANY_STATE, _NO_COOKIE = 0xFFFFFFFF, b"\xff" * 8


def inode_of(source_port: int, port: int) -> int:
    """Of the socket that dialled; 0 if it is closed already."""
    ends = source_port, port, _LOOPBACK, _LOOPBACK
    query = _QUERY.pack(socket.AF_INET, socket.IPPROTO_TCP, _ANY_STATE, *ends, _NO_COOKIE)
    header = _HEADER.pack(_HEADER.size + len(query), _SOCK_DIAG_BY_FAMILY, _REQUEST, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(header + query)
        kind, inode = _REPLY.unpack_from(kernel.recv(4096).ljust(_REPLY.size))
    return int(inode) if kind == _SOCK_DIAG_BY_FAMILY else 0


def holds(pid: int, inode: int) -> bool:
    with suppress(OSError):
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if descriptor.readlink().name == f"socket:[{inode}]":
                    return True
    return False
