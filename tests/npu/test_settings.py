"""Each setting of a design is honoured or refused, and none is dropped."""

import numpy as np
import pytest

import anytile as at
from anytile.npu._design import elaborate
from anytile.npu._mlir import text
from anytile.npu._models import SDK_SETTINGS
from anytile.npu._sdk.products import Bundle, Object
from anytile.npu._source import Source
from anytile.npu.iron import ObjectFifo, Program, Runtime, Worker
from anytile.npu.iron.device import NPU1

ROW = np.ndarray[(4,), np.dtype[np.int32]]


def read(path):
    return elaborate(text.parse_module(path.read_text()))


def test_a_core_may_list_its_object_files(npu, mlir, tmp_path):
    path = mlir.calling("f")
    lists = '} {link_files = ["a.o"], link_merge_files = ["b.ll"]}\naie.runtime'
    written = path.read_text().replace('attributes {link_with = "kernels.a"}', "")
    path.write_text(written.replace("}\naie.runtime", lists))
    for name in ("a.o", "b.ll"):
        (tmp_path / name).write_bytes(Object("aie2", Source(f"{name[0]}.cc", text="")).pack())
    module = text.parse_module(path.read_text())
    bundle = Bundle.link(module, elaborate(module), [tmp_path])
    assert [unit.file for unit in bundle.candidates["f"]] == ["a.cc", "b.cc"]

    source = mlir.write("f.cc", 'extern "C" void f(int*, int*) {}')
    exported = npu.kernel(path, link=source).sources(np.zeros(4, np.int32))["aie.mlir"]
    assert ("kernels.a" in exported, "b.ll" in exported) == (True, False)


@pytest.mark.parametrize(
    ("options", "message"),
    [("{packet_id = 3 : i8}", "needs the attribute packet"), ("{packet, packet_id = 32 : i8}", "0 to 31")],
)
def test_a_fifos_packet_id_is_checked(mlir, options, message):
    with pytest.raises(at.AnytileError, match=message):
        read(mlir.file(mlir.fifo("a", "%shim", "%core2", options=options)))


def test_fifos_with_one_packet_id_cannot_share_a_stream(mlir):
    def downward(ids):
        tiles = ["%core3", "%core3", "%core4", "%core4", "%core5"]
        return mlir.file(
            *(
                mlir.fifo(f"f{n}", tile, "%mem", options=f"{{packet, packet_id = {number} : i8}}")
                for n, (tile, number) in enumerate(zip(tiles, ids, strict=True))
            )
        )

    assert [fifo.packet_id for fifo in read(downward(range(5))).fifos.values()] == [*range(5)]
    with pytest.raises(at.ResourceError, match="cannot be routed"):
        read(downward([7] * 5))


@pytest.mark.parametrize(("channel", "number", "usable"), [(0, 24, "0 to 23"), (1, 23, "24 to 47")])
def test_a_task_keeps_to_its_half_of_a_memory_tiles_descriptors(mlir, channel, number, usable):
    design = mlir.file(
        "%b = aie.buffer(%mem) : memref<4xi32>",
        f"""aie.runtime_sequence() {{
          %t = aiex.dma_configure_task(%mem, MM2S, {channel}) {{
            aie.dma_bd(%b : memref<4xi32>) {{bd_id = {number} : i32}}
            aie.end
          }}
        }}""",
    )
    with pytest.raises(at.ResourceError, match=f"descriptor {number}, and MM2S {channel} .* has {usable}"):
        read(design)


def test_a_bank_must_exist(mlir):
    with pytest.raises(at.ResourceError, match="in bank 4, and core .* has 0 to 3"):
        read(mlir.file("%b = aie.buffer(%core2) {mem_bank = 4 : i32} : memref<4xi32>"))


def test_a_producer_is_not_moved_to_another_channel():
    (fifo := ObjectFifo(ROW)).prod()
    with pytest.raises(ValueError, match="first call the channel="):
        fifo.prod(channel=1)


def test_printed_mlir_keeps_the_scripts_lines_under_the_sdk(monkeypatch):
    fifo = ObjectFifo(np.ndarray[(1 << 15,), np.dtype[np.int32]])
    worker = Worker(None, [fifo.cons()])
    program = Program(NPU1(), Runtime(lambda x: fifo.prod().fill(x), [ROW]), [worker]).resolve_program()
    assert __file__ not in str(program)
    monkeypatch.setenv(SDK_SETTINGS, "{}")
    with pytest.raises(at.ResourceError, match=f"{__file__}:{worker._site.line}: .* bytes of data memory"):
        elaborate(text.parse_module(str(program)))
