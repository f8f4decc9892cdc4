from client import Client, Response, ServiceError


def outcome(method: str, *script: Response | None) -> tuple[object, list[float]]:
    """`None` in the script is a dropped connection. The whole script must be used."""
    left = list(script)
    waits: list[float] = []

    def transport(_method: str, _path: str) -> Response:
        response = left.pop(0)
        if response is None:
            raise ConnectionError
        return response

    try:
        result = getattr(Client(transport, waits.append), method)("/invoices")
    except ServiceError as error:
        result = error.status
    except ConnectionError:
        result = "dropped"
    assert not left
    return result, waits


def asking(wait: str) -> Response:
    return Response(429, headers={"retry-after": wait})


ok, busy = Response(200, "ok"), Response(503)
assert outcome("get", None, Response(502), Response(504), ok) == ("ok", [0.5, 1, 2])
assert outcome("get", busy, busy, busy, busy) == (503, [0.5, 1, 2])
assert outcome("get", None, None, None, None) == ("dropped", [0.5, 1, 2])
assert outcome("get", asking("7"), asking("600"), busy, ok) == ("ok", [7, 30, 2])
assert outcome("get", asking("Fri, 01 Jan 1999 00:00:00 GMT"), ok)[0] == "ok"
assert outcome("get", Response(500)) == (500, [])
assert outcome("post", busy) == (503, [])
