"""A static web server on loopback that supports ranges and records its requests."""

import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class FileHandler(BaseHTTPRequestHandler):
    """Serves the server's `responses`, by path and query, and otherwise its `directory`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def find_content(self):
        """Returns the bytes at the request's path, or None if there are none."""
        if self.path in self.server.responses:
            return self.server.responses[self.path]
        path = self.server.directory / unquote(urlsplit(self.path).path).lstrip("/")
        return path.read_bytes() if path.is_file() else None

    def handle_request(self):
        content = self.find_content()
        status, body, headers = (404, b"", {}) if content is None else (200, content, {})
        bounds = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        if content is not None and bounds:
            start = int(bounds[1])
            status, body = 206, content[start : int(bounds[2]) + 1]
            headers["Content-Range"] = f"bytes {start}-{start + len(body) - 1}/{len(content)}"
            if start >= self.server.first_failing_offset:
                status, body, headers = 403, b"", {}
        sent = b"" if self.command == "HEAD" else body
        self.server.requests.append((self.path, len(sent)))
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(sent)

    do_GET = do_HEAD = handle_request

    def log_message(self, *arguments):
        pass


@contextmanager
def start_web_server(directory):
    """Serves `directory`, and yields the server.

    Its `url` has no trailing slash, and its `requests` lists each path with the bytes sent. A
    request for a range from `first_failing_offset` on is answered with 403.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), FileHandler) as server:
        server.directory, server.responses, server.requests = Path(directory).resolve(), {}, []
        server.first_failing_offset = float("inf")
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
