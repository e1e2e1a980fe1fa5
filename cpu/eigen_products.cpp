// The plain path: convolutions as Eigen products with explicit patch matrices. It serves float64, and any type on
// request, which makes it a second opinion on the tuned kernels.

#include <Eigen/Core>

#include "fovea/cpu/kernels.h"

namespace fovea::cpu {
namespace {

template <typename T>
using Matrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
template <typename T>
using Block = Eigen::Map<Matrix<T>, 0, Eigen::OuterStride<>>;

template <typename T>
Block<T> block(const T* data, int64_t rows, int64_t columns, int64_t stride) {
  return {const_cast<T*>(data), rows, columns, Eigen::OuterStride<>(stride)};
}

// Every product is of this one form, since each form costs seconds to compile.
template <typename T>
void add_product(Block<T> result, const Matrix<T>& a, const Matrix<T>& b) {
  result.noalias() += a * b;
}

template <typename T>
Matrix<T> copy_of(const Block<T>& matrix, bool transposed) {
  return transposed ? Matrix<T>(matrix.transpose()) : Matrix<T>(matrix);
}

// One group of a convolution, over a run of output pixels.
template <typename T>
struct Piece {
  static constexpr int64_t kPixels = 256;

  const ConvGeometry& g;
  int64_t group;
  Range pixels;

  int64_t width() const { return g.in_channels / g.groups; }
  int64_t outputs() const { return g.out_channels / g.groups; }
  int64_t depth() const { return g.taps() * width(); }
  Block<T> weights(const T* data) const {
    return block(data + group * outputs() * depth(), outputs(), depth(), depth());
  }
  Block<T> output(const T* data) const {
    return block(data + pixels.begin * g.out_channels + group * outputs(), pixels.size(), outputs(), g.out_channels);
  }

  // Calls `visit` with the index of each value of the patch matrix that is not padding, and that of its source.
  template <typename Visit>
  void for_patch_values(const Visit& visit) const {
    for (int64_t pixel = pixels.begin; pixel < pixels.end; ++pixel) {
      const int64_t image = pixel / (g.out_height * g.out_width);
      for (int64_t tap = 0; tap < g.taps(); ++tap) {
        const int64_t y = pixel / g.out_width % g.out_height * g.stride.height - g.padding.height +
                          tap / g.kernel_width * g.dilation.height;
        const int64_t x =
            pixel % g.out_width * g.stride.width - g.padding.width + tap % g.kernel_width * g.dilation.width;
        if (y < 0 || y >= g.in_height || x < 0 || x >= g.in_width) continue;
        const int64_t source = ((image * g.in_height + y) * g.in_width + x) * g.in_channels + group * width();
        for (int64_t c = 0; c < width(); ++c) visit((pixel - pixels.begin) * depth() + tap * width() + c, source + c);
      }
    }
  }

  Matrix<T> patches(const T* image) const {
    Matrix<T> matrix = Matrix<T>::Zero(pixels.size(), depth());
    for_patch_values([&](int64_t to, int64_t from) { matrix.data()[to] = image[from]; });
    return matrix;
  }

  template <typename Body>
  void for_parts(const Body& body) const {
    for (int64_t first = pixels.begin; first < pixels.end; first += kPixels) {
      body(Piece{g, group, {first, std::min(first + kPixels, pixels.end)}});
    }
  }
};

template <typename T>
void convolve(const ConvGeometry& g, bool transposed, const KernelArgs& args) {
  T* result = args.out<T>();
  std::fill_n(result, (transposed ? g.input_shape() : g.output_shape()).count(), 0);
  // Transposed, the patches of one image overlap, so a task takes a whole one.
  const int64_t pixels = g.batch * g.out_height * g.out_width;
  const int64_t parts = transposed ? g.batch : ceil_div(pixels, Piece<T>::kPixels);
  parallel_for(g.groups * parts, [&](int64_t task) {
    const Piece<T> whole{g, task % g.groups, part_of(pixels, parts, task / g.groups)};
    const Matrix<T> weights = copy_of(whole.weights(args.in<T>(1)), !transposed);
    whole.for_parts([&](const Piece<T>& piece) {
      if (!transposed) return add_product(piece.output(result), piece.patches(args.in<T>(0)), weights);
      Matrix<T> patches = Matrix<T>::Zero(piece.pixels.size(), piece.depth());
      add_product(block(patches.data(), patches.rows(), patches.cols(), patches.cols()),
                  copy_of(piece.output(args.in<T>(0)), false), weights);
      piece.for_patch_values([&](int64_t from, int64_t to) { result[to] += patches.data()[from]; });
    });
  });
}

template <typename T>
void weight_gradient(const ConvGeometry& g, const KernelArgs& args) {
  const int64_t size = g.weight_shape().count(), pixels = g.batch * g.out_height * g.out_width;
  const int64_t parts = std::clamp<int64_t>(pixels / Piece<T>::kPixels, 1, thread_count());
  std::vector<T> partials(parts * size);
  parallel_for(g.groups * parts, [&](int64_t task) {
    const int64_t part = task / g.groups;
    Piece<T>{g, task % g.groups, part_of(pixels, parts, part)}.for_parts([&](const Piece<T>& piece) {
      add_product(piece.weights(partials.data() + part * size), copy_of(piece.output(args.in<T>(1)), true),
                  piece.patches(args.in<T>(0)));
    });
  });
  block(args.out<T>(), 1, size, size) = block(partials.data(), parts, size, size).colwise().sum();
}

template <typename T>
void multiply(const Shape& a, const Shape& b, const Shape& c, MatmulOptions options, const KernelArgs& args) {
  const auto matrix = [](const T* data, const Shape& shape, int64_t index) {
    return block(data + index * shape[-2] * shape[-1], shape[-2], shape[-1], shape[-1]);
  };
  parallel_for(c.count() / (c[-2] * c[-1]), [&](int64_t index) {
    matrix(args.out<T>(), c, index).setZero();
    add_product(matrix(args.out<T>(), c, index), copy_of(matrix(args.in<T>(0), a, index), options.transpose_a),
                copy_of(matrix(args.in<T>(1), b, index), options.transpose_b));
  });
}

bool is_double(const Specs& inputs) { return inputs[0].dtype == DType::float64; }

}  // namespace

CpuKernel eigen_kernel(const Matmul& matmul, const Specs& inputs) {
  return std::bind_front(is_double(inputs) ? multiply<double> : multiply<float>, inputs[0].shape, inputs[1].shape,
                         matmul.infer(inputs)[0].shape, matmul.options);
}

CpuKernel eigen_kernel(const ImageConvolution& convolution, const Specs& inputs) {
  return std::bind_front(is_double(inputs) ? convolve<double> : convolve<float>, convolution.geometry,
                         convolution.transposed());
}

CpuKernel eigen_kernel(const ConvolutionWeightGrad& weight_grad, const Specs& inputs) {
  return std::bind_front(is_double(inputs) ? weight_gradient<double> : weight_gradient<float>, weight_grad.geometry);
}

}  // namespace fovea::cpu
