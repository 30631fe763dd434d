#pragma once

#include <functional>
#include <memory>
#include <string>

#include "net/http_client.h"
#include "node/registry/dialer.h"
#include "node/registry/logins.h"

namespace sandbar::node::registry {

// One repository of one registry or mirror, read as the OCI distribution specification says. What
// it answers is hostile. Calls may overlap, and each tries again after a passing fault.
class Repository {
 public:
  struct Place {
    Url root;  // Below which "/v2/" is.
    std::string name;
    std::optional<Login> login;
    bool public_only = false;
  };
  using Sink = std::function<Task<Result<>>(std::string_view)>;

  Repository(Dialer& dialer, Place place);

  // `path` is "manifests/<tag or digest>" or "blobs/<digest>".
  Task<Result<std::string>> read_document(std::string path);
  // Gives `sink` exactly `size` bytes, resuming where a connection broke.
  Task<Result<>> read_blob(std::string digest, uint64_t size, Sink sink);

  [[nodiscard]] bool used_login() const { return used_login_; }
  [[nodiscard]] bool stayed_public() const { return reach_.stayed_public; }

 private:
  struct Answer {
    net::StreamPtr stream;
    std::unique_ptr<net::Call> call;
    net::ResponseHead head;
    Url url;
  };

  Task<Result<net::StreamPtr>> connect(Url& url);
  Task<Result<Answer>> ask_once(Url url, net::Headers headers);
  // Follows redirects. Each origin is shown its own authorization alone.
  Task<Result<Answer>> ask(Url url, net::Headers headers, StringMap authorizations);
  // Logs in if it is asked to. An answer other than 200 or 206 is an error.
  Task<Result<Answer>> get(std::string path, uint64_t offset);
  // Answers the challenge in `refusal`.
  Task<Result<>> log_in(const Answer& refusal);
  Task<Result<std::string>> body_of(Answer& answer);
  Task<Error> refusal_in(Answer& answer);
  Task<Result<>> continue_blob(std::string digest, uint64_t size, Sink& sink, uint64_t& done);
  // Waits before another try, if one is worth it.
  Task<bool> may_retry(Error error, int tries);

  Dialer& dialer_;
  Place place_;
  Reach reach_;
  StringMap authorizations_;  // By origin.
  bool used_login_ = false;
  bool connected_ = false;
  Duration asked_to_wait_{};
};

}  // namespace sandbar::node::registry
