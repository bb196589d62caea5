#include "server/request_parser.h"

#include <boost/beast/http/basic_parser.hpp>

#include "base/memory_budget.h"
#include "base/text.h"
#include "formats/errors.h"

namespace portent {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;

std::optional<Coding> CodingNamed(std::string_view name) {
  if (beast::iequals(name, "gzip") || beast::iequals(name, "x-gzip")) return Coding::kGzip;
  if (beast::iequals(name, "deflate")) return Coding::kDeflate;
  return beast::iequals(name, "identity") ? std::optional(Coding::kIdentity) : std::nullopt;
}

// A request that came through a proxy may name the scheme and host too.
std::string_view PathOf(std::string_view target) {
  if (const size_t scheme = target.find("://"); !target.starts_with('/') && scheme != std::string_view::npos) {
    target.remove_prefix(std::min(target.find('/', scheme + 3), target.size()));
  }
  return target.substr(0, target.find('?'));
}

}  // namespace

class RequestParser::Message final : public http::basic_parser<true> {
 public:
  explicit Message(const Limits& limits) : limits_(limits) {
    header_limit(static_cast<uint32_t>(limits.max_header_bytes));
    body_limit(boost::none);
  }

  template <class... Args>
  void Refuse(int status, Code code, fmt::format_string<Args...> format, Args&&... args) {
    if (!refusal) refusal = {status, Fail(code, format, std::forward<Args>(args)...).error()};
  }

  HttpRequest request;
  std::optional<Refusal> refusal;
  size_t body_left = 0;  // Of a body with a Content-Length, which Beast never sees.
  size_t room = 0;       // How much of that has memory.
  bool expects_continue = false;
  bool is_http_1_0 = false;

 private:
  using Text = beast::string_view;
  using Failure = beast::error_code;

  bool Fits(uint64_t more) {
    if (more <= limits_.max_body_bytes - request.body.size()) return true;
    Refuse(413, Code::kTooLarge, "the body is larger than {} bytes; split the request, or raise --max-body-mb",
           limits_.max_body_bytes);
    return false;
  }

  void on_request_impl(http::verb /*verb*/, Text method, Text target, int version, Failure& /*failure*/) override {
    request.method = method;
    request.path = PathOf(target);
    if (const size_t mark = target.find('?'); mark != Text::npos) request.query = target.substr(mark + 1);
    is_http_1_0 = version == 10;
  }

  void on_field_impl(http::field field, Text name, Text value, Failure& /*failure*/) override {
    const auto set_once = [&](std::optional<std::string>& slot) {
      if (slot) Refuse(400, Code::kInvalid, "the header {} is given twice", std::string_view(name));
      slot = value;
    };
    if (field == http::field::host) set_once(request.host);
    if (field == http::field::origin) set_once(request.origin);
    if (field == http::field::access_control_request_headers) request.asked_headers = value;
    if (field == http::field::expect) expects_continue = !is_http_1_0 && beast::iequals(value, "100-continue");
    if (field == http::field::authorization) request.authorization = value;
    if (field == http::field::accept) request.wants_html = value.contains("text/html");
    if (field == http::field::accept_encoding) request.wanted_coding = CodingNamed(value).value_or(Coding::kIdentity);
    if (field == http::field::unknown && beast::iequals(name, "Inference-Header-Content-Length")) {
      set_once(request.json_size);
    }
    if (beast::iequals(name, "X-Request-Id")) request.request_id = value;
    if (field == http::field::content_encoding) {
      request.compressed = CodingNamed(value) != Coding::kIdentity;
      if (!CodingNamed(value)) {
        Refuse(415, Code::kInvalid, "the Content-Encoding {} is not supported; use gzip or deflate", Quoted(value));
      }
    }
    if (field == http::field::transfer_encoding && !beast::iequals(value, "chunked")) {
      Refuse(501, Code::kInvalid, "the Transfer-Encoding {} is not supported; only chunked is", Quoted(value));
    }
  }

  void on_header_impl(Failure& /*failure*/) override {
    if (!request.host && !is_http_1_0) Refuse(400, Code::kInvalid, "an HTTP/1.1 request needs a Host header");
  }

  void on_chunk_header_impl(uint64_t size, Text /*extensions*/, Failure& /*failure*/) override { Fits(size); }

