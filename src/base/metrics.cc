#include "base/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

namespace sandbar::metrics {
namespace {

prometheus::Registry& series_registry() {
  static prometheus::Registry registry;
  return registry;
}

template <class Builder, class... Args>
auto* series_of(Builder builder, const std::string& name, const std::string& help,
                const StringMap& labels, const Args&... args) {
  return &builder.Name(name)
              .Help(help)
              .Register(series_registry())
              .Add(prometheus::Labels(labels.begin(), labels.end()), args...);
}

}  // namespace

Counter::Counter(const std::string& name, const std::string& help, const StringMap& labels)
    : series_(series_of(prometheus::BuildCounter(), name, help, labels)) {}

void Counter::add(double amount) const { series_->Increment(amount); }

Gauge::Gauge(const std::string& name, const std::string& help, const StringMap& labels)
    : series_(series_of(prometheus::BuildGauge(), name, help, labels)) {}

void Gauge::set(double value) const { series_->Set(value); }

void Gauge::add(double amount) const { series_->Increment(amount); }

Timing::Timing(const std::string& name, const std::string& help, const StringMap& labels)
    : series_(series_of(
          prometheus::BuildHistogram(), name, help, labels,
          prometheus::Histogram::BucketBoundaries{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05,
                                                  0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60})) {}

void Timing::observe(Duration taken) const {
  series_->Observe(std::chrono::duration<double>(taken).count());
}

std::string expose() { return prometheus::TextSerializer().Serialize(series_registry().Collect()); }

}  // namespace sandbar::metrics
