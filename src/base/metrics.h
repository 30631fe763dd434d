#pragma once

#include <string>
#include <string_view>

#include "base/text.h"
#include "base/times.h"

namespace prometheus {
class Counter;
class Gauge;
class Histogram;
}  // namespace prometheus

// The process's Prometheus series. Each is a cheap handle to one that lasts as long as the process,
// and the same name and labels give the same series. Making one is a look-up, so keep it where a
// path is hot. Labels must not hold users' text, since no series is ever dropped. Thread-safe.
namespace sandbar::metrics {

class Counter {
 public:
  Counter(const std::string& name, const std::string& help, const StringMap& labels = {});
  void add(double amount = 1) const;

 private:
  prometheus::Counter* series_;
};

class Gauge {
 public:
  Gauge(const std::string& name, const std::string& help, const StringMap& labels = {});
  void set(double value) const;
  void add(double amount) const;

 private:
  prometheus::Gauge* series_;
};

// A histogram of seconds, from half a millisecond to a minute.
class Timing {
 public:
  Timing(const std::string& name, const std::string& help, const StringMap& labels = {});
  void observe(Duration taken) const;

 private:
  prometheus::Histogram* series_;
};

// Every series, in Prometheus' text format.
std::string expose();

}  // namespace sandbar::metrics
