#pragma once

// Every op. Images are channels-last: [batch, height, width, channels].

#include "fovea/ops/all_reduce.h"
#include "fovea/ops/attention.h"
#include "fovea/ops/contrast.h"
#include "fovea/ops/convolution.h"
#include "fovea/ops/creation.h"
#include "fovea/ops/grid_sample.h"
#include "fovea/ops/indexing.h"
#include "fovea/ops/matmul.h"
#include "fovea/ops/max_pool.h"
#include "fovea/ops/normalization.h"
#include "fovea/ops/pointwise.h"
#include "fovea/ops/random.h"
#include "fovea/ops/rearrange.h"
#include "fovea/ops/reduce.h"
#include "fovea/ops/resample.h"
#include "fovea/ops/view.h"
