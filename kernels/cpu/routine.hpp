// The arguments of a routine: its space, and where its arrays lie in that.
#pragma once

#include "types.hpp"

namespace anytile::cpu {

// A routine works along the last `core` axes of its space, at each place on the others.
template <int core>
class Space {
 public:
  // From `first` on, the scalars are the number of axes, their sizes, and each array's strides.
  Space(const Launch& launch, int first)
      : launch_(launch), rank_(launch.scalars[first].integer), sizes_(launch.scalars + first + 1) {}

  Size places() const {
    Size count = 1;
    for (int axis = 0; axis < rank_ - core; ++axis) count *= sizes_[axis].integer;
    return count;
  }

  Size size(int axis) const { return sizes_[rank_ - core + axis].integer; }
  Int64 stride(int array, int axis) const { return strides(array)[rank_ - core + axis].integer; }

  template <class Element>
  Element* at(int array, Size place) const {
    Element* start = launch_.array<Element>(array);
    for (int axis = rank_ - core - 1; axis >= 0; place /= sizes_[axis--].integer) {
      start += Int64(place % sizes_[axis].integer) * strides(array)[axis].integer;
    }
    return start;
  }

  // Of an array that lies along one axis.
  template <class Element>
  Element& element(int array, int axis, Int64 index) const {
    return at<Element>(array, 0)[index * stride(array, axis)];
  }

 private:
  const Scalar* strides(int array) const { return sizes_ + (array + 1) * rank_; }

  const Launch& launch_;
  int rank_;
  const Scalar* sizes_;
};

// Converts a run of floats. A last part that is not a whole block overlaps the one before, where it can.
template <class From, class To>
ANYTILE_INLINE void copy(const From* from, Int64 from_step, To* to, Int64 to_step, Size count) {
  if (from_step == 1 && to_step == 1 && count >= lanes) {
    for (Size done = 0; done < count; done += lanes) {
      const Size first = smaller(done, count - lanes);
      const Floats x = Stored<From>::widen(read<Vector<typename Stored<From>::Bits>>(from + first));
      write(to + first, Stored<To>::narrow(x));
    }
  } else {
    for (Int64 i = 0; i < Int64(count); ++i) store(to[i * to_step], float(from[i * from_step]));
  }
}

// One element, in the type that it is computed in.
template <class Element>
ANYTILE_INLINE auto value_of(const Element* element) {
  if constexpr (NarrowFloat<Element>) {
    return float(*element);
  } else if constexpr (__is_same(Element, bool)) {
    return read<UInt8>(element) != 0;
  } else {
    return *element;
  }
}

}  // namespace anytile::cpu
