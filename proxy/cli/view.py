import signal
from typing import Annotated

import typer

from proxy.cli import options
from proxy.cli.output import say

_SESSION = "A name, a unique prefix of one, or 'last'. Default: the list of sessions."


def view(
    context: typer.Context,
    reference: Annotated[str | None, options.session_argument("[SESSION]", _SESSION)] = None,
    port: Annotated[int | None, options.option("N", "Default: any free port.")] = None,
    no_browser: Annotated[bool, options.switch("--no-browser", "Only print the address.")] = False,
    config: options.Config = None,
    db: options.Db = None,
) -> None:
    """Open the viewer in a browser, and serve it until Ctrl-C."""
    import threading
    from urllib.parse import quote

    from proxy.export.batch import as_download
    from proxy.relay.server.viewer_only import ViewerServer
    from proxy.web import create_viewer

    archive = options.open_archive(context)
    page = f"/sessions/{quote(archive.session(reference).id)}" if reference else "/"
    # The configured host and port are the proxy's, which may be running or about to be.
    own = {"host": "127.0.0.1", "port": port or 0, "drain_timeout": 1}
    settings = options.settings_from(context).model_copy(update=own)
    server = ViewerServer(settings, create_viewer(archive.database, settings, as_download, relays=False))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: server.stop())

    def announce() -> None:
        say(f"The viewer is at {server.url}{page} (Ctrl-C stops it)")
        if not no_browser:  # in a thread, since some browsers do not return until they are closed
            threading.Thread(target=_open, args=[server.url + page], daemon=True).start()

    server.run(announce)


def _open(url: str) -> None:
    import webbrowser

    if not webbrowser.open(url):
        say("No browser could be started here, so open that address yourself.")
