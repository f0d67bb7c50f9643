// One design with every kind of channel, and its testbench. The first argument picks a case.
#include <hls_np_channel.h>
#include <hls_streamofblocks.h>
#include <hls_task.h>
#include <hls_vector.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define PRAGMA(text) _Pragma(#text)
#define FIFO(name, words) \
  Words name;             \
  PRAGMA(HLS stream variable = name depth = words)

using Words = hls::stream<int>;
constexpr int size = 12;

template <class Stream>
void count(Stream& out, int words) {
  for (int n = 0; n < words; ++n) {
#pragma HLS PIPELINE II = 1
    out << n;
  }
}

int add_up(Words& in, int words) {
  int total = 0;
  while (words--) total += in.read();
  return total;
}

void relay(Words& in, Words& out, int words) {
  for (int n = 0; n < words; ++n)
#pragma HLS PIPELINE II = INTERVAL
    out.write(in.read());
}

void fork(Words& in, Words& left, Words& right) {
  for (int n = 0; n < size; ++n) {
    const int word = in.read();
    left.write(word);  // the fork
    right.write(word);
  }
}

// Collatz's sequence: each step waits for the one before, round a loop of two processes.
void step(Words& in, Words& out) {
  for (int n; (n = in.read()) != 1;) out.write(n % 2 ? 3 * n + 1 : n / 2);
}

void go_round(int start, Words& out, Words& back, int* steps) {
  *steps = 0;
  for (out.write(start); start != 1; ++*steps) out.write(start = back.read());
}

int feedback() {
  int steps;
  Words forth, back;
#pragma HLS DATAFLOW
  step(forth, back);
  go_round(27, forth, back, &steps);
  return steps;
}

// The first process blocks half way, so the later ones would see half an array if they did not wait.
void fill(Words& in, int* squares) {
  for (int n = 0; n < size; ++n) *squares++ = in.read() * n;
}

void send(int* values, Words& out) {
  for (int n = 0; n < size; ++n) out.write(*values++);
}

int ping_pong() {
#pragma HLS dataflow
  Words numbers, sent;
  int squares[size], doubled[size], n, total = 0;
  count(numbers, size);
  fill(numbers, squares);
twice:
  for (n = 0; n < size; ++n) doubled[n] = 2 * squares[n];
  // These two read one array, and one needs the other's stream.
  send(doubled, sent);
  for (n = 0; n < size; ++n) total += sent.read() - doubled[n] / 2;
  return total;
}

template <int Stages>
void chain(Words& in, Words& out) {
#pragma HLS dataflow
  Words links[Stages + 1];
#pragma HLS stream variable = links depth = Stages
  relay(in, links[0], size);
  for (int stage = 0; stage < Stages; ++stage) {
#pragma HLS unroll
    const int next = stage + 1;
    relay(links[stage], links[next], size);
  }
  if (Stages > 1) {
    Words last;
    relay(links[Stages], last, size);
    relay(last, out, size);
  } else {
    relay(links[Stages], out, size);
  }
}

int nested() {
#pragma HLS dataflow
  Words first, second, third;
  count(first, size);
  chain<3>(first, second);
  chain<1>(second, third);
  int total = add_up(third, size);
  return total;
}

void cell(Words& in, Words& out, int* total) {
  *total = 0;
  for (int n = 0; n < size; ++n) out.write(*total += in.read());
}

struct Pair {
  Words left, right;
};

// Its calls become processes of the region that calls it.
void two_cells(Words& in, Words& out, int totals[2]) {
#pragma HLS inline
  Words between;
  cell(in, between, &totals[0]);
  cell(between, out, &totals[1]);
}

// Each cell has an element of one array to itself, so none waits for another to end.
int systolic() {
#pragma HLS dataflow
  Pair ends;
  Words inner[2];
  int totals[2], later[2];
  count(ends.left, size);
  cell(ends.left, inner[0], &totals[0]);
  cell(inner[0], inner[1], &totals[1]);
  two_cells(inner[1], ends.right, later);
  add_up(ends.right, size);
  return totals[1] + later[1];
}

