"""Plain `nox` needs only Python and a C++ compiler. `nox --list` shows the sessions that need more."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"

ROOT = Path(__file__).parent
VENDORS = ("npu", "tenstorrent", "fpga")
TEST_TOOLS = ("pytest", "pytest-timeout", "pytest-xdist", "hypothesis", "scipy", "cloudpickle")
MODEL_TOOLS = ("transformers>=5.27", "torchao", "matplotlib", "psutil")
CPP_SUFFIXES = (".cpp", ".cc", ".hpp", ".h", ".cl")
SOURCE_FOLDERS = ("packages", "kernels", "examples", "tests", "benchmarks")
BUILDS = tempfile.TemporaryDirectory(prefix="anytile-nox-")


def install(session: nox.Session, vendors: Sequence[str], *more: str, cxx_flags: str = "") -> None:
    """Build core with only these vendors' modules, and install it with their extras."""
    build = shared_build_folder(session, cxx_flags)
    settings = {
        "ANYTILE_VENDORS": ";".join(vendors),
        "CMAKE_COMPILE_WARNING_AS_ERROR": "ON",
        "nanobind_DIR": build / "nanobind/cmake",
    }
    session.install(
        f".[{','.join(vendors)}]" if vendors else ".",
        *TEST_TOOLS,
        *more,
        env={
            "CMAKE_ARGS": " ".join(f"-D{name}={value}" for name, value in settings.items()),
            "CXXFLAGS": cxx_flags,
            "SKBUILD_BUILD_DIR": str(build / "objects"),
        },
    )
    use_caches(session)


def shared_build_folder(session: nox.Session, cxx_flags: str) -> Path:
    """Lets the sessions of one run compile each file once.

    It has a nanobind of its own, as the installer's lies at a new path each time, and so looks changed.
    """
    folder = Path(BUILDS.name, "sanitized" if cxx_flags else "plain")
    if not folder.exists():
        requirements = nox.project.load_toml("pyproject.toml")["build-system"]["requires"]
        session.install("--target", str(folder), *(each for each in requirements if "nanobind" in each))
    return folder


def use_caches(session: nox.Session) -> None:
    """Sessions share compiled kernels with each other, but not with the user's own runs."""
    session.env["ANYTILE_CACHE_DIR"] = str((session.cache_dir / "kernels").absolute())
    # Containers often set this, and each of the tests' many processes would then compile NumPy anew.
    session.env["PYTHONDONTWRITEBYTECODE"] = None


def install_torch(session: nox.Session) -> None:
    """With pip, whose configuration may point at a build for the CPU alone. uv does not read it."""
    session.install("pip")
    session.run_install("python", "-m", "pip", "install", "--quiet", "--no-compile", "torch==2.13.0")


def pytest(session: nox.Session, *arguments: str) -> None:
    options = "-q", "-n", "auto", "--dist", "worksteal", "--timeout", "600", "--durations", "5"
    session.run("pytest", *options, *arguments, *session.posargs)


@nox.session
def lint(session: nox.Session) -> None:
    """ruff, clang-format and the import rules."""
    session.install("ruff==0.17.8", "clang-format==23.1.5", "import-linter==2.18")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    files = [
        path for folder in SOURCE_FOLDERS for path in Path(folder).rglob("*") if path.suffix in CPP_SUFFIXES
    ]
    session.run("clang-format", "--dry-run", "-Werror", *files, log=False)
    with tempfile.TemporaryDirectory() as folder:  # the packages as the wheel joins them
        for source in Path("packages").glob("*/src"):
            shutil.copytree(source, folder, dirs_exist_ok=True)
        for stub in Path(folder).rglob("_native.pyi"):
            stub.with_suffix(".py").touch()
        session.run("lint-imports", "--no-cache", env={"PYTHONPATH": folder})


