#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "net/certificates.h"
#include "store/blobs/s3_client.h"
#include "store/driver.h"

namespace sandbar {

// A real S3 server with TLS, shared by the tests of one process. tools/setup installs it.
class Minio {
 public:
  static const Minio& get() {
    static const Minio server;
    return server;
  }
  ~Minio() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  // For a prefix of the caller's own. Every name is looked up as the server's address.
  [[nodiscard]] s3::Options options(std::string prefix, bool path_style) const {
    return {.bucket = "things",
            .prefix = std::move(prefix),
            .endpoint = fmt::format("https://s3.test:{}", address_.port),
            .path_style = path_style,
            .authorities_file = folder_.path() / "authority.crt",
            .credentials = {"tester", "a/secret+key"},
            .first_pause = 1ms,
            .connect = [address = address_](net::Loop& loop, const net::Address&) {
              return net::connect_to_ip(loop, address);
            }};
  }

 private:
  Minio() {
    const Path& root = folder_.path();
    const net::TestCertificate authority;
    const auto identity = net::TestCertificate("DNS:s3.test,DNS:*.s3.test", &authority).identity();
    make_dirs(root / "data/things").value();
    write_file(root / "authority.crt", authority.pem()).value();
    write_file(root / "public.crt", identity.certificate).value();
    write_file(root / "private.key", identity.key).value();
    address_ = net::local_address(net::listen({"127.0.0.1", 0}).value().get()).value();
    const std::string command = fmt::format(
        "MINIO_ROOT_USER=tester MINIO_ROOT_PASSWORD=a/secret+key MINIO_DOMAIN=s3.test "
        "MINIO_BROWSER=off MINIO_UPDATE=off exec minio server --quiet --address {0} "
        "--certs-dir {1} {1}/data >{1}/log 2>&1",
        address_.to_string(), root.native());
    pid_ = ::fork();
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      ::execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
      ::_exit(127);
    }
    LoopDriver driver;
    const auto client = s3::Client::make(driver.loop, options("ready", true)).value();
    for (const Time limit = driver.loop.now() + 120s; !driver.run(client->send({}));
         ::usleep(50'000)) {
      if (::waitpid(pid_, nullptr, WNOHANG) != 0 || driver.loop.now() > limit) {
        throw std::runtime_error("minio did not start: " + read_file(root / "log").value());
      }
    }
  }

  TempDir folder_;
  net::Address address_;
  pid_t pid_ = 0;
};

}  // namespace sandbar
