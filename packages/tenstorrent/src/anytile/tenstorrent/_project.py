"""A `metal.Program` as a project for Metalium: its kernels, their headers, and a C++ host."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from anytile.backend import BaseDevice
from anytile.backend.build import read_source
from anytile.tenstorrent._buffer import TenstorrentBuffer
from anytile.tenstorrent._models import Core, Model
from anytile.tenstorrent._program import WHOLE_TILE, CircularBufferSpec, KernelSpec, in_metalium
from anytile.tenstorrent.metal import Program

_CMAKE = """\
cmake_minimum_required(VERSION 3.22)
project(host LANGUAGES CXX)

find_package(TT-Metalium REQUIRED)
add_executable(host host.cpp)
target_link_libraries(host PRIVATE TT::Metalium)
"""
_MAKEFILE = """\
# Metalium compiles the kernels as it launches them. With no card: anytile sdk tenstorrent -- make run
build/host: host.cpp CMakeLists.txt
\tcmake -B build
\tcmake --build build

.PHONY: run install clean
run: build/host
\tbuild/host

# For a host of your own, which finds kernels in TT_METAL_KERNEL_PATH.
install:
\ttest -d "$$TT_METAL_KERNEL_PATH"
\tfind . -maxdepth 1 -type f ! -name Makefile ! -name CMakeLists.txt ! -name host.cpp ! -name '*.bin' \\
\t  -exec cp {} "$$TT_METAL_KERNEL_PATH" ';'

clean:
\trm -rf build
"""
_HOST = """\
// Runs the program once, from this folder. Buffer N starts as the bytes of bufferN.bin, or as zeros if there
// is no such file, and ends in resultN.bin. The bytes are those of its pages, in order.
#include <fstream>
#include <tt-metalium/allocator.hpp>
#include <tt-metalium/buffer_distribution_spec.hpp>
#include <tt-metalium/distributed.hpp>
#include <tt-metalium/host_api.hpp>

using namespace tt::tt_metal;

namespace {{

CoreRangeSet cores(const std::vector<CoreCoord>& list) {{ return ttsl::Span<const CoreCoord>(list); }}

std::vector<char> load(const std::string& name, std::size_t size) {{
  std::vector<char> bytes(size);
  if (!std::filesystem::exists(name)) return bytes;
  TT_FATAL(std::filesystem::file_size(name) <= size, "{{}} has more than {{}} bytes", name, size);
  TT_FATAL(std::ifstream(name, std::ios::binary).read(bytes.data(), std::filesystem::file_size(name)),
           "cannot read {{}}", name);
  return bytes;
}}

}}  // namespace

int main() {{
  const auto device = distributed::MeshDevice::create_unit_mesh(0);
  TT_FATAL(device->arch() == tt::ARCH::{arch}, "this program's coordinates are those of a {model}");

  // The kernels have these addresses as plain numbers, so each buffer goes where it was.
  std::vector<std::shared_ptr<distributed::MeshBuffer>> buffers;
  [[maybe_unused]] const auto place = [&](DeviceAddr address, DeviceAddr pages,
                                          const distributed::DeviceLocalBufferConfig& config) {{
    const auto memory = config.buffer_type == BufferType::DRAM ? HalMemType::DRAM : HalMemType::L1;
    TT_FATAL(address >= device->allocator()->get_base_allocator_addr(memory),
             "this release of Metalium keeps address {{:#x}} for itself", address);
    const distributed::ReplicatedBufferConfig whole{{.size = pages * config.page_size}};
    buffers.push_back(distributed::MeshBuffer::create(whole, config, device.get(), address));
  }};
{buffers}
  Program program = CreateProgram();
{parts}
  auto& queue = device->mesh_command_queue();
  for (std::size_t n = 0; n < buffers.size(); ++n) {{
    const std::vector<char> bytes = load(fmt::format("buffer{{}}.bin", n), buffers[n]->size());
    distributed::EnqueueWriteMeshBuffer(queue, buffers[n], bytes, true);
  }}
  distributed::MeshWorkload workload;
  workload.add_program(distributed::MeshCoordinateRange(device->shape()), std::move(program));
  distributed::EnqueueMeshWorkload(queue, workload, true);
  for (std::size_t n = 0; n < buffers.size(); ++n) {{
    std::vector<char> bytes;
    distributed::EnqueueReadMeshBuffer(queue, bytes, buffers[n], true);
    std::ofstream result(fmt::format("result{{}}.bin", n), std::ios::binary);
    TT_FATAL(result.write(bytes.data(), bytes.size()).flush(), "cannot write result{{}}.bin", n);
  }}
  device->close();
}}
"""


def project(program: Program, device: BaseDevice, model: Model) -> dict[str, str]:
    held = {id(each): each for each in program._held if isinstance(each, TenstorrentBuffer) and each.pages}
    # Numbered as they are made, if none has been dropped: DRAM fills upward, and L1 downward.
    buffers = sorted(
        (each for each in held.values() if each.device is device),  # another's may have the same address
        key=lambda each: (
            each._pages.memory,
            each._extent.start * (1 if each._pages.memory == "dram" else -1),
        ),
    )
    headers, folders = _headers(program._kernels)
    parts = [
        *(line for spec in program._circular_buffers for line in _circular_buffer(spec, buffers)),
        *(
            f"CreateSemaphore(program, {_cores(each.cores)}, {each.initial}u);"
            for each in program._semaphores
        ),
        *(line for kernel in program._kernels for line in _kernel(kernel, folders)),
    ]
    host = _HOST.format(
        arch={"wormhole": "WORMHOLE_B0", "blackhole": "BLACKHOLE"}[model.name],
        model=model.name.title(),
        buffers=_indented(map(_buffer, buffers)),
        parts=_indented(parts),
    )
    kernels = {kernel.name: kernel.text for kernel in program._kernels}
    return kernels | headers | {"host.cpp": host, "CMakeLists.txt": _CMAKE, "Makefile": _MAKEFILE}


def _headers(kernels: list[KernelSpec]) -> tuple[dict[str, str], dict[Path, str]]:
    """The user's headers, under `include` as they lie relative to each other; and the folders to search."""
    users = {kernel.name: kernel for kernel in kernels if kernel.own_headers()}.values()
    files = {Path(os.path.normpath(path)) for kernel in users for path in kernel.own_headers()}
    folders = {folder for kernel in users for folder in kernel.search_folders}
    if not files:
        return {}, {}
    root = os.path.commonpath([*(file.parent for file in files), *map(os.path.normpath, folders)])

    def moved(path: Path) -> str:
        return os.path.normpath(Path("include", os.path.relpath(path, root)))

    texts = {moved(file): read_source(file) for file in sorted(files)}
    for folder in map(moved, folders):  # a path with `..` in it needs the folder that it starts from
        if not any(name.startswith(f"{folder}/") for name in texts):
            texts[f"{folder}/.keep"] = ""
    return texts, {folder: moved(folder) for folder in folders}


