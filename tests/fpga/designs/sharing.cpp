// Ways for one process to hand a value to the next, other than a stream. Each writer blocks on its input, so
// a reader that did not wait for it would miss most of the words. The testbench prints what each adds up to.
#include <hls_stream.h>
#include <hls_task.h>

#include <cstdio>

typedef hls::stream<int> Words;
constexpr int size = 8;

#define REGION(name)                     \
  void name(int& result) {               \
    _Pragma("HLS DATAFLOW") Words words; \
    int array[size] = {};                \
    count(words);
#define END }

void count(Words& out) {
  for (int n = 1; n <= size; ++n) out.write(n);
}

void fill(Words& in, int array[size]) {
  for (int n = 0; n < size; ++n) array[n] = in.read();
}

void add_up(const int array[size], int& total) {
  total = 0;
  for (int n = 0; n < size; ++n) total += array[n];
}

// As two ap_ints do, these make one target with a comma.
struct Half {
  int value;
  Half& operator,(Half& low) { return low; }
  void operator=(int word) { value = word; }
};

void fill_halves(Words& in, Half high[size], Half low[size]) {
  for (int n = 0; n < size; ++n) (high[n], low[n]) = in.read();
}

void fill_by_pointer(Words& in, int array[size]) {
  int* element;
  for (int n = 0; n < size; ++n) {
    element = &array[n];
    *element = in.read();
  }
}

struct Cursor {
  Cursor(int* start) : next(start) {}
  int* next;
};

void fill_by_object(Words& in, int array[size]) {
  Cursor cursor(array);
  for (int n = 0; n < size; ++n) *cursor.next++ = in.read();
}

int& element(int array[size], int n) { return array[n]; }

void fill_by_reference(Words& in, int array[size]) {
  for (int n = 0; n < size; ++n) element(array, n) = in.read();
}

namespace space {
int global[size], qualified[size];
void fill_global(Words& in) { fill(in, global); }
void add_up_global(int& total) { add_up(global, total); }
}  // namespace space

struct Stage {
  Words words;
  int member[size] = {};

  void produce() { count(words); }
  void consume() { fill(words, member); }
  void run(int& result) {
#pragma HLS DATAFLOW
    produce();
    consume();
    add_up(this->member, result);
  }
};

// These reach the array through a pointer that was put away earlier.
typedef int* Address;
int *kept, *kept_end, other[size];
Address typed = other;

void keep(int* start) { kept = start; }
void fill_kept(Words& in) { fill(in, kept); }
void fill_typed(Words& in) { fill(in, typed); }
void add_up_kept(int& total) { add_up(kept_end - size, total); }

struct View {
  int* start;
};

void fill_view(Words& in, const View& view) { fill(in, view.start); }

class Writer {
 public:
  explicit Writer(int (&array)[size]) : target(array) {}
  void take(Words& in) const { fill(in, target); }

 private:
  int (&target)[size];
};

// Both arrays are written at once, so to put their writers in order would hang.
void deal(Words& in, Words& left, Words& right) {
  for (int n = 0; n < size; ++n) {
    const int word = in.read();
    left.write(word), right.write(word);
  }
}

struct Halves {
  int left[size], right[size];
};

int total_of(Words& in) {
  int total = 0;
  for (int n = 0; n < size; ++n) total += in.read();
  return total;
}

// clang-format off
REGION(kept_global) keep(array); fill_kept(words); add_up(array, result); END
REGION(two_pointers) kept = array, kept_end = array + size; fill_kept(words); add_up_kept(result); END
REGION(kept_typedef) fill_typed(words); add_up(other, result); END
REGION(kept_member) View view; view.start = array; fill_view(words, view); add_up(array, result); END
REGION(aggregate) const View view = {array}; fill_view(words, view); add_up(array, result); END
REGION(two_objects)
  Words left, right;
  int second[size];
  Writer one(array), two(second);
  deal(words, left, right); one.take(left); two.take(right);
  result = array[7] * 4 + second[3];
END
REGION(two_members)
  Words left, right;
  Halves both;
  deal(words, left, right); fill(left, both.left); fill(right, both.right);
  result = both.left[7] * 4 + both.right[3];
END
REGION(constant_alias) const int (&alias)[size] = array; fill(words, array); add_up(alias, result); END
REGION(declarations)
  Words left, right, a, b, c, d;
  const int first = total_of(left) + 1, plain = 2;
  const auto twice = plain * first;
  const int& third = total_of(a);
  int fourth{total_of(b)}, fifth[1] = {total_of(c)};
  const int length = sizeof(array) / sizeof(int);
  int sized[length] = {};
  deal(words, left, right); deal(right, a, d); deal(d, b, c);
  if (twice == 74) result = third + fourth - fifth[0] + sized[0];
END
REGION(one_declaration) const int total = total_of(words), copy = total + 0; result = copy; END
REGION(temporary) int total = total_of(words); const int& kept_alive = total + 0; result = kept_alive; END
REGION(parenthesised) int total = total_of(words); int copy(total); result = copy; END
REGION(late_index)
  int table[40] = {};
  table[36] = 18;
  int total = total_of(words);
  int& element = table[total];
  result = 2 * element;
END
REGION(late_offset)
  int table[40] = {};
  table[36] = 18;
  int total = total_of(words);
  int* place = table + total;
  result = 2 * *place;
END
REGION(captured) int total = total_of(words); auto give = [total] { return total; }; result = give(); END
REGION(all_captured) int total = total_of(words); auto give = [=] { return total; }; result = give(); END
REGION(own_class) struct Half { static int of(int x) { return x / 2; } }; result = Half::of(2 * total_of(words)); END
void forward(Words& in, Words& out) { out.write(in.read()); }
REGION(plain_task) Words passed; hls::task relay(forward, words, passed); result = total_of(passed); END
int returning() {
  _Pragma("HLS DATAFLOW") Words words;
  count(words);
  return total_of(words);
}
void returned(int& result) { result = returning(); }
REGION(concatenation)
  Half high[size] = {}, low[size] = {};
  fill_halves(words, high, low);
  for (int n = 0; n < size; ++n) result += low[n].value;
END
REGION(pointer) fill_by_pointer(words, array); add_up(array, result); END
REGION(object) fill_by_object(words, array); add_up(array, result); END
REGION(reference) fill_by_reference(words, array); add_up(array, result); END
REGION(alias) int* start; start = array; fill(words, start); add_up(array, result); END
REGION(lambda) auto step = [&] { fill(words, array); }; step(); add_up(array, result); END
REGION(global) space::fill_global(words); space::add_up_global(result); END
REGION(qualified) fill(words, space::qualified); add_up(space::qualified, result); END
REGION(accumulator) int n, total = 0; for (n = 0, total = 0; n < size; ++n) total += words.read(); result = total; END
REGION(overwritten) int last; for (int n = 0; n < size; ++n) last = words.read(); last = 36; result = last; END
    // clang-format on

    void own_members(int& result) {
  Stage().run(result);
}

void members(int& result) {
#pragma HLS DATAFLOW
  Stage first, second;
  count(first.words);
  fill(first.words, first.member);
  second.produce();
  second.consume();
  for (int n = 0; n < size; ++n) result += 2 * first.member[n] - second.member[n];
}

void top(void (*region)(int&), int& result) { region(result); }

int main() {
  for (auto region :
       {concatenation,   pointer,     object,        reference,   alias,       lambda,         global,
        qualified,       accumulator, overwritten,   own_members, members,     kept_global,    two_pointers,
        kept_typedef,    kept_member, aggregate,     two_objects, two_members, constant_alias, declarations,
        one_declaration, temporary,   parenthesised, late_index,  late_offset, captured,       all_captured,
        own_class,       returned,    plain_task}) {
    int result = 0;
    top(region, result);
    std::printf("%d\n", result);
  }
}
