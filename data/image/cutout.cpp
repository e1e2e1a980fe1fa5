#include "fovea/data/image/cutout.h"

#include <algorithm>
#include <cmath>

#include "fovea/base/error.h"
#include "fovea/data/image/saliency.h"

namespace fovea {
namespace {

// The second pass sees this much around the object on each side, as a share of the object's width or height.
constexpr double kContext = 0.04;
// Its box has at least this share of the network's side, since enlarging more would only hide the surroundings.
constexpr double kSmallestBox = 0.6;
// A second pass is not worth its time if its box would be more than this share of the photo.
constexpr double kLargestBox = 0.8;
// How far the second pass may move an edge, in pixels of the first pass.
constexpr int kReach = 5;

// The smallest box around the places for which `holds(x, y)`. It has no area if there are none.
template <typename Predicate>
Box bounds_of(int width, int height, const Predicate& holds) {
  int left = width, top = height, right = 0, bottom = 0;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      if (!holds(x, y)) continue;
      left = std::min(left, x);
      top = std::min(top, y);
      right = std::max(right, x + 1);
      bottom = y + 1;
    }
  }
  return right == 0 ? Box() : Box{left, top, right - left, bottom - top};
}

// The box with margins, as far as the image reaches.
Box widened(const Box& box, double across, double down, int width, int height) {
  const int left = std::max(0.0, box.left - std::ceil(across)), top = std::max(0.0, box.top - std::ceil(down));
  const int right = std::min<double>(width, box.left + box.width + std::ceil(across));
  const int bottom = std::min<double>(height, box.top + box.height + std::ceil(down));
  return {left, top, right - left, bottom - top};
}

// `front` has alpha, and `back` is RGB of the same size.
Image laid_over(const Image& front, Image back) {
  const int step = front.channels, next_colour = step == 4 ? 1 : 0;
  const uint8_t* in = front.pixels.data();
  for (uint8_t *out = back.pixels.data(), *end = out + back.pixels.size(); out != end; out += 3, in += step) {
    const int alpha = in[step - 1];
    for (int c = 0; c < 3; ++c) out[c] = (in[c * next_colour] * alpha + out[c] * (255 - alpha) + 127) / 255;
  }
  return back;
}

// The background at the given size, in RGB.
Image backdrop(const CutOutOptions& options, int width, int height) {
  Image dot(1, 1, 3);
  const Image* picture = std::get_if<Image>(&options.background);
  if (picture == nullptr) std::copy_n(std::get<Colour>(options.background).begin(), 3, dot.pixels.begin());
  const Image& source = picture != nullptr ? *picture : dot;
  if (source.empty()) fail("the background is an empty image");
  const double scale = std::min(1.0 * source.width / width, 1.0 * source.height / height);
  const int across = std::max(1L, std::lround(width * scale)), down = std::max(1L, std::lround(height * scale));
  const Image middle = crop(source, {(source.width - across) / 2, (source.height - down) / 2, across, down});
  // What is transparent in a picture becomes white, so that the colours hidden there never show.
  return resize(middle.has_alpha() ? laid_over(middle, Image(across, down, 3, 255)) : to_rgb(middle), width, height);
}

}  // namespace

ObjectView view_object(const Image& rgb, int size, const std::function<std::vector<float>(const Image&)>& network) {
  if (rgb.empty() || rgb.channels != 3) fail("a cut-out needs an RGB photo");
  ObjectView whole{{0, 0, rgb.width, rgb.height}, resize(rgb, size, size)};
  whole.logits = network(whole.square);
  const Box object = bounds_of(size, size, [&](int x, int y) { return whole.logits.at(y * size + x) > 0; });
  if (object.width == 0) return whole;
  const double across = 1.0 * rgb.width / size, down = 1.0 * rgb.height / size;
  const Box tight{static_cast<int>(object.left * across), static_cast<int>(object.top * down),
                  static_cast<int>(std::ceil(object.width * across)),
                  static_cast<int>(std::ceil(object.height * down))};
  const auto margin = [&](int length, double step) {
    return std::max({kContext * length, (kReach + 2) * step, (kSmallestBox * size - length) / 2.0});
  };
  const Box box = widened(tight, margin(tight.width, across), margin(tight.height, down), rgb.width, rgb.height);
  if (1.0 * box.width * box.height > kLargestBox * rgb.area()) return whole;

  ObjectView close{box, resize(crop(rgb, box), size, size)};
  close.logits = network(close.square);
  // Up close the network may take a part of the object for the whole, or a window for a hole. So the first pass
  // decides what the object is: a logit must stay within the range that the first pass has near it.
  const auto in_box = [&](const std::vector<float>& logits) {
    return ResizedLogits(logits, size, {size, box.left / across, box.width / across},
                         {size, box.top / down, box.height / down});
  };
  const LogitRange range = range_nearby(whole.logits, size, kReach);
  const ResizedLogits lows = in_box(range.least), highs = in_box(range.most);
  for (int y = 0; y < size; ++y) {
    const std::vector<float> low = lows.row(y), high = highs.row(y);
    for (int x = 0; x < size; ++x) {
      float& logit = close.logits.at(y * size + x);
      logit = std::min(std::max(logit, low[x]), high[x]);
    }
  }
  return close;
}

Image cut_out(const Photo& photo, const ObjectView& view, const CutOutOptions& options, int threads) {
  if (!(options.margin >= 0)) fail("a margin cannot be {}", options.margin);
  Image cut = matte(photo, view, threads);
  if (options.crop) {
    const Box object = bounds_of(cut.width, cut.height, [&](int x, int y) { return cut.at(x, y)[3] > 0; });
    const double margin = options.margin * std::max(object.width, object.height);
    if (object.width > 0) cut = crop(cut, widened(object, margin, margin, cut.width, cut.height));
  }
  if (std::holds_alternative<std::monostate>(options.background)) return cut;
  return laid_over(cut, backdrop(options, cut.width, cut.height));
}

}  // namespace fovea