// One branch waits until the other has been added up.
int bypass() {
#pragma HLS dataflow
  FIFO(source, 1)
  FIFO(skip, SKIP_DEPTH)
  hls::stream<int, 3> summed;
  count(source, size);
  fork(source, skip, summed);
  int first = add_up(summed, size);
  int second = add_up(skip, first * 0 + size);
  return first + second;
}

void running_total(Words& in, Words& out) {
  for (int total = 0;;) out.write(total += in.read());
}

void totals(Words& in, Words& out) { hls_thread_local hls::task adder(running_total, in, out); }

void negate(Words& in, Words& out) {
  int word;
  if (!out.full() && in.read_nb(word)) out.write_nb(-word);
}

// The two calls of `totals` are two tasks, and each keeps its state from one call of this to the next.
int tasks() {
#pragma HLS dataflow
  hls_thread_local Words numbers, between[2], results;
  hls_thread_local hls::task negator(negate, between[1], results);
  count(numbers, 3);
  totals(numbers, between[0]);
  totals(between[0], between[1]);
  int total = add_up(results, 3);
  return total;
}

using Block = hls::vector<int, 4>[3];

int blocks() {
#pragma HLS dataflow
  hls::stream_of_blocks<Block> frames;
  int total = 0;
  for (int frame = 0; frame < 5; ++frame) {
    hls::write_lock<Block> block(frames);
    for (int row = 0; row < 3; ++row) block[row] = hls::vector<int, 4>{1, 2, 3, 4} * frame;
  }
  for (int frame = 0; frame < 5; ++frame) {
    hls::read_lock<Block> block(frames);
    total += (block[0] + block[2]).reduce_add();
  }
  return total;
}

void two_locks() {
  hls::stream_of_blocks<Block> frames;
  hls::write_lock<Block> first(frames), second(frames);
}

int spread() {
#pragma HLS dataflow
  hls::split::round_robin<int, 3> in_turn;
  hls::merge::load_balance<int, 3> gathered;
  count(in_turn.in, size);
  for (int lane = 0; lane < 3; ++lane) {
#pragma HLS unroll
    relay(in_turn.out[lane], gathered.in[lane], size / 3);
  }
  int total = add_up(gathered.out, size);
  return total;
}

void poll_for(Words& in, int* word) {
  while (!in.read_nb(*word)) {  // the poll
  }
}

int forgotten() {
#pragma HLS dataflow
  Words never_sent;
  int word;
  count(never_sent, 0);
  poll_for(never_sent, &word);
  return word;
}

int patient() {
  Words settings;
  int turns = 0;
  while (turns < 300000 && settings.empty()) ++turns;
  return turns;
}

int crash(const volatile int* nowhere) {
  return *nowhere;  // the crash
}

int two_readers() {
#pragma HLS dataflow
  Words contested;
  count(contested, size);
  int first = add_up(contested, 6);
  int second = add_up(contested, 6);
  return first + second;
}

void top(const std::string& name, Words& in, Words& out) {
  if (name == "feedback") out << feedback();
  if (name == "ping_pong") out << ping_pong();
  if (name == "nested") out << nested();
  if (name == "systolic") out << systolic();
  if (name == "bypass") out << bypass();
  if (name == "tasks") out << tasks();
  if (name == "blocks") out << blocks();
  if (name == "spread") out << spread();
  if (name == "forgotten") out << forgotten();
  if (name == "patient") out << patient();
  if (name == "crash") out << crash(nullptr);
  if (name == "two_readers") out << two_readers();
  if (name == "two_locks") two_locks();
  if (name == "exit") std::exit(256);
  out << add_up(in, name == "starved" ? 101 : 100);
}

int main(int count_of_words, char** words) {
  volatile char larger_than_a_fiber[8 << 20];
  larger_than_a_fiber[0] = 0;
  const int calls = count_of_words > 2 ? std::atoi(words[2]) : 1;
  for (int call = 0; call < calls; ++call) {
    Words in, out;
    count(in, 100);
    top(words[1], in, out);
    const int result = out.read();
    if (out.read() != 4950) return 3;
    if (call >= calls - 2) std::printf("%d\n", result);
  }
  return larger_than_a_fiber[0];
}
