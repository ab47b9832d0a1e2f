#pragma once

#include <string>
#include <vector>

#include "simd/kernels.hpp"

namespace uvdro::simd {

/// The builds that this processor and operating system can run, slowest first.
std::vector<std::string> supported_targets();
/// The build in use: the fastest supported, unless `use_target` chose another.
std::string current_target();
/// Throws std::invalid_argument unless `name` is supported.
void use_target(const std::string& name);

const Kernels& kernels();

}  // namespace uvdro::simd
