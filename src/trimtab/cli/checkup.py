"""What `trimtab doctor` looks at."""

import os
import shutil
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from pathlib import Path

from trimtab.context.figures import counted
from trimtab.conversations.conversations import Conversations
from trimtab.errors import TrimtabError
from trimtab.hosts.dsh.profile import Diagnosis, diagnose
from trimtab.hosts.error_log import FILE_NAME
from trimtab.hosts.proxy import HOST
from trimtab.hosts.proxy.agents import AGENTS
from trimtab.hosts.proxy.agents.installed import describe_limits
from trimtab.hosts.service.diagnosis import diagnose_service
from trimtab.past.agent_folders import unread_agents, usual_folders
from trimtab.past.discovery import candidates
from trimtab.pruning.judge import local_judge
from trimtab.pruning.reasons import SENTENCES
from trimtab.reports.limits import limit_sentence
from trimtab.sessions.session import Session
from trimtab.settings.folders import store_path
from trimtab.settings.loading import load, settings_path
from trimtab.settings.schema import Settings
from trimtab.store.archive import Archive
from trimtab.store.database import StoreError
from trimtab.store.expiry import size_advice
from trimtab.store.sessions import Store
from trimtab.store.sqlite import SQLite

LOW_DISK_BYTES = 50 * 10**6
LATEST_CONVERSATIONS = 3
MOUNTS = Path("/proc/self/mounts")
NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afs", "ceph", "lustre", "fuse.sshfs", "fuse.glusterfs")


def checkup(environ: Mapping[str, str]) -> Iterator[tuple[str, list[Diagnosis]]]:
    settings, findings = _settings(environ)
    yield "Service", list(diagnose_service(store_path(environ).parent, environ))
    yield "Settings", findings
    yield "Store", list(_store(store_path(environ), settings))
    yield "Pruning", list(pruning_findings(store_path(environ), settings))
    yield "Judge", list(_judges(settings))
    yield "DeepSeek Harness", diagnose(environ)
    yield "Agents", list(_agents(environ))
    yield "Failures", [_failures(store_path(environ).with_name(FILE_NAME))]


def _failures(log: Path) -> Diagnosis:
    with suppress(OSError):
        latest = time.strftime("%Y-%m-%d %H:%M", time.localtime(log.stat().st_mtime))
        return Diagnosis(True, f"The latest was at {latest}. Attach {log} to a bug report: it holds none of your text.")
    return Diagnosis(True, f"None has been logged. They would be in {log}.")


def _settings(environ: Mapping[str, str]) -> tuple[Settings, list[Diagnosis]]:
    path, warnings = settings_path(environ), list[str]()
    try:
        settings = load(environ, warn=warnings.append)
    except TrimtabError as error:
        return Settings(), [Diagnosis(False, f"{error} Correct it, or remove it to get the default.")]
    valid = Diagnosis(True, f"{path} is valid." if path.exists() else f"There is no {path}, and none is needed.")
    return settings, [valid, *(Diagnosis(False, f"{warning} Remove it.") for warning in warnings)]


def _store(path: Path, settings: Settings) -> Iterator[Diagnosis]:
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))  # noqa: PTH110 (never raises)
    elsewhere = "set TRIMTAB_HOME to another folder"
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        yield Diagnosis(False, f"{folder} is not a folder that you can write to. Make it one, or {elsewhere}.")
        return
    if shutil.disk_usage(folder).free < LOW_DISK_BYTES:
        yield Diagnosis(False, f"The disk of {folder} is nearly full. Free some space, or {elsewhere}.")
    if kind := _network_file_system(folder):
        yield Diagnosis(
            False, f"{folder} is on a network file system ({kind}), where SQLite is not safe. Please {elsewhere}."
        )
    if not path.exists():
        yield Diagnosis(True, f"{path} will be made when it is first needed.")
        return
    if os.name == "posix" and path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield Diagnosis(False, f"Other users may read {path}. Run `chmod 600` on it.")
    try:
        with closing(SQLite(path)) as database:
            database.verify()
            count = len(Archive(database).summaries())
    except StoreError as error:
        yield Diagnosis(False, f"{error} {_store_remedy(error)}".rstrip())
    else:
        size_mb = path.stat().st_size / 1e6
        yield Diagnosis(True, f"{path} is whole, and holds {counted(count, 'session')} in {size_mb:.1f} MB.")
        if advice := size_advice(path, settings.keep_days):
            yield Diagnosis(True, advice)


