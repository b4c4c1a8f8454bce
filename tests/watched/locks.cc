// For each kind of lock, hold() keeps three threads blocked in suffer() for 0.1 s, while another
// waits for work all along. Prints how many nanoseconds the three spent in getting the locks. With
// an argument, it deadlocks instead.
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <fstream>
#include <linux/futex.h>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>
#include <vector>

#define APART extern "C" __attribute__((noipa))

struct Homemade {
    std::atomic<int> word;
    void lock()
    {
        while (word.exchange(1))
            syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, nullptr);
    }
    void unlock()
    {
        word = 0;
        syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1);
    }
};

struct Account {
    char name[4000];
    std::mutex mutex;
};

std::mutex plain, queue_lock;
std::shared_timed_mutex readers;
Homemade homemade;
static Account *account;
static std::atomic<long> waited_ns, sink;

static void await_block(long tid)
{
    for (std::string call; call != std::to_string(SYS_futex); usleep(1000))
        std::ifstream("/proc/self/task/" + std::to_string(tid) + "/syscall") >> call;
}

APART void suffer(int kind, std::atomic<long> *tid)
{
    auto start = std::chrono::steady_clock::now();
    *tid = gettid();
    kind == 0   ? plain.lock()
    : kind == 1 ? readers.lock_shared()
    : kind == 2 ? homemade.lock()
                : account->mutex.lock();
    waited_ns += (std::chrono::steady_clock::now() - start).count();
    kind == 0   ? plain.unlock()
    : kind == 1 ? readers.unlock_shared()
    : kind == 2 ? homemade.unlock()
                : account->mutex.unlock();
    sink++;
}

APART void hold(int kind)
{
    std::vector<std::thread> threads;
    std::atomic<long> tid;
    kind == 0   ? plain.lock()
    : kind == 1 ? readers.lock()
    : kind == 2 ? homemade.lock()
                : account->mutex.lock();
    for (int i = 0; i < 3; i++) {
        tid = 0;
        threads.emplace_back(suffer, kind, &tid);
        while (!tid)
            usleep(1000);
        await_block(tid);
    }
    usleep(100000);
    kind == 0   ? plain.unlock()
    : kind == 1 ? readers.unlock()
    : kind == 2 ? homemade.unlock()
                : account->mutex.unlock();
    for (auto &thread : threads)
        thread.join();
}

APART void open_account()
{
    account = new Account;
}

int main(int argc, char **)
{
    std::condition_variable work;
    bool ready = false;
    std::thread idler([&] {
        std::unique_lock<std::mutex> guard(queue_lock);
        work.wait(guard, [&] { return ready; });
    });
    if (argc > 1) {
        std::atomic<long> tid;
        plain.lock();
        suffer(0, &tid);
    }
    open_account();
    for (int kind = 0; kind < 4; kind++)
        hold(kind);
    queue_lock.lock();
    ready = true;
    queue_lock.unlock();
    work.notify_one();
    idler.join();
    std::printf("%ld\n", waited_ns.load());
}
