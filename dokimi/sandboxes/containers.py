"""Docker and Podman: one container a command, from an image pinned by digest."""

import csv
import io
import os
import shutil
import subprocess
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dokimi.errors import InfraError, InputError
from dokimi.records.tasks import Environment
from dokimi.sandboxes import limits
from dokimi.sandboxes.base import Command
from dokimi.sandboxes.process import Process, finish, limited, spawn

DEFAULT_IMAGE = "docker.io/library/python:3.13-bookworm"
_PULL_SECONDS = 1800
_HARDENING = (
    *("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--hostname=sandbox"),
    *(f"--memory={limits.MEMORY_BYTES}", f"--pids-limit={limits.PROCESSES}", "--log-driver=none"),
    *("--ulimit=nofile=4096:4096", "--pull=never", "--rm"),
)
# Where agents look for skills, from the root, a home folder, a folder of /etc or the workdir.
_SKILL_FOLDERS = ("skills", ".[!.]*/skills", ".[!.]*/skill", ".[!.]*/*/skills", ".[!.]*/*/skill")
_FIND_SKILLS = f"""
for base in "" /root /home/* /etc/* /opt /app /workspace "$HOME"; do
  for folder in {" ".join(f'"$base"/{pattern}' for pattern in _SKILL_FOLDERS)}; do
    for file in "$folder"/*/SKILL.md "$folder"/*/*/SKILL.md "$folder"/SKILL.md; do
      if [ -f "$file" ]; then (cd "$folder" && pwd -P); break; fi
    done
  done
done"""


@dataclass(frozen=True)
class _Image:
    id: str
    digest: str
    skills: Sequence[str]
    """The folders of skills that it ships, which would reach the `none` arm."""


