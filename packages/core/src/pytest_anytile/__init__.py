"""anytile's pytest plugin. Every pytest loads it, so it imports anytile only when a fixture is used."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from anytile import Device, Report

_CYCLES_PROPERTY = "anytile_cycles"


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    add = parser.getgroup("anytile").addoption
    add(
        "--anytile-device",
        action="append",
        metavar="SPEC",
        help="for the anytile_device fixture; may be repeated (default: cpu)",
    )
    add("--anytile-runtime", metavar="NAME", help="of those devices, such as vendor for a card")
    add(
        "--anytile-schedules",
        type=int,
        default=0,
        metavar="N",
        help="run each test again under N shuffled schedules",
    )
    add("--anytile-update-cycles", action="store_true", help="write the modelled cycles to their file")
    parser.addini("anytile_cycles", "the file of modelled cycles", default="anytile-cycles.json")
    # pytest would rewrite the assertions of each package that comes with a plugin, and so slow its import.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).discard("anytile")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("anytile_schedules") < 0:
        raise pytest.UsageError("--anytile-schedules cannot be negative")
    if config.getoption("anytile_update_cycles") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_CyclesWriter(config))


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "anytile_device" not in metafunc.fixturenames or _is_parametrised(metafunc):
        return
    specs = dict.fromkeys(metafunc.config.getoption("anytile_device") or ["cpu"])
    seeds = [None, *range(1, metafunc.config.getoption("anytile_schedules") + 1)]
    cases = [
        pytest.param(
            spec if seed is None else (spec, seed), id=spec if seed is None else f"{spec}-schedule{seed}"
        )
        for spec in specs
        for seed in seeds
    ]
    metafunc.parametrize("anytile_device", cases, indirect=True, scope="session")


def _is_parametrised(metafunc: pytest.Metafunc) -> bool:
    marks = metafunc.definition.iter_markers("parametrize")
    return any("anytile_device" in (mark.args[0] if mark.args else mark.kwargs["argnames"]) for mark in marks)


@pytest.fixture(scope="session")
def anytile_device(request: pytest.FixtureRequest) -> Iterator[Device]:
    """Each device that --anytile-device names, opened with check="all"."""
    import anytile

    if not hasattr(request, "param"):
        pytest.fail("anytile_device has a value for each device, so name it as an argument", pytrace=False)
    spec, seed = request.param if isinstance(request.param, tuple) else (request.param, None)
    runtime = request.config.getoption("anytile_runtime")
    try:
        shuffling = {} if seed is None else {"schedule_seed": seed}
        device = anytile.device(spec, runtime=runtime, check="all", **shuffling)
    except (TypeError, ValueError) as error:
        if "schedule_seed" not in str(error):
            raise
        pytest.skip(f"{spec} has no schedule to shuffle")
    with device:
        yield device


@pytest.fixture
def anytile_cycles(request: pytest.FixtureRequest) -> Callable[[Report], None]:
    """Call it with a Report. The test fails if its cycles are more than the file of cycles has for it."""
    config, names = request.config, list[str]()
    path = config.rootpath / config.getini("anytile_cycles")
    parameters = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    is_shuffled = isinstance(parameters.get("anytile_device"), tuple)

    def check(report: Report) -> None:
        __tracebackhide__ = True
        names.append(name := request.node.nodeid + (f" #{len(names) + 1}" if names else ""))
        if report.cycles is None or is_shuffled:
            return
        if config.getoption("anytile_update_cycles"):
            request.node.user_properties.append((_CYCLES_PROPERTY, [name, report.cycles]))
        elif (known := _read_cycles(config).get(name)) is None:
            pytest.fail(f"{path} has no cycles for {name}; add them with --anytile-update-cycles")
        elif report.cycles > known:
            pytest.fail(
                f"the modelled cycles grew from {known:,} to {report.cycles:,}; if that is meant, run with "
                f"--anytile-update-cycles\n\n{report}"
            )

    return check


def _read_cycles(config: pytest.Config) -> dict[str, int]:
    path = config.rootpath / config.getini("anytile_cycles")
    try:
        cycles = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError:
        cycles = None
    if not isinstance(cycles, dict) or not all(isinstance(each, int) for each in cycles.values()):
        raise pytest.UsageError(f"{path} is no JSON object of tests and their cycles; mend it, or delete it")
    return cycles


class _CyclesWriter:
    """In the first process alone, to which xdist's workers send their reports. Other tests' cycles stay."""

    def __init__(self, config: pytest.Config) -> None:
        self._config, self._known, self._new = config, _read_cycles(config), dict[str, int]()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed:
            self._new.update(value for key, value in report.user_properties if key == _CYCLES_PROPERTY)  # type: ignore[misc]

    def pytest_sessionfinish(self) -> None:
        if self._new:
            from anytile.backend.build import write_whole

            text = json.dumps(self._known | self._new, indent=2, sort_keys=True)
            write_whole(self._config.rootpath / self._config.getini("anytile_cycles"), f"{text}\n".encode())
