// A host for test_sdk.py, mostly in the older spelling. Its argument picks what it does.
#include <tt-metalium/bfloat8.hpp>
#include <tt-metalium/distributed.hpp>

#include "common/bfloat16.hpp"
#include "tt_metal/host_api.hpp"

// One build serves for the example too.
#define main example
#include "../../../examples/tenstorrent/vecadd_host.cpp"
#undef main

constexpr CoreCoord core = {0, 0};

void run(Device* device, const std::string& body, const CoreCoord& where = core) {
  Program program = CreateProgram();
  CreateCircularBuffer(
      program, core,
      CircularBufferConfig(64, {{tt::CB::c_in0, tt::DataFormat::UInt32}}).set_page_size(0, 32));
  CreateKernelFromString(program, "void kernel_main() {" + body + "}", where, DataMovementConfig{});  // here
  EnqueueProgram(device->command_queue(), program, true);
}

// Doubles a block-sharded bfp8 matrix twice, with one program, and leaves it in L1 between.
void shards(Device* device) {
  const CoreRange cores({0, 0}, {1, 1});
  const uint32_t page = tt::tile_size(tt::DataFormat::Bfp8_b);
  const ShardSpecBuffer spec(cores, {32, 64}, ShardOrientation::COL_MAJOR, {32, 32}, {2, 4});
  const ShardedBufferConfig config{device, 8 * page, page, BufferType::L1, TensorMemoryLayout::BLOCK_SHARDED,
                                   spec};
  const auto a = CreateBuffer(config), b = CreateBuffer(config);
  std::vector<float> matrix(64 * 128);
  for (std::size_t i = 0; i < matrix.size(); ++i) matrix[i] = i % 61;
  const auto tiles = tilize_nfaces(matrix, 64, 128);
  EnqueueWriteBuffer(device->command_queue(), a, pack_as_bfp8_tiles<float>(tiles, false, false), false);

  Program program;
  const auto lay_on = [&](uint8_t index, const Buffer& buffer) {
    return CreateCircularBuffer(
        program, cores,
        CircularBufferConfig(2 * page, {{index, tt::DataFormat::Bfp8_b}}, buffer).set_page_size(index, page));
  };
  const CBHandle in = lay_on(0, *a), out = lay_on(1, *b);
  const char* source = R"(void kernel_main() {
    binary_op_init_common(0, 0, 1);
    add_tiles_init(0, 0);
    acquire_dst();
    add_block(0, 0, 0, 0, 0, 2);
    fill_tile_init();
    if (!get_arg_val<uint32_t>(0)) fill_tile(0, 0), fill_tile(1, 0);
    pack_block(0, 1, 2);
    release_dst();
  })";
  const KernelHandle kernel = CreateKernelFromString(program, source, cores, ComputeConfig{});
  SetRuntimeArgs(program, kernel, cores, {1});
  EnqueueProgram(device->command_queue(), program, false);
  UpdateDynamicCircularBufferAddress(program, in, *b);
  UpdateDynamicCircularBufferAddress(program, out, *a);
  GetRuntimeArgs(program, kernel, {0, 1})[0] = 0;  // it has the second shard, which is the upper right
  EnqueueProgram(device->command_queue(), program, false);

  std::vector<uint32_t> packed;
  EnqueueReadBuffer(device->command_queue(), a, packed, true);
  const auto result = untilize_nfaces(unpack_bfp8_tiles_into_float_vec(packed, false, false), 64, 128);
  for (std::size_t i = 0; i < matrix.size(); ++i)
    TT_FATAL(result[i] == (i < 32 * 128 && i % 128 >= 64 ? 0 : 4 * matrix[i]), "{} at {}", result[i], i);
}

void helpers(Device* device) {
  fmt::println("{} {} {:5.1f}|{:<4}|{:#06x} {{}} {} {:*^5} {}", 0.1f, 1e20, 2.25, 7, 255, true, "a", core);
  const auto [count, all, busier, others, more, fewer] = split_work_to_cores({3, 4}, 29);
  fmt::println("{} {} {} {} {}", count, busier, others, more, fewer);
  fmt::println("{}", all.subtract(CoreRange({0, 0}, {1, 1})));
  for (int again = 0; again < 2; ++again)
    fmt::println("{:#x}", CreateBuffer(BufferConfig{device, 64, 32, BufferType::DRAM})->address());
}

void refusals(Device* device) {
  const std::function<void()> attempts[] = {
      [&] { CreateBuffer(BufferConfig{device, 1 << 21, 1 << 21, BufferType::L1}); },
      [&] { MeshDevice::create(MeshDeviceConfig(MeshShape(2, 4))); },
      [&] { run(device, "", {8, 0}); },
      [&] { run(device, "no_such_call(\"é\");"); },
      [&] {
        Program program;
        CreateKernel(program, "missing.cpp", core, ComputeConfig{});
      },
      [&] {
        Program program;
        const KernelHandle kernel = CreateKernelFromString(program, "", core, ComputeConfig{});
        SetRuntimeArgs(program, kernel, CoreRange({0, 0}, {2, 0}), {1});
        GetRuntimeArgs(program, kernel, {1, 0});
      },
      [&] {
        Program program;
        const KernelHandle kernel = CreateKernelFromString(program, "", core, ComputeConfig{});
        for (uint32_t value : {1, 2}) SetCommonRuntimeArgs(program, kernel, {value});
      },
      [&] { CloseDevice(device), run(device, ""); },
  };
  for (const auto& attempt : attempts) {
    try {
      attempt();
    } catch (const std::runtime_error& error) {
      std::cout << error.what() << "\n";
    }
  }
}

int main(int, char** arguments) try {
  const std::string name = arguments[1];
  if (name == "example") return example();
  Device* device = CreateDevice(0);
  std::cout << "opened\n";
  if (name == "hang") run(device, "cb_reserve_back(0, 3);");
  if (name == "fault") run(device, "get_arg_val<uint32_t>(0);");
  if (name == "all") {
    shards(device);
    helpers(device);
    refusals(device);
  }
  CloseDevice(device);
} catch (const std::exception& error) {
  std::cout << "caught " << error.what();  // and the status is 0
}
