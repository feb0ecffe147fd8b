"""A disk that fills up under the database or the published files, and gets room again afterwards."""

import ctypes
import errno
import itertools
import os
import pickle
import random
import resource
import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from checks import judge, moment, of_the_command
from command import Command
from scene import Scene
from state import rows_of
from tally import Tally

from dreamd.api import Client, connect

_NEW_USER_AND_MOUNT_NAMESPACES = 0x10000000 | 0x00020000
_SEGMENT = 16 * 2**20
# This is less than a dream writes to Postgres's log.
_MOST_ROOM_IN_THE_LOG = 150_000
_PLACES = {"the published files": "memory", "the database's log": "postgres", "the database": "postgres", "both": ""}


def run(scenes: list[Scene], chance: random.Random, count: int, tally: Tally) -> None:
    """Runs the trials in a fork, since a process cannot leave a namespace again."""
    reading, writing = os.pipe()
    sys.stdout.flush()
    if not (pid := os.fork()):
        try:
            _trials(scenes, chance, count, tally)
            os.write(writing, pickle.dumps(vars(tally)))
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        result = pipe.read()
    os.waitpid(pid, 0)
    if result:
        vars(tally).update(pickle.loads(result))
    else:
        tally.violated("disk", ["the trials broke off"])


def _trials(scenes: list[Scene], chance: random.Random, count: int, tally: Tally) -> None:
    real = _may_mount(scenes[0].home)
    tally.notes.append(
        "the disk was a small tmpfs, filled to the last block"
        if real
        else "no file system can be mounted here, so RLIMIT_FSIZE stood in for a full disk"
    )
    for number, place in zip(range(1, count + 1), itertools.cycle(_PLACES if real else list(_PLACES)[:2])):
        scene = chance.choice(scenes)
        trial = f"disk {number} ({place}, {scene.name})"
        with _small_disk(scene.home / _PLACES[place], real) as disk:
            scene.reset()
            dream = _really_full(scene, disk, place, chance, tally, trial) if real else _limited(scene, place, chance)
            left = judge(scene, dream, tally, trial)
        tally.count("full under", place)
        if left:
            tally.count("it stopped", moment(scene, dream, left))
    if tally.counts["it stopped"].keys() <= {"not at all"}:
        tally.violated("disk", ["no dream ran out of room"])


def _really_full(scene: Scene, disk: Path, place: str, chance: random.Random, tally: Tally, trial: str) -> Command:
    step = min(scene.random_step(chance), scene.published)
    if place == "the database's log":
        # The log is allocated a segment at a time, so it feels a full disk only at the end of one.
        with connect(scene.home, scope="me") as client:
            padding = _SEGMENT - _log_offset(client) - chance.randrange(1000, _MOST_ROOM_IN_THE_LOG)
            # Page headers take 0.3% more.
            rows_of(client, f"SELECT pg_logical_emit_message(true, 'padding', repeat('x', {int(padding * 0.997)}))")
        step = 1
    dream = scene.dream()
    dream.reach(step)
    ballast = _fill(disk, spare_blocks=chance.choice((0, 0, 1, 2, 3)))
    dream.finish()
    if dream.status and chance.random() < 0.5:
        tally.violated(trial, of_the_command(dream))
        dream = scene.dream().finish()
        tally.count("second tries on the full disk", "failed" if dream.status else "succeeded")
    ballast.unlink()
    return dream


def _limited(scene: Scene, place: str, chance: random.Random) -> Command:
    if place == "the published files":
        dream = scene.dream()
        dream.reach(chance.randint(1, scene.commits - 10))  # the server has started, without the limit
        resource.prlimit(dream.pid, resource.RLIMIT_FSIZE, (chance.randrange(len(scene.after.diary) // 2),) * 2)
        return dream.finish()
    with connect(scene.home, scope="me") as client:
        limit = _log_offset(client) + chance.randrange(1000, _MOST_ROOM_IN_THE_LOG)
    return scene.dream(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))).finish()


def _log_offset(client: Client) -> int:
    return int(rows_of(client, "SELECT pg_current_wal_insert_lsn() - '0/0'")[0][0]) % _SEGMENT


def _fill(disk: Path, spare_blocks: int) -> Path:
    ballast = disk / "ballast"
    with ballast.open("wb") as file:
        while (space := os.statvfs(disk)).f_bavail > spare_blocks:
            room = (space.f_bavail - spare_blocks) * space.f_frsize
            try:
                os.posix_fallocate(file.fileno(), ballast.stat().st_size, room)
            except OSError as error:
                if error.errno != errno.ENOSPC:  # the dream took some meanwhile
                    raise
    return ballast


@contextmanager
def _small_disk(folder: Path, real: bool) -> Iterator[Path]:
    if real:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m,mode=700", "faults", folder], check=True)
    try:
        yield folder
    finally:
        if real:
            subprocess.run(["umount", "--lazy", folder], check=True)


def _may_mount(folder: Path) -> bool:
    """Enters namespaces of its own if a trial mount in such works, so that no mount is seen outside."""
    trial = ["unshare", "-Urm", "sh", "-c", 'mount -t tmpfs faults "$0" && unshare -U true', str(folder)]
    try:
        if os.environ.get("FAULTS_NO_MOUNTS") or subprocess.run(trial, capture_output=True).returncode:
            return False
    except FileNotFoundError:
        return False
    maps = {"setgroups": "deny", "uid_map": f"0 {os.geteuid()} 1", "gid_map": f"0 {os.getegid()} 1"}
    if ctypes.CDLL(None).unshare(_NEW_USER_AND_MOUNT_NAMESPACES):
        return False
    for name, content in maps.items():
        Path("/proc/self", name).write_text(content)
    return True
