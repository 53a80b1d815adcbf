// The lists of the radar operations that have a GPU kernel.
#pragma once

#include <variant>

#include "kernels/radar/focus_operations.hpp"
#include "kernels/radar/joint_operations.hpp"
#include "kernels/radar/matrix_operations.hpp"
#include "kernels/radar/omp_operations.hpp"
#include "kernels/radar/point_operations.hpp"
#include "kernels/radar/scene_operations.hpp"
#include "kernels/radar/validation_operations.hpp"

namespace tessar::radar {

using CellOperation =
    std::variant<MultiplyMatrices, GatherLines, FindTilePeaks, SynthesizePoints, GatherCells,
                 FillCells, ScaleCells, MultiplyLines, SubtractCells, MaskCells, ScanSamples,
                 AccumulateCounts, ListHeldOut, CopyTrainingSamples, GatherSamples, CompleteSamples,
                 ShrinkScene, AddScaledCells, ExtrapolateEstimate, SubtractFromKnown, WeighMasks,
                 RepeatGramColumns, ScaleInexactScenes, ComputeMisfit, MatchPhases,
                 ExtrapolatePhases, ChainPhases>;

using Reduction =
    std::variant<SubtractPredictions, CorrelatePoints, CountSamples, SumEnergy, FindNonzero,
                 SumPowers<false>, SumPowers<true>, CountHeldOut, FitPredictions, FitSignals,
                 SumGainVariance, SummarizeOutcomes, WeighPixels, CorrelateBursts, SumPhaseSteps>;

}  // namespace tessar::radar
