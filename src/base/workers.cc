#include "base/workers.h"

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <mutex>

namespace portent {
namespace {

boost::asio::thread_pool& AlarmThread() {
  static boost::asio::thread_pool thread(1);
  return thread;
}

}  // namespace

struct Workers::Pool : boost::asio::thread_pool {
  using thread_pool::thread_pool;
};

Workers::Workers(size_t threads) : pool_(std::make_unique<Pool>(threads)) {}
Workers::~Workers() { pool_->join(); }
void Workers::Post(Task task) { boost::asio::post(pool_->get_executor(), std::move(task)); }

struct Alarm::State {
  boost::asio::steady_timer timer{AlarmThread()};
  std::mutex mutex;
  Task ring;
};

Alarm::Alarm(Clock::time_point time, Task ring) : state_(std::make_shared<State>()) {
  state_->ring = std::move(ring);
  state_->timer.expires_at(time);
  state_->timer.async_wait([state = state_](boost::system::error_code /*cancelled*/) {
    const std::lock_guard lock(state->mutex);
    if (state->ring) state->ring();
  });
}

Alarm::~Alarm() {
  const std::lock_guard lock(state_->mutex);
  state_->ring = nullptr;
  state_->timer.cancel();
}

}  // namespace portent
