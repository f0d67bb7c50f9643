#pragma once

#include "hls_vector.h"

namespace hls {

template <class Element, std::size_t Count>
vector<Element, Count> gather(const Element* array, const vector<std::size_t, Count>& indices) {
  vector<Element, Count> gathered;
  for (std::size_t lane = 0; lane < Count; ++lane) gathered[lane] = array[indices[lane]];
  return gathered;
}

}  // namespace hls
