import json
import os
import resource
import shutil
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from click.testing import CliRunner
from ml_dtypes import bfloat16

from anytile import _jit
from anytile._cli import main
from anytile._files import replacing
from anytile.testing import assert_ulp, reference

X = np.linspace(-4, 4, 24).reshape(4, 6).astype(bfloat16)
FUNCTIONS = """\
import numpy as np

def scale(x, factor):
    return x * factor

def both(x):
    return x + 1, -x

def broken(x):
    return x * undefined

def update(step, x):
    x -= step
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    np.save("x.npy", X)
    (tmp_path / "f.py").write_text(FUNCTIONS)
    return tmp_path


def anytile(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def refusal(*arguments):
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code != 0 and not result.stdout and "Traceback" not in result.stderr
    return result.stderr


def load(path):
    array = np.load(path)
    return array.view(bfloat16) if array.dtype.kind == "V" else array


@pytest.mark.parametrize(
    ("name", "saved", "meant"),
    [
        ("x.npy", X, X),
        ("my données.NPY", X, X),
        ("fortran.npy", np.asfortranarray(X), X),
        ("big.npy", X.astype(">f4"), X.astype(np.float32)),
        ("big16.npy", X.view(np.uint16).byteswap().view(X.dtype.newbyteorder(">")), X),
        ("empty.npy", X[:0], X[:0]),
        ("zero-d.npy", np.asarray(X[0, 0]), np.asarray(X[0, 0])),
    ],
)
def test_npy_files_as_people_save_them(folder, name, saved, meant):
    with (folder / name).open("wb") as file:
        np.save(file, saved)
    anytile("run", "exp", name, "-o", "Y.NPY")
    assert_ulp(load("Y.NPY"), reference("exp", meant), 0 if meant.dtype == bfloat16 else 8)


def test_safetensors_in_and_out():
    safetensors.numpy.save_file({"a:0": X, "b": -2 * X}, "w.SafeTensors")
    anytile("run", "vecadd", "w.SafeTensors:a:0", "w.SafeTensors:b", "-o", "sum.safetensors")
    anytile("run", "f.py:both", "sum.safetensors", "-o", "two.safetensors")
    assert_ulp(safetensors.numpy.load_file("two.safetensors")["result1"], X)
    assert "holds 2 tensors; pick one as w.SafeTensors:NAME, from: a:0, b" in refusal(
        "run", "exp", "w.SafeTensors", "-o", "y.npy"
    )


def test_dtype_converts_with_one_rounding():
    np.save("wide.npy", np.array([1 + 2.0**-8 + 2.0**-40]))
    assert "wide.npy holds float64" in (message := refusal("run", "exp", "wide.npy", "-o", "y.npy"))
    assert "--dtype bfloat16" in message
    anytile("run", "f.py:scale", "wide.npy", "-1", "--dtype", "BF16", "-o", "y.npy")
    assert load("y.npy").tolist() == [-1 - 2.0**-7]


def test_a_function_in_a_file_saved_on_windows(folder):
    (folder / "Mes Noyaux.PY").write_bytes(FUNCTIONS.replace("\n", "\r\n").encode("utf-8-sig"))
    anytile("run", "Mes Noyaux.PY:both", "x.npy", "-o", "a.npy", "-o", "b.npy")
    assert_ulp(load("b.npy"), -X)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("exp missing.npy", "missing.npy: No such file"),
        ("exp f.py", "must end in .npy or .safetensors"),
        ("exp z.npz:x", "must end in .npy or .safetensors"),
        ("exp x.npy --trace x.npy", "this would replace x.npy, which is not a trace"),
        ("exp --trace f.py x.npy", "this would replace f.py, which is not a trace"),
        ("exp cut.npy", "cut.npy is not a whole .npy file"),
        ("exp cut.safetensors", "cut.safetensors is not a whole .safetensors file"),
        ("exp x.npy --devise npu", "No such option"),
        ("exp x.npy --device gpu", "unknown vendor 'gpu'"),
        ("vecadd x.npy", "vecadd takes 2 inputs, not 1"),
        ("vecadd x.npy ints.npy", "inputs must have one shape"),
        ("expp x.npy", "there is no kernel 'expp'"),
        ("f.py x.npy", "name the function too"),
        ("f.py:scal x.npy", "f.py has no function 'scal'; it defines scale, both, broken"),
        ("f.py:broken x.npy", "f.py:10: NameError: name 'undefined' is not defined"),
        ("f.py:both x.npy", "the kernel has 2 results"),
        ("f.py:both x.npy -o nowhere/z.npy", "there is no folder nowhere"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_the_output_alone(folder, arguments, message):
    for name in ("cut.npy", "cut.safetensors"):
        (folder / name).write_bytes((folder / "x.npy").read_bytes()[:-5])
    np.save("ints.npy", np.arange(6))
    (folder / "y.npy").write_text("kept")
    before = set(folder.iterdir())
    assert message in refusal("run", *arguments.split(), "-o", "y.npy")
    assert (folder / "y.npy").read_text() == "kept" and set(folder.iterdir()) == before


def test_a_write_that_fails_halfway_changes_nothing(folder, monkeypatch):
    def fill_the_disk(file, array):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    (folder / "y.npy").write_text("kept")
    monkeypatch.setattr(np, "save", fill_the_disk)
    assert "y.npy: No space left on device" in refusal("run", "exp", "x.npy", "-o", "y.npy")
    assert (folder / "y.npy").read_text() == "kept" and not list(folder.glob(".*"))


def test_profile_and_trace(folder):
    assert "exp on cpu" in anytile("run", "exp", "x.npy", "--profile", "--trace", "t.json")
    assert json.loads((folder / "t.json").read_text())["traceEvents"][-1]["name"] == "exp on cpu"


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_export_writes_a_project_that_builds_and_keeps_edits(folder):
    export = ("export", "f.py:scale", "--shape", "4x6", "--shape", "scalar", "-o", "a project")
    assert "a project/Makefile" in anytile(*export)
    subprocess.run(["make", "-C", "a project"], check=True)
    (folder / "a project/Makefile").write_text("mine")
    assert "this would replace a project/Makefile" in refusal(*export)
    assert "'1,024' is no shape" in refusal("export", "exp", "--shape", "1,024", "-o", "other")


def test_devices():
    assert {"spec": "cpu", "runtimes": ["native"], "unavailable": {}} in json.loads(
        anytile("devices", "--json")
    )
    assert "compute tile" in anytile("devices", "CPU")
    assert "cpu" in anytile("devices")


def test_cache_is_shown_and_cleared(folder, monkeypatch):
    monkeypatch.setenv("ANYTILE_CACHE_DIR", str(folder))
    for keep in (False, True):
        _jit.cached_folder(keep, lambda entry: None, doing="nothing", keep=keep)
    assert "1 build, 2 bytes of 1 GiB; kept until cleared: 1 build" in anytile("cache")
    assert "0 builds" in anytile("cache", "clear")
    assert (folder / "f.py").exists()


def test_help_and_version():
    assert anytile("--version").startswith("anytile 0.")
    for command in ("", "cache", "demo", "devices", "export", "iron", "run", "synth"):
        assert "Example" in anytile(*command.split(), "--help")


def test_a_kernel_file_that_cannot_be_imported(folder):
    (folder / "wide.py").write_text(FUNCTIONS, "utf-16")
    assert "wide.py is not UTF-8 text" in refusal("run", "wide.py:both", "x.npy", "-o", "y.npy")
    (folder / "script.py").write_text(f"{FUNCTIONS}raise SystemExit(0)")
    assert "script.py exits when it is imported" in refusal("run", "script.py:both", "x.npy", "-o", "y.npy")


def test_a_decimal_comma_is_not_taken_for_a_missing_file():
    assert "0,5 is neither a file nor a number" in refusal("run", "f.py:scale", "x.npy", "0,5", "-o", "y.npy")


def test_a_trace_goes_down_a_pipe_but_never_over_a_result():
    assert "given twice" in refusal("run", "exp", "x.npy", "-o", "y.npy", "--trace", "y.npy")
    reader, writer = os.pipe()
    with os.fdopen(reader) as received:
        with os.fdopen(writer, "w"):
            anytile("run", "exp", "x.npy", "--trace", f"/dev/fd/{writer}")
        assert json.load(received)["traceEvents"][-1]["name"] == "exp on cpu"


def test_only_results_and_traces_are_replaced_unasked(folder):
    safetensors.numpy.save_file({"a": X, "b": X}, "w.safetensors")
    weights = (folder / "w.safetensors").read_bytes()
    over_weights = "run", "exp", "w.safetensors:a", "-o", "w.safetensors", "--trace", "t.json"
    assert "this would replace w.safetensors, and its tensors a, b" in refusal(*over_weights)
    assert (folder / "w.safetensors").read_bytes() == weights
    anytile(*over_weights, "--force")
    anytile("run", "f.py:scale", "x.npy", "2", "-o", "w.safetensors", "--trace", "t.json")
    assert_ulp(safetensors.numpy.load_file("w.safetensors")["result"], X + X)


def test_a_result_whose_last_bytes_do_not_fit_changes_nothing(folder):
    np.save("long.npy", np.ones(2**18 + 400, bfloat16))
    anytile("run", "exp", "long.npy", "-o", "y.npy")
    whole, limits = (folder / "y.npy").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    done = subprocess.run(
        [sys.executable, "-m", "anytile", "run", "exp", "long.npy", "-o", "y.npy"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) - 100, limits[1])),
        capture_output=True,
        check=False,
    )
    assert b"y.npy: File too large" in done.stderr and (folder / "y.npy").read_bytes() == whole


def test_an_export_that_fails_changes_nothing(folder):
    export = "export", "exp", "--shape", "8", "-o", "project"
    first, *_, last = (folder / line for line in anytile(*export).splitlines())
    first.write_text("mine")
    last.unlink()
    last.mkdir()
    assert "Is a directory" in refusal(*export, "--force")
    assert first.read_text() == "mine"


@pytest.mark.parametrize("name", ["x.npy", "x.safetensors"])
def test_an_argument_changed_in_place_is_the_result_and_its_file_stays(folder, name):
    safetensors.numpy.save_file({"x": X}, "x.safetensors")
    before = (folder / name).read_bytes()
    anytile("run", "f.py:update", "1", name, "-o", "y.npy")
    assert_ulp(load("y.npy"), X - bfloat16(1))
    assert (folder / name).read_bytes() == before


def test_a_column_major_argument_that_is_changed_in_place_keeps_its_order():
    np.save("x.npy", np.asfortranarray(X))
    anytile("run", "f.py:update", "1", "x.npy", "-o", "y.safetensors")
    assert_ulp(safetensors.numpy.load_file("y.safetensors")["result"], X - bfloat16(1))


def test_a_private_file_is_replaced_in_private(folder):
    (folder / "x.npy").chmod(0o600)
    with replacing("x.npy") as scratch:
        scratch.write_text("secret")
        assert scratch.stat().st_mode & 0o777 == 0o600


def test_integers_stay_exact():
    np.save("n.npy", whole := np.array([2**53 + 1, -3]))
    anytile("run", "numpy:maximum", "n.npy", "0", "-o", "y.npy")
    assert load("y.npy").tolist() == [2**53 + 1, 0]
    assert "int8 cannot hold" in refusal(
        "run", "numpy:maximum", "n.npy", "0", "--dtype", "int8", "-o", "y.npy"
    )
    np.save("n.npy", whole[1:] * 1.0)
    anytile("run", "numpy:negative", "n.npy", "--dtype", "int64", "-o", "y.npy")
    assert load("y.npy").dtype == np.int64 and load("y.npy").tolist() == [3]


def test_a_negative_zero_keeps_its_sign():
    anytile("run", "f.py:scale", "x.npy", "-0", "-o", "y.npy")
    assert np.array_equal(np.signbit(load("y.npy")), X > 0)


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("run f.py:broken x.npy -o y.npy", 1),
        ("run exp missing.npy -o y.npy", 2),
        ("run exp x.npy x.npy -o y.npy", 2),
        ("run f.py:absent x.npy -o y.npy", 2),
        ("run exp x.npy -o y.npy --device-option check=some", 2),
        ("debug -- no-such-program", 2),
        ("run exp x.npy -o y.npy --device gpu", 3),
        ("sdk cpu -- true", 3),
    ],
)
def test_the_status_says_what_kind_of_thing_is_wrong(arguments, status):
    assert CliRunner().invoke(main, arguments.split()).exit_code == status


def test_json_implies_profile_for_one_command():
    report = json.loads(anytile("run", "exp", "x.npy", "--json"))
    assert (report["title"], report["cycles"], report["predicted_seconds"]) == ("exp on cpu", None, None)
    assert anytile("run", "exp", "x.npy", "--profile").startswith("exp on cpu: ")


def test_compare_gives_each_device_a_row_and_the_status_of_a_missing_one():
    arguments = ["compare", "f.py:scale", "x.npy", "-0.5", "--device", "cpu", "--device", "gpu"]
    result = CliRunner().invoke(main, [*arguments, "--json"])
    cpu, gpu = json.loads(result.stdout)
    assert (cpu["error"], cpu["predicted_seconds"], cpu["failure"]) == (0, None, None)
    assert cpu["measured_seconds"] > 0 and "gpu" in gpu["failure"] and result.exit_code == 3
    rows = CliRunner().invoke(main, arguments).stdout.splitlines()
    assert "measured" in rows[1] and "did not run" in rows[2]


def test_compare_finds_the_error_of_a_rounding(folder):
    np.save("ones.npy", np.array([2.0**24, 1], np.float32))
    (folder / "f.py").write_text("def lossy(x):\n    return (x + 1) - x\n")
    (entry,) = json.loads(anytile("compare", "f.py:lossy", "ones.npy", "--device", "cpu", "--json"))
    assert entry["error"] == 1
