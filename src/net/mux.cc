#include "net/mux.h"

#include <algorithm>
#include <unordered_map>

#include "base/async.h"
#include "base/text.h"
#include "net/mux_frame.h"

namespace sandbar::net {
namespace {

// Data waits while this much is queued for the transport. Other frames cannot wait, so the second
// limit ends a session whose other end asks without ever reading.
constexpr size_t kMuxQueueBytes = size_t{64} << 10U;
constexpr size_t kMaxMuxQueueBytes = size_t{4} << 20U;

// One stream's state, which its session updates as frames come.
struct MuxChannel {
  explicit MuxChannel(Executor& executor) : changed(executor) {}

  void break_with(Error error) {
    if (!broken) broken = std::move(error);
    changed.notify();
  }

  std::string received;
  size_t unacknowledged = 0;  // Received, whether read or not, and not yet given back as credit.
  size_t credit = kMuxWindowBytes;
  bool accepted = false;
  bool finished = false;  // By the other end.
  std::optional<Error> broken;
  Signal changed;
};

Error mux_breach(std::string_view what) {
  return fail(Code::kUnavailable, "the other end of the mux broke its protocol: {}", what);
}

Error reset_reason(std::string_view payload) {
  const auto status = read_mux_number(payload);
  if (!status) return fail(Code::kUnavailable, "the other end closed the stream");
  const bool refused = std::cmp_equal(*status, http_status(Code::kRefused));
  return fail(refused ? Code::kRefused : Code::kUnavailable, "the sandbox says {}",
              quote(payload.substr(sizeof *status)));
}

Result<> apply_to_channel(const MuxFrame& frame, MuxChannel& channel) {
  if (frame.type == MuxType::kData) {
    channel.unacknowledged += frame.payload.size();
    if (channel.unacknowledged > kMuxWindowBytes) return mux_breach("data past the window");
    channel.received += frame.payload;
  } else if (frame.type == MuxType::kCredit) {
    channel.credit += read_mux_number(frame.payload).value_or(0);
    if (channel.credit > kMuxWindowBytes) return mux_breach("credit past the window");
  } else if (frame.type == MuxType::kReset) {
    channel.break_with(reset_reason(frame.payload));
  }
  channel.accepted = channel.accepted || frame.type == MuxType::kAccept;
  channel.finished = channel.finished || frame.type == MuxType::kFinish;
  channel.changed.notify();
  return {};
}

}  // namespace

// What both ends do alike: move frames, and keep each stream's accounts.
class MuxSession {
 public:
  // Is shown each frame first, and says whether it has dealt with it.
  using Role = std::function<bool(const MuxFrame&)>;

  explicit MuxSession(Executor& executor) : executor_(executor), changed_(executor) {}

  // Ends when the session has.
  Task<> run(Stream& in, Stream& out, Role role) {
    const Result<> outcome = co_await first_of(executor_, read_frames(in, role), write_frames(out));
    end(outcome.error());
  }

  void end(const Error& reason) {
    if (!ended_) ended_ = reason;
    for (const auto& [id, channel] : channels_) channel->break_with(*ended_);
    changed_.notify();
  }

  void send(MuxType type, uint32_t id, std::string_view payload = {}) {
    if (ended_) return;
    append_mux_frame(queue_, type, id, payload);
    changed_.notify();
    if (queue_.size() > kMaxMuxQueueBytes) end(mux_breach("it does not read"));
  }

  void refuse(uint32_t id, const Error& reason) {
    send(MuxType::kReset, id, mux_number(http_status(reason.code)) + reason.message);
  }

  Task<> room() {
    while (!ended_ && queue_.size() >= kMuxQueueBytes) co_await changed_.wait();
  }

  // Nothing but a new dialer's frames follow those that the transport has already been given.
  void drop_queue() { queue_.clear(); }

  [[nodiscard]] Result<> check_room_for(uint32_t id) const {
    if (ended_) return *ended_;
    if (channels_.contains(id)) return fail(Code::kConflict, "mux stream {} is in use", id);
    if (channels_.size() < kMaxMuxStreams) return {};
    return fail(Code::kExhausted, "the mux already has {} streams", kMaxMuxStreams);
  }
  void attach(uint32_t id, MuxChannel& channel) { channels_[id] = &channel; }
  void detach(uint32_t id) { channels_.erase(id); }

  uint32_t new_id() { return ++last_id_; }
  [[nodiscard]] bool ended() const { return ended_.has_value(); }
  Executor& executor() { return executor_; }

 private:
  // These two only ever fail.
  Task<Result<>> read_frames(Stream& in, const Role& role) {
    Buffer buffer;
    MuxDecoder decoder;
    for (;;) {
      CO_TRY_ASSIGN(const size_t count, co_await in.fill(buffer));
      if (count == 0) co_return fail(Code::kUnavailable, "the mux's transport has closed");
      std::string_view bytes = buffer.bytes();
      buffer.consume(count);
      while (const auto frame = decoder.next(bytes)) {
        if (role(*frame)) continue;
        // An unknown stream is one that this end has closed.
        const auto channel = channels_.find(frame->stream);
        if (channel != channels_.end()) CO_TRY(apply_to_channel(*frame, *channel->second));
      }
      if (ended_) co_return *ended_;
      co_await next_turn(executor_);
    }
  }

