"""The network between the parts. Each server is known to the others only by a relay in front of it."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Literal

import psutil

from faults.connection import LOOPBACK
from faults.processes import Node


@dataclass(eq=False)
class Link:
    """One connection to a server."""

    server: Node
    near: socket.socket
    far: socket.socket
    ports: tuple[int, int]
    """The caller's and the relay's."""
    caller: int = 0

    def cut(self) -> None:
        for end in (self.near, self.far):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


Direction = Literal["request", "reply"]
Tap = Callable[[Link, Direction, bytes], bytes]
"""Gives the bytes to pass on, and may wait first. No bytes stand for the connection's end, in and out."""


class Network:
    def __init__(self) -> None:
        self._taps: list[Tap] = []
        self._links: set[Link] = set()
        self._looking_up = threading.Lock()

    @contextmanager
    def relay(self, server: Node) -> Iterator[str]:
        """An address that leads to the server."""
        with socket.create_server((LOOPBACK, 0)) as listener:
            threading.Thread(target=self._accept, args=(listener, server), daemon=True).start()
            try:
                yield f"{LOOPBACK}:{listener.getsockname()[1]}"
            finally:
                with suppress(OSError):
                    listener.shutdown(socket.SHUT_RDWR)  # closing alone would not end `accept`

    @contextmanager
    def tapped(self, tap: Tap) -> Iterator[None]:
        self._taps.append(tap)
        try:
            yield
        finally:
            self._taps.remove(tap)

    @contextmanager
    def silenced(
        self, between: Callable[[set[int]], bool], *, deliver: bool = False, timeout: float | None = None
    ) -> Iterator[None]:
        """Nothing passes between these pairs of process ids meanwhile, not even the end of a connection.

        What was held back is then lost with its connection, as in a partition. With `deliver` it arrives
        late instead, even if its sender has given up. With a `timeout` it is held no longer, as by a
        router that soon tells both sides.
        """
        healed = threading.Event()

        def hold(link: Link, _: Direction, chunk: bytes) -> bytes:
            if not between(self.ends(link)):
                return chunk
            healed.wait(timeout)
            return chunk if deliver else b""

        try:
            with self.tapped(hold):
                yield
        finally:
            healed.set()

    def ends(self, link: Link) -> set[int]:
        return {self.caller(link), link.server.pid}

    def caller(self, link: Link) -> int:
        """The process that opened the link, or 0 if it has closed it. Only a fault needs to know."""
        if not link.caller:
            with self._looking_up:
                if not link.caller:
                    sockets = psutil.net_connections("tcp4")
                    owners = {(s.laddr.port, s.raddr.port): s.pid for s in sockets if s.laddr and s.raddr}
                    for each in self._links.copy():
                        each.caller = each.caller or owners.get(each.ports) or 0
        return link.caller

    def _accept(self, listener: socket.socket, server: Node) -> None:
        with suppress(OSError):
            while True:
                near, (_, port) = listener.accept()
                link = Link(server, near, socket.socket(), (port, listener.getsockname()[1]))
                threading.Thread(target=self._serve, args=(link,), daemon=True).start()

    def _serve(self, link: Link) -> None:
        self._links.add(link)
        with suppress(OSError), link.near, link.far:
            link.far.connect((LOOPBACK, link.server.port))
            replies = threading.Thread(target=self._pump, args=(link, "reply"), daemon=True)
            replies.start()
            self._pump(link, "request")
            replies.join()
        self._links.remove(link)

    def _pump(self, link: Link, direction: Direction) -> None:
        source, sink = (link.near, link.far) if direction == "request" else (link.far, link.near)
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                chunk = source.recv(2**16)
                for tap in self._taps.copy():
                    chunk = tap(link, direction, chunk)
                if not chunk:
                    break
                sink.sendall(chunk)
        link.cut()
