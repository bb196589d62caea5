#include "predict/predictor.h"

#include <algorithm>
#include <ranges>

#include "predict/probes.h"
#include "predict/text_runs.h"

namespace portent {
namespace {

constexpr auto kQuickRun = std::chrono::microseconds(150);
constexpr size_t kMostSharedTexts = 256;

}  // namespace

Predictor::Predictor(std::unique_ptr<Engine> engine, Pipeline pipeline, Options options)
    : engine_(std::move(engine)),
      pipeline_(std::move(pipeline)),
      options_(std::move(options)),
      shares_runs_(CanShareRuns(*engine_)),
      pads_texts_(CanPadTexts(*engine_, pipeline_)) {}

Predictor::~Predictor() {
  std::unique_lock lock(mutex_);
  drained_.wait(lock, [this] { return !draining_; });
}

bool Predictor::AreTexts(const Batches& inputs) const {
  return pads_texts_ && std::ranges::all_of(inputs, &Batch::prepared);
}

Result<Batches> Predictor::RunHere(Batches inputs) {
  const bool is_texts = AreTexts(inputs);
  const bool is_lone = inputs.size() == 1 && inputs[0].instances() == 1;
  Result<Batches> outputs;
  std::vector<Request> group;
  group.push_back({.inputs = std::move(inputs),
                   .done = [&](Result<Batches> made) { outputs = std::move(made); },
                   .queued = Clock::now(),
                   .is_texts = is_texts,
                   .is_lone = is_lone});
  is_texts ? RunTexts(group) : group[0].done(RunAlone(group[0], /*nearby=*/false));
  return outputs;
}

Result<Predictor::Ticket> Predictor::Admit(std::stop_token stop, Clock::time_point now) {
  const size_t ahead = admission_.count();
  if (usual_cost_.load() * static_cast<int64_t>(ahead) <= options_.max_wait) {
    if (Ticket ticket = admission_.Enter(std::move(stop), now)) return ticket;
  }
  return Fail(Code::kBusy, "{} requests are already waiting for this model{}; try again shortly", ahead,
              admission_.Remark());
}

void Predictor::Submit(Ticket ticket, Batches inputs, Patience patience, Done done, Clock::duration decoding) {
  const size_t elements = CountElements(inputs) + inputs.size();
  const bool is_texts = AreTexts(inputs);

  const std::lock_guard lock(mutex_);
  queue_.push_back({std::move(inputs), elements, std::move(patience), std::move(done), Clock::now(), is_texts,
                    /*is_lone=*/false, std::move(ticket), decoding});
  if (!std::exchange(draining_, true)) Schedule(elements);
}

void Predictor::Schedule(size_t elements) {
  if (elements < quick_below_) {
    options_.post_nearby([this] { Drain(true); });
  } else {
    worker_.Post([this] { Drain(false); });
  }
}

// How many requests at the front of the queue can go through in one run, and how many elements they hold.
std::pair<size_t, size_t> Predictor::NextGroup() const {
  size_t count = 0;
  size_t rows = 0;
  size_t elements = 0;
  for (const Request& request : queue_) {
    const Batch& batch = request.inputs[0];
    rows += request.is_texts ? request.inputs.size() : batch.rows;
    const bool stacks = shares_runs_ && request.inputs.size() == 1 && batch.rows > 0 && rows <= kMostSharedRows &&
                        HasRows(batch.tensors, batch.rows) && CanStack(batch.tensors, queue_[0].inputs[0].tensors);
    if (queue_[0].is_texts ? !request.is_texts || rows > kMostSharedTexts : request.is_texts || !stacks) break;
    ++count;
    elements += request.elements;
  }
  return count > 0 ? std::pair(count, elements) : std::pair(size_t{1}, queue_[0].elements);
}

std::vector<Predictor::Request> Predictor::TakeFront(size_t count) {
  const auto end = queue_.begin() + static_cast<ptrdiff_t>(count);
  std::vector<Request> taken(std::move_iterator(queue_.begin()), std::move_iterator(end));
  queue_.erase(queue_.begin(), end);
  for (Request& request : taken) request.ticket.reset();
  return taken;
}

// Runs one group, then goes to the back of the line, so that the nearby thread's other work gets its turn.
void Predictor::Drain(bool nearby) {
  std::unique_lock lock(mutex_);
  const auto start = Clock::now();
  const auto is_wanted = [&](const Request& request) { return request.patience.Check(start).has_value(); };
  if (const size_t abandoned = std::ranges::find_if(queue_, is_wanted) - queue_.begin(); abandoned > 0) {
    std::vector<Request> dropped = TakeFront(abandoned);
    // When callers give up waiting, the oldest left would do so during its run, and so on until nobody is answered.
    if (queue_.size() > 1) {
      queue_.push_front(std::move(queue_.back()));
      queue_.pop_back();
    }
    lock.unlock();
    for (Request& request : dropped) request.done(std::unexpected(request.patience.Check(start).error()));
  } else {
    const auto [count, elements] = NextGroup();
    if (nearby && elements >= quick_below_) return Schedule(elements);
    std::vector<Request> group = TakeFront(count);
    lock.unlock();
    Serve(group, nearby);
    LearnCost(group, Clock::now() - start);
  }

  lock.lock();
  draining_ = !queue_.empty();
  draining_ ? Schedule(NextGroup().second) : drained_.notify_all();
}

void Predictor::Serve(std::vector<Request>& group, bool nearby) {
  if (group[0].is_texts) {
    RunTexts(group);
  } else if (group.size() == 1 || !RunShared(group)) {
    for (Request& request : group) request.done(RunAlone(request, nearby));
  }
}

// The dearest is left out of the mean, or one huge request would have the small ones after it refused.
void Predictor::LearnCost(std::span<const Request> served, Clock::duration took) {
  for (const Request& request : served) took += request.decoding / static_cast<int64_t>(options_.codec_threads);
  std::ranges::shift_right(recent_costs_, 1);
  recent_costs_[0] = took / std::ssize(served);
  const Clock::duration sum = std::ranges::fold_left(recent_costs_, Clock::duration(), std::plus());
  usual_cost_ = (sum - std::ranges::max(recent_costs_)) / (std::ssize(recent_costs_) - 1);
}

// Returns false, with nothing answered, if the run fails: one caller's fault must not become everyone's.
bool Predictor::RunShared(std::vector<Request>& group) {
  const auto start = Clock::now();
  Batch all;
  for (const Request& request : group) {
    if (!request.patience.Check(start)) return false;
    const Batch& batch = request.inputs[0];
    if (all.rows == 0) {
      all.tensors = batch.tensors;
    } else {
      Stack(all.tensors, batch.tensors);
    }
    all.rows += batch.rows;
  }
  const Result<Tensors> outputs = engine_->Run(all.tensors, nullptr);
  if (!outputs || !HasRows(*outputs, all.rows)) return false;
  Record(group, start);

  size_t first = 0;
  for (Request& request : group) {
    Batch& batch = request.inputs[0];
    Result<Batch> answer = pipeline_.Finish(batch, SliceRows(*outputs, first, batch.rows));
    first += batch.rows;
    if (answer) batch = std::move(*answer);
    request.done(answer ? std::move(request.inputs) : RunAlone(request, /*nearby=*/false));
  }
  return true;
}

// Each request is answered as soon as its last text has run. If a run fails, those left go one by one.
void Predictor::RunTexts(std::vector<Request>& group) {
  struct Text {
    size_t length, request, index;
  };
  std::vector<Text> texts;
  std::vector<Batches> answers;
  std::vector<size_t> left;
  Patience longest = group.size() == 1 ? group[0].patience : Patience{Clock::time_point::min()};
  for (const Request& request : group) {
    for (size_t index = 0; index < request.inputs.size(); ++index) {
      texts.push_back({request.inputs[index].tensors[0].size(), answers.size(), index});
    }
    left.push_back(answers.emplace_back(request.inputs.size()).size());
    longest.deadline = std::max(longest.deadline, request.patience.deadline);
  }
  std::ranges::stable_sort(texts, {}, &Text::length);

  const auto began = Clock::now();
  std::span<const Text> rest = texts;
  for (const size_t count : PlanRuns(texts | std::views::transform(&Text::length) | std::ranges::to<std::vector>())) {
    std::vector<Text> wanted;
    std::vector<const Tensors*> inputs;
    for (const Text& text : std::exchange(rest, rest.subspan(count)).first(count)) {
      if (!group[text.request].patience.Check()) continue;
      wanted.push_back(text);
      inputs.push_back(&group[text.request].inputs[text.index].tensors);
    }
    if (wanted.empty()) continue;
    const auto start = Clock::now();
    const Result<Batch> outputs = RunPadded(*engine_, pipeline_, inputs, longest);
    if (!outputs) break;
    CountRun(wanted.size(), start);
    for (const auto& [row, text] : std::views::enumerate(wanted)) {
      answers[text.request][text.index] = {.tensors = SliceRows(outputs->tensors, row, 1), .rows = 1, .prepared = true};
      if (--left[text.request] > 0) continue;
      if (options_.metrics) options_.metrics->queue.Add(began - group[text.request].queued);
      group[text.request].done(std::move(answers[text.request]));
    }
  }
  for (auto&& [request, unanswered] : std::views::zip(group, left)) {
    if (unanswered > 0) request.done(RunAlone(request, /*nearby=*/false));
  }
}

Result<Batches> Predictor::RunAlone(const Request& request, bool nearby) {
  const auto start = Clock::now();
  PORTENT_TRY(request.patience.Check(start));
  Batches outputs;
  size_t first = 0;
  for (const Batch& batch : request.inputs) {
    const bool is_whole_request = batch.whole || request.is_lone || (request.inputs.size() == 1 && batch.rows == 0);
    PORTENT_TRY(RunOrSplit(batch, is_whole_request ? std::nullopt : std::optional(first),
                           nearby ? nullptr : &request.patience, outputs));
    first += batch.instances();
  }
  Record({&request, 1}, start);
  return outputs;
}

// Halving finds the instance at fault. A model that turns out not to answer a row for a row gets one at a time.
Result<void> Predictor::RunOrSplit(const Batch& batch, std::optional<size_t> first, const Patience* patience,
                                   Batches& outputs) {
  if (patience != nullptr) PORTENT_TRY(patience->Check());
  Result<Tensors> result = engine_->Run(batch.tensors, patience);
  const bool indivisible = batch.whole || batch.rows <= 1;
  if (result && (indivisible || HasRows(*result, batch.rows))) {
    Result<Batch> answer = pipeline_.Finish(batch, *std::move(result));
    if (answer) {
      outputs.push_back(*std::move(answer));
      return {};
    }
    result = std::unexpected(std::move(answer).error());
  }
  if (!result && result.error().code != Code::kRejected) return std::unexpected(result.error());
  if (indivisible) {
    const std::string where = first ? fmt::format(" on instances[{}]", *first) : "";
    return Fail(Code::kRejected, "the model failed{}: {}", where, result.error().message);
  }
  const size_t part = result ? 1 : (batch.rows + 1) / 2;
  for (size_t row = 0; row < batch.rows; row += part) {
    const size_t count = std::min(part, batch.rows - row);
    PORTENT_TRY(RunOrSplit({.tensors = SliceRows(batch.tensors, row, count), .rows = count, .prepared = batch.prepared},
                           *first + row, patience, outputs));
  }
  return {};
}

void Predictor::CountRun(size_t instances, Clock::time_point start) const {
  if (!options_.metrics) return;
  options_.metrics->runs.Add(Clock::now() - start);
  options_.metrics->batch_rows.Observe(static_cast<double>(instances));
}

// Counts a run that has just ended, and learns from it which inputs are quick.
void Predictor::Record(std::span<const Request> served, Clock::time_point start) {
  const auto took = Clock::now() - start;
  size_t elements = 0;
  size_t instances = 0;
  for (const Request& request : served) {
    elements += request.elements;
    for (const Batch& batch : request.inputs) instances += batch.instances();
    if (options_.metrics) options_.metrics->queue.Add(start - request.queued);
  }
  CountRun(instances, start);
  if (!options_.post_nearby || !engine_->HasSteadyCost()) return;
  quick_below_ =
      took < kQuickRun ? std::max(quick_below_.load(), elements + 1) : std::min(quick_below_.load(), elements);
}

}  // namespace portent
