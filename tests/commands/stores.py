"""An S3 server and a WebHDFS mock, on loopback, for one test."""

import json
import os
import shutil
import socket
import subprocess
import threading
import urllib.error
import urllib.request
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

from conftest import CACHE, require
from ranks import wait_until

WEED = os.environ.get("TESSAR_WEED", CACHE / "seaweedfs/bin/weed")


def make_isolated_environment(**variables):
    """Returns an environment in which GDAL looks for no credentials and uses no proxy."""
    excluded = ("AWS_", "WEBHDFS_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")
    kept = {key: value for key, value in os.environ.items() if not key.upper().startswith(excluded)}
    return kept | {
        "CPL_AWS_AUTODETECT_EC2": "NO",
        "CPL_AWS_WEB_IDENTITY_ENABLE": "NO",
        "CPL_AWS_CREDENTIALS_FILE": "",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "WEBHDFS_USERNAME": "dummy",
        **variables,
    }


def find_free_ports(count):
    with ExitStack() as stack:
        listeners = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [listener.getsockname()[1] for listener in listeners]


@contextmanager
def start_s3_server(directory):
    """Starts SeaweedFS. Yields a bucket's GDAL path and the environment for accessing it."""
    require(shutil.which(WEED), "SeaweedFS is not at $TESSAR_WEED")
    directory.mkdir()
    identity = {
        "name": "test",
        "credentials": [{"accessKey": "dummy", "secretKey": "dummy"}],
        "actions": ["Admin"],
    }
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    parts = [
        f"{part}.port{kind}"
        for part in ("s3", "filer", "master", "volume")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(parts, find_free_ports(len(parts)), strict=True))
    arguments = [WEED, "server", "-s3", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none"]
    arguments += [
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        "-master.volumeSizeLimitMB=64",
        "-volume.max=50",
    ]
    arguments += [
        f"-dir={directory}",
        f"-s3.config={directory}/s3.json",
        *(f"-{part}={port}" for part, port in ports.items()),
    ]
    server = subprocess.Popen(
        arguments, cwd=directory, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def accepts_put(port, path, data=b"x"):
        """Returns a true value once the filer stores a PUT, or the S3 port answers one at all."""
        assert server.poll() is None
        try:
            return opener.open(
                urllib.request.Request(f"http://127.0.0.1:{port}/{path}", data, method="PUT"),
                timeout=20,
            )
        except urllib.error.HTTPError as response:
            return port == ports["s3.port"] and response
        except OSError:
            return False

    try:
        wait_until(
            lambda: (
                accepts_put(ports["filer.port"], "buckets/bucket/keep")
                and accepts_put(ports["s3.port"], "")
            )
        )
        yield (
            "/vsis3/bucket",
            make_isolated_environment(
                AWS_S3_ENDPOINT=f"127.0.0.1:{ports['s3.port']}",
                AWS_HTTPS="NO",
                AWS_VIRTUAL_HOSTING="FALSE",
                AWS_ACCESS_KEY_ID="dummy",
                AWS_SECRET_ACCESS_KEY="dummy",
            ),
        )
    finally:
        server.kill()
        server.wait()
        for name in ("s3", "filer"):
            Path(f"/tmp/seaweedfs-{name}-{ports[f'{name}.port']}.sock").unlink(missing_ok=True)


class WebHdfs(BaseHTTPRequestHandler):
    """An in-memory WebHDFS mock. As name node, it redirects transfers to itself as data node."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def send_reply(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for key, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)

    def get_file_status(self, path):
        """Returns the WebHDFS FileStatus of `path`, or None if it does not exist."""
        files = self.server.files
        if path in files:
            return {"type": "FILE", "length": len(files[path]), "modificationTime": 1_000_000}
        if any(name.startswith(path + "/") for name in list(files)):
            return {"type": "DIRECTORY", "length": 0, "modificationTime": 1_000_000}
        return None

    def handle_request(self):
        """Serves the WebHDFS operation in the query's `op` from the server's `files`."""
        files, address = self.server.files, urlsplit(self.path)
        path = unquote(address.path).removeprefix("/webhdfs/v1").rstrip("/")
        query = {key: values[0] for key, values in parse_qs(address.query).items()}
        operation, body = query["op"], self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if operation == "CREATE" and len(self.server.written) >= self.server.max_write_count:
            self.send_reply(403)
        elif operation != "CREATE" and not self.get_file_status(path):
            self.send_reply(404, {"RemoteException": {"exception": "FileNotFoundException"}})
        elif operation in ("CREATE", "APPEND", "OPEN") and "datanode" not in query:
            self.send_reply(
                307, Location=f"http://127.0.0.1:{self.server.server_port}{self.path}&datanode=1"
            )
        elif operation in ("CREATE", "APPEND"):
            files[path] = body if operation == "CREATE" else files[path] + body
            self.server.written.append(path)
            self.send_reply(201 if operation == "CREATE" else 200)
        elif operation == "OPEN":
            self.send_reply(
                200, files[path][int(query.get("offset", 0)) :][: int(query.get("length", 1 << 40))]
            )
        elif operation == "DELETE":
            self.send_reply(200, {"boolean": files.pop(path, None) is not None})
        elif operation == "LISTSTATUS":
            inside = {
                name[len(path) + 1 :].split("/")[0]
                for name in list(files)
                if name.startswith(path + "/")
            }
            entries = [
                self.get_file_status(f"{path}/{name}") | {"pathSuffix": name} for name in inside
            ]
            self.send_reply(200, {"FileStatuses": {"FileStatus": entries}})
        else:
            self.send_reply(200, {"FileStatus": self.get_file_status(path)})

    do_GET = do_PUT = do_POST = do_DELETE = handle_request

    def log_message(self, *arguments):
        pass


@contextmanager
def start_webhdfs_server():
    """Starts the WebHDFS mock. Yields a directory's GDAL path and the server.

    The server's `files` maps paths to contents, and its `written` lists each write's path. No file
    can be created once that list has `max_write_count` entries.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), WebHdfs) as server:
        server.files, server.written = {"/user/keep": b""}, []
        server.max_write_count = float("inf")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"/vsiwebhdfs/http://127.0.0.1:{server.server_port}/webhdfs/v1/user", server
        server.shutdown()
