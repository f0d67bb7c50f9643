// TensorAccessor: from a page of an interleaved or a sharded buffer to its NoC address.
#pragma once

#include "anytile/tensix/bindings.hpp"
#include "anytile/tensix/interleaved.hpp"

namespace tensor_accessor {

template <bool dram>
struct Interleaved {
  static constexpr bool is_dram = dram, is_interleaved = true;

  constexpr Interleaved() = default;
  constexpr explicit Interleaved(const auto&) {}
};

// The pages are an array that is cut into shards, and those are dealt to a list of banks.
template <bool dram>
class Sharded {
 public:
  static constexpr bool is_dram = dram, is_interleaved = false;
  using Shape = Words<MAX_RANK>;

  constexpr Sharded() = default;
  template <typename Args>
  explicit Sharded(const Args& args) : contiguous_(args.resolve_shard_contiguous()) {
    tensor_.count = shard_.count = grid_.count = args.get_rank();
    banks_.count = args.get_num_banks();
    if (rank() > MAX_RANK || num_banks() > max_banks || num_banks() == 0) {
      anytile::sim::fault(
          {},
          "makes a TensorAccessor of rank %u on %u banks; check the offset given to its TensorAccessorArgs",
          rank(), num_banks());
    }
    for (uint32_t axis = 0; axis < rank(); ++axis) {
      tensor_.values[axis] = args.word(Args::tensor_shape, axis);
      shard_.values[axis] = args.word(Args::shard_shape, axis);
      grid_.values[axis] = (tensor_[axis] + shard_[axis] - 1) / shard_[axis];
    }
    for (uint32_t bank = 0; bank < num_banks(); ++bank)
      banks_.values[bank] = args.word(Args::coordinates, bank / 2) >> bank % 2 * 16 & 0xffff;
  }

  uint32_t rank() const { return tensor_.size(); }
  uint32_t num_banks() const { return banks_.size(); }
  uint32_t num_shards() const { return grid_.volume(); }
  uint32_t tensor_volume() const { return tensor_.volume(); }
  uint32_t shard_volume() const { return shard_.volume(); }
  const Shape& tensor_shape() const { return tensor_; }
  const Shape& shard_shape() const { return shard_; }
  const Shape& shard_grid() const { return grid_; }
  Shape tensor_strides() const { return strides(tensor_); }
  Shape shard_strides() const { return strides(shard_); }
  Shape shard_grid_strides() const { return strides(grid_); }
  const auto& packed_xy_coords() const { return banks_; }

  struct Place {
    size_t bank_id, bank_page_offset;
  };
  Place place_of_shard(uint32_t shard) const {
    const uint32_t run = contiguous_ ? num_shards() / num_banks() : 0;
    return run ? Place{shard / run, shard % run * shard_volume()}
               : Place{shard % num_banks(), shard / num_banks() * shard_volume()};
  }
  Place place_of_page(uint32_t page) const {
    if (page >= tensor_volume())
      anytile::sim::fault({}, "asks for page %u of a sharded buffer, which is out of range: it has %u", page,
                          tensor_volume());
    uint32_t shard = 0, inside = 0;
    for (uint32_t axis = rank(), shards = 1, pages = 1; axis-- > 0;
         shards *= grid_[axis], pages *= shard_[axis]) {
      shard += page % tensor_[axis] / shard_[axis] * shards;
      inside += page % tensor_[axis] % shard_[axis] * pages;
      page /= tensor_[axis];
    }
    const Place first = place_of_shard(shard);
    return {first.bank_id, first.bank_page_offset + inside};
  }
  // Padding gives `tensor_volume()`.
  uint32_t page_in(uint32_t shard, uint32_t inside) const {
    uint32_t page = 0;
    for (uint32_t axis = rank(), stride = 1; axis-- > 0; stride *= tensor_[axis]) {
      const uint32_t at = shard % grid_[axis] * shard_[axis] + inside % shard_[axis];
      if (at >= tensor_[axis]) return tensor_volume();
      page += at * stride;
      shard /= grid_[axis];
      inside /= shard_[axis];
    }
    return page;
  }

 private:
  static constexpr uint32_t max_banks = 140;

  static Shape strides(const Shape& shape) {
    Shape steps = shape;
    for (uint32_t axis = shape.size(), stride = 1; axis-- > 0; stride *= shape[axis])
      steps.values[axis] = stride;
    return steps;
  }

  Shape tensor_, shard_, grid_;
  Words<max_banks> banks_;
  bool contiguous_ = false;
};

template <typename Args>
auto spec_of(const Args&) {
  if constexpr (Args::is_sharded) {
    return Sharded<Args::is_dram>();
  } else {
    return Interleaved<Args::is_dram>();
  }
}

class Page {
 public:
  Page(uint64_t address, uint32_t id) : address_(address), id_(id) {}
  uint64_t noc_addr() const { return address_; }
  uint32_t page_id() const { return id_; }
  const Page* operator->() const { return this; }

 private:
  uint64_t address_;
  uint32_t id_;
};

// A range of pages, and its own iterator. It counts through a buffer's pages, or through one shard's.
template <typename Accessor>
struct Pages {
  static constexpr uint32_t no_shard = ~0u;

  const Accessor* accessor;
  uint32_t first, last, shard = no_shard;

