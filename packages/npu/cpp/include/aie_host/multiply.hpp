// Products, which land in accumulators: lane-wise, weighted and sliding.
#pragma once

#include "arithmetic.hpp"
#include "float_product.hpp"

namespace aie {
namespace detail {

template <class Operand>
struct ElementOf {
  using type = std::conditional_t<std::is_same_v<Operand, double>, float, Operand>;
};
template <Vector V>
struct ElementOf<V> {
  using type = typename V::value_type;
};
template <class Operand>
using element_t = typename ElementOf<Operand>::type;

template <class Tag, class A, class B>
using tag_for = std::conditional_t<
    !std::is_same_v<Tag, accauto>, Tag,
    std::conditional_t<is_floating_point_v<A> || is_floating_point_v<B>, accfloat,
                       std::conditional_t<sizeof(A) == 4 || sizeof(B) == 4, acc64, acc32>>>;

template <class A, class B>
concept Factors = (Vector<A> && (Vector<B> || Elem<B>)) || (Elem<A> && Vector<B>);

// The multiplier takes floats as bfloat16, so a float32 goes in as three of those.
template <class T>
inline constexpr unsigned multiplier_passes = std::is_same_v<T, float> ? 3 : 1;

template <class A, class B>
AIE_HOST_INLINE void count_products(unsigned products) {
  constexpr unsigned integer_rate = 256 * 64 / (type_bits_v<A> * type_bits_v<B>)*(is_aie2p ? 2 : 1);
  constexpr unsigned rate = is_floating_point_v<A> ? 128 : integer_rate;
  core.vector_ops += units(products, rate) * multiplier_passes<A> * multiplier_passes<B>;
}

// acc + a * b, or acc - a * b. A bfloat16 product is exact; a float32 one is emulated.
template <bool Subtracts, bool Adds = true, Accum Acc, class A, class B>
AIE_HOST_INLINE Acc multiply(const Acc& acc, const A& a, const B& b) {
  using Lane = lane_of<typename Acc::Part>;
  using Factor = std::conditional_t<std::is_same_v<element_t<B>, float> && Vector<B>, B, vector_among<A, B>>;
  constexpr unsigned lanes = Acc::size();
  static_assert(vector_among<A, B>::is_floating_point() == Acc::is_floating_point(),
                "the accumulator's tag does not suit the factors");
  constexpr unsigned float_lanes = !is_aie2p ? 16 : std::is_same_v<element_t<Factor>, float> ? 32 : 64;
  core.vector_ops += units(lanes, Acc::is_floating_point() ? float_lanes : 32) *
                     multiplier_passes<element_t<A>> * multiplier_passes<element_t<B>>;
  return lanewise<Acc>(
      [](auto sum, auto x, auto y) AIE_HOST_LAMBDA {
        decltype(sum) product;
        if constexpr (std::is_same_v<element_t<Factor>, float>) {
          product = float_product(convert<Lane>(x), convert<Lane>(y));
        } else {
          product = flush(flush(convert<Lane>(x)) * flush(convert<Lane>(y)));
        }
        if constexpr (Subtracts) product = -product;
        return Adds ? flush(flush(sum) + product) : product;
      },
      acc, spread<vector<element_t<A>, lanes>>(a), spread<vector<element_t<B>, lanes>>(b));
}

template <class Tag, class A, class B>
using product_t = accum<tag_for<Tag, element_t<A>, element_t<B>>, vector_among<A, B>::size()>;

// The lanes of a vector as an accumulator of `Lane` would read them.
template <class Lane, Vector V>
AIE_HOST_INLINE Lanes<Lane, V::size()> factors(const V& v) {
  return lanewise<Lanes<Lane, V::size()>>([](auto x) AIE_HOST_LAMBDA { return flush(convert<Lane>(x)); }, v);
}

template <Accum Acc>
AIE_HOST_INLINE Acc flushed(const Acc& acc) {
  return lanewise<Acc>([](auto x) AIE_HOST_LAMBDA { return flush(x); }, acc);
}

}  // namespace detail

template <class Tag = accauto, class A, class B>
  requires detail::Factors<A, B>
AIE_HOST_INLINE auto mul(const A& a, const B& b) {
  return detail::multiply<false, false>(detail::product_t<Tag, A, B>(), a, b);
}

template <class Tag = accauto, class A, class B>
  requires detail::Factors<A, B>
AIE_HOST_INLINE auto negmul(const A& a, const B& b) {
  return detail::multiply<true, false>(detail::product_t<Tag, A, B>(), a, b);
}

template <Accum Acc, class A, class B>
  requires detail::Factors<A, B>
AIE_HOST_INLINE Acc mac(const Acc& acc, const A& a, const B& b) {
  return detail::multiply<false>(acc, a, b);
}

template <Accum Acc, class A, class B>
  requires detail::Factors<A, B>
AIE_HOST_INLINE Acc msc(const Acc& acc, const A& a, const B& b) {
  return detail::multiply<true>(acc, a, b);
}

template <Elem A, Elem B>
  requires detail::is_floating_point_v<A> && detail::is_floating_point_v<B>
auto mul(A a, B b) {
  return a * b;
}

template <class Tag = accauto, Vector V>
AIE_HOST_INLINE auto mul_square(const V& v) {
  return mul<Tag>(v, v);
}

template <Accum Acc, Vector V>
AIE_HOST_INLINE Acc mac_square(const Acc& acc, const V& v) {
  return mac(acc, v, v);
}

template <Accum Acc, Vector V>
AIE_HOST_INLINE Acc msc_square(const Acc& acc, const V& v) {
  return msc(acc, v, v);
}

template <class T, unsigned N>
T reduce_mul(const vector<T, N>& v) {
  return detail::reduce<T>(v, [](T x, T y) { return T(x * y); });
}

// The chip folds these modifiers into the next instruction. Here they act at once.
template <Accum Acc>
AIE_HOST_INLINE Acc op_add(const Acc& acc) {
  return acc;
}

template <Accum Acc>
AIE_HOST_INLINE Acc op_zero(const Acc& acc, bool to_zero) {
  return to_zero ? Acc() : acc;
}

template <class V>
AIE_HOST_INLINE V op_neg(const V& v, bool to_negate) {
  return to_negate ? neg(v) : v;
}

template <class V>
AIE_HOST_INLINE V op_abs(const V& v) {
  return abs(v);
}

// acc + coeff[start] * data[0] + coeff[start + 1] * data[1] + ...
template <unsigned Lanes, Accum Acc, Vector Coeff, Vector... Data>
AIE_HOST_INLINE Acc accumulate(Acc acc, const Coeff& coeff, unsigned start, const Data&... data) {
  static_assert(Acc::size() == Lanes);
  ((acc = mac(acc, coeff.get(start++), data.template extract<Lanes>(0))), ...);
  return acc;
}

template <unsigned Lanes, class Tag = accauto, Vector Coeff, Vector First, Vector... Rest>
AIE_HOST_INLINE auto accumulate(const Coeff& coeff, unsigned start, const First& first, const Rest&... rest) {
  using Acc = accum<detail::tag_for<Tag, typename Coeff::value_type, typename First::value_type>, Lanes>;
  return accumulate<Lanes>(Acc(), coeff, start, first, rest...);
}

// Lane l gets the sum over p of coeff[coeff_start + p * CoeffStep] * data[data_start + l * StepY + p *
// StepX]. Both indices wrap around.
template <unsigned Lanes, unsigned Points, int CoeffStep, int StepX, int StepY, class CoeffType,
          class DataType, class Tag = accauto>
struct sliding_mul_ops {
  using coeff_type = CoeffType;
  using data_type = DataType;
  using accum_type = accum<detail::tag_for<Tag, CoeffType, DataType>, Lanes>;

