#pragma once

#include <functional>
#include <string>

#include "agent/settings.h"
#include "net/http_server.h"

// GET and POST /files. Each answers the request, or fails and leaves that to its caller.
namespace sandbar::agent {

Task<Result<>> download(Executor& executor, net::Exchange& exchange, const Caller& caller);
Task<Result<>> upload(Executor& executor, net::Exchange& exchange, const Caller& caller);

// The part of download() that follows the choice of a file.
Task<Result<>> send_file(Executor& executor, net::Exchange& exchange, std::string path);

// Gives the absolute path of a file that an upload names.
using Resolver = std::function<Result<std::string>(std::string_view)>;
// The part of upload() that comes before its answer. Gives a JSON list of what it wrote.
Task<Result<std::string>> receive_files(Executor& executor, net::Exchange& exchange,
                                        const Account& owner, const Resolver& resolve);

}  // namespace sandbar::agent
