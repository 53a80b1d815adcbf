// Compiles the GPU's .cu files as C++, for the block emulator.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "cuda/projection/projection_entry.cu"
#include "cuda/raster/region_entry.cu"
#include "cuda/raster/resampling_entry.cu"
#include "cuda/sar/dense_entry.cu"
#include "cuda/sar/joint_entry.cu"
#include "cuda/sar/matrix_entry.cu"
#include "cuda/sar/omp_entry.cu"
// NOLINTEND(bugprone-suspicious-include)
