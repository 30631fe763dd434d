#pragma once

#include <map>
#include <memory>
#include <vector>

#include "net/loop.h"
#include "node/uplink/packet.h"
#include "plan/egress.h"

namespace sandbar::node::uplink {

// What all pods' flows share.
struct Commons {
  net::Loop& loop;
  net::AsyncFd tunnel;
  size_t most_flows = 0;
  size_t flows = 0;
  size_t datagram_flows = 0;
  plan::EgressSite site;
  std::vector<std::string> name_servers;
  std::vector<char> scratch = std::vector<char>(size_t{256} << 10U);  // Good until the next wait.

  // To the router. A packet that it does not take is lost, as on any link.
  void emit(std::string_view packet) const;
};

// A connection, a run of datagrams or a question, from one pod. Destruction breaks it off.
class Flow {
 public:
  virtual ~Flow() = default;

  virtual Task<> run() = 0;
  // A later packet with the same ends.
  virtual void take(const Packet& /*packet*/) {}
  // The router's end of the pod's connection.
  virtual void attach(Fd /*socket*/) {}
  // Whether the rules as they now are allow it.
  [[nodiscard]] virtual bool allowed() const { return true; }
};

// One pod's rules and flows.
class Guest {
 public:
  static constexpr size_t kMostFlows = 2048;
  // Its limit once half of the uplink's room is taken, so that a few pods cannot take it all.
  static constexpr size_t kFairFlows = 64;
  // Of all pods. Each takes one of the host's ports, of which it has 28,000 by default.
  static constexpr size_t kMostDatagramFlows = 12288;

  Guest(Commons& shared, std::string uid) : commons(shared), pod_uid(std::move(uid)) {}
  Guest(const Guest&) = delete;
  Guest& operator=(const Guest&) = delete;
  ~Guest() { commons.flows -= flows_.size(); }

  [[nodiscard]] plan::Verdict judge(const plan::Destination& destination) const {
    return plan::judge(commons.site, rules, destination);
  }
  // Breaks off the flows that are no longer allowed.
  void review();

  [[nodiscard]] bool has_room() const { return has_share(commons.flows, commons.most_flows); }
  [[nodiscard]] bool has_room_for_datagrams() const {
    return has_room() && has_share(commons.datagram_flows, kMostDatagramFlows);
  }
  // Null if there is none.
  Flow* find(const Ends& ends);
  // In place of any with those ends.
  void start(const Ends& ends, std::unique_ptr<Flow> flow);

  Commons& commons;
  const std::string pod_uid;
  plan::EgressRules rules;

 private:
  struct Entry {
    std::unique_ptr<Flow> flow;
    bool ended = false;
    Subscription removal;
    TaskGroup task;
  };

  [[nodiscard]] bool has_share(size_t taken, size_t most) const;
  Task<> tend(Ends ends, Entry& entry);
  void remove(const Ends& ends) { commons.flows -= flows_.erase(ends); }

  std::map<Ends, Entry> flows_;
};

}  // namespace sandbar::node::uplink
