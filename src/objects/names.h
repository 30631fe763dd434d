#pragma once

#include <string_view>

// Kubernetes' rules for names.
namespace sandbar {

// Up to 63 lower-case letters, digits and inner dashes: namespaces, containers, volumes.
bool is_dns_label(std::string_view name);
// Up to 253 of those and dots: objects.
bool is_dns_subdomain(std::string_view name);
// "[prefix/]name": the keys of labels and annotations.
bool is_qualified_name(std::string_view name);
bool is_label_value(std::string_view value);

}  // namespace sandbar
