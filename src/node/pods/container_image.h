#pragma once

#include <memory>
#include <string>

#include "base/async.h"
#include "node/images/image_store.h"
#include "objects/object.h"

namespace sandbar::node {

class ImageCache;
struct ImageTicket;

// The image of one container's next run.
class ContainerImage {
 public:
  // `changed` is notified when a pull ends.
  ContainerImage(Executor& executor, ImageCache& cache, Signal& changed)
      : executor_(executor), cache_(cache), changed_(changed) {}

  // Never waits. While a pull is under way it fails with the progress. After a failed one, it lets
  // a growing time pass before the next. An error's reason is left in `reason`.
  Result<Image> get(const Object& pod, JsonView container, std::string_view& reason);
  [[nodiscard]] bool is_pulling() const;
  // Whether a pull has ended that get() has not told of.
  [[nodiscard]] bool has_news() const;
  // Until this, what get() gave cannot be evicted.
  void release();

 private:
  Executor& executor_;
  ImageCache& cache_;
  Signal& changed_;
  std::string name_;
  std::shared_ptr<ImageTicket> ticket_;
  bool awaited_ = false;
  Error failure_;
  Duration backoff_{};
  Time next_pull_;
  TaskGroup watcher_;
};

}  // namespace sandbar::node
