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
    """It begins with the objects that exist. `fields` is a field selector."""
    api = KubeApi()
    query = urlencode({"watch": "true", "resourceVersion": "0", "fieldSelector": fields})
    path = f"{api.path(kind, '', namespace)}?{query}"
    with closing(api.connection) as connection:
        for _ in range(MOST_TRIES):
            connection.request("GET", path, headers={"Authorization": f"Bearer {api.token}"})
            connection.sock.settimeout(PATIENCE)
            reply = connection.getresponse()
            if reply.status == 200:
                yield reply
                return
            refusal = reply.read()
            time.sleep(0.2)
    raise ApiError(reply.status, refusal.decode())
