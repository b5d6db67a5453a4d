"""The server's HTTP side, on Starlette and uvicorn."""
