"""The servers of internet.py's hosts: internet_host.py FOLDER ADDRESS...

Port 7 echoes, over TCP and UDP. Ports 80, 8080 and 443 serve FOLDER, and at /where the address that
the request came to. Port 9 resets the connection at its first byte.
"""

import contextlib
import functools
import http.server
import socket
import socketserver
import ssl
import struct
import sys
import threading


class Web(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/where":
            return super().do_GET()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(self.connection.getsockname()[0].encode())

    def log_message(self, *_):
        pass


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(ConnectionError):
            while piece := self.request.recv(1 << 16):
                self.request.sendall(piece)


class DatagramEcho(socketserver.BaseRequestHandler):
    def handle(self):
        datagram, own = self.request
        own.sendto(datagram, self.client_address)


class Reset(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(1)
        self.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.request.close()


class TcpServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 512


class UdpServer(socketserver.UDPServer):
    max_packet_size = 1 << 16


folder, *addresses = sys.argv[1:]
web = functools.partial(Web, directory=folder)
handlers = {7: Echo, 9: Reset, 80: web, 443: web, 8080: web}
servers = {port: TcpServer(("", port), handler) for port, handler in handlers.items()}
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain(f"{folder}/certificate.pem", f"{folder}/key.pem")
servers[443].socket = tls.wrap_socket(servers[443].socket, server_side=True)
for server in [*servers.values(), *(UdpServer((one, 7), DatagramEcho) for one in addresses)]:
    threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
