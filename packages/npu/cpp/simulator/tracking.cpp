#include "tracking.hpp"

#include <cinttypes>
#include <cstdarg>
#include <cstdio>

namespace anytile::npu {
namespace {

using std::int64_t;

constexpr int64_t bytes_a_step = 256, word = 4;

// A tile's DMA that only rearranges a range has locked all of it, so that is one access and not one a run.
bool rearranges(const Descriptor& descriptor) {
  const Pattern& pattern = descriptor.pattern;
  return descriptor.array->guard && !pattern.is_contiguous() && pattern.length() == pattern.reach();
}

// The descriptors on a FIFO's tiles have no line of their own.
sim::Site site_of(const Descriptor& descriptor) {
  if (descriptor.site.file) return descriptor.site;
  return descriptor.written_at.file ? descriptor.written_at : descriptor.array->released_at;
}

void report(const Descriptor& drain, int64_t offset, sim::Taint taint) {
  // A DMA moves whole words, so a single narrower result comes with whatever is beside it.
  if (drain.pattern.length() == word && offset % word > 0) return;
  if (std::exchange(drain.array->has_garbage, true)) return;
  object_to({}, "sends garbage to %s, from its byte %" PRId64 " on. That comes from %s",
            drain.array->name.c_str(), offset, sim::explain(taint));
}

}  // namespace

void object_to(sim::Site site, const char* format, ...) {
  char text[1 << 13];
  std::va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  if (sim::checks_all) sim::fault(site, "%s", text);
  sim::warn(site.file ? "%s %s (%s)" : "%s %s%s", sim::current->name(), text, sim::spell(site));
}

void track_read(const Descriptor& descriptor, sim::Strand& by, Cursor at, int64_t bytes,
                std::vector<Stretch>& found) {
  const Object& object = *descriptor.array;
  const sim::Site site = site_of(descriptor);
  if (!object.shadow) return;
  allowance.spend(1 + bytes / bytes_a_step);
  if (const int64_t start = at.origin() - object.data, length = at.length();
      rearranges(descriptor) && std::cmp_equal(object.shadow->good_bytes(start, length), length)) {
    if (at.remaining() == length) object.shadow->read(by, start, length, site);
    return;
  }
  found.clear();
  at.skip(bytes, [&](const std::byte* run, int64_t left) {
    for (int64_t offset = run - object.data; left > 0; allowance.spend(1)) {
      int64_t alike = object.shadow->good_bytes(offset, left);
      if (alike == 0) alike = object.shadow->tainted_bytes(offset, left);
      const sim::Taint taint = object.shadow->read(by, offset, alike, site);
      if (found.empty() || found.back().taint != taint) found.push_back({0, taint});
      found.back().bytes += alike;
      offset += alike;
      left -= alike;
    }
  });
}

void track_write(const Descriptor& descriptor, sim::Strand& by, Cursor at, std::span<const Stretch> stream) {
  const Object& object = *descriptor.array;
  if (!object.shadow) return;
  const sim::Site site = site_of(descriptor);
  if (rearranges(descriptor)) {
    allowance.spend(1 + at.length() / bytes_a_step);
    if (at.remaining() == at.length()) object.shadow->write(by, at.origin() - object.data, at.length(), site);
    if (std::ranges::none_of(stream, &Stretch::taint)) return;
  }
  const bool is_result = !object.guard;
  for (const auto& [bytes, taint] : stream) {
    at.skip(bytes, [&](const std::byte* run, int64_t length) {
      allowance.spend(1 + length / bytes_a_step);
      if (taint && is_result) report(descriptor, run - object.data, taint);
      object.shadow->write(by, run - object.data, length, site, is_result ? 0 : taint);
    });
  }
}

}  // namespace anytile::npu
