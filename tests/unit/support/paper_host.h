#pragma once

#include <map>
#include <set>

#include "base/task_protocol.h"
#include "net/http.h"
#include "store/cache.h"
#include "store/pod_host.h"
#include "store/work_queue.h"
#include "support/manifests.h"

namespace sandbar {

// Runs pods in virtual time, each with an address, container ids and a task executor. A pod whose
// first image is "missing" never starts, "stubborn" ignores restarts and "deaf" has no executor.
//
// A task's command is [SECONDS, EXIT CODE].
class PaperHost final : public PodHost {
 public:
  struct Run {
    Json task;
    Time end;
  };
  struct Machine {
    int number = 0;
    int restarts = 0;
    std::map<std::string, Run> tasks;
    std::set<std::string> retired;  // By "<owner>/<task>".
    std::vector<std::string> requests;
  };

  PaperHost(Executor& executor, Store& store)
      : executor_(executor),
        pods_(executor, store, kinds::pod()),
        queue_(executor, "paper pod", 10'000, std::bind_front(&PaperHost::run, this)),
        changed_(executor) {
    listening_ = pods_.listen([this](const ObjectPtr& before, const ObjectPtr& after) {
      if (after && (!before || after->deleting())) queue_.add(after->key());
    });
    queue_.start();
  }

  Task<Result<net::StreamPtr>> dial(PodAddress pod, uint16_t port) override {
    if (!machines.contains(pod.uid)) co_return fail(Code::kNotFound, "the pod is not running");
    if (silent.contains(pod.uid)) co_return fail(Code::kTimeout, "no answer");
    if (deaf_.contains(pod.uid) && port == task_protocol::kPort) {
      co_return fail(Code::kRefused, "nothing listens");
    }
    co_return net::StreamPtr(std::make_unique<Connection>(*this, pod.uid));
  }

  Task<Result<>> restart_container(ObjectPtr pod, std::string container,
                                   std::vector<std::string> command) override {
    restart_commands.push_back(container + ": " + join(command, " "));
    if (image_of(*pod) != "stubborn") restart(*pod);
    co_return Result<>();
  }

  // All its containers start anew, and its executor forgets its tasks.
  void restart(const Object& pod) {
    const auto machine = machines.find(std::string(pod.uid()));
    if (machine == machines.end()) return;
    ++machine->second.restarts;
    machine->second.tasks.clear();
    machine->second.retired.clear();
    ++revision_;
    changed_.notify();
    queue_.add(pod.key());
  }

  PodStates* states() override { return pod_states; }

  PodStates* pod_states = nullptr;
  Duration start_time = 10ms;
  bool upstream_executor = false;  // No owners, and no waiting for a change.
  std::optional<std::string> forged_answer;
  // If set, it answers each request that is not about tasks, given the pod's uid.
  std::function<Task<std::string>(std::string, std::string)> agent;
  std::map<std::string, Machine> machines;  // By pod uid.
  std::set<std::string> silent;             // Pod uids.
  std::map<std::string, int> starts;        // By "<owner>/<task>".
  std::vector<std::string> restart_commands;

 private:
  class Connection final : public net::Stream {
   public:
    Connection(PaperHost& host, std::string uid) : host_(host), uid_(std::move(uid)) {}
    Task<Result<size_t>> read(std::span<char> buffer) override {
      if (!request_.empty()) reply_ = co_await host_.answer(uid_, std::exchange(request_, {}));
      const size_t count = reply_.copy(buffer.data(), buffer.size());
      reply_.erase(0, count);
      co_return count;
    }
    Task<Result<>> write(std::string_view bytes) override {
      request_ += bytes;
      co_return Result<>();
    }
    void close_write() override {}

   private:
    PaperHost& host_;
    std::string uid_;
    std::string request_;
    std::string reply_;
  };

  static std::string_view image_of(const Object& pod) {
    return pod.spec()["containers"].at(0)["image"].text();
  }

  static std::string id_of(JsonView task) {
    return fmt::format("{}/{}", task["owner"].text(), task["name"].text());
  }

  // False if it refuses a task that it has deleted.
  bool set_tasks(Machine& machine, const JsonArray& wanted) {
    const auto is_retired = [&](JsonView task) { return machine.retired.contains(id_of(task)); };
    if (!upstream_executor && std::ranges::any_of(wanted, is_retired)) return false;
    for (const auto& [name, run] : machine.tasks) machine.retired.insert(id_of(run.task));
    for (const JsonView task : wanted) machine.retired.erase(id_of(task));
    std::map<std::string, Run> kept;
    for (const JsonView task : wanted) {
      const std::string name = task["name"].string();
      const auto known = machine.tasks.find(name);
      if (known != machine.tasks.end() &&
          (upstream_executor ||
           JsonView(known->second.task)["owner"].text() == task["owner"].text())) {
        kept.insert(*known);
        continue;
      }
      ++starts[id_of(task)];
      const Duration span =
          1s * parse_number<int>(task["process"]["command"].at(0).text()).value_or(0);
      kept[name] = {task.json(), executor_.now() + span};
      alarms_.push_back(executor_.call_after(span, [this] {
        ++revision_;
        changed_.notify();
      }));
    }
    machine.tasks = std::move(kept);
    ++revision_;
    changed_.notify();
    return true;
  }

  Json listing_of(const Machine& machine) const {
    JsonArray tasks;
    for (const auto& [name, run] : machine.tasks) {
      Json& task = tasks.emplace_back(run.task);
      if (upstream_executor) erase(task, {"owner"});
      const int code =
          parse_number<int>(JsonView(run.task)["process"]["command"].at(1).text()).value_or(0);
      if (executor_.now() < run.end) {
        place(task, {"processStatus", "running"}) = JsonObject();
      } else {
        place(task, {"processStatus", "terminated"}) = JsonObject{{"exitCode", code}};
      }
    }
    return tasks;
  }

  Task<std::string> answer(std::string uid, std::string request) {
    const auto words = split(request, ' ');
    const net::RequestHead head{std::string(words.at(0)), std::string(words.at(1))};
    if (agent && !head.path().ends_with("Tasks")) co_return co_await agent(uid, request);
    while (!upstream_executor && head.parameter("after") == std::to_string(revision_)) {
      co_await changed_.wait();
    }
    if (!machines.contains(uid)) co_return "";
    Machine& machine = machines.at(uid);
    machine.requests.push_back(request);
    if (forged_answer) co_return *forged_answer;
    if (head.path() == "/setTasks") {
      const Json wanted = parse_json(request.substr(request.find("\r\n\r\n"))).value();
      if (!set_tasks(machine, wanted.as_array()))
        co_return "HTTP/1.1 410 No\r\nContent-Length: 0\r\n\r\n";
    }
    const std::string body = to_json(listing_of(machine));
    const std::string revision =
        upstream_executor ? ""
                          : fmt::format("{}: {}\r\n", task_protocol::kRevisionHeader, revision_);
    co_return fmt::format("HTTP/1.1 200 OK\r\n{}Content-Length: {}\r\n\r\n{}", revision,
                          body.size(), body);
  }

  Task<Result<>> run(Key key) {
    co_await sleep_for(executor_, start_time);
    const ObjectPtr pod = pods_.find(key);
    if (!pod) co_return Result<>();
    const std::string uid(pod->uid());
    if (pod->deleting()) {
      machines.erase(uid);
      const DeleteOptions at_once{.grace_seconds = 0};
      co_return co_await pods_.remove(pod, at_once);
    }
    Json status = JsonObject{{"phase", "Pending"}};
    Json state;
    if (image_of(*pod) == "missing") {
      place(state, {"state", "waiting"}) =
          JsonObject{{"reason", "ErrImagePull"}, {"message", "no such image"}};
    } else if (image_of(*pod) == "crashing") {
      place(status, {"phase"}) = "Failed";
    } else {
      Machine& machine = machines[uid];
      if (machine.number == 0) machine.number = ++last_number_;
      if (image_of(*pod) == "deaf") deaf_.insert(uid);
      place(status, {"phase"}) = "Running";
      const std::string ip = fmt::format("2001:db8::{}", machine.number);
      place(status, {"podIP"}) = ip;
      place_array(status, {"podIPs"}).emplace_back(JsonObject{{"ip", ip}});
      place_array(status, {"conditions"})
          .emplace_back(JsonObject{{"type", "Ready"}, {"status", "True"}});
      state = JsonObject{{"restartCount", machine.restarts},
                         {"containerID", fmt::format("run-{}", machine.restarts)}};
      place(state, {"state", "running"}) = JsonObject();
    }
    for (const JsonView container : pod->spec()["containers"].items()) {
      place(state, {"name"}) = container["name"].json();
      place_array(status, {"containerStatuses"}).push_back(state);
    }
    CO_TRY(co_await pods_.set_status(pod, std::move(status)));
    co_return Result<>();
  }

  Executor& executor_;
  Cache pods_;
  WorkQueue queue_;
  Signal changed_;
  int last_number_ = 0;
  int revision_ = 0;
  std::set<std::string> deaf_;
  std::vector<Subscription> alarms_;
  Subscription listening_;
};

}  // namespace sandbar
