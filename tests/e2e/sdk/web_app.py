"""Runs inside a sandbox: `python web_app.py HOST PORT [PEM]`. It echoes what it is sent."""

import base64
import hashlib
import json
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
released = threading.Event()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if "Sec-WebSocket-Key" in self.headers:
            self.echo_messages()
        elif self.path == "/stream":
            self.stream()
        else:
            self.echo_request()

    def do_POST(self):
        if self.path == "/release":
            released.set()
        self.echo_request()

    def echo_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = {
            "path": self.path,
            "headers": {name.lower(): value for name, value in self.headers.items()},
            "body": body.decode(),
            "port": self.server.server_port,
        }
        reply = json.dumps(seen).encode()
        self.send_response(418 if self.path == "/teapot" else 200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def stream(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"first\n")
        self.wfile.write(b"second\n" if released.wait(20) else b"never released\n")

    def echo_messages(self):
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        self.protocol_version = "HTTP/1.1"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(proof.digest()).decode())
        self.end_headers()
        while head := self.rfile.read(2):
            short = head[1] & 0x7F
            extended = self.rfile.read({126: 2, 127: 8}.get(short, 0))
            mask = self.rfile.read(4)
            masked = self.rfile.read(int.from_bytes(extended) if extended else short)
            payload = bytes(byte ^ mask[i % 4] for i, byte in enumerate(masked))
            self.wfile.write(bytes([head[0], short]) + extended + payload)
            if head[0] & 0x0F == 8:
                return


class App(ThreadingHTTPServer):
    def server_bind(self):
        # The default looks its own name up, and a sandbox here has no DNS.
        self.socket.bind(self.server_address)
        self.server_port = self.server_address[1]


with App((sys.argv[1], int(sys.argv[2])), Handler) as app:
    if sys.argv[3:]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[3])
        app.socket = context.wrap_socket(app.socket, server_side=True)
    print("listening", flush=True)
    app.serve_forever()
