"""A small client for the billing service."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Response:
    status: int
    body: str = ""
    # The transport gives every name in lower case.
    headers: dict[str, str] = field(default_factory=dict)


class ServiceError(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(f"the service answered {status}")
        self.status = status


@dataclass
class Client:
    transport: Callable[[str, str], Response]
    sleep: Callable[[float], None] = time.sleep

    def get(self, path: str) -> str:
        return body_of(self.transport("GET", path))

    def post(self, path: str) -> str:
        return body_of(self.transport("POST", path))


def body_of(response: Response) -> str:
    if response.status >= 400:
        raise ServiceError(response.status)
    return response.body
