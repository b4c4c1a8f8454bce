// Every form of allocation that DHAT knows too, in a random order, with exceptions and recursion.
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <map>
#include <new>
#include <stdexcept>
#include <string>

struct alignas(128) Wide {
    char bytes[256];
};
static void *volatile kept[64], *volatile sink;

extern "C" __attribute__((noipa)) void *allocate(unsigned form, size_t size, void *old)
{
    void *block = nullptr;
    if (form == 0)
        return realloc(old, size + 1);
    free(old);
    if (form == 1)
        return posix_memalign(&block, 64, size + 1) ? nullptr : block;
    if (form == 2)
        return calloc(3, size + 1);
    return form == 3   ? memalign(32, size + 1)
           : form == 4 ? aligned_alloc(16, 16 * size + 16)
                       : malloc(size);
}

// NOLINTNEXTLINE(misc-no-recursion)
extern "C" __attribute__((noipa)) void branch(int depth)
{
    sink = new char[depth + 1];
    delete[] static_cast<char *>(sink);
    for (int i = 0; i < (depth > 8 ? 1 : depth > 0 ? 2 : 0); i++)
        branch(depth - 1);
    sink = nullptr;
}

extern "C" __attribute__((noipa)) void work()
{
    std::map<unsigned, std::string> texts;
    for (unsigned i = 0, state = 1; i < 5000; i++) {
        state = state * 1103515245 + 12345;
        kept[state >> 26] = allocate((state >> 8) % 6, (state >> 12) % 999, kept[state >> 26]);
        texts[state >> 24].append(state >> 27, 'x');
        delete static_cast<Wide *>(sink = new Wide);
        delete static_cast<long *>(sink = new (std::nothrow) long);
        if (i % 500 == 0) {
            try {
                throw std::runtime_error("a message that needs a block of its own");
            } catch (const std::exception &) {
                texts.erase(texts.begin());
            }
        }
    }
    branch(300);
}

int main()
{
    work();
}
