"""A client for a profile's HTTP API. It needs only Python's standard library: copy it, and add what you need."""

import io
import json
import tarfile
import urllib.error
import urllib.parse
import urllib.request


class SandboxError(Exception):
    """A refusal or a failure. `code` is stable, and the message says what to do."""

    def __init__(self, status, code, message):
        super().__init__(f"{code}: {message}")
        self.status, self.code = status, code


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A program in the sandbox chooses where it redirects to, and urllib would send the key there."""

    def redirect_request(self, *_):
        return None


class Sandbox:
    """One task's sandbox."""

    def __init__(self, url, key, task="default"):
        self.url, self.key, self.task = url.rstrip("/"), key, task
        self._opener = urllib.request.build_opener(_NoRedirect, urllib.request.ProxyHandler({}))

    def _send(self, method, route, body=None, headers=()):
        headers = {"Authorization": f"Bearer {self.key}", **dict(headers)}
        try:
            return self._opener.open(urllib.request.Request(self.url + route, body, headers, method=method))
        except urllib.error.HTTPError as failure:
            text = failure.read().decode(errors="replace")
            try:
                error = json.loads(text)
                code, message = error["code"], error["message"]
            except (ValueError, KeyError, TypeError):  # The answer is a proxy's, or a port's own.
                code, message = f"http_{failure.code}", text
            raise SandboxError(failure.code, code, message) from None

    def _call(self, method, route, body=None, **query):
        """Returns the answer's JSON, or else its bytes."""
        if isinstance(body, dict):
            body = json.dumps(body).encode()
        if route != "/v1/exec":
            route += "?" + urllib.parse.urlencode({"task": self.task, **query})
        with self._send(method, route, body) as answer:
            return json.load(answer) if answer.headers.get_content_type() == "application/json" else answer.read()

    def run(self, command, **options):
        """Runs a shell line. The options are workdir, env, stdin, timeout and background."""
        return self._call("POST", "/v1/exec", {"command": command, "task": self.task, **options})

    def stream(self, command, **options):
        """Yields (event, data) as the command prints. The last event is "exit"."""
        body = json.dumps({"command": command, "task": self.task, **options}).encode()
        with self._send("POST", "/v1/exec", body, {"Accept": "text/event-stream"}) as answer:
            event = None
            for line in answer:
                field, _, value = line.decode().rstrip("\n").partition(": ")
                if field == "event":
                    event = value
                elif field == "data":
                    data = json.loads(value)
                    if event == "error":
                        raise SandboxError(answer.status, data["code"], data["message"])
                    yield event, data
        if event != "exit":
            raise SandboxError(answer.status, "command_lost", "the stream broke off; the command may have run")

    def kill(self, job):
        with self._send("DELETE", "/v1/jobs/" + urllib.parse.quote(job["id"], safe="")) as answer:
            return json.load(answer)

    def read(self, path):
        return self._call("GET", "/v1/files", path=path)

    def write(self, path, data):
        return self._call("PUT", "/v1/files", data, path=path)

    def patch(self, path, old, new, replace_all=False):
        return self._call("POST", "/v1/patch", {"path": path, "old_string": old, "new_string": new, "replace_all": replace_all})

    def search(self, pattern, **options):
        return self._call("GET", "/v1/search", pattern=pattern, **options)["lines"]

    def upload(self, folder, path):
        """Copies what is in a local folder into a folder of the sandbox."""
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            archive.add(folder, arcname=".")
        self._call("PUT", "/v1/tar", packed.getvalue(), path=path)

    def download(self, path):
        """Returns a folder as a TarFile. It is the sandbox's own: extract it only with filter="data"."""
        return tarfile.open(fileobj=io.BytesIO(self._call("GET", "/v1/tar", path=path)))

    def tasks(self):
        return self._call("GET", "/v1/tasks")["tasks"]

    def ports(self):
        return self._call("GET", "/v1/ports")["ports"]

    def fetch(self, port, path="/"):
        """Returns a page from a web server in the sandbox."""
        with self._send("GET", f"/v1/ports/{port}{path}", headers={"Hermes-Task": self.task.encode()}) as answer:
            return answer.read()

    def expose(self, port, seconds=3600):
        """Returns a link for a browser."""
        return self._call("POST", "/v1/links", {"port": port, "seconds": seconds})["url"]

    def unexpose(self, port):
        self._call("DELETE", f"/v1/links/{port}")

    def reset(self, purge=False):
        self._call("DELETE", "/v1/sandbox", purge=purge)