  static constexpr unsigned lanes = Lanes;
  static constexpr unsigned points = Points;

  template <Accum Acc, unsigned C, unsigned D>
  __attribute__((noinline)) static Acc mac(Acc acc, const vector<CoeffType, C>& coeff, unsigned coeff_start,
                                           const vector<DataType, D>& data, unsigned data_start) {
    static_assert(Acc::size() == Lanes);
    using Lane = typename Acc::value_type::lane;
    detail::count_products<CoeffType, DataType>(Lanes * Points);
    const auto weights = detail::factors<Lane>(coeff);
    const auto samples = detail::factors<Lane>(data);
    for (unsigned p = 0; p < Points; ++p) {
      const Lane weight = weights.lane((coeff_start + p * CoeffStep) % C);
      for (unsigned l = 0; l < Lanes; ++l) {
        acc.set_lane(l, acc.lane(l) + weight * samples.lane((data_start + l * StepY + p * StepX) % D));
      }
    }
    return detail::flushed(acc);
  }

  template <Vector Coeff, Vector Data>
  static accum_type mul(const Coeff& coeff, unsigned coeff_start, const Data& data, unsigned data_start) {
    return mac(accum_type(), coeff, coeff_start, data, data_start);
  }

  template <Vector Coeff, Vector Data>
  static accum_type negmul(const Coeff& coeff, unsigned coeff_start, const Data& data, unsigned data_start) {
    return neg(mul(coeff, coeff_start, data, data_start));
  }
};

template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, class Coeff, class Data,
          class Tag = accauto>
using sliding_mul_x_ops = sliding_mul_ops<Lanes, Points, CoeffStep, Step, 1, Coeff, Data, Tag>;
template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, class Coeff, class Data,
          class Tag = accauto>
using sliding_mul_y_ops = sliding_mul_ops<Lanes, Points, CoeffStep, 1, Step, Coeff, Data, Tag>;
template <unsigned Lanes, unsigned Points, int CoeffStep, int Step, class Coeff, class Data,
          class Tag = accauto>
using sliding_mul_xy_ops = sliding_mul_ops<Lanes, Points, CoeffStep, Step, Step, Coeff, Data, Tag>;

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int StepX = 1, int StepY = StepX,
          class Tag = accauto, class Coeff, unsigned C, class Data, unsigned D>
auto sliding_mul(const vector<Coeff, C>& coeff, unsigned coeff_start, const vector<Data, D>& data,
                 unsigned data_start) {
  return sliding_mul_ops<Lanes, Points, CoeffStep, StepX, StepY, Coeff, Data, Tag>::mul(coeff, coeff_start,
                                                                                        data, data_start);
}

template <unsigned Lanes, unsigned Points, int CoeffStep = 1, int StepX = 1, int StepY = StepX, Accum Acc,
          class Coeff, unsigned C, class Data, unsigned D>
Acc sliding_mac(const Acc& acc, const vector<Coeff, C>& coeff, unsigned coeff_start,
                const vector<Data, D>& data, unsigned data_start) {
  return sliding_mul_ops<Lanes, Points, CoeffStep, StepX, StepY, Coeff, Data>::mac(acc, coeff, coeff_start,
                                                                                   data, data_start);
}

// The same for interleaved channels, each with its own coefficients. Lanes and starts count in channels.
template <unsigned Outputs, unsigned Channels, unsigned Points, int CoeffStep, int StepX, int StepY,
          class CoeffType, class DataType, class Tag = accauto>
struct sliding_mul_ch_ops {
  using accum_type = accum<detail::tag_for<Tag, CoeffType, DataType>, Outputs * Channels>;

  template <Accum Acc, unsigned C, unsigned D>
  __attribute__((noinline)) static Acc mac(Acc acc, const vector<CoeffType, C>& coeff, unsigned coeff_start,
                                           const vector<DataType, D>& data, unsigned data_start) {
    using Lane = typename Acc::value_type::lane;
    detail::count_products<CoeffType, DataType>(Outputs * Channels * Points);
    const auto weights = detail::factors<Lane>(coeff);
    const auto samples = detail::factors<Lane>(data);
    for (unsigned p = 0; p < Points; ++p) {
      for (unsigned l = 0; l < Outputs * Channels; ++l) {
        const unsigned weight = (coeff_start + p * CoeffStep) * Channels + l % Channels;
        const unsigned sample = (data_start + l / Channels * StepY + p * StepX) * Channels + l % Channels;
        acc.set_lane(l, acc.lane(l) + weights.lane(weight % C) * samples.lane(sample % D));
      }
    }
    return detail::flushed(acc);
  }

  template <Vector Coeff, Vector Data>
  static accum_type mul(const Coeff& coeff, unsigned coeff_start, const Data& data, unsigned data_start) {
    return mac(accum_type(), coeff, coeff_start, data, data_start);
  }
};

}  // namespace aie
