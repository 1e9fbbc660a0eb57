"""A server that passes each request on to an upstream on loopback: `server.py UPSTREAM_PORT`."""

import socket
import socketserver
import sys


class Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        for request in self.rfile:
            with socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=60) as upstream:
                upstream.sendall(request)
                self.wfile.write(upstream.recv(100))


with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
    print("port", server.server_address[1], flush=True)
    server.serve_forever()