  Task<Result<>> write_frames(Stream& out) {
    for (;;) {
      while (queue_.empty() && !ended_) co_await changed_.wait();
      if (ended_) co_return *ended_;
      const std::string frames = std::exchange(queue_, {});
      changed_.notify();
      CO_TRY(co_await out.write(frames));
    }
  }

  Executor& executor_;
  std::unordered_map<uint32_t, MuxChannel*> channels_;
  std::string queue_;
  uint32_t last_id_ = 0;
  std::optional<Error> ended_;
  Signal changed_;
};

namespace {

class MuxStream final : public Stream {
 public:
  MuxStream(std::shared_ptr<MuxSession> session, uint32_t id)
      : session_(std::move(session)), id_(id), channel_(session_->executor()) {
    session_->attach(id_, channel_);
  }
  MuxStream(const MuxStream&) = delete;
  MuxStream& operator=(const MuxStream&) = delete;
  ~MuxStream() override {
    session_->detach(id_);
    // After both have finished, the other end may still have data to read.
    if (!channel_.broken && !(channel_.finished && closed_)) session_->send(MuxType::kReset, id_);
  }

  void refuse(const Error& reason) {
    session_->refuse(id_, reason);
    channel_.break_with(reason);
  }

  Task<Result<>> until_accepted() {
    while (!channel_.accepted && !channel_.broken) co_await channel_.changed.wait();
    if (!channel_.accepted && channel_.broken) co_return *channel_.broken;
    co_return {};
  }

  Task<Result<size_t>> read(std::span<char> buffer) override {
    std::string& received = channel_.received;
    while (received.empty()) {
      if (channel_.finished) co_return 0;
      if (channel_.broken) co_return *channel_.broken;
      co_await channel_.changed.wait();
    }
    const size_t count = received.copy(buffer.data(), buffer.size());
    if (received.erase(0, count).empty()) received.shrink_to_fit();
    const size_t taken = channel_.unacknowledged - received.size();
    if (taken >= kMuxWindowBytes / 4) {
      channel_.unacknowledged -= taken;
      session_->send(MuxType::kCredit, id_, mux_number(taken));
    }
    co_return count;
  }

  Task<Result<>> write(std::string_view bytes) override {
    while (!bytes.empty()) {
      while (channel_.credit == 0 && !channel_.broken) co_await channel_.changed.wait();
      co_await session_->room();
      if (channel_.broken) co_return *channel_.broken;
      const size_t count = std::min({bytes.size(), channel_.credit, kMaxMuxPayloadBytes});
      channel_.credit -= count;
      session_->send(MuxType::kData, id_, bytes.substr(0, count));
      bytes.remove_prefix(count);
    }
    co_return {};
  }

  void close_write() override {
    if (!std::exchange(closed_, true)) session_->send(MuxType::kFinish, id_);
  }

 private:
  std::shared_ptr<MuxSession> session_;
  uint32_t id_;
  MuxChannel channel_;
  bool closed_ = false;
};

Task<> join_port(std::shared_ptr<MuxSession> session, MuxFrame open, const PortDialer& dial) {
  const uint32_t port = read_mux_number(open.payload).value_or(0);
  Result<> allowed = session->check_room_for(open.stream);
  if (port == 0 || port > UINT16_MAX) allowed = fail(Code::kInvalid, "{} is not a port", port);
  if (!allowed) co_return session->refuse(open.stream, allowed.error());
  MuxStream stream(session, open.stream);
  const Result<StreamPtr> service = co_await dial(static_cast<uint16_t>(port));
  if (!service) co_return stream.refuse(service.error());
  session->send(MuxType::kAccept, open.stream);
  co_await relay(session->executor(), stream, **service);
}

}  // namespace

MuxDialer::MuxDialer(Executor& executor, Stream& in, Stream& out)
    : session_(std::make_shared<MuxSession>(executor)) {
  const std::string nonce = executor.random_bytes(16);
  session_->send(MuxType::kHello, 0, nonce);
  // All that comes before the welcome was meant for an earlier dialer.
  tasks_.spawn(session_->run(in, out, [nonce, welcomed = false](const MuxFrame& frame) mutable {
    return !std::exchange(welcomed,
                          welcomed || (frame.type == MuxType::kWelcome && frame.payload == nonce));
  }));
}

MuxDialer::~MuxDialer() { session_->end(fail(Code::kUnavailable, "the mux has been closed")); }

bool MuxDialer::alive() const { return !session_->ended(); }

Task<Result<StreamPtr>> MuxDialer::dial(uint16_t port) {
  const uint32_t id = session_->new_id();
  CO_TRY(session_->check_room_for(id));
  auto stream = std::make_unique<MuxStream>(session_, id);
  session_->send(MuxType::kOpen, id, mux_number(port));
  CO_TRY(co_await stream->until_accepted());
  co_return StreamPtr(std::move(stream));
}

Task<> serve_mux(Executor& executor, Stream& in, Stream& out, PortDialer dial) {
  const auto session = std::make_shared<MuxSession>(executor);
  TaskGroup streams;
  const MuxSession::Role role = [&](const MuxFrame& frame) {
    if (frame.type == MuxType::kOpen) streams.spawn(join_port(session, frame, dial));
    if (frame.type == MuxType::kHello) {
      streams.cancel();
      session->drop_queue();
      session->send(MuxType::kWelcome, 0, frame.payload);
    }
    return frame.type == MuxType::kOpen || frame.type == MuxType::kHello;
  };
  co_await session->run(in, out, role);
}

}  // namespace sandbar::net
