// Enough of CUDA to run a kernel's source on the CPU. Each thread is a coroutine. A warp runs on
// until it needs the rest of its block, so a missing barrier shows as a wrong result.
#include <math.h>
#include <ucontext.h>

#include <utility>
#include <vector>

#define __global__
#define __device__
#define __shared__ static

static struct { unsigned x; } threadIdx, blockIdx;

namespace shim {
enum Wait { none, warp, block, done };
static ucontext_t scheduler, contexts[THREADS];
static Wait waits[THREADS];
static double offered[THREADS];
static void (*body)();
static void** arguments;

static void pause(Wait reason) {
    waits[threadIdx.x] = reason;
    swapcontext(&contexts[threadIdx.x], &scheduler);
}

static void run_warp(unsigned first) {
    for (bool again = true; again;) {
        again = false;
        for (unsigned thread = first; thread < first + 32; ++thread) {
            if (waits[thread] >= block) continue;
            threadIdx.x = thread;
            swapcontext(&scheduler, &contexts[thread]);
            again |= waits[thread] == warp;
        }
    }
}

static void run_block() {
    static std::vector<char> stacks(THREADS << 16);
    for (unsigned thread = 0; thread < THREADS; ++thread) {
        getcontext(&contexts[thread]);
        contexts[thread].uc_stack = {&stacks[thread << 16], 0, 1 << 16};
        makecontext(&contexts[thread], [] { body(), pause(done); }, 0);
        waits[thread] = none;
    }
    for (bool again = true; again;) {
        again = false;
        for (unsigned first = 0; first < THREADS; first += 32) run_warp(first);
        for (Wait& wait : waits) {
            if (wait == block) wait = none, again = true;
        }
    }
}

template <class... Types, size_t... index>
void call(void (*kernel)(Types...), std::index_sequence<index...>) {
    kernel(*static_cast<Types*>(arguments[index])...);
}

template <class... Types>
void call(void (*kernel)(Types...)) {
    call(kernel, std::index_sequence_for<Types...>());
}
}  // namespace shim

template <class Real>
static Real rsqrt(Real value) { return 1 / sqrt(value); }

static void __syncthreads() { shim::pause(shim::block); }

static double __shfl_down_sync(unsigned, double value, int offset) {
    shim::offered[threadIdx.x] = value;
    shim::pause(shim::warp);
    if (threadIdx.x % 32 + offset < 32) value = shim::offered[threadIdx.x + offset];
    shim::pause(shim::warp);
    return value;
}

#define LAUNCHER(kernel)                                                      \
    extern "C" void launch(unsigned blocks, void** arguments) {               \
        shim::arguments = arguments;                                          \
        shim::body = [] { shim::call(kernel); };                              \
        for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) shim::run_block(); \
    }
