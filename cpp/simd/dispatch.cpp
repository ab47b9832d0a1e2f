#include "simd/dispatch.hpp"

#include <atomic>
#include <stdexcept>

namespace uvdro::simd {

namespace baseline {
extern const Kernels kernels;
}
namespace avx2 {
extern const Kernels kernels;
}
namespace avx512 {
extern const Kernels kernels;
}

namespace {

struct Target {
    const char* name;
    const Kernels* kernels;
};

std::vector<Target> detect() {
    std::vector<Target> found{{"baseline", &baseline::kernels}};
#ifdef UVDRO_X86_DISPATCH
    // These built-ins also check that the operating system saves the wide registers.
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return found;
    found.push_back({"avx2", &avx2::kernels});
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl")) {
        found.push_back({"avx512", &avx512::kernels});
    }
#endif
    return found;
}

const std::vector<Target> targets = detect();
std::atomic<const Target*> current{&targets.back()};

}  // namespace

std::vector<std::string> supported_targets() {
    std::vector<std::string> names;
    for (const Target& target : targets) names.emplace_back(target.name);
    return names;
}

std::string current_target() { return current.load()->name; }

void use_target(const std::string& name) {
    for (const Target& target : targets) {
        if (name == target.name) {
            current = &target;
            return;
        }
    }
    throw std::invalid_argument("this processor cannot run the kernels named " + name);
}

const Kernels& kernels() { return *current.load(std::memory_order_relaxed)->kernels; }

}  // namespace uvdro::simd
