"""The first process. It holds the port, the embedded MongoDB and the workers, and serves nothing itself."""

import errno
import ipaddress
import os
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from typing import Any, NoReturn

from pydantic import SecretStr, ValidationError
from pydantic_settings import SettingsError

from memorix_api import observability
from memorix_api.workers import Workers
from memorix_data.errors import StartupError
from memorix_data.settings import Settings
from memorix_data.storage.deployment import check_deployment
from memorix_data.storage.embedded import embedded_mongodb
from memorix_data.storage.embedded.sharing import Sharing

_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


def main(*, on_demand: bool = False, **options: Any) -> int:
    """Serve until told to stop, and return the exit status. `on_demand`, its last client's end tells it."""
    for number in _STOP_SIGNALS:
        if number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
            signal.signal(number, _stop)
    try:
        serve(settings_from(options), on_demand=on_demand)
    except StartupError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 0


def serve(settings: Settings, *, on_demand: bool = False) -> NoReturn:
    """Ends only by an exception. The workers then finish their queued writes, and mongod stops last."""
    observability.configure(settings)
    with ExitStack() as running:
        # The port comes first, so that nobody waits for a download to hear that it is taken.
        listener = running.enter_context(_listen(settings, settings.port, "--port"))
        if settings.grpc_port:
            running.enter_context(_reserve_for_grpc(settings, settings.grpc_port))
        sharing = None
        if settings.mongo_url is None:
            url = running.enter_context(embedded_mongodb(settings.data_dir, settings.mongod))
            settings = settings.model_copy(update={"mongo_url": SecretStr(url)})
            sharing = Sharing.of(settings.data_dir)
        else:
            check_deployment(settings.mongo_url.get_secret_value())
        metrics = running.enter_context(tempfile.TemporaryDirectory(prefix="memorix-metrics-"))
        os.environ[observability.METRICS_FOLDER_VARIABLE] = metrics
        workers = Workers(settings, listener)
        running.callback(workers.stop)
        workers.start()
        if sharing:
            running.enter_context(sharing.announced(_url(settings, _nearest_address(listener))))
        url, root = _url(settings, settings.host), settings.root_path
        also = f"; gRPC on port {settings.grpc_port}" if settings.grpc_port else ""
        print(f"Memorix is ready at {url} (API reference at {root}/docs{also})", flush=True)
        workers.supervise(until=sharing.withdraw_if_unused if sharing and on_demand else None)
        _stop()


def _url(settings: Settings, host: str) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.port}{settings.root_path}"


def _nearest_address(listener: socket.socket) -> str:
    host: str = listener.getsockname()[0]
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)


def _stop(*_: object) -> NoReturn:
    """Unwind once. A second signal must not cut the shutdown short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def settings_from(options: dict[str, Any]) -> Settings:
    """An option that is not None beats its variable."""
    options = {name: value for name, value in options.items() if value is not None}
    try:
        return Settings(**options)
    except ValidationError as error:
        faults = (f"{_spelled(fault['loc'], options)}: {fault['msg']}" for fault in error.errors())
        raise StartupError(f"Invalid setting {'; '.join(faults)}.") from None
    except SettingsError as error:
        raise StartupError(f"Invalid setting: {error}.") from None


def _spelled(place: tuple[int | str, ...], options: dict[str, Any]) -> str:
    name = str(place[0]) if place else "*"
    return f"--{name.replace('_', '-')}" if name in options else f"MEMORIX_{name.upper()}"


def _reserve_for_grpc(settings: Settings, port: int) -> socket.socket:
    """gRPC takes no socket, so each worker binds the port as a shared one.

    Another service's workers could share it just as well, so it has to be free first, and is then held.
    """
    if not all(map(find_spec, ("grpc", "google"))) or not find_spec("google.protobuf"):
        raise StartupError("--grpc-port needs the extra grpc: in the clone, run `pip install '.[grpc]'`.")
    with _listen(settings, port, "--grpc-port") as probe:
        held, address = socket.socket(probe.family), probe.getsockname()
    if hasattr(socket, "SO_REUSEPORT"):
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        with suppress(OSError):  # another program's closed connections may linger there
            held.bind(address)
    return held


def _listen(settings: Settings, port: int, flag: str) -> socket.socket:
    host = settings.host
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise StartupError(f"The host {host!r} has no address: pass another --host.") from None
    family, _, _, _, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if settings.admin_key is None and not ipaddress.ip_address(address[0]).is_loopback:
        raise StartupError(
            f"With no keys the service listens on loopback only: to listen on {host}, turn keys on by "
            "setting MEMORIX_ADMIN_KEY to a long random secret."
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise StartupError(
                f"Port {port} on {host} is in use: stop what listens there, or pass another {flag}."
            ) from None
        cause = os.strerror(error.errno or 0)
        raise StartupError(
            f"The service cannot listen on {host}:{port} ({cause}): pass another --host or {flag}."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
