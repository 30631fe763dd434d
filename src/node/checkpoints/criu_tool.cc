#include "node/checkpoints/criu_tool.h"

namespace sandbar::node {
namespace {

class CriuTool final : public MemoryTool {
 public:
  [[nodiscard]] std::string_view name() const override { return "criu"; }
  [[nodiscard]] Result<> can_keep(const Object& /*pod*/) const override { return refusal(); }
  Task<Result<>> dump(PodState& /*pod*/, size_t /*container*/, Path /*folder*/) override {
    co_return refusal();
  }

 private:
  static Error refusal() {
    return fail(Code::kUnsupported, "this server makes no memory checkpoints");
  }
};

}  // namespace

std::unique_ptr<MemoryTool> make_criu_tool() { return std::make_unique<CriuTool>(); }

}  // namespace sandbar::node
