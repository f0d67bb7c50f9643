#include "window.hpp"

#include <csignal>

#include "chip.hpp"

namespace anytile::tensix {
namespace {

struct sigaction reports_bad_accesses;
int entered_core = 0;
bool is_shown = true;

void show_on_first_use(int signal, siginfo_t* information, void* context) {
  if (!chip || is_shown || !l1_memories().shows(information->si_addr))
    return reports_bad_accesses.sa_sigaction(signal, information, context);
  chip->cores[entered_core].may_use_pointers = true;
  enter_core(entered_core);
}

}  // namespace

void map_l1_on_demand() {
  struct sigaction action;
  sigaction(SIGSEGV, nullptr, &action);
  if (!(action.sa_flags & SA_SIGINFO)) return;
  for (Core& core : chip->cores) core.may_use_pointers = false;
  if (action.sa_sigaction == show_on_first_use) return;
  reports_bad_accesses = action;
  action.sa_sigaction = show_on_first_use;
  sigaction(SIGSEGV, &action, nullptr);
}

void enter_core(int number) {
  entered_core = number;
  const bool was_shown = std::exchange(is_shown, chip->cores[number].may_use_pointers);
  if (is_shown) return l1_memories().show(number);
  if (was_shown) l1_memories().hide();
}

}  // namespace anytile::tensix
