"""A watch on the test cluster's API server, as raw lines, so that its reader can time them."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlencode

from kube_api import KubeApi

PATIENCE = 900


@contextmanager
def watch(kind: str, fields: str = "", namespace: str = "default") -> Iterator[Iterable[bytes]]:
    """It begins with the objects that exist. `fields` is a field selector."""
    api = KubeApi()
    query = urlencode({"watch": "true", "resourceVersion": "0", "fieldSelector": fields})
    path = f"{api.path(kind, '', namespace)}?{query}"
    with closing(api.connection) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {api.token}"})
        connection.sock.settimeout(PATIENCE)
        yield connection.getresponse()
