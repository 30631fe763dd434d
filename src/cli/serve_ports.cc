#include "cli/serve_ports.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <algorithm>

#include "base/log.h"
#include "cli/console.h"
#include "cli/process.h"
#include "manager/sandbox_view.h"

namespace sandbar::cli {
namespace {

constexpr uint16_t kHttpsPort = 443;

std::string shell_word(std::string_view text) {
  const bool plain = std::ranges::all_of(text, [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-.:/").find(c) != std::string_view::npos;
  });
  if (plain) return std::string(text);
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

// example.com for a certificate of *.example.com. Empty if it has no such name.
std::string wildcard_domain(const Path& certificate) {
  const std::shared_ptr<BIO> file(::BIO_new_file(certificate.c_str(), "r"), ::BIO_free);
  if (!file) return {};
  const std::shared_ptr<X509> leaf(::PEM_read_bio_X509(file.get(), nullptr, nullptr, nullptr),
                                   ::X509_free);
  if (!leaf) return {};
  const std::shared_ptr<GENERAL_NAMES> names(
      static_cast<GENERAL_NAMES*>(
          ::X509_get_ext_d2i(leaf.get(), NID_subject_alt_name, nullptr, nullptr)),
      ::GENERAL_NAMES_free);
  for (int i = 0; i < sk_GENERAL_NAME_num(names.get()); ++i) {
    int type = 0;
    const auto* value = static_cast<ASN1_STRING*>(
        ::GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names.get(), i), &type));
    if (type != GEN_DNS) continue;
    const std::string name(::ASN1_STRING_get0_data(value),
                           ::ASN1_STRING_get0_data(value) + ::ASN1_STRING_length(value));
    if (name.starts_with("*.")) return name.substr(2);
  }
  return {};
}

// `certificate` is empty unless `address` speaks TLS.
std::string export_lines(net::Address address, const Path& certificate,
                         const manager::Options& api) {
  if (address.host == "0.0.0.0" || address.host == "::") address.host = "127.0.0.1";
  std::string url = (certificate.empty() ? "http://" : "https://") + address.to_string();
  std::string domain = api.domain.empty() ? manager::domain_for(address.to_string()) : api.domain;
  std::string sandbox_line = "export E2B_SANDBOX_URL=" + shell_word(url);
  const std::string wildcard = certificate.empty() ? "" : wildcard_domain(certificate);
  if (!wildcard.empty()) {
    if (api.domain.empty()) {
      domain = address.port == kHttpsPort ? wildcard : fmt::format("{}:{}", wildcard, address.port);
    }
    url = "https://api." + domain;
    sandbox_line = "unset E2B_SANDBOX_URL";  // Each sandbox has a name of its own.
  }
  return fmt::format(
      "export E2B_API_KEY={0}\nexport E2B_DOMAIN={1}\nexport E2B_API_URL={2}\n{3}\n"
      "export E2B_VOLUME_API_URL={2}\n",
      shell_word(api.admin_key), shell_word(domain), shell_word(url), sandbox_line);
}

}  // namespace

std::vector<Flag> tls_flags(ServeTls& tls) {
  return {flag("--tls-cert-file", "Serve TLS with this certificate, read again as it changes",
               tls.certificate_file),
          flag("--tls-key-file", "Its key", tls.key_file),
          flag("--tls-listen", "Serve TLS on this address, and leave --listen plain", tls.listen)};
}

Result<> check_tls(const ServeTls& tls) {
  if (tls.certificate_file.empty() && tls.key_file.empty() && tls.listen.empty()) return {};
  if (tls.certificate_file.empty() || tls.key_file.empty()) {
    return fail(Code::kInvalid, "TLS needs both --tls-cert-file and --tls-key-file");
  }
  if (!tls.listen.empty()) TRY(listen_on(tls.listen, "--tls-listen"));
  net::TlsIdentity identity;
  TRY_ASSIGN(identity.certificate, read_file(tls.certificate_file));
  TRY_ASSIGN(identity.key, read_file(tls.key_file));
  return net::TlsServer().set_identity(identity);
}

Result<std::unique_ptr<OpenFront>> open_front(net::Loop& loop, Front& front, Fd listener,
                                              const ServeTls& tls, const manager::Options& api) {
  auto open = std::make_unique<OpenFront>();
  if (!tls.certificate_file.empty()) {
    TRY(open->tls.follow_files(loop, tls.certificate_file, tls.key_file));
  }
  const auto serve = [&](Fd socket, bool secure) -> Result<net::Address> {
    TRY_ASSIGN(net::Address address, net::local_address(socket.get()));
    TRY_ASSIGN(open->servers.emplace_back(),
               net::HttpServer::start(
                   loop, std::move(socket), std::bind_front(&Front::serve_on, &front, secure),
                   front.server_limits(), secure ? open->tls.wrapper() : net::StreamWrapper()));
    log::info("serving {}on {}", secure ? "HTTPS " : "", address.to_string());
    return address;
  };
  front.start();
  if (!tls.listen.empty()) {
    TRY_ASSIGN(Fd beside, listen_on(tls.listen, "--tls-listen"));
    TRY(serve(std::move(beside), true));
  }
  const Path certificate = tls.listen.empty() ? tls.certificate_file : "";
  TRY_ASSIGN(const net::Address address, serve(std::move(listener), !certificate.empty()));
  if (front.serves_dashboard()) {
    log::info("the dashboard is at {}://{}/ui", certificate.empty() ? "http" : "https",
              address.to_string());
  }
  std::ignore = print(export_lines(address, certificate, api));  // It serves even if nobody reads.
  return open;
}

}  // namespace sandbar::cli