  size_t on_chunk_body_impl(uint64_t /*left*/, Text part, Failure& /*failure*/) override {
    request.body.Append(part);
    return part.size();
  }

  void on_response_impl(int /*status*/, Text /*reason*/, int /*version*/, Failure& /*failure*/) override {}
  void on_trailer_field_impl(http::field /*field*/, Text /*name*/, Text /*value*/, Failure& /*failure*/) override {}
  void on_body_init_impl(const boost::optional<uint64_t>& /*length*/, Failure& /*failure*/) override {}
  size_t on_body_impl(Text part, Failure& /*failure*/) override { return part.size(); }
  void on_finish_impl(Failure& /*failure*/) override {}

  friend class RequestParser;
  const Limits& limits_;
};

RequestParser::RequestParser(const Limits& limits) : limits_(limits), message_(std::make_unique<Message>(limits)) {}
RequestParser::~RequestParser() = default;

std::expected<size_t, Refusal> RequestParser::Feed(std::string_view input) {
  const Result<size_t> used = WithinBudget(Stage::kReceiving, [&] { return Result<size_t>(Parse(input)); });
  if (!used) return std::unexpected(Refusal{ToWire(used.error().code).http, used.error()});
  if (message_->refusal) return std::unexpected(*message_->refusal);
  return *used;
}

// A declared length gets its memory as the bytes come, so that headers alone can't use up the budget.
void RequestParser::MakeRoom() {
  constexpr size_t kFirstRoom = 128 * kKiB;
  constexpr size_t kGrowth = 7;
  Message& message = *message_;
  if (message.room > 0 || message.body_left == 0) return;
  message.room = std::min(message.body_left, std::max(kFirstRoom, kGrowth * message.request.body.size()));
  message.request.body.Reserve(message.room);
}

size_t RequestParser::Parse(std::string_view input) {
  Message& message = *message_;
  // Some clients put a line break after a body.
  size_t used = message.got_some() ? 0 : std::min(input.find_first_not_of("\r\n"), input.size());
  while (used < input.size() && !done()) {
    const std::string_view rest = input.substr(used);
    if (message.body_left > 0) {
      MakeRoom();
      const size_t count = rest.copy(BodyRoom().data(), message.room);
      CommitBody(count);
      used += count;
      continue;
    }
    beast::error_code failure;
    used += message.put(boost::asio::buffer(rest), failure);
    const bool waiting = failure == http::error::need_more;
    if (failure == http::error::header_limit || (waiting && input.size() - used >= limits_.max_header_bytes)) {
      message.Refuse(431, Code::kTooLarge, "the headers are larger than {} bytes", limits_.max_header_bytes);
    } else if (failure && !waiting) {
      message.Refuse(400, Code::kInvalid, "this is not an HTTP/1.1 request: {}", failure.message());
    } else if (has_header() && !message.chunked() && message.Fits(message.content_length().value_or(0))) {
      message.body_left = message.content_length().value_or(0);
    }
    if (message.refusal) return used;
    if (waiting) break;
  }
  MakeRoom();
  return used;
}

std::span<char> RequestParser::BodyRoom() {
  Bytes& body = message_->request.body;
  return {body.data() + body.size(), message_->room};
}

void RequestParser::CommitBody(size_t count) {
  message_->request.body.Commit(count);
  message_->body_left -= count;
  message_->room -= count;
}

bool RequestParser::has_header() const { return message_->is_header_done(); }
bool RequestParser::done() const {
  return has_header() && (message_->chunked() ? message_->is_done() : message_->body_left == 0);
}
bool RequestParser::may_exceed(size_t body_bytes) const {
  return message_->content_length().value_or(SIZE_MAX) > body_bytes;
}
bool RequestParser::expects_continue() const { return has_header() && message_->expects_continue; }
bool RequestParser::keep_alive() const { return message_->keep_alive() && !(is_http_1_0() && message_->chunked()); }
bool RequestParser::is_http_1_0() const { return message_->is_http_1_0; }
const HttpRequest& RequestParser::request() const { return message_->request; }

HttpRequest RequestParser::Take() {
  return std::move(std::exchange(message_, std::make_unique<Message>(limits_))->request);
}

}  // namespace portent
