#include "raster/commands/domains.hpp"

#include "raster/blocks/writer.hpp"
#include "raster/commands/grid_functions.hpp"
#include "raster/distance/domain.hpp"
#include "raster/hydrology/domain.hpp"
#include "raster/tide/levels.hpp"
#include "raster/zonal/domain.hpp"

namespace tessar::calc {

const raster::Domain& get_domains() {
  static const raster::Domain domains = [] {
    raster::Domain all{.mapper_factories = geo::get_mapper_factories()};
    all.mapper_factories[blocks::BlockWriter::kind] = blocks::BlockWriter::make_mapper;
    for (const auto make_domain : {make_grid_domain, zonal::make_domain, distance::make_domain,
                                   hydrology::make_domain, tide::make_domain}) {
      raster::Domain domain = make_domain();
      std::ranges::move(domain.functions, std::back_inserter(all.functions));
      all.mapper_factories.merge(domain.mapper_factories);
      all.stage_factories.merge(domain.stage_factories);
    }
    return all;
  }();
  return domains;
}

}  // namespace tessar::calc
