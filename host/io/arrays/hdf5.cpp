// Reads the datasets of an HDF5 file. A complex number is a compound of two numbers of any width.
//
// MAT files of version 7.3 are also read here, with their dimensions reversed, because matio 1.5.23
// does not recognize the array classes in those that Python writes.
#include <hdf5.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <set>
#include <utility>

#include "core/error.hpp"
#include "io/arrays/complex_fields.hpp"
#include "io/arrays/readers.hpp"
#include "io/hdf5/hdf5_handle.hpp"

namespace tessar::io {
namespace {

/// The maximum size of a MATLAB cell or struct array whose elements are listed. A larger one is
/// listed as a single non-numeric variable.
constexpr double max_reference_count = 1e5;

/// Returns whether an HDF5 type class is numeric. Enumerations are, because h5py uses one for bool.
bool is_numeric_class(H5T_class_t kind) {
  return kind == H5T_FLOAT || kind == H5T_INTEGER || kind == H5T_ENUM;
}

/// Returns a `Variable` called `name` with the dimensions and element kind of `dataset`.
Variable describe_dataset(hid_t dataset, std::string name) {
  const Hdf5Handle space(H5Dget_space(dataset));
  const Hdf5Handle type(H5Dget_type(dataset));
  std::array<hsize_t, H5S_MAX_RANK> dimensions{};
  const int rank = std::max(0, H5Sget_simple_extent_dims(space, dimensions.data(), nullptr));
  Variable variable{std::move(name), {dimensions.begin(), dimensions.begin() + rank}};
  if (is_numeric_class(H5Tget_class(type))) {
    variable.kind = Variable::Kind::real;
  } else if (H5Tget_class(type) == H5T_COMPOUND && H5Tget_nmembers(type) == 2 &&
             is_numeric_class(H5Tget_member_class(type, 0)) &&
             is_numeric_class(H5Tget_member_class(type, 1))) {
    variable.kind = Variable::Kind::complex;
  }
  return variable;
}

/// Returns the names of the hard links in `group`. Other links are skipped, because they may point
/// outside the file.
std::vector<std::string> list_group_members(hid_t group) {
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5L_info_t* link, void* list) {
    auto& members = *static_cast<std::vector<std::string>*>(list);
    if (link->type == H5L_TYPE_HARD) members.emplace_back(name);
    return herr_t{0};
  };
  check_hdf5(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names));
  return names;
}

/// Returns the object references in `dataset`, which has `cells` elements, or none if it holds
/// other data. MATLAB stores a cell array, and each field of a struct array, as references.
std::vector<hobj_ref_t> read_references(hid_t dataset, double cells) {
  const Hdf5Handle type(H5Dget_type(dataset));
  if (H5Tequal(type, H5T_STD_REF_OBJ) <= 0 || cells > max_reference_count) return {};
  std::vector<hobj_ref_t> references(static_cast<std::size_t>(cells));
  check_hdf5(H5Dread(dataset, H5T_STD_REF_OBJ, H5S_ALL, H5S_ALL, H5P_DEFAULT, references.data()));
  return references;
}

/// Defines `sample` as a pair of floats with the member names of the file's compound type `stored`,
/// so that HDF5 converts between them. Returns the meaning of the pair.
ComplexFields define_sample_members(hid_t stored, hid_t sample) {
  using Name = std::unique_ptr<char, herr_t (*)(void*)>;
  const Name first(H5Tget_member_name(stored, 0), H5free_memory);
  const Name second(H5Tget_member_name(stored, 1), H5free_memory);
  H5Tinsert(sample, first.get(), 0, H5T_NATIVE_FLOAT);
  H5Tinsert(sample, second.get(), sizeof(float), H5T_NATIVE_FLOAT);
  return parse_complex_fields(first.get(), second.get());
}

