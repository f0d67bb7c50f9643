#include "shadow.hpp"

#include <algorithm>

#include "state.hpp"

namespace anytile::sim {
namespace {

using Number = Histories::Number;
using Step = Histories::Step;

constexpr std::size_t recent_steps = 256;
constexpr std::size_t min_histories_between_tidies = 1 << 16;

ShadowState& state(Shadow* shadow) { return *static_cast<ShadowState*>(shadow); }

// A session's launch takes the names of its files with it.
Site lasting(Site site) {
  return site.file && site.line != Site::in_code ? Site{interned(site.file), site.line} : site;
}

std::string at(Site site) { return site.file ? std::string(" at ") + spell(site) : ""; }

std::size_t leading_bytes(const Shadow& shadow, std::size_t offset, std::size_t bytes, bool tainted) {
  std::size_t found = 0;
  while (found < bytes) {
    const auto [number, length] =
        static_cast<const ShadowState&>(shadow).run_at(offset + found, bytes - found);
    if ((active->histories[number].taint != 0) != tainted) break;
    found += length;
  }
  return found;
}

}  // namespace

Number Histories::after(const Step& step, auto make) {
  if (recent_.empty()) recent_.resize(recent_steps);
  const std::size_t hash = step.from * 31 + step.line * 7 + reinterpret_cast<std::uintptr_t>(step.file);
  auto& [known, result] = recent_[hash % recent_steps];
  if (result == 0 || known != step) {
    all_.push_back(make());
    known = step;
    result = all_.size() - 1;
  }
  return result;
}

void Histories::tidy() {
  if (all_.size() < tidy_at_ + min_histories_between_tidies) [[likely]]
    return;
  std::vector<History> kept(1);
  std::vector<Number> renumbered(all_.size());
  std::size_t cells = 0;
  const auto keep = [&](Number& number) {
    ++cells;
    if (number != 0 && renumbered[number] == 0) {
      renumbered[number] = kept.size();
      kept.push_back(std::move(all_[number]));
    }
    number = renumbered[number];
  };
  for (ShadowState& shadow : active->shadows) {
    for (auto& page : shadow.pages) {
      for (Number& line : page) {
        if (line & ShadowState::split) {
          std::ranges::for_each(shadow.split_lines[line & ~ShadowState::split], keep);
        } else {
          keep(line);
        }
      }
    }
  }
  all_ = std::move(kept);
  recent_.clear();
  tidy_at_ = 2 * all_.size() + cells / 16;  // so that a large memory is not swept too often
}

ShadowState::ShadowState(const char* name, std::size_t bytes)
    : label(name), pages(bytes / (line_bytes * lines_a_page) + 1) {}

void ShadowState::update(std::size_t offset, std::size_t bytes, auto change) {
  active->histories.tidy();
  Number before = split, after = 0;
  const auto step = [&](Number& number, std::size_t position) {
    if (number != before) after = change(before = number, position);
    number = after;
  };
  for (const std::size_t end = offset + bytes; offset < end;) {
    const std::size_t index = offset / line_bytes, first = offset % line_bytes;
    const std::size_t count = std::min(end - offset, line_bytes - first);
    std::vector<Number>& page = pages[index / lines_a_page];
    if (page.empty()) page.resize(lines_a_page);
    Number& line = page[index % lines_a_page];
    if (!(line & split)) {
      Number changed = line;
      step(changed, offset);
      if (count == line_bytes || changed == line) {
        line = changed;
        offset += count;
        continue;
      }
      if (spare_lines.empty()) {
        spare_lines.push_back(split_lines.size());
        split_lines.emplace_back();
      }
      split_lines[spare_lines.back()].fill(line);
      line = split | spare_lines.back();
      spare_lines.pop_back();
    }
    auto& each = split_lines[line & ~split];
    for (std::size_t byte = 0; byte < count; ++byte) step(each[first + byte], offset + byte);
    offset += count;
    // A loop that has reached the end of a line has often left all of it alike.
    if (offset % line_bytes == 0 && std::ranges::count(each, each[0]) == line_bytes) {
      spare_lines.push_back(line & ~split);
      line = each[0];
    }
  }
}

std::pair<Number, std::size_t> ShadowState::run_at(std::size_t offset, std::size_t bytes) const {
  const auto look = [&](std::size_t position) -> std::pair<Number, std::size_t> {
    const std::vector<Number>& page = pages[position / line_bytes / lines_a_page];
    const Number line = page.empty() ? 0 : page[position / line_bytes % lines_a_page];
    if (line & split) return {split_lines[line & ~split][position % line_bytes], 1};
    return {line, line_bytes - position % line_bytes};
  };
  auto [number, length] = look(offset);
  while (length < bytes) {
    const auto [next, more] = look(offset + length);
    if (next != number) break;
    length += more;
  }
  return {number, std::min(length, bytes)};
}

void ShadowState::check_order(const Access& earlier, bool was_write, const Strand& by, bool is_write,
                              Site site, std::size_t offset) {
  if (!earlier.by || by.known_.covers(earlier.by->number_, earlier.tick)) return;
  const char *verb = is_write ? "writes" : "reads", *other_verb = was_write ? "writes" : "reads";
  const char* where = interned(at(earlier.site));
  if (races_are_warnings) {
    // With no offset, so that a loop gives one line.
    return warn("a race: %s %s %s%s, and %s %s the same bytes%s, with nothing to order the two", by.name(),
                verb, label, at(site).c_str(), earlier.by->name(), other_verb, where);
  }
  const bool is_own = current && current->strand == &by;
  fault(site,
        "races: %s %s byte %zu of %s, which %s %s%s, and nothing orders the two, so a card may run either "
        "first; make one wait for the other",
        is_own ? "it" : by.name(), verb, offset, label, earlier.by->name(), other_verb, where);
}

Number ShadowState::access(Number before, Step::Kind kind, Strand& by, Site site, Taint taint,
                           std::size_t offset) {
  Histories& histories = active->histories;
  return histories.after({before, kind, taint, by.tick_, &by, site.file, site.line}, [&] {
    const History& old = histories[before];
    const bool is_write = kind == Step::write;
    check_order(old.write, true, by, is_write, site, offset);
    const Access now{&by, by.tick_, lasting(site)};
    if (is_write) {
      for (const Access& read : old.reads) check_order(read, false, by, true, site, offset);
      return History{now, {}, taint};
    }
    History next{old.write, {now}, old.taint};
    for (const Access& read : old.reads) {
      if (!by.known_.covers(read.by->number_, read.tick)) next.reads.push_back(read);
    }
    return next;
  });
}

void ShadowState::retaint(std::size_t offset, std::size_t bytes, Taint taint) {
  Histories& histories = active->histories;
  update(offset, bytes, [&](Number before, std::size_t) {
    if (histories[before].taint == taint) return before;
    return histories.after({before, Step::retaint, taint, 0, nullptr, nullptr, 0},
                           [&] { return History{histories[before].write, histories[before].reads, taint}; });
  });
}

Taint Shadow::read(Strand& by, std::size_t offset, std::size_t bytes, Site site) {
  ShadowState& self = state(this);
  Taint found = 0;
  self.update(offset, bytes, [&](Number before, std::size_t position) {
    const History& old = active->histories[before];
    if (found == 0) found = old.taint;
    // A strand's first read since it last released stands for the rest.
    if (!old.reads.empty() && self.is_latest(old.reads.front(), by)) return before;
    return self.access(before, Step::read, by, site, 0, position);
  });
  return found == History::never_written ? unwritten(self.label, by, site) : found;
}

void Shadow::write(Strand& by, std::size_t offset, std::size_t bytes, Site site, Taint taint) {
  ShadowState& self = state(this);
  self.update(offset, bytes, [&](Number before, std::size_t position) {
    return self.access(before, Step::write, by, site, taint, position);
  });
}

void Shadow::copy(Strand& writer, std::size_t offset, Shadow& from, Strand& reader, std::size_t from_offset,
                  std::size_t bytes, Site site) {
  if (from.read(reader, from_offset, bytes, site) == 0) return write(writer, offset, bytes, site);
  for (std::size_t done = 0; done < bytes;) {
    const auto [number, length] = state(&from).run_at(from_offset + done, bytes - done);
    const Taint taint = active->histories[number].taint;
    write(writer, offset + done, length, site,
          taint == History::never_written ? unwritten(state(&from).label, reader, site) : taint);
    done += length;
  }
}

void Shadow::forget(std::size_t offset, std::size_t bytes) {
  state(this).retaint(offset, bytes, History::never_written);
}

void Shadow::bless(std::size_t offset, std::size_t bytes) { state(this).retaint(offset, bytes, 0); }

std::size_t Shadow::good_bytes(std::size_t offset, std::size_t bytes) const {
  return leading_bytes(*this, offset, bytes, false);
}

std::size_t Shadow::tainted_bytes(std::size_t offset, std::size_t bytes) const {
  return leading_bytes(*this, offset, bytes, true);
}

Taint unwritten(const char* what, const Strand& reader, Site site) {
  Histories& histories = active->histories;
  site = lasting(site);
  Taint& taint = histories.taints[{interned(what), reader.name(), site.file, site.line}];
  if (taint == 0) {
    taint = histories.explanations.size();
    histories.explanations.push_back(interned(std::string(what) + ", which nothing had written when " +
                                              reader.name() + " read it" +
                                              (site.file ? " at " + spell_with_callers(site) : "")));
  }
  return taint;
}

const char* explain(Taint taint) { return active->histories.explanations[taint]; }

Shadow& Engine::add_shadow(const char* name, Place place, std::size_t bytes) {
  tracks_order = true;
  return active->shadows.emplace_back(interned(Named{name, place}.with_place()), bytes);
}

}  // namespace anytile::sim
