#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/file.h"
#include "net/connection_pool.h"
#include "net/http_client.h"
#include "net/tls.h"
#include "store/blobs/s3_signature.h"

namespace sandbar::s3 {

struct Options {
  std::string bucket;
  std::string prefix = "sandbar";  // The folder of the bucket that holds every blob.
  std::string region = "us-east-1";
  std::string endpoint;  // "http[s]://host[:port]". Empty for Amazon's, in `region`.
  bool path_style = false;
  Path authorities_file;  // If not the system's.
  // It has files named as Amazon's variables, which are read for each request, since a mounted
  // Secret changes. Without it, `credentials` are used.
  Path credentials_folder;
  Credentials credentials;

  Duration request_time = 60s;   // For one attempt, and for each piece of a download.
  Duration first_pause = 250ms;  // Before the second attempt. It doubles.
  // Tests have no resolver.
  std::function<Task<Result<net::StreamPtr>>(net::Loop&, net::Address)> connect;
};

struct Request {
  std::string method = "GET";
  std::string object;  // Empty for the bucket.
  StringMap query;
  net::Headers headers;
  std::string_view body;
  std::string body_digest;  // Its SHA-256, if that is at hand.
  bool streams = false;     // The body of a success is left in the reply's call.
};

struct Reply {
  net::ResponseHead head;
  std::string body;
  net::StreamPtr connection;
  std::unique_ptr<net::Call> call;
};

// Signed requests to one bucket, over kept connections. One that breaks off or meets a server's
// fault is sent again. Only a missing object or upload is kNotFound, and a full store kNoSpace;
// every other refusal is kUnavailable, since it is the operator's to mend.
class Client {
 public:
  static constexpr int kMostTries = 4;

  // Makes no request, so it works while the server is down.
  static Result<std::unique_ptr<Client>> make(net::Loop& loop, Options options);
  Client(net::Loop& loop, Options options) : loop_(loop), options_(std::move(options)) {}

  // A status of 416 is a success.
  Task<Result<Reply>> send(Request request);
  // Takes back the connection of a reply that has been read to its end.
  void recycle(Reply& reply);

  [[nodiscard]] Executor& executor() const { return loop_; }
  [[nodiscard]] const Options& options() const { return options_; }

 private:
  [[nodiscard]] Result<Credentials> credentials() const;
  [[nodiscard]] Result<net::RequestHead> head_of(const Request& request) const;
  Task<Result<net::StreamPtr>> dial();
  Task<Result<Reply>> attempt(const Request& request);

  net::Loop& loop_;
  Options options_;
  net::Address address_;
  std::string host_;  // As the header has it.
  std::optional<net::TlsClient> tls_;
  net::ConnectionPool pool_{loop_};
  net::ConnectionPool::Visit connections_{pool_, "", 0};
};

// The content of each <name> in a reply. S3 gives these no attributes, and nests none in itself.
std::vector<std::string_view> elements(std::string_view xml, std::string_view name);
// That of the first, unescaped, or nothing.
std::string text_of(std::string_view xml, std::string_view name);

}  // namespace sandbar::s3
