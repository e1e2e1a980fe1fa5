#pragma once

#include <functional>
#include <variant>

#include "fovea/data/image/image_file.h"

// From a network's logits to a cut-out. docs/photos.md describes the steps, and Predictor::cut_out takes them all.

namespace fovea {

// The part of a photo that holds its object, as the network saw it. Everything outside the box is background.
struct ObjectView {
  Box box;
  Image square;               // The box's pixels, resized to the network's square.
  std::vector<float> logits;  // One for each pixel of `square`.
};

// Runs `network` on the whole photo to find the object, and again on the object's box to see its edge in more detail.
ObjectView view_object(const Image& rgb, int size, const std::function<std::vector<float>(const Image&)>& network);

// The photo's object as RGBA at the photo's size, with its edge moved onto the photo's own edge.
Image matte(const Photo& photo, const ObjectView& view, int threads);

struct CutOutOptions {
  // Nothing, a colour, or a picture, which is scaled to cover the result and centred.
  std::variant<std::monostate, Colour, Image> background;
  bool crop = false;     // Whether to keep only the object's box and a margin, as far as the photo reaches.
  double margin = 0.05;  // On each side, as a share of the object's longer side.
};

// RGBA with straight alpha, black where that is 0, or RGB over a background. What was transparent in the photo stays
// so. The result does not depend on the number of threads, for which 0 means thread_count().
Image cut_out(const Photo& photo, const ObjectView& view, const CutOutOptions& options = {}, int threads = 0);

}  // namespace fovea
