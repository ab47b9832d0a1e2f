// The only file that knows about OpenMP threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <exception>
#include <functional>

#ifdef _OPENMP
#include <omp.h>
#endif

#include "views.hpp"

namespace uvdro {

/// How a long computation runs. `poll` is called often, from the calling thread only, and
/// cancels the computation by throwing.
struct Execution {
    int n_threads = 1;
    std::function<void()> poll = [] {};

    /// Small jobs get few threads: waking one can take milliseconds while those of BLAS still spin.
    Execution within(Index most_threads) const {
        return {static_cast<int>(std::clamp<Index>(most_threads, 1, n_threads)), std::cref(poll)};
    }
};

/// OpenMP's current limit, or 0 in a build without it.
inline int openmp_threads() {
#ifdef _OPENMP
    return omp_get_max_threads();
#else
    return 0;
#endif
}

/// Runs tasks 0 .. n_tasks - 1. Each thread calls `make_worker()` once, so that a worker can own
/// scratch memory, then `worker(task)` repeatedly. The first exception is rethrown here.
template <class MakeWorker>
void parallel_workers(Index n_tasks, const Execution& execution, MakeWorker make_worker) {
    std::atomic<Index> next{0};
    std::atomic<bool> failed{false};
    std::exception_ptr failure;
    const auto work = [&](bool is_caller) {
        try {
            auto worker = make_worker();
            for (Index task = next++; task < n_tasks && !failed; task = next++) {
                if (is_caller) execution.poll();
                worker(task);
            }
        } catch (...) {
            if (!failed.exchange(true)) failure = std::current_exception();
        }
    };
#ifdef _OPENMP
    // One thread never enters the runtime, which does not survive a fork.
    const int n_threads = static_cast<int>(std::min<Index>(execution.n_threads, n_tasks));
    if (n_threads > 1) {
#pragma omp parallel num_threads(n_threads)
        work(omp_get_thread_num() == 0);
    } else
#endif
        work(true);
    if (failure) std::rethrow_exception(failure);
}

template <class Task>
void parallel_for(Index n_tasks, const Execution& execution, Task task) {
    parallel_workers(n_tasks, execution, [&] { return task; });
}

}  // namespace uvdro
