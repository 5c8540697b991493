#!/usr/bin/env python3
"""Builds a page in a task of its own, serves it, and removes the task.

    API_SERVER_KEY=... ./demo.py http://127.0.0.1:8642
"""

import os
import pathlib
import sys
import tempfile

from hermes_sandbox import Sandbox, SandboxError

box = Sandbox(sys.argv[1], os.environ["API_SERVER_KEY"], task="python-demo")

with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "index.html").write_text("<h1>TODO</h1>\n")
    box.upload(folder, "site")
box.write("site/name.txt", "Zoë".encode())

for match in box.search("TODO", file_glob="*.html"):
    print("found:", match["path"], match["line"])
    box.patch(match["path"], "TODO", "Hello")
for event, data in box.stream("wc -c < site/name.txt"):
    print(f"{event}:", data["exit_code"] if event == "exit" else data["text"].strip())

job = box.run("cd site && python3 -m http.server --bind 127.0.0.1 8000", background=True)["job"]
box.run("until (echo > /dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.1; done")
print("ports:", *(port["port"] for port in box.ports()))
print("page:", box.fetch(8000).decode().strip())
print("link:", box.expose(8000, seconds=600))
box.unexpose(8000)

print("job:", box.kill(job)["state"])
try:
    box.fetch(8000)
except SandboxError as error:
    print("then:", error.code)

print("files:", *sorted(box.download("site").getnames()), box.read("site/name.txt").decode())
print("listed:", box.task in [task["task"] for task in box.tasks()])
box.reset(purge=True)
