"""Where things may be mounted, the attach stream, and the disk watchdog."""

import asyncio
import os
import shutil
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orca.base.errors import SandboxError
from orca.base.mount import Mount
from orca.runtime.container import AttachedOutput
from orca.runtime.disk import MIB, DiskWatch
from orca.runtime.mounts import check_mounts, check_workdir, with_submounts


@pytest.mark.parametrize(
    "workdir",
    [
        *(
            "/tmp/a",
            "/home/me/a b",
            "/opt/app",
            "/opt/orca2",
            "/srv/a:b,c",
            "/var/tmp/a",
            "/var/www",
            "/root/a",
        ),
        *("/Users/me/北", "/private/var/folders/a", "/run/media/me/disk", "/library", "/work", "/usrs"),
    ],
)
def test_places_where_projects_live_are_accepted(workdir):
    assert check_workdir(workdir) is None


@pytest.mark.parametrize(
    "workdir",
    [
        *("/", "/usr", "/usr/src/app", "/bin/a", "/lib64", "/etc/a", "/proc/1", "/dev/shm", "/sys", "/tmp"),
        *("/opt", "/opt/orca/bin", "/run", "/run/orca/home", "/var", "/var/tmp", "/var/run/orca"),
        *(
            "",
            "a",
            "C:\\a",
            "//etc",
            "/a/../etc",
            "/a/",
            "/a/./b",
            "/a\0",
            "/a\x1b[2J",
            "/\udcff",
            "/a" * 3000,
        ),
    ],
    ids=lambda workdir: ascii(workdir[:20]),
)
def test_other_workdirs_are_refused_in_one_safe_line(workdir):
    with pytest.raises(SandboxError, match="cannot be mounted") as caught:
        check_workdir(workdir)
    assert caught.value.message.isprintable()
    assert len(caught.value.message) < 400


@pytest.mark.parametrize(
    ("source", "target", "reason"),
    [("", "/etc", "overlaps /etc"), ("", "/work", "the workdir itself"), ("missing", "/a", "does not exist")],
)
def test_bad_mounts_are_refused(tmp_path, source, target, reason):
    with pytest.raises(SandboxError, match=reason):
        check_mounts([Mount(tmp_path / source, target)], "/work")


def test_filesystems_under_a_read_only_mount_are_read_only_too():
    given_mounts = [Mount(Path("/none"), "/data"), Mount(Path("/other"), "/out", writable=True)]
    points = ["/", "/none", "/none/disk", "/nonesuch", "/other/disk"]
    assert with_submounts(given_mounts, points) == [*given_mounts, Mount(Path("/none/disk"), "/data/disk")]


@given(
    st.lists(st.tuples(st.sampled_from([1, 2]), st.binary(max_size=40))),
    st.integers(1, 50),
    st.integers(1, 50),
)
def test_stdout_and_stderr_are_told_apart_wherever_the_stream_is_cut(frames, cut, size):
    async def read_all():
        reader = asyncio.StreamReader()
        output = AttachedOutput(reader)

        async def feed():
            wire = b"".join(struct.pack(">BxxxI", stream, len(data)) + data for stream, data in frames)
            for start in range(0, len(wire), cut):
                reader.feed_data(wire[start : start + cut])
                await asyncio.sleep(0)
            reader.feed_eof()

        feeding, stdout = asyncio.create_task(feed()), b""
        while data := await output.read(size):
            stdout += data
        await feeding
        return [stdout, output.stderr]

    assert asyncio.run(read_all()) == [b"".join(d for s, d in frames if s == stream) for stream in (1, 2)]


@pytest.fixture
def disk(monkeypatch):
    usage = SimpleNamespace(free=1000 * MIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    return usage


def test_space_that_other_programs_take_is_not_charged_to_the_agent(tmp_path, disk):
    watch = DiskWatch([tmp_path], MIB)
    disk.free -= 500 * MIB
    assert watch.check() is None


def test_space_that_other_programs_freed_earlier_hides_nothing(tmp_path, disk):
    watch = DiskWatch([tmp_path], MIB)
    disk.free += 500 * MIB
    assert watch.check() is None
    (tmp_path / "big").write_bytes(os.urandom(2 * MIB))
    disk.free -= 2 * MIB
    assert "disk limit of 1 MiB" in watch.check().message


def test_the_last_of_the_disk_is_kept_for_the_trace(tmp_path, disk):
    watch = DiskWatch([tmp_path], 8000 * MIB)
    disk.free = 10 * MIB
    assert "nearly full" in watch.check().message