class Hdf5Reader final : public ArrayReader {
 public:
  Hdf5Reader(const std::filesystem::path& path, bool is_matlab)
      : file_(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT),
              "not an HDF5 file, or one that is truncated or open for writing"),
        is_matlab_(is_matlab) {}

  std::vector<Variable> list_variables() override {
    std::vector<Variable> variables;
    std::set<hobj_ref_t> visited;
    for (ObjectQueue queue{{"", create_object_reference(file_, "/")}}; !queue.empty();
         queue.pop_front()) {
      const auto [name, reference] = queue.front();
      if (!visited.insert(reference).second) continue;
      const Hdf5Handle object(open_object(reference));
      if (H5Iget_type(object) == H5I_GROUP) add_members(object, name, queue);
      if (H5Iget_type(object) != H5I_DATASET) continue;
      Variable variable = describe_dataset(object, name);
      if (is_matlab_) {
        if (add_elements(object, variable, queue)) continue;
        std::ranges::reverse(variable.dimensions);
        if (H5Aexists(object, "MATLAB_empty") > 0) variable.dimensions = {0, 0};
      }
      variables.push_back(variable);
      datasets_[name] = reference;
    }
    return variables;
  }

  Array read_variable(const Variable& variable, const MemoryLimit& /*memory*/) override {
    const Hdf5Handle dataset(open_object(datasets_.at(variable.name)));
    Array array(variable, is_matlab_);
    const auto read_as = [&](hid_t type, void* cells) {
      check_hdf5(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, cells),
                 variable.name + " is damaged, or compressed by a filter that is not installed");
    };
    if (array.complex.empty()) {
      read_as(H5T_NATIVE_DOUBLE, array.real.data());
    } else {
      const Hdf5Handle stored(H5Dget_type(dataset));
      const Hdf5Handle sample(H5Tcreate(H5T_COMPOUND, sizeof(Sample)));
      const ComplexFields fields = define_sample_members(stored, sample);
      read_as(sample, array.complex.data());
      convert_fields(array.complex.get_cells(), fields);
    }
    return array;
  }

 private:
  /// The objects that remain to be listed, each with its variable name.
  using ObjectQueue = std::deque<std::pair<std::string, hobj_ref_t>>;

  static hobj_ref_t create_object_reference(hid_t location, const std::string& name) {
    hobj_ref_t reference = 0;
    check_hdf5(H5Rcreate(&reference, location, name.c_str(), H5R_OBJECT, -1));
    return reference;
  }

  [[nodiscard]] hid_t open_object(hobj_ref_t reference) const {
    return H5Rdereference2(file_, H5P_DEFAULT, H5R_OBJECT, &reference);
  }

  /// Appends the members of the group `name` to `queue`.
  void add_members(hid_t group, const std::string& name, ObjectQueue& queue) const {
    const std::string prefix = name.empty() ? "" : name + (is_matlab_ ? "." : "/");
    for (const std::string& member : list_group_members(group)) {
      // MATLAB stores the targets of references in groups such as #refs#.
      if (!is_matlab_ || !member.starts_with('#')) {
        queue.emplace_back(prefix + member, create_object_reference(group, member));
      }
    }
  }

  /// Queues the elements of a cell or struct array under their MATLAB names, such as c{1} or
  /// runs(2).echo. Returns false if the dataset holds no references.
  static bool add_elements(hid_t dataset, const Variable& variable, ObjectQueue& queue) {
    const std::vector<hobj_ref_t> references = read_references(dataset, variable.count_cells());
    const std::string_view name = variable.name;
    const auto dot = std::min(name.rfind('.'), name.size());
    const bool cell = H5Aexists(dataset, "MATLAB_class") > 0;
    for (std::size_t i = 0; i < references.size(); ++i) {
      queue.emplace_back(
          cell ? fmt::format("{}{{{}}}", name, i + 1)
               : fmt::format("{}({}){}", name.substr(0, dot), i + 1, name.substr(dot)),
          references[i]);
    }
    return !references.empty();
  }

  Hdf5Handle file_;
  bool is_matlab_;
  std::map<std::string, hobj_ref_t> datasets_;
};

}  // namespace

std::unique_ptr<ArrayReader> open_hdf5(const std::filesystem::path& path, bool is_matlab) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return std::make_unique<Hdf5Reader>(path, is_matlab);
}

}  // namespace tessar::io
