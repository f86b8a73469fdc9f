"""Requests and responses, as the server and the page's routes exchange them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import BinaryIO

import msgspec


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]  # by lower-case name
    body: bytes


@dataclass(frozen=True)
class Response:
    body: bytes | BinaryIO  # the server closes a file
    content_type: str = "application/json"
    status: HTTPStatus = HTTPStatus.OK
    headers: tuple[tuple[str, str], ...] = ()


Handler = Callable[[Request], Awaitable[Response]]


class RefusedError(Exception):
    """Answered with this status, and a sentence for the operator."""

    def __init__(self, status: HTTPStatus, sentence: str) -> None:
        super().__init__(sentence)
        self.status = status

    def response(self) -> Response:
        return Response(msgspec.json.encode({"error": str(self)}), status=self.status)


def page_url(host: str, port: int, secret: str | None = None) -> str:
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/" + (f"?key={secret}" if secret else "")
