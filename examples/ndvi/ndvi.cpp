// Usage: ndvi NIR RED. Prints the fraction of a scene that is green, and images a simulated
// aircraft.
#include <algorithm>
#include <iostream>
#include <tessar/tessar.hpp>

namespace api = tessar::api;

int main(int argc, char** argv) try {
  if (argc != 3) throw std::invalid_argument("usage: ndvi NIR RED");
  const api::Result ndvi = api::calc("(nir - red) / (nir + red)",
                                     {{"nir", argv[1]}, {"red", argv[2]}}, {"--type", "Float32"});
  const api::Array cells(ndvi.cells<float>().data(), ndvi.rows, ndvi.columns);
  const api::Result fraction =
      api::calc("global_mean(v > 0.4)", {{"v", cells}}, {"--type", "Float64"});
  std::cout << "green: " << fraction.cells<double>()[0] << '\n';

  using Sample = std::complex<float>;
  const api::Result echo = api::simulate({"--size", "128x128", "--snr", "20"});
  const api::Result image = api::image(
      api::Array(echo.cells<Sample>().data(), echo.rows, echo.columns), {"--keep", "70%"});
  const Sample peak =
      std::ranges::max(image.cells<Sample>(), {}, [](Sample pixel) { return std::abs(pixel); });
  std::cout << "peak: " << std::abs(peak) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
