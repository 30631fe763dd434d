"""Runs in a sandbox. Answers any path with a page or a script, with the boldest headers."""

from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        script = self.path.endswith(".js")
        body = b"/* from the sandbox */" if script else b"<title>from the sandbox</title>"
        self.send_response(200)
        self.send_header("Content-Type", "text/javascript" if script else "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.send_header(
            "Content-Security-Policy",
            "sandbox allow-same-origin allow-scripts allow-popups allow-popups-to-escape-sandbox",
        )
        self.send_header("Cache-Control", "max-age=3600")
        self.send_header("Service-Worker-Allowed", "/")
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
print("listening", flush=True)
server.serve_forever()
