"""The results server, and its client. Only `web` needs the `server` dependency group."""
