#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <new>

#include <thread>
#include <vector>

namespace portent {

// Threads that share out the tasks of one short loop after another. A loop ends when its tasks are done, not when
// every thread has turned up, so a thread that has lost its core holds nobody up unless it was in mid-task.
// One thread at a time calls For, and works as member 0.
//
// A loop may last five microseconds, and a cache line takes a fifth of one to pass between cores. So the usual loop
// passes only two: one that describes it, and one from each member to say that it is done.
class Team {
 public:
  explicit Team(size_t size);
  ~Team();

  [[nodiscard]] size_t size() const { return members_.size(); }

  [[nodiscard]] size_t FirstTask(size_t count, size_t member) const { return (count * member + size() - 1) / size(); }

  // Calls work(task, member) for each task below `count`. Each member starts on its own run of neighbouring tasks,
  // which keeps its memory reads in one stream, and then takes from the far end of the others' runs.
  // `work` is copied into the loop's description, so what it captures by value reaches the members at no cost.
  template <class Work>
  void For(size_t count, const Work& work) {
    static_assert(std::is_trivially_copyable_v<Work> && sizeof(Work) <= sizeof Loop::work);
    if (count == 1 || size() == 1) {
      for (size_t task = 0; task < count; ++task) work(task, size_t{0});
      return;
    }
    for (size_t first = 0; first < count; first += UINT16_MAX) {
      new (loop_.work) Work(work);
      loop_.call = [](const Loop& loop, size_t task, size_t member) {
        (*std::launder(reinterpret_cast<const Work*>(loop.work)))(loop.first_task + task, member);
      };
      loop_.first_task = first;
      Run(static_cast<uint16_t>(std::min<size_t>(count - first, UINT16_MAX)));
    }
  }

 private:
  // Some tasks of the loop with this number.
  struct alignas(8) Range {
    uint32_t loop;
    uint16_t next;
    uint16_t end;
  };
  struct alignas(128) Loop {
    std::atomic<Range> tasks{};
    // The rest is read only by a member that holds a task, which is when it cannot change.
    void (*call)(const Loop&, size_t task, size_t member);
    size_t first_task;
    alignas(8) std::byte work[104];
  };
  struct Member {
    alignas(128) std::atomic<Range> share{};        // Whoever first claims from it in a loop sets it up.
    alignas(128) std::atomic<size_t> finished = 0;  // Tasks, ever.
  };

  void Run(uint16_t count);
  void Take(Range tasks, size_t owner, size_t member);
  template <class Done>
  bool TakePart(Range tasks, size_t member, Done done);
  void Serve(size_t member);

  Loop loop_{};
  alignas(128) std::vector<Member> members_;
  std::atomic<bool> stopping_ = false;
  alignas(128) std::atomic<uint32_t> alarm_ = 0;  // Sleepers wait on this.
  std::atomic<uint32_t> sleepers_ = 0;

  // For the caller only.
  alignas(128) uint32_t loops_ = 0;
  size_t tasks_ever_ = 0;

  std::vector<std::jthread> threads_;
};

}  // namespace portent
