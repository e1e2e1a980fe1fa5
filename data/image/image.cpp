#include "fovea/data/image/image.h"

#include <algorithm>
#include <cmath>

#include "fovea/base/error.h"

namespace fovea {

static void copy_channel(const Image& source, int from, Image& target, int to) {
  const uint8_t* in = source.pixels.data() + from;
  uint8_t* out = target.pixels.data() + to;
  const size_t area = source.area(), in_step = source.channels, out_step = target.channels;
  for (size_t i = 0; i < area; ++i) out[i * out_step] = in[i * in_step];
}

Image crop(const Image& image, const Box& box) {
  Image part(box.width, box.height, image.channels);
  for (int y = 0; y < box.height; ++y) {
    std::copy_n(image.at(box.left, box.top + y), box.width * image.channels, part.at(0, y));
  }
  return part;
}

Image to_grey(Image image) {
  if (image.channels == 1) return image;
  if (image.channels == 2) return channel_of(image, 0);
  Image grey(image.width, image.height, 1);
  const uint8_t* in = image.pixels.data();
  const int step = image.channels;
  for (uint8_t& out : grey.pixels) {
    out = (in[0] * 19595 + in[1] * 38470 + in[2] * 7471 + 0x8000) >> 16;
    in += step;
  }
  return grey;
}

Image to_rgb(Image image) {
  if (image.channels == 3) return image;
  Image rgb(image.width, image.height, 3);
  for (int c = 0; c < 3; ++c) copy_channel(image, image.channels == 4 ? c : 0, rgb, c);
  return rgb;
}

Image channel_of(const Image& image, int channel) {
  if (channel < 0 || channel >= image.channels)
    fail("an image of {} channels has no channel {}", image.channels, channel);
  Image plane(image.width, image.height, 1);
  copy_channel(image, channel, plane, 0);
  return plane;
}

Image join_channels(const Image& first, const Image& second) {
  if (!first.same_size(second)) {
    fail("cannot join images of {} x {} and {} x {}", first.width, first.height, second.width, second.height);
  }
  Image joined(first.width, first.height, first.channels + second.channels);
  for (int c = 0; c < first.channels; ++c) copy_channel(first, c, joined, c);
  for (int c = 0; c < second.channels; ++c) copy_channel(second, c, joined, first.channels + c);
  return joined;
}

Image thumbnail(const Image& image, int side) {
  const double scale = static_cast<double>(side) / std::max(image.width, image.height);
  if (scale >= 1) return image;
  const auto scaled = [&](int length) { return std::max(1, static_cast<int>(std::lround(length * scale))); };
  return resize(image, scaled(image.width), scaled(image.height));
}

}  // namespace fovea
