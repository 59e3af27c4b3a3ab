// Each thread's list of robust futexes has one entry for a mutex that it is in the middle of taking
// or leaving. When the thread dies and that futex holds 0, the kernel wakes one of its waiters. The
// C library writes the entry around each call on a robust mutex and never reads it, so borrowing it
// costs the host nothing, and a host that has such mutexes only silences the bell.
//
// Unlike a pidfd, this works across pid namespaces, and a live process can end the same sleep.

#include "os/death_watch.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <new>

#include "os/posix/system.h"
#include "os/process.h"

namespace lockgraph::os {
namespace {

// Guarded by HoldOffForks(). The kernel may write to an armed word, so no thread is left pointing
// at one that has been unmapped.
class ArmedThread {
 public:
  // Null where memory is short, or the thread has no robust list, as is usual with musl.
  static ArmedThread* OfThisThread() {
    if (!has_key_) {
      has_key_ = pthread_key_create(&key_, OnThreadExit) == 0;
      if (!has_key_) return nullptr;
    }
    if (void* known = pthread_getspecific(key_)) return static_cast<ArmedThread*>(known);
    robust_list_head* head = nullptr;
    std::size_t size = 0;
    if (!handles_forks_ || syscall(SYS_get_robust_list, 0, &head, &size) != 0 || head == nullptr) {
      return nullptr;
    }
    auto* thread = new (std::nothrow) ArmedThread(*head);
    if (thread != nullptr && pthread_setspecific(key_, thread) == 0) return thread;
    delete thread;
    return nullptr;
  }

  static void DisarmAll(const void* word) {
    for (ArmedThread* each = first_; each != nullptr; each = each->next_) {
      if (each->word_ == word) each->Disarm();
    }
  }

  void Arm(const void* word) {
    Disarm();
    word_ = word;
    Replace(nullptr, Entry());
  }

  ArmedThread(const ArmedThread&) = delete;
  ArmedThread& operator=(const ArmedThread&) = delete;

 private:
  explicit ArmedThread(robust_list_head& head) : head_(head), next_(first_) { first_ = this; }
  ~ArmedThread() {
    ArmedThread** link = &first_;
    while (*link != this) link = &(*link)->next_;
    *link = next_;
  }

  static void OnThreadExit(void* thread) {
    const auto no_forks = HoldOffForks();
    static_cast<ArmedThread*>(thread)->Disarm();
    delete static_cast<ArmedThread*>(thread);
  }

  // The child has neither the mappings nor the other threads.
  static void InChild() {
    if (!has_key_) return;
    if (void* own = pthread_getspecific(key_)) static_cast<ArmedThread*>(own)->Disarm();
    pthread_setspecific(key_, nullptr);
    while (first_ != nullptr) delete first_;
  }

  [[nodiscard]] robust_list* Entry() const {
    char* word = static_cast<char*>(const_cast<void*>(word_));
    return reinterpret_cast<robust_list*>(word - head_.futex_offset);
  }

  void Replace(robust_list* expected, robust_list* entry) {
    std::atomic_ref(head_.list_op_pending).compare_exchange_strong(expected, entry);
  }

  void Disarm() {
    if (word_ != nullptr) Replace(Entry(), nullptr);
    word_ = nullptr;
  }

  static inline const bool handles_forks_ = pthread_atfork(nullptr, nullptr, InChild) == 0;
  static inline bool has_key_ = false;
  static inline pthread_key_t key_;
  static inline ArmedThread* first_ = nullptr;

  robust_list_head& head_;
  ArmedThread* next_;
  const void* word_ = nullptr;
};

}  // namespace

DeathBell::~DeathBell() {
  const auto no_forks = HoldOffForks();
  ArmedThread::DisarmAll(&word_);
}

void DeathBell::Arm() const noexcept {
  const auto no_forks = HoldOffForks();
  if (ArmedThread* thread = ArmedThread::OfThisThread()) thread->Arm(&word_);
}

bool AwaitDeathBell(const std::atomic<std::uint32_t>& word, std::int64_t duration_ns) {
  const timespec duration = ToTimespec(duration_ns);
  return syscall(SYS_futex, &word, FUTEX_WAIT, 0, &duration, nullptr, 0) == 0;
}

}  // namespace lockgraph::os
