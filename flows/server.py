"""A Prefect server, as a process: `python -m fleetvet.flows.server SOCKET [CONFIG]`.

With a configuration it is that of `serve`, with the UI and the reports. Without, it is the embedded one.
"""

import socket
import sys
from pathlib import Path

import uvicorn
from prefect.server.api.server import create_app


def main(descriptor: str, config: str = "") -> None:
    app = create_app(ephemeral=not config, final=True)
    if config:
        from fleetvet.flows.pages import add_pages

        add_pages(app, Path(config))
    settings = uvicorn.Config(
        app, log_level="warning" if config else "error", lifespan="on", timeout_graceful_shutdown=2
    )
    uvicorn.Server(settings).run(sockets=[socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    main(*sys.argv[1:])
