"""A real web server on loopback, with Range and ETag, that can be told to misbehave."""

import hashlib
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str
    headers: object
    status: int = 0
    sent: int = 0


class Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True  # or each reply waits 40 ms between its headers and its body

    def do_GET(self):
        self.record = Request(self.command, unquote(urlsplit(self.path).path), self.headers)
        self.server.log.append(self.record)
        with suppress(ConnectionError):
            (self.server.next_fault(self.record) or Handler.serve)(self)

    do_HEAD = do_GET

    def content(self):
        path = self.server.root / re.sub(r"^/t/[\w-]+", "", self.record.path).lstrip("/")
        path = path / "index.html" if path.is_dir() else path
        return path.read_bytes() if path.is_file() else None

    def serve(self, data=None, *, ranges=True, shift=0, **sending):
        data = self.content() if data is None else data
        if data is None:
            return self.reply(self.server.missing_status)
        etag = f'"{hashlib.md5(data).hexdigest()}"'
        if self.headers["If-None-Match"] == etag:
            return self.reply(304, ETag=etag)
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        if not (span and ranges and self.server.ranges) or self.headers["If-Range"] not in (
            None,
            etag,
        ):
            return self.reply(200, data, ETag=etag, **sending)
        start, end = int(span[1]), min(int(span[2] or len(data)) + 1, len(data))
        if start >= len(data):
            return self.reply(416)
        body = (data[shift:] + data[:shift])[start:end]
        return self.reply(
            206, body, ETag=etag, Content_Range=f"bytes {start}-{end - 1}/{len(data)}", **sending
        )

    def reply(self, status, body=b"", *, cut=None, then=None, **headers):
        """`cut` ends the body early, and `then` is called with the rest of it."""
        self.record.status = status
        self.send_response(status)
        if self.record.path.endswith("/") and body.startswith(b"<a "):  # installers insist
            headers.setdefault("Content_Type", "text/html")
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            self.record.sent = len(body[:cut])
            self.wfile.write(body[:cut])
            if then and cut < len(body):
                then(self, body[cut:])

    def log_message(self, *arguments):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), Handler)
        self.root, self.log, self.faults = root, [], []
        self.ranges, self.missing_status = True, 404
        self.stalled, self.released = threading.Event(), threading.Event()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.released.set()
        self.shutdown()
        self.server_close()

    def fail(self, ending, behaviour, times=1000):
        """The next GETs of a path with this ending are answered by `behaviour`."""
        self.faults.append([ending, behaviour, times])

    def next_fault(self, request):
        for fault in self.faults:
            if request.method == "GET" and request.path.endswith(fault[0]) and fault[2]:
                fault[2] -= 1
                return fault[1]
        return None

    def gets(self, *endings):
        return [each for each in self.log if each.method == "GET" and each.path.endswith(endings)]

    def sent(self, *endings):
        return sum(request.sent for request in self.gets(*endings))


def status(code, **headers):
    return lambda handler: handler.reply(code, **headers)


def drop_after(size):
    return lambda handler: handler.serve(cut=size)


def stall_after(size):
    def stall(handler, rest):
        handler.server.stalled.set()
        handler.server.released.wait(30)

    return lambda handler: handler.serve(cut=size, then=stall)


def trickle(handler):
    def drip(handler, rest):
        for at in range(min(len(rest), 500)):
            handler.wfile.write(rest[at : at + 1])
            time.sleep(0.02)

    handler.serve(cut=0, then=drip)


def login_page(handler):
    handler.reply(200, b'<html><form><input type="password"></form><a href="/help">Help</a></html>')
