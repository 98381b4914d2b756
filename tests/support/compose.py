"""The Compose stack without a Docker engine: its image's install steps, and its services as processes on loopback.

Everything comes from the files themselves. Only what a container would provide is replaced: mount points become
folders, and host names and ports become free ports of 127.0.0.1.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from neuroslot.ports import free_port
from support.waiting import ROOT, program, wait_until


def resolve(folder, dot_env=""):
    """What `docker compose` would run, in a copy of the project that has this .env."""
    for path in ROOT.glob("docker-compose*.yml"):
        shutil.copy(path, folder)
    if dot_env:
        (folder / ".env").write_text(dot_env)
    command = [program("docker-compose"), "config", "--format", "json"]
    done = subprocess.run(command, cwd=folder, env={"HOME": str(folder)}, capture_output=True, text=True)
    if done.returncode:
        raise ValueError(done.stderr)
    return json.loads(done.stdout.replace(f"{folder}/", f"{ROOT}/").replace("$$", "$"))


def dockerfile_stages():
    """For each stage, its instructions and their arguments."""
    stages = []
    for line in (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "").splitlines():
        instruction, _, arguments = line.partition(" ")
        if instruction == "FROM":
            stages.append([])
        elif stages and instruction.isupper():
            stages[-1].append((instruction, arguments))
    return stages


def copied_paths(arguments):
    *sources, target = (word for word in arguments.split() if not word.startswith("--"))
    return ([], target) if "--from" in arguments else (sources, target)


def build_image(root):
    """Run the build stage and every COPY, with `root` for /. The last stage's RUN only adds a user, and is left out."""
    stages, workdir = dockerfile_stages(), root
    for stage in stages:
        for instruction, arguments in stage:
            if instruction == "WORKDIR":
                (workdir := root / arguments.lstrip("/")).mkdir(exist_ok=True)
            elif instruction == "COPY":
                sources, target = copied_paths(arguments)
                into = root / target.lstrip("/") if target.startswith("/") else workdir / target
                into.mkdir(parents=True, exist_ok=True)
                for source in (ROOT / source for source in sources):
                    if source.is_dir():
                        shutil.copytree(source, into, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
                    else:
                        shutil.copy(source, into)
            elif instruction == "RUN" and stage is not stages[-1]:
                script = re.sub(r"(?<!\S)python ", f"{shlex.quote(sys.executable)} ", arguments)
                subprocess.run(script.replace("/opt/", f"{root}/opt/"), shell=True, cwd=workdir, check=True)
    shutil.rmtree(root / "src")  # the last stage does not have it
    return root


class Stack:
    """Every service but Grafana."""

    def __init__(self, project, image, folder):
        self.services = {name: service for name, service in project["services"].items() if name != "grafana"}
        self.image, self.folder, self.processes = image, folder, {}
        self.ports = {
            (name, port): free_port() for name, service in self.services.items() for port in service.get("expose", ())
        }

    def url(self, name):
        (port,) = self.services[name]["expose"]
        return f"http://127.0.0.1:{self.ports[name, port]}"

    def volume(self, name):
        return self.folder / "volumes" / name

    def up(self):
        for name in self.services:
            self._start(name)
        for name, service in self.services.items():
            if "healthcheck" in service:
                self._await(name, "service_healthy")

    def down(self):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()

    def restart(self, name):
        """As its restart policy would, once it has ended."""
        self.processes.pop(name).wait(10)
        self._start(name)
        self._await(name, "service_healthy")

    def run(self, name, *command):
        """As `docker compose exec` would."""
        command = [self._localise(name, word) for word in command]
        return subprocess.run(command, env=self._environment(name), capture_output=True, text=True, cwd=self.folder)

    def is_healthy(self, name):
        kind, *test = self.services[name]["healthcheck"]["test"]
        return self.run(name, *(["sh", "-c"] if kind == "CMD-SHELL" else []), *test).returncode == 0

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def _start(self, name):
        if name in self.processes:
            return
        service = self.services[name]
        for other, need in service.get("depends_on", {}).items():
            self._start(other)
            self._await(other, need["condition"])
        for mount in service["volumes"]:
            self._mounted(mount).mkdir(parents=True, exist_ok=True)
            for path in Path(mount["source"]).iterdir() if mount["type"] == "bind" else ():
                (self._mounted(mount) / path.name).write_text(self._localise(name, path.read_text()))
        entrypoint = [program("prometheus")] if name == "prometheus" else service.get("entrypoint") or []
        command = [self._localise(name, word) for word in entrypoint + service["command"]]
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                command, env=self._environment(name), stdout=log, stderr=log, cwd=self.folder
            )

    def _await(self, name, condition):
        process = self.processes[name]
        if condition == "service_completed_successfully":
            assert process.wait(60) == 0, self.log(name)
        else:
            wait_until(lambda: process.poll() is not None or self.is_healthy(name), f"{name}'s health", 90, 0.5)
            assert process.poll() is None, self.log(name)

    def _mounted(self, mount):
        return self.volume(Path(mount["source"]).name + "-bound" * (mount["type"] == "bind"))

    def _environment(self, name):
        given = {key: self._localise(name, value) for key, value in self.services[name].get("environment", {}).items()}
        no_engine = f"unix://{self.folder}/no-docker"
        path = f"{self.image}/opt/venv/bin:{os.environ['PATH']}"
        return given | {"PATH": path, "HOME": str(self.folder), "DOCKER_HOST": no_engine}

    def _localise(self, name, text):
        """An address that no service exposes is a KeyError."""
        places = {mount["target"]: self._mounted(mount) for mount in self.services[name]["volumes"]}
        places["/opt"] = self.image / "opt"
        text = re.sub(rf"(?<![\w/])({'|'.join(places)})(?![\w-])", lambda found: str(places[found[1]]), text)
        own = "|".join(self.services[name].get("expose", ["$^"]))

        def address(found):
            if found["own"]:
                return str(self.ports[name, found["own"]])
            host = name if found["host"] in ("0.0.0.0", "127.0.0.1") else found["host"]
            return f"127.0.0.1:{self.ports[host, found['port']]}"

        text = re.sub(rf"(?P<host>[\w.]+):(?P<port>\d{{4,5}})\b|(?<!\S)(?P<own>{own})(?!\S)", address, text)
        return text.replace("0.0.0.0", "127.0.0.1")
