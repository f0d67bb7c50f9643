// Kernels' options. Hosts use designated initializers, so the order of the fields is Metalium's.
#pragma once

#include <tt-metalium/base_types.hpp>

namespace tt::tt_metal {

using KernelHandle = uint32_t;

enum class DataMovementProcessor { RISCV_0, RISCV_1 };
enum NOC : uint8_t { RISCV_0_default = 0, RISCV_1_default = 1, NOC_0 = 0, NOC_1 = 1 };
enum NOC_MODE : uint8_t { DM_DEDICATED_NOC };
enum class KernelBuildOptLevel : uint8_t { O1, O2, O3, O0, Os, Ofast, Oz };

inline constexpr uint32_t max_runtime_args = 341;

struct DataMovementConfig {
  DataMovementProcessor processor = DataMovementProcessor::RISCV_0;
  NOC noc = NOC_0;
  NOC_MODE noc_mode = DM_DEDICATED_NOC;
  std::vector<uint32_t> compile_args = {};
  std::map<std::string, std::string> defines = {};
  std::unordered_map<std::string, uint32_t> named_compile_args = {};
  KernelBuildOptLevel opt_level = KernelBuildOptLevel::O2;
  std::vector<std::filesystem::path> compiler_include_paths = {};
};

template <DataMovementProcessor usual_processor, NOC usual_noc>
struct UsualDataMovementConfig : DataMovementConfig {
  UsualDataMovementConfig(std::vector<uint32_t> args = {}, std::map<std::string, std::string> macros = {},
                          std::unordered_map<std::string, uint32_t> named = {},
                          KernelBuildOptLevel level = KernelBuildOptLevel::O2,
                          std::vector<std::filesystem::path> folders = {})
      : DataMovementConfig{usual_processor, usual_noc, DM_DEDICATED_NOC, args, macros,
                           named,           level,     folders} {}
};
using ReaderDataMovementConfig = UsualDataMovementConfig<DataMovementProcessor::RISCV_1, NOC_0>;
using WriterDataMovementConfig = UsualDataMovementConfig<DataMovementProcessor::RISCV_0, NOC_1>;

struct ComputeConfig {
  MathFidelity math_fidelity = MathFidelity::HiFi4;
  bool fp32_dest_acc_en = false;
  bool dst_full_sync_en = false;
  std::vector<UnpackToDestMode> unpack_to_dest_mode = {};
  bool bfp8_pack_precise = false;
  bool math_approx_mode = false;
  std::vector<uint32_t> compile_args = {};
  std::map<std::string, std::string> defines = {};
  std::unordered_map<std::string, uint32_t> named_compile_args = {};
  KernelBuildOptLevel opt_level = KernelBuildOptLevel::O3;
  std::vector<std::filesystem::path> compiler_include_paths = {};
};

}  // namespace tt::tt_metal
