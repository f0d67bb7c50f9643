import contextlib
import logging
import multiprocessing
import os
import resource
import subprocess
import sys
import threading
import time
import uuid

import pytest

import anytile as at
from anytile import _jit
from anytile._jit import cache, store
from anytile._sim import Worker

ANSWER = {"answer.cpp": '#include "value.h"\nextern "C" int answer() { return VALUE; }'}
EXP = (
    "import anytile as at, ml_dtypes, numpy as np; x = np.ones(5, ml_dtypes.bfloat16);"
    "print(at.device('cpu').kernel('exp')(x).numpy().view(np.uint16).tolist())"
)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ANYTILE_CACHE_DIR", str(tmp_path / "la cache à moi"))
    return tmp_path / "la cache à moi"


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Counts the runs of the compiler."""
    log, wrapper = tmp_path / "compiles", tmp_path / "counting c++"
    log.touch()
    wrapper.write_text(f'#!/bin/sh\necho >> "{log}"\nexec {os.environ.get("CXX", "c++")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CXX", str(wrapper))
    return lambda: log.stat().st_size


@pytest.fixture
def room_for_two(monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 2500)
    monkeypatch.setattr(store, "_SECONDS_BETWEEN_PRUNES", 0)


def fill(folder):
    (folder / "data").write_bytes(bytes(1000))


def use(key, **options):
    time.sleep(0.02)  # file times are coarse
    return _jit.cached_folder(key, fill, doing="filling", **options)


def answer(sources=ANSWER, **options):
    return _jit.load_library(
        _jit.compile_library(sources, name="answer", **options), "int answer();"
    ).answer()


def run_exp(processes):
    children = [
        subprocess.Popen([sys.executable, "-c", EXP], stdout=subprocess.PIPE) for _ in range(processes)
    ]
    assert {child.communicate()[0].decode().strip() for child in children} == {str([0x402E] * 5)}


def test_racing_processes_compile_once_and_a_damaged_entry_is_made_again(compiles, folder):
    run_exp(8)
    assert compiles() == 1
    for number, pattern in enumerate(("*/*.so", "*/manifest.json"), 2):
        (file,) = folder.glob(pattern)
        os.truncate(file, file.stat().st_size // 2)
        run_exp(1)
        assert compiles() == number


def test_an_edited_header_gives_new_code_in_the_same_process(tmp_path, compiles):
    headers = tmp_path / "my $headers #1"
    headers.mkdir()
    for value in (1, 1, 2):
        (headers / "value.h").write_text(f"#define VALUE {value}")
        library = _jit.compile_library(ANSWER, name="answer", include_dirs=[headers])
        assert _jit.load_library(library, "int answer();").answer() == value
    assert compiles() == 2


def test_an_edited_prelude_is_precompiled_again(tmp_path):
    sources = {"answer.cpp": 'extern "C" int answer() { return value; }'}
    for value in (1, 2):
        (tmp_path / "heavy.h").write_text(f"constexpr int value = {value};")
        library = _jit.compile_library(sources, name="answer", include_dirs=[tmp_path], prelude="heavy.h")
        assert _jit.load_library(library, "int answer();").answer() == value


def test_several_units_link_together():
    sources = ANSWER | {
        "value.h": "int half();\n#define VALUE 2 * half()",
        "-b.cc": "int half() { return 21; }",
    }
    assert _jit.load_library(_jit.compile_library(sources, name="answer"), "int answer();").answer() == 42


def test_an_error_shows_the_diagnostics_and_leaves_nothing():
    with pytest.raises(at.CompileError, match=r"(?s)answer does not compile:.*answer.cpp:1.*value.h"):
        _jit.compile_library(ANSWER, name="answer")
    assert not list(store.cache_folder().iterdir())


def test_a_missing_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-c++")
    with pytest.raises(at.DeviceUnavailable, match=r"'no-such-c\+\+' was not found; install one"):
        at.device("cpu")


def test_a_cache_that_cannot_be_written(folder):
    folder.touch()
    with pytest.raises(at.DeviceUnavailable, match="set ANYTILE_CACHE_DIR"):
        _jit.compile_library(ANSWER, name="answer")


def test_the_least_recently_used_entries_make_room(room_for_two):
    folders = {key: use(key) for key in "abac"}
    assert [key for key, folder in folders.items() if folder.exists()] == ["a", "c"]


def test_a_long_wait_is_announced(caplog, monkeypatch):
    monkeypatch.setattr(sys.modules["anytile._jit.activity"], "_PATIENCE", 0)
    with caplog.at_level(logging.WARNING, "anytile"), _jit.activity("compiling exp"):
        for _ in range(1000):
            time.sleep(0 if caplog.messages else 0.01)
    assert caplog.messages == ["anytile: compiling exp ..."]


def test_source_files_as_people_save_them(tmp_path):
    path = tmp_path / "k.cc"
    path.write_bytes("a\r\nb\r\n".encode("utf-8-sig"))
    assert _jit.read_source(path) == "a\nb\n"
    path.write_text("a\n", "utf-16")
    with pytest.raises(at.CompileError, match="save it as UTF-8"):
        _jit.read_source(path)


def test_a_new_worker_gets_a_library_that_was_cleared(tmp_path, compiles):
    half = _jit.compile_library({"half.cpp": "int half() { return 21; }"}, name="half")
    sources = ANSWER | {"value.h": "int half();\n#define VALUE 2 * half()"}
    library = _jit.compile_library(sources, name="answer", link_flags=[str(half)])
    store.clear()
    with contextlib.closing(Worker(timeout=30)) as worker:
        assert worker.call(eval, f"__import__('ctypes').CDLL({str(library)!r}).answer()") == 42
        with pytest.raises(ValueError, match=library.name):
            worker.call(float, str(library))
    assert compiles() == 4


def test_clearing_spares_a_build_in_progress_but_not_an_abandoned_one(folder):
    abandoned = store.scratch_beside(folder / store.entry_name("killed", 0))
    abandoned.mkdir(parents=True)
    os.utime(abandoned, (0, 0))

    def fill(scratch):
        store.clear()
        (scratch / "data").write_text("whole")

    assert (_jit.cached_folder("key", fill, doing="filling") / "data").read_text() == "whole"
    assert not abandoned.exists()


def test_nothing_else_in_the_folder_is_counted_or_deleted(folder, tmp_path, room_for_two):
    entry = use("ours")
    names = uuid.uuid4().hex, f"{'5' * 40}-run", f"{'a' * 32}-{'b' * 8}", f"{entry.name}.bak", "locks"
    files = [folder / name / "manifest.json" for name in names] + [tmp_path / "elsewhere/data"]
    for file in files:
        file.parent.mkdir()
        file.write_bytes(bytes(5000))
        os.utime(file.parent, (0, 0))
    (folder / store.entry_name("link", 0)).symlink_to(tmp_path / "elsewhere")
    use("more")
    assert entry.exists()
    store.clear()
    assert not entry.exists() and all(file.exists() for file in files)


def test_long_builds_and_entries_in_use_do_not_make_room(room_for_two):
    kept, held, owner = use("kept", keep=True), use("held"), threading.Event()
    _jit.hold(held, owner)
    others = use("a"), use("b")
    assert [folder.exists() for folder in (kept, held, *others)] == [True, True, False, True]
    store.clear()
    assert [entry.folder for entry in store.entries()] == [held]
    del owner
    store.clear()
    assert not store.entries()


@pytest.mark.parametrize("include", ['"value.h"', "<value.h>", "NAME", '"outer.h"'])
@pytest.mark.parametrize("flag", ["-I", "-isystem"])
def test_a_new_header_that_is_found_first_is_used(tmp_path, compiles, include, flag):
    first, last = tmp_path / "first", tmp_path / "last"
    last.mkdir()
    (last / "value.h").write_text("#define VALUE 1")
    (last / "outer.h").write_text("#include <value.h>")
    sources = {"answer.cpp": f'#include {include}\nextern "C" int answer() {{ return VALUE; }}'}
    flags = ['-DNAME="value.h"', flag, str(first), f"{flag}{last}"]
    assert answer(sources, flags=flags) == 1
    first.mkdir()
    (first / "unrelated.h").touch()
    assert (answer(sources, flags=flags), compiles()) == (1, 1)
    (first / "value.h").write_text("#define VALUE 2")
    assert answer(sources, flags=flags) == 2


def test_a_header_that_is_optional_or_named_by_the_environment(tmp_path, monkeypatch):
    source = '#if __has_include("value.h")\n#include "value.h"\n#else\n#define VALUE 0\n#endif\n'
    sources = {"answer.cpp": source + 'extern "C" int answer() { return VALUE; }'}
    assert answer(sources) == 0
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(tmp_path))
    assert answer(sources) == 0
    (tmp_path / "value.h").write_text("#define VALUE 1")
    assert answer(sources) == 1


def test_a_file_saved_during_the_build_is_built_again(tmp_path):
    source, saves = tmp_path / "source", ["new"]
    source.write_text("old")

    def build(folder):
        (folder / "copy").write_text(source.read_text())
        time.sleep(0.02)
        if saves:
            source.write_text(saves.pop())
        return [source]

    assert (_jit.cached_folder("key", build, doing="copying") / "copy").read_text() == "new"
    saves += "abcdefg"
    with pytest.raises(at.CompileError, match="source kept changing while copying"):
        _jit.cached_folder("other", build, doing="copying")


def test_a_source_cannot_be_written_outside_its_build(tmp_path):
    for name in ("../../mine.h", str(tmp_path / "mine.h")):
        with pytest.raises(at.CompileError, match="would lie outside its project"):
            _jit.compile_library({**ANSWER, name: ""}, name="answer")
    assert not (tmp_path / "mine.h").exists()


def test_a_second_user_is_served_by_the_folders_owner_and_makes_the_rest(monkeypatch):
    previous = os.umask(0o022)
    try:
        warmed = use("warmed")
    finally:
        os.umask(previous)
    assert warmed.stat().st_mode & 0o777 == 0o755
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert use("warmed") == warmed
    (warmed / "data").write_text("damaged")
    assert (use("warmed") / "data").stat().st_size == 1000
    store.clear()
    assert (warmed / "data").read_text() == "damaged"


def test_a_strangers_entry_is_not_trusted(monkeypatch):
    entry = use("key")
    assert cache._is_sound(entry)
    monkeypatch.setattr(cache, "_trusted_users", lambda root: [os.getuid() + 1])
    assert not cache._is_sound(entry)


def test_a_path_that_is_not_utf8(tmp_path, monkeypatch):
    odd = tmp_path / os.fsdecode(b"jos\xe9 \\x")
    odd.mkdir()
    monkeypatch.setenv("ANYTILE_CACHE_DIR", str(odd))
    for value in (1, 2):
        (odd / "value.h").write_text(f"#define VALUE {value}")
        assert answer(include_dirs=[odd]) == value


@pytest.mark.parametrize("room", [16, 4096], ids=["for the source", "for the library"])
def test_a_full_disk_is_blamed_on_the_cache(room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    script = (
        "import resource; from anytile import _jit;"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, {room, limits[1]});"
        "_jit.compile_library({'k.cpp': 'int answer() { return 42; }'}, name='k')"
    )
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True, check=False)
    assert "DeviceUnavailable: cannot write the compile cache" in done.stderr and "make room" in done.stderr


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_build_gets_the_entry():
    building, forked = threading.Event(), threading.Event()

    def fail_after_the_fork(folder):
        building.set()
        forked.wait()
        raise at.CompileError

    def warm_up():
        with contextlib.suppress(at.CompileError):
            _jit.cached_folder("key", fail_after_the_fork, doing="filling")

    threading.Thread(target=warm_up).start()
    building.wait()
    child = multiprocessing.get_context("fork").Process(target=use, args=["key"], daemon=True)
    child.start()
    forked.set()
    child.join(60)
    assert child.exitcode == 0 and len(store.entries()) == 1
