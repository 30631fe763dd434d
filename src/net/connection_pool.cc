#include "net/connection_pool.h"

namespace sandbar::net {

ConnectionPool::Visit::Visit(ConnectionPool& pool, std::string peer, uint16_t port)
    : pool_(pool), peer_(std::move(peer)), port_(port) {
  ++pool_.peers_[peer_].visits;
}

ConnectionPool::Visit::~Visit() {
  --pool_.peers_[peer_].visits;
  pool_.trim(peer_);
}

StreamPtr ConnectionPool::Visit::take(Duration max_age) {
  std::list<Idle>& idle = pool_.peers_[peer_].idle;
  StreamPtr stream;
  for (auto entry = idle.begin(); entry != idle.end() && !stream;) {
    if (entry->port != port_) {
      ++entry;
      continue;
    }
    // Watching afresh reads at once, which finds a close that the loop has not yet reported.
    if (entry->watcher.size() > 0 && pool_.executor_.now() - entry->since <= max_age) {
      entry->watcher.cancel();
      entry->watcher.spawn(pool_.watch(peer_, *entry));
      if (entry->watcher.size() > 0) stream = std::move(entry->stream);
    }
    entry = idle.erase(entry);
    --pool_.idle_count_;
  }
  return stream;
}

void ConnectionPool::Visit::keep(StreamPtr stream) {
  if (pool_.idle_count_ >= pool_.limits_.idle_in_all) return;
  Idle& idle = pool_.peers_[peer_].idle.emplace_front();
  ++pool_.idle_count_;
  idle.port = port_;
  idle.since = pool_.executor_.now();
  idle.stream = std::move(stream);
  pool_.remove_after(pool_.limits_.idle_time, peer_, idle);
  idle.watcher.spawn(pool_.watch(peer_, idle));
}

void ConnectionPool::remove_after(Duration delay, const std::string& peer, Idle& idle) {
  idle.removal = executor_.call_after(delay, [this, peer, &idle] {
    idle_count_ -=
        peers_[peer].idle.remove_if([&idle](const Idle& other) { return &other == &idle; });
    trim(peer);
  });
}

Task<> ConnectionPool::watch(std::string peer, Idle& idle) {
  char byte = 0;
  (void)co_await idle.stream->read(std::span(&byte, 1));
  remove_after(0s, peer, idle);  // Later, since a task cannot destroy itself.
}

void ConnectionPool::trim(const std::string& name) {
  Peer& peer = peers_[name];
  const size_t limit = peer.visits > 0 ? limits_.idle_per_busy_peer : 1;
  for (; peer.idle.size() > limit; --idle_count_) peer.idle.pop_back();
  if (peer.visits == 0 && peer.idle.empty()) peers_.erase(name);
}

}  // namespace sandbar::net
