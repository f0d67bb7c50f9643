// Finds what a call of a kernel does with memory that it should not read.
//
// Working kernels load past the end of an object, or from lanes that nothing wrote, and then drop what they
// got. So a load is no evidence, and only its effect is. The call is tried again with such bytes inverted,
// and what comes out differently was computed from them. Further trials, of one suspect each, say which.
//
// Under check="all" the kernel also reports each access, which gives lines and races. Otherwise races are
// sought in the bytes that it changes, and in the first of each shared buffer, if a trial shows it is read.
#pragma once

#include "fabric.hpp"
#include "tracking.hpp"

namespace anytile::npu {

class Inspector {
 public:
  struct Call {
    const Function* function;
    std::span<const Word> arguments;
    Word* result;
    sim::Site site;
  };

  explicit Inspector(Fabric& fabric) : fabric_(fabric) {}

  // Makes the call, whose arguments point into `objects`. The first from each place is always tried again.
  void run(const Call& call, std::span<const Object* const> objects, bool is_first);
  void observe(const void* address, std::size_t bytes, bool is_store, sim::Site site);

  // A call that has used a stream cannot be taken back, and a trial must leave the streams alone.
  bool allows_streams() {
    has_streamed_ = true;
    return !is_trying_;
  }

 private:
  // What a block has on each side that can be written.
  static constexpr std::int64_t margin_bytes = 64;

  // Where garbage may come from: an object's own bytes, the memory on either side of it, or local variables.
  enum Source { contents, before, after, stack };
  struct Byte {
    const Object* object;
    std::int64_t offset;
  };
  // A function, and those of its arguments that are numbers or shared buffers.
  using Key = std::vector<std::int64_t>;
  enum class Fate : std::uint8_t { unchanged, written, computed };

  // An object that the core has passed to a kernel, which may have kept the pointer.
  struct Known {
    const Object* object;
    bool is_argument = false, has_garbage = false;
    std::vector<std::byte> given = {}, left = {};  // as the call found it, and as it left it
    std::vector<std::uint8_t> garbage = {};        // whether each byte was, before the call
    std::vector<Fate> fates = {};
    std::array<std::byte, margin_bytes> below = {}, above = {};
    sim::Taint taint = 0;
    std::array<sim::Site, stack> read_at = {};  // the first read that was observed of each source
  };
  struct Suspect {
    Known* known;
    Source source;
  };

  void prepare(std::span<const Object* const> objects);
  void save(std::vector<std::byte> Known::* objects, std::vector<std::byte>& statics);
  void restore(std::vector<std::byte> Known::* objects, const std::vector<std::byte>& statics);
  bool note_key();
  void find_reads();
  void list_suspects(bool is_first);
  bool attempt(std::span<const Suspect> inverted);
  bool call_in_sandbox(std::byte locals);
  bool is_computed(const Known& known, std::int64_t at) const;
  bool any_is_computed() const;
  void find_fates();
  sim::Taint blame();
  void report_trespass(const Known& known, Source side);
  void record(sim::Taint taint);
  void record_blindly();

  Fabric& fabric_;
  Call call_{};
  std::vector<Known> known_;
  std::vector<Suspect> suspects_;
  Key key_;
  std::map<Key, std::vector<Byte>> reads_;  // bytes of shared buffers that such a call is known to read
  std::vector<std::byte> statics_given_, statics_left_;
  bool is_trying_ = false, has_streamed_ = false;
};

}  // namespace anytile::npu
