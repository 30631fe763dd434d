#pragma once

#include "simulation/stage.h"
#include "support/remote_store.h"

namespace sandbar::simulation {

// One process's line to the store, with the stage's faults.
class FlakyStore final : public Store {
 public:
  // `crash` is called on a later turn. Until then the process gets no more writes through.
  FlakyStore(Stage& stage, std::string process, Callback crash);

  Task<Result<ObjectPtr>> get(const Kind& kind, Key key) override;
  Task<Result<Listing>> list(const Kind& kind, ListOptions options) override;
  Subscription watch(const Kind& kind, ListOptions options, Watcher watcher) override;
  Task<Result<ObjectPtr>> create(const Kind& kind, Object object) override;
  Task<Result<ObjectPtr>> update(const Kind& kind, Object object) override;
  Task<Result<ObjectPtr>> update_status(const Kind& kind, Object object) override;
  Task<Result<ObjectPtr>> patch(const Kind& kind, Key key, Json patch) override;
  Task<Result<>> remove(const Kind& kind, Key key, DeleteOptions options) override;

 private:
  struct Watch;

  bool strikes(int odds, std::string_view fault);
  template <class T>
  Task<Result<T>> read(Task<Result<T>> request);
  template <class T>
  Task<Result<T>> write(const Kind& kind, Key key, Task<Result<T>> request);
  void connect(Watch& watch);
  bool passes(Watch& watch);

  Stage& stage_;
  std::string process_;
  Callback crash_;
  bool crashed_ = false;
  Subscription crashing_;
  RemoteStore remote_;
};

}  // namespace sandbar::simulation
