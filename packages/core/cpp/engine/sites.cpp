// Sites as text. Only Python can find the line of a place in code, so that goes into a message as
// "\1LIBRARY\2OFFSET OFFSET...\2FALLBACK\3", innermost first, for anytile/_sim/crash.py to replace.
#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <set>
#include <span>

#include "state.hpp"

namespace anytile::sim {
namespace {

constexpr int max_callers = 24;

std::string spell_line(Site site) {
  if (!site.file) return "";
  return site.line > 0 ? site.file + (":" + std::to_string(site.line)) : site.file;
}

std::string spell_code(const void* innermost, std::span<void* const> callers, Site fallback) {
  Dl_info library, other;
  if (!dladdr(innermost, &library)) return spell_line(fallback);
  // A return address may be on the line after the call.
  const auto offset = [&](const void* address) {
    return std::to_string(static_cast<const char*>(address) - 1 - static_cast<char*>(library.dli_fbase));
  };
  std::string text = std::string("\1") + library.dli_fname + '\2' + offset(innermost);
  for (const void* caller : callers) {
    if (dladdr(caller, &other) && other.dli_fbase == library.dli_fbase) text += ' ' + offset(caller);
  }
  return text + '\2' + spell_line(fallback) + '\3';
}

}  // namespace

const char* interned(std::string_view text) {
  static auto& texts = *new std::set<std::string, std::less<>>;
  const auto known = texts.find(text);
  return (known == texts.end() ? texts.emplace(text).first : known)->c_str();
}

const char* spell(Site site) {
  return interned(site.line == Site::in_code ? spell_code(site.file, {}, {}) : spell_line(site));
}

std::string spell_with_callers(Site site) {
  if (site.line != Site::in_code) return spell_line(site);
  void* frames[max_callers];
  void** end = frames + backtrace(frames, max_callers);
  // An interrupted frame's address is a byte before its site.
  const auto is_the_site = [&](const void* frame) { return frame == site.file || frame == site.file - 1; };
  const std::span callers(std::find_if(frames, end, is_the_site), end);
  return spell_code(site.file, callers, current ? current->site : Site{});
}

}  // namespace anytile::sim
