// Stand-ins for the CUDA calls that CuPy makes through its Cython function tables.
#include <Python.h>
#include <stdint.h>

long launches, copies, reads, impossible_launches;
long small_read = -1;  // if not negative, what a read of a count gives; CuPy sizes results by it

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, ALIGNMENT = 512 };
enum { MOST_THREADS = 1024, MOST_SHARED = 48 << 10, WARP = 32, PROCESSORS = 132, MOST_ROWS = 65535 };
static const long MEMORY = 80L << 30;

PyObject* do_nothing() { Py_RETURN_NONE; }
PyObject* finished() { return PyLong_FromLong(0); }
PyObject* memory() { return Py_BuildValue("(ll)", MEMORY, MEMORY); }
intptr_t zero() { return 0; }
intptr_t one() { return 1; }
int version() { return 13000; }
int most_threads() { return MOST_THREADS; }

// Those of an H100, by the numbers of cudaDeviceAttr.
int attribute(int which) {
    switch (which) {
        case 1: return MOST_THREADS;
        case 8: return MOST_SHARED;
        case 10: return WARP;
        case 16: return PROCESSORS;
        case 75: return 9;  // the compute capability's major number
        default: return 0;
    }
}

PyObject* properties() {
    return Py_BuildValue("{sisisi}", "warpSize", WARP, "multiProcessorCount", PROCESSORS,
                         "maxThreadsPerBlock", MOST_THREADS);
}

void* allocate(size_t size) { return aligned_alloc(ALIGNMENT, (size / ALIGNMENT + 2) * ALIGNMENT); }

PyObject* release(void* address) {
    free(address);
    Py_RETURN_NONE;
}

PyObject* copy(void* target, void* source, size_t size, int direction) {
    int is_count = direction == DEVICE_TO_HOST && small_read >= 0 && size <= sizeof small_read;
    memmove(target, is_count ? &small_read : source, size);
    reads += direction == DEVICE_TO_HOST;
    copies += direction != DEVICE_TO_HOST && direction != HOST_TO_DEVICE;
    Py_RETURN_NONE;
}

PyObject* fill(void* target, int byte, size_t size) {
    memset(target, byte, size);
    ++copies;
    Py_RETURN_NONE;
}

PyObject* launch(void* kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                 unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared) {
    unsigned threads = threads_x * threads_y * threads_z;
    ++launches;
    impossible_launches += !blocks_x || blocks_x > INT32_MAX || blocks_y > MOST_ROWS ||
                           blocks_z > MOST_ROWS || !threads || threads > MOST_THREADS ||
                           shared > MOST_SHARED;
    Py_RETURN_NONE;
}
