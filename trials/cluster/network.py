"""Hosts in network namespaces, whose links can be cut in either direction.

This process moves into a namespace of its own first, and routes between the hosts. So nothing here can reach the
machine's real network, and the scripted model and the witness stand outside of every host.
"""

import ctypes
import os
import subprocess
from pathlib import Path

from trials.checks import UnavailableError, require, wait_for

HUB = "10.20.0.1"
_CLONE_NEWNET = 0x40000000


def enter_namespace() -> None:
    """Must come before the first thread."""
    if os.geteuid() != 0 or ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET) != 0:
        raise UnavailableError("a cluster's trials make network namespaces, so run them as root")
    _ip([], "link set lo up", f"address add {HUB}/32 dev lo")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


class Host:
    _made = 0

    def __init__(self) -> None:
        Host._made += 1
        link, subnet = f"host{Host._made}", f"10.20.{Host._made}"
        self.address = f"{subnet}.2"
        # The namespace lasts as long as this process, which the world ends with all the others.
        holder = subprocess.Popen(["unshare", "--net", "sleep", "infinity"]).pid
        namespace = Path(f"/proc/{holder}/ns/net")
        wait_for("a namespace", lambda: not namespace.samefile("/proc/self/ns/net"))
        self.through = ["nsenter", f"--net={namespace}"]
        """A command by way of which a program runs on this host."""
        _ip([], f"link add {link} type veth peer name eth0 netns {holder}", f"address add {subnet}.1/24 dev {link}")
        _ip([], f"link set {link} up")
        _ip(self.through, "link set lo up", f"address add {self.address}/24 dev eth0", "link set eth0 up")
        _ip(self.through, f"route add default via {subnet}.1")


def cut(source: Host, target: Host) -> None:
    """Packets from `source` to `target` vanish. The other direction still works."""
    _ip([], f"rule add from {source.address} to {target.address} blackhole")


def mend(source: Host, target: Host) -> None:
    _ip([], f"rule del from {source.address} to {target.address} blackhole")


def _ip(through: list[str], *commands: str) -> None:
    ran = subprocess.run([*through, "ip", "-batch", "-"], input="\n".join(commands), capture_output=True, text=True)
    require(ran.returncode == 0, f"ip cannot {commands}: {ran.stderr}")
