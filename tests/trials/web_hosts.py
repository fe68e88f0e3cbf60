"""Stand-ins on loopback for the places to which a site sends its data, written from their documentation."""

import functools
import json
import threading
from contextlib import contextmanager
from email import message_from_bytes
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

# As much of jatos.js as the site may use. Each load of the page is a result of its own, as in JATOS.
JATOS = b"""
const resultId = Math.random().toString(36).slice(2);
const call = async (method, path, body) => {
  const reply = await fetch(path, { method, body });
  if (!reply.ok) throw new Error(reply.status);
};
const jatos = {
  async onLoad(start) {
    const batch = await (await fetch("/jatos/batch")).json();
    const set = (name, value) => call("PUT", "/jatos/batch", JSON.stringify({ [name]: value }));
    jatos.batchSession = { get: (name) => batch[name], set };
    jatos.urlQueryParameters = Object.fromEntries(new URLSearchParams(location.search));
    start();
  },
  submitResultData: (text) => call("PUT", `/jatos/result/${resultId}`, text),
  appendResultData: (text) => call("POST", `/jatos/result/${resultId}`, text),
  endStudyAndRedirect: (url) => call("POST", "/jatos/end", "").then(() => location.assign(url)),
};
"""


class Handler(SimpleHTTPRequestHandler):
    def reply(self, status, content=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        if self.path == "/jatos.js":
            self.reply(200, JATOS)
        elif self.path == "/jatos/batch":
            self.reply(200, self.server.batch)
        elif self.path in ("/sign-in", "/completed"):
            self.reply(200, b"<p id=other>Another page</p>", **{"Content-Type": "text/html"})
        elif self.server.state == "without pictures" and self.path.startswith("/images/"):
            self.reply(503)
        else:
            super().do_GET()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        files = self.server.files
        state = self.server.state
        if state == "hanging":
            self.server.recovery.wait()
        if state in ("hanging", "failing"):
            return self.reply(500)
        if state == "signed out":
            return self.reply(302, Location="/sign-in")

        if self.path == "/json":
            files[json.loads(body)["filename"]] = json.loads(body)["filedata"]
        elif self.path == "/form":
            form = message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\n\n".encode() + body)
            (part,) = form.get_payload()
            files[part.get_filename()] = part.get_payload(decode=True).decode()
        elif self.path == "/jatos/batch":
            self.server.batch = body
        elif self.path.startswith("/jatos/"):
            files[self.path] = (files.get(self.path, "") if self.command == "POST" else "") + body.decode()
        return self.reply(200 if state == "silent" else 201)

    do_PUT = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def serving(site):
    """The server has its `url`, the `files` that it was sent, and a `state` that a test may change.

    The states are "working", "hanging", "failing", "signed out", "without pictures", and "silent", in which it saves
    but replies with 200.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=site)) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/"
        server.files = {}
        server.batch = b"{}"
        server.state = "working"
        server.recovery = threading.Event()
        server.handle_error = lambda *_: None  # browsers close their connections at any time
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.recovery.set()
            server.shutdown()


class DataPipe:
    """Answers in the browser's place, so that no request leaves it. The first reply to the whole file gets lost."""

    def __init__(self, condition):
        self.condition = condition
        self.files = {}

    def __call__(self, route):
        request = route.request.post_data_json
        headers = {"Access-Control-Allow-Origin": "*"}
        assert request["experimentID"] == "abc123"
        if route.request.url.endswith("/api/condition/"):
            route.fulfill(json={"message": "Success", "condition": self.condition}, headers=headers)
        elif request["filename"] in self.files:
            route.fulfill(status=400, json={"error": "FILE_EXISTS", "message": "It exists."}, headers=headers)
        else:
            self.files[request["filename"]] = request["data"]
            if "_rows" in request["filename"]:
                route.fulfill(status=201, json={"message": "Success"}, headers=headers)
            else:
                route.abort()
