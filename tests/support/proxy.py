"""A reverse proxy on loopback that ends TLS, compresses what it returns, and limits a body."""

import gzip
import http.client
import ssl
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from hepafed_server.coordinator.certificates import server_context
from hepafed_shared.protocol.consortium.documents import Invitation


class Proxy:
    """It uses the certificate of the coordinator in `folder`, which listens on `target`."""

    def __init__(self, target, folder):
        self.limit, self.compressed, proxy = 10**9, 0, self

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def setup(self):
                context = server_context(folder / "private" / "server.pem")
                self.request = context.wrap_socket(self.request, server_side=True)
                super().setup()

            def do_POST(self):
                body = self.rfile.read(int(self.headers["content-length"]))
                status, answer = 413, b"<html>413 Request Entity Too Large</html>"
                if len(body) <= proxy.limit:
                    status, answer = self.forward(body)
                self.send_response(status)
                self.send_header("content-encoding", "gzip")
                self.send_header("content-length", len(packed := gzip.compress(answer, 1)))
                self.end_headers()
                self.wfile.write(packed)
                proxy.compressed += 1

            def forward(self, body):
                trust = Invitation.read(folder / "invitation.json").trust()
                far = http.client.HTTPSConnection("localhost", target, context=trust, timeout=40)
                with closing(far), suppress(OSError, ssl.SSLError, http.client.HTTPException):
                    far.request("POST", self.path, body, dict(self.headers))
                    response = far.getresponse()
                    return response.status, response.read()
                return 502, b""

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.handle_error = lambda *_: None  # Its clients are killed on purpose.
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
