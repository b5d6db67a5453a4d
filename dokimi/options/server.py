"""The options of the results server and its clients."""

from dataclasses import dataclass

from dokimi.options.declare import option


@dataclass(frozen=True)
class ShareOptions:
    """Taken by `fetch` and `share`."""

    share: bool = option(False, "Upload the run to the server at DOKIMI_SERVER_URL.")
    allow_share_failure: bool = option(False, "A failed upload does not change the exit code.")


@dataclass(frozen=True)
class ServeOptions:
    port: int = option(8321, "The port to listen on.", "PORT", int)
