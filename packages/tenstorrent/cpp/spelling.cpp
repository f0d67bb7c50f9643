#include "spelling.hpp"

#include <cstdio>

namespace anytile::tensix {

const char* format_name(DataFormat format) {
  switch (format) {
      // clang-format off
    case DataFormat::Float16_b: return "bfloat16";
    case DataFormat::Float32: return "float32";
    case DataFormat::Bfp8_b: return "bfp8";
    case DataFormat::Bfp4_b: return "bfp4";
    case DataFormat::Int32: return "int32";
    case DataFormat::UInt32: return "uint32";
    case DataFormat::UInt16: return "uint16";
    case DataFormat::UInt8: return "uint8";
    default: return "no format";
      // clang-format on
  }
}

Spelling::Spelling(Mode mode) {
  static constexpr const char* operations[] = {"mul", "div", "add", "sub", "less"};
  static constexpr const char* directions[] = {"", "cols", "rows", "scalar"};
  static constexpr const char* pools[] = {"SUM", "AVG", "MAX", "MIN"};
  static constexpr const char* dimensions[] = {"REDUCE_ROW", "REDUCE_COL", "REDUCE_SCALAR"};
  const char* operation = operations[static_cast<int>(mode.operation)];
  const bool broadcasts = mode.broadcast != BroadcastType::NONE;
  const auto set = [this](const char* call_format, const char* init_format, const char* a = "",
                          const char* b = "") {
    std::snprintf(call, sizeof call, call_format, a, b);
    std::snprintf(init, sizeof init, init_format, a, b);
  };
  switch (mode.kind) {
    case Mode::none:
      set("", "");
      break;
    case Mode::copy:
      broadcasts ? set("unary_bcast", "unary_bcast_init") : set("copy_tile", "copy_init");
      break;
    case Mode::eltwise:
      if (broadcasts) {
        set("%s_tiles_bcast_%s", "%s_bcast_%s_init", operation, directions[static_cast<int>(mode.broadcast)]);
      } else if (mode.reuse != EltwiseBinaryReuseDestType::NONE) {
        set("%s_reuse_dest_tiles", "%s_reuse_dest_init", operation);
      } else {
        set("%s_tiles", "%s_init", operation);
      }
      break;
    case Mode::matmul:
      set("matmul_tiles", "matmul_init");
      break;
    case Mode::reduce:
      set("reduce_tile<%s, %s>", "reduce_init<%s, %s>", pools[static_cast<int>(mode.pool)],
          dimensions[static_cast<int>(mode.dimension)]);
      break;
    case Mode::transpose:
      set("transpose_tile", "transpose_init");
      break;
    case Mode::tilize:
    case Mode::untilize:
      set("%s_block", "%s_init", mode.kind == Mode::tilize ? "tilize" : "untilize");
  }
}

}  // namespace anytile::tensix
