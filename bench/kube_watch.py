"""A watch on the test cluster's API server, as raw lines, so that its reader can time them."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlencode

from kube_api import ApiError, KubeApi

PATIENCE = 900
MOST_TRIES = 25  # The first request for a new kind is refused while its cache fills.


@contextmanager
def watch(kind: str, fields: str = "", namespace: str = "default") -> Iterator[Iterable[bytes]]:
    """`fields` is a field selector.

    It begins with the objects that exist, and so again if the server ends it for falling behind.
    """
    api = KubeApi()
    query = urlencode({"watch": "true", "resourceVersion": "0", "fieldSelector": fields})
    path = f"{api.path(kind, '', namespace)}?{query}"

    def begin() -> Iterable[bytes]:
        for _ in range(MOST_TRIES):
            api.connection.close()
            api.connection.request("GET", path, headers={"Authorization": f"Bearer {api.token}"})
            api.connection.sock.settimeout(PATIENCE)
            reply = api.connection.getresponse()
            if reply.status == 200:
                return reply
            refusal = reply.read()
            time.sleep(0.2)
        raise ApiError(reply.status, refusal.decode())

    def lines(first: Iterable[bytes]) -> Iterator[bytes]:
        yield from first
        for _ in range(MOST_TRIES):
            yield from begin()

    with closing(api.connection):
        yield lines(begin())
