#include "manager/requests.h"

#include "manager/extensions.h"
#include "manager/network_api.h"
#include "manager/pause_fields.h"
#include "objects/admission.h"
#include "objects/ingress.h"
#include "objects/kruise.h"
#include "objects/schema.h"
#include "objects/yaml.h"

namespace sandbar::manager {
namespace {

constexpr size_t kMostMetadataBytes = size_t{64} << 10U;
constexpr int64_t kShortestKruiseTimeout = 30;

// In the notation of kinds.yaml. An unknown field is refused: a later SDK may mean something by it.
constexpr std::string_view kRequestSchemas = R"(
create:
  templateID!: string
  timeout: integer
  metadata: {"*": string}
  envVars: {"*": string}
  secure: boolean
  cpuCount: integer
  memoryMB: integer
  allow_internet_access: boolean
  autoPause: boolean
  autoPauseMemory: boolean
  autoResume: {enabled: boolean}
  pausedRetentionSeconds: integer
  volumeMounts: [object]
  mcp: object  # The SDK itself acts on it, by running the template's mcp-gateway.
  iam: object
  network:
    allowPublicTraffic: boolean
    exposeLocalhostPorts: boolean
    allowOut: [string]
    denyOut: [string]
    dnsServers: [string]
    rules: object
    egressProxy: object
    maskRequestHost: string
    httpsPorts: [integer]
timeout: {timeout: integer, memory: boolean, cpuCount: integer, memoryMB: integer}
)";

Result<> conform_request(Json& body, std::string_view name) {
  static const Json kSchemas = expand_schema(parse_yaml(kRequestSchemas).value().at(0));
  return conform(body, JsonView(kSchemas)["properties"][name]);
}

// Whether a field asks for anything: SDKs send empty and false values unasked.
bool asks(JsonView field) {
  return field.flag() || field.integer() != 0 || !field.text().empty() || !field.items().empty() ||
         std::ranges::any_of(field.fields(), [](const auto& inner) { return asks(inner.value()); });
}

Result<> refuse_unsupported(JsonView body) {
  if (asks(body["iam"])) return not_supported("iam", "workload identities");
  for (const auto& [name, value] : body["network"].fields()) {
    const bool plain = name == "exposeLocalhostPorts" ? JsonView(value).flag() : !asks(value);
    if (plain || is_egress_field(name) || name == "allowPublicTraffic") continue;
    if (name == "maskRequestHost" || name == "httpsPorts") continue;
    return not_supported("network." + std::string(name), "this network setting");
  }
  return {};
}

Result<int64_t> read_bounded(JsonView body, std::string_view field, int64_t least, int64_t most) {
  const int64_t number = body[field].integer();
  if (number >= least && number <= most) return number;
  return fail(Code::kInvalid, "{}: must be from {} to {}", field, least, most);
}

Result<Duration> read_seconds(JsonView body, const Rules& rules, int64_t least,
                              std::optional<Duration> fallback) {
  if (!body["timeout"].present()) {
    if (fallback) return std::min(*fallback, rules.longest_timeout);
    return fail(Code::kInvalid, "timeout is required");
  }
  TRY_ASSIGN(const int64_t seconds,
             read_bounded(body, "timeout", least, rules.longest_timeout / 1s));
  return Duration(std::chrono::seconds(seconds));
}

Result<StringMap> read_limits(JsonView body) {
  StringMap limits;
  if (body["cpuCount"].present()) {
    TRY_ASSIGN(const int64_t cores, read_bounded(body, "cpuCount", 1, 1024));
    limits["cpu"] = std::to_string(cores);
  }
  if (body["memoryMB"].present()) {
    TRY_ASSIGN(const int64_t mebibytes, read_bounded(body, "memoryMB", 16, int64_t{1} << 24U));
    limits["memory"] = fmt::format("{}Mi", mebibytes);
  }
  return limits;
}

// The SDKs encode each key and value, join the pairs as a query would, and send that as a value.
Result<StringMap> read_metadata_filter(std::string_view value) {
  StringMap pairs;
  TRY_ASSIGN(const std::string joined, net::percent_decode(value, true));
  for (const std::string_view pair : split(joined, '&')) {
    if (pair.find('=') == std::string_view::npos) {
      return fail(Code::kInvalid, "{} is not of the form key=value", quote(pair));
    }
    const auto [name, text] = cut(pair, '=');
    TRY_ASSIGN(const std::string key, net::percent_decode(name, false));
    TRY_ASSIGN(pairs[key], net::percent_decode(text, false));
  }
  return pairs;
}

// "[<counted>.]<started>_<id>"
Result<> read_token(ListQuery& query, std::string_view token) {
  const auto [numbers, id] = cut(token, '_');
  const auto [first, second] = cut(numbers, '.');
  const auto micros = parse_number<int64_t>(second.empty() ? first : second);
  if (!micros || id.empty()) return fail(Code::kInvalid, "it is not from an X-Next-Token header");
  query.after = Position{Time(Duration(*micros)), std::string(id)};
  if (!second.empty()) query.counted = parse_number<size_t>(first);
  return {};
}

Result<> read_list_parameter(ListQuery& query, std::string_view name, const std::string& value,
                             Manner manner) {
  if (name == "state") {
    for (const std::string_view state : split(value, ',')) {
      if (state != "running" && state != "paused") {
        return fail(Code::kInvalid, "{} is neither running nor paused", quote(state));
      }
      (state == "running" ? query.running : query.paused) = true;
    }
  } else if (name == "metadata") {
    TRY_ASSIGN(StringMap pairs, read_metadata_filter(value));
    query.metadata.merge(pairs);
  } else if (name == "template") {
    query.template_id = value;
  } else if (name == "startedAfter") {
    TRY_ASSIGN(query.started_after, parse_time(value));
  } else if (name == "order") {
    if (value != "asc" && value != "desc") return fail(Code::kInvalid, "must be asc or desc");
    query.newest_first = value == "desc";
  } else if (name == "limit") {
    query.limit = parse_number<size_t>(value).value_or(0);
    if (query.limit < 1 || query.limit > 100) return fail(Code::kInvalid, "must be from 1 to 100");
  } else if (name == "nextToken") {
    TRY(read_token(query, value));
  } else if (manner == Manner::kKruise) {
    query.metadata.emplace(name, value);
  } else {
    return fail(Code::kInvalid, "unknown parameter");
  }
  return {};
}

}  // namespace

