#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace portent {

// Threads that share out the tasks of one short loop after another. A loop ends when its tasks are done, not when
// every thread has turned up, so a thread that has lost its core holds nobody up unless it was in mid-task.
// One thread at a time calls For, and works as member 0.
class Team {
 public:
  explicit Team(size_t size);
  ~Team();

  [[nodiscard]] size_t size() const { return shares_.size(); }

  // Calls work(task, member) for each task below `count`. Each member starts on its own run of neighbouring tasks,
  // which keeps its memory reads in one stream, and then takes from the far end of the others' runs.
  template <class Work>
  void For(size_t count, const Work& work) {
    if (count == 1 || size() == 1) {
      for (size_t task = 0; task < count; ++task) work(task, size_t{0});
      return;
    }
    Run(count, &work,
        [](const void* erased, size_t task, size_t member) { (*static_cast<const Work*>(erased))(task, member); });
  }

 private:
  using Call = void (*)(const void* work, size_t task, size_t member);
  struct Range {
    uint32_t next;
    uint32_t end;
  };
  struct alignas(64) Share {
    std::atomic<Range> range{};
  };

  void Run(size_t count, const void* work, Call call);
  void Help(size_t member);
  void Serve(size_t member);

  std::vector<Share> shares_;
  // Read only by a member that holds a task, which is when they cannot change.
  const void* work_ = nullptr;
  Call call_ = nullptr;
  alignas(64) std::atomic<uint32_t> loops_started_ = 0;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<size_t> unfinished_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace portent
