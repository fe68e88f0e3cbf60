"""Drives the system's Firefox by WebDriver BiDi. Playwright needs commands that its ESR releases lack."""

import base64
import io
import itertools
import json
from contextlib import contextmanager

from websockets.sync.client import connect

from harness.servers import Server
from harness.studies import wait_until
from tests.trials.trial_sets import levels

ENTER = "\ue007"


class Firefox:
    def __init__(self, socket):
        self.socket = socket
        self.numbers = itertools.count()
        self.send("session.new", capabilities={"alwaysMatch": {"unhandledPromptBehavior": "accept"}})
        # In the first tab, the address bar has the keyboard.
        self.tab = self.send("browsingContext.create", type="tab")["context"]

    def send(self, method, **params):
        self.socket.send(json.dumps({"id": next(self.numbers), "method": method, "params": params}))
        reply = json.loads(self.socket.recv(timeout=120))
        assert reply["type"] == "success", reply
        return reply["result"]

    def goto(self, url):
        self.send("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def evaluate(self, expression):
        reply = self.send("script.evaluate", expression=expression, target={"context": self.tab}, awaitPromise=True)
        assert reply["type"] == "success", reply
        return reply["result"].get("value")

    def type(self, text):
        actions = [{"type": kind, "value": key} for key in text for kind in ("keyDown", "keyUp")]
        self.send("input.performActions", context=self.tab, actions=[{"type": "key", "id": "keys", "actions": actions}])

    def wait_for(self, function):
        return wait_until(lambda: self.evaluate(f"({function})()"))

    def screen(self):
        data = self.send("browsingContext.captureScreenshot", context=self.tab)["data"]
        return levels(io.BytesIO(base64.b64decode(data)))


@contextmanager
def firefox(profile):
    """No name resolves in it, so nothing can leave this machine."""
    profile.mkdir()
    (profile / "user.js").write_text('user_pref("network.dns.disabled", true);')
    command = ["firefox-esr", "--headless", "--no-remote", "--profile", str(profile), "--remote-debugging-port"]
    with (
        Server(lambda port: [*command, str(port)], {"HOME": str(profile)}) as server,
        connect(f"ws://127.0.0.1:{server.port}/session", proxy=None, max_size=None, open_timeout=120) as socket,
    ):
        yield Firefox(socket)
