#pragma once

#include <tt-metalium/buffer.hpp>

namespace tt::tt_metal {

using CBHandle = uintptr_t;

class CircularBufferConfig {
 public:
  struct Index {
    DataFormat format;
    uint32_t page_size = 0;
    Tile tile = {};
  };

  CircularBufferConfig(uint32_t bytes, const std::map<uint8_t, DataFormat>& formats);
  CircularBufferConfig(uint32_t bytes, const std::map<uint8_t, DataFormat>& formats, const Buffer& on)
      : CircularBufferConfig(bytes, formats) {
    set_globally_allocated_address(on);
  }

  CircularBufferConfig& set_page_size(uint8_t index, uint32_t bytes);
  CircularBufferConfig& set_tile_dims(uint8_t index, const Tile& tile) {
    return at(index).tile = tile, *this;
  }
  CircularBufferConfig& set_total_size(uint32_t bytes) { return bytes_ = bytes, *this; }
  CircularBufferConfig& set_globally_allocated_address(const Buffer&);
  CircularBufferConfig& set_globally_allocated_address_and_total_size(const Buffer& on, uint32_t bytes,
                                                                      uint32_t offset = 0) {
    offset_ = offset;
    return set_globally_allocated_address(on).set_total_size(bytes);
  }
  void set_address_offset(uint32_t offset) { offset_ = offset; }

  uint32_t total_size() const { return bytes_; }
  std::optional<uint32_t> globally_allocated_address() const { return address_; }
  uint32_t address_offset() const { return offset_; }
  const std::map<uint8_t, Index>& indices() const { return indices_; }

 private:
  Index& at(uint8_t index);

  uint32_t bytes_, offset_ = 0;
  std::optional<uint32_t> address_;
  std::map<uint8_t, Index> indices_;
};

}  // namespace tt::tt_metal