@nox.session
def types(session: nox.Session) -> None:
    """Strict mypy on the source."""
    project = nox.project.load_toml("pyproject.toml")["project"]
    libraries = [*project["dependencies"], *project["optional-dependencies"]["npu"]]
    session.install("mypy==2.5.0", "nox", "pytest", *libraries)
    # The wheel has kernels/ inside the package, and the RTL flow imports it from there.
    kernels = Path(session.create_tmp(), "anytile", "kernels")
    shutil.copytree("kernels", kernels, dirs_exist_ok=True)
    sources = "packages", kernels, "benchmarks", "examples", "noxfile.py"
    session.run("mypy", *sources, env={"MYPYPATH": session.create_tmp()})


@nox.session
def core(session: nox.Session) -> None:
    """Core alone: the CPU device, the engine, tracing, sparse arrays and the command line."""
    install(session, [])
    pytest(session, "tests/core")


def add_vendor_session(vendor: str) -> None:
    def test(session: nox.Session) -> None:
        install(session, [vendor], *(["matplotlib"] if vendor == "npu" else []))
        pytest(session, f"tests/{vendor}")

    test.__doc__ = f"Core and the {vendor} package alone, on its simulator."
    nox.session(name=vendor)(test)


for name in VENDORS:
    add_vendor_session(name)