Result<NewSandbox> read_new_sandbox(Json body, const Rules& rules) {
  TRY(conform_request(body, "create"));
  const bool as_kruise = rules.manner == Manner::kKruise;
  if (as_kruise && JsonView(body)["timeout"].integer() == 0) erase(body, {"timeout"});
  const JsonView fields(body);
  TRY(refuse_unsupported(fields));
  if (auto env = kruise::check_env(fields["envVars"]); !env) return env.error().within("envVars");
  if (to_json(fields["metadata"].json()).size() > kMostMetadataBytes) {
    return fail(Code::kInvalid, "metadata: larger than {} KiB", kMostMetadataBytes >> 10U);
  }
  NewSandbox request{.template_id = fields["templateID"].string(),
                     .metadata = fields["metadata"].string_map()};
  kruise::Order& order = request.order;
  order.env = fields["envVars"].string_map();
  const bool secure = rules.v2 || as_kruise || fields["secure"].flag();
  if (!secure) order.annotations.emplace(kruise::kOpenAgentAnnotation, "true");
  TRY_ASSIGN(const Ingress ingress, Ingress::from_request(fields["network"]));
  ingress.add_to_annotations(order.annotations);
  if (!fields["network"]["allowPublicTraffic"].flag(true)) {
    if (!secure)
      return fail(Code::kInvalid, "network.allowPublicTraffic: false needs secure: true");
    order.annotations.emplace(kruise::kPrivatePortsAnnotation, "true");
  }
  if (const JsonView internet = fields["allow_internet_access"]; internet.present() || as_kruise) {
    order.labels.emplace(kruise::kInternetLabel, internet.flag(true) ? "true" : "false");
  }
  TRY(read_egress(fields["network"], order));
  TRY_ASSIGN(order.lifetime, read_seconds(fields, rules, as_kruise ? kShortestKruiseTimeout : 1,
                                          rules.v2 || as_kruise ? 300s : 15s));
  TRY_ASSIGN(order.limits, read_limits(fields));
  order.anew = !order.limits.empty();
  TRY(read_pause_fields(fields, rules.manner, order));
  TRY(read_extensions(request));
  if (as_kruise) TRY(read_metadata_as_annotations(request));
  return request;
}

Result<Duration> read_timeout(Json body, const Rules& rules, std::optional<Duration> fallback) {
  TRY(conform_request(body, "timeout"));
  for (const std::string_view field : {"cpuCount", "memoryMB"}) {
    if (JsonView(body)[field].present()) return not_supported(field, "resizing a sandbox");
  }
  return read_seconds(body, rules, rules.manner == Manner::kKruise ? 1 : 0, fallback);
}

std::string Position::to_token() const {
  return fmt::format("{}_{}", started.time_since_epoch().count(), id);
}

Result<ListQuery> read_list_query(const net::RequestHead& request, Manner manner) {
  const bool any_state = request.parameter("state").value_or("").empty();
  ListQuery query{
      .running = any_state, .paused = any_state, .newest_first = manner == Manner::kE2b};
  for (const auto& [name, value] : request.query()) {
    if (value.empty()) continue;
    if (auto read = read_list_parameter(query, name, value, manner); !read) {
      return read.error().within(quote(name));
    }
  }
  return query;
}

}  // namespace sandbar::manager