def _network_file_system(folder: Path) -> str | None:
    """Only Linux lists its mounts in a file."""
    with suppress(OSError):
        mounts = [line.split()[1:3] for line in MOUNTS.read_text(errors="replace").splitlines()]
        above = [
            (point, kind) for point, kind in mounts if folder.resolve().is_relative_to(point.replace("\\040", " "))
        ]
        _, kind = max(reversed(above), key=lambda mount: len(mount[0]), default=("", ""))
        return kind if kind.startswith(NETWORK_FILE_SYSTEMS) else None
    return None


def pruning_findings(path: Path, settings: Settings) -> Iterator[Diagnosis]:
    """It tells of the latest conversation of each agent and model."""
    latest: dict[tuple[str, str | None], Session] = {}
    with suppress(StoreError, OSError), closing(Store(path if path.exists() else None)) as store:
        conversations = Conversations(HOST, settings, store)
        for listing in conversations.listings():
            is_wanted = (listing.agent, listing.model) not in latest and len(latest) < LATEST_CONVERSATIONS
            if is_wanted and (session := conversations.session(listing.id)):
                latest[listing.agent, listing.model] = session
    for (agent, _), session in latest.items():
        reason = f" At its last request: {SENTENCES[session.last_plan.reason]}" if session.last_plan else ""
        yield Diagnosis(True, f"{agent}, session {session.id}: {limit_sentence(session.model)}{reason}")
    if not latest:
        yield Diagnosis(True, "No conversation has gone through the proxy yet, so no window has been learned.")


def _store_remedy(error: StoreError) -> str:
    match getattr(error.__cause__, "sqlite_errorname", "").split("_")[:2]:
        case ["SQLITE", "BUSY" | "LOCKED"]:
            return "Another program keeps it locked: end that program."
        case ["SQLITE", "READONLY" | "CANTOPEN" | "PERM"]:
            return "Give yourself the right to read and write it."
        case ["SQLITE", "FULL" | "IOERR"]:
            return "Check the disk, and free some space."
    return (
        "To start afresh, move it aside with its -wal and -shm files. The new store takes your deletes and redactions "
        "over. Keep the files: they hold your other edits, and sqlite3's `.recover` can read a damaged store."
    )


def _judges(settings: Settings) -> Iterator[Diagnosis]:
    try:
        local_judge(settings.parameters_file)
    except (OSError, ValueError) as error:
        yield Diagnosis(
            False, f"The local judge cannot be loaded: {error}. Check `parameters_file`, or install trimtab again."
        )
    else:
        yield Diagnosis(True, "The local judge is ready.")
    if settings.judge != "jev":
        return
    try:
        from trimtab.judges.jev.service import probe
    except ImportError:
        yield Diagnosis(False, "Jev is the judge, but its SDK is missing. Install trimtab with the extra `jev`.")
        return
    reply = probe(settings)
    if reply.failure:
        yield Diagnosis(False, f"Jev is the judge, but {reply.failure}. Check the key, `jev_base_url` and `jev_model`.")
    else:
        yield Diagnosis(True, f"Jev answers, as {reply.model}.")


def _agents(environ: Mapping[str, str]) -> Iterator[Diagnosis]:
    programs = {name: path for name in AGENTS if (path := shutil.which(name, path=environ.get("PATH")))}
    for name, path in programs.items():
        yield Diagnosis(True, f"`trimtab wrap {name}` starts {path}. Version {AGENTS[name].tried_version} was tried.")
        yield Diagnosis(True, describe_limits(name, environ))
    if not programs:
        yield Diagnosis(True, f"None of {', '.join(AGENTS)} is on PATH. `trimtab proxy` serves any other agent.")
    logs = [candidate.path for candidate in candidates([], environ)]
    for agent, folders in usual_folders(environ).items():
        for folder in filter(os.path.isdir, folders):
            count = sum(log.is_relative_to(folder) for log in logs)
            yield Diagnosis(True, f"`trimtab view` finds {counted(count, 'log')} of {agent} in {folder}.")
    for sentence in unread_agents(environ):  # The user can mend only a missing permission.
        yield Diagnosis("permission" not in sentence, sentence)
