"""Runs in a sandbox. Each request gets the next number, which is kept nowhere but in memory."""

import itertools
from http.server import BaseHTTPRequestHandler, HTTPServer

numbers = itertools.count(1)


class Counter(BaseHTTPRequestHandler):
    def do_GET(self):
        body = str(next(numbers)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


server = HTTPServer(("0.0.0.0", 8000), Counter)
print("listening", flush=True)
server.serve_forever()
