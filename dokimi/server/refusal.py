"""A request that the server will not carry out."""

from dokimi.errors import InputError


class Refusal(InputError):
    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(code, message)
        self.status = status
