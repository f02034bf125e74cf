// eigen WIDTH DEPTH ACTIVATION blocked|lazy evaluates a network of 5 inputs and 2 outputs, with every size fixed.
// Which of Eigen's two products is faster depends on the size, so the harness races both.
#define EIGEN_STACK_ALLOCATION_LIMIT 0
#include <Eigen/Core>
#include <memory>

#include "peer.h"

template <int N>
using Vector = Eigen::Matrix<float, N, 1>;

template <int Out, int In, bool Lazy, int Order = Eigen::ColMajor>
struct Layer {
  alignas(64) Eigen::Matrix<float, Out, In, Order> weights;
  alignas(64) Vector<Out> biases, y;

  void read() {
    weights = Eigen::Map<Eigen::Matrix<float, Out, In, Eigen::RowMajor>>(readLine().data());
    biases = Eigen::Map<Vector<Out>>(readLine().data());
  }

  EIGEN_ALWAYS_INLINE Vector<Out>& operator()(const Vector<In>& x) {
    if constexpr (Lazy) {
      y = weights.lazyProduct(x) + biases;
    } else {
      y = biases;
      y.noalias() += weights * x;
    }
    return y;
  }
};

template <int Width, int Depth, bool Lazy, class Activate>
void network(Activate activate) {
  struct Net {
    Layer<Width, 5, Lazy> first;
    Layer<Width, Width, Lazy> hidden[Depth - 1];
    Layer<2, Width, true, Eigen::RowMajor> last;
  };
  const auto net = std::make_unique<Net>();
  net->first.read();
  for (auto& layer : net->hidden) layer.read();
  net->last.read();
  Vector<5> in;
  serve<5, 2>(in.data(), net->last.y.data(), [&] {
    Vector<Width>* x = &net->first(in);
    activate(*x);
    for (auto& layer : net->hidden) activate(*(x = &layer(*x)));
    net->last(*x);
  });
}

template <int Width, int Depth, bool Lazy>
void activated(const std::string& name) {
  if (name == "relu") network<Width, Depth, Lazy>([](auto& z) { z = z.cwiseMax(0.f); });
  if (name == "tanh") network<Width, Depth, Lazy>([](auto& z) { z = z.array().tanh(); });
  // Eigen's tanh is faster than its logistic function.
  if (name == "silu") network<Width, Depth, Lazy>([](auto& z) {
    z *= 0.5f;
    z.array() += z.array() * z.array().tanh();
  });
}

template <int Width, int Depth>
void shape(char** args) {
  if (std::stoi(args[1]) != Width || std::stoi(args[2]) != Depth) return;
  if (std::string(args[4]) == "lazy") {
    activated<Width, Depth, true>(args[3]);
  } else {
    activated<Width, Depth, false>(args[3]);
  }
}

int main(int count, char** args) {
  if (count != 5) return 2;
  shape<16, 2>(args);
  shape<32, 2>(args);
  shape<64, 2>(args);
  shape<64, 3>(args);
  shape<128, 2>(args);
  shape<256, 2>(args);
}
