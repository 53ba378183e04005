"""Drives headless Chromium through its DevTools pipe, to test and time the report's page."""
import base64
import contextlib
import json
import os
import select
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 120
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"]


class Page:
    """One tab. `problems` gathers its uncaught exceptions and what the browser objects to."""

    def __init__(self, commands: int, replies: int, width: int, height: int):
        self.commands, self.replies = commands, replies
        self.unread = b""
        self.serial = 0
        self.session: dict[str, str] = {}
        self.problems: list[Any] = []
        self.loaded = False
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self.session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log"):
            self.call(f"{domain}.enable")
        self.resize(width, height)

    def receive(self) -> Any:
        while b"\0" not in self.unread:
            ready = select.select([self.replies], [], [], TIMEOUT_SECONDS)[0]
            chunk = os.read(self.replies, 1 << 20) if ready else b""
            if not chunk:
                raise RuntimeError("Chromium does not answer")
            self.unread += chunk
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        self.loaded |= message.get("method") == "Page.loadEventFired"
        if message.get("method") in ("Runtime.exceptionThrown", "Log.entryAdded"):
            self.problems.append(message["params"])
        return message

    def call(self, method: str, **params: Any) -> Any:
        self.serial += 1
        command = {"id": self.serial, "method": method, "params": params, **self.session}
        os.write(self.commands, json.dumps(command).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.serial:
            pass
        if "error" in reply or "exceptionDetails" in reply["result"]:
            raise RuntimeError(f"{method} failed: {reply}")
        return reply["result"]

    def evaluate(self, expression: str) -> Any:
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        return reply["result"].get("value")

    def settle(self) -> None:
        """Waits until the next frame has been painted."""
        self.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")

    def open(self, path: Path, fragment: str = "") -> None:
        """Loads the page anew, also if it is there already."""
        for url in ("about:blank", path.resolve().as_uri() + fragment):
            self.loaded = False
            self.call("Page.navigate", url=url)
            while not self.loaded:
                self.receive()
        self.settle()

    def press(self, *keys: str) -> None:
        codes = {"Tab": 9, "Enter": 13}  # for which the browser has something to do itself
        for key in keys:
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key,
                          windowsVirtualKeyCode=codes.get(key, 0))
        self.settle()

    def travel(self, steps: int) -> None:
        """As the buttons Back and Forward do."""
        self.evaluate("new Promise((done) => { addEventListener('popstate', done);"
                      f" history.go({steps}); }}).then(() => 0)")
        self.settle()

    def resize(self, width: int, height: int) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def mouse(self, kind: str, x: float, y: float, **details: Any) -> None:
        self.call("Input.dispatchMouseEvent", type=kind, x=x, y=y, **details)
        self.settle()

    def click(self, x: float, y: float) -> None:
        for kind in ("mousePressed", "mouseReleased"):
            self.mouse(kind, x, y, button="left", clickCount=1)

    def screenshot(self, path: Path) -> None:
        self.settle()
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))


@contextlib.contextmanager
def chromium(width: int = 1400, height: int = 900) -> Iterator[Page]:
    unsandboxed = ["--no-sandbox"] if os.geteuid() == 0 else []  # it will not start as root else
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Chromium reads commands from descriptor 3 and replies on 4.
        command = ["sh", "-c", 'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh",
                   *FLAGS, *unsandboxed, f"--user-data-dir={home}"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as browser:
            assert browser.stdin and browser.stdout
            try:
                yield Page(browser.stdin.fileno(), browser.stdout.fileno(), width, height)
            finally:
                browser.terminate()
