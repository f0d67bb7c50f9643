// Stands in for Tenstorrent's compiler when a real ttnn builds a kernel, which it can be told to do through
// `ccache`. An object file here is the command that was to make it, and a binary has its folder's path for
// its code. So whatever ttnn loads on a core says what it was built from. Any other use goes to the real
// ccache.
#include <elf.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

namespace {

// The least that Metalium's loader accepts.
struct Binary {
  static constexpr uint32_t address = 0x4000;
  enum Section : uint16_t { null, code, relocations, symbols, strings, sections };

  Elf32_Ehdr header = {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS32, ELFDATA2LSB, EV_CURRENT},
                       ET_EXEC,
                       EM_RISCV,
                       EV_CURRENT,
                       address,
                       offsetof(Binary, segment),
                       offsetof(Binary, section),
                       0,
                       sizeof(Elf32_Ehdr),
                       sizeof(Elf32_Phdr),
                       1,
                       sizeof(Elf32_Shdr),
                       sections,
                       strings};
  Elf32_Phdr segment = {
      PT_LOAD, offsetof(Binary, text), address, address, sizeof text, sizeof text, PF_R | PF_X, 4};
  Elf32_Shdr section[sections] = {
      {},
      {1, SHT_PROGBITS, SHF_ALLOC | SHF_EXECINSTR, address, offsetof(Binary, text), sizeof text, 0, 0, 4, 0},
      {0, SHT_RELA, SHF_INFO_LINK, 0, offsetof(Binary, symbol), 0, symbols, code, 4, sizeof(Elf32_Rela)},
      {0, SHT_SYMTAB, 0, 0, offsetof(Binary, symbol), sizeof symbol, strings, 1, 4, sizeof(Elf32_Sym)},
      {0, SHT_STRTAB, 0, 0, offsetof(Binary, names), sizeof names, 0, 0, 1, 0}};
  Elf32_Sym symbol = {};
  char names[8] = "\0.text";
  char text[1024] = {};
};

int fail(const char* what) {
  std::perror(what);
  return EXIT_FAILURE;
}

int save(const char* path, std::string_view bytes) {
  std::FILE* file = std::fopen(path, "wb");
  return file && std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() && std::fclose(file) == 0
             ? 0
             : fail(path);
}

int pass_on(char** command) {
  char own[4096] = {}, other[4096];
  if (readlink("/proc/self/exe", own, sizeof own - 1) < 0) return fail("ccache");
  std::string folders = std::getenv("PATH") ? std::getenv("PATH") : "";
  for (char* folder = std::strtok(folders.data(), ":"); folder; folder = std::strtok(nullptr, ":")) {
    std::string path = std::string(folder) + "/ccache";
    command[0] = path.data();
    if (realpath(path.c_str(), other) && std::strcmp(own, other) != 0) execv(command[0], command);
  }
  if (command[1]) execvp(command[1], command + 1);  // there is none, so nothing is cached
  return fail("ccache");
}

}  // namespace

int main(int count, char** words) {
  if (count < 3 || !std::string_view(words[2]).ends_with("riscv-tt-elf-g++")) return pass_on(words);
  const char *output = nullptr, *dependencies = nullptr;
  std::string command;
  for (int at = 3; at < count; ++at) {
    if (std::string_view(words[at - 1]) == "-o") output = words[at];
    if (std::string_view(words[at - 1]) == "-MF") dependencies = words[at];
    command.append(words[at]).push_back(0);
  }
  if (!output) return execv(words[2], words + 2), fail(words[2]);
  if (dependencies && save(dependencies, std::string(output) + ":\n") != 0) return EXIT_FAILURE;
  if (!std::string_view(output).ends_with(".elf")) return save(output, command);

  Binary binary;
  if (!getcwd(binary.text, sizeof binary.text)) return fail("the path of ttnn's cache");
  return save(output, {reinterpret_cast<const char*>(&binary), sizeof binary});
}
