// Adds two vectors on every core, from a C++ host. In this folder:
//
//   anytile sdk tenstorrent -- g++ -std=c++20 vecadd_host.cpp -ltt_metal -o vecadd
//   anytile sdk tenstorrent --profile -- ./vecadd
#include <tt-metalium/bfloat16.hpp>
#include <tt-metalium/distributed.hpp>
#include <tt-metalium/host_api.hpp>
#include <tt-metalium/tensor_accessor_args.hpp>
#include <tt-metalium/work_split.hpp>

using namespace tt::tt_metal;
using namespace tt::tt_metal::distributed;

int main() {
  constexpr uint32_t tiles = 200, tile_bytes = 2048;
  const auto device = MeshDevice::create_unit_mesh(0);
  const auto make_buffer = [&] {
    return MeshBuffer::create(ReplicatedBufferConfig{.size = tiles * tile_bytes},
                              {.page_size = tile_bytes, .buffer_type = BufferType::DRAM}, device.get());
  };
  auto a = make_buffer(), b = make_buffer(), sum = make_buffer();

  const auto [count, cores, busier, others, more, fewer] =
      split_work_to_cores(device->compute_with_storage_grid_size(), tiles);
  Program program = CreateProgram();
  for (uint8_t index : {0, 1, 16}) {
    CreateCircularBuffer(program, cores,
                         CircularBufferConfig(2 * tile_bytes, {{index, tt::DataFormat::Float16_b}})
                             .set_page_size(index, tile_bytes));
  }
  std::vector<uint32_t> inputs, output;
  TensorAccessorArgs(a).append_to(inputs);
  TensorAccessorArgs(b).append_to(inputs);
  TensorAccessorArgs(sum).append_to(output);
  const auto reader =
      CreateKernel(program, "kernels/read_pairs.cpp", cores, ReaderDataMovementConfig(inputs));
  const auto compute = CreateKernel(program, "kernels/add.cpp", cores, ComputeConfig{});
  const auto writer =
      CreateKernel(program, "kernels/write_tiles.cpp", cores, WriterDataMovementConfig(output));
  for (uint32_t first = 0; const CoreCoord& core : corerange_to_cores(cores)) {
    const uint32_t share = busier.contains(core) ? more : fewer;
    SetRuntimeArgs(program, reader, core, {uint32_t(a->address()), uint32_t(b->address()), first, share});
    SetRuntimeArgs(program, compute, core, {share});
    SetRuntimeArgs(program, writer, core, {uint32_t(sum->address()), first, share});
    first += share;
  }

  const auto x = create_random_vector_of_bfloat16_native(a->size(), 1, 1);
  const auto y = create_random_vector_of_bfloat16_native(b->size(), 1, 2);
  MeshCommandQueue& queue = device->mesh_command_queue();
  EnqueueWriteMeshBuffer(queue, a, x);
  EnqueueWriteMeshBuffer(queue, b, y);
  MeshWorkload workload;
  workload.add_program(MeshCoordinateRange(device->shape()), std::move(program));
  EnqueueMeshWorkload(queue, workload, false);
  std::vector<bfloat16> z;
  EnqueueReadMeshBuffer(queue, z, sum);

  std::size_t right = 0;
  for (std::size_t i = 0; i < z.size(); ++i) right += is_close(z[i], float(x[i]) + float(y[i]));
  fmt::print("{} of {} sums are right, on {} cores\n", right, x.size(), count);
  device->close();
  return right != x.size();
}