@nox.session
def sanitizers(session: nox.Session) -> None:
    """The engine's tests under AddressSanitizer and UBSan."""
    libraries = [
        subprocess.check_output([os.environ.get("CXX", "c++"), f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not Path(libraries[0]).is_absolute() and "CI" not in os.environ:
        session.skip("the compiler has no shared AddressSanitizer library")
    install(session, [], cxx_flags="-fsanitize=address,undefined -fno-sanitize-recover=all -Wno-error")
    # Python frees little at exit, and the sanitizer's quarantine would look like a leak to that test.
    session.env.update(LD_PRELOAD=" ".join(libraries), ASAN_OPTIONS="detect_leaks=0")
    pytest(session, "tests/core/sim", "-k", "not leak")


@nox.session(default=False)
def sweeps(session: nox.Session) -> None:
    """The exhaustive tests that are too slow for plain nox."""
    install(session, VENDORS)
    pytest(session, "-m", "slow and not vendor", *(f"tests/{package}" for package in ("core", *VENDORS)))


@nox.session(default=False, venv_backend="uv")
def floors(session: nox.Session) -> None:
    """The oldest release of each dependency that pyproject.toml allows. Needs uv."""
    project = nox.project.load_toml("pyproject.toml")["project"]
    extras = [each for vendor in VENDORS for each in project["optional-dependencies"][vendor]]
    session.install("--resolution", "lowest-direct", *project["dependencies"], *extras)
    oldest = Path(BUILDS.name, "oldest.txt")
    oldest.write_text(str(session.run_install("uv", "pip", "freeze", "--quiet", silent=True)))
    install(session, VENDORS, "--constraint", str(oldest))
    session.run("anytile", "demo")
    tests = "tests/core", "tests/manual/test_manual.py", "--ignore=tests/core/sim"
    pytest(session, *tests, "-k", "not fpga.md and not pickles_of")
    # Apart, as a pickle of a newer ml_dtypes breaks this one's own finfo for the rest of the process.
    pytest(session, *tests, "-k", "pickles_of")


@nox.session(default=False, venv_backend="venv")
def manual(session: nox.Session) -> None:
    """Install from a git URL and from the sdist, outside the checkout, and run the manual's examples."""
    session.install("--no-compile", "build", *TEST_TOOLS)
    use_caches(session)
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        core_alone = {"CMAKE_ARGS": "-DANYTILE_VENDORS="}  # the vendors' modules are built from the sdist
        session.install(f"anytile @ git+file://localhost{ROOT}", env=core_alone)
        session.run("python", "-c", "import anytile as at; at.device('cpu').empty(4, 'float32')")
        session.run("pip", "uninstall", "--yes", "--quiet", "anytile")
        session.run("python", "-m", "build", "--outdir", ".", ROOT, silent=True)  # the wheel, from the sdist
        session.install(f"{next(Path().glob('*.whl'))}[all]")
        session.run("anytile", "demo")
    pytest(session, "tests/manual")


@nox.session(default=False)
def interop(session: nox.Session) -> None:
    """PyTorch, JAX, Dask, a vendor from outside, and MiniLM from the Hugging Face hub."""
    install_torch(session)
    peers = "jax", "dask[array,distributed]", "sparse", "pyamg", *MODEL_TOOLS
    install(session, ["npu", "tenstorrent"], *peers, "scikit-build-core", "cmake", "ninja", "mypy==2.5.0")
    session.install("--no-build-isolation", "./examples/acme")
    pytest(
        session, "tests/interop", "tests/core/cpu/test_calls.py", "examples/acme/tests", "--dist", "loadfile"
    )
    pytest(session, "tests/pytorch")
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        session.run("mypy", "--strict", shutil.copy(ROOT / "examples/typed_app.py", "."))


@nox.session(default=False)
def triton(session: nox.Session) -> None:
    """Triton kernels on every device with the newest Triton, and on the CPU with the oldest."""
    install_torch(session)
    install(session, VENDORS, "triton==3.9.*")
    session.env["TRITON_CACHE_DIR"] = str((session.cache_dir / "triton").absolute())
    pytest(session, "tests/triton_kernels")
    session.install("triton==3.5.*")
    pytest(session, "tests/triton_kernels", "-k", "cpu")


@nox.session(default=False)
def debugger(session: nox.Session) -> None:
    """`anytile debug` on the NPU, Tenstorrent and HLS simulators. Needs gdb."""
    install(session, VENDORS)
    pytest(session, "-m", "vendor", "tests/debugger")


@nox.session(name="cpu-vendor", default=False)
def cpu_vendor(session: nox.Session) -> None:
    """The CPU's kernels under clang, and on AArch64. Needs clang, g++-aarch64-linux-gnu and qemu-user."""
    install(session, [])
    pytest(session, "-m", "vendor", "tests/core")


@nox.session(name="npu-vendor", default=False)
def npu_vendor(session: nox.Session) -> None:
    """The XRT host, on XRT's no-op device and the simulated SDK. Needs libxrt-dev and uuid-dev."""
    install(session, ["npu"])
    pytest(session, "-m", "vendor", "tests/npu")


@nox.session(name="tenstorrent-vendor", default=False)
def tenstorrent_vendor(session: nox.Session) -> None:
    """Tenstorrent's compiler and an independent simulator. See docs/tenstorrent-vendor.md for the stack."""
    install(session, ["tenstorrent"])
    # A card serves one process at a time.
    serial = () if "TT_METAL_SIMULATOR" in os.environ else ("-n", "0")
    pytest(session, "-m", "vendor", "tests/tenstorrent", *serial)


@nox.session(name="fpga-vendor", default=False)
def fpga_vendor(session: nox.Session) -> None:
    """Icarus with cocotb, Xilinx's HLS headers and Intel's emulator. Needs iverilog."""
    intel = nox.project.load_toml("pyproject.toml")["project"]["optional-dependencies"]["fpga-intel"]
    install(
        session,
        ["fpga"],
        "cocotb",
        "cocotbext-axi",
        "pyopencl",
        *(name for name in intel if name.startswith("intel")),
    )
    pytest(session, "-m", "vendor", "tests/fpga")


@nox.session(default=False)
def calibration(session: nox.Session) -> None:
    """Replay published measurements of cards, and write the errors in docs/cycles.md."""
    install(session, ["npu", "tenstorrent"], "matplotlib")
    session.run("python", "-m", "benchmarks.calibration", "--write", *session.posargs)


@nox.session(default=False)
def bench(session: nox.Session) -> None:
    """Speed beside the fastest peers. Pass topics after `--`."""
    install_torch(session)
    session.env["UV_COMPILE_BYTECODE"] = "1"  # as pip does; start-up is timed
    install(session, VENDORS, "jax", "opencv-python-headless", "setuptools", "triton==3.9.*", *MODEL_TOOLS)
    session.install("gguf", "onnx", "onnx-ir", "onnxruntime", "onnxruntime-genai", "openvino-genai")
    session.run("python", "-m", "benchmarks", *session.posargs)