def _buffer(buffer: TenstorrentBuffer) -> str:
    pages = buffer._pages
    fields = f".page_size = {pages.size}, .buffer_type = BufferType::{pages.memory.upper()}"
    if pages.sharding:
        cores, shape, shard = pages.sharding
        spec = f"Shape{_list(shape)}, Shape{_list(shard)}, std::vector<CoreCoord>{_coordinates(cores)}"
        fields += f",\n       .sharding_args = BufferDistributionSpec({spec})"
    layout = "row-major" if buffer.row_major else "in tiles"
    comment = f"{buffer.dtype} {buffer.shape}, {layout}"
    return f"place({buffer._extent.start:#x}, {pages.count}, {{{fields}}});  // {comment}"


def _circular_buffer(spec: CircularBufferSpec, buffers: list[TenstorrentBuffer]) -> Iterator[str]:
    formats = _list(
        f"{{{n}, tt::DataFormat::{in_metalium(each.format)[0]}}}" for n, each in spec.layouts.items()
    )
    yield "{"
    yield f"  CircularBufferConfig config({spec.size}, {formats});"
    for index, layout in spec.layouts.items():
        yield f"  config.set_page_size({index}, {layout.size});"
        if layout.tile != WHOLE_TILE:
            yield f"  config.set_tile_dims({index}, Tile({_list(layout.tile)}));"
    for number, buffer in enumerate(buffers):
        if spec.address is not None and buffer._pages.memory == "l1" and spec.address in buffer._extent:
            offset = spec.address - buffer._extent.start
            where = f"*buffers[{number}]->get_reference_buffer(), {spec.size}, {offset}"
            yield f"  config.set_globally_allocated_address_and_total_size({where});"
    yield f"  CreateCircularBuffer(program, {_cores(spec.cores)}, config);"
    yield "}"


def _kernel(kernel: KernelSpec, folders: dict[Path, str]) -> Iterator[str]:
    yield "{"
    if kernel.role == "compute":
        compute = kernel.compute
        yield "  ComputeConfig config;"
        fields = {
            "math_fidelity": f"MathFidelity::{compute.fidelity}",
            "fp32_dest_acc_en": "true" * compute.fp32_dst,
            "dst_full_sync_en": "true" * compute.dst_full_sync,
            "bfp8_pack_precise": "true" * compute.precise_bfp8,
            "math_approx_mode": "true" * compute.approx,
        }
        if compute.unpack_to_dst:
            yield "  config.unpack_to_dest_mode.resize(64, UnpackToDestMode::Default);"
        fields |= {
            f"unpack_to_dest_mode[{n}]": "UnpackToDestMode::UnpackToDestFp32" for n in compute.unpack_to_dst
        }
    else:
        yield "  DataMovementConfig config;"
        fields = {
            "processor": f"DataMovementProcessor::RISCV_{kernel.processor}",
            "noc": f"NOC::NOC_{kernel.noc}",
        }
    searched = [folders[folder] for folder in kernel.search_folders if folder in folders]
    fields |= {
        "compile_args": _list(kernel.compile_args),
        **{f"defines[{_string(name)}]": _string(text) for name, text in kernel.defines.items()},
        **{f"named_compile_args[{_string(name)}]": str(value) for name, value in kernel.named_args.items()},
        "compiler_include_paths": _list(f"std::filesystem::absolute({_string(each)})" for each in searched),
    }
    yield from (f"  config.{name} = {value};" for name, value in fields.items() if value not in ("", "{}"))
    handle = "const auto kernel = " if kernel.common_args or any(kernel.args.values()) else ""
    yield f"  {handle}CreateKernel(program, {_string(kernel.name)}, {_cores(kernel.cores)}, config);"
    if kernel.common_args:
        yield f"  SetCommonRuntimeArgs(program, kernel, {_list(kernel.common_args)});"
    for core, words in kernel.args.items():
        if words:
            yield f"  SetRuntimeArgs(program, kernel, CoreCoord{_list(core)}, {_list(words)});"
    yield "}"


def _list(items: Iterable[object]) -> str:
    return f"{{{', '.join(map(str, items))}}}"


def _coordinates(cores: Iterable[Core]) -> str:
    return _list(f"CoreCoord{_list(core)}" for core in cores)


def _cores(cores: Iterable[Core]) -> str:
    return f"cores({_coordinates(cores)})"


def _string(text: str) -> str:
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in os.fsencode(text)
    )
    return f'"{"".join(plain)}"'


def _indented(lines: Iterable[str]) -> str:
    return "".join(f"  {line}\n" for line in lines)
