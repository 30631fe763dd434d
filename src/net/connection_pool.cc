#include "net/connection_pool.h"

namespace sandbar::net {

ConnectionPool::Visit::Visit(ConnectionPool& pool, std::string peer, uint16_t port)
    : pool_(pool), peer_(pool.peers_.try_emplace(std::move(peer)).first), port_(port) {
  ++peer_->second.visits;
}

ConnectionPool::Visit::~Visit() {
  --peer_->second.visits;
  pool_.trim(peer_);
}

StreamPtr ConnectionPool::Visit::take_if(const std::function<bool(Idle&)>& is_fit) {
  std::list<Idle>& idle = peer_->second.idle;
  StreamPtr stream;
  for (auto entry = idle.begin(); entry != idle.end() && !stream;) {
    if (entry->port != port_) {
      ++entry;
      continue;
    }
    const bool silent = entry->watcher.size() > 0;
    entry->watcher.cancel();
    if (silent && is_fit(*entry)) stream = std::move(entry->stream);
    entry = idle.erase(entry);
    --pool_.idle_count_;
  }
  return stream;
}

StreamPtr ConnectionPool::Visit::take_any() {
  return take_if([](Idle& /*idle*/) { return true; });
}

StreamPtr ConnectionPool::Visit::take(Duration max_age) {
  return take_if([this, max_age](Idle& idle) {
    // A read finds a close that the loop has not yet reported.
    char byte = 0;
    return pool_.executor_.now() - idle.since <= max_age &&
           !idle.stream->read(std::span(&byte, 1)).await_ready();
  });
}

void ConnectionPool::Visit::keep(StreamPtr stream) {
  if (pool_.idle_count_ >= pool_.limits_.idle_in_all) return;
  Idle& idle = peer_->second.idle.emplace_front();
  ++pool_.idle_count_;
  idle.port = port_;
  idle.since = pool_.executor_.now();
  idle.stream = std::move(stream);
  pool_.remove_after(pool_.limits_.idle_time, peer_, idle);
  idle.watcher.spawn(pool_.watch(peer_, idle));
}

void ConnectionPool::remove_after(Duration delay, Peers::iterator peer, Idle& idle) {
  idle.removal = executor_.call_after(delay, [this, peer, &idle] {
    idle_count_ -=
        peer->second.idle.remove_if([&idle](const Idle& other) { return &other == &idle; });
    trim(peer);
  });
}

Task<> ConnectionPool::watch(Peers::iterator peer, Idle& idle) {
  co_await idle.stream->stirred();
  remove_after(0s, peer, idle);  // Later, since a task cannot destroy itself.
}

void ConnectionPool::trim(Peers::iterator entry) {
  Peer& peer = entry->second;
  const size_t limit = peer.visits > 0 ? limits_.idle_per_busy_peer : 1;
  for (; peer.idle.size() > limit; --idle_count_) peer.idle.pop_back();
  if (peer.visits == 0 && peer.idle.empty()) peers_.erase(entry);
}

}  // namespace sandbar::net
