#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>

#include "net/loop.h"
#include "store/store.h"

namespace sandbar {

// A Store under test, with whatever it stands on.
class StoreBackend {
 public:
  virtual ~StoreBackend() = default;
  // With no claims, and nothing in the namespace "other".
  virtual Store& store() = 0;
  // A kind of the shape of SandboxClaim, on which no controller acts.
  virtual const Kind& claims() { return kinds::sandbox_claim(); }
};

using MakeStoreBackend = std::function<std::unique_ptr<StoreBackend>(net::Loop&)>;

// What every Store must do. An implementation joins with INSTANTIATE_TEST_SUITE_P.
class StoreContract : public testing::TestWithParam<MakeStoreBackend> {};

}  // namespace sandbar
