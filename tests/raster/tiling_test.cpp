#include "raster/engine/tiling.hpp"

#include <gtest/gtest.h>

#include <random>

#include "core/error.hpp"
#include "cpu/raster/moments.hpp"

namespace tessar::raster {
namespace {

TEST(Tiling, ShardsAreWholeBlocksThatCoverTheAreaAndFitInMemory) {
  std::mt19937 random(1);
  const auto one_of = [&](std::initializer_list<Index> values) {
    return values.begin()[random() % values.size()];
  };
  for (int trial = 0; trial < 3000; ++trial) {
    const Shape shape{one_of({1, 17, 256, 1000, 10980, 200'000}),
                      one_of({1, 100, 257, 10980, 3'000'000})};
    TilingConstraints needs{.area = {one_of({0, 5}), one_of({0, 300}), shape},
                            .input_bytes = static_cast<double>(one_of({0, 4, 96, 2000})),
                            .output_bytes = static_cast<double>(one_of({1, 4, 48})),
                            .writes_files = random() % 4 != 0,
                            .on_gpu = random() % 4 == 0,
                            .thread_count = static_cast<int>(one_of({1, 2, 64}))};
    for (Index input = one_of({0, 1, 2}); input > 0; --input) {
      const bool strips = random() % 2 == 0;
      const Index side = one_of({16, 100, 256, 512, 1024});
      needs.inputs.push_back(
          {strips ? Shape{one_of({1, 3, 2000}), shape.columns} : Shape{side, side}, 0, 0, strips,
           random() % 2 == 0});
    }
    if (random() % 4 == 0 && needs.writes_files) {
      needs.output_block = {one_of({16, 48}), one_of({64, 128})};
    }
    const MemoryLimit memory(static_cast<double>(one_of({64, 500, 20'000}) << 20));

    const Tiling tiling = plan_tiling(needs, memory);
    const Shape shard = tiling.shard;
    ASSERT_LE(tiling.bytes, memory.get_total_bytes()) << trial;
    ASSERT_LE(tiling.bytes, needs.thread_count * 1.1e9) << trial;
    ASSERT_EQ(tiling.get_core(0).make_relative_to(needs.area), (Window{0, 0, shard})) << trial;
    ASSERT_EQ(tiling.get_core(0).extend_to_cover(tiling.get_core(tiling.get_shard_count() - 1)),
              needs.area)
        << trial;
    ASSERT_TRUE(shard.columns == shape.columns || shard.columns % cpu::run_cells == 0) << trial;
    if (!needs.writes_files) continue;
    const Shape block = tiling.output_block;
    ASSERT_EQ(block, needs.output_block.value_or(block)) << trial;
    ASSERT_TRUE(block.columns == shape.columns || (block.rows % 16 == 0 && block.columns % 16 == 0))
        << trial;
    ASSERT_TRUE(shard.rows == shape.rows || shard.rows % block.rows == 0) << trial;
    ASSERT_TRUE(shard.columns == shape.columns || shard.columns % block.columns == 0) << trial;
  }
}

TEST(Tiling, TooLittleMemoryIsRefused) {
  EXPECT_THROW(plan_tiling({.area = {0, 0, {999, 999}}, .input_bytes = 4e5, .writes_files = true},
                           MemoryLimit(1e6)),
               Error);
}

}  // namespace
}  // namespace tessar::raster
