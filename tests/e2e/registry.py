"""A stand-in for a Confluent schema registry: the two calls of its REST API that readers and writers of Avro make."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import unquote, urlsplit


class Registry(ThreadingHTTPServer):
    """Serves on loopback for the length of a `with` block. Ids count from 1. It checks no compatibility."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas: list[str] = []
        self.latest: dict[str, str] = {}  # By subject.
        self.lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever).start()
        return self

    def __exit__(self, *failure: object) -> None:
        self.shutdown()
        self.server_close()

    def register(self, subject: str, schema: str) -> int:
        with self.lock:
            if schema not in self.schemas:
                self.schemas.append(schema)
            self.latest[subject] = schema
            return self.schemas.index(schema) + 1


class Handler(BaseHTTPRequestHandler):
    server: Registry

    def do_GET(self) -> None:
        found = re.fullmatch(r"/schemas/ids/([1-9]\d*)", urlsplit(self.path).path)
        if found and int(found[1]) <= len(self.server.schemas):
            self.reply(200, {"schema": self.server.schemas[int(found[1]) - 1]})
        else:
            self.reply(404, {"error_code": 40403, "message": "Schema not found"})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if found := re.fullmatch(r"/subjects/([^/]+)/versions", urlsplit(self.path).path):
            self.reply(200, {"id": self.server.register(unquote(found[1]), body["schema"])})
        else:
            self.reply(404, {"error_code": 404, "message": "HTTP 404 Not Found"})

    def reply(self, status: int, body: object) -> None:
        text = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, format: str, *args: Any) -> None:
        pass