class Engine:
    def __init__(self, name: str) -> None:
        self.name = name
        self._images: dict[str, _Image | InputError] = {}
        self._missing: set[tuple[str, str]] = set()
        """Workdirs that an image does not have."""
        self._lock = threading.Lock()

    def problem(self) -> str | None:
        if not shutil.which(self.name):
            return f"{self.name} is not installed."
        try:
            self._call("info", seconds=20)
        except InfraError as error:
            return f"{error.message.rstrip('.')}. Start the engine, and check that this user may use it."
        return None

    def image_digest(self, environment: Environment) -> str:
        return self._image(environment).digest

    def seed(self, environment: Environment, folder: Path) -> None:
        image = self._image(environment)
        place = (image.id, environment.workdir)
        if environment.image is None or place in self._missing:
            return
        with self._container() as name:
            self._call("create", f"--name={name}", "--network=none", "--entrypoint=true", image.id)
            try:
                self._call("cp", f"{name}:{environment.workdir}/.", str(folder), seconds=600)
            except InfraError:
                with self._run(image.id, ["/bin/sh", "-c", '[ -e "$0" ]', environment.workdir]) as process:
                    if finish(process, 120).code != 1:
                        raise
                self._missing.add(place)
        for path in [path for pattern in _SKILL_FOLDERS for path in folder.glob(pattern)]:
            real = Path(os.path.realpath(path))
            if real.is_relative_to(folder) and real != folder and any(real.rglob("SKILL.md")):
                shutil.rmtree(real)

    @contextmanager
    def start(self, command: Command) -> Iterator[Process]:
        image = self._image(command.environment)
        options = [f"--workdir={command.environment.workdir}"]
        for mount in command.layers:
            access = {} if mount.writable else {"readonly": "true"}
            options.append(_mount(type="bind", source=str(mount.source), target=mount.target, **access))
        # Podman would fill a tmpfs with what it covers.
        empty = ",notmpcopyup" if self.name == "podman" else ""
        for folder in image.skills:
            if not any(Path(folder).is_relative_to(mount.target) for mount in command.mounts):
                options.append(f"--tmpfs={folder}:ro{empty}")
        options += [f"--env={name}={value}" for name, value in command.variables.items()]
        with self._run(image.id, command.argv, options, command.environment.network) as process:
            yield process

    @contextmanager
    def _run(
        self, image: str, argv: Sequence[str], options: Sequence[str] = (), network: bool = False
    ) -> Iterator[Process]:
        shell, *arguments = limited(argv)
        with self._container() as name:
            line = [self.name, "run", "--interactive", f"--name={name}", *_HARDENING, *self._own, *options]
            line += [] if network else ["--network=none"]
            with spawn([*line, f"--entrypoint={shell}", image, *arguments], env=None) as process:
                yield process

    @contextmanager
    def _container(self) -> Iterator[str]:
        """A name. A watcher removes its container when our pipe closes, so also if dokimi is killed."""
        name = f"dokimi-{uuid.uuid4().hex}"
        script = 'read -r _; "$0" kill "$1"; "$0" rm --force --volumes "$1"'
        with subprocess.Popen(
            ["/bin/sh", "-c", script, self.name, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ):
            yield name

    @cached_property
    def _own(self) -> list[str]:
        """Options that differ by engine. The user is the one whose files are ours on this machine."""
        if self.name == "podman":
            # Podman would hand this machine's proxy settings, passwords included, to the container.
            nproc = f"--ulimit=nproc={limits.THREADS}:{limits.THREADS}"
            return ["--user=0:0", "--http-proxy=false", "--security-opt=label=disable", nproc]
        rootless = "rootless" in self._call("info", "--format={{.SecurityOptions}}")
        # Docker would take them from its config file, unless they are set.
        names = [f"{scheme}_proxy" for scheme in ("http", "https", "ftp", "all")]
        proxies = [f"--env={spelling}=" for name in names for spelling in (name, name.upper())]
        return ["--user=0:0" if rootless else f"--user={os.getuid()}:{os.getgid()}", *proxies]

    def _image(self, environment: Environment) -> _Image:
        """A tag is resolved once, so every cell of a run has the same image."""
        reference = environment.image or DEFAULT_IMAGE
        with self._lock:
            if reference not in self._images:
                try:
                    self._images[reference] = self._resolve(reference)
                except InputError as error:
                    self._images[reference] = error
        image = self._images[reference]
        if isinstance(image, InputError):
            raise InputError(image.code, image.message, image.field)
        return image

    def _resolve(self, reference: str) -> _Image:
        inspect = ("image", "inspect", "--format={{.Id}}{{range .RepoDigests}} {{.}}{{end}}", "--", reference)
        try:
            found = self._call(*inspect)
        except InfraError:
            try:
                self._call("pull", "--quiet", "--", reference, seconds=_PULL_SECONDS)
            except InfraError as error:
                message = f"The image {reference} is not here and cannot be pulled. {error.message}"
                raise InputError("image_missing", message, "image") from error
            found = self._call(*inspect)
        identity, *published = found.split()
        # An image that was built here and never pushed has only the digest of its configuration.
        pinned = reference if "@" in reference else min(published, default=identity)
        with self._run(identity, ["/bin/sh", "-c", _FIND_SKILLS]) as process:
            search = finish(process, 120)
        if search.code:
            raise InfraError("sandbox_failed", f"Looking for skills in {reference} failed: {search.output}")
        skills = sorted({line for line in search.output.splitlines() if line.startswith("/")})
        return _Image(identity, f"sha256:{pinned.rpartition(':')[2]}", skills)

    def _call(self, *arguments: str, seconds: float = 120) -> str:
        try:
            done = subprocess.run(
                [self.name, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds,
                encoding="utf-8",
                errors="replace",
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise InfraError("sandbox_failed", f"`{self.name} {arguments[0]}` failed: {error}") from error
        if done.returncode:
            said = done.stderr.strip()[-1000:]
            raise InfraError("sandbox_failed", f"`{self.name} {arguments[0]}` failed: {said}")
        return done.stdout


def _mount(**fields: str) -> str:
    """The engines read this option as a CSV row, so a comma in a path must be quoted."""
    row = io.StringIO()
    csv.writer(row, lineterminator="").writerow(f"{name}={value}" for name, value in fields.items())
    return f"--mount={row.getvalue()}"
