#pragma once

#include "base/encoding.h"
#include "store/pod_states.h"
#include "support/world.h"

namespace sandbar::cli {

// Agents and checkpoints for builds in virtual time. A command "sleep N" takes N seconds, "fail"
// fails and "flood" writes 20,000 lines. A start command is ready unless it is "fail".
class BuildHost final : public PodHost, public PodStates {
 public:
  explicit BuildHost(Executor& executor) : executor_(executor) {}

  std::vector<std::string> commands;
  std::vector<std::string> starts;
  std::map<std::string, StateLevel> saved;
  bool keeps_memory = false;

  Task<Result<net::StreamPtr>> dial(PodAddress /*pod*/, uint16_t /*port*/) override {
    co_return net::StreamPtr(std::make_unique<Agent>(*this));
  }
  PodStates* states() override { return this; }

  [[nodiscard]] Result<> can_keep(const Object& /*pod*/, StateLevel level) const override {
    if (level != StateLevel::kMemory || keeps_memory) return {};
    return fail(Code::kUnsupported, "no memory here");
  }
  Task<Result<>> freeze(PodAddress /*pod*/) override { co_return Result<>(); }
  Task<Result<>> thaw(PodAddress /*pod*/) override { co_return Result<>(); }
  Task<Result<SavedState>> save(SaveOrder order) override {
    saved[order.id] = order.level;
    return describe(order.id);
  }
  [[nodiscard]] bool restores_into_running_pods() const override { return false; }
  Task<Result<>> restore(PodAddress /*pod*/, std::string /*id*/) override { co_return Result<>(); }
  Task<Result<SavedState>> describe(std::string id) override {
    if (!saved.contains(id)) co_return fail(Code::kNotFound, "no such checkpoint");
    co_return SavedState{id, saved[id]};
  }
  Task<Result<std::vector<std::string>>> list() override {
    std::vector<std::string> ids;
    ids.reserve(saved.size());
    for (const auto& [id, level] : saved) ids.push_back(id);
    co_return ids;
  }
  Task<Result<>> remove(std::string id) override {
    saved.erase(id);
    co_return Result<>();
  }

 private:
  class Agent final : public net::Stream {
   public:
    explicit Agent(BuildHost& host) : host_(host) {}
    Task<Result<size_t>> read(std::span<char> buffer) override {
      if (!std::exchange(answered_, true)) {
        const std::string body = co_await answer();
        reply_ = fmt::format("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}",
                             body.size(), body);
      }
      const size_t count = reply_.copy(buffer.data(), buffer.size());
      reply_.erase(0, count);
      co_return count;
    }
    Task<Result<>> write(std::string_view bytes) override {
      heard_ += bytes;
      co_return Result<>();
    }
    void close_write() override {}

   private:
    static std::string framed(const std::string& text) {
      std::string frame(1, '\0');
      for (const unsigned shift : {24U, 16U, 8U, 0U})
        frame += static_cast<char>(text.size() >> shift);
      return frame + text;
    }

    Task<std::string> answer() {
      co_await sleep_for(host_.executor_, 1ms);
      const std::string body = heard_.substr(heard_.find("\r\n\r\n") + 4);
      if (heard_.starts_with("POST /template")) {
        const Json defaults = json(body);
        const std::string start = JsonView(defaults)["start"]["command"].string();
        if (!start.empty()) host_.starts.push_back(start);
        co_return fmt::format(R"({{"state":"{}","message":"no good","environment":{{"A":"1"}}}})",
                              start == "fail" ? "failed" : "ready");
      }
      if (!heard_.starts_with("POST /process.Process/Start")) co_return "{}";
      const std::string command = JsonView(json(body.substr(5)))["process"]["args"].at(2).string();
      host_.commands.push_back(command);
      if (command.starts_with("sleep "))
        co_await sleep_for(host_.executor_, std::stoi(command.substr(6)) * 1s);
      std::string output = "from " + command + "\n";
      for (int line = 0; command == "flood" && line < 20'000; ++line) output += "x\n";
      co_return framed(
          fmt::format(R"({{"event":{{"data":{{"stdout":"{}"}}}}}})", to_base64(output))) +
          framed(
              fmt::format(R"({{"event":{{"end":{{"exitCode":{}}}}}}})", command == "fail" ? 1 : 0));
    }

    BuildHost& host_;
    std::string heard_;
    std::string reply_;
    bool answered_ = false;
  };

  Executor& executor_;
};

}  // namespace sandbar::cli