  uint32_t page_id() const {
    if constexpr (!Accessor::DSpec::is_interleaved) {
      if (shard != no_shard) return accessor->dspec().page_in(shard, first);
    }
    return first;
  }
  Pages begin() const { return Pages(*this) += 0; }
  Pages end() const { return {accessor, last, last, shard}; }
  Page operator*() const { return {accessor->get_noc_addr(page_id()), page_id()}; }
  Page operator->() const { return **this; }
  Pages& operator+=(uint32_t steps) {
    first = steps < last - first ? first + steps : last;
    if constexpr (!Accessor::DSpec::is_interleaved) {
      while (shard != no_shard && first < last && page_id() == accessor->dspec().tensor_volume()) ++first;
    }
    return *this;
  }
  Pages& operator++() { return *this += 1; }
  Pages operator++(int) {
    const Pages before = *this;
    return ++*this, before;
  }
  Pages operator+(uint32_t steps) const { return Pages(*this) += steps; }
  bool operator==(const Pages& other) const { return first == other.first; }
  bool operator<(const Pages& other) const { return first < other.first; }
};

}  // namespace tensor_accessor

template <typename Spec>
struct TensorAccessor {
  using DSpec = Spec;
  using Pages = tensor_accessor::Pages<TensorAccessor>;
  static constexpr bool is_dram = Spec::is_dram;

  uint32_t bank_base_address = 0;
  uint32_t page_size = 0;

  template <size_t offset, size_t common>
  TensorAccessor(const TensorAccessorArgs<offset, common>& args, size_t base)
      : TensorAccessor(args, base, args.get_aligned_page_size()) {}
  template <size_t offset, size_t common>
  TensorAccessor(const TensorAccessorArgs<offset, common>& args, size_t base, uint32_t size)
      : bank_base_address(base), page_size(size), spec_(args) {}
  template <uint32_t offset, uint32_t address_byte>
  TensorAccessor(tensor_accessor::TensorBindingToken<offset, address_byte>)
      : TensorAccessor(TensorAccessorArgs<offset, address_byte / 4 + 1>(),
                       get_common_arg_val<uint32_t>(address_byte / 4)) {}
  explicit TensorAccessor(const tensor_accessor::NullTensorBindingToken&) {}

  const Spec& dspec() const { return spec_; }
  uint32_t get_bank_base_address() const { return bank_base_address; }
  uint32_t get_aligned_page_size() const {
    return Spec::is_interleaved ? tensix::page_stride(is_dram, page_size) : page_size;
  }
  uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {
    if constexpr (Spec::is_interleaved) {
      return tensix::page_address(is_dram, bank_base_address, get_aligned_page_size(), page, offset);
    } else {
      return tensix::sharded_page_address(address_of(get_bank_and_offset(page), offset), is_dram,
                                          bank_base_address, page_size, page, offset);
    }
  }
  Pages pages(uint32_t first = 0, uint32_t last = 0, uint8_t = noc_index) const {
    if constexpr (!Spec::is_interleaved) last = last ? last : spec_.tensor_volume();
    return {this, first, last};
  }

  // The rest is for a sharded buffer.
  auto get_bank_and_offset(uint32_t page) const { return spec_.place_of_page(page); }
  uint64_t get_shard_noc_addr(uint32_t shard, uint32_t offset = 0, uint8_t = noc_index) const {
    return address_of(spec_.place_of_shard(shard), offset);
  }
  Pages shard_pages(uint32_t shard, uint32_t first = 0, uint32_t last = 0, uint8_t = noc_index) const {
    return {this, first, last ? last : spec_.shard_volume(), shard};
  }
  bool is_local_bank(uint32_t x, uint32_t y, uint8_t = noc_index) const {
    return x == my_x[0] && y == my_y[0];
  }
  bool is_local_addr(uint64_t address, uint8_t = noc_index) const {
    return address == tensix::noc_address(my_x[0], my_y[0], address);
  }
  bool is_local_page(uint32_t page, uint8_t = noc_index) const { return is_local_addr(get_noc_addr(page)); }
  bool is_local_shard(uint32_t shard, uint8_t = noc_index) const {
    return is_local_addr(get_shard_noc_addr(shard));
  }

 private:
  uint64_t address_of(auto place, uint32_t offset) const {
    const uint32_t packed = spec_.packed_xy_coords()[place.bank_id];
    offset += bank_base_address + place.bank_page_offset * page_size;
    return is_dram ? tensix::bank_address({}, true, packed >> 8, offset)
                   : tensix::noc_address(packed >> 8, packed & 0xff, offset);
  }

  [[no_unique_address]] Spec spec_;
};

template <size_t offset, size_t common, typename... Rest>
TensorAccessor(const TensorAccessorArgs<offset, common>& args, Rest...)
    -> TensorAccessor<decltype(tensor_accessor::spec_of(args))>;
template <uint32_t offset, uint32_t address_byte>
TensorAccessor(tensor_accessor::TensorBindingToken<offset, address_byte> token)
    -> TensorAccessor<decltype(tensor_accessor::spec_of(token.args))>;
TensorAccessor(const tensor_accessor::NullTensorBindingToken&)
    -> TensorAccessor<tensor_accessor::Interleaved<false>>;

// Any accessor, by reference.
class AbstractTensorAccessorWrapper {
 public:
  AbstractTensorAccessorWrapper() = default;
  template <typename Spec>
  AbstractTensorAccessorWrapper(const TensorAccessor<Spec>& accessor)
      : accessor_(&accessor),
        page_size_(accessor.get_aligned_page_size()),
        find_([](const void* self, uint32_t page, uint32_t offset) {
          return static_cast<const TensorAccessor<Spec>*>(self)->get_noc_addr(page, offset);
        }) {}

  uint64_t get_noc_addr(uint32_t page, uint32_t offset = 0, uint8_t = noc_index) const {
    return find_(accessor_, page, offset);
  }
  uint32_t get_aligned_page_size() const { return page_size_; }

 private:
  const void* accessor_ = nullptr;
  uint32_t page_size_ = 0;
  uint64_t (*find_)(const void*, uint32_t, uint32_t) = nullptr;
};

#ifdef ANYTILE_STANDARD_HEADERS
#include "anytile/tensix/accessor_tuples.hpp"
#endif
