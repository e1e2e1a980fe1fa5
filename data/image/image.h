#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

namespace fovea {

using Colour = std::array<uint8_t, 3>;

// From "#rrggbb", "rrggbb", "r,g,b" or a name that CSS has, such as "white".
Colour parse_colour(std::string_view text);

// 8-bit pixels, row by row, with interleaved channels: 1 is grey, 2 grey and alpha, 3 RGB and 4 RGBA.
struct Image {
  Image() = default;
  Image(int width, int height, int channels, uint8_t fill = 0)
      : width(width), height(height), channels(channels), pixels(area() * channels, fill) {}

  size_t area() const { return static_cast<size_t>(width) * height; }
  bool empty() const { return pixels.empty(); }
  bool has_alpha() const { return channels == 2 || channels == 4; }
  bool same_size(const Image& other) const { return width == other.width && height == other.height; }
  uint8_t* at(int x, int y) { return pixels.data() + (static_cast<size_t>(y) * width + x) * channels; }
  const uint8_t* at(int x, int y) const { return pixels.data() + (static_cast<size_t>(y) * width + x) * channels; }
  bool operator==(const Image&) const = default;

  int width = 0;
  int height = 0;
  int channels = 0;
  std::vector<uint8_t> pixels;
};

// A rectangle of pixels.
struct Box {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

// The box must lie inside the image.
Image crop(const Image& image, const Box& box);

// These two drop any alpha. Grey is ITU-R 601 luma, rounded as Pillow rounds it.
Image to_grey(Image image);
Image to_rgb(Image image);

// One channel, as a grey image.
Image channel_of(const Image& image, int channel);

// The channels of `first`, then those of `second`.
Image join_channels(const Image& first, const Image& second);

// Antialiased bilinear resampling of each channel, byte for byte what Pillow 13's BILINEAR gives.
Image resize(const Image& image, int width, int height);

// Shrinks a picture to fit a square of `side` pixels, keeping its shape.
Image thumbnail(const Image& image, int side);

}  // namespace fovea
