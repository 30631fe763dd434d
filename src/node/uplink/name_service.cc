#include "node/uplink/name_service.h"

#include "base/async.h"
#include "node/uplink/bytes.h"
#include "node/uplink/resolver.h"

namespace sandbar::node::uplink {
namespace {

constexpr Duration kDnsStreamTime = 15s;  // For each query and its reply.

Task<std::string> reply_to(const Guest& guest, const Query& query, size_t most) {
  Commons& commons = guest.commons;
  if (!plan::may_resolve(commons.site, guest.rules, query.question.name)) {
    co_return empty_reply(query, ReplyCode::kRefused);
  }
  auto reply = co_await resolve(commons.loop, commons.name_servers, query.question);
  if (!reply) co_return empty_reply(query, ReplyCode::kServerFailure);
  co_return relay_reply(query, std::move(*reply), most);
}

class DnsDatagram final : public Flow {
 public:
  DnsDatagram(const Guest& guest, SocketAddress asker, int socket, Query query)
      : guest_(guest), asker_(asker), socket_(socket), query_(std::move(query)) {}

  Task<> run() override {
    const std::string reply = co_await reply_to(guest_, query_, query_.most_reply);
    ::sendto(socket_, reply.data(), reply.size(), 0, &asker_.any, sizeof asker_.v4);
  }

 private:
  const Guest& guest_;
  SocketAddress asker_;
  int socket_;
  Query query_;
};

class DnsStream final : public Flow {
 public:
  DnsStream(const Guest& guest, net::AsyncFd socket) : guest_(guest), socket_(std::move(socket)) {}

  Task<> run() override {
    Result<> served;
    while (served) served = co_await with_timeout(guest_.commons.loop, kDnsStreamTime, "", serve());
  }

 private:
  Task<Result<>> serve() {
    CO_TRY_ASSIGN(const std::string bytes, co_await receive_dns_message(socket_));
    const std::optional<Query> query = read_query(bytes);
    if (!query) co_return fail(Code::kInvalid, "not a query");
    const std::string reply = co_await reply_to(guest_, *query, UINT16_MAX);
    co_return co_await send_dns_message(socket_, reply);
  }

  const Guest& guest_;
  net::AsyncFd socket_;
};

}  // namespace

void answer_datagram(Guest& guest, Ends ends, int socket, std::string_view query) {
  std::optional<Query> read = read_query(query);
  if (!read || !guest.has_room()) return;
  // One port asks several questions at once, which differ in id or in type.
  ends.remote = read->question.type;
  ends.remote_port = ByteReader(query).number(2);
  if (guest.find(ends) != nullptr) return;
  const auto asker = SocketAddress::of(ends.pod, ends.pod_port);
  guest.start(ends, std::make_unique<DnsDatagram>(guest, asker, socket, std::move(*read)));
}

void answer_stream(Guest& guest, const Ends& ends, Fd socket) {
  auto adopted = net::AsyncFd::adopt(guest.commons.loop, std::move(socket));
  if (!adopted || !guest.has_room()) return;
  guest.start(ends, std::make_unique<DnsStream>(guest, std::move(*adopted)));
}

}  // namespace sandbar::node::uplink
