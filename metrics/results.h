#pragma once

// What a program needs to score its own maps and to present the scores; docs/evaluation.md has an example.

#include "fovea/metrics/evaluation.h"
#include "fovea/metrics/report/results.h"
#include "fovea/metrics/report/score_table.h"
