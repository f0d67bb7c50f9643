// How long a transfer takes: the two NoCs, link by link, and the DRAM banks. Only a timed launch has one.
//
// Each NoC is a torus whose links go one way. A packet is a header and its data, in flits, and a link carries
// a flit a cycle. Routers forward a packet as it arrives, and can keep only a little of it.
#pragma once

#include <cstdint>
#include <vector>

#include "calendar.hpp"

namespace anytile::tensix {

using sim::Cycles;

// The fields of `Noc` in _models.py, which explains them.
struct NetworkModel {
  int columns, rows;
  uint32_t flit_bytes, packet_bytes;
  double bank_bytes_per_cycle;
  Cycles read_issue, write_issue, dram_page_issue;
  Cycles dram_read_latency, dram_write_latency, dram_read_interval, path_setup;
};

// A place on NoC 0.
struct Node {
  int x = 0, y = 0;
  int bank = -1;  // of DRAM, if it is one
};

// When the last byte has left its source, when it has landed, and when the kernel can know that.
struct Journey {
  Cycles left = 0, landed = 0, done = 0;
};

class Network {
 public:
  Network(const NetworkModel&, std::size_t banks);

  // Each books a transfer that is issued `now`. The caller must have its turn.
  Journey read(Cycles now, int noc, Node from, Node to, uint32_t bytes);
  Journey write(Cycles now, int noc, Node from, Node to, uint32_t bytes);

  struct Multicast {
    Node start, end;
    uint32_t receivers;
    bool has_path;  // from a linked one before it
  };
  // It has `landed` at the sender's own router. Add `flight` for each receiver.
  Journey multicast(Cycles now, int noc, Node from, const Multicast&, uint32_t bytes);
  Cycles flight(int noc, Node from, const Multicast&, Node to) const;

  const NetworkModel model;

 private:
  struct Router {
    Calendar in, out, along_row, along_column;  // `in` and `out` are its own tile's
    Cycles writes_left = 0, replies_left = 0;   // each kind leaves the tile in order
  };

  Router& router(int noc, int x, int y) { return routers_[(noc * model.rows + y) * model.columns + x]; }
  Cycles hops(int noc, Node from, Node to) const;
  Cycles flits(uint32_t bytes) const { return 1 + (bytes + model.flit_bytes - 1) / model.flit_bytes; }
  Cycles bank_cycles(uint32_t bytes) const;

  // These add to `path_`, and give the place where they end.
  Node follow_row(int noc, Node from, int x);
  Node follow_column(int noc, Node from, int y);
  void follow(int noc, Node from, Node to);

  Period book(Calendar&, Cycles earliest, Cycles cycles) const;
  Journey send(Period ready, uint32_t bytes, Calendar* bank);

  std::vector<Router> routers_;
  std::vector<Calendar> banks_;
  sim::Link& dram_;  // for the report
  Cycles now_ = 0;
  std::vector<Calendar*> path_;
  std::vector<Period> passages_;
};

}  // namespace anytile::tensix
